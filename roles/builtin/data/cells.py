"""Cells, rows and sheets, and what one cell's text may mean.

A spelling can have two readings: 1,234 with a decimal point or a decimal comma, 01/02/2024 with the day or the month
first. Both are returned, with None for one that is impossible; the whole column then decides between them.
"""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from typing import Any, Literal, NamedTuple, TypeAlias

Cell: TypeAlias = str | int | float  # numbers come only from formats that type their cells
Row: TypeAlias = tuple[int, list[Cell]]  # with its line number


class Sheet(NamedTuple):
    rows: Iterable[Row]
    title: str = ""  # empty when it is the file's only one
    decimal: str | None = None  # the mark that the format implies, for when the values leave it open
    plain: bool = False  # whether the format allows only one header and its rows, so that there is no layout to find
    notice: str | None = None  # that the encoding was guessed


class Note(NamedTuple):
    """Something that whoever queries a table should know. With `warn`, the result of a query repeats it."""

    text: str
    column: str = ""
    warn: bool = False
    table: str = ""

    def __str__(self) -> str:
        return " ".join(filter(None, (self.table and f"{self.table}:", self.column, self.text)))


class Readings(NamedTuple):
    first: Any = None  # with a decimal point, or the day first
    second: Any = None  # with a decimal comma, or the month first
    unit: str = ""
    kind: Literal["number", "date", "missing", "code", "total", "text"] = "number"

    def value(self, way: int) -> Any:
        """Under the first or second reading, as far as that is possible."""
        return self[1 - way] if self[way] is None else self[way]


TOTAL_WORD = re.compile(
    r"(?i)(?=[^\W\d])(?:\b(?:(?:sub)?tota(?:l[est]?|al|ux)|sum|\w*summ[ae]|(?:ins)?gesamt\w*|ergebnis|razem|celkem"
    r"|toplam|итого|всего|all|overall|(?P<mean>average|avg|mean))\b|[合总總小][计計]|[합소총]계)"
)
_MISSING = frozenset({
    "", "-", "--", "–", "—", "?", ".", "..", "...", "…", ":", "na", "n/a", "n.a.", "nan", "nat", "null", "none",
    "nil", "\\n", "#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!",
})  # fmt: skip
_LONGEST = 48  # no number or date is longer
CLOCK = "hours, read from h:mm:ss"  # the unit of what may be a duration, or a time of day

# Digits that a number would damage: a postcode, a phone number, a long id, an IP address, a part number.
_CODE = re.compile(r"0\d[\d ]*|\+\d{7,}|\d{19,}|(?:(?:25[0-5]|2[0-4]\d|1?\d?\d)(?:\.|$)){4}|\d\d?(?:\.\d\d)+\.\d{3}")
CURRENCY = r"[A-Z]{0,2}[$£¥฿\u20a0-\u20c0]|(?:[kK]r|Rs|Rp|RM|S?Fr|zł|Kč|Ft|USD|EUR|GBP|CHF)\.?"
_RAISED_DIGIT = re.compile(r"[²³¹⁰-₉①-⒛]")  # a footnote or a power: 120² is not 1202
_IN_BRACKETS = re.compile(r"^(\D*)\((.*)\)(\D*)\Z")
_DURATION = re.compile(r"(\d{1,5}):([0-5]\d):([0-5]\d(?:\.\d+)?)")
_DRESSED = re.compile(
    rf"(?P<sign>[-+]?) *(?P<before>{CURRENCY}|[A-Z]{{3}} |) *(?P<inner>-?)"
    r"(?P<digits>[.,]?\d(?:[\d., ']*\d)?)(?P<exponent>[eE][-+]\d{1,3}|(?<=[.,]\d)[eE]\d{1,3}|)(?P<trailing>-?)"
    rf"(?P<after> ?(?:{CURRENCY}|[%元円원])| [^\W\d_]{{1,4}}| hours|)"
)
_DIGITS = re.compile(r"(?:0|[1-9]\d*|[1-9]\d{0,2}(?:[, ']\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3})?(?:\.\d+)?")
_SWAP_MARKS = str.maketrans(".,", ",.")

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:length]: n for n, name in enumerate(_MONTH_NAMES.split(), 1) for length in (3, 4, 9)}
_TIME = (
    r"(?:(?:T|,? )(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?P<fraction>[.,]\d+)?)?"
    r" ?(?P<half>[AP]M)? ?(?:(?P<utc>Z|UTC|GMT)|(?P<offset>[-+]\d\d)(?::?(?P<minutes>\d\d))?)?)?"
)
_ISO = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[ T](?:[01][0-9]|2[0-3]):[0-9]{2}:[0-9]{2}(?:\.[0-9]+)?Z?)?")
_DATES = [
    re.compile(day + _TIME, re.IGNORECASE)
    for day in (
        r"(?P<year>\d{4})[-/.年] ?(?P<month>\d\d?)[-/.月] ?(?P<day>\d\d?)[日.]?",
        r"(?P<day>\d\d?)\. ?(?P<month>\d\d?)\. ?(?P<year>\d{4})",
        r"(?P<day>\d\d)\.(?P<month>\d\d)\.(?P<year>\d\d)",
        r"(?P<day>\d\d?)(?P<either>[-/])(?P<month>\d\d?)(?P=either)(?P<year>\d{4}|(?<=/)\d\d)",
        r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[- ](?P<month>[a-z]{3,9})\.?[- ,]+(?P<year>\d{4}|\d\d)",
        r"(?P<month>[a-z]{3,9})\.? (?P<day>\d\d?)(?:st|nd|rd|th)?,? (?P<year>\d{4})",
    )
]


