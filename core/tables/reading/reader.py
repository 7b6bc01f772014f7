"""The one reader of table files, for `Table.read`, the command, attachments, scenarios and the analyst."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress, pairwise, zip_longest
from pathlib import Path
from typing import NamedTuple

from planact.core.errors import ConfigError, repeated, unknown
from planact.core.tables.cells import TOTAL_WORD, Cell
from planact.core.tables.columns import Column
from planact.core.tables.notes import Note, excerpt
from planact.core.tables.reading.amounts import totals_in
from planact.core.tables.reading.blocks import tables_in
from planact.core.tables.reading.formats import sheets_of
from planact.core.tables.reading.layout import Layout
from planact.core.tables.reading.sheet import Sheet, filled
from planact.core.tables.records import MAX_COLUMNS, Selection
from planact.core.tables.spool import Batch, Spool

MAX_BYTES = 10**9

_SUMMARY_ROWS = 25
_PREAMBLE_ROWS = 8
_COVER_ROWS = 1
_SUMMARY_WORD = re.compile(r"(?i)\b(?:opening|closing|balance|(?:brought|carried) forward|saldo|solde|summary)\b|:$")
_MORE_BELOW = Note("more tables stand below this one, and end in _2, _3…", warn=True)
_TOTALS_APART = "totalled other rows, and went to the table that ends in _totals"

Progress = Callable[[int], None]
"""It is told how many rows have been read so far, and may raise to stop the reading."""


class Conventions(NamedTuple):
    """What the user says of their files, for where the files themselves leave it open."""

    encoding: str | None = None
    decimal: str | None = None
    day_first: bool | None = None


def checked_conventions(owner: str, encoding: str | None, decimal: str | None, day_first: bool | None) -> Conventions:
    if decimal not in (None, ".", ","):
        raise ConfigError(f"{owner}: decimal is '.' or ',', not {decimal!r}.")
    if day_first not in (None, True, False):
        raise ConfigError(f"{owner}: day_first is True or False, not {day_first!r}.")
    try:
        "".encode(encoding or "utf-8")
    except (LookupError, TypeError):
        raise ConfigError(f"{owner}: there is no encoding called {encoding!r}.") from None
    return Conventions(encoding, decimal, day_first)


@dataclass
class FoundTable:
    """A table in a file, with the types of its columns."""

    layout: Layout
    spool: Spool
    kept: list[bool]
    """Whether each column has a name or a value."""
    notes: list[Note]
    title: str = ""
    """What tells it from the file's other tables: "March", "March 2" or "summary". The only table has none."""
    totals: frozenset[int] = frozenset()
    """The lines of the rows that total others."""

    @property
    def columns(self) -> list[Column]:
        return list(compress(self.spool.columns, self.kept))

    def notes_for_users(self) -> list[Note]:
        """Only the analyst keeps the totals as a table of their own."""
        left_out = "totalled other rows, and was left out"
        return [note._replace(text=note.text.replace(_TOTALS_APART, left_out)) for note in self.notes]

    def selection(self, *, of_totals: bool = False) -> Selection:
        """Its rows without the totals, or only those."""

        def cells() -> Iterator[Batch]:
            for lines, batch in self.spool.batches():
                batch = list(compress(batch, self.kept))
                if self.totals or of_totals:
                    wanted = [(line in self.totals) == of_totals for line in lines]
                    batch = [list(compress(cells, wanted)) for cells in batch]
                yield batch

        count = len(self.totals) if of_totals else self.spool.count - len(self.totals)
        return Selection(self.columns, [] if of_totals else self.notes, cells, count, self.layout.sheet.has_types)


def bytes_of(path: Path, limit: int = MAX_BYTES) -> bytes:
    if path.stat().st_size > limit:
        raise ValueError(f"it is larger than the limit of {limit // 10**6:,} MB; split it")
    return path.read_bytes()


def plain_rows(data: bytes, name: str) -> Iterator[dict[str, Cell]]:
    """The cells of the only sheet, whose first row must be the header. Nothing is guessed. Raises ValueError."""
    sheets = [sheet for sheet in sheets_of(data, name, None) if not sheet.is_hidden]
    if len(sheets) > 1:
        raise ValueError(
            f"it has the sheets {', '.join(repr(sheet.name) for sheet in sheets)}; keep one, or hide the rest"
        )
    lines = (line for sheet in sheets for line in sheet.lines if filled(line[1]))
    number, header = next(lines, (0, []))
    names = list(map(str, header))
    if repeated(filter(None, names)):
        raise ValueError(f"line {number}: two columns have the same name")
    for number, cells in lines:
        pairs = list(zip_longest(names, cells, fillvalue=""))
        if any(names[len(cells) :]) or any(cell != "" and not name for name, cell in pairs):
            cure = "start the file with its header, and quote any cell that holds the separator"
            raise ValueError(f"line {number}: this row's cells do not match the header's; {cure}")
        yield {name: cell for name, cell in pairs if name}


