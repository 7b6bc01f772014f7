"""The types of what a plan refers to: of a task's result, of a fan-out's item, or of any path."""

from collections.abc import Mapping

from planact.core.data.json import JsonObject
from planact.core.tables.types import Types, entry_types, filled_in, merged, types_at, types_of_schema
from planact.planner import references
from planact.planner.nodes import Item, Node, TaskState


def types_of(state: TaskState) -> Types:
    """Those that were recorded with its result, and those that its `output` declares."""
    if isinstance(state, Node) and state.fan:
        return [result_types(state)]
    return filled_in(state.types, types_of_schema(state.task.output))


def result_types(fan_out: Node) -> Types:
    """Those that describe the result of any of its items."""
    found: Types = None
    for item in fan_out.items or ():
        if item.types is not None and item.types != found:
            found = merged(found, item.types)
    return filled_in(found, types_of_schema(fan_out.task.output))


def item_types(fan_out: Node) -> Types:
    assert fan_out.fan
    if upstream := fan_out.fan.upstream:
        return types_at(result_types(upstream), _steps_into_upstream(fan_out))
    return entry_types(fan_out.fan.list_types)


def types_at_path(path: str, state: TaskState, nodes: Mapping[str, Node], input_types: Types) -> Types:
    """Those of what a task's reference names."""
    first, *rest = references.steps_of(path)
    if first == references.INPUTS:
        return types_at(input_types, rest)
    if first != references.ITEM:
        return types_at(types_of(nodes[first]), rest) if first in nodes else None
    for item in (state, *state.line()) if isinstance(state, Item) else ():
        if not rest or (isinstance(value := item.value, dict) and rest[0] in value):
            return types_at(_types_of_value(item), rest)
    return None


def with_ids_as_text(written: JsonObject, resolved: JsonObject, schema: JsonObject) -> JsonObject:
    """A table takes the id 1042 for a number. A tool that wants it as text gets its digits, if it came by reference."""
    numbers = [name for name, value in resolved.items() if type(value) is int and isinstance(written[name], str)]
    declared = schema.get("properties", {})
    texts = [name for name in numbers if declared.get(name, {}).get("type") != "integer"]
    return resolved | {name: str(resolved[name]) for name in texts if types_of_schema(declared.get(name)) == "text"}


def _types_of_value(item: Item) -> Types:
    if upstream := item.upstream:
        return types_at(types_of(upstream), _steps_into_upstream(item.parent))
    return entry_types(item.fan.list_types)


def _steps_into_upstream(stage: Node) -> list[str]:
    """For `pages.*.text`, the item is the `text` of the upstream item's result."""
    return references.steps_of(stage.task.for_each or "")[2:]
