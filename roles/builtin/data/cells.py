"""Cells, rows and sheets, and what one cell's text may mean.

A spelling can have two readings: 1,234 with a decimal point or a decimal comma, 01/02/2024 with the day or the month
first. Both are returned, with None for one that is impossible; the whole column then decides between them.
"""

import re
import unicodedata
from collections.abc import Iterable
from datetime import date, datetime, time
from functools import lru_cache
from typing import NamedTuple, TypeAlias

Cell: TypeAlias = str | int | float
"""Numbers come only from formats that type their cells."""
Row: TypeAlias = tuple[int, list[Cell]]
"""A line number and its cells."""


class Sheet(NamedTuple):
    rows: Iterable[Row]
    title: str = ""
    """Empty when it is the file's only one."""
    decimal: str | None = None
    """The decimal mark that the format implies, for when the values leave it open."""
    plain: bool = False
    """Whether the format allows only one header and its rows, so that there is no layout to find."""
    notice: str | None = None
    """That the encoding was guessed."""


class Note(NamedTuple):
    """Something that whoever queries a table should know."""

    text: str
    column: str = ""
    warn: bool = False
    """Whether it can make a figure wrong, so that the result of a query repeats it."""
    table: str = ""

    def __str__(self) -> str:
        return " ".join(filter(None, (self.table and f"{self.table}:", self.column, self.text)))


class Readings(NamedTuple):
    first: Cell | None
    """With a decimal point, or the day first."""
    second: Cell | None
    """With a decimal comma, or the month first."""
    unit: str = ""


MISSING = frozenset({
    "-", "--", "–", "—", "?", ".", "..", "...", "…", ":", "na", "n/a", "n.a.", "nan", "nat", "null", "none",
    "nil", "\\n", "#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!",
})  # fmt: skip
LONGEST = 48
"""No number or date is longer."""
CLOCK = "hours, read from h:mm:ss"
"""The unit of what may be a duration, or a time of day."""

