"""What the text of one cell may mean.

A spelling can have two readings: 1,234 with a decimal point or a decimal comma, and 01/02/2024 with the day or the
month first. Both are returned, with None for one that is impossible. The whole column then decides between them.
"""

import re
import unicodedata
from contextlib import suppress
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from functools import lru_cache
from typing import Any, Literal, NamedTuple, TypeAlias

from planact.core.tables.months import month_called
from planact.core.tables.types import parse_duration

Cell: TypeAlias = Any
"""Text; or, from a source that types its cells, a number, a date or any other value. An empty cell is "" or None."""

Kind: TypeAlias = Literal["number", "date", "duration", "time", "boolean", "missing", "code", "total", "text", "other"]


class Readings(NamedTuple):
    kind: Kind
    first: Any = None
    """The value with a decimal point, or with the day first."""
    second: Any = None
    """The value with a decimal comma, or with the month first."""
    unit: str = ""

    def value(self, second: bool = False) -> Any:
        """The reading that is asked for, or the other if that one is impossible."""
        wanted, other = (self.second, self.first) if second else (self.first, self.second)
        return other if wanted is None else wanted


CLOCK = "h:mm:ss"
"""The unit of a duration that may also be a time of day."""
CURRENCY = r"[A-Z]{0,2}[$£¥฿\u20a0-\u20c0]|(?:[kK]r|Rs|Rp|RM|S?Fr|zł|Kč|Ft|USD|EUR|GBP|CHF)\.?"
TOTAL_WORD = re.compile(
    r"(?i)(?=[^\W\d])(?:\b(?:(?:sub)?tota(?:l[est]?|al|ux)|sum|\w*summ[ae]|(?:ins)?gesamt\w*|ergebnis|razem|celkem"
    r"|toplam|итого|всего|all|overall|(?P<mean>average|avg|mean))\b|[合总總小][计計]|[합소총]계)"
)

_LONGEST = 48  # No date is longer, and no number but a float that was printed in full.
_KINDS: dict[type, Kind] = {
    int: "number",
    float: "number",
    Decimal: "number",
    date: "date",
    datetime: "date",
    timedelta: "duration",
    time: "time",
    bool: "boolean",
}
_MISSING = frozenset({
    "", "-", "--", "–", "—", "?", ".", "..", "...", "…", ":", "na", "n/a", "n.a.", "nan", "nat", "null", "none",
    "nil", "\\n", "#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!",
})  # fmt: skip
_BOOLEANS = {"true": True, "false": False}

# These are digits that a number would damage.
_CODE = re.compile(
    r"0\d[\d ]*"  # a postcode
    r"|\+\d{7,}"  # a phone number
    r"|\d{19,}"  # a long id
    r"|(?:(?:25[0-5]|2[0-4]\d|1?\d?\d)(?:\.|$)){4}"  # an IP address
    r"|\d\d?(?:\.\d\d)+\.\d{3}"  # a part number
)
_LONG_FLOAT = re.compile(r"-?[0-9]{1,20}\.[0-9]{28,400}")
_RAISED_DIGIT = re.compile(r"[²³¹⁰-₉①-⒛]")  # It is a footnote or a power: 120² is not 1202.
_IN_BRACKETS = re.compile(r"^(\D*)\((.*)\)(\D*)\Z")  # Accountants write (200) for -200.
_NO_CENTS = re.compile(r"(?<=\d)[.,/]-+(?!\d)")  # 5,- is 5.
_DASH_FOR_ZERO = re.compile(rf"^({CURRENCY}) *-+$")
_NUMBER = re.compile(
    rf"(?P<sign>[-+]?) *(?P<before>{CURRENCY}|[A-Z]{{3}} |) *(?P<inner_sign>-?)"
    r"(?P<digits>[.,]?\d(?:[\d., ']*\d)?)"
    r"(?P<exponent>[eE][-+]\d{1,3}|(?<=[.,]\d)[eE]\d{1,3}|)"  # 12E3 is more often a part number.
    r"(?P<last_sign>-?)"
    rf"(?P<after> ?(?:{CURRENCY}|[%元円원])| [^\W\d_]{{1,4}}| hours|)"
)
_WELL_GROUPED = re.compile(r"(?:0|[1-9]\d*|[1-9]\d{0,2}(?:[, ']\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3})?(?:\.\d+)?")
_SWAP_MARKS = str.maketrans(".,", ",.")
_PLAIN_SIGNS = str.maketrans("−–’", "--'")
_CLOCK = re.compile(r"(-?)(\d{1,9}):([0-5]\d):([0-5]\d(?:\.\d+)?)")

