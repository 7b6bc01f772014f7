"""Where each figure of an answer comes from.

A figure is first looked for as it stands. Failing that it may have been worked out, and the ways of doing so are tried
from the likeliest to the widest: a count or a column's sum, then one step from the numbers and rows that its own
sentence names, and last one step from anything near. The wide ways count only where they are rare.
"""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from functools import cached_property
from itertools import chain, islice, product

from planact.reflection.tracing.arithmetic import all_pairs, explaining, results_of, spans_between, sums_of_runs
from planact.reflection.tracing.contents import NumberIndex, Source
from planact.reflection.tracing.figures import DAY, Figure, Passage, figures_in
from planact.reflection.tracing.sheets import Sheet, Value, sheets_of, words_of
from planact.reflection.tracing.spellings import dates_in

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+(?=[^a-z])|(?<=[。！？])|\n")
_LIST = re.compile(r"(?:^[ \t]*(?:[-*•|]|\d+[.)]) ?.*\n*)+", re.MULTILINE)
_NEAREST_FIGURES = 12
_MOST_OPERANDS = 40
_MOST_SHEETS = 60
_MOST_DATES = 12
_MOST_NAMED_ROWS = 6
_MOST_UNEXPLAINED = 50
_PASSES = 3

Rows = dict[Sheet, list[list[int]]]
"""For each text that is named: the rows that have it."""


@dataclass(frozen=True)
class Trace:
    number: float
    sources: Sequence[Source]
    is_worked_out: bool = False


