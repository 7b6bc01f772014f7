"""Deciding what a column holds, from all of its cells, and converting them.

These are the rules for text that came with no type, whether from a file or from `csv.DictReader`:

- A column is of the kind that most of its cells are. A word among numbers stays a word, and "n/a" becomes None.
- One code, such as 0101, makes the whole column text. So do versions, and a mix of units.
- Where a spelling has two readings, the column's other cells choose. If none does, the caller's hints do.

Cells that count alike, such as all amounts in euros with a decimal comma, are of one *sort*. A column keeps one
example of each sort, and is judged from those few.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import cached_property
from itertools import filterfalse, islice
from typing import Any, NamedTuple

from planact.core.tables.cells import CLOCK, Cell, Kind, Readings, read
from planact.core.tables.notes import Note
from planact.core.tables.types import Types, family, merged, name_of

_TYPED_KINDS: tuple[Kind, ...] = ("number", "date", "duration", "time", "boolean")
_WAYS = {"number": (".", ","), "date": ("day", "month")}
_DOUBTS = {
    "number": "may have a decimal mark or a thousands mark; pass decimal='.' or decimal=',' "
    "(--decimal on the command line), or save the numbers without thousands marks",
    "date": "may have the day or the month first; pass day_first=True or day_first=False "
    "(--day-first or --month-first on the command line), or save the dates as YYYY-MM-DD",
}
_ENOUGH_TEXT = 100  # After so many cells that are mostly text, the rest are not looked at.
_SPELLINGS = 1000  # So many are kept, to tell versions from quantities.
_DAY = timedelta(days=1)

# Most numbers and dates are plain, and far quicker to match than to read. One of each sort then speaks for the rest.
_PLAIN_NUMBER = r"-?(?:0|[1-9][0-9]{0,14}+)(?:\.[0-9]{1,20}+)?+"
_PLAIN_DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[ T][0-9]{2}:[0-9]{2}:[0-9]{2}(?:\.[0-9]{1,6}+)?+Z?+)?+"
_PLAIN = {"number": re.compile(_PLAIN_NUMBER), "date": re.compile(_PLAIN_DATE)}
_ALL_PLAIN = {kind: re.compile(rf"(?:{pattern.pattern}\n)*+") for kind, pattern in _PLAIN.items()}
_PLAIN_SORTS = re.compile(r"\n(.+)"), re.compile(r"\n(-?[1-9].*)")
_SORTS_WITH_A_POINT = (
    re.compile(r"\n(-?[1-9][0-9]{0,2}+\.[0-9]{3})(?=\n)"),  # It has two readings.
    re.compile(r"\n(?!-?[1-9][0-9]{0,2}+\.[0-9]{3}\n)(-?[0-9]++\..+)"),  # Its point is a decimal point for certain.
)
_SORTS_WITH_A_TIME = re.compile(r"\n(.{18,}[0-9])(?=\n)"), re.compile(r"\n(.{19,}Z)")

_DATE_NAME = re.compile(
    r"Date|日期|(?i:datum|date$|(?:^|[ _])(?:date|(?:at|on|day)$)|^(?:created|updated|modified|due|month|week)$)"
)
_DURATION_NAME = re.compile(r"(?i)duration|elapsed|hours|spent|waited|took|dauer|durée|时长")
_VERSION_NAME = re.compile(r"(?i:(?<![a-z])(?:version|ver|release|section|chapter|clause)$)|[a-z]Version$|版本号?$")
_VERSION = re.compile(r"[0-9]{1,2}\.(?:0|[1-9][0-9]?)(?:\.[0-9]{1,2})?")
DAY_NUMBERS = (20_000, 70_000)
"""What a spreadsheet stores for the years 1954 to 2091."""
DAY_NUMBER_CURE = "spreadsheet day numbers: datetime(x + 2415018.5) gives the date"


class Ambiguous(ValueError):
    """A column's cells have two readings, and nothing chooses between them."""


class _Example(NamedTuple):
    readings: Readings
    cell: Cell
    line: int


