"""CSV and TSV files in which text stays text: a spreadsheet never takes it for a formula."""

import re
from codecs import BOM_UTF8
from decimal import Decimal
from io import SEEK_END, BytesIO
from itertools import chain
from typing import Any

from planact.core.tables.types import unit_of
from planact.core.tables.writing.grid import Grid, text_of

_FORMULA = re.compile(r"\s*[-=+@＝＋－＠]|[\t\r]")
# These start as a formula does, but name no cell and call nothing: -.25, -$5.00, +49 30 123, -1.5e-3, -0:30:00, a dash.
_HARMLESS = re.compile(r"[-+][$€£¥]?[.,]?\d[\d.,:' \xa0]*(?:[eE][-+]?\d+)?(?: ?[%$€£¥]| [^\W\d_]{1,4})?|--?")


def delimited_bytes(grid: Grid, separator: str) -> bytes:
    units = [unit_of(types) for types in grid.types]
    header = separator.join(_quoted(name) for name in grid.names)
    # A row of one empty cell is quoted, since a blank line would be no row.
    lines = chain([header], (separator.join(map(_field, row, units)) or '""' for row in grid.rows))
    # The lines are encoded one by one, so that a large table is in memory only once more.
    content, has_mark = BytesIO(), False
    for line in lines:
        if not (has_mark or line.isascii()):  # Excel needs the mark for UTF-8.
            content, has_mark = BytesIO(BOM_UTF8 + content.getvalue()), True
            content.seek(0, SEEK_END)
        content.write(f"{line}\r\n".encode(errors="replace"))
    return content.getvalue()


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
