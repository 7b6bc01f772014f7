"""The figures in an answer, and for each the values that it could be a fair way to write.

`12.3` stands for anything from 12.25 to 12.35, `about 1,200` for 1,150 to 1,250, `18%` for 18 or 0.18, and
`3.9 minutes` for that time in any unit. Times of day, list markers, code, names such as `Q3` and days with no year are
not figures.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

from planact.core.data.json import Json
from planact.reflection.tracing.spellings import ENGLISH_MONTH, NUMBER, Reading, dates_in, readings_of

Range = tuple[float, float]

DAY = 86_400
_SECONDS = {
    r"ms|millisecond|毫秒": 0.001,
    r"s|sec|second|秒": 1,
    r"min|minute|分钟": 60,
    r"h|hr|hour|小时": 3_600,
    r"day|天": DAY,
    r"week|周": 7 * DAY,
    r"month|个月": 30.44 * DAY,
    r"year|岁": 365.25 * DAY,
}
_STORED_TIMES = (0.001, 1, 60, 3_600, DAY)
_THOUSANDS = {r"ki?b|kilobyte|kg|km|kwh": 1, r"mi?b|megabyte|tonne": 2, r"gi?b|gigabyte": 3, r"ti?b|terabyte": 4}
_SCALES = {
    r"k|thousand|千": 1e3,
    r"万|萬": 1e4,
    r"lakh": 1e5,
    r"m|mn|mm|mio|million(?:en)?|mill[oó]n(?:es)?|百万": 1e6,
    r"crore": 1e7,
    r"亿|億": 1e8,
    r"b|bn|mrd|billion|milliard(?:en)?": 1e9,
    r"trillion": 1e12,
}
_PERCENT = r"%|％|percent(?:age)?|per cent|pp|pct|prozent"
_UNIT = "|".join([_PERCENT, *_SECONDS, *_THOUSANDS, *_SCALES, "x|×|time"])

_FIGURE = re.compile(
    rf"(?P<figure>(?P<currency>[$€£¥₹])?(?<![0-9A-Za-z_.])(?<!\d[-/:,])(?P<digits>{NUMBER})(?![0-9_]|[-/:.,]\d)%?)"
    rf"(?:[- \xa0\u202f]?(?P<unit>(?i:{_UNIT}))s?(?![A-Za-z])|(?![A-Za-z]))"
)
_DAY = r"(?:3[01]|[012]?\d)(?:st|nd|rd|th)?"
_DAYS = rf"{_DAY}(?: ?(?:[-–]|and|to|or) ?{_DAY})?"
_NO_FIGURES = re.compile(
    "|".join(
        (
            r"```(?!(?:text|json|csv|markdown|md)?\n(?!\s*(?:select|with)\b))(?s:.*?)(?:```|\Z)",  # code
            r"```(?:text|json|csv|markdown|md)?\n(?=(?s:.*?)```)|```\s*$",  # the marks around a block that is no code
            r"`[^`\n]+`",
            r"\b(?:https?://|www\.)\S+|(?<![\w.+-])[\w.+-]{1,64}@[\w.-]+",
            r"[\[【]\s*sources?\s*[:：][^\]】\n]{0,300}[\]】]|\[\^?\d\d?\]",
            r"(?<![\w./-])[\w./-]{1,200}\.[a-z]{2,4}\b",  # a file's name
            r"^[#>*\- \t]{0,12}\(?\d{1,3}[.)、](?!\d)|^\| ?\d\d? ?(?=\|)",  # a list's marker, or a table's rank
            r"\+\d[\d ()-]{7,20}\d|\(\d{3}\) ?\d{3}[- ]\d{4}",  # a telephone number
            r"\b\d\d?(?:[:.]\d\d)?(?: ?(?:[-–]|to) ?\d\d?(?:[:.]\d\d)?)? ?(?:[ap]\.?m\b|o'clock|uhr\b)",
            rf"\b{ENGLISH_MONTH}\.? {_DAYS}(?![\d%]|[.,]\d)|(?<![\d.,$]){_DAYS}\.? (?:of )?{ENGLISH_MONTH}\b",
            r"\d\d? ?[月日号点]",
            r"\b(?:step|option|phase|part|chapter|section|figure|table|version|top|first|last|next|level|tier) \d\d?\b"
            r"(?![.,]\d|%)",
            r"[a-z][-'’]\d\d?\b(?![.,]\d)|\b\d\d?['’]s\b",  # COVID-19, '06 and 90's
            r"(?<![\d.,:/-])(?<!\d\s)0\d\d?\b(?![-/:.,]\d)",  # 007
        )
    ),
    re.IGNORECASE | re.MULTILINE,
)
_ABOUT = re.compile(
    r"(?i)(?:\b(?:about|around|roughly|approximately|approx\.?|some|close to|circa|ca\.|etwa|rund|environ|unos)"
    r"|[~≈约約]为?)[ *]*\Z"
)
_ABOVE = re.compile(r"(?i)(?:\b(?:over|above|more than|at least|exceed\w*|über|plus de|más de)|[>≥]|超过)[ *]*\Z")
_BELOW = re.compile(
    r"(?i)(?:\b(?:nearly|almost|under|below|(?:less|fewer) than|up to|at most|within|fast|knapp|près de|casi)"
    r"|[<≤]|近|不到)[ *]*\Z"
)
_PLURAL = re.compile(r"\** (?!(?:is|was|has|as|its|this|does|plus|vs|versus)\b)[a-z]+s\b")
_JUDGEMENT = re.compile(r"(?i)score|confiden|rating|priority|rank|probab|likel|estimat|severity|level|grade|star|index")
_WIDEST_ROUNDING = 0.1
_WIDEST_BOUND = 1.5
_SLACK = 1e-9


@dataclass(frozen=True, eq=False)
class Figure:
    text: str
    start: int = 0
    end: int = 0
    """Its place in its passage."""
    value: float = 0
    """As it most likely reads, with any word such as "million" worked in."""
    step: float = 1
    """What its last digit is worth."""
    ranges: tuple[Range, ...] = ()
    """The values that it could stand for, the likeliest first."""
    dates: tuple[date, ...] = ()
    """If it is a date: how it can be read."""
    is_percent: bool = False
    is_quantity: bool = False
    """Whether it is plainly an amount or a count, which an id or a part of a date cannot back."""
    is_exact: bool = False
    """Whether it is a small whole number with no unit or hedge, which nobody writes for the result of a division."""
    seconds: float | None = None
    """If it is a length of time: the length of its unit."""

    @property
    def may_be_count(self) -> bool:
        return self.step >= 1 and not self.is_percent and self.text[0].isdecimal()

    def covers(self, value: float) -> bool:
        return any(low <= value <= high for low, high in self.ranges)


@dataclass(frozen=True, eq=False)
class Passage:
    """An answer in text, or one field of a typed answer."""

    text: str
    figures: list[Figure]
    field: str | None = None
    number: float | None = None
    """If the field holds a number and no text."""


def passages_in(answer: Json, field: str | None = None) -> Iterator[Passage]:
    """A number in a field such as `score` is the model's judgement, and no figure."""
    if isinstance(answer, str):
        yield Passage(answer, figures_in(answer), field)
    elif isinstance(answer, dict) and "$file" not in answer:
        for name, entry in answer.items():
            if not (isinstance(entry, int | float) and _JUDGEMENT.search(name)):
                yield from passages_in(entry, f"{field}.{name}" if field else name)
    elif isinstance(answer, list):
        for position, entry in enumerate(answer):
            yield from passages_in(entry, f"{field}.{position}" if field else str(position))
    elif isinstance(answer, int | float) and not isinstance(answer, bool) and abs(answer) < 1e30:
        yield Passage(str(answer), [_of_number(answer)] if answer else [], field, answer)


