"""Deciding what a column holds, from all of its cells, and converting them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import inf

from planact.roles.builtin.data.cells import CLOCK, MISSING, Cell, Note, Readings, is_code, read_date, read_number
from planact.roles.builtin.data.totals import TOTAL_WORD

_MAX_UNITS = 4
_PLAIN_LINES = re.compile(r"(?:-?+(?:0|[1-9][0-9]{0,14}+)(?:\.[0-9]{1,20}+)?+\n)++")
_TWO_WAYS = r"-?[1-9][0-9]{0,2}\.[0-9]{3}$"
# The sorts of plain number: with two readings, with a decimal point for certain, and whole but not zero.
_PLAIN_SORTS = [re.compile(f"(?m)^{sort}") for sort in (_TWO_WAYS, rf"(?!{_TWO_WAYS}).*\..*", r"-?[1-9][0-9]*$")]
_DATE_NAME = re.compile(
    r"Date|日期|(?i:datum|date$|(?:^|[ _])(?:date|(?:at|on|day)$)|^(?:created|updated|modified|due|month|week)$)"
)
_DURATION_NAME = re.compile(r"(?i)duration|elapsed|hours|spent|dauer|durée|时长")
_SERIAL_DAYS = (20_000, 70_000)  # 1954 to 2091, as spreadsheets count days
_VERSION_NAME = re.compile(r"(?i:(?<![a-z])(?:version|ver|release|section|chapter|clause)$)|[a-z]Version$|版本号?$")
_VERSION = re.compile(r"[0-9]{1,2}\.(?:0|[1-9][0-9]?)(?P<patch>\.[0-9]{1,2})?")


@dataclass
class Evidence:
    """How well a column reads as one kind of value."""

    read: Callable[[Cell], Readings | None]
    fits: int = 0
    misfits: int = 0
    misfit: str = ""
    """An example, with its line."""
    ambiguous: str = ""
    """An example of a value with two different readings."""
    sides: set[int] = field(default_factory=set)
    """The readings, 0 or 1, that some value allows to the exclusion of the other."""
    units: set[str] = field(default_factory=set)
    bare: bool = False
    """Whether some value other than zero has no unit."""
    whole: tuple[bool, bool] = (True, True)
    """Under each reading."""
    least: float = inf
    most: float = -inf

    def weigh(self, counts: Counter[Cell], locate: Callable[[Cell], str]) -> None:
        for cell, count in counts.items():
            if (readings := self.read(cell)) is None:
                self.misfits += 0 if TOTAL_WORD.search(str(cell)) else count  # "Total" in a column of years
                self.misfit = self.misfit or (locate(cell) if self.misfits else "")
                continue
            self.fits += count
            first, second, unit = readings
            if first is None or second is None:
                self.sides.add(int(first is None))
            elif first != second:
                self.ambiguous = self.ambiguous or locate(cell)
            if unit and len(self.units) < _MAX_UNITS:
                self.units.add(unit)
            value = second if first is None else first
            self.bare = self.bare or bool(value and not unit)
            if isinstance(value, float) or isinstance(second, float):
                self.whole = (self.whole[0] and not isinstance(value, float), self.whole[1] and isinstance(second, int))
            if isinstance(value, int | float):
                self.least, self.most = min(self.least, value), max(self.most, value)

    @property
    def mixed(self) -> bool:
        """A currency sign is often left off, but 5 k beside 700, or 12% beside 0.5, are on different scales."""
        return len(self.units) > 1 or (self.bare and any(unit in ("%", CLOCK) or unit.isalpha() for unit in self.units))


class Versions:
    """Whether a column's decimals are really numberings, in which 3.10 is not 3.1."""

    def __init__(self, name: str) -> None:
        self._named = _VERSION_NAME.search(name) is not None
        self._possible = True
        self._certain = False
        self._seen: set[str] = set()  # of two parts, so about 11,000 at most

    def weigh(self, cells: Collection[Cell]) -> None:
        if not self._possible:
            return
        for cell in cells:
            if self._named:
                self._certain = self._certain or (isinstance(cell, str) and "." in cell.strip("."))
            elif isinstance(cell, str) and (version := _VERSION.fullmatch(cell)):
                if version["patch"]:
                    self._certain = True
                else:
                    self._seen.add(cell)
            elif not _is_missing(cell):
                self._possible = False
                return

    @property
    def likely(self) -> bool:
        """Programs write all of a quantity's values with their closing zeros, or none: not 3.10 beside 3.9."""
        tens = (cell[:-2] for cell in self._seen if cell.endswith(".10"))
        ragged = (f"{major}{minor}" in self._seen for major in tens for minor in range(10))
        return self._possible and (self._certain or any(ragged))


