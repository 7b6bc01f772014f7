"""From the thread that a front end sends to the run that it is about.

A front end sends the whole thread each time, and what is new in it decides. The user's new or edited messages start a
run, or are sent to the unfinished one. With nothing new, the front end is reconnecting, or wants an answer that it has
had written again. Sending the same input twice changes nothing.
"""

from collections import OrderedDict
from dataclasses import dataclass, field
from itertools import takewhile

from ag_ui import core as ag

from planact.api.orchestrator import runtime_of
from planact.api.run_options import RunOptions
from planact.core.data.json import digest
from planact.core.errors import ConfigError, ConflictError
from planact.core.journal.status import Status
from planact.service.actions import Actions
from planact.service.ag_ui.messages import UserMessage, joined, text_of
from planact.service.viewer import Viewer
from planact.stores.run_queries import message_ids
from planact.stores.store import RunRecord

_MOST_TURNS = 10_000
_MESSAGES_KEPT = 10_000
_ANSWER_AFRESH = (
    "The user has edited an earlier message, or asked for it to be answered again, and no longer sees what was said "
    "since. Answer afresh. The writes that the earlier turns list were really made: take them into account, and do "
    "not make them again."
)


@dataclass
class Deliveries:
    """What this process has sent for one message.

    It is not stored. Another process takes a request for a new answer as a reconnection and sends the old one, which
    repeats nothing; asked once more, it answers afresh.
    """

    inputs: set[str] = field(default_factory=set)
    """The `runId` of each input that ended with the message."""
    finished_run: str | None = None
    """A run whose last event has been sent."""


@dataclass(frozen=True)
class Turn:
    run_id: str
    is_new: bool
    """Whether the input had something new to say, which withdraws any request that it also answers."""
    deliveries: Deliveries


class Threads:
    def __init__(self, actions: Actions, max_body: int) -> None:
        self._actions, self._max_body = actions, max_body
        self._deliveries: OrderedDict[str, Deliveries] = OrderedDict()

    async def take(self, given: ag.RunAgentInput, who: Viewer) -> Turn:
        """Act on what is new in the thread."""
        runs, heard = await self._heard(given.thread_id, who)
        said = [UserMessage(m, given.thread_id, who.caller) for m in given.messages if isinstance(m, ag.UserMessage)]
        if not said:
            if not runs:
                raise ConfigError("This thread has no job yet, so its last message must be the user's.")
            return Turn(runs[0].id, False, Deliveries())

        def run_of(message: UserMessage) -> str | None:
            return next((heard[name] for name in message.names if name in heard), None)

        last, deliveries = said[-1], self._deliveries_of(said[-1])
        unanswered = sum(1 for _ in takewhile(lambda message: message.role == "user", _spoken(given)[::-1]))
        is_edited = not run_of(last) and any(name.startswith(last.stem) for name in heard)
        candidates = said[len(said) - max(unanswered, is_edited) :]
        new = list(takewhile(lambda message: not run_of(message), candidates[::-1]))[::-1]
        is_regenerated = (
            bool(unanswered and not new and not given.resume)
            and deliveries.finished_run == run_of(last)
            and given.run_id not in deliveries.inputs
        )
        if new or is_regenerated:
            name = f"{last.key}-{digest(given.run_id, 8)}" if is_regenerated else last.key
            before = said[-len(new) - 1] if new and len(said) > len(new) else None
            # Some front ends give an edited message a new id, and drop the turns that came after the one before it.
            drops_turns = bool(runs and before and run_of(before) not in (None, runs[0].id))
            latest, afresh = runs[0] if runs else None, is_edited or is_regenerated or drops_turns
            run_id = await self._hear(given, new or [last], name, latest, who, afresh=afresh)
        elif runs:
            run_id = run_of(last) or runs[0].id
        else:
            raise ConfigError("This thread has no job yet, so its last message must be the user's.")
        deliveries.inputs.add(given.run_id)
        return Turn(run_id, bool(new) or is_regenerated, deliveries)

    async def _heard(self, thread: str, who: Viewer) -> tuple[list[RunRecord], dict[str, str]]:
        """The thread's runs, newest first, and by each message's key the latest run that has taken it."""
        async with runtime_of(self._actions.runs.orchestrator).open() as host:
            runs = await host.engine.store.records(limit=_MOST_TURNS, caller=who.caller, conversation=thread)
            sent = await message_ids(host.engine.store, runs)
        heard = {}
        for run in reversed(runs):
            for name in (run.id, *sent.get(run.number, ())):
                heard["-".join(name.split("-")[:2])] = run.id  # a regeneration's id has a third part
        return runs, heard

    async def _hear(
        self,
        given: ag.RunAgentInput,
        new: list[UserMessage],
        name: str,
        latest: RunRecord | None,
        who: Viewer,
        *,
        afresh: bool,
    ) -> str:
        text, files = joined(new, self._max_body)
        if not (text.strip() or files):
            raise ConfigError("The message is empty.")
        if latest and latest.status in (Status.RUNNING, Status.WAITING, Status.INTERRUPTED):
            correction = f"In place of what I wrote before: {text}" if afresh else text
            if await self._steered(latest, who, correction, name, has_files=bool(files)):
                return latest.id
        options: RunOptions = {"files": files, "conversation": given.thread_id, "caller": who.caller, "run_id": name}
        if afresh:
            options["instructions"] = _ANSWER_AFRESH
        if not latest:
            options["history"] = [{"role": each.role, "content": text_of(each)} for each in _spoken(given)[: -len(new)]]
        return await self._actions.start(text, options)

    async def _steered(self, run: RunRecord, who: Viewer, text: str, name: str, *, has_files: bool) -> bool:
        """False if the message needs a run of its own, which is told what this one has done."""
        if not has_files:
            try:
                await self._actions.send(run.id, who, text, name)
                return True
            except ConflictError:  # it has just finished, or follows a fixed plan
                return False
            except ConfigError:  # the text is too long for a message, though not for a goal
                pass
        await self._actions.cancel(run.id, who)
        return False

    def _deliveries_of(self, message: UserMessage) -> Deliveries:
        deliveries = self._deliveries[message.key] = self._deliveries.pop(message.key, Deliveries())
        if len(self._deliveries) > _MESSAGES_KEPT:
            self._deliveries.popitem(last=False)
        return deliveries


def _spoken(given: ag.RunAgentInput) -> list[ag.Message]:
    return [message for message in given.messages if message.role in ("user", "assistant")]
