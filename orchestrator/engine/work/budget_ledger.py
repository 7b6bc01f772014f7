"""The budget's books, kept in the journal.

Before a request, a `hold` for the most it can cost is made durable; the request's `model` or `attempt` step settles it.
What is spent plus what is held never passes the limit, however many requests are in flight. A hold whose process died
is charged in full.
"""

import asyncio
import math
import random
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from planact.core.budget import Budget, ceilings
from planact.core.journal import keys
from planact.core.journal.rows import AttemptRow, Charge, HoldRow, Labels, NoteRow
from planact.core.journal.steps import Kind, Step
from planact.core.llm.messages import Usage
from planact.core.llm.model import Model
from planact.core.llm.serialization import to_record
from planact.core.stops import Interrupted, OverBudget
from planact.engine.run.journal import History, RunJournal

RESERVE = 0.12
"""The share of a budget that tasks may not touch, so that there is enough left to write an answer."""

_ANSWER_TOKENS = 2_500
_FIRST_SHARE, _LATER_SHARE = 1 / 16, 1 / 64  # of what is left, so that many requests can still be in flight
_WARN_AT = 0.75
_POLL_SECONDS = 0.2
UNITS = {"tokens": "tokens", "usd": "dollars", "model_calls": "model calls"}


class BudgetBusy(Interrupted):
    """Others' holds have kept a request waiting for longer than the ledger's patience."""


@dataclass(frozen=True)
class Hold:
    key: str
    usage: Usage


@dataclass(frozen=True)
class Caps:
    """On a reply, in tokens. A request gets `needed`, or up to `ample` from a large budget, or `least` from its end."""

    least: int
    needed: int
    ample: int


def charges(history: History) -> list[Step[Charge]]:
    """One row for each request that this run made."""
    steps: tuple[Step[Charge], ...] = (*history.of_kind(Kind.MODEL), *history.of_kind(Kind.ATTEMPT))
    return [step for step in steps if not step.data.get("inherited")]


def budget_in_force(history: History, first: Budget) -> Budget:
    opened = history.of_kind(Kind.OPEN)
    return Budget(**opened[-1].data["budget"]) if opened else first


def _amounts(usage: Usage) -> dict[str, float]:
    return {"tokens": usage.total_tokens, "usd": usage.usd or 0, "model_calls": usage.model_calls}


