"""Finding the tables on a sheet, and in each the header under any titles, and the rows without blanks and footnotes."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, groupby, islice, zip_longest

from planact.core.data.tables import distinct_names
from planact.roles.builtin.data.cells import MISSING, Cell, Note, Row, read_date, read_number

_HEAD_ROWS = 60
_MAX_FOOTER_ROWS = 20
_YEARS = range(1900, 2101)
_NOTE = re.compile(r"[:：]|^[*#`(]|\S \S+ \S+ \S")
_SENTENCE = re.compile(r"(?i)[*†]|(?:notes?|sources?|quelle|注|来源) ?[:：]|\w+: (?:\S+ ){4}")
_UNIT = re.compile(r"[(\[]\D*[)\]]|[^\w\s]|[^\W\d]{1,3}(?:/[^\W\d]{1,3})?")


def tables_in(rows: Iterable[Row]) -> Iterator[Iterator[Row]]:
    """A new table starts after a gap, at a row with words where the table above has figures."""

    def numbered() -> Iterator[tuple[int, Row]]:
        table, head, titles = 0, list[Row](), list[Row]()
        last, adjacent = (0, list[Cell]()), False
        for row in rows:
            if (filled := _filled(row[1])) and row[0] > last[0] + 1 and len(head) > 1:
                if filled == 1 and len(titles) < _MAX_FOOTER_ROWS:  # they belong to the next table, if one follows
                    titles.append(row)
                    continue
                if adjacent and _starts_table(row[1], head, last[1]):  # some files have a gap after every row
                    table, head = table + 1, []
            if filled:
                yield from ((table, each) for each in titles) if titles else ()
                yield table, row
                last, titles, adjacent = row, [], adjacent or (bool(head) and row[0] == last[0] + 1)
                head += [row] if filled > 1 and len(head) < _HEAD_ROWS else []
        yield from ((table, each) for each in titles)

    return ((row for _, row in group) for _, group in groupby(numbered(), lambda entry: entry[0]))


def _starts_table(cells: list[Cell], head: Sequence[Row], last: list[Cell]) -> bool:
    """What lies above must be a table itself, and not a few lines such as "Balance:, 120" before one."""
    if _filled(cells) < 2 or _is_data(cells, [last]) or str(last[0]).endswith(":"):
        return False
    if any(cells == row for _, row in head) or all(_is_data(row, []) for _, row in head[:-2]):
        return False
    below_figures = [str(cell).lower() for cell, above in zip(cells, last, strict=False) if read_number(above)]
    same_labels = any(a == b != "" for _, row in head[1:] for a, b in zip(cells, row, strict=False))
    return any(below_figures) and MISSING.isdisjoint(below_figures) and not same_labels


class Layout:
    def __init__(self, rows: Iterator[Row], *, plain: bool) -> None:
        """`rows` are those of one table. If `plain`, the first is its header."""
        self.notes: dict[str, Note] = {}
        """What was left out or is in doubt, by topic. Complete once the rows have been read."""
        self._plain = plain
        head = list(islice(rows, 1 if plain else _HEAD_ROWS))
        start, self._header = (1, head[0][1]) if plain else self._find_header(head)
        self._repeated = [] if plain else [cells for _, cells in head[:start] if _filled(cells) > 1]
        self._rest = chain(head[start:], rows)
        tidy = (unicodedata.normalize("NFC", str(cell)).replace("\0", "") for cell in self._header)
        self.names = distinct_names(" ".join(name.split()) for name in tidy)

    def _find_header(self, head: Sequence[Row]) -> tuple[int, list[Cell]]:
        """Where the data starts, and the headings."""
        rows = [cells for _, cells in head]
        top = _header_position(head)
        start, header = top + 1, rows[top]
        if rows[start + 1 :] and _is_labels(rows[start]) and _is_units(rows[start], rows[start + 1]):
            units = [f"{name} {unit}" for name, unit in zip(header, rows[start], strict=False) if unit not in ("", "-")]
            self.note("units", f"line {head[start][0]} was left out as units: {excerpt(units)}")
            start += 1
        elif rows[start + 1 :] and (both := _stacked(header, rows[start], rows[start + 1])):
            header, start = both, start + 1
        elif _is_data(header, rows[start:]):
            self.note("header", f"there is no header: line {head[top][0]} was read as data")
            header, start = [""] * len(header), top
        while top and rows[start:] and (both := _stacked(rows[top - 1], header, rows[start])):
            header, top = both, top - 1
        if top:
            title = excerpt(chain(*rows[:top]), 240)  # any of its lines may say "in thousands"
            self.note("title", f"the lines above line {head[top][0]} were left out as a title: {title}")
        return start, header

    def is_named(self, position: int) -> bool:
        return position < len(self._header) and self._header[position] != ""

    def rows(self) -> Iterator[Row]:
        """Each exactly as wide as `names`. Raises ValueError."""
        texts: list[Row] = []  # footnotes, if the table ends with them
        previous, width = None, len(self.names)
        for line, cells in self._rest:
            if cells in self._repeated or (previous is None and not self._plain and _is_rule(cells)):
                continue
            apart, previous = previous and (bool(texts) or line > previous + 1 or len(cells) == 1), line
            alone = apart is not None and not self._plain and _filled(cells) == 1 < width and _is_labels(cells)
            looks: Callable[[str], object] = _NOTE.search if apart else _SENTENCE.match
            if alone and looks(str(cells[0])) and len(texts) < _MAX_FOOTER_ROWS:
                texts.append((line, cells))
                continue
            if texts or (alone and apart):
                at, heading = texts[0] if texts else (line, cells)
                self.note("heading", f"line {at} may be a heading, but is a row: {excerpt(heading)}", warn=True)
                yield from (self._fitted(*row) for row in texts)
                texts = []
            yield (line, cells) if len(cells) == width else self._fitted(line, cells)
        if texts:
            self.note("footer", f"line {texts[0][0]} and any below were left out as notes: {excerpt(texts[0][1])}")

    def _fitted(self, line: int, cells: list[Cell]) -> Row:
        if _filled(cells[(width := len(self.names)) :]):
            raise ValueError(
                f"line {line} has {len(cells)} values for {width} columns; "
                "name every column, and put quotes round a value that holds the separator"
            )
        if self.is_named(len(cells)):
            self.note("short", f"some rows end early and were filled with NULL, such as line {line}")
        return line, [*cells[:width], *[""] * (width - len(cells))]

    def note(self, topic: str, text: str, *, warn: bool = False) -> None:
        self.notes.setdefault(topic, Note(text, warn=warn))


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


def _stacked(upper: Sequence[Cell], lower: Sequence[Cell], data: Sequence[Cell]) -> list[Cell] | None:
    """Two rows as one header, if headings in the upper each span several in the lower: "2026 units"."""
    spread = [next((cell for cell in upper[n::-1] if cell != ""), "") for n in range(len(upper))]
    pairs = list(zip_longest(spread, lower, fillvalue=""))
    groups = Counter(above for above, below in pairs if above != "" and below != "")
    repeats = len(set(lower) - {""}) < _filled(lower)
    shares_corner = _filled(upper) > 1 and (upper[0] == "" or lower[0] in ("", upper[0]))
    if max(groups.values(), default=0) < 2 or _is_labels(data) or _is_data(lower, [data]):
        return None
    if not (shares_corner or (repeats and len(groups) > 1)):
        return None
    own = chain(upper, [""] * len(pairs))
    return [
        cell if below in ("", above) else f"{above} {below}" for (above, below), cell in zip(pairs, own, strict=False)
    ]


def _is_data(cells: Sequence[Cell], below: Sequence[Sequence[Cell]]) -> bool:
    """Years, months 1 to 12 and dates can head columns; other numbers cannot, nor a date above dates."""
    numbers = [readings.first for cell in cells if (readings := read_number(cell)) and not readings.unit.isalpha()]
    counting = len(numbers) > 2 and numbers in (list(range(len(numbers))), list(range(1, len(numbers) + 1)))
    if not counting and any(number not in _YEARS for number in numbers):
        return True
    return bool(below) and any(read_date(a) and read_date(b) for a, b in zip(cells, below[0], strict=False))


def _is_units(cells: Sequence[Cell], below: Sequence[Cell]) -> bool:
    """Such as "kg, $, (m/s)", each above a number or a date."""
    pairs = [(str(cell), value) for cell, value in zip(cells, below, strict=False) if cell != ""]
    stated = [(cell, value) for cell, value in pairs if cell.lower() not in MISSING]
    return bool(stated) and all(_UNIT.fullmatch(cell) and not _is_labels([value]) for cell, value in stated)


def _is_rule(cells: Sequence[Cell]) -> bool:
    """The line of dashes that Markdown and SQL shells put under a header."""
    return all(re.fullmatch(r"|:?-{2,}:?", str(cell)) for cell in cells)


def _is_labels(cells: Sequence[Cell]) -> bool:
    return not any(read_number(cell) or read_date(cell) for cell in cells)


def _filled(cells: Sequence[Cell]) -> int:
    return len(cells) - cells.count("")


def excerpt(cells: Iterable[Cell | None], length: int = 80) -> str:
    return repr(", ".join(str(cell) for cell in cells if cell not in ("", None))[:length])
