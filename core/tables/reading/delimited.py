"""CSV and its relatives: finding the separator and the quoting, and splitting the text into cells."""

import importlib.util
import io
import re
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

from planact.core.tables.cells import read
from planact.core.tables.reading.sheet import Cells, Line, Sheet, figures

_SEPARATORS = "\t;|,"  # A tie goes to the one that is least likely to be part of a value.
_NO_SEPARATOR = "\x1f"
_SAMPLE = 65_000
_PADDING = " \t\r\n\0\x1a\xa0\u3000\ufeff"
_DECLARED = re.compile(r'"?sep=(.)"?[^\r\n]*', re.IGNORECASE)
_GUARDED = re.compile(r"'[-=+@]")  # This is how the writer keeps a text from being taken for a formula.
_EXCEL_TEXT = re.compile(r'="([^"]*)"')  # This is how exports keep Excel from dropping the zero of 01234.

# This is a second instance of the standard parser, because each has one limit on a value's size for all of its users.
_spec: Any = importlib.util.find_spec("_csv")
csv: Any = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(csv)
csv.field_size_limit(10_000_000)


def delimited_sheet(text: str) -> Sheet:
    if declared := _DECLARED.match(text):
        separator, text = declared[1], text[declared.end() :]
    else:
        scores = {each: _regularity(text[:_SAMPLE], each) for each in _SEPARATORS}
        separator = max(scores, key=scores.__getitem__) if any(scores.values()) else _NO_SEPARATOR
    decimal = "." if separator == "," else None
    if '"' not in text or _parses(text, separator):
        return Sheet(_lines(text, separator), decimal=decimal)
    if separator == "\t":  # Such files are often written with no quoting, so that a quote is just a character.
        return Sheet(_lines(text, separator, quoting=csv.QUOTE_NONE))
    for mend in (_without_padding_and_backslashes, _with_stray_quotes_as_text):
        if _parses(mended := mend(text, separator), separator):
            notice = "some quotes do not follow the rules of CSV, and were read as part of their values"
            return Sheet(_lines(mended, separator), decimal=decimal, notices=[notice])
    return Sheet(_lines(text, separator))  # Reading it raises the error, with its line.


def _regularity(sample: str, separator: str) -> float:
    """A row scores a point if the separator splits it, and another if it splits like the row before."""
    rows = [cells for _, cells in _lines(sample, separator, strict=False) if any(cells)]
    split = [cells for cells in rows if len(cells) > 1]
    if not split or (len(rows[0]) == 1 and _is_one_column(sample, separator, rows, split)):
        return 0
    alike = sum(len(above) == len(cells) > 1 for above, cells in pairwise([rows[0], *rows]))
    return (len(split) + alike) / len(rows)


def _is_one_column(sample: str, separator: str, rows: list[Cells], split: list[Cells]) -> bool:
    """Whether a first line that the separator does not split is the heading of the only column, and not a title."""
    if len(split) <= len(rows) / 3:  # A few of the texts happen to hold the separator.
        return True
    if set(rows[0][0]) & set("".join(split[-1])) & {"\t", ";"}:  # The first line is a header with another separator.
        return True
    if separator != ",":
        return False
    if read(",".join(split[0])).kind == "number":  # The values are such as 1,5 or 1,200.
        return True
    # Prose has a space after each comma, as in Smith, John. A table that does too has a header above figures.
    is_prose = ", " in sample and not re.search(r",[^ \d]|\D,\d", sample)
    is_table = len(split) > 1 and len(set(map(len, split))) == 1 and not figures(split[0]) and bool(figures(split[1]))
    return is_prose and not is_table


def _without_padding_and_backslashes(text: str, separator: str) -> str:
    """For `"a" ,"b"` and for `"12\\" pipe"`."""
    return re.sub(rf'(?m)" +(?={re.escape(separator)}|\r?$)', '"', text).replace('\\"', '""')


def _with_stray_quotes_as_text(text: str, separator: str) -> str:
    """For values that start with a quote but are not quoted by the rules. Their quotes must pair up on their line."""
    mark = re.escape(separator)
    end = rf"(?={mark}|[\r\n]|\Z)"
    value = re.compile(
        rf"(?:\A|(?<=[{mark}\r\n])) *+(?:"
        rf'"(?:[^"]++|"")*+"{end}'  # by the rules
        rf'|"(?P<inside>(?:[^"\r\n]++|(?<!{mark})"(?!{mark}|[\r\n]|\Z))*+)"{end}'  # "He said "no", twice"
        rf'|(?P<whole>"[^{mark}\r\n]*+)'  # "Mini" fan
        r")"
    )

    def quoted(found: re.Match[str]) -> str:
        content = found["inside"] or found["whole"]
        if not content or content.count('"') % 2:
            return found[0]
        return '"' + content.replace('"', '""') + '"'

    return value.sub(quoted, text)


def _parses(text: str, separator: str) -> bool:
    try:
        for _ in _reader(text, separator, strict=True, quoting=csv.QUOTE_MINIMAL):
            pass
    except csv.Error:
        return False
    return True


def _reader(text: str, separator: str, *, strict: bool, quoting: int) -> Any:
    # StringIO would take four bytes for each character.
    stream = io.TextIOWrapper(io.BytesIO(text.encode(errors="replace")), "utf-8", newline="")
    return csv.reader(stream, delimiter=separator, strict=strict, quoting=quoting, skipinitialspace=True)


def _lines(text: str, separator: str, strict: bool = True, quoting: int = csv.QUOTE_MINIMAL) -> Iterator[Line]:
    reader = _reader(text, separator, strict=strict, quoting=quoting)
    tidy = _tidying(text, separator)
    line = 1
    try:
        if tidy is None:  # Each line is a row, as it is.
            yield from enumerate(reader, 1)
            return
        for cells in reader:
            yield line, list(map(tidy, cells))
            line = reader.line_num + 1
    except csv.Error as error:
        line = line if '"' in text else reader.line_num
        raise ValueError(f"line {line} has an unpaired quote or an overlong value ({error})") from None


def _tidying(text: str, separator: str) -> Callable[[str], str] | None:
    """The least that must be done to each cell of this text, since a large file has millions."""
    if any(mark in text for mark in ('="', "\"'", "\0", "\x1a", "\ufeff")):
        return _tidied
    signs = ['"', "\xa0", "\u3000", f" {separator}", " \r", " \n", *([] if separator == "\t" else ["\t"])]
    return str.strip if text.endswith(" ") or any(sign in text for sign in signs) else None


def _tidied(cell: str) -> str:
    if found := _EXCEL_TEXT.fullmatch(cell):
        cell = found[1]
    return (cell[1:] if _GUARDED.match(cell) else cell).strip(_PADDING)