def all_tables(
    data: bytes, name: str, given: Conventions, progress: Progress | None = None, *, strict: bool = True
) -> Iterator[FoundTable]:
    """Those of every visible sheet. Raises ValueError, which says what is wrong or ambiguous."""
    sheets = [sheet for sheet in sheets_of(data, name, given.encoding) if not sheet.is_hidden]
    is_empty = True
    for sheet in sheets:
        for table in _tables_on(sheet, given, strict=strict, progress=progress, is_named=len(sheets) > 1):
            table.title = f"{sheet.name} {table.title}".strip() if len(sheets) > 1 else table.title
            is_empty = False
            yield table
    if is_empty:
        raise ValueError("it is empty")


def one_table(data: bytes, name: str, wanted: str | None, given: Conventions, *, strict: bool = True) -> FoundTable:
    """The main table of the first sheet, or of the one that is `wanted`. Its notes name what else the file has.

    Without `strict`, an ambiguous column stays text, and a total with no label stays a row. Raises ValueError.
    """
    sheets = sheets_of(data, name, given.encoding)
    read = partial(_tables_on, given=given, strict=strict, is_named=len(sheets) > 1)
    if wanted is None:
        found, title = _first_with_a_table([sheet for sheet in sheets if not sheet.is_hidden], read), ""
    else:
        sheet, title = _chosen(sheets, wanted)
        found = read(sheet)
    if not found:
        raise ValueError("it is empty")
    sheet, tables = found[0].layout.sheet, {table.title: table for table in found}
    labels = {title: f"{sheet.name} {title}".strip() for title in tables}
    if title not in tables:
        raise ValueError(unknown("sheet", wanted or "", filter(None, [*labels.values(), *(s.name for s in sheets)])))
    table = tables[title]
    table.notes = [note for note in table.notes_for_users() if note != _MORE_BELOW]
    others = [label for other, label in labels.items() if other not in (title, "summary")]
    others += [other.name for other in sheets if other is not sheet and not other.is_hidden]
    if others and wanted is None:
        which = f"the sheet {sheet.name!r}" if len(tables) == 1 else "the first table"
        cure = "name one with sheet= (--sheet on the command line)"
        table.notes.append(Note(f"only {which} was read, and not {', '.join(map(repr, others))}; {cure}", warn=True))
    return table


def _first_with_a_table(sheets: list[Sheet], read: Callable[[Sheet], list[FoundTable]]) -> list[FoundTable]:
    """The tables of the first sheet, unless that is a cover of a line or two, and a later one is not."""
    covers: list[FoundTable] = []
    for sheet in sheets:
        tables = read(sheet)
        if tables and tables[0].spool.count > (_COVER_ROWS if len(tables[0].columns) == 1 else 0):
            return tables
        covers = covers or tables
    return covers


def _chosen(sheets: list[Sheet], wanted: str) -> tuple[Sheet, str]:
    """The sheet, and the title of the table on it: "March 2" is the second table on the sheet March."""
    folded = wanted.strip().casefold()
    for sheet in sorted(sheets, key=lambda sheet: -len(sheet.name)):
        own = sheet.name.strip().casefold()
        if not own or folded == own or folded.startswith(f"{own} "):
            return sheet, folded.removeprefix(own).strip()
    raise ValueError(unknown("sheet", wanted, (sheet.name for sheet in sheets)))


def _tables_on(
    sheet: Sheet, given: Conventions, *, strict: bool, is_named: bool, progress: Progress | None = None
) -> list[FoundTable]:
    """The main table comes first, and a summary that stands above it comes last."""
    try:
        tables = [_gathered(layout, progress) for layout in tables_in(sheet)]
        summary = tables.pop(0) if len(tables) > 1 and _is_summary(tables[0], tables[1]) else None
        for number, table in enumerate(tables, 1):
            table.title = str(number) if number > 1 else ""
            _finish(table, given, strict=strict)
    except ValueError as error:
        raise ValueError(f"on sheet {sheet.name!r}, {error}" if is_named else error) from error
    if len(tables) > 1:
        tables[0].notes.append(_MORE_BELOW)
    if summary:
        summary.title = "summary"
        _finish(summary, given, strict=False)
        start = excerpt([*summary.layout.headings, *_labels(summary)], 160)
        tables[0].notes.append(Note(f"the block above its header was set apart as its summary: {start}"))
        tables.append(summary)
    return tables


