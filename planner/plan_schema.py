"""Tasks as a model writes them: the schema that constrains it, and the way from its draft to a Task.

A plan is written into numbered slots, and each slot can only wait for earlier ones. Where the endpoint constrains
decoding, a cycle, an unknown id, specialist or tool, or a missing argument therefore cannot be written at all.
"""

import re
from collections.abc import Mapping

from pydantic import ValidationError

from planact.core.data.json import Json, JsonObject
from planact.core.data.schema import closed_object, explain
from planact.planner import references
from planact.planner.plan import Task
from planact.planner.team import Roster

_MOST_TOOL_VARIANTS = 24
_FIELD_TYPES: dict[str, JsonObject] = {
    "string": {"type": "string"},
    "number": {"type": "number"},
    "boolean": {"type": "boolean"},
    "strings": {"type": "array", "items": {"type": "string"}},
    "numbers": {"type": "array", "items": {"type": "number"}},
}
_ARTIFACT_NAME = {"type": "string", "pattern": "^[a-zA-Z0-9_][a-zA-Z0-9_.-]{0,59}$"}
_SCALAR = {"anyOf": [{"type": "string", "maxLength": 2000}, {"type": "number"}, {"type": "boolean"}, {"type": "null"}]}


def record(**fields: Json) -> JsonObject:
    return closed_object(fields)


def text(length: int) -> JsonObject:
    """Without a length, a small model may ramble to the token limit."""
    return {"type": "string", "maxLength": length}


def choice(names: Json) -> JsonObject:
    return {"type": "string", "enum": list(names)}


def several(items: JsonObject, most: int) -> JsonObject:
    return {"type": "array", "items": items, "maxItems": most}


def optional(schema: JsonObject) -> JsonObject:
    return {"anyOf": [{"type": "null"}, schema]}


def defined(name: str) -> JsonObject:
    return {"$ref": f"#/$defs/{name}"}


def definitions(roster: Roster) -> JsonObject:
    """`work` is who does a task, and `flow` is whether and how often."""
    fields = several(record(name=text(40), type=choice(_FIELD_TYPES)), 8)
    variants = [
        record(
            role=choice([name]),
            instruction=text(1500) | {"minLength": 10},
            done_when=text(200),
            must_call=several(choice(specialist.tools), 3) if specialist.tools else {"type": "null"},
            writes=optional(several(_ARTIFACT_NAME, 3)),
            returns={"type": "null"} if specialist.shape else defined("fields"),
        )
        for name, specialist in roster.specialists.items()
    ]
    for name, tool in list(roster.direct_tools.items())[:_MOST_TOOL_VARIANTS]:
        schema = tool.parameters.schema
        arguments = {
            parameter: _argument(inner, parameter in schema.get("required", ()))
            for parameter, inner in schema.get("properties", {}).items()
        }
        variants.append(record(tool=choice([name]), arguments=record(**arguments)))
    operators = choice(["true", "false", "==", "!=", "<", "<=", ">", ">=", "contains"])
    flow = [record(when=text(60), op=operators, value=_SCALAR), record(for_each=text(60))]
    return {"work": {"anyOf": variants}, "fields": optional(fields), "flow": {"anyOf": [{"type": "null"}, *flow]}}


def _argument(schema: Json, required: bool) -> JsonObject:
    """A scalar keeps its type; a list or an object is written as JSON in a string. Any may be a reference."""
    kind = schema.get("type") if isinstance(schema, dict) else None
    if kind in ("integer", "number", "boolean") or (kind == "string" and "enum" in schema):
        own = {"type": kind} | ({"enum": schema["enum"]} if "enum" in schema else {})
        options = [own, {"type": "string", "pattern": r"^\$\{[a-zA-Z0-9_.*-]+\}$"}]
    else:
        options = [text(2000)]
    options += [] if required else [{"type": "null"}]
    return options[0] if len(options) == 1 else {"anyOf": options}


def slots(count: int, *, has_inputs: bool) -> JsonObject:
    schemas = {
        "t1": record(id=text(30), work=defined("work"), flow=defined("flow") if has_inputs else {"type": "null"})
    }
    for number in range(2, count + 1):
        after = several(choice(schemas), number - 1)
        schemas[f"t{number}"] = optional(record(id=text(30), after=after, work=defined("work"), flow=defined("flow")))
    return schemas


