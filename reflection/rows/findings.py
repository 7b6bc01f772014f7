"""What the checks of a map step found, read from its record: for the result, its tables and the views."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import TypeVar

from planact.core.data.json import as_text
from planact.core.tables.fan_out import FanOutRecords
from planact.core.tables.marks import Mark, Place
from planact.core.tables.records import Records
from planact.core.tables.table import Table
from planact.planner.nodes import Item, Node, Nodes, TaskState
from planact.reflection.doubts import Doubt
from planact.reflection.rows.agreement import Agreement
from planact.reflection.rows.asking import own_text
from planact.reflection.rows.extractions import Cell, cells_of, copied_values, field_of

_T = TypeVar("_T")
_NOT_IN_ITEM = "It was not found in its item."


def agreement_of(state: TaskState) -> Agreement | None:
    """That of the finished table, or else that of the sample before it."""
    fan = state.fan if isinstance(state, Node) else None
    outcome = fan and (fan.checked or fan.sampled)
    audit = outcome.get("audit") if outcome else None
    return Agreement.of(**audit) if audit and audit["rows"] else None


def doubts_in(graph: Nodes) -> Iterator[Doubt]:
    """Of every map step of a plan, and of its teams' plans."""
    for node in graph.nodes.values():
        if node.fan and node.fan.checked:
            yield from _doubts_of(node)
        for state in (node, *(node.items or () if node.task.role else ())):
            yield from doubts_in(state.inner) if state.inner else ()


def _doubts_of(node: Node) -> Iterator[Doubt]:
    assert node.fan and node.fan.checked and node.items
    target, agreement = node.task.agreement, agreement_of(node)
    if target and "audit" in node.fan.checked and agreement is None:
        yield Doubt(task=node.name, why="Its rows could not be audited: they are prose, or the stronger model failed.")
    elif target and agreement and agreement.rate < target and not agreement.escalated:
        yield Doubt(task=node.name, why=f"{agreement} The target was {target:.0%}.")
    for index, paths in node.fan.checked["doubted"]:
        values = copied_values(node.items[index].output, None)
        for path in paths:
            yield Doubt(task=node.items[index].name, field=path or None, value=values.get(path), why=_NOT_IN_ITEM)


def remarks_on(node: Node) -> list[str]:
    """For whoever uses the rows next."""
    doubted = len(node.fan.checked["doubted"]) if node.fan and node.fan.checked else 0
    remarks = [f"{doubted:,} of its results have a value that was not found in its item."] if doubted else []
    audit = str(agreement_of(node) or "")
    return [*remarks, audit[0].lower() + audit[1:]] if audit else remarks


def cells_of_item(item: Item) -> list[Cell]:
    """Its extracted values, each with its place. One that has none is in doubt."""
    checked = item.fan.checked
    if not checked or not checked["extracted"] or item.status != "succeeded":
        return []
    copied = copied_values(item.output, None)
    values = {path: value for path, value in copied.items() if field_of(path) in checked["extracted"]}
    recorded = {row["path"]: row for row in _entry(checked["places"], item.index) or ()}
    doubted, cells = _entry(checked["doubted"], item.index) or (), []
    text = own_text(item)
    for path, value in values.items():
        if row := recorded.get(path):
            place = Place(
                file=row["file"], page=row["page"], before=row["before"], text=row["text"], after=row["after"]
            )
            cells.append(Cell(path, value, place))
        elif path in doubted:
            cells.append(Cell(path, value, None))
        else:
            cells += [cell for cell in cells_of({path: value}, [text]) if cell.place]
    return cells


def table_of(state: TaskState, records: Records, whole: str = "") -> Table:
    """The table of a task's records, with a map step's places and doubts.

    `whole` is the field that a result with no fields of its own was put under, if that is not the usual one.
    """
    table = Table.from_records(records)
    checked = state.fan.checked if isinstance(state, Node) and state.fan else None
    if not (checked and checked["extracted"] and isinstance(records, FanOutRecords)):
        return table
    items, positions = state.items or [], list(records.item_of_each_row())

    def marks(row: int) -> dict[str, Mark]:
        item, offset = items[positions[row]], row - bisect_left(positions, positions[row])
        found: dict[str, Mark] = {}
        for cell in cells_of_item(item):
            first, *rest = cell.path.split(".")
            if isinstance(item.output, dict):
                column = records.column_of_result(first)
            elif rest and not whole:  # a list of records has a row for each
                column = records.column_of_result(rest[0]) if int(first) == offset else None
            else:
                column = records.column_of_result(whole)
            if column:
                found[column] = _with(found.get(column, Mark()), cell)
        return found

    return table.with_marks(marks, has_doubts=bool(checked["doubted"]))


def _with(mark: Mark, cell: Cell) -> Mark:
    """A cell that holds a list has the place of its first value, and the doubts of all."""
    if cell.place:
        return mark._replace(place=mark.place or cell.place)
    return mark._replace(
        doubt=" ".join(filter(None, [mark.doubt, f"{as_text(cell.value)} was not found in its item."]))
    )


def _entry(entries: Sequence[tuple[int, _T]], index: int) -> _T | None:
    position = bisect_left(entries, index, key=lambda entry: entry[0])
    return entries[position][1] if position < len(entries) and entries[position][0] == index else None
