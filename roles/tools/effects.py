"""Side effects that have already happened, as a view of the journal."""

from collections import defaultdict
from collections.abc import Collection

from planact.core.data.json import Json, JsonObject
from planact.core.journal.steps import Kind, Step, Steps, scope_of, task_of


def effects_of(journal: Steps, scopes: Collection[str]) -> list[JsonObject]:
    """The writing calls made in these scopes, after any that a fork inherited.

    Each has `call` (its key), `task`, `tool`, `arguments`, `digest`, and a `status`: "done" (with `result`), "failed"
    or "unknown".
    """
    inherited = {effect["call"]: effect for fork in journal.of_kind(Kind.FORK) for effect in fork.data["effects"]}
    intents = {
        step.key.rpartition("/call/")[0]: step
        for scope in scopes
        for step in journal.within(scope)
        if step.kind is Kind.CALL and step.data["effect"] == "write" and not journal.get(unmade_key(step.key))
    }
    own = {key: _effect(key, intents[key], journal.get(key)) for key in sorted(intents)}
    return list((inherited | own).values())


def unmade_key(intent: str) -> str:
    """Marks an intent whose call is known not to have taken effect."""
    return f"{intent}/unmade"


def for_prompt(effects: list[JsonObject]) -> dict[str, Json]:
    return {
        f"effect {number}": {name: value for name, value in effect.items() if name not in ("call", "digest")}
        for number, effect in enumerate(effects, 1)
    }


class EarlierEffects:
    """The effects of attempts that have ended, indexed."""

    def __init__(self, journal: Steps, scopes: Collection[str]) -> None:
        self.all = effects_of(journal, scopes)
        self._by_digest: defaultdict[str, list[JsonObject]] = defaultdict(list)
        self._last_attempt: dict[tuple[str, str], str] = {}
        for effect in self.all:
            if effect["status"] != "failed":
                self._by_digest[effect["digest"]].append(effect)
                self._last_attempt[effect["task"], effect["tool"]] = scope_of(effect["call"])

    def identical(self, digest: str, task: str | None) -> list[JsonObject]:
        """Oldest first. Two items of one fan-out are two pieces of work, however alike."""
        return [effect for effect in self._by_digest.get(digest, ()) if not _are_siblings(effect["task"], task or "")]

    def is_overtaken(self, effect: JsonObject) -> bool:
        """Whether a later attempt at that task wrote something else with the same tool, and may have undone it."""
        return self._last_attempt[effect["task"], effect["tool"]] != scope_of(effect["call"])


def _are_siblings(one: str, other: str) -> bool:
    return one != other and "[" in one and "[" in other and one.partition("[")[0] == other.partition("[")[0]


def _effect(key: str, intent: Step, result: Step | None) -> JsonObject:
    effect = {"call": key, "task": task_of(intent.scope)}
    effect |= {name: intent.data[name] for name in ("tool", "arguments", "digest")}
    if result is None or result.data.get("unknown"):
        return effect | {"status": "unknown"}
    if not result.data["ok"]:
        return effect | {"status": "failed"}
    return effect | {"status": "done", "result": result.data["data"]}