class Column:
    """Show it every cell with `observe`, and give it hints with `settle`. Then it can `convert`."""

    def __init__(self, name: str, declared: Types = None, *, is_in_a_file: bool = False) -> None:
        """The text in a column with a `declared` type is never read for what it may mean."""
        self.name = name
        self.counts = Counter[str]()
        """The number of its cells of each kind."""
        self.blanks = 0
        self._declared = declared
        self.is_in_a_file = is_in_a_file
        self._examples: dict[object, _Example] = {}
        self._spellings: set[str] = set()
        self._usual: Kind | None = None
        self._all_plain = True
        self._second_reading = False
        self._doubt = ""

    def observe(self, cells: Sequence[Cell], lines: Sequence[int]) -> None:
        classes = set(map(type, cells))
        self.blanks += cells.count("")
        for other in classes - {str, type(None)}:
            self._observe_values(other, cells, lines)
        if str in classes:
            texts = cells if len(classes) == 1 else [cell for cell in cells if type(cell) is str]
            self._observe_texts(texts, lambda text: lines[cells.index(text)])
        # "Total" may end a column of any kind, so it is not counted.
        if judged := self.counts.total() - self.counts["missing"] - self.counts["total"]:
            self._usual = next((kind for kind in _TYPED_KINDS if self.counts[kind] > judged / 2), "text")
            if self._usual == "number" and self.counts["code"]:
                self._usual = "text"

    def _observe_values(self, of_class: type, cells: Sequence[Cell], lines: Sequence[int]) -> None:
        """The cells that came with a type."""
        self._all_plain = False
        values = [cell for cell in cells if type(cell) is of_class]
        example = next(filter(None, values), values[0])
        line = next(line for line, cell in zip(lines, cells, strict=True) if cell is example)
        self._count(example, len(values), lambda _: line)

    def _observe_texts(self, texts: Sequence[str], line_of: Callable[[str], int]) -> None:
        if self._declared is not None:
            if example := next(filter(None, texts), ""):
                self.counts["text"] += len(texts)
                self._examples.setdefault("text", _Example(Readings("text"), example, line_of(example)))
            return
        if self._usual == "text" and self.counts.total() > _ENOUGH_TEXT:
            return
        if "" in texts:
            texts = list(filter(None, texts))
        self._spellings.update(islice(texts, max(_SPELLINGS - len(self._spellings), 0)))
        kind = "date" if texts and _PLAIN["date"].fullmatch(texts[0]) else "number"
        plain, others = _split_off_plain(texts, kind)
        if plain:
            self.counts[kind] += len(plain)
            for example in _examples_among(plain):
                self._count(example, 0, line_of)
        for text, count in Counter(others).items():
            self._all_plain = False
            self._count(text, count, line_of)

    def _count(self, cell: Cell, count: int, line_of: Callable[[Cell], int]) -> None:
        kind, first, second, unit = readings = read(cell)
        self.counts[kind] += count
        is_over_a_day = kind == "duration" and not timedelta(0) <= first <= _DAY
        has_zone = kind == "date" and getattr(readings.value(), "tzinfo", None) is not None
        classes = type(cell), type(first), type(second)
        sort = kind, unit, classes, first == second, first == 0, is_over_a_day, has_zone
        if sort not in self._examples:
            self._examples[sort] = _Example(readings, cell, line_of(cell))

    def _of(self, *kinds: str) -> list[_Example]:
        return [example for example in self._examples.values() if example.readings.kind in kinds]

    def _shown(self, example: _Example) -> str:
        return f"{str(example.cell)[:40]!r} {'on line' if self.is_in_a_file else 'in row'} {example.line}"

    @cached_property
    def _mixed_units(self) -> str:
        """Such as "$, €", or "kg and none"."""
        figures = [example.readings for example in self._of("number", "duration")]
        units = {each.unit for each in figures} - {""}
        has_bare = any(each.kind == "number" and each.value() and not each.unit for each in figures)
        # A currency sign is often left off, but 5 k beside 700, or 12% beside 0.5, are on different scales.
        changes_scale = any(unit in ("%", CLOCK) or unit.isalpha() for unit in units)
        if len(units) > 1 or (has_bare and changes_scale):
            return ", ".join(sorted(units)[:4]) + (" and none" if has_bare else "")
        return ""

    @cached_property
    def _why_text(self) -> str:
        """Why the cells must stay as they are, although most are figures."""
        if self._usual in ("number", "duration") and self._mixed_units:
            return f"it mixes the units {self._mixed_units}"
        if self._usual == "duration" and not _DURATION_NAME.search(self.name):
            readings = [example.readings for example in self._of("duration")]
            if all(each.unit == CLOCK and timedelta(0) <= each.first <= _DAY for each in readings):
                return "it seems to hold times of day"
        if self._usual == "number":
            spellings = {text for text in self._spellings if read(text).kind != "missing"}
            is_all_text = all(isinstance(example.cell, str) for example in self._of("number"))
            if _are_versions(self.name, spellings, is_all_text):
                return "it seems to hold versions, in which 3.10 is not 3.1"
        return ""

    @property
    def kind(self) -> Kind:
        """Ask only once every cell has been observed."""
        return "text" if self._why_text or self._doubt else self._usual or "text"

    def ways(self) -> set[str]:
        """The ways of reading that some cell allows to the exclusion of the other."""
        found = set()
        for example in self._of(self.kind) if self.kind in _WAYS else ():
            _, first, second, _ = example.readings
            if first is None or second is None:
                found.add(_WAYS[self.kind][first is None])
        return found

    def settle(self, *hints: set[Any], strict: bool = True) -> None:
        """Choose between two readings by the column's other cells, or else by the first hint that tells.

        If nothing tells, this raises Ambiguous. Without `strict`, the column stays text and has a note.
        """
        for example in self._of(self.kind) if self.kind in _WAYS else ():
            _, first, second, _ = example.readings
            if first is None or second is None or first == second:
                continue
            ways = _WAYS[self.kind]
            choices = (hint & set(ways) for hint in (self.ways(), *hints))
            if choice := next((choice for choice in choices if len(choice) == 1), None):
                self._second_reading = ways[1] in choice
            elif strict:
                raise Ambiguous(f"in column {self.name!r}, {self._shown(example)} {_DOUBTS[self.kind]}")
            else:
                self._doubt = f"{self._shown(example)} {_DOUBTS[self.kind].partition(';')[0]}"
            return

    @cached_property
    def type(self) -> Types:
        """Ask only after `settle`. It is None for a column that is empty and declares nothing."""
        if self._declared is not None:
            return self._declared
        if self.kind != "text":
            values = (example.readings.value(self._second_reading) for example in self._of(self.kind))
            name = merged(*(name_of(type(value)) for value in values))
            return f"{name} in {self.unit}" if self.unit else name
        classes = {type(example.cell) for example in self._examples.values()}
        containers: dict[type, Types] = {list: [None], dict: {}}
        return merged(*(containers[each] if each in containers else name_of(each) or "any" for each in classes))

    @property
    def unit(self) -> str:
        return max(example.readings.unit for example in self._of("number")) if self.kind == "number" else ""

    @property
    def is_plain(self) -> bool:
        """Whether each cell is empty, or is text that Python's own `int`, `float` or `fromisoformat` reads rightly."""
        return self._all_plain and self.kind in _PLAIN and not self._second_reading and len(self.counts) == 1

    @property
    def has_time_zones(self) -> bool:
        return any(getattr(example.readings.value(), "tzinfo", None) for example in self._of("date"))

    @property
    def is_declared(self) -> bool:
        return self._declared is not None

    @property
    def words(self) -> int:
        """How many of its cells are not of its kind, such as "to follow" among numbers. They stay as they are."""
        if self.kind == "text":
            return 0
        return self.counts.total() - self.counts[self.kind] - self.counts["missing"]

    def convert(self, cells: Sequence[Cell]) -> list[Any]:
        """The cells as Python values."""
        if self._declared is not None:
            return list(cells)
        if self.kind == "text":
            if self.is_in_a_file:  # A space that was pasted from a page would match no query.
                cells = [cell.replace("\xa0", " ") if type(cell) is str else cell for cell in cells]
            return [None if cell == "" else cell for cell in cells]
        parsers: dict[str, Callable[[str], Any]] = {"integer": int, "decimal": Decimal, "date": date.fromisoformat}
        if self.is_plain and (parse := parsers.get(self.type)):
            return [parse(cell) if cell else None for cell in cells]
        values = {text: self.value_of(text) for text in {cell for cell in cells if type(cell) is str}}
        return [values[cell] if type(cell) is str else self._widened(cell) for cell in cells]

    def value_of(self, text: str) -> Any:
        readings = read(text)
        if readings.kind != self.kind:
            return None if readings.kind == "missing" else text
        return self._widened(readings.value(self._second_reading))

    def _widened(self, value: Any) -> Any:
        """A day among times is its midnight, and any number among decimals is one too."""
        if type(value) is date and self.type == "datetime":
            return datetime(value.year, value.month, value.day)
        if type(value) in (int, float) and family(self.type) == "decimal":
            return Decimal(str(value))
        return value

    def notes(self) -> Iterator[Note]:
        """What someone who uses the column must know, so as not to be misled."""
        if self.kind == "text":
            if reason := self._why_text or self._doubt:
                yield Note(f"is text, because {reason}", self.name, warn=bool(self._mixed_units or self._doubt))
            return
        if self.unit:
            yield Note(f"is in {self.unit}", self.name)
        if count := self.words - self.counts["total"]:
            others = (
                each for each in self._examples.values() if each.readings.kind not in (self.kind, "missing", "total")
            )
            if example := next(others, None):
                text = f"has {count:,} value(s) that are not {self.kind}s, such as {self._shown(example)}"
                yield Note(text, self.name, tell_user=True)
        if missing := self._of("missing"):
            # A formula's error hides a figure, so it is the one to name.
            error = next((example for example in missing if example.cell.startswith("#")), None)
            text = f"has {self.counts['missing']:,} value(s) read as NULL, such as {self._shown(error or missing[0])}"
            yield Note(text, self.name, warn=error is not None)
        if self.kind == "number" and _DATE_NAME.search(self.name):
            numbers = [example.readings.value() for example in self._of("number")]
            if all(DAY_NUMBERS[0] < number < DAY_NUMBERS[1] for number in numbers):
                yield Note(f"may hold {DAY_NUMBER_CURE}", self.name, warn=True)


