"""Finding the table in a grid: its header under any titles, and its rows without blanks, totals and footnotes."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

from planact.roles.builtin.data.cells import MISSING, Cell, read_date, read_number
from planact.roles.builtin.data.sheets import Row, Sheet

_HEAD_ROWS = 60
_MAX_FOOTER_ROWS = 20
_YEARS = range(1900, 2101)
_TOTALS = {
    word + colon
    for word in ("total", "totals", "grand total", "subtotal", "sum", "summe", "gesamt", "合计", "总计", "小计", "合計")
    for colon in ("", ":", "：")
}
_NOTE = re.compile(r"[:：]|^[*#`(]|\S \S+ \S+ \S")
_UNIT = re.compile(r"[(\[]\D*[)\]]|[^\w\s]|[^\W\d]{1,3}(?:/[^\W\d]{1,3})?")


class Layout:
    def __init__(self, sheet: Sheet) -> None:
        """Raises ValueError."""
        self._sheet = sheet
        self.remarks: dict[str, str] = {}
        """What was left out or is in doubt, by topic. Complete once the rows have been read."""
        head = list(islice((row for row in sheet.rows() if _filled(row[1])), _HEAD_ROWS))
        if not head:
            raise ValueError("it is empty")
        position = _header_position(head)
        line, self._header = head[position]
        if position:
            self.remarks["title"] = f"the lines above line {line} were left out as a title: {_quote(head[0][1])}"
        below = [cells for _, cells in head[position + 1 :]]
        if _is_data(self._header, below):
            self.remarks["header"] = f"there is no header: line {line} was read as data"
            self._header, line = [""] * len(self._header), line - 1
        elif len(below) > 1 and _is_labels(below[0]) and _is_units(below[0], below[1]):
            line = head[position + 1][0]
            self.remarks["units"] = f"line {line} was left out as units: {_quote(_beside(self._header, below[0]))}"
        self._start = line
        # A workbook's rows end at their last value, so there a long row means a column with no name.
        self._width = max(map(len, [self._header, *below])) if sheet.ragged else len(self._header)
        self.names = _names([*self._header, *[""] * (self._width - len(self._header))])

    def is_named(self, position: int) -> bool:
        return position < len(self._header) and self._header[position] != ""

    def rows(self) -> Iterator[Row]:
        """Each exactly as wide as `names`. Raises ValueError."""
        doubtful: list[Row] = []  # a footer, if the table ends with them
        previous, begun = self._start, False
        for line, cells in self._sheet.rows():
            filled = len(cells) - cells.count("")
            if not filled or line <= self._start or cells == self._header:
                continue
            footnote = filled == 1 and self._is_footnote(cells, apart=bool(doubtful) or line > previous + 1)
            total = str(cells[0] or next(filter(None, cells), "")).lower() in _TOTALS and not _is_labels(cells)
            previous = line
            if begun and (footnote or total) and len(doubtful) < _MAX_FOOTER_ROWS:
                doubtful.append((line, cells))
                continue
            for row in doubtful:
                remark = f"some rows may be subtotals or headings, such as line {row[0]}: {_quote(row[1])}"
                self.remarks.setdefault("subtotal", remark)
                yield self._fitted(*row)
            doubtful.clear()
            begun = True
            yield (line, cells) if len(cells) == self._width else self._fitted(line, cells)
        if doubtful:
            line, cells = doubtful[0]
            self.remarks["footer"] = f"line {line} and any below were left out as totals or notes: {_quote(cells)}"

    def _is_footnote(self, cells: Sequence[Cell], *, apart: bool) -> bool:
        unseparated = len(cells) == 1 and not self._sheet.ragged
        return self._width > 1 and (apart or unseparated) and _is_labels(cells) and bool(_NOTE.search(str(cells[0])))

    def _fitted(self, line: int, cells: list[Cell]) -> Row:
        if _filled(cells[self._width :]):
            raise ValueError(
                f"line {line} has {len(cells)} values for {self._width} columns; "
                "name every column, and put quotes round a value that holds the separator"
            )
        if len(cells) < self._width and self.is_named(len(cells)) and not self._sheet.ragged:
            self.remarks.setdefault("short", f"some rows end early and were filled with NULL, such as line {line}")
        return line, [*cells[: self._width], *[""] * (self._width - len(cells))]


def _header_position(head: Sequence[Row]) -> int:
    """The first row of labels that is about as wide as the table."""
    rows = [cells for _, cells in head]
    lengths = Counter(map(len, rows))
    usual = max(lengths, key=lambda length: (lengths[length] * min(length, 3), length))
    widest = max(_filled(cells) for cells in rows if len(cells) == usual)
    if widest == 2 and (_filled(rows[0]) == 1 or not _is_labels(rows[0]) or str(rows[0][0]).endswith(":")):
        # "Exported, 2024-01-31" is as wide as such a table, so only a gap sets it apart.
        for n in range(1, min(len(head) - 1, 8)):
            gap = head[n][0] > head[n - 1][0] + 1
            if gap and _filled(rows[n]) == 2 and _is_labels(rows[n]) and not _is_labels(rows[n + 1]):
                return n
    full = next(n for n, cells in enumerate(rows) if _filled(cells) >= widest)
    labels = [n for n in range(full + 1) if _filled(rows[n]) > widest / 2 and _is_labels(rows[n])]
    if not labels:
        corner = full > 0 and _filled(rows[full - 1]) == widest - 1 > 1  # ", 2023, 2024" above its rows
        return full - 1 if corner else full
    if all(map(_is_labels, rows[full:])):
        return next((n for n in labels if len(rows[n]) >= usual), labels[0])
    width = max(position for position, cell in enumerate(rows[full], 1) if cell != "")
    spanning = (n for n in labels if _filled(rows[n]) >= widest - 1 and _filled(rows[n][width - 1 :]))
    return next(spanning, max(labels, key=lambda n: _filled(rows[n])))


def _is_data(cells: Sequence[Cell], below: Sequence[Sequence[Cell]]) -> bool:
    """Years, months 1 to 12 and dates can head columns; other numbers cannot, nor a date above dates."""
    numbers = [readings.first for cell in cells if (readings := read_number(cell)) and not readings.unit]
    counting = len(numbers) > 2 and numbers in (list(range(len(numbers))), list(range(1, len(numbers) + 1)))
    if not counting and any(number not in _YEARS for number in numbers):
        return True
    return bool(below) and any(read_date(a) and read_date(b) for a, b in zip(cells, below[0], strict=False))


def _is_units(cells: Sequence[Cell], below: Sequence[Cell]) -> bool:
    """Such as "kg, $, (m/s)", each above a number or a date."""
    pairs = [(str(cell), value) for cell, value in zip(cells, below, strict=False) if cell != ""]
    stated = [(cell, value) for cell, value in pairs if cell.lower() not in MISSING]
    return bool(stated) and all(_UNIT.fullmatch(cell) and not _is_labels([value]) for cell, value in stated)


def _is_labels(cells: Sequence[Cell]) -> bool:
    return not any(read_number(cell) or read_date(cell) for cell in cells)


def _beside(names: Sequence[Cell], units: Sequence[Cell]) -> list[Cell]:
    return [f"{name} {unit}" for name, unit in zip(names, units, strict=False) if unit not in ("", "-")]


def _filled(cells: Sequence[Cell]) -> int:
    return len(cells) - cells.count("")


def _quote(cells: Sequence[Cell]) -> str:
    return repr(", ".join(str(cell) for cell in cells if cell != "")[:80])


def _names(header: Sequence[Cell]) -> list[str]:
    names: dict[str, str] = {}
    for position, cell in enumerate(header, 1):
        name = " ".join(unicodedata.normalize("NFC", str(cell)).replace("\0", "").split()) or f"column_{position}"
        while name.lower() in names:
            name = f"{name}_{position}"
        names[name.lower()] = name
    return list(names.values())
