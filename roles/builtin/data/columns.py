"""Deciding what a column holds, from all of its cells, and converting them.

Cells that count alike, such as all amounts in euros with a decimal comma, are of one sort. A column keeps one example
of each sort, and is judged from those few.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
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
_PLAIN = re.compile(
    r"(?=.*[1-9])-?(?:([1-9][0-9]{0,14})|([1-9][0-9]{0,2}\.[0-9]{3})|((?!0[0-9])[0-9]{1,15}\.[0-9]{1,20}))"
)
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
        self.counts = Counter[str]()  # of its cells, by kind
        self._examples: dict[object, tuple[Readings, Cell, int]] = {}  # by sort, with the cell and its line
        self._spellings: set[Cell] = set()
        self._usual = ""  # the kind of most cells so far
        self._way = 0
        self._span: list[Any] = []

    def observe(self, cells: Sequence[Cell], lines: Sequence[int]) -> None:
        if self._usual == "text" and self.counts.total() > 100:
            return
        counts, line_of = Counter(cells), dict(zip(reversed(cells), reversed(lines), strict=True))
        del counts[""]
        self._spellings.update(islice(counts, 1000 - len(self._spellings)))
        plain = {text: hit.lastindex for text in counts if isinstance(text, str) and (hit := _PLAIN.fullmatch(text))}
        for text in plain.keys() - {sort: text for text, sort in reversed(plain.items())}.values():
            self.counts["number"] += counts.pop(text)  # the first of its sort speaks for it
        for cell, count in counts.items():
            first, second, unit, kind = readings = read(cell)
            self.counts[kind] += count
            sort = kind, unit, type(first), type(second), first == second, first == 0, unit == CLOCK and first > 24
            self._examples.setdefault(sort, (readings, cell, line_of[cell]))
        if judged := self.counts.total() - self.counts["missing"] - self.counts["total"]:  # "Total" may end any column
            usual = next((kind for kind in _WAYS if self.counts[kind] > judged / 2), "text")
            self._usual = "text" if usual == "number" and self.counts["code"] else usual

    def _of(self, *kinds: str) -> dict[str, Readings]:
        return {f"{str(c)[:40]!r} on line {n}": each for each, c, n in self._examples.values() if each.kind in kinds}

    @cached_property
    def _why_text(self) -> str:
        """Why the cells must stay as they are, although most are numbers."""
        numbers = self._of("number").values()
        units, bare = {each.unit for each in numbers} - {""}, any(each.value(0) and not each.unit for each in numbers)
        # A currency sign is often left off, but 5 k beside 700, or 12% beside 0.5, are on different scales.
        if len(units) > 1 or (bare and any(unit in ("%", CLOCK) or unit.isalpha() for unit in units)):
            return f"it mixes the units {', '.join(sorted(units)[:4])}{' and none' if bare else ''}"
        if units == {CLOCK} and max(each.value(0) for each in numbers) <= 24 and not _DURATION_NAME.search(self.name):
            return "it seems to hold times of day"
        versions = _are_versions(self.name, {cell for cell in self._spellings if read(cell).kind != "missing"})
        return "it seems to hold versions, in which 3.10 is not 3.1" if versions else ""

    @cached_property
    def kind(self) -> str:
        """Ask only once every cell has been observed."""
        return "text" if self._usual == "number" and self._why_text else self._usual or "text"

    def ways(self) -> set[str]:
        """The ways of reading that some value allows to the exclusion of the other."""
        one_sided = (each for each in self._of(self.kind).values() if (each.first is None) != (each.second is None))
        return {_WAYS[self.kind][each.first is None] for each in one_sided}

    def settle(self, *hints: set[Any]) -> None:
        """Choose between two readings by the column's other values, or else by the first hint that tells."""
        for place, each in self._of(self.kind).items():
            if None not in each and each.first != each.second:
                ways = _WAYS[self.kind]
                if not (told := [found for hint in (self.ways(), *hints) if len(found := hint & {*ways}) == 1]):
                    raise ValueError(f"in column {self.name!r}, {place} {_DOUBTS[self.kind]}")
                self._way = ways.index(*told[0])

    def declaration(self) -> str:
        """Dates are TEXT: DATE has numeric affinity, under which `day >= '2024'` would compare text with a number."""
        whole = all(isinstance(each.value(self._way), int) for each in self._of("number").values())
        return "TEXT" if self.kind != "number" else "INTEGER" if whole else "REAL"

    def convert(self, cells: Sequence[Cell]) -> list[Cell | None]:
        if self.kind == "text":  # as a query would spell it
            return [unicodedata.normalize("NFC", str(cell)).replace("\xa0", " ") or None for cell in cells]
        plain = {cell for cell in cells if isinstance(cell, str)} if self.kind == "number" and not self._way else ()
        values: dict[Cell, Any] = {cell: float(cell) for cell in filter(_PLAIN.fullmatch, plain)}
        found = {cell: read(cell) for cell in set(cells).difference(values)}
        values |= {cell: each.value(self._way) for cell, each in found.items() if each.kind == self.kind}
        self._span = [min(both), max(both)] if (both := [*self._span, *values.values()]) else []
        values |= {cell: None for cell, each in found.items() if each.kind == "missing"}
        return list(map(values.get, cells, cells))

    def notes(self) -> Iterator[Note]:
        """What someone who queries the column must know, so as not to be misled."""
        if self.kind == "text":
            if self._usual == "number":
                yield Note(f"is text, because {self._why_text}", self.name, warn="mixes" in self._why_text)
            return
        if unit := max(each.unit for each in self._of(self.kind).values()):
            yield Note(f"is in {unit}", self.name)
        if others := {kind: n for kind, n in self.counts.items() if kind not in (self.kind, "missing", "total")}:
            what = "dates" if self.kind == "date" else "numbers, which SQL adds as 0 and sorts above all numbers"
            count, place = sum(others.values()), next(iter(self._of(*others)))
            yield Note(f"has {count:,} value(s) that are not {what}, such as {place}", self.name, warn=True)
        if place := min(self._of("missing"), default=""):  # a formula's error sorts first, and hides a figure
            text = f"has {self.counts['missing']:,} value(s) read as NULL, such as {place}"
            yield Note(text, self.name, warn="'#" in place)
        if self.kind == "date":
            yield Note(f"runs from {self._span[0]} to {self._span[1]}", self.name)
        elif 20_000 < self._span[0] <= self._span[1] < 70_000 and _DATE_NAME.search(self.name):  # 1954 to 2091
            yield Note("may hold spreadsheet day numbers: datetime(x + 2415018.5) gives the date", self.name, warn=True)


def _are_versions(name: str, cells: set[Cell]) -> bool:
    """Programs write all of a quantity's values with their closing zeros, or none: not 3.10 beside 3.9."""
    texts = {cell for cell in cells if isinstance(cell, str)}
    if _VERSION_NAME.search(name):
        return any("." in text.strip(".") for text in texts)
    ragged = any(f"{text[:-2]}{minor}" in texts for text in texts if text.endswith(".10") for minor in range(10))
    return texts == cells and all(map(_VERSION.fullmatch, texts)) and (ragged or any(t.count(".") > 1 for t in texts))