class Column:
    """Shown every cell with `observe`, and told which reading holds if it is ambiguous, it can then `convert`."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.numbers = Evidence(read_number)
        self.dates = Evidence(read_date)
        self.side = 0
        self._candidates = [self.numbers, self.dates]
        self._versions = Versions(name)
        self._missing = 0
        self._missing_example = ""
        self._span: list[str] = []

    def observe(self, cells: Sequence[Cell], lines: Sequence[int]) -> None:
        if not self._candidates:
            return

        def locate(cell: Cell) -> str:
            return f"{str(cell)[:40]!r} on line {lines[cells.index(cell)]}"

        counts = Counter(cells)
        del counts[""]
        if self.numbers in self._candidates:
            self._versions.weigh(counts)
            if self.numbers.fits and (text := _joined(counts)) and _PLAIN_LINES.fullmatch(text):
                # The common case, made quick: once a column is known, a cell of each sort speaks for a batch.
                self.numbers.bare = self.numbers.bare or any(map(float, counts))
                sorts = _PLAIN_SORTS if "." in text else _PLAIN_SORTS[-1:]
                first, *others = [found[0] for sort in sorts if (found := sort.search(text))] or ["0"]
                counts = Counter({first: counts.total() - len(others)} | dict.fromkeys(others, 1))
        for marker in [cell for cell in counts if _is_missing(cell)]:
            self._missing += counts.pop(marker)
            self._missing_example = self._missing_example or locate(marker)
        for evidence in self._candidates:
            evidence.weigh(counts, locate)
        if self.numbers in self._candidates and self.numbers.misfits and any(is_code(str(cell)) for cell in counts):
            self._candidates.remove(self.numbers)
            self.numbers.fits = 0  # the rest are codes too
        if counts:
            self._candidates = [evidence for evidence in self._candidates if evidence.fits > evidence.misfits]

    @cached_property
    def kind(self) -> Evidence | None:
        """None for text. Ask only once every cell has been observed."""
        kind = next((each for each in self._candidates if each.fits and not each.mixed), None)
        times_of_day = (
            self.numbers.units == {CLOCK} and self.numbers.most <= 24 and not _DURATION_NAME.search(self.name)
        )
        return None if kind is self.numbers and (self._versions.likely or times_of_day) else kind

    @property
    def declaration(self) -> str:
        if self.kind is self.numbers:
            return "INTEGER" if self.numbers.whole[self.side] else "REAL"
        # Dates too: DATE has numeric affinity, under which `day >= '2024'` would compare text with a number.
        return "TEXT"

    def convert(self, cells: Sequence[Cell]) -> list[Cell | None]:
        kind = self.kind
        if kind is not self.dates and (text := _joined([cell for cell in cells if cell != ""])):
            if kind is None and text == _tidy(text):
                return [cell or None for cell in cells]
            if kind is self.numbers and not (self.side and "." in text) and _PLAIN_LINES.fullmatch(text):
                number = int if self.declaration == "INTEGER" else float
                return [number(cell) if cell else None for cell in cells]
        values = {cell: self._value(cell, kind) for cell in set(cells)}
        if kind is self.dates and (dates := [str(value) for cell, value in values.items() if read_date(cell)]):
            self._span = [min(dates + self._span), max(dates + self._span)]
        return [values[cell] for cell in cells]

    def _value(self, cell: Cell, kind: Evidence | None) -> Cell | None:
        if kind is None:
            return _tidy(str(cell)) or None
        if (readings := kind.read(cell)) is None:
            return None if cell == "" or _is_missing(cell) else cell
        preferred, other = (readings.second, readings.first) if self.side else (readings.first, readings.second)
        return other if preferred is None else preferred

    def notes(self) -> Iterator[Note]:
        """What someone who queries the column must know, so as not to be misled."""
        kind, numbers = self.kind, self.numbers
        if kind is None:
            if numbers in self._candidates and numbers.mixed:
                units = ", ".join(sorted(numbers.units)) + (" and none" if numbers.bare else "")
                yield Note(f"is text, because it mixes the units {units}", self.name, warn=True)
            elif numbers in self._candidates and self._versions.likely:
                yield Note("is text, because it seems to hold versions, in which 3.10 is not 3.1", self.name)
            elif numbers.fits and numbers.fits >= numbers.misfits > 0:
                yield Note(f"is text, because of values such as {numbers.misfit}", self.name, warn=True)
            return
        yield from (Note(f"is in {unit}", self.name) for unit in kind.units)
        if kind.misfits:
            what = "numbers, which SQL adds as 0 and sorts above all numbers" if kind is numbers else "dates"
            yield Note(
                f"has {kind.misfits:,} value(s) that are not {what}, such as {kind.misfit}", self.name, warn=True
            )
        if self._missing:
            text = f"has {self._missing:,} value(s) read as NULL, such as {self._missing_example}"
            yield Note(text, self.name, warn="'#" in self._missing_example)  # a formula's error hides a figure
        if _SERIAL_DAYS[0] < kind.least <= kind.most < _SERIAL_DAYS[1] and _DATE_NAME.search(self.name):
            yield Note("may hold spreadsheet day numbers: datetime(x + 2415018.5) gives the date", self.name, warn=True)
        if self._span:
            yield Note(f"runs from {self._span[0]} to {self._span[1]}", self.name)


def _joined(cells: Collection[Cell]) -> str | None:
    """A line for each, so that one pass in C can check them all. None if one is not text, or has several lines."""
    try:
        lines = "\n".join(cells) + "\n"  # type: ignore[arg-type]
    except TypeError:
        return None
    return lines if lines.count("\n") == len(cells) else None


def _tidy(text: str) -> str:
    """As a query would spell it."""
    return unicodedata.normalize("NFC", text).replace("\xa0", " ")


def _is_missing(cell: Cell) -> bool:
    return isinstance(cell, str) and cell.lower() in MISSING