class Tracer:
    def __init__(self, sources: Sequence[Source], goal: str, today: date) -> None:
        """`sources` has the likeliest first."""
        self._sources, self._goal, self._today = sources, goal, today
        self._data = [source for source in sources if not source.is_wording]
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
        is_near = any(abs(day - today) < timedelta(92) for today in self._todays)
        is_edge = day.day == 1 or (day < date.max and (day + timedelta(1)).day == 1)
        is_in_parts = re.search(rf"(?i)\b{day:%b}\w*\.? {day.day}\b(?!,? \d{{4}})|\b{day.day} {day:%b}\w*\b(?!,? \d)", self._text)
        year = Figure(str(day.year), value=day.year, ranges=((day.year, day.year),))
        found = self._index.find(year) if is_edge or is_in_parts else None
        return Trace(0, found[1] if found else (), is_worked_out=True) if found or is_near else None

    def _with_timestamp(self, day: date) -> Sequence[Source]:
        """In seconds or milliseconds since 1970, and in any time zone."""
        midnight = datetime(day.year, day.month, day.day, tzinfo=UTC).timestamp()
        ranges = tuple(((midnight - DAY / 2) * unit, (midnight + 1.5 * DAY) * unit) for unit in (1, 1000))
        found = self._index.find(Figure("", ranges=ranges, is_quantity=True)) if day.year > 2000 else None
        return found[1] if found else ()

    def _work_out(self, passages: Sequence[Passage]) -> bool:
        """Whether any more were explained. An answer with many that are not is given up on, to bound the cost."""
        before, unexplained = len(self._traces), 0
        for position, passage in enumerate(passages):
            wanted = [figure for figure in passage.figures if figure not in self._traces and not figure.dates]
            around = passages[max(position - _NEAREST_FIGURES // 2, 0) : position + _NEAREST_FIGURES // 2]
            text = _Text(passage, around) if wanted else None
            for figure in wanted if text else ():
                if unexplained >= _MOST_UNEXPLAINED:
                    return False
                if found := self._explanation(figure, text):
                    self._traces[figure] = Trace(found.number, found.sources, is_worked_out=True)
                else:
                    unexplained += 1
        return unexplained > 0 and len(self._traces) > before

    def _explanation(self, figure: Figure, text: "_Text") -> Value | None:
        for candidates in self._likely_ways(figure, text):
            if found := explaining(figure, candidates):
                return found
        for candidates in self._wide_ways(figure, text):
            if found := explaining(figure, candidates, only_if_rare=True):
                return found
        return None

    def _likely_ways(self, figure: Figure, text: "_Text") -> Iterator[Iterable[Value]]:
        beside, named = text.in_sentence(figure), self._rows_named_in(text.sentence(figure))
        if not figure.is_percent:
            yield (value for sheet in self._sheets for value in sheet.summaries)
            yield map(Value, text.list_lengths)
            yield _figures_of_rows(named)
        yield results_of(figure, all_pairs([*self._values_of(beside), *self._asked]))
        if figure.is_percent:
            yield results_of(figure, product(self._values_of(beside), self._totals[:4]))
        elif figure.seconds or figure.is_exact:
            yield spans_between(figure, self._dates_of(beside))
            for sheet, row in _single_rows(named):
                yield spans_between(figure, _dates_in(sheet.text_in(row), sheet.sources))

    def _wide_ways(self, figure: Figure, text: "_Text") -> Iterator[Iterable[Value]]:
        near = text.nearest(figure)
        stated, named = self._values_of(near), self._rows_named_in(text.paragraph(figure))
        in_sentence = self._rows_named_in(text.sentence(figure))
        in_rows = [value for sheet, row in _single_rows(in_sentence) for value in sheet.amounts_in(row)]
        parts = [*_figures_of_rows(named), *(value for sheet in self._sheets for value in sheet.leading_sums)]

        yield sums_of_runs(figure, stated)
        yield results_of(figure, all_pairs([*in_rows, *self._asked, *self._values_of(text.in_sentence(figure))]))
        yield results_of(figure, product([*stated, *in_rows, *self._asked], self._totals))
        if figure.is_percent:
            yield _shares(_figures_of_rows(named), self._totals)
            yield _shares([*sums_of_runs(replace(figure, is_percent=False), stated)], self._totals)
            yield _shares(parts, self._totals)
        else:
            yield parts
            yield (value for sheet in self._sheets for value in sheet.group_figures)
            yield self._counts_beyond([*self._values_of(text.in_sentence(figure)), *self._asked])
        yield results_of(figure, (pair for sheet in self._sheets for pair in sheet.neighbours))
        yield results_of(figure, all_pairs([*stated, *self._asked]))
        yield results_of(figure, all_pairs([*self._few_numbers, *self._asked]))
        if figure.seconds or figure.is_exact:
            yield spans_between(figure, self._dates_of(near))
            yield spans_between(figure, self._dates if len(self._dates) <= _MOST_DATES else {})

    def _values_of(self, figures: Iterable[Figure]) -> list[Value]:
        """Those that are traced, with all the digits that their source has, unless its unit is another."""
        values = []
        for figure in figures:
            if (trace := self._traces.get(figure)) and not figure.dates:
                low, high = figure.ranges[0]
                number = trace.number if low <= trace.number <= high else figure.value
                values.append(Value(number, trace.sources, figure.is_percent))
        return values

    def _dates_of(self, figures: Iterable[Figure]) -> dict[date, Sequence[Source]]:
        traced = [(each.dates[0], self._traces[each].sources) for each in figures if each.dates and each in self._traces]
        return dict(traced) | (dict.fromkeys(self._todays, ()) if len(traced) == 1 else {})

    def _counts_beyond(self, limits: Sequence[Value]) -> Iterator[Value]:
        """As in "4 countries bring in more than $100"."""
        for sheet in self._sheets:
            for numbers, limit in product(sheet.in_order, limits):
                below, up_to = bisect_left(numbers, limit.number), bisect_right(numbers, limit.number)
                for count in (below, up_to, len(numbers) - below, len(numbers) - up_to, up_to - below):
                    yield Value(count, sheet.sources)

    def _rows_named_in(self, text: str) -> Rows:
        named: Rows = defaultdict(list)
        words = words_of(text)
        phrases = (words[start : start + length] for start in range(len(words)) for length in self._label_lengths)
        for phrase in dict.fromkeys(phrases):
            for sheet, rows in self._labels.get(phrase, ()):
                named[sheet].append(rows)
        return named

    @cached_property
    def _labels(self) -> dict[tuple[str, ...], list[tuple[Sheet, list[int]]]]:
        labels = defaultdict(list)
        for sheet in self._sheets:
            for words, rows in sheet.labels():
                labels[words].append((sheet, rows))
        return labels

    @cached_property
    def _label_lengths(self) -> list[int]:
        return sorted(set(map(len, self._labels)))

    @cached_property
    def _sheets(self) -> list[Sheet]:
        return sheets_of(self._data, _MOST_SHEETS)

    @cached_property
    def _totals(self) -> list[Value]:
        return list(islice((value for sheet in self._sheets for value in sheet.totals), _NEAREST_FIGURES))

    @cached_property
    def _asked(self) -> list[Value]:
        figures = [figure for figure in figures_in(self._goal) if not figure.dates][:_NEAREST_FIGURES]
        return [Value(figure.value, (), figure.is_percent) for figure in figures]

    @cached_property
    def _few_numbers(self) -> list[Value]:
        """Those of the smallest sources, as many as can be combined in every way."""
        values: list[Value] = []
        for source in sorted(self._data, key=lambda source: len(source.amounts)):
            if len(values) + len(source.amounts) <= _MOST_OPERANDS:
                values += [Value(number, [source]) for number in source.amounts]
        return values

    @cached_property
    def _index(self) -> NumberIndex:
        return NumberIndex(self._sources)

    @cached_property
    def _text(self) -> str:
        return "\n".join(source.text for source in self._sources)

    @cached_property
    def _dates(self) -> dict[date, Sequence[Source]]:
        return {day: [source] for source in reversed(self._sources) for day in sorted(source.dates)}

    @cached_property
    def _todays(self) -> list[date]:
        """The run's own day, and any that its instructions give as today's."""
        wording = "\n".join(source.text for source in self._sources if source.is_wording)
        said = re.findall(r"(?i)(?:today|current date|date is)\b.{0,40}", wording)
        return [*(written.readings[0] for words in said for written in dates_in(words)), self._today]


class _Text:
    """A passage, as the surroundings of its figures. A typed answer's fields stand beside one another."""

    def __init__(self, passage: Passage, around: Sequence[Passage]) -> None:
        self._passage = passage
        self._others = [other for other in around if other is not passage and len(other.figures) <= _NEAREST_FIGURES]
        self._starts = [figure.start for figure in passage.figures]
        self._breaks = [0, *(found.end() for found in _SENTENCE_END.finditer(passage.text)), len(passage.text) + 1]

    def sentence(self, figure: Figure) -> str:
        start, end = self._around(figure)
        return self._passage.text[start:end]

    def paragraph(self, figure: Figure) -> str:
        """What comes shortly before it, and the rest of its sentence."""
        start, end = self._around(figure)
        beside = [other.text[:100] for other in self._others]
        return "\n".join([*beside, self._passage.text[max(start - 500, 0) : end]])

    def in_sentence(self, figure: Figure) -> list[Figure]:
        start, end = self._around(figure)
        return [other for other in self._next_to(figure) if start <= other.start < end]

    def nearest(self, figure: Figure) -> list[Figure]:
        fields = chain.from_iterable(other.figures for other in self._others)
        return [*self._next_to(figure), *islice(fields, _NEAREST_FIGURES)]

    @cached_property
    def list_lengths(self) -> list[int]:
        """An answer may count the entries of its own lists and tables."""
        lists = [[line for line in found[0].splitlines() if line] for found in _LIST.finditer(self._passage.text)]
        return [len(lines) - 2 * lines[0].lstrip().startswith("|") for lines in lists]

    def _next_to(self, figure: Figure) -> list[Figure]:
        position = bisect_left(self._starts, figure.start)
        figures = self._passage.figures[max(position - _NEAREST_FIGURES, 0) : position + _NEAREST_FIGURES]
        return [other for other in figures if other is not figure]

    def _around(self, figure: Figure) -> tuple[int, int]:
        position = bisect_right(self._breaks, figure.start)
        return max(self._breaks[position - 1], figure.start - 500), min(self._breaks[position], figure.end + 500)


def _figures_of_rows(named: Rows) -> list[Value]:
    """For each text that is named, and for all of a sheet's together."""
    values = []
    for sheet, groups in named.items():
        values += [value for rows in groups if len(rows) > 1 for value in sheet.figures_of(rows)]
        if len(groups) > 1:
            values += sheet.figures_of(sorted({row for rows in groups for row in rows}))
    return values


def _single_rows(named: Rows) -> list[tuple[Sheet, int]]:
    rows = dict.fromkeys((sheet, rows[0]) for sheet, groups in named.items() for rows in groups if len(rows) == 1)
    return list(rows)[:_MOST_NAMED_ROWS]


def _shares(parts: Iterable[Value], totals: Sequence[Value]) -> Iterator[Value]:
    for part, total in product(parts, totals):
        if abs(part.number) < abs(total.number):
            yield Value(100 * part.number / total.number, part.sources)


def _dates_in(text: str, sources: Sequence[Source]) -> dict[date, Sequence[Source]]:
    return {written.readings[0]: sources for written in dates_in(text)}