def _split_off_plain(texts: Sequence[str], kind: str) -> tuple[Sequence[str], Sequence[str]]:
    """The texts that are plain numbers or plain dates, and the others."""
    joined = "\n".join(texts) + "\n"
    if joined.count("\n") == len(texts) and _ALL_PLAIN[kind].fullmatch(joined):
        plain, others = texts, list[str]()
    else:
        plain, others = list(filter(_PLAIN[kind].fullmatch, texts)), list(filterfalse(_PLAIN[kind].fullmatch, texts))
    try:
        for text in set(plain) if kind == "date" else ():
            datetime.fromisoformat(text)
    except ValueError:  # One of them is a day such as 2026-02-30.
        return [], texts
    return plain, others


def _examples_among(plain: Sequence[str]) -> Iterator[str]:
    """One plain text of each sort."""
    joined = "\n" + "\n".join(plain) + "\n"
    further = _SORTS_WITH_A_TIME if ":" in joined else _SORTS_WITH_A_POINT if "." in joined else ()
    for pattern in (*_PLAIN_SORTS, *further):
        if found := pattern.search(joined):
            yield found[1]


def _are_versions(name: str, texts: set[str], is_all_text: bool) -> bool:
    """Programs write all of a quantity's values with their closing zeros, or none: not 3.10 beside 3.9."""
    if _VERSION_NAME.search(name):
        return any("." in text.strip(".") for text in texts)
    if not is_all_text or not all(map(_VERSION.fullmatch, texts)):
        return False
    tenths = (text.removesuffix("10") for text in texts if text.endswith(".10"))
    is_ragged = any(f"{major}{minor}" in texts for major in tenths for minor in range(10))
    return is_ragged or any(text.count(".") > 1 for text in texts)