def read(cell: Cell) -> Readings:
    if not isinstance(cell, str):
        return Readings(cell, cell)
    with suppress(ValueError):
        if _ISO.fullmatch(cell) and datetime.fromisoformat(cell):  # the common case, made quick
            return Readings(stamp := cell.replace("T", " "), stamp, kind="date")
    if len(cell) <= _LONGEST and (readings := read_number(cell) or _read_date(unicodedata.normalize("NFKC", cell))):
        return readings
    if cell.lower() in _MISSING:
        return Readings(unit=cell.lower(), kind="missing")
    return Readings(kind="code" if _CODE.fullmatch(cell) else "total" if TOTAL_WORD.search(cell) else "text")


def read_number(text: str) -> Readings | None:
    if _CODE.fullmatch(text) or _RAISED_DIGIT.search(text):
        return None
    text = unicodedata.normalize("NFKC", text).replace("−", "-").replace("–", "-").replace("’", "'")
    if clock := _DURATION.fullmatch(text):
        return Readings(hours := int(clock[1]) + int(clock[2]) / 60 + float(clock[3]) / 3600, hours, CLOCK)
    text = _IN_BRACKETS.sub(r"-\1\2\3", text)
    text = re.sub(rf"^({CURRENCY}) *-+$", r"\g<1>0", re.sub(r"(?<=\d)[.,/]-+(?!\d)", "", text))  # "$ -", and "5,-"
    if not (parts := _DRESSED.fullmatch(text)) or (parts["before"] and parts["after"] == "%"):  # "VAT 20%" is a label
        return None
    sign = "-" if "-" in parts["sign"] + parts["inner"] + parts["trailing"] else ""
    digits, unit = parts["digits"], (parts["before"] + parts["after"]).strip()
    first, second = (_number(sign, each, parts["exponent"]) for each in (digits, digits.translate(_SWAP_MARKS)))
    return None if first is None and second is None else Readings(first, second, unit)


def _number(sign: str, digits: str, exponent: str) -> int | float | None:
    if not _DIGITS.fullmatch(digits):
        return None
    bare = re.sub("[, ']", "", digits) + exponent
    return int(sign + bare) if bare.isdecimal() and len(bare) < 19 else float(sign + bare)


def _read_date(text: str) -> Readings | None:
    """As SQLite's date functions want it: 2024-01-31, or 2024-01-31 18:05:00."""
    if not (parts := next(filter(None, (pattern.fullmatch(text) for pattern in _DATES)), None)):
        return None
    year, day = int(parts["year"]), int(parts["day"])
    year += 0 if len(parts["year"]) == 4 else 2000 if year < 69 else 1900  # as in POSIX
    month = int(parts["month"]) if parts["month"].isdigit() else _MONTHS.get(parts["month"].lower(), 0)
    first = _stamp(year, month, day, parts)
    second = _stamp(year, day, month, parts) if "either" in parts.re.groupindex else first
    return Readings(first, second, kind="date") if first or second else None


def _stamp(year: int, month: int, day: int, clock: re.Match[str]) -> str | None:
    hour, minute, second = (int(part or 0) for part in clock.group("hour", "minute", "second"))
    hour = hour % 12 + 12 * (clock["half"].upper() == "PM") if clock["half"] else hour
    zone = f"{clock['offset']}:{clock['minutes'] or '00'}" if clock["offset"] else "Z" if clock["utc"] else ""
    with suppress(ValueError):
        stamp = str(datetime(year, month, day, hour, minute, second))
        return stamp + (clock["fraction"] or "").replace(",", ".") + zone if clock["hour"] else stamp[:10]
    return None
