"""CSV and its relatives: finding the separator and the quoting, and splitting the text into cells."""

import importlib.util
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

from planact.roles.builtin.data.cells import Row, Sheet

_SNIFFED_CHARACTERS = 1 << 16
_SNIFFED_ROWS = 200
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
    sample = text[:_SNIFFED_CHARACTERS]
    if declared := re.match(r'"?sep=(.)"?[^\r\n]*', sample, re.IGNORECASE):
        separator, text = declared[1], text[declared.end() :]
    elif not _regularity(sample, separator := max(_SEPARATORS, key=partial(_regularity, sample))):
        separator = "\x1f"  # one column, in which a comma is part of the value
    return Sheet(_rows(*_well_quoted(text, separator)), decimal="." if separator == "," else None)


def _reader(text: str, **dialect: Any) -> Any:
    return csv.reader((line[0] for line in _LINE.finditer(text)), skipinitialspace=True, **dialect)


def _regularity(sample: str, separator: str) -> float:
    """The share of rows that a separator splits into the same number of fields. A header must be among them."""
    rows: list[list[str]] = []
    with suppress(csv.Error):
        rows.extend(
            islice((row for row in _reader(sample, delimiter=separator) if "".join(row).strip()), _SNIFFED_ROWS)
        )
    split = [row for row in rows if len(row) > 1]
    if not split or (len(rows[0]) == 1 and not any(re.search(r"[^\W\d]", cell) for cell in split[0])):
        return 0
    share = Counter(map(len, split)).most_common(1)[0][1] / len(rows)
    return share if len(split) > len(rows) / 3 or len(rows[0]) > 1 else 0


def _well_quoted(text: str, separator: str) -> tuple[str, dict[str, Any]]:
    """The text and the dialect under which its quotes pair up, if there are any such."""
    standard = {"delimiter": separator, "strict": True}
    if '"' not in text or _parses(text, standard):
        return text, standard
    if separator == "\t":  # often written with no quoting, so that a quote is just a character
        return text, standard | {"quoting": csv.QUOTE_NONE}
    repaired = re.sub(rf'(?m)" +(?={re.escape(separator)}|\r?$)', '"', text).replace('\\"', '""')
    return repaired if _parses(repaired, standard) else text, standard


def _parses(text: str, dialect: dict[str, Any]) -> bool:
    try:
        return all(row is not None for row in _reader(text, **dialect))
    except csv.Error:
        return False


def _rows(text: str, dialect: dict[str, Any]) -> Iterator[Row]:
    reader, line, has_formulas = _reader(text, **dialect), 1, '="' in text
    try:
        for cells in reader:
            if has_formulas:
                cells = [found[1] if (found := _EXCEL_TEXT.fullmatch(cell)) else cell for cell in cells]
            yield line, [cell.strip(_PADDING) for cell in cells]
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {line} has an unpaired quote or an overlong value ({error})") from None
