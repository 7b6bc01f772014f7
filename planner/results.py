"""A task's result as a table: for SQL, for a model that must not be sent every row, and for people."""

from collections.abc import Callable, Iterable, Iterator

from planact.core.data.deferred import deferred_size
from planact.core.data.files import File
from planact.core.data.json import Json, JsonObject, dumps
from planact.core.data.tables import is_table
from planact.core.errors import ToolError
from planact.core.journal.steps import Kind, Steps
from planact.core.llm.tokens import fits, start_of
from planact.core.tables import preview as tables
from planact.core.tables.fan_out import FIRST_ITEM, FanOutRecords, ItemOutcome
from planact.core.tables.notes import Note
from planact.core.tables.records import Records, has_fields
from planact.planner.fan_out.fan_out import causes
from planact.planner.graph import Graph
from planact.planner.nodes import Item, Node, TaskState
from planact.planner.types import item_types, result_types, types_of

_CAUSES = 3
_CELL_TOKENS = 60


def records_of(state: TaskState, files: Iterable[File] = ()) -> Records:
    """A fan-out's has each item's columns, then its result's, and then `error`."""
    if isinstance(state, Node) and state.items is not None:
        return fan_out_records(state, files=files)
    output = state.output if state.status == "succeeded" else None
    return Records.of(output, types_of(state), files, [Note(note, warn=True) for note in state.notes])


def records_of_artifact(graph: Graph, name: str) -> Records | None:
    """For `input:rows` or `output:triage`."""
    kind, _, own = name.partition(":")
    if kind == "input" and own in graph.brief.inputs:
        return Records.of(graph.brief.inputs[own], graph.brief.input_types.get(own))
    return records_of(graph.nodes[own]) if kind == "output" and own in graph.nodes else None


def fan_out_records(
    node: Node,
    *,
    files: Iterable[File] = (),
    outcome_of: Callable[[Item], ItemOutcome] | None = None,
    types: Json = None,
    items_keep_names: bool = False,
) -> FanOutRecords:
    """Each result is read only when its row is. `types` are those of the results that `outcome_of` gives."""
    assert node.fan
    earlier: JsonObject = {}
    for stage in reversed(list(node.fan.line())):
        own = item_types(stage)
        earlier |= own if isinstance(own, dict) else {} if earlier else {FIRST_ITEM: own}
    return FanOutRecords(
        lambda: map(outcome_of or item_outcome, node.items or ()),
        item_types(node),
        types or result_types(node),
        items_from=node.fan.list_path,
        earlier_types=earlier,
        items_keep_names=items_keep_names,
        files=files,
    )


def item_outcome(item: Item) -> ItemOutcome:
    earlier: JsonObject = {}
    line = [each.value for each in item.line()][::-1]
    for position, value in enumerate(line):
        earlier |= value if has_fields(value) else {FIRST_ITEM: value} if position == 0 else {}
    result = item.output if item.status == "succeeded" else None
    return ItemOutcome(item.value, result, item.error, earlier, line[0] if line else None)


def is_tabular(node: TaskState) -> bool:
    return node.items is not None or isinstance(output := node.output, list) or is_table(output)


def fits_whole(node: Node, tokens: int) -> bool:
    """A result that is kept out of memory is not read to find that it is too large."""
    return deferred_size(node.held) <= 4 * tokens and fits(dumps(node.output), tokens)


def summary(node: Node, tokens: int) -> Json:
    """A result as a model sees it: whole if it fits, and otherwise a table's size, columns, first rows and failures."""
    if not is_tabular(node):
        return node.output
    if len(node.items or ()) <= tokens and fits_whole(node, tokens):
        whole = node.output if node.items is None else list(_short_rows(node.items))
        if fits(dumps(whole), tokens):
            return whole
    try:
        shape = tables.preview(records_of(node), min(tokens, tables.TOKENS))
    except ToolError as error:
        shape = {"items": len(node.items or ()), "problem": str(error)}
    if failed := [item for item in node.items or () if item.error]:
        examples = causes(failed)[:_CAUSES]
        shape["failed"] = [
            {"items": n, "such as": start_of(item.value, _CELL_TOKENS), "error": item.error} for item, n in examples
        ]
    return shape


def _short_rows(items: list[Item]) -> Iterator[JsonObject]:
    """The item only says which row this is."""
    for item in items:
        result = item.output if item.status == "succeeded" else {}
        is_flat = has_fields(result) and not is_table(result) and not {"item", "error"} & result.keys()
        row = {"item": start_of(item.value, _CELL_TOKENS), **(result if is_flat else {"value": result})}
        yield row | ({"error": item.error} if item.error else {})


def standing(node: Node, journal: Steps) -> JsonObject:
    """How a task ended, with the calls that back its result, so that a claim without evidence shows."""
    status = "skipped: its condition did not hold" if node.status == "skipped" and not node.error else node.status
    found: JsonObject = {"status": "unfinished" if status == "pending" else status}
    if node.error:
        found["error"] = node.error
    if node.notes:
        found["warnings"] = list(node.notes)
    if node.task.tool is None and not node.task.for_each and node.status == "succeeded":
        results = Kind.TOOL.among(journal.within(node.scope))
        found["tools used"] = sorted({step.data["tool"] for step in results if step.data["ok"]})
    return found
