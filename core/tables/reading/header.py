"""Finding a table's header among its first rows: under any title, and perhaps of several rows itself."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain, pairwise, zip_longest

from planact.core.tables.cells import CURRENCY, Cell, read
from planact.core.tables.notes import Note, excerpt
from planact.core.tables.reading.sheet import Cells, Line, extent, figures, filled

_UNIT = re.compile(r"[(\[]\D*[)\]]|[^\w\s]|[^\W\d]{1,3}(?:/[^\W\d]{1,3})?")
_RULE = re.compile(r"|:?-{2,}:?")  # Markdown and SQL shells put this under a header.
_MONEY_OR_PERCENT = re.compile(f"%|{CURRENCY}|[A-Z]{{3}}")
_ADDRESS = re.compile(r"[^\s@]+@[\w-]+\.[\w.-]+|https?://\S+")
_SENTENCE = re.compile(r"(?:\S+\s+){3,}\S+[.!]|.{8,}[。！]")
_YEARS = range(1900, 2101)
_MOST_TITLE_ROWS = 8


@dataclass
class Header:
    headings: Cells
    """One is "" where its column has no name."""
    data_start: int
    """The position of the first row under it."""
    notes: list[Note] = field(default_factory=list)


def find_header(head: Sequence[Line]) -> Header:
    """`head` is the table's first rows, without the blank ones."""
    rows = [cells for _, cells in head]
    top = _header_position(head)
    header = _header_at(head, top)
    while top > 0 and header.data_start < len(rows):
        joined = _stacked(rows[top - 1], header.headings, rows[header.data_start])
        if joined is None:
            break
        header.headings, top = joined, top - 1
    if top > 0:
        title = excerpt(chain(*rows[:top]), 240)  # Any of its lines may say "in thousands".
        looks_like_data = sum(filled(cells) > 2 for cells in rows[:top]) > 2
        text = f"the lines above line {head[top][0]} were left out as a title: {title}"
        header.notes.append(Note(text, warn=looks_like_data))
    return header


def _header_at(head: Sequence[Line], top: int) -> Header:
    """The header that starts in this row, with any row under it that belongs to it."""
    first, second, third = (head[position][1] if position < len(head) else [] for position in range(top, top + 3))
    if second and all(_RULE.fullmatch(str(cell)) for cell in second):
        return Header(first, top + 2)
    if third and _is_units(second, third):
        units = [f"{name} {unit}" for name, unit in zip(first, second, strict=False) if unit not in ("", "-")]
        return Header(first, top + 2, [Note(f"line {head[top + 1][0]} was left out as units: {excerpt(units)}")])
    if third and (joined := _stacked(first, second, third)):
        return Header(joined, top + 2)
    if is_data(first, second) or _is_text_data(first, second):
        note = Note(f"there is no header: line {head[top][0]} was read as data", warn=True)
        return Header([""] * len(first), top, [note])
    return Header(first, top + 1)


def _header_position(head: Sequence[Line]) -> int:
    """The first row of labels that is about as wide as the table."""
    rows = [cells for _, cells in head]
    lengths = Counter(map(len, rows))
    usual_length = max(lengths, key=lambda length: (lengths[length] * min(length, 3), length))
    width = max(filled(cells) for cells in rows if len(cells) == usual_length)
    if width <= 2 and (position := _position_after_title(head, width)):
        return position
    first_full = next(position for position, cells in enumerate(rows) if filled(cells) >= width)
    label_rows = [
        position
        for position, cells in enumerate(rows[: first_full + 1])
        if filled(cells) > width / 2 and not figures(cells)
    ]
    if not label_rows:
        # A header of years, such as ", 2023, 2024", leaves only its corner empty.
        above = max((position for position in range(first_full) if filled(rows[position]) > 1), default=first_full)
        return above if filled(rows[above]) == width - 1 else first_full
    if not any(map(figures, rows[first_full:])):
        return next((position for position in label_rows if len(rows[position]) >= usual_length), label_rows[0])
    last_column = extent(rows[first_full])
    for position in label_rows:
        if filled(rows[position]) >= width - 1 and extent(rows[position]) >= last_column:
            return position
    return max(label_rows, key=lambda position: filled(rows[position]))