def figures_in(text: str) -> list[Figure]:
    """In order. Zero is left out, since it stands for what was not found."""
    if not re.search(r"\d", text):
        return []
    blanked = [found.span() for found in _NO_FIGURES.finditer(text)]
    rest, dates = _without(text, blanked), []
    for start, end, readings in dates_in(text):
        if rest[end - 1].isdecimal() and not rest[end : end + 1].isalpha() and re.search(r"\d{4}", text[start:end]):
            dates.append(Figure(text[start:end], start, end, dates=readings))
    rest = _without(rest, [(each.start, each.end) for each in dates])
    numbers = _with_times_joined([_of_match(found) for found in _FIGURE.finditer(rest)], text)
    return sorted([*dates, *(each for each in numbers if each.value)], key=lambda figure: figure.start)


def _without(text: str, spans: list[tuple[int, int]]) -> str:
    """Every other character keeps its place."""
    pieces, position = [], 0
    for start, end in spans:
        pieces += [text[position:start], "\0" * (end - start)]
        position = end
    return "".join([*pieces, text[position:]])


def _of_number(number: float) -> Figure:
    """A field of a typed answer has no unit, so it may be a percentage. A long float may have been cut short."""
    places = min(len(f"{number:.10f}".rstrip("0").partition(".")[2]), 6)
    value, step = abs(number), 10.0**-places
    low, high = _rounded_to(value, step)
    ranges = ((low, high), (low / 100, high / 100)) if places else ((low, high),)
    return Figure(str(number), 0, len(str(number)), value, step, ranges)


