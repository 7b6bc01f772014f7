"""Side effects that have already happened, as a view of the journal."""

from collections import defaultdict
from collections.abc import Collection, Iterator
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


def effects_of(journal: Steps, scopes: Collection[str]) -> list[Effect]:
    """The writing calls made in these scopes, after any that a fork inherited."""
    inherited = {effect["call"]: effect for fork in journal.of_kind(Kind.FORK) for effect in fork.data["effects"]}
    intents = {
        keys.call_of(step.key): step.data
        for scope in scopes
        for step in Kind.CALL.among(journal.within(scope))
        if step.data["effect"] == "write" and not journal.get(keys.unmade(step.key))
    }
    own = {key: _effect(key, intents[key], journal.find(Kind.TOOL, key)) for key in sorted(intents)}
    return list((inherited | own).values())


def effects_for_fork(journal: Steps, kept: Collection[str]) -> Iterator[Effect]:
    """Every write of a run, each with the last call in the `kept` scopes that took it, so that no twin takes it too."""
    for effect in effects_of(journal, {step.scope for step in journal.of_kind(Kind.CALL)}):
        effect, number = effect.copy(), 1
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

    def __init__(self, journal: Journal, scopes: Collection[str]) -> None:
        self.all = effects_of(journal, scopes)
        self._journal, self._scopes = journal, scopes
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
        own = [self._by_task[task] for task, _ in _attempts(call) if task in self._by_task]
        for index in (*own, self._index):
            for effect in sorted(index.find(identity), key=_done_and_newest_first):
                if holder := await self._take(effect, call, is_spoken_for):
                    since = self._written_since(holder, identity.tool)
                    return StandIn(effect, any(other["digest"] != effect["digest"] for other in since))
        return None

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
                ended = holder == first or keys.scope_of(holder) in self._scopes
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


def _effect(key: str, intent: CallRow, result: Step[ToolRow] | None) -> Effect:
    tool, arguments, digest = intent["tool"], intent["arguments"], intent["digest"]
    effect = Effect(call=key, task=keys.task_of(key), tool=tool, arguments=arguments, digest=digest, status="unknown")
    effect |= {"given": intent.get("given", digest), "repeatable": intent.get("repeatable", False)}
    if result is None or result.data.get("unknown"):
        return effect
    return (
        effect | {"status": "done", "result": result.data["data"]}
        if result.data["ok"]
        else effect | {"status": "failed"}
    )