class Ledger:
    def __init__(self, journal: RunJournal, budget: Budget) -> None:
        self.limits = {name: limit for name, limit in ceilings(budget).items() if name in UNITS}
        self.patience = math.inf
        self._journal = journal
        self._spent = Usage()
        self._open: dict[str, Step[HoldRow]] = {}
        self._queued: dict[str, Step[HoldRow]] = {}
        """The holds of batches at a provider. They outlast the process, and nothing waits for them to settle."""
        self._seen = 0
        self._markups: dict[str, float] = {}
        self._uncompared: dict[str, list[Usage]] = defaultdict(list)
        self._longest: dict[tuple[str, str], int] = {}
        self._settled = asyncio.Event()

    async def hold(
        self, key: str, labels: Labels, quote: Callable[[int], Usage], caps: Caps, *, use_reserve: bool, may_wait: bool
    ) -> Hold:
        """Reserve `quote(n)` for the largest output cap n that fits, waiting for requests in flight if need be."""
        limits = self._usable(use_reserve)
        await self._journal.refresh()
        self.write_off(key)
        began = time.monotonic()
        while True:
            self._catch_up()
            cap, taken = self._generous_cap(labels, quote, caps), self._taken(list(self._open.values()))
            while not self._open and cap > caps.least and self._passed(taken + quote(cap), limits):
                cap = max(cap * 3 // 4, caps.least)
            usage = quote(cap)
            if not (passed := self._passed(taken + usage, limits)):
                if hold := await self._place(key, labels, usage, limits):
                    return hold
            elif not may_wait:
                raise BudgetBusy
            elif not self._open:
                raise OverBudget(self._explain(passed, usage, limits[passed]))
            elif time.monotonic() - began > self.patience:
                raise BudgetBusy
            else:
                await self._wait()

    def room(self, *, use_reserve: bool) -> Callable[[Usage], bool]:
        """Tells whether a further amount would fit, as things stand now."""
        self._catch_up()
        taken, limits = self._taken(list(self._open.values())), self._usable(use_reserve)
        return lambda usage: not self._passed(taken + usage, limits)

    async def hold_queued(self, key: str, labels: Labels, usage: Usage, *, use_reserve: bool) -> bool:
        """Reserve the most that a batch can cost, until `release`. Whether that fits."""
        self.release(key)  # a process may have died between its hold and its batch
        fits = self.room(use_reserve=use_reserve)(usage)
        return fits and await self._place(key, labels, usage, self._usable(use_reserve), queued=True) is not None

    def release(self, batch: str) -> None:
        self._catch_up()
        for hold in [step for key, step in self._queued.items() if keys.is_under(key, batch)]:
            self._withdraw(hold)

    def longest_reply(self, labels: Labels) -> int:
        """In tokens: the most that this model has written at once in this role, over all resumes."""
        self._catch_up()
        return self._longest.get((labels["role"], labels["model"]), 0)

    def priced(self, model: Model, usage: Usage) -> Usage:
        """With its cost, unless the endpoint gave one. An estimate, such as a hold, gets the highest it could have."""
        if usage.usd is not None or (usd := model.cost(usage)) is None:
            return usage
        if usage.estimated:
            # Some providers write to their cache unasked, at more than the price of plain input.
            written = replace(usage, cache_write_tokens=usage.input_tokens - usage.cached_tokens)
            usd = max(usd, model.cost(written) or 0) * self._markup(model)
        return replace(usage, usd=usd)

    def spent(self) -> dict[str, float]:
        self._catch_up()
        return _amounts(self._spent)

    def left_for_tasks(self, keeps_reserve: bool) -> dict[str, float]:
        spent = self.spent()
        return {
            name: (_less_reserve(name, limit) if keeps_reserve else limit) - spent[name]
            for name, limit in self.limits.items()
        }

    def settled(self) -> None:
        self._settled.set()
        self._settled = asyncio.Event()

    async def warn(self) -> None:
        self._catch_up()
        for name, limit in self.limits.items():
            if _amounts(self._spent)[name] >= limit * _WARN_AT:
                text = f"{_WARN_AT:.0%} of the budget of {limit:,} {UNITS[name]} is spent."
                await self._journal.contend(
                    keys.budget_warning(name, limit), Kind.NOTE, NoteRow(text=text, warning=True)
                )

    def write_off(self, under: str = "", *, queued: bool = False) -> None:
        """Charge in full the holds that a dead process left open: all, or those under a key or a kind of work."""
        self._catch_up()
        under = under.removesuffix("/")
        holds = self._queued if queued else self._open
        error = "The batch was cancelled." if queued else "The process ended before the reply was recorded."
        for hold in [step for key, step in holds.items() if not under or keys.is_under(key, under)]:
            role, model, usage = hold.data["role"], hold.data["model"], hold.data["usage"]
            row = AttemptRow(role=role, model=model, usage=usage, hold=hold.key, error=error)
            self._journal.append(keys.lost(hold.key), Kind.ATTEMPT, row)

    def _usable(self, use_reserve: bool) -> dict[str, float]:
        return self.limits if use_reserve else {name: _less_reserve(name, limit) for name, limit in self.limits.items()}

    def _generous_cap(self, labels: Labels, quote: Callable[[int], Usage], caps: Caps) -> int:
        """More than is known to be needed, while that takes only a small share of what is left."""
        share = _LATER_SHARE if self.longest_reply(labels) else _FIRST_SHARE
        spent = _amounts(self._spent)
        room = {name: (limit - spent[name]) * share for name, limit in self.limits.items() if name != "model_calls"}
        cap = caps.ample
        while cap > caps.needed and self._passed(quote(cap), room):
            cap = max(cap * 3 // 4, caps.needed)
        return cap

    async def _place(
        self, key: str, labels: Labels, usage: Usage, limits: dict[str, float], *, queued: bool = False
    ) -> Hold | None:
        journal = self._journal
        row = HoldRow(role=labels["role"], model=labels["model"], usage=to_record(usage))
        if queued:
            row["queued"] = True
        step = journal.append(journal.free_key(keys.hold, key), Kind.HOLD, row)
        try:
            await journal.commit()
            if not journal.shared:
                return Hold(step.key, usage)
            # Other workers may have reserved meanwhile. Commit order decides: each hold must fit after those before it.
            await journal.refresh()
            self._catch_up()
            earlier = [other for other in self._open.values() if 0 < other.seq < step.seq]
            if not self._passed(
                self._taken(earlier) + (Usage() if queued else usage), limits
            ):  # a batch's is in `_taken`
                return Hold(step.key, usage)
        except BaseException:
            self._withdraw(step)
            raise
        self._withdraw(step)
        await journal.commit()
        await asyncio.sleep(random.uniform(0, _POLL_SECONDS))
        return None

    def _withdraw(self, hold: Step[HoldRow]) -> None:
        row = HoldRow(role=hold.data["role"], model=hold.data["model"], hold=hold.key)
        self._journal.append(keys.unused(hold.key), Kind.HOLD, row)
        self.settled()

    async def _wait(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._settled.wait(), _POLL_SECONDS if self._journal.shared else None)
        await self._journal.refresh()

    def _catch_up(self) -> None:
        steps, self._seen = self._journal.steps[self._seen :], len(self._journal.steps)
        for hold in Kind.HOLD.among(steps):
            if "hold" in hold.data:
                self._open.pop(hold.data["hold"], None)
                self._queued.pop(hold.data["hold"], None)
            else:
                (self._queued if hold.data.get("queued") else self._open)[hold.key] = hold
        paid: list[Step[Charge]] = [*Kind.MODEL.among(steps), *Kind.ATTEMPT.among(steps)]
        for charge in paid:
            self._open.pop(charge.data.get("hold", ""), None)
            self._queued.pop(charge.data.get("hold", ""), None)
            usage = Usage(**charge.data["usage"])
            if not charge.data.get("inherited"):
                self._spent += usage
            if not usage.estimated:
                by = charge.data["role"], charge.data["model"]
                self._longest[by] = max(self._longest.get(by, 0), usage.output_tokens)
            if "usd" in self.limits and usage.usd and usage.total_tokens and not usage.estimated:
                self._uncompared[charge.data["model"]].append(usage)

    def _markup(self, model: Model) -> float:
        """The most by which a cost that the endpoint reported in this run has passed the model's own price."""
        markup = self._markups.get(model.name, 1)
        for usage in self._uncompared.pop(model.name, ()):
            if expected := model.cost(usage):
                markup = max(markup, (usage.usd or 0) / expected)
        self._markups[model.name] = markup
        return markup

    def _taken(self, holds: list[Step[HoldRow]]) -> Usage:
        return sum((Usage(**step.data["usage"]) for step in (*holds, *self._queued.values())), self._spent)

    @staticmethod
    def _passed(usage: Usage, limits: dict[str, float]) -> str | None:
        amounts = _amounts(usage)
        return next((name for name, limit in limits.items() if amounts[name] > limit), None)

    def _explain(self, name: str, wanted: Usage, usable: float) -> str:
        def figure(amount: float) -> str:
            return f"{amount:,.6f}".rstrip("0").rstrip(".") if name == "usd" else f"{amount:,.0f}"

        limit, spent, more = self.limits[name], _amounts(self._spent)[name], _amounts(wanted)[name]
        kept = f", with {figure(limit - usable)} kept for the answer" if usable < limit else ""
        return (
            f"The budget of {figure(limit)} {UNITS[name]} does not cover the next request: {figure(spent)} spent, and "
            f"it could take {figure(more)} more{kept}. Resume with a higher budget."
        )


def _less_reserve(name: str, limit: float) -> float:
    if name == "model_calls":
        return limit - 1
    least = min(_ANSWER_TOKENS, limit / 3) if name == "tokens" else 0
    return limit - max(limit * RESERVE, least)