def _of_match(found: re.Match[str]) -> Figure:
    text, start, end = found.string, *found.span("figure")
    unit, before = (found["unit"] or "").lower(), text[max(start - 24, 0) : start]
    readings = readings_of(found["digits"]) or [Reading(0, 0)]
    is_percent = found["figure"].endswith("%") or bool(re.fullmatch(_PERCENT, unit))
    scale, seconds = _worth(unit, _SCALES) or 1, _worth(unit, _SECONDS)
    hedge = next((pattern for pattern in (_ABOUT, _ABOVE, _BELOW) if pattern.search(before)), None)
    hedge = hedge or (_ABOVE if text[end : end + 1] == "+" else None)

    spans = [_span(reading, found["digits"], hedge) for reading in readings]
    factors = dict.fromkeys([scale, 1, *_conversions(unit, seconds)])
    if is_percent:
        factors[0.01] = None
    elif readings[0].places == 2:
        factors[100] = None  # money is often kept in cents
    has_unit = bool(found["currency"] or unit or is_percent or readings[0].places)
    return Figure(
        found["figure"],
        start,
        end,
        readings[0].value * scale,
        10.0 ** -readings[0].places * scale,
        tuple((low * factor, high * factor) for factor in factors for low, high in spans),
        is_percent=is_percent,
        is_quantity=has_unit or bool(_PLURAL.match(text, end)),
        is_exact=not (has_unit or hedge) and readings[0].value < 100,
        seconds=seconds,
    )


def _span(reading: Reading, digits: str, hedge: re.Pattern[str] | None) -> Range:
    value, step = reading.value, 10.0**-reading.places
    low, high = _rounded_to(value, step)
    zeros = 0 if reading.places or not value else len(str(int(value))) - len(str(int(value)).rstrip("0"))
    if hedge is _ABOVE:
        return low, max(value * _WIDEST_BOUND if zeros else 0, value + step)
    if hedge is _BELOW:
        return min(value / _WIDEST_BOUND if zeros else value, value - step), high
    is_year = len(digits) == 4 and 1000 <= value <= 2100
    if zeros and (hedge or (zeros > 1 and not is_year)):
        reach = min(10**zeros / 2, value * _WIDEST_ROUNDING)
        return value - reach, value + reach
    return low, high


def _rounded_to(value: float, step: float) -> Range:
    reach = step / 2 + _SLACK * step + 4 * math.ulp(value)
    return value - reach, value + reach


def _worth(unit: str, units: dict[str, float] | dict[str, int]) -> float | None:
    return next((worth for names, worth in units.items() if re.fullmatch(names, unit)), None) if unit else None


def _conversions(unit: str, seconds: float | None) -> list[float]:
    """What the figure is multiplied by, if the data has it in another unit."""
    if seconds:
        return [seconds / stored for stored in _STORED_TIMES if stored <= max(seconds * 60, 1)]
    thousands = int(_worth(unit, _THOUSANDS) or 0)
    return [float(base**power) for power in range(1, thousands + 1) for base in (1000, 1024)]


def _with_times_joined(figures: list[Figure], text: str) -> list[Figure]:
    """`6 minutes 34 seconds` is one figure."""
    joined: list[Figure] = []
    for figure in figures:
        last = joined[-1] if joined else None
        is_next = last and re.fullmatch(r" ?[^\W\d]+,? ?(?:and )?", text[last.end : figure.start])
        if last and is_next and last.seconds and figure.seconds and figure.seconds < last.seconds:
            value = last.value * last.seconds / figure.seconds + figure.value
            low, high = value - figure.step / 2, value + figure.step  # the rest is dropped as often as it is rounded
            ranges = tuple((low * factor, high * factor) for factor in (1, *_conversions("", figure.seconds)))
            words = text[last.start : figure.end]
            joined[-1] = Figure(
                words, last.start, figure.end, value, figure.step, ranges, is_quantity=True, seconds=figure.seconds
            )
        else:
            joined.append(figure)
    return joined
