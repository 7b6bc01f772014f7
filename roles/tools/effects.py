"""Side effects that have already happened, as a view of the journal."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Protocol

from planact.core.data.json import Json
from planact.core.journal import keys
from planact.core.journal.rows import CallRow, Effect, NoteRow, ToolRow
from planact.core.journal.steps import Journal, Kind, Step, Steps
from planact.roles.tools.approvals import was_refused
from planact.roles.tools.identity import CallIndex, Identity

_SHOWN = ("task", "tool", "arguments", "status", "result")
_OTHERS_SHOWN = 30


class SpokenFor(Protocol):
    def __call__(self, holder: str, *, ended: bool, latest: bool) -> bool:
        """Whether the call `holder` keeps its write, so that the same call from the work at hand cannot reuse it."""


def effects_of(journal: Steps, chosen: Callable[[str], bool]) -> list[Effect]:
    """The run's own writes whose call, given by its key, is chosen."""
    intents = {keys.call_of(step.key): step.data for step in journal.writes if not journal.get(keys.unmade(step.key))}
    return [_effect(journal, key, intents[key]) for key in sorted(filter(chosen, intents))]


def effects_in(journal: Steps, scope: str) -> list[Effect]:
    """The writes of one unit of work."""
    steps = (step for step in Kind.CALL.among(journal.within(scope)) if step.data["effect"] == "write")
    return [
        _effect(journal, keys.call_of(step.key), step.data) for step in steps if not journal.get(keys.unmade(step.key))
    ]


def with_inherited(journal: Steps, own: list[Effect]) -> list[Effect]:
    """In a fork, the writes of its source come first."""
    inherited = [_as_settled(journal, effect) for fork in journal.of_kind(Kind.FORK) for effect in fork.data["effects"]]
    return list({effect["call"]: effect for effect in (*inherited, *own)}.values())


def in_doubt(journal: Steps) -> list[Effect]:
    """The writes of which nobody knows whether they took effect, and no person has said that it does not matter."""
    unknown = effects_of(journal, lambda call: _may_be_unknown(journal.find(Kind.TOOL, call)))
    return [effect for effect in unknown if effect["status"] == "unknown" and not is_left(journal, effect)]


def is_left(journal: Steps, effect: Effect) -> bool:
    """Whether a person was asked about this write's unknown outcome, and went on without settling it."""
    result = journal.find(Kind.TOOL, effect["call"])
    return bool(result and result.data.get("refused")) or journal.get(keys.left_unknown(effect["call"])) is not None


def effects_for_fork(journal: Steps, run_id: str, kept: Collection[str]) -> Iterator[Effect]:
    """Every write of a run, each with the last call in the `kept` scopes that took it, so that no twin takes it too."""
    first_made_in = {
        e["call"]: e.get("run", fork.data["source"])
        for fork in journal.of_kind(Kind.FORK)
        for e in fork.data["effects"]
    }
    for effect in with_inherited(journal, effects_of(journal, lambda _: True)):
        effect, number = effect | {"run": first_made_in.get(effect["call"], run_id)}, 1
        holders = [effect.pop("holder", effect["call"])]
        while taken := journal.find(Kind.NOTE, keys.stand_in(effect["call"], number)):
            holders.append(taken.data["call"])
            number += 1
        held = [call for call in holders if keys.scope_of(call) in kept and not was_refused(journal, call)]
        yield effect | {"holder": held[-1]} if held else effect


@dataclass(frozen=True)
class StandIn:
    """An earlier write that is the same as the call at hand."""

    effect: Effect
    overtaken: bool
    """A later attempt at that task wrote something else with the same tool, and may have undone it."""

    @property
    def needs_a_person(self) -> bool:
        return self.overtaken or self.effect["status"] != "done"


