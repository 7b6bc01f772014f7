"""Parting a sheet into tables. Blank rows part it into blocks, and some blocks start a new table."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, groupby, islice, pairwise

from planact.core.tables.cells import read
from planact.core.tables.reading.header import is_data
from planact.core.tables.reading.layout import HEAD_ROWS, MOST_NOTE_ROWS, Layout
from planact.core.tables.reading.sheet import Cells, Line, Sheet, extent, figures, filled, is_word

_PLACEHOLDER = re.compile(r"(?i)tb[acd]|pending|unknown|open|to (?:follow|come|be \w+)|not \w+|on request|free")
_NEAR_YEARS = 15


@dataclass(eq=False)
class _Table:
    """What is remembered of the table that the blocks so far belong to."""

    rows: list[Cells] = field(default_factory=list)
    """Its first rows and its latest, but for those with only one cell."""
    gaps: list[int] = field(default_factory=list)
    """The lines at which it goes on after a blank row."""


def tables_in(sheet: Sheet) -> Iterator[Layout]:
    """Each must be read to its end before the next is asked for."""
    if sheet.is_plain:
        lines = iter(sheet.lines)
        if header := next((line for line in lines if filled(line[1])), None):
            yield Layout(chain([header], lines), sheet, [])
        return
    for table, blocks in groupby(_blocks(sheet.lines), key=lambda entry: entry[0]):
        yield Layout(chain.from_iterable(lines for _, lines in blocks), sheet, table.gaps)


def _blocks(lines: Iterable[Line]) -> Iterator[tuple[_Table, Iterable[Line]]]:
    """Each block, with the table that it belongs to."""
    table = _Table()
    waiting: list[Line] = []  # Lone cells wait for the next block, whose title they may be.
    is_double_spaced = True  # Some files have a blank row after every row.
    for is_blank, block in groupby(lines, key=lambda line: line[1].count("") == len(line[1])):
        if is_blank:
            continue
        waiting += islice(block, HEAD_ROWS)
        rows = [cells for _, cells in waiting if filled(cells) > 1]
        if not rows and len(waiting) <= MOST_NOTE_ROWS:
            continue
        is_double_spaced = is_double_spaced and len(rows) < 2
        if rows and table.rows and not is_double_spaced:
            if _starts_a_table(rows, table.rows):
                table = _Table()
            elif len(rows) > 1 and _is_table_of_figures(table.rows) and rows[0] not in table.rows:
                table.gaps.append(waiting[0][0])
        yield table, chain(waiting, block)  # noqa: B031, since this is the rest of the block
        table.rows = [*table.rows[:HEAD_ROWS], *rows]
        waiting = []
    if waiting:
        yield table, waiting


def _starts_a_table(rows: Sequence[Cells], above: Sequence[Cells]) -> bool:
    if _is_table_of_figures(above):
        return _has_header(rows, above) or _has_other_columns(rows, above)
    return _has_header_above_figures(rows, above) and (_is_table_of_text(above, rows) or _is_row_of_figures(above))


def _is_table_of_figures(rows: Sequence[Cells]) -> bool:
    """It has a header, and its last rows have figures in one column, unlike lines such as "Balance:, 120"."""
    last = [cells for cells in rows[1:][-5:] if any(read(cell).kind != "missing" for cell in cells[1:])]
    if len(last) < 2 or str(last[-2][0]).endswith(":") or not _shared_figures(last[-2:]):
        return False
    return not all(map(is_data, rows[:-2], rows[1:]))


def _is_table_of_text(rows: Sequence[Cells], below: Sequence[Cells]) -> bool:
    """It has even rows, and words where the block below has figures."""
    if len(rows) < 3 or len({extent(cells) for cells in rows}) > 1:
        return False
    positions = [position for position in _shared_figures(below[1:3]) if position < extent(rows[0])]
    return all(sum(position in figures(cells) for cells in rows) <= 1 for position in positions)


def _is_row_of_figures(rows: Sequence[Cells]) -> bool:
    """Such as "Orders, Revenue" above "3, 60"."""
    return len(rows) == 2 and not figures(rows[0]) and len(figures(rows[1])) == filled(rows[1]) == extent(rows[0])


def _has_header_above_figures(rows: Sequence[Cells], above: Sequence[Cells]) -> bool:
    if len(rows) < 3 or figures(rows[0]) or _has_known_label(rows, above):
        return False
    positions = _shared_figures(rows[1:3])
    return bool(positions) and all(is_word(rows[0], position) for position in positions)


def _has_header(rows: Sequence[Cells], above: Sequence[Cells]) -> bool:
    """Whether a block's first row has words or years where the rows near it have figures."""
    top, near = rows[0], [above[-1], *rows[1:4]]
    distinct = len({str(cell) for cell in top if cell != ""})
    is_sparse = top[0] != "" and len(rows) > 1 and distinct < filled(near[0]) == filled(near[-1])  # "C, x, x" is data.
    if is_sparse or top in above or is_data(top, rows[1] if len(rows) > 1 else above[-1]):
        return False
    if _has_known_label(rows, above) or (any(_PLACEHOLDER.fullmatch(str(cell)) for cell in top[1:]) and distinct == 2):
        return False
    for cells in near:
        for position, kind in figures(cells[: len(top)]).items():
            if read(top[position]).kind not in (kind, "missing"):
                return True
    return _has_years(top, above[0])


def _has_known_label(rows: Sequence[Cells], above: Sequence[Cells]) -> bool:
    """Whether a block's first row shares a value with a row of data, as no header would."""
    top = rows[0]
    others = (cells for cells in (*above[1:], *rows[2:4]) if cells != top)
    return any(own == other != "" for cells in others for own, other in zip(top, cells, strict=False))


def _has_years(top: Cells, earlier_header: Cells) -> bool:
    """Whether a row's numbers count up or down, or are close to those in the header of the table above."""
    years, earlier = (
        [each.value() for each in map(read, cells) if each.kind == "number"] for cells in (top, earlier_header)
    )
    steps = {float(later) - float(year) for year, later in pairwise(years)}
    is_close = any(abs(float(year) - float(other)) < _NEAR_YEARS for year in years for other in earlier)
    return steps in ({1}, {-1}) or is_close


def _has_other_columns(rows: Sequence[Cells], above: Sequence[Cells]) -> bool:
    """Whether a block with no header cannot be more rows of the table above, because its figures stand elsewhere."""
    own, theirs = _shared_figures(rows[:5]), _shared_figures(above[1:][-5:])
    if len(rows) < 2 or not own:
        return False
    if min(map(extent, rows)) > max(map(extent, above)):
        return True
    if any(theirs.get(position, kind) != kind for position, kind in own.items()):
        return True
    words_for_figures = any(all(is_word(cells, position) for cells in rows) for position in theirs)
    figures_for_words = any(all(is_word(cells, position) for cells in above) for position in own)
    is_narrower = max(map(extent, rows)) < min(map(extent, above))
    return figures_for_words and (words_for_figures or is_narrower)


def _shared_figures(rows: Sequence[Cells]) -> dict[int, str]:
    """The columns in which all of these rows have a figure of one kind."""
    first, *others = (figures(cells) for cells in rows)
    return {position: kind for position, kind in first.items() if all(each.get(position) == kind for each in others)}
