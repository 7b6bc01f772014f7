"""Before format 3, a model wrote a task with nested `work` and `flow`, and a plan in slots `t1`, `t2` and so on."""

import re

from planact.core.data.json import Json, JsonObject
from planact.core.data.schema import closed_object
from planact.planner import references

_SLOT = re.compile(r"t\d+")
_FIELD_TYPES: dict[str, JsonObject] = {
    "string": {"type": "string"},
    "number": {"type": "number"},
    "boolean": {"type": "boolean"},
    "strings": {"type": "array", "items": {"type": "string"}},
    "numbers": {"type": "array", "items": {"type": "number"}},
}


def flattened(draft: JsonObject) -> JsonObject:
    """A plan, a patch or a repair with flat `tasks`. What is malformed stays so, and is refused as it was then."""
    try:
        if isinstance(draft.get("tasks"), list):
            return draft | {"tasks": [_flat(task) for task in draft["tasks"]]}
        if any(map(_SLOT.fullmatch, draft)):
            return {name: value for name, value in draft.items() if not _SLOT.fullmatch(name)} | _from_slots(draft)
    except (TypeError, KeyError, AttributeError):
        pass
    return draft


def _from_slots(draft: JsonObject) -> JsonObject:
    """Slots take the ids that the model gave them, made legal and unique. Waiting for an empty slot means nothing."""
    filled = {slot: entry for slot, entry in draft.items() if _SLOT.fullmatch(slot) and isinstance(entry, dict)}
    ids: dict[str, str] = {}
    for slot, entry in filled.items():
        name = re.sub(r"\W+", "_", str(entry.get("id") or "")).strip("_")[:40] or slot
        taken = {*ids.values(), *filled.keys() - {slot}, "inputs", "item"}
        ids[slot] = f"{name}_{slot}" if name in taken else name
    tasks = []
    for slot, entry in filled.items():
        after = [name for name in _names(entry.get("after")) if name in filled or not _SLOT.fullmatch(name)]
        tasks.append(_renamed(_flat(entry | {"id": ids[slot], "after": after}), ids))
    return {"tasks": tasks}


def _flat(draft: JsonObject) -> JsonObject:
    if not draft.keys() & {"work", "flow", "returns"}:
        return draft
    fields = {name: value for name, value in (draft | (draft.get("work") or {})).items() if value is not None}
    if fields.pop("work", None) and "arguments" in fields:
        fields["arguments"] = {name: value for name, value in fields["arguments"].items() if value is not None}
    if returns := fields.pop("returns", None):
        fields["output"] = closed_object({entry["name"]: _FIELD_TYPES[entry["type"]] for entry in returns})
    flow, after = fields.pop("flow", {}), _names(fields.get("after"))
    if flow.get("for_each") is not None:
        fields["for_each"] = _source(flow["for_each"], after)
    if flow.get("when") is not None:
        fields["when"] = {"ref": _source(flow["when"], after), "op": flow.get("op"), "value": flow.get("value")}
    return fields


def _source(path: str, after: list[str]) -> str:
    """A path that names no task it waits for is a path into the first one's result, or else into the inputs."""
    path = references.bare(path)
    if references.root(path) in (*after, "inputs"):
        return path
    return f"{after[0] if after else 'inputs'}.{path}".rstrip(".")


def _names(value: Json) -> list[str]:
    return [str(name) for name in value] if isinstance(value, list) else [str(value)] if value else []


def _renamed(task: JsonObject, ids: dict[str, str]) -> JsonObject:
    task = references.renamed(task, ids) | {"after": [ids.get(name, name) for name in _names(task.get("after"))]}
    if isinstance(task.get("for_each"), str):
        task["for_each"] = references.with_root(task["for_each"], ids)
    if isinstance(task.get("when"), dict):
        task["when"]["ref"] = references.with_root(task["when"]["ref"], ids)
    renamed: JsonObject = task
    return renamed
