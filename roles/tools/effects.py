"""Side effects that have already happened, as a view of the journal."""

from collections import defaultdict
from collections.abc import Collection

from planact.core.data.json import Json
from planact.core.journal import keys
from planact.core.journal.rows import CallRow, Effect, ToolRow
from planact.core.journal.steps import Kind, Step, Steps

_OTHERS_SHOWN = 30
unmade_key = keys.unmade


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


class EarlierEffects:
    """The effects of attempts that have ended, indexed."""

    def __init__(self, journal: Steps, scopes: Collection[str]) -> None:
        self.all = effects_of(journal, scopes)
        self._by_digest: defaultdict[str, list[Effect]] = defaultdict(list)
        self._last_attempt: dict[tuple[str | None, str], str] = {}
        for effect in self.all:
            if effect["status"] != "failed":
                self._by_digest[effect["digest"]].append(effect)
                self._last_attempt[effect["task"], effect["tool"]] = keys.scope_of(effect["call"])

    def identical(self, digest: str, task: str | None) -> list[Effect]:
        """Oldest first. Two items of one fan-out are two pieces of work, however alike."""
        return [effect for effect in self._by_digest.get(digest, ()) if not _are_siblings(effect["task"], task)]

    def is_overtaken(self, effect: Effect) -> bool:
        """Whether a later attempt at that task wrote something else with the same tool, and may have undone it."""
        return self._last_attempt[effect["task"], effect["tool"]] != keys.scope_of(effect["call"])

    def for_prompt(self, task: str | None) -> dict[str, Json]:
        """A task's own come first, and only a few of other tasks'."""
        effects = self.all
        if task is not None:
            others = [effect for effect in effects if effect["task"] != task]
            effects = [effect for effect in effects if effect["task"] == task] + others[:_OTHERS_SHOWN]
        return {
            f"effect {number}": {name: value for name, value in effect.items() if name not in ("call", "digest")}
            for number, effect in enumerate(effects, 1)
        }


def _are_siblings(one: str | None, other: str | None) -> bool:
    fan_outs = [keys.without_item(task) for task in (one, other) if task and keys.without_item(task) != task]
    return one != other and len(fan_outs) == 2 and fan_outs[0] == fan_outs[1]


def _effect(key: str, intent: CallRow, result: Step[ToolRow] | None) -> Effect:
    tool, arguments, digest = intent["tool"], intent["arguments"], intent["digest"]
    effect = Effect(call=key, task=keys.task_of(key), tool=tool, arguments=arguments, digest=digest, status="unknown")
    if result is None or result.data.get("unknown"):
        return effect
    return (
        effect | {"status": "done", "result": result.data["data"]}
        if result.data["ok"]
        else effect | {"status": "failed"}
    )
