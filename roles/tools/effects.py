"""Side effects that have already happened, as a view of the journal."""

from collections.abc import Collection

from planact.core.steps import Kind, Step, Steps, task_of
from planact.core.values import Json, JsonObject


def effects_of(journal: Steps, scopes: Collection[str]) -> list[JsonObject]:
    """The writing calls made in these scopes, after any that a fork inherited.

    Each has `task`, `tool`, `arguments`, `digest`, and a `status`: "done" (with `result`), "failed" or "unknown".
    """
    inherited = [effect for fork in journal.of_kind(Kind.FORK) for effect in fork.data["effects"]]
    intents = {
        step.key.rpartition("/call/")[0]: step
        for scope in sorted(scopes)
        for step in journal.within(scope)
        if step.kind is Kind.CALL and step.data["effect"] == "write" and not journal.get(unmade_key(step.key))
    }
    return inherited + [_effect(intents[key], journal.get(key)) for key in sorted(intents)]


def unmade_key(intent: str) -> str:
    """Marks an intent whose call is known not to have taken effect."""
    return f"{intent}/unmade"


def for_prompt(effects: list[JsonObject]) -> dict[str, Json]:
    return {
        f"effect {number}": {name: value for name, value in effect.items() if name != "digest"}
        for number, effect in enumerate(effects, 1)
    }


def _effect(intent: Step, result: Step | None) -> JsonObject:
    effect = {"task": task_of(intent.scope)} | {name: intent.data[name] for name in ("tool", "arguments", "digest")}
    if result is None or result.data.get("unknown"):
        return effect | {"status": "unknown"}
    if not result.data["ok"]:
        return effect | {"status": "failed"}
    return effect | {"status": "done", "result": result.data["data"]}
