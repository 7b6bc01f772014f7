"""Where each figure of an answer comes from: a source that holds it, or the numbers that it was worked out from."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from functools import cached_property

from planact.reflection.tracing.contents import NumberIndex, Source
from planact.reflection.tracing.figures import DAY, Figure, Passage
from planact.reflection.tracing.sheets import Value
from planact.reflection.tracing.spellings import dates_in
from planact.reflection.tracing.surroundings import Surroundings
from planact.reflection.tracing.working import Dates, Material, Working

_MOST_UNEXPLAINED = 50
_PASSES = 3
_NEAR_TODAY = timedelta(days=92)


@dataclass(frozen=True)
class Trace:
    number: float
    sources: Sequence[Source]


class Tracer:
    def __init__(self, sources: Sequence[Source], goal: str, today: date) -> None:
        """`sources` has the likeliest first."""
        self._sources, self._today = sources, today
        self._material = Material([source for source in sources if not source.is_wording], goal)
        self._traces: dict[Figure, Trace] = {}

    def trace(self, passages: Sequence[Passage]) -> dict[Figure, Trace]:
        """The figures that are found nowhere are left out."""
        figures = [figure for passage in passages for figure in passage.figures]
        self._look_up([figure for figure in figures if not figure.dates])
        for figure in figures:
            if trace := self._traces.get(figure) or self._in_calendar(figure):
                self._traces[figure] = trace
        # A figure that was worked out can be the start of a further step, since the answer then shows its working.
        for _ in range(_PASSES):
            if not self._work_out(passages):
                break
        return self._traces

    def _look_up(self, figures: list[Figure]) -> None:
        """The sources are read in ever larger batches, so a large one is seldom read at all."""
        start, size = 0, 1
        while figures and start < len(self._sources):
            index = NumberIndex(self._sources[start : start + size])
            self._traces |= {figure: Trace(*found) for figure in figures if (found := index.find(figure))}
            figures = [figure for figure in figures if figure not in self._traces]
            start, size = start + size, size * 2

    def _in_calendar(self, figure: Figure) -> Trace | None:
        if not figure.dates:
            return Trace(figure.value, ()) if figure.text == str(self._today.year) else None
        for day in figure.dates:
            if sources := self._dates.get(day) or self._with_timestamp(day):
                return Trace(0, sources)
        # A date near today, as for "next Friday", or at the edge of a month, as in a period, is seldom a copy.
        day = figure.dates[0]
        is_near = any(abs(day - today) < _NEAR_TODAY for today in self._todays)
        is_edge = day.day == 1 or (day < date.max and (day + timedelta(1)).day == 1)
        without_year = rf"(?i)\b(?:{day:%b}\w*\.? {day.day}|{day.day} {day:%b}\w*)\b(?!,? \d{{4}})"
        year = Figure(str(day.year), value=day.year, ranges=((day.year, day.year),))
        found = self._index.find(year) if is_edge or re.search(without_year, self._text) else None
        return Trace(0, found[1] if found else ()) if found or is_near else None

    def _with_timestamp(self, day: date) -> Sequence[Source]:
        """In seconds or milliseconds since 1970, and in any time zone."""
        midnight = datetime(day.year, day.month, day.day, tzinfo=UTC).timestamp()
        ranges = tuple(((midnight - DAY / 2) * unit, (midnight + 1.5 * DAY) * unit) for unit in (1, 1000))
        found = self._index.find(Figure("", ranges=ranges, is_quantity=True)) if day.year > 2000 else None
        return found[1] if found else ()

    def _work_out(self, passages: Sequence[Passage]) -> bool:
        """Whether another pass may explain more. It gives up after many that it cannot explain, to bound the cost."""
        before, unexplained = len(self._traces), 0
        for position, passage in enumerate(passages):
            if not (wanted := [each for each in passage.figures if each not in self._traces and not each.dates]):
                continue
            around = Surroundings(passages, position)
            for figure in wanted:
                if found := Working(figure, around, self._material, self._values_of, self._dates_of).explanation():
                    self._traces[figure] = Trace(found.number, found.sources)
                elif (unexplained := unexplained + 1) == _MOST_UNEXPLAINED:
                    return False
        return unexplained > 0 and len(self._traces) > before

    def _values_of(self, figures: Iterable[Figure]) -> list[Value]:
        """Those that are traced, with all the digits that their source has, unless its unit is another."""
        values = []
        for figure in figures:
            if (trace := self._traces.get(figure)) and not figure.dates:
                low, high = figure.ranges[0]
                number = trace.number if low <= trace.number <= high else figure.value
                values.append(Value(number, trace.sources, figure.is_percent))
        return values

    def _dates_of(self, figures: Iterable[Figure]) -> Dates:
        """Those that are traced. A date by itself is measured from today."""
        traced = [figure for figure in figures if figure.dates and figure in self._traces]
        dates: Dates = {figure.dates[0]: self._traces[figure].sources for figure in traced}
        return dates | dict.fromkeys(self._todays, ()) if len(dates) == 1 else dates

    @cached_property
    def _index(self) -> NumberIndex:
        return NumberIndex(self._sources)

    @cached_property
    def _text(self) -> str:
        return "\n".join(source.text for source in self._sources)

    @cached_property
    def _dates(self) -> Dates:
        return {day: [source] for source in reversed(self._sources) for day in sorted(source.dates)}

    @cached_property
    def _todays(self) -> list[date]:
        """The run's own day, and any that its instructions give as today's."""
        wording = "\n".join(source.text for source in self._sources if source.is_wording)
        said = re.findall(r"(?i)(?:today|current date|date is)\b.{0,40}", wording)
        return [*(written.readings[0] for words in said for written in dates_in(words)), self._today]
