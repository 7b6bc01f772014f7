"""CSV and its relatives: finding the separator and the quoting, and splitting the text into cells."""

import importlib.util
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise, repeat
from typing import Any

from planact.roles.builtin.data.cells import Row, Sheet

_SEPARATORS = "\t;|,"  # a tie goes to the one least likely to be part of a value
_PADDING = " \t\r\n\0\x1a\xa0\u3000\ufeff"
_LINE = re.compile(r"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]+")
_EXCEL_TEXT = re.compile(r'="([^"]*)"')  # how exports keep Excel from dropping the zero of 01234

# A second instance of the standard parser, because each has one limit on a value's size for all of its users.
_spec: Any = importlib.util.find_spec("_csv")
csv: Any = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(csv)
csv.field_size_limit(10_000_000)


def delimited_sheet(text: str) -> Sheet:
    sample = text[:65_000]
    if declared := re.match(r'"?sep=(.)"?[^\r\n]*', sample, re.IGNORECASE):
        separator, text = declared[1], text[declared.end() :]
    else:  # if none fits, there is one column, in which a comma is part of the value
        scores = {each: _regularity(sample, each) for each in _SEPARATORS}
        separator = max(scores, key=scores.__getitem__) if any(scores.values()) else "\x1f"
    if '"' in text and not _parses(text, separator):
        if separator == "\t":  # often written with no quoting, so that a quote is just a character
            return Sheet(_rows(text, separator, quoting=csv.QUOTE_NONE))
        repaired = re.sub(rf'(?m)" +(?={re.escape(separator)}|\r?$)', '"', text).replace('\\"', '""')
        text = repaired if _parses(repaired, separator) else text  # a space after a quote, or a backslash before one
    return Sheet(_rows(text, separator), decimal="." if separator == "," else None)


def _regularity(sample: str, separator: str) -> float:
    """A row scores a point if the separator splits it, and another if it splits like the row before."""
    rows = [cells for _, cells in _rows(sample, separator, strict=False) if any(cells)]
    split = [" ".join(map(str, row)) for row in rows if len(row) > 1]
    if not split or (len(rows[0]) == 1 and (len(split) <= len(rows) / 3 or not re.search(r"[^\W\d]|^ ", split[0]))):
        return 0  # under a single heading, these are commas in a few texts, or in numbers
    if len(rows[0]) == 1 and {*str(rows[0][0])} & {*split[-1]} & {"\t", ";"}:
        return 0  # the first line is no title, but a header with another separator
    return (len(split) + sum(len(above) == len(row) > 1 for above, row in pairwise([rows[0], *rows]))) / len(rows)


def _parses(text: str, separator: str) -> bool:
    with suppress(ValueError):
        return all(_rows(text, separator))
    return False


def _rows(text: str, separator: str, strict: bool = True, quoting: int = csv.QUOTE_MINIMAL) -> Iterator[Row]:
    lines, line, has_formulas = (line[0] for line in _LINE.finditer(text)), 1, '="' in text
    reader = csv.reader(lines, delimiter=separator, strict=strict, quoting=quoting, skipinitialspace=True)
    try:
        for cells in reader:
            if has_formulas:
                cells = [found[1] if (found := _EXCEL_TEXT.fullmatch(cell)) else cell for cell in cells]
            yield line, [*map(str.strip, cells, repeat(_PADDING))]
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {line} has an unpaired quote or an overlong value ({error})") from None
