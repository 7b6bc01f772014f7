"""The people who decide on a run's requests: in time, too late, or two at once.

The bank hears of each decision as the person's own note of what they saw and said.
"""

import asyncio
from contextlib import suppress
from itertools import cycle

from benchmarks.histories.bank import CENTS, HIDDEN
from planact import ConfigError, ConflictError, NotFoundError


class People:
    def __init__(self, bank, counts):
        self.bank, self.counts = bank, counts
        self.screens = []
        """Each list of requests that was ever shown, with the id of its run."""
        self.run_id = None
        self.settled_an_outcome = False
        """A replay leaves such decisions out."""

    def look_at(self, result):
        self.run_id = result.run_id
        if result.pending and (result.run_id, result.pending) not in self.screens[-1:]:
            self.screens.append((result.run_id, result.pending))

    async def decide(self, orchestrators, result, choices):
        """The two orchestrators stand for two servers."""
        batch = _first_batch(result.pending)
        if "race" in choices and batch:
            await self._race(orchestrators, result.run_id, batch, choices)
        elif "batch" in choices and batch:
            self.counts["decisions: batch"] += 1
            for request in batch[1:]:
                self._note(request, "approve")
            await orchestrators[0].approve(result.run_id, batch[0].batch, leave_out=[batch[0].id])
        else:
            before = set(self.bank.allowed)
            for request, choice in zip(result.pending, cycle(choices)):
                is_covered = request.can_allow and (self.run_id, request.tool, "always") in self.bank.allowed - before
                if choice != "leave" and not is_covered:
                    self.counts[f"decisions: {request.kind}"] += 1
                    await self._decide(orchestrators[0], result.run_id, request, choice)

    async def approve_late(self, orchestrator, result, screen, *, as_batch):
        """From a screen that may be out of date, or may even be another run's. It decides only what still waits."""
        run_id, shown = self.screens[screen % len(self.screens)]
        batch = _first_batch(shown) if as_batch else []
        meant = batch or shown[:1]
        if any(request.kind == "plan" or _is_hidden(request) for request in meant if run_id == result.run_id):
            return
        decided = []
        with suppress(ConflictError, NotFoundError):
            receipt = await orchestrator.approve(result.run_id, batch[0].batch if batch else meant[0].id)
            decided = [decision.request_id for decision in receipt.decided]
        waiting = {request.id: request for request in result.pending}
        still_asked = [request.id for request in meant if request.id in waiting and run_id == result.run_id]
        assert sorted(decided) == sorted(still_asked), "a decision reached a request that it was not made on"
        self.counts["decisions: stale"] += len(decided) < len(meant)
        for request in (request for request in meant if request.id in decided):
            self._note(request, "approve")
        left = await orchestrator.result(result.run_id)
        assert {request.id for request in left.pending} == waiting.keys() - set(decided)

    async def _race(self, orchestrators, run_id, batch, choices):
        """One person approves the batch while another denies it, or one of its calls. Each call gets one decision."""
        self.counts["decisions: raced"] += 1
        denied = batch[-1].id if "deny" in choices else batch[0].batch

        async def attempt(decide, name):
            await self.bank.pause()
            with suppress(ConflictError):
                return (await decide(run_id, name)).decided
            return []

        approvals, denials = await asyncio.gather(
            attempt(orchestrators[0].approve, batch[0].batch), attempt(orchestrators[1].deny, denied)
        )
        decided = {decision.request_id: decision.choice for decision in (*approvals, *denials)}
        assert len(approvals) + len(denials) == len(batch), "a call was decided twice, or not at all"
        assert denied != batch[0].batch or not (approvals and denials), "a batch was decided in part"
        for request in batch:
            self._note(request, decided[request.id])

    async def _decide(self, orchestrator, run_id, request, choice):
        edit = None
        if choice not in ("deny", "edit"):
            choice = "approve"
        if _is_hidden(request) and (choice == "approve" or request.kind == "approval"):
            choice = "deny"  # a call that lacks a value cannot be approved
        if request.kind == "plan":
            self.bank.tasks_seen |= {task["id"] for task in request.arguments["tasks"] if choice != "deny"}
        elif choice == "edit" and request.can_allow:
            self.counts["decisions: always"] += 1
            self.bank.allowed.add((run_id, request.tool, "always"))
            return await orchestrator.approve(run_id, request.id, always=True)
        elif choice == "edit" and request.kind == "unknown_outcome":
            self.settled_an_outcome = True
            self.bank.vouched[request.arguments.get("name")] += 1
            return await orchestrator.answer(run_id, request.id, "paid")
        else:
            edit = self._note(request, choice)
        if choice == "deny":
            return await orchestrator.deny(run_id, request.id, "no")
        try:
            return await orchestrator.approve(run_id, request.id, edit)
        except ConfigError as error:
            if not (edit and HIDDEN in str(error)):  # a later deploy redacts a value that the request still shows
                raise
            return await orchestrator.deny(run_id, request.id, "no")

    def _note(self, request, choice):
        """Returns the edit, if there is one."""
        bank, shown = self.bank, request.arguments
        is_repeat = request.kind == "unknown_outcome" or "again?" in request.message
        self.settled_an_outcome |= is_repeat
        if request.tool != "pay":
            bank.allowed.update([(self.run_id, request.tool, repr(shown))] * (choice != "deny"))
            return None
        if is_repeat:
            bank.repeats[shown["name"]] += choice != "deny"
            return None
        edit = shown | {"cents": CENTS // 2} if choice == "edit" else None
        if choice != "approve":
            bank.refused.add(shown["name"])
        if choice != "deny":
            bank.approved[shown["name"], (edit or shown)["cents"], shown.get("currency")] += 1
        return edit


def _first_batch(pending):
    """Empty unless the first request is in a batch of which every call can be approved."""
    batch = [request for request in pending if request.batch and request.batch == pending[0].batch]
    return [] if any(map(_is_hidden, batch)) else batch


def _is_hidden(request):
    return request.kind != "plan" and HIDDEN in repr(request.arguments)
