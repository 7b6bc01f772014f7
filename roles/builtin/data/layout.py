"""Finding the tables on a sheet, and in each the header under any titles, and the rows without blanks and footnotes."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain, groupby, islice, pairwise, zip_longest

from planact.core.data.tables import distinct_names
from planact.roles.builtin.data.cells import CURRENCY, Cell, Note, Row, Sheet, read

_HEAD_ROWS, _MAX_FOOTER_ROWS = 60, 20
_NOTE = re.compile(r"[:：]|^[*#`(]|\S \S+ \S+ \S")
_SENTENCE = re.compile(r"(?i)^(?:[*†]|(?:notes?|sources?|quelle|注|来源) ?[:：]|\w+: (?:\S+ ){4})")
_UNIT = re.compile(r"[(\[]\D*[)\]]|[^\w\s]|[^\W\d]{1,3}(?:/[^\W\d]{1,3})?")
_RULE = re.compile(r"|:?-{2,}:?")  # what Markdown and SQL shells put under a header


def tables_in(sheet: Sheet) -> Iterator["Layout"]:
    """Gaps part a sheet into blocks of rows, and a block that has a header of its own starts a new table."""

    def blocks() -> Iterator[tuple[int, Iterable[Row]]]:
        table, above, pending, spaced = 0, list[list[Cell]](), list[Row](), True
        for filled, block in groupby(sheet.rows, lambda row: sheet.plain or any(row[1]) or 0 in row[1]):
            pending += islice(block, _HEAD_ROWS if filled else 0)  # lone lines wait for the table that they may title
            if (rows := [cells for _, cells in pending if _filled(cells) > 1]) or len(pending) > _MAX_FOOTER_ROWS:
                spaced = spaced and len(rows) < 2  # some files have a gap after every row
                if rows and above and not spaced and _has_header(rows, above) and _is_table(above):
                    table, above = table + 1, []
                yield table, chain(pending, block)  # noqa: B031 (the rest of it)
                above, pending = [*above[:_HEAD_ROWS], *rows], []
        yield from [(table, pending)] if pending else ()

    for _, group in groupby(blocks(), lambda entry: entry[0]):
        yield Layout(chain.from_iterable(rows for _, rows in group), sheet)


def _is_table(rows: Sequence[list[Cell]]) -> bool:
    """It has a header, and its last rows have figures in one column, unlike lines such as "Balance:, 120"."""
    last = [row for row in rows[1:][-5:] if any(read(cell).kind != "missing" for cell in row[1:])]
    alike = len(last) > 1 and {*_figures(last[-1])} & {*_figures(last[-2])} and not str(last[-2][0]).endswith(":")
    return bool(alike) and not all(map(_is_data, rows[:-2], rows[1:]))


def _has_header(rows: Sequence[list[Cell]], above: Sequence[list[Cell]]) -> bool:
    """Whether the first row has words or years where those near it have figures, and no label of theirs."""
    top, near = rows[0], (above[-1], *rows[1:4])
    sparse = top[0] and rows[1:] and len({*top} - {""}) < _filled(near[0]) == _filled(near[-1])  # "C, x, x" is data
    if sparse or top in above or _is_data(top, near[len(rows) > 1]):
        return False
    years, before = ([each.value(0) for each in map(read, row) if each.kind == "number"] for row in (top, above[0]))
    dated = {b - a for a, b in pairwise(years)} in ({1}, {-1}) or any(abs(a - b) < 15 for a in years for b in before)
    words = (read(top[n]).kind not in (kind, "missing") for row in near for n, kind in _figures(row[: len(top)]))
    labels = (a == b != "" for row in (*above[1:], *rows[2:4]) if row != top for a, b in zip_longest(top, row))
    return (dated or any(words)) and not any(labels)


class Layout:
    def __init__(self, rows: Iterator[Row], sheet: Sheet) -> None:
        self.sheet = sheet
        self.notes = {"encoding": Note(sheet.notice)} if sheet.notice else {}  # by topic; `rows` adds to them
        head = list(islice(rows, _HEAD_ROWS))
        start, header = (1, head[0][1]) if sheet.plain else self._find_header(head)
        self._repeated = [cells for _, cells in head[:start] if _filled(cells) > 1 and not sheet.plain]
        self._rest = chain(head[start:], rows)
        tidy = (re.sub(r"(?i)\0|^\s*_rowid_\s*$", "", unicodedata.normalize("NFC", str(cell))) for cell in header)
        self.named = {position for position, cell in enumerate(header) if cell != ""}
        self.names = distinct_names(" ".join(name.split()) for name in tidy)

    def _find_header(self, head: Sequence[Row]) -> tuple[int, list[Cell]]:
        """Where the data starts, and the headings."""
        rows, top = [cells for _, cells in head], _header_position(head)
        start, (header, second, third) = top + 1, [*rows[top:], [], []][:3]
        if second and all(_RULE.fullmatch(str(cell)) for cell in second):
            start += 1
        elif third and _is_units(second, third):
            units = [f"{name} {unit}" for name, unit in zip(header, second, strict=False) if unit not in ("", "-")]
            self.note("units", f"line {head[start][0]} was left out as units: {excerpt(units)}")
            start += 1
        elif third and (both := _stacked(header, second, third)):
            header, start = both, start + 1
        elif _is_data(header, second):
            self.note("header", f"there is no header: line {head[top][0]} was read as data", warn=True)
            header, start = [""] * len(header), top
        while top and rows[start:] and (both := _stacked(rows[top - 1], header, rows[start])):
            header, top = both, top - 1
        if top:
            title = excerpt(chain(*rows[:top]), 240)  # any of its lines may say "in thousands"
            like_data = sum(_filled(cells) > 2 for cells in rows[:top]) > 2
            self.note("title", f"the lines above line {head[top][0]} were left out as a title: {title}", warn=like_data)
        return start, header

    def rows(self) -> Iterator[Row]:
        """Each exactly as wide as `names`. Raises ValueError."""
        texts: list[Row] = []  # footnotes, if the table ends with them
        previous, width = 0, len(self.names)
        for line, cells in (row for row in self._rest if row[1] not in self._repeated):
            alone = previous > 0 and _filled(cells) == 1 < width and not self.sheet.plain and not _figures(cells)
            apart, previous = alone and (bool(texts) or line > previous + 1 or len(cells) == 1), line
            if alone and (_NOTE if apart else _SENTENCE).search(str(cells[0])) and len(texts) < _MAX_FOOTER_ROWS:
                texts.append((line, cells))
                continue
            if texts or apart:
                at, heading = texts[0] if texts else (line, cells)
                self.note("heading", f"line {at} may be a heading, but is a row: {excerpt(heading)}", warn=True)
                yield from (self._fitted(*row) for row in texts)
                texts = []
            yield (line, cells) if len(cells) == width else self._fitted(line, cells)
        if texts:
            self.note("footer", f"line {texts[0][0]} and any below were left out as notes: {excerpt(texts[0][1])}")

    def _fitted(self, line: int, cells: list[Cell]) -> Row:
        if _filled(cells[(width := len(self.names)) :]):
            cure = "name every column, and put quotes round a value that holds the separator"
            raise ValueError(f"line {line} has {len(cells)} values for {width} columns; {cure}")
        if len(cells) in self.named:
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
    if widest == 2 and (_filled(rows[0]) == 1 or _figures(rows[0]) or str(rows[0][0]).endswith(":")):
        for n in range(1, min(len(head) - 1, 8)):  # "Exported, 2024-01-31" is as wide, so only a gap sets it apart
            gap = head[n][0] > head[n - 1][0] + 1
            if gap and _filled(rows[n]) == 2 and not _figures(rows[n]) and any(map(_figures, rows[n + 1 : n + 3])):
                return n
    full = next(n for n, cells in enumerate(rows) if _filled(cells) >= widest)
    labels = [n for n in range(full + 1) if _filled(rows[n]) > widest / 2 and not _figures(rows[n])]
    if not labels:
        corner = max((n for n in range(full) if _filled(rows[n]) > 1), default=full)  # ", 2023, 2024" above its rows
        return corner if _filled(rows[corner]) == widest - 1 else full
    if not any(map(_figures, rows[full:])):
        return next((n for n in labels if len(rows[n]) >= usual), labels[0])
    width = max(position for position, cell in enumerate(rows[full], 1) if cell != "")
    spanning = (n for n in labels if _filled(rows[n]) >= widest - 1 and _filled(rows[n][width - 1 :]))
    return next(spanning, max(labels, key=lambda n: _filled(rows[n])))


def _stacked(upper: Sequence[Cell], lower: Sequence[Cell], data: Sequence[Cell]) -> list[Cell] | None:
    """Two rows as one header, if headings in the upper each span several in the lower: "2026 units"."""
    spread: Iterable[Cell] = accumulate(upper, lambda left, cell: left if cell == "" else cell)
    columns = list(zip_longest(upper, spread, lower, fillvalue=""))
    groups = Counter(above for _, above, below in columns if above != "" and below != "")
    repeats = len(groups) > 1 and len(set(lower) - {""}) < _filled(lower)
    shares_corner = _filled(upper) > 1 and (upper[0] == "" or lower[0] in ("", upper[0]))
    if groups.total() == len(groups) or not (shares_corner or repeats) or not _figures(data) or _is_data(lower, data):
        return None
    return [own if below in ("", above) else f"{above} {below}" for own, above, below in columns]


def _is_data(cells: Sequence[Cell], below: Sequence[Cell]) -> bool:
    """Years, months 1 to 12 and "100 g" can head columns. So can a date, 5% or EUR 100, unless one stands below it."""
    numbers = [n.first for n in map(read, cells) if n.kind == "number" and n.unit != "%" and not n.unit.isalpha()]
    counting = len(numbers) > 2 and numbers in (list(range(len(numbers))), list(range(1, len(numbers) + 1)))
    if not counting and not all(isinstance(number, int) and 1900 <= number <= 2100 for number in numbers):
        return True
    pairs = zip(map(read, cells), map(read, below), strict=False)
    alike = (upper for upper, lower in pairs if (upper.kind, upper.unit) == (lower.kind, lower.unit))
    return any(each.kind == "date" or re.fullmatch(f"%|{CURRENCY}|[A-Z]{{3}}", each.unit) for each in alike)


def _is_units(cells: Sequence[Cell], below: Sequence[Cell]) -> bool:
    """Such as "kg, $, (m/s)", each above a number or a date."""
    stated = [(str(cell), value) for cell, value in zip(cells, below, strict=False) if read(cell).kind != "missing"]
    return bool(stated) and all(_UNIT.fullmatch(cell) and _figures([value]) for cell, value in stated)


def _figures(cells: Iterable[Cell]) -> list[tuple[int, str]]:
    """The position and the kind of each number or date."""
    return [(n, kind) for n, cell in enumerate(cells) if (kind := read(cell).kind) in ("number", "date")]


def _filled(cells: Sequence[Cell]) -> int:
    return len(cells) - cells.count("")


def excerpt(cells: Iterable[Cell | None], length: int = 80) -> str:
    return repr(", ".join(str(cell) for cell in cells if cell not in ("", None))[:length])