def _position_after_title(head: Sequence[Line], width: int) -> int:
    """In a narrow table, a title such as "Exported, 2024-01-31" is as wide as the rows. Only a gap sets it apart."""
    rows = [cells for _, cells in head]
    after_gaps = [position for position, (above, row) in enumerate(pairwise(head), 1) if row[0] > above[0] + 1]
    if width == 1:
        is_one_line = not any("\n" in str(cell) for cell in rows[0])
        return 1 if after_gaps == [1] and is_one_line and len(rows) > 2 and not figures(rows[1]) else 0
    if filled(rows[0]) > 1 and not figures(rows[0]) and not _is_label(rows[0][0]):
        return 0
    for position in after_gaps:
        is_header = filled(rows[position]) == 2 and not figures(rows[position])
        if position < _MOST_TITLE_ROWS and is_header and any(map(figures, rows[position + 1 : position + 3])):
            return position
    return 0


def _stacked(upper: Cells, lower: Cells, data: Cells) -> Cells | None:
    """Two rows as one header, if headings in the upper each span several in the lower: "2026 units"."""
    if not figures(data) or is_data(lower, data) or any(map(_is_label, upper)):
        return None
    joined: Cells = []
    spans = Counter[str]()
    spanning: Cell = ""
    for own, below in zip_longest(upper, lower, fillvalue=""):
        if own != "" or len(joined) >= len(upper):
            spanning = own
        if spanning != "" and below != "":
            spans[spanning] += 1
        joined.append(own if below in ("", spanning) else f"{spanning} {below}")
    if spans.total() == len(spans):
        return None
    uses = Counter(cell for cell in lower if cell != "")
    repeated = sum(count for count in uses.values() if count > 1)
    # One repeated heading is a slip, unless the upper row is what tells the two apart.
    tells_apart = len(spans) > 1 and repeated >= uses.total() / 2 and len(set(joined)) > len(set(lower))
    shares_corner = filled(upper) > 1 and (upper[0] == "" or lower[0] in ("", upper[0]))
    return joined if shares_corner or tells_apart else None


def _is_label(cell: Cell) -> bool:
    """Such as "Updated on:", which stands before a value and not above a column."""
    return isinstance(cell, str) and cell.endswith((":", "："))


def is_data(cells: Cells, below: Cells) -> bool:
    """Whether a row's figures show that it is no header.

    Years, the months 1 to 12 and "100 g" can head columns. So can a date, 5% or EUR 100, unless one stands below it.
    """
    readings = list(map(read, cells))
    numbers = [
        each.first for each in readings if each.kind == "number" and each.unit != "%" and not each.unit.isalpha()
    ]
    is_counting = len(numbers) > 2 and numbers in (list(range(len(numbers))), list(range(1, len(numbers) + 1)))
    are_years = all(isinstance(number, int) and number in _YEARS for number in numbers)
    if not is_counting and not are_years:
        return True
    for upper, lower in zip(readings, map(read, below), strict=False):
        is_alike = (upper.kind, upper.unit) == (lower.kind, lower.unit)
        if is_alike and (upper.kind in ("date", "duration") or _MONEY_OR_PERCENT.fullmatch(upper.unit)):
            return True
    return False


def _is_text_data(cells: Cells, below: Cells) -> bool:
    """An address above another heads no column, and nor does a sentence in a plain list. A question may."""
    if len(cells) == 1 and _SENTENCE.fullmatch(str(cells[0])):
        return True
    return any(all(_ADDRESS.fullmatch(str(cell)) for cell in pair) for pair in zip(cells, below, strict=False))


def _is_units(cells: Cells, below: Cells) -> bool:
    """Such as "kg, $, (m/s)", each above a number or a date."""
    stated = [(str(cell), value) for cell, value in zip(cells, below, strict=False) if read(cell).kind != "missing"]
    return bool(stated) and all(_UNIT.fullmatch(cell) and figures([value]) for cell, value in stated)
