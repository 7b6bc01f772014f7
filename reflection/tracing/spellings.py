"""Numbers and dates as people write them in running text. Where a spelling can be read in two ways, both are given."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from itertools import permutations
from typing import NamedTuple

from planact.core.tables.months import month_called

NUMBER = (
    r"\d{1,3}(?:[ \xa0\u202f]\d{3}){1,6},\d{1,20}"  # 1 234,5
    r"|\d{1,3}(?:[,'’ \xa0\u202f]\d{3}){1,6}(?!\d)(?:\.\d{1,20})?"  # 1,234,567.89
    r"|\d{1,3}(?:[.'’ \xa0\u202f]\d{3}){1,6}(?!\d)(?:,\d{1,20})?"  # 1.234.567,89
    r"|\d\d?(?:,\d\d){1,6},\d{3}(?!\d)(?:\.\d{1,20})?"  # 12,34,567.89
    r"|\d{1,30}(?:[.,]\d{1,20})?"
)

ENGLISH_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?"
    r"|nov(?:ember)?|dec(?:ember)?)"
)
_ANY_MONTH = r"[^\W\d_]{3,12}"
_ORDINAL = r"(?:st|nd|rd|th|er|\.)?"
_GROUP_MARKS = re.compile(r"['’ \xa0\u202f]")
_GROUPED = {mark: re.compile(rf"[1-9]\d{{0,2}}(?:\{mark}\d{{2,3}})*\{mark}\d{{3}}") for mark in ",."}
_SMALL = "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORDS = {
    **{word: number for number, word in enumerate(f"{_SMALL} eighteen nineteen".split(), 1)},
    **{word: 10 * number for number, word in enumerate(_TENS.split(), 2)},
    "dozen": 12,
    "hundred": 100,
    "thousand": 1000,
}
_IN_WORDS = re.compile(rf"\b({'|'.join(_WORDS)})(?:[- ]({'|'.join(_WORDS)}))?\b", re.IGNORECASE)
_SCALED = re.compile(rf"({NUMBER}) ?(thousand|million|billion|bn|[kKMB万亿])(?![A-Za-z])")
_SCALES = {
    "thousand": 1e3,
    "k": 1e3,
    "万": 1e4,
    "million": 1e6,
    "m": 1e6,
    "亿": 1e8,
    "billion": 1e9,
    "bn": 1e9,
    "b": 1e9,
}


class Reading(NamedTuple):
    value: float
    places: int
    """How many digits follow the decimal mark."""


class WrittenDate(NamedTuple):
    start: int
    end: int
    readings: tuple[date, ...]


def readings_of(number: str) -> list[Reading]:
    """Of a match of NUMBER. The reading with a decimal point comes first: `1,234` is 1234, or else 1.234."""
    if number.isdecimal():
        return [Reading(float(number), 0)]
    bare, readings = _GROUP_MARKS.sub("", number), []
    for point, group in (".,", ",."):
        whole, _, fraction = bare.partition(point)
        if (whole.isdecimal() or _GROUPED[group].fullmatch(whole)) and (not fraction or fraction.isdecimal()):
            readings.append(Reading(float(f"{whole.replace(group, '')}.{fraction}0"), len(fraction)))
    return list(dict.fromkeys(readings))


def spelled_out(text: str) -> Iterator[tuple[float, tuple[int, int]]]:
    """The numbers that are partly or wholly in words, such as "twenty-one" and "1.2 million", with their places."""
    for found in _IN_WORDS.finditer(text):
        one, other = (_WORDS.get((word or "").lower(), 0) for word in found.groups())
        yield one * other if other >= 100 else one + other, found.span()
    for found in _SCALED.finditer(text):
        yield from ((reading.value * _SCALES[found[2].lower()], found.span()) for reading in readings_of(found[1]))


def _date_pattern(month: str) -> re.Pattern[str]:
    spellings = (
        r"(?P<a>\d{4}|\d\d?)(?P<mark>[-/.])(?P<b>\d\d?)(?P=mark)(?P<c>\d{4}|\d\d?)",
        r"(?P<year>\d{4}) ?[年년] ?(?P<month>\d\d?) ?[月월] ?(?P<day>\d\d?) ?[日일号]?",
        rf"(?P<day_before>\d\d?){_ORDINAL}[-/ ]?(?:of |de )?(?P<name_after>{month})\.?[-/ ,]{{0,2}}(?:del? )?"
        r"(?P<late_year>\d{4}|\d\d(?!:))",
        rf"\b(?P<name_before>{month})\.? ?(?P<day_after>\d\d?){_ORDINAL}(?:, ?| )(?P<last_year>\d{{4}})",
    )
    return re.compile(rf"(?<!\d)(?:{'|'.join(spellings)})(?!\d)", re.IGNORECASE)


_IN_ENGLISH = _date_pattern(ENGLISH_MONTH)
_IN_ANY_LANGUAGE = _date_pattern(_ANY_MONTH)


def dates_in(text: str, *, any_language: bool = False) -> Iterator[WrittenDate]:
    """The dates that have a day, a month and a year. The first use of `any_language` loads Babel's month names."""
    pattern, position = _IN_ANY_LANGUAGE if any_language else _IN_ENGLISH, 0
    while found := pattern.search(text, position):
        readings = tuple(dict.fromkeys(_dates_of(found)))
        if readings:
            yield WrittenDate(found.start(), found.end(), readings)
        position = found.end() if readings else found.start() + 1


def _dates_of(found: re.Match[str]) -> Iterator[date]:
    if found["mark"]:
        parts = (found["a"], found["b"], found["c"])
        # The year is never in the middle, and a year in front is followed by the month.
        orders = [order for order in permutations(range(3)) if order[0] == 2 or order == (0, 1, 2)]
        options = [(parts[year], parts[month], parts[day]) for year, month, day in orders]
    elif found["year"]:
        options = [(found["year"], found["month"], found["day"])]
    else:
        number = month_called(found["name_after"] or found["name_before"]) or 0
        options = [(found["late_year"] or found["last_year"], str(number), found["day_before"] or found["day_after"])]
    for year, month, day in options:
        if len(year) > 1:
            century = 0 if len(year) == 4 else 2000 if int(year) < 69 else 1900  # as in POSIX
            with suppress(ValueError):
                yield date(century + int(year), int(month), int(day))


def letters_and_digits(text: str) -> str:
    """The form in which two texts are compared if case, spaces and punctuation are to make no difference."""
    return "".join(re.findall(r"[^\W_]+", text.casefold()))
