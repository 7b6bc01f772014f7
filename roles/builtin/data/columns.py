"""Deciding what a column holds, from all of its cells, and converting them.

Cells that count alike, such as all amounts in euros with a decimal comma, are of one sort. A column keeps one example
of each sort, and is judged from those few.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

from planact.roles.builtin.data.cells import CLOCK, Cell, Note, Readings, read

_WAYS = {"number": (".", ","), "date": ("day", "month")}
_DOUBTS = {
    "number": "may have a decimal mark or a thousands mark; pass decimal='.' or decimal=',' to analyst() "
    "(--decimal on the command line), or save the numbers without thousands marks",
    "date": "may have the day or the month first; pass day_first=True or day_first=False to analyst() "
    "(--day-first or --month-first on the command line), or save the dates as YYYY-MM-DD",
}
# Most numbers are plain, and quicker to match than to read: whole, with two readings, or with a point for certain.
_PLAIN_SORTS = [r"-?[1-9][0-9]{0,14}", r"-?[1-9][0-9]{0,2}\.[0-9]{3}", r"(?=.*[1-9])-?(?:0|[1-9][0-9]*)\.[0-9]+"]
_DATE_NAME = re.compile(
    r"Date|日期|(?i:datum|date$|(?:^|[ _])(?:date|(?:at|on|day)$)|^(?:created|updated|modified|due|month|week)$)"
)
_DURATION_NAME = re.compile(r"(?i)duration|elapsed|hours|spent|dauer|durée|时长")
_VERSION_NAME = re.compile(r"(?i:(?<![a-z])(?:version|ver|release|section|chapter|clause)$)|[a-z]Version$|版本号?$")
_VERSION = re.compile(r"[0-9]{1,2}\.(?:0|[1-9][0-9]?)(?:\.[0-9]{1,2})?")


class Column:
    """Shown every cell with `observe`, and then given hints with `settle`, it can `convert`."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.counts = Counter[str]()
        """Of its cells, by kind."""
        self._examples: dict[object, tuple[Readings, str]] = {}
        self._spellings: set[str] = set()
        self._usual = ""
        self._way = 0
        self._span: list[Any] = []

    def observe(self, cells: Sequence[Cell], lines: Sequence[int]) -> None:
        if self._usual == "text":
            return
        counts = Counter(cells)
        del counts[""]
        if len(self._spellings) < 1000:
            self._spellings.update(cell for cell in counts if isinstance(cell, str))
        for plain in _PLAIN_SORTS:  # the first speaks for the rest
            self.counts += {"number": sum(map(counts.pop, _matching(plain, counts)[1:]))}
        for cell, count in counts.items():
            first, second, unit, kind = readings = read(cell)
            self.counts[kind] += count
            size = first == 0, isinstance(first, float) and first > 24
            if (sort := (kind, unit, type(first), type(second), first == second, size)) not in self._examples:
                self._examples[sort] = readings, f"{str(cell)[:40]!r} on line {lines[cells.index(cell)]}"
        if judged := self.counts.total() - self.counts["missing"] - self.counts["total"]:  # "Total" may end any column
            usual = next((kind for kind in _WAYS if self.counts[kind] > judged / 2), "text")
            self._usual = "text" if usual == "number" and self.counts["code"] else usual

    def _of(self, *kinds: str) -> dict[Readings, str]:
        return {readings: place for readings, place in self._examples.values() if readings.kind in kinds}

    @cached_property
    def _not_amounts(self) -> Note | None:
        """Why a column of numbers must stay text."""
        numbers = self._of("number")
        units, bare = {each.unit for each in numbers} - {""}, any(each.value(0) and not each.unit for each in numbers)
        # A currency sign is often left off, but 5 k beside 700, or 12% beside 0.5, are on different scales.
        if len(units) > 1 or (bare and any(unit in ("%", CLOCK) or unit.isalpha() for unit in units)):
            listed = ", ".join(sorted(units)[:4]) + " and none" * bare
            return Note(f"is text, because it mixes the units {listed}", self.name, warn=True)
        if units == {CLOCK} and max(each.value(0) for each in numbers) <= 24 and not _DURATION_NAME.search(self.name):
            return Note("is text, because it seems to hold times of day", self.name)
        if _are_versions(self.name, self._spellings):
            return Note("is text, because it seems to hold versions, in which 3.10 is not 3.1", self.name)
        return None

    @cached_property
    def kind(self) -> str:
        """A number, a date or text. Ask only once every cell has been observed."""
        return "text" if self._usual == "number" and self._not_amounts else self._usual or "text"

    @property
    def ways(self) -> set[str]:
        """The ways of reading that some value allows to the exclusion of the other."""
        return {_WAYS[self.kind][each.first is None] for each in self._of(*{self.kind} & {*_WAYS}) if None in each}

    def settle(self, *hints: set[Any]) -> None:
        """Choose between two readings by the column's other values, or else by the first hint that tells."""
        if doubts := [place for each, place in self._of(self.kind).items() if None not in each and each[0] != each[1]]:
            ways = _WAYS[self.kind]
            if not (told := [found for hint in (self.ways, *hints) if len(found := hint & {*ways}) == 1]):
                raise ValueError(f"in column {self.name!r}, {doubts[0]} {_DOUBTS[self.kind]}")
            self._way = ways.index(told[0].pop())

    @property
    def declaration(self) -> str:
        if self.kind != "number":  # DATE has numeric affinity, under which `day >= '2024'` would compare with a number
            return "TEXT"
        return "INTEGER" if all(isinstance(each.value(self._way), int) for each in self._of("number")) else "REAL"

    def convert(self, cells: Sequence[Cell]) -> list[Cell | None]:
        if self.kind == "text":  # as a query would spell it
            return [unicodedata.normalize("NFC", str(cell)).replace("\xa0", " ") or None for cell in cells]
        plain = _matching("|".join(_PLAIN_SORTS), cells) if self.kind == "number" and not self._way else []
        values: dict[Cell, Any] = dict(zip(plain, map(float, plain), strict=True))
        found = {cell: read(cell) for cell in set(cells).difference(values)}
        values |= {cell: each.value(self._way) for cell, each in found.items() if each.kind == self.kind}
        if extremes := [*self._span, *values.values()]:
            self._span = [min(extremes), max(extremes)]
        values |= {cell: None for cell, each in found.items() if each.kind == "missing"}
        return list(map(values.get, cells, cells))

    def notes(self) -> Iterator[Note]:
        """What someone who queries the column must know, so as not to be misled."""
        if self.kind == "text":
            yield from filter(None, [self._usual == "number" and self._not_amounts])
            return
        yield from (Note(f"is in {unit}", self.name) for unit in {each.unit for each in self._of(self.kind)} - {""})
        others = self.counts.keys() - {self.kind, "missing", "total"}
        for place in [*self._of(*others).values()][:1]:
            what = "dates" if self.kind == "date" else "numbers, which SQL adds as 0 and sorts above all numbers"
            count = sum(self.counts[kind] for kind in others)
            yield Note(f"has {count:,} value(s) that are not {what}, such as {place}", self.name, warn=True)
        for place in sorted(self._of("missing").values())[:1]:  # a formula's error sorts first, and hides a figure
            text = f"has {self.counts['missing']:,} value(s) read as NULL, such as {place}"
            yield Note(text, self.name, warn="'#" in place)
        if self.kind == "date":
            yield Note(f"runs from {self._span[0]} to {self._span[1]}", self.name)
        elif 20_000 < self._span[0] <= self._span[1] < 70_000 and _DATE_NAME.search(self.name):  # 1954 to 2091
            yield Note("may hold spreadsheet day numbers: datetime(x + 2415018.5) gives the date", self.name, warn=True)


def _are_versions(name: str, cells: set[str]) -> bool:
    """Programs write all of a quantity's values with their closing zeros, or none: not 3.10 beside 3.9."""
    if _VERSION_NAME.search(name):
        return any("." in cell.strip(".") for cell in cells)
    ragged = (f"{cell[:-2]}{minor}" in cells for cell in cells if cell.endswith(".10") for minor in range(10))
    possible = all(_VERSION.fullmatch(cell) or read(cell).kind == "missing" for cell in cells)
    return possible and (any(ragged) or any(cell.count(".") == 2 for cell in _matching(_VERSION, cells)))


def _matching(pattern: str | re.Pattern[str], cells: Iterable[Cell]) -> list[str]:
    return [*filter(re.compile(pattern).fullmatch, (cell for cell in cells if isinstance(cell, str)))]
