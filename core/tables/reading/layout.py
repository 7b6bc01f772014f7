"""One table on a sheet: the names of its columns, and its rows without repeated headers and footnotes."""

import re
from collections.abc import Iterator
from itertools import chain, islice

from planact.core.data.tables import distinct_names
from planact.core.tables.notes import Note, excerpt
from planact.core.tables.reading.header import Header, find_header
from planact.core.tables.reading.sheet import Cells, Line, Sheet, figures, filled

HEAD_ROWS = 60
"""The header is looked for in so many rows."""
MOST_NOTE_ROWS = 20

_REMARK = re.compile(r"[:：]|^[*#`(]|\S \S+ \S+ \S")  # This is enough in a line that stands apart from the table.
_FOOTNOTE = re.compile(r"(?i)^(?:[*†]|(?:notes?|sources?|quelle|注|来源) ?[:：]|\w+: (?:\S+ ){4})")


class Layout:
    def __init__(self, lines: Iterator[Line], sheet: Sheet, gaps: list[int]) -> None:
        """`gaps` are the lines at which the table goes on after a blank row. It grows as the rows are read."""
        self.sheet = sheet
        self.gaps = gaps
        head = list(islice(lines, HEAD_ROWS))
        header = Header(head[0][1], 1) if sheet.is_plain else find_header(head)
        self.headings = [" ".join(str(cell).replace("\0", "").split()) for cell in header.headings]
        """As the file has them, so one may be blank or repeated."""
        self.names = distinct_names(self.headings)
        self.notes = [*(Note(notice, tell_user=True) for notice in sheet.notices), *header.notes]
        """Reading the rows adds to them."""
        self._topics: set[str] = set()
        self._rest = chain(head[header.data_start :], lines)
        above_data = [] if sheet.is_plain else head[: header.data_start]
        self._repeated = [cells for _, cells in above_data if filled(cells) > 1]  # Printed reports repeat these.

    def rows(self) -> Iterator[Line]:
        """Each is exactly as wide as `names`. Raises ValueError."""
        width, repeated = len(self.names), self._repeated
        remarks: list[Line] = []  # They are footnotes if the table ends with them.
        previous_line, previous_cells = 0, Cells()
        for row in self._rest:
            line, cells = row
            if cells in repeated:
                continue
            if remarks or len(cells) != width or cells[-1] == "":
                is_lone = self._is_lone_text(cells) and filled(previous_cells) > 1
                is_apart = is_lone and (bool(remarks) or line > previous_line + 1 or len(cells) == 1)
                pattern = _REMARK if is_apart else _FOOTNOTE
                if is_lone and pattern.search(str(cells[0])) and len(remarks) < MOST_NOTE_ROWS:
                    remarks.append(row)
                    previous_line = line
                    continue
                if remarks or is_apart:
                    at, text = remarks[0] if remarks else row
                    self._note("heading", f"line {at} may be a heading, but is a row: {excerpt(text)}", warn=True)
                    yield from map(self._fitted, remarks)
                    remarks = []
                row = self._fitted(row)
            previous_line, previous_cells = line, cells
            yield row
        if remarks:
            at, text = remarks[0]
            self._note("footer", f"line {at} and any below were left out as notes: {excerpt(text)}")

    def _is_lone_text(self, cells: Cells) -> bool:
        return not self.sheet.is_plain and filled(cells) == 1 < len(self.names) and not figures(cells)

    def _fitted(self, row: Line) -> Line:
        line, cells = row
        width = len(self.names)
        if len(cells) == width:
            return row
        if filled(cells[width:]):
            cure = "name every column, and put quotes round a value that holds the separator"
            raise ValueError(f"line {line} has {len(cells)} values for {width} columns; {cure}")
        if any(self.headings[len(cells) :]):
            self._note("short", f"some rows end early and were filled with NULL, such as line {line}")
        return line, [*cells[:width], *[""] * (width - len(cells))]

    def _note(self, topic: str, text: str, *, warn: bool = False) -> None:
        """Only the first note on a topic is kept."""
        if topic not in self._topics:
            self._topics.add(topic)
            self.notes.append(Note(text, warn=warn))
