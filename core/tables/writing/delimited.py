"""CSV and TSV files in which text stays text: a spreadsheet never takes it for a formula."""

import re
from decimal import Decimal
from typing import Any

from planact.core.tables.types import unit_of
from planact.core.tables.writing.grid import Grid, text_of

_FORMULA = re.compile(r"\s*[-=+@＝＋－＠]|[\t\r]")
# These start as a formula does, but name no cell and call nothing: -.25, -$5.00, +49 30 123, -1.5e-3, -0:30:00, a dash.
_HARMLESS = re.compile(r"[-+][$€£¥]?[.,]?\d[\d.,:' \xa0]*(?:[eE][-+]?\d+)?(?: ?[%$€£¥]| [^\W\d_]{1,4})?|--?")


def delimited_bytes(grid: Grid, separator: str) -> bytes:
    units = [unit_of(types) for types in grid.types]
    lines = [separator.join(_quoted(name) for name in grid.names)]
    # A row of one empty cell is quoted, since a blank line would be no row.
    lines += (separator.join(map(_field, row, units)) or '""' for row in grid.rows)
    content = "\r\n".join(lines) + "\r\n"
    return content.encode("ascii" if content.isascii() else "utf-8-sig", "replace")  # Excel needs the mark for UTF-8.


def _field(value: Any, unit: str) -> str:
    if value is None:
        return ""
    if not isinstance(value, int | float | Decimal):
        return _quoted(text_of(value))
    return _quoted(with_unit(text_of(value), unit)) if unit else text_of(value)


def with_unit(number: str, unit: str) -> str:
    if unit[-1] in "$£¥":
        return f"-{unit}{number[1:]}" if number.startswith("-") else unit + number
    return number + unit if unit == "%" else f"{number} {unit}"


def _quoted(text: str) -> str:
    """All text is quoted, or a spreadsheet that expects semicolons would find a new cell in a;=b."""
    if _FORMULA.match(text) and not _HARMLESS.fullmatch(text):
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"'
