"""A change of the plan as a model writes it: the schema that it is offered, and the reading of what it sends."""

from collections.abc import Iterable, Sequence
from functools import cache

from pydantic import ValidationError

from planact.core.data.json import Json, JsonObject, find_json
from planact.core.data.schema import explain, rewritten
from planact.core.llm.prompt_layout import prompt
from planact.planner.change import PlanChange
from planact.planner.plan import Condition, Data, Task
from planact.planner.team import Roster

FORMAT = prompt(__file__, "tasks")
"""Explains the schema, to the coordinator and the critic alike."""

_MOST_USED = (
    "id",
    "tool",
    "arguments",
    "role",
    "instruction",
    "sql",
    "after",
    "for_each",
    "tolerate",
    "output",
    "choose_from",
)
_SELDOM_USED = ("must_call", "writes", "done_when", "when")
_JSON_FIELDS = ("arguments", "output", "when")
_LONGEST_TEXT = 4_000


def change_schema(roster: Roster, *, must_call: bool) -> JsonObject:
    """For the coordinator. It is sent with every request, so it names only the fields that are most used."""
    task = _task_schema(roster, [*_MOST_USED, *(["must_call"] if must_call else [])])
    fields = _fields_of(PlanChange) | {"tasks": {"type": "array", "items": task}, "answer": {"type": "string"}}
    del fields["review"]
    return {"type": "object", "properties": fields, "required": ["tasks"]}


def tasks_schema(roster: Roster, most: int) -> JsonObject:
    """For the critic. Where an endpoint enforces it, the lengths keep a small model from rambling."""

    def bounded(schema: JsonObject) -> JsonObject:
        limits = {"string": {"maxLength": _LONGEST_TEXT}, "array": {"maxItems": 50}}
        return schema if "enum" in schema else schema | limits.get(str(schema.get("type")), {})

    return several(rewritten(_task_schema(roster, [*_MOST_USED, *_SELDOM_USED]), bounded), most)


def change_in(draft: JsonObject) -> PlanChange:
    """Raises ValueError with every problem."""
    remove, assumptions = draft.get("remove") or [], draft.get("assumptions") or []
    if not isinstance(remove, list):
        raise ValueError("`remove` must be a list of ids")
    return PlanChange(
        tasks=tasks_in(draft.get("tasks") or []),
        remove=[str(name) for name in remove],
        answer=draft.get("answer") or None,
        intent=str(draft.get("intent") or ""),
        assumptions=[str(line) for line in (assumptions if isinstance(assumptions, list) else [assumptions])],
    )


def tasks_in(drafts: Json) -> list[Task]:
    """Raises ValueError with every problem."""
    if not isinstance(drafts, list) or not all(isinstance(draft, dict) for draft in drafts):
        raise ValueError("`tasks` must be a list of objects")
    tasks, problems = [], []
    for draft in drafts:
        try:
            tasks.append(Task.model_validate(_tidied(draft)))
        except ValueError as error:
            problem = explain(error) if isinstance(error, ValidationError) else error
            problems.append(f"task {draft.get('id')!r}: {problem}")
    if problems:
        raise ValueError("\n".join(problems))
    return tasks


def text(length: int) -> JsonObject:
    return {"type": "string", "maxLength": length}


def choice(names: Iterable[str]) -> JsonObject:
    return {"type": "string", "enum": list(names)}


def several(items: JsonObject, most: int) -> JsonObject:
    return {"type": "array", "items": items, "maxItems": most}


def optional(schema: JsonObject) -> JsonObject:
    return {"anyOf": [{"type": "null"}, schema]}


def _task_schema(roster: Roster, names: Sequence[str]) -> JsonObject:
    condition = {"type": "object", "properties": _fields_of(Condition), "required": ["ref"]}
    fields = _fields_of(Task) | {"role": choice(roster.specialists), "output": {"type": "object"}, "when": condition}
    offered = {name: fields[name] for name in names if name != "role" or roster.specialists}
    return {"type": "object", "properties": offered, "required": ["id"]}


def _fields_of(model: type[Data]) -> JsonObject:
    """Each field's type alone: `FORMAT` describes them in fewer tokens, and any but the id can be left out."""

    def bare(schema: JsonObject) -> JsonObject:
        if "anyOf" in schema:
            return bare(next(option for option in schema["anyOf"] if option != {"type": "null"}))
        kept: JsonObject = {name: schema[name] for name in ("type", "enum") if name in schema}
        return kept | {"items": bare(schema["items"])} if "items" in schema else kept

    return {name: bare(schema) for name, schema in _schema_of(model)["properties"].items()}


@cache
def _schema_of(model: type[Data]) -> JsonObject:
    return model.model_json_schema()


def _tidied(draft: JsonObject) -> JsonObject:
    """Models write null or "" for a field that they do not use, and some write an object as JSON text."""
    fields = {name: value for name, value in draft.items() if value is not None and (value != "" or name == "id")}
    for name in _JSON_FIELDS:
        if isinstance(value := fields.get(name), str) and value.lstrip().startswith("{"):
            fields[name] = find_json(value)
    if "output" in fields and not isinstance(fields["output"], dict):
        raise ValueError("`output` must be a JSON Schema")  # text from a model is never taken for a Python type
    if fields.get("output") == {}:
        del fields["output"]
    after = fields.get("after", [])
    fields["after"] = list(dict.fromkeys(map(str, after if isinstance(after, list) else [after])))
    return fields