_MONTH_NAME = r"(?P<month>[^\W\d_]{3,12})\.?"
_TIME = (
    r"(?:(?:T|,? )(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r" ?(?P<half>[AP]M)? ?(?:(?P<utc>Z|UTC|GMT)|(?P<offset>[-+]\d\d)(?::?(?P<offset_minutes>\d\d))?)?)?"
)
_DATES = [
    re.compile(day + _TIME, re.IGNORECASE)
    for day in (
        r"(?P<year>\d{4})[-/.年] ?(?P<month>\d\d?)[-/.月] ?(?P<day>\d\d?)[日.]?",
        r"(?P<day>\d\d?)\. ?(?P<month>\d\d?)\. ?(?P<year>\d{4})",
        r"(?P<day>\d\d)\.(?P<month>\d\d)\.(?P<year>\d\d)",
        r"(?P<day>\d\d?)(?P<either_way>[-/])(?P<month>\d\d?)(?P=either_way)(?P<year>\d{4}|(?<=/)\d\d)",
        rf"(?P<day>\d\d?)(?:st|nd|rd|th|er|\.)?[- ](?:de )?{_MONTH_NAME}[- ,]+(?:del? )?(?P<year>\d{{4}}|\d\d)"
        r"(?: [гр]\.)?",
        rf"{_MONTH_NAME} (?P<day>\d\d?)(?:st|nd|rd|th)?,? (?P<year>\d{{4}})",
        rf"(?P<year>\d{{4}})\. {_MONTH_NAME} (?P<day>\d\d?)\.",
    )
]


def read(cell: Cell) -> Readings:
    if cell is None:
        return Readings("missing")
    if not isinstance(cell, str):
        return Readings(_KINDS.get(type(cell), "other"), cell, cell)
    if len(cell) <= _LONGEST:
        return _read_text(cell)
    if _LONG_FLOAT.fullmatch(cell):
        return Readings("number", float(cell))
    return Readings("code" if _CODE.fullmatch(cell) else "text")


@lru_cache(maxsize=8192)
def _read_text(cell: str) -> Readings:
    text = cell.strip()
    if text.lower() in _MISSING:
        return Readings("missing", unit=text.lower())
    if text.lower() in _BOOLEANS:
        value = _BOOLEANS[text.lower()]
        return Readings("boolean", value, value)
    if _CODE.fullmatch(text):
        return Readings("code")
    if not _RAISED_DIGIT.search(text):
        plain = unicodedata.normalize("NFKC", text).translate(_PLAIN_SIGNS)
        if readings := _read_number(plain) or _read_date(plain) or _read_duration(plain):
            return readings
    return Readings("total" if TOTAL_WORD.search(text) else "text")


def _read_number(text: str) -> Readings | None:
    text = _IN_BRACKETS.sub(r"-\1\2\3", text)
    text = _DASH_FOR_ZERO.sub(r"\g<1>0", _NO_CENTS.sub("", text))
    parts = _NUMBER.fullmatch(text)
    if not parts or (parts["before"] and parts["after"] == "%"):  # "VAT 20%" is a label.
        return None
    sign = "-" if "-" in parts["sign"] + parts["inner_sign"] + parts["last_sign"] else ""
    with_point = _number(sign, parts["digits"], parts["exponent"])
    with_comma = _number(sign, parts["digits"].translate(_SWAP_MARKS), parts["exponent"])
    if with_point is None and with_comma is None:
        return None
    return Readings("number", with_point, with_comma, (parts["before"] + parts["after"]).strip())


def _number(sign: str, digits: str, exponent: str) -> int | float | Decimal | None:
    if not _WELL_GROUPED.fullmatch(digits):
        return None
    bare = sign + re.sub("[, ']", "", digits)
    if exponent:
        return float(bare + exponent)
    return Decimal(bare) if "." in bare else int(bare)


def _read_duration(text: str) -> Readings | None:
    if clock := _CLOCK.fullmatch(text):
        length = timedelta(hours=int(clock[2]), minutes=int(clock[3]), seconds=float(clock[4]))
        length = -length if clock[1] else length
        return Readings("duration", length, length, CLOCK)
    if text.lstrip("-").startswith("P") and "T" in text:  # P1D and P2M are more often codes.
        with suppress(ValueError):
            length = parse_duration(text)
            return Readings("duration", length, length)
    return None


def _read_date(text: str) -> Readings | None:
    parts = next(filter(None, (pattern.fullmatch(text) for pattern in _DATES)), None)
    if not parts:
        return None
    year, day = int(parts["year"]), int(parts["day"])
    if len(parts["year"]) == 2:
        year += 2000 if year < 69 else 1900  # as in POSIX
    month = int(parts["month"]) if parts["month"].isdecimal() else month_called(parts["month"]) or 0
    day_first = _moment(year, month, day, parts)
    month_first = _moment(year, day, month, parts) if "either_way" in parts.re.groupindex else day_first
    return Readings("date", day_first, month_first) if day_first or month_first else None


def _moment(year: int, month: int, day: int, clock: re.Match[str]) -> date | None:
    """None if there is no such day or time."""
    try:
        if not clock["hour"]:
            return date(year, month, day)
        hour = int(clock["hour"])
        if clock["half"]:
            hour = hour % 12 + (12 if clock["half"].upper() == "PM" else 0)
        microsecond = int((clock["fraction"] or "")[:6].ljust(6, "0"))
        return datetime(
            year, month, day, hour, int(clock["minute"]), int(clock["second"] or 0), microsecond, _zone(clock)
        )
    except ValueError:
        return None


def _zone(clock: re.Match[str]) -> timezone | None:
    if not clock["offset"]:
        return timezone(timedelta(0)) if clock["utc"] else None
    offset = timedelta(hours=abs(int(clock["offset"])), minutes=int(clock["offset_minutes"] or 0))
    return timezone(-offset if clock["offset"].startswith("-") else offset)