_PLAIN = re.compile(r"-?(?:0|[1-9][0-9]{0,14})(\.(?:[0-9]{1,2}|[0-9]{4,20}))?")
_CODE = re.compile(r"0\d[\d ]*|\+\d{7,}|\d{19,}|(?:(?:25[0-5]|2[0-4]\d|1?\d?\d)(?:\.|$)){4}")
_CURRENCY = r"[A-Z]{0,2}[$£¥฿\u20a0-\u20c0]|(?:[kK]r|Rs|Rp|RM|S?Fr|zł|Kč|Ft|USD|EUR|GBP|CHF)\.?"
_RAISED_DIGIT = re.compile(r"[²³¹⁰-₉①-⒛]")  # a footnote or a power: 120² is not 1202
_IN_BRACKETS = re.compile(r"(\D*)\((.*)\)(\D*)")
_DURATION = re.compile(r"(\d{1,5}):([0-5]\d):([0-5]\d(?:\.\d+)?)")
_DRESSED = re.compile(
    rf"(?P<sign>[-+]?) *(?P<before>{_CURRENCY}|[A-Z]{{3}} )? *(?P<inner>-?)"
    r"(?P<digits>[.,]?\d(?:[\d., ']*\d)?)(?P<exponent>[eE][-+]\d{1,3}|(?<=[.,]\d)[eE]\d{1,3})?(?P<trailing>-?)"
    rf"(?P<after> ?(?:{_CURRENCY}|[%元円원])| [^\W\d_]{{1,4}}| hours)?"
)
_DIGITS = {
    point: re.compile(
        rf"(?P<whole>0|[1-9]\d*|[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}})?"
        rf"(?:[{point}](?P<fraction>\d+))?"
    )
    for point, group in (".,", ",.")
}

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:length]: n for n, name in enumerate(_MONTH_NAMES.split(), 1) for length in (3, 4, 9)}
_TIME = (
    r"(?:(?:T|,? )(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?P<fraction>[.,]\d+)?)?"
    r" ?(?P<half>[AP]M)? ?(?P<zone>Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)?)?"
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
_CENTURY_PIVOT = 69  # as in POSIX: 68 is 2068, 69 is 1969


def is_code(text: str) -> bool:
    """Digits that a number would damage: a postcode, a phone number, a long id, an IP address."""
    return _CODE.fullmatch(text) is not None


def read_number(text: Cell) -> Readings | None:
    if not isinstance(text, str):
        return Readings(text, text)
    if plain := _PLAIN.fullmatch(text):
        return Readings(float(text), None) if plain[1] else Readings(whole := int(text), whole)
    if len(text) > LONGEST or is_code(text) or _RAISED_DIGIT.search(text):
        return None
    text = unicodedata.normalize("NFKC", text).replace("−", "-").replace("–", "-").replace("’", "'")
    if clock := _DURATION.fullmatch(text):
        return Readings(hours := int(clock[1]) + int(clock[2]) / 60 + float(clock[3]) / 3600, hours, CLOCK)
    if negative := _IN_BRACKETS.fullmatch(text):
        text = negative.expand(r"-\1\2\3")
    text = re.sub(rf"^({_CURRENCY}) *-+$", r"\g<1>0", re.sub(r"(?<=\d)[.,/]-+(?!\d)", "", text))  # "$ -", and "5,-"
    if not (parts := _DRESSED.fullmatch(text)) or (parts["before"] and parts["after"] == "%"):  # "VAT 20%" is a label
        return None
    sign = "-" if "-" in parts["sign"] + parts["inner"] + parts["trailing"] else ""
    first, second = (_number(sign, _DIGITS[point].fullmatch(parts["digits"]), parts["exponent"]) for point in ".,")
    if first is None and second is None:
        return None
    return Readings(first, second, ((parts["before"] or "") + (parts["after"] or "")).strip())


def _number(sign: str, digits: re.Match[str] | None, exponent: str | None) -> int | float | None:
    if digits is None:
        return None
    whole = re.sub(r"\D", "", digits["whole"] or "0")
    if digits["fraction"] or exponent or len(whole) > 18:
        return float(f"{sign}{whole}.{digits['fraction'] or 0}{exponent or ''}")
    return int(sign + whole)


@lru_cache(maxsize=4096)
def read_date(text: Cell) -> Readings | None:
    """As SQLite's date functions want it: 2024-01-31, or 2024-01-31 18:05:00."""
    if not isinstance(text, str) or len(text) > LONGEST:
        return None
    if _ISO.fullmatch(text):
        try:
            datetime.fromisoformat(text)
        except ValueError:
            return None
        return Readings(stamp := text.replace("T", " "), stamp)
    text = unicodedata.normalize("NFKC", text)
    if not (parts := next(filter(None, (pattern.fullmatch(text) for pattern in _DATES)), None)):
        return None
    year, day = int(parts["year"]), int(parts["day"])
    if len(parts["year"]) == 2:
        year += 2000 if year < _CENTURY_PIVOT else 1900
    month = int(parts["month"]) if parts["month"].isdigit() else _MONTHS.get(parts["month"].lower(), 0)
    first = _stamp(year, month, day, parts)
    second = _stamp(year, day, month, parts) if "either" in parts.re.groupindex else first
    return Readings(first, second) if first or second else None


def _stamp(year: int, month: int, day: int, clock: re.Match[str]) -> str | None:
    try:
        stamp = date(year, month, day).isoformat()
        if not clock["hour"]:
            return stamp
        hour = int(clock["hour"])
        if clock["half"]:
            hour = hour % 12 + (12 if clock["half"].upper() == "PM" else 0)
        stamp += f" {time(hour, int(clock['minute']), int(clock['second'] or 0))}"
    except ValueError:
        return None
    zone = (clock["zone"] or "").replace(":", "")
    offset = f"{zone[:3]}:{zone[3:] or '00'}" if zone[:1] in ("+", "-") else "Z" if zone else ""
    return stamp + (clock["fraction"] or "").replace(",", ".") + offset