class EarlierEffects:
    """The effects of attempts that have ended. Each stands in for one later call at a time."""

    def __init__(self, journal: Journal, has_ended: Callable[[str], bool]) -> None:
        """`has_ended` says, by a call's key, whether it belongs to such an attempt."""
        self.all = with_inherited(journal, effects_of(journal, has_ended))
        self._journal, self._has_ended = journal, has_ended
        self._raised = [effect for effect in self.all if effect.get("raised") and "run" not in effect]
        self._index = CallIndex[Effect]()
        self._by_task: defaultdict[str | None, CallIndex[Effect]] = defaultdict(CallIndex)
        self._written: defaultdict[tuple[str | None, str], dict[int, list[Effect]]] = defaultdict(dict)
        """By task and tool, and then by the task's version."""
        for effect in self.all:
            if effect["status"] != "failed":
                self._index.add(effect)
                for task, version in _attempts(effect["call"]):
                    self._by_task[task].add(effect)
                    self._written[task, effect["tool"]].setdefault(version, []).append(effect)

    async def stand_in(self, call: str, identity: Identity, is_spoken_for: SpokenFor) -> StandIn | None:
        """Take an earlier write for this call, the task's own before another's. None if the call is to be made."""
        if not self.all:
            return None
        own = [self._by_task[task] for task, _ in _attempts(call) if task in self._by_task]
        for index in (*own, self._index):
            found = [_as_settled(self._journal, effect) for effect in index.find(identity)]
            for effect in sorted((each for each in found if each["status"] != "failed"), key=_done_and_newest_first):
                if holder := await self._take(effect, call, is_spoken_for):
                    since = self._written_since(holder, identity.tool)
                    return StandIn(effect, any(other["digest"] != effect["digest"] for other in since))
        return None

    def may_be_retried_by(self, call: str, tool: str) -> list[Effect]:
        """The calls of this tool that raised and may have taken effect. A model that tries again may well change the
        arguments. The items of a fan-out are about different things, so only its own attempts count for one."""
        task = keys.task_of(call) or ""
        unknown = [
            effect
            for effect in (_as_settled(self._journal, each) for each in self._raised if each["tool"] == tool)
            if effect["status"] == "unknown" and not is_left(self._journal, effect)
        ]
        return [effect for effect in unknown if effect["task"] == task or "[" not in f"{task}{effect['task']}"]

    def _written_since(self, call: str, tool: str) -> Iterator[Effect]:
        """With a tool, by later attempts at the task that made a call."""
        for task, version in _attempts(call):
            for later, effects in self._written[task, tool].items():
                yield from effects if later > version else ()

    async def _take(self, effect: Effect, call: str, is_spoken_for: SpokenFor) -> str | None:
        """The call that had the effect before this one. None if another call has it now."""
        first = effect.get("holder", effect["call"])
        holder, number = first, 1
        while True:
            key = keys.stand_in(effect["call"], number)
            if (taken := self._journal.find(Kind.NOTE, key)) is None:
                ended = holder == first or self._has_ended(holder)
                latest = not any(self._written_since(holder, effect["tool"]))
                if is_spoken_for(holder, ended=ended, latest=latest):
                    return None
                note = NoteRow(text=f"{call} is the same call as {effect['call']}.", call=call)
                taken = await self._journal.contend(key, Kind.NOTE, note)
            if taken.data["call"] == call:
                return holder
            if not was_refused(self._journal, taken.data["call"]):  # or it never used the effect, and gives it back
                holder = taken.data["call"]
            number += 1

    def for_prompt(self, task: str | None) -> dict[str, Json]:
        """A task's own come first, and only a few of other tasks'."""
        effects = self.all
        if task is not None:
            effects = [effect for effect in effects if not effect.get("repeatable")]
            others = [effect for effect in effects if effect["task"] != task]
            effects = [effect for effect in effects if effect["task"] == task] + others[:_OTHERS_SHOWN]
        return {
            f"effect {number}": {name: effect.get(name) for name in _SHOWN if name in effect}
            for number, effect in enumerate(effects, 1)
        }


def _done_and_newest_first(effect: Effect) -> tuple[bool, int]:
    return effect["status"] != "done", -(keys.parse(effect["call"]).version or 0)


def _attempts(call: str) -> list[tuple[str | None, int]]:
    """The task and the version of the work that made a call, and of each team's task around that."""
    return [(scope.task, scope.version or 0) for scope in map(keys.parse, (call, *keys.teams_around(call)))]


def _may_be_unknown(result: Step[ToolRow] | None) -> bool:
    return result is None or result.data.get("unknown", False)


def _effect(journal: Steps, key: str, intent: CallRow) -> Effect:
    tool, arguments, digest = intent["tool"], intent["arguments"], intent["digest"]
    effect = Effect(
        call=key,
        task=keys.task_of(key),
        tool=tool,
        arguments=arguments,
        digest=digest,
        given=intent["given"],
        status="unknown",
    )
    effect["repeatable"] = intent.get("repeatable", False)
    if (result := journal.find(Kind.TOOL, key)) is None:
        return _as_settled(journal, effect)
    if result.data.get("unknown"):
        return _as_settled(journal, effect | {"raised": True})
    if result.data["ok"]:
        effect["status"], effect["result"] = "done", result.data["data"]
    else:
        effect["status"] = "failed"
    return effect


def _as_settled(journal: Steps, effect: Effect) -> Effect:
    """With what a later call's reconcile function, or a person, has found out."""
    if effect["status"] != "unknown" or not (note := journal.find(Kind.NOTE, keys.settled(effect["call"]))):
        return effect
    if note.data["made"]:
        return {**effect, "status": "done", "result": note.data["result"]}
    return effect | {"status": "failed"}