def _gathered(layout: Layout, progress: Progress | None) -> FoundTable:
    if len(layout.names) > MAX_COLUMNS:
        raise ValueError(f"it has {len(layout.names):,} columns, and a table holds at most {MAX_COLUMNS:,}")
    columns = [
        Column(name, declared, is_in_a_file=True) for name, declared in zip_longest(layout.names, layout.sheet.types)
    ]
    spool = Spool(columns, layout.rows(), progress)
    kept = [bool(heading or column.counts) for heading, column in zip(layout.headings, columns, strict=True)]
    return FoundTable(layout, spool, kept, layout.notes)


def _is_summary(first: FoundTable, second: FoundTable) -> bool:
    """Whether a sheet's first table is a few labelled values that introduce the second."""
    if first.spool.count == 1 < second.spool.count:
        return True
    if len(first.columns) > 2 or first.spool.count > _SUMMARY_ROWS:
        return False
    is_preamble = first.spool.count <= _PREAMBLE_ROWS and all(column.kind == "text" for column in first.columns)
    is_outgrown = len(second.columns) > 2 and second.spool.count > first.spool.count
    has_spacer = not all(first.kept[: 2 + first.kept.index(True)])
    has_summary_words = sum(bool(_SUMMARY_WORD.search(str(label))) for label in _labels(first)) > 1
    return is_preamble or is_outgrown or has_spacer or has_summary_words


def _labels(table: FoundTable) -> Sequence[object]:
    return [cell for batch in table.selection().cells() for cell in batch[0]]


def _finish(table: FoundTable, given: Conventions, *, strict: bool) -> None:
    """Settle the types of its columns, set its totals apart, and note what is doubtful."""
    told = {given.decimal, None if given.day_first is None else "day" if given.day_first else "month"}
    in_file = {way for column in table.columns for way in column.ways()}
    for column in table.columns:
        # The mark that the format implies counts only if nothing in the file contradicts it.
        column.settle(told, in_file, {*in_file, table.layout.sheet.decimal}, strict=strict)
    beside = _column_after_a_gap(table)
    if beside:
        table.notes.append(Note(f"an empty column before {beside} may part two tables side by side", warn=True))
    _set_totals_apart(table, may_hold_data=bool(beside), needs_a_label=table.layout.sheet.is_plain or not strict)
    if len(gaps := table.layout.gaps) == 1 and not table.totals:
        text = f"the rows from line {gaps[0]} stand under a blank row, and were read as more of the same table"
        table.notes.append(Note(text, warn=True))
    table.notes += (note for column in table.columns for note in column.notes())
    if not table.layout.sheet.is_plain and _first_column_has_gaps(table):
        table.notes.append(
            Note("is empty in some rows, where it may mean 'as above'", table.columns[0].name, warn=True)
        )


def _column_after_a_gap(table: FoundTable) -> str | None:
    """The first column after an empty one, if there are at least two on each side."""
    positions = [position for position, is_kept in enumerate(table.kept) if is_kept]
    for before, position in pairwise(positions[:-1]):
        if position > max(before + 1, 2):
            return table.spool.columns[position].name
    return None


def _first_column_has_gaps(table: FoundTable) -> bool:
    if not table.columns or not 0 < table.columns[0].blanks < table.spool.count:
        return False
    return "" in _labels(table)[1:]


def _set_totals_apart(table: FoundTable, *, may_hold_data: bool, needs_a_label: bool) -> None:
    """With `needs_a_label`, as for records that a program wrote, no row is left out on its arithmetic alone."""
    proven, doubtful = totals_in(table.spool)
    has_label = bool(proven and TOTAL_WORD.search(_described(table, proven[:1])))
    if needs_a_label and not has_label:
        proven, doubtful = [], sorted({*proven, *doubtful})
    if doubtful:
        text = f"{_described(table, doubtful)} may be a total, but was kept: leave it out if so"
        table.notes.append(Note(text, warn=True))
    if proven:
        # With no label to bear it out, or beside another table, a row that was set apart may have held data.
        warn = may_hold_data or not has_label
        table.notes.append(Note(f"{_described(table, proven)} {_TOTALS_APART}", warn=warn))
        table.totals = frozenset(proven)


def _described(table: FoundTable, lines: list[int]) -> str:
    shown = [
        f"line {line} ({excerpt(cells[position] for cells in batch)})"
        for numbers, batch in table.spool.batches()
        for position, line in enumerate(numbers)
        if line in lines[:3]
    ]
    return ", ".join(shown) + (f" and {len(lines) - 3:,} more" if lines[3:] else "")
