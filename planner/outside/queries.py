"""The marks of a query's result: each column has those of the columns that it is made of.

A column that only picks or orders the rows marks nothing, just as a condition does not.
"""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Protocol

from planact.core.data.outside_text import NOTHING, Marks, Sources, marked, merged, place_of, sources_in, under
from planact.core.data.tables import distinct_names
from planact.core.errors import ToolError
from planact.core.tables.records import VALUE, Heading, Records
from planact.planner import references
from planact.planner.graph import Graph
from planact.planner.nodes import Item, Node, TaskState
from planact.planner.plan import tables_read
from planact.planner.results import records_of

if TYPE_CHECKING:
    from planact.core.tables.sql.scopes import Field

_Columns = Callable[[str], Sources]
"""Gives the sources of a table's column, or of all of them for the empty name."""


class KnownMarks(Protocol):
    """What a query needs of `Exposure`."""

    def of_path(self, path: str, state: TaskState) -> Marks: ...

    def of_item(self, item: Item) -> Marks: ...

    def of_result(self, state: TaskState) -> Marks: ...

    def given_to(self, state: TaskState) -> Sources: ...


def marks_of_query(exposure: KnownMarks, graph: Graph, state: TaskState) -> Marks:
    sql, sources = state.task.sql or "", {node.id.lower(): node for node in graph.ancestors(state)}
    headings, columns = dict[str, Heading](), dict[str, _Columns]()
    try:
        for path in tables_read(sql):
            headings[path], columns[path] = _table(exposure, graph, state, path, sources)
    except (LookupError, ValueError, ToolError):  # Redaction has taken a table away since the query ran.
        return marked([()], exposure.given_to(state))
    if not (everything := NOTHING.union(*(each("") for each in columns.values()))):
        return {}
    from planact.core.tables.sql.names import resolve
    from planact.core.tables.sql.parsing import parse

    try:
        outputs = resolve(parse(sql).tree, headings).outputs
    except ToolError:
        outputs = None
    if outputs is None:
        return marked([()], everything)

    def behind(output: "Field") -> Sources:
        fields = _made_of(output, set())
        return NOTHING.union(*(columns[f.place.table](f.place.column) if f and f.place else everything for f in fields))

    names = distinct_names(output.name for output in outputs)
    return merged(marked([place_of(name)], behind(output)) for name, output in zip(names, outputs, strict=True))


def _made_of(field: "Field | None", seen: set[Any]) -> "Iterator[Field | None]":
    """The columns of the given tables, and whatever else cannot be traced to any."""
    from sqlglot import exp

    if field is None or field.place or not (field.made_of or field.entry_of):
        yield field
    elif field not in seen:
        seen.add(field)
        for expression in filter(None, [*field.made_of, field.entry_of]):
            for column in expression.find_all(exp.Column):
                yield from _made_of(column.meta.get("field"), seen)


def _table(
    exposure: KnownMarks, graph: Graph, state: TaskState, path: str, sources: dict[str, Node]
) -> tuple[Heading, _Columns]:
    if (node := sources.get(path.lower())) and node.items is not None:
        heading = records_of(node).heading
        return heading, _of_fan_out(exposure, node, heading)
    path, lookup = graph.brief.path_of_table(path), graph.lookup(state)
    marks = exposure.of_path(path, state)
    rows = references.follow(path, lambda name: lookup(sources[name.lower()].id if name.lower() in sources else name))
    heading = (records_of(node) if node else Records.of(rows)).heading
    return heading, lambda name: sources_in(marks if name == VALUE else under(marks, place_of(name)))


def _of_fan_out(exposure: KnownMarks, node: Node, heading: Heading) -> _Columns:
    """Its table has the columns of its items and of their earlier stages, and then those of its results."""
    stages = [node, *(node.fan.line() if node.fan else ())]
    # The items of the first stage come from one list, so they all have the same marks.
    unlike = [*(stages[-1].items or [])[:1], *(item for stage in stages[:-1] for item in stage.items or ())]
    items, results = merged(map(exposure.of_item, unlike)), exposure.of_result(node)
    fields = {column: field for field, column in heading.item_fields.items()}

    def sources_of(name: str) -> Sources:
        if not name or name in heading.hidden or name.lower() in ("item", "task_error"):
            return sources_in(items, results)
        if name in fields:
            return sources_in(under(items, place_of(fields[name])))
        # A result may only fill in a field of its item, and a result with no fields is in the column `value`.
        filled = {place: sources for place, sources in items.items() if place}
        own = {place: each for place, each in results.items() if place != ("error",)} if name == VALUE else {}
        return sources_in(own, under(results, place_of(name)), under(filled, place_of(name)))

    return sources_of