def free_tasks(most: int) -> JsonObject:
    """For patches, which name tasks that already exist."""
    return several(record(id=text(60), after=several(text(60), 50), work=defined("work"), flow=defined("flow")), most)


def from_slots(draft: JsonObject) -> list[Task]:
    """Slots take the ids that the model gave them, made legal and unique. Waiting for an empty slot means nothing."""
    filled = {slot: entry for slot, entry in draft.items() if re.fullmatch(r"t\d+", slot) and isinstance(entry, dict)}
    ids: dict[str, str] = {}
    for slot, entry in filled.items():
        name = re.sub(r"\W+", "_", str(entry.get("id") or "")).strip("_")[:40] or slot
        taken = {*ids.values(), *filled.keys() - {slot}, references.INPUTS, references.ITEM}
        ids[slot] = f"{name}_{slot}" if name in taken else name
    entries = []
    for slot, entry in filled.items():
        after = [name for name in _names(entry.get("after")) if name in filled or not re.fullmatch(r"t\d+", name)]
        entries.append(entry | {"id": ids[slot], "after": after})
    return [renamed(task, ids) for task in from_drafts(entries)]


def from_drafts(drafts: Json) -> list[Task]:
    """Raises ValueError with every problem. A Task's own flat form is accepted too."""
    if not isinstance(drafts, list) or not all(isinstance(draft, dict) for draft in drafts):
        raise ValueError("`tasks` must be a list of objects")
    tasks, problems = [], []
    for draft in drafts:
        try:
            tasks.append(Task.model_validate(_flatten(draft)))
        except ValidationError as error:
            problems.append(f"task {draft.get('id')!r}: {explain(error)}")
        except (TypeError, KeyError, AttributeError):
            problems.append(f"task {draft.get('id')!r}: `work`, `flow` or `returns` does not have the form shown")
    if problems:
        raise ValueError("\n".join(problems))
    return tasks


def _flatten(draft: JsonObject) -> JsonObject:
    fields = {name: value for name, value in (draft | (draft.get("work") or {})).items() if value is not None}
    fields.pop("work", None)
    fields["after"] = list(dict.fromkeys(_names(fields.get("after"))))
    if "output" in fields and not isinstance(fields["output"], dict):
        raise TypeError("text from a model is never taken for a Python type")
    if "work" in draft and "arguments" in fields:
        fields["arguments"] = {name: value for name, value in fields["arguments"].items() if value is not None}
    if returns := fields.pop("returns", None):
        fields["output"] = record(**{entry["name"]: _FIELD_TYPES[entry["type"]] for entry in returns})
    flow = fields.pop("flow", {})
    if flow.get("for_each") is not None:
        fields["for_each"] = _source(flow["for_each"], fields["after"])
    if flow.get("when") is not None:
        fields["when"] = {
            "ref": _source(flow["when"], fields["after"]),
            "op": flow.get("op"),
            "value": flow.get("value"),
        }
    return fields


def _source(path: str, after: list[str]) -> str:
    """A path that names no task it waits for is a path into the first one's result, or else into the inputs."""
    path = references.bare(path)
    if references.root(path) in (*after, references.INPUTS):
        return path
    return f"{after[0] if after else references.INPUTS}.{path}".rstrip(".")


def _names(value: Json) -> list[str]:
    return [str(name) for name in value] if isinstance(value, list) else [str(value)] if value else []


def renamed(task: Task, ids: Mapping[str, str]) -> Task:
    """The task with its dependencies and references pointing at the new ids."""

    def path(old: str) -> str:
        first = references.root(old)
        return ids.get(first, first) + old.strip()[len(first) :]

    def inside(value: Json) -> Json:
        if isinstance(value, dict):
            return {name: inside(entry) for name, entry in value.items()}
        if isinstance(value, list):
            return [inside(entry) for entry in value]
        return references.rewrite(value, ids, lambda old: f"${{{path(old)}}}") if isinstance(value, str) else value

    when = task.when and task.when.model_copy(update={"ref": path(task.when.ref), "value": inside(task.when.value)})
    changes = {
        "after": list(dict.fromkeys(ids.get(name, name) for name in task.after)),
        "instruction": inside(task.instruction),
        "arguments": inside(task.arguments),
        "when": when,
        "sql": inside(task.sql),
        "for_each": task.for_each and path(task.for_each),
    }
    return task.model_copy(update=changes)
