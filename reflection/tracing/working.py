"""The ways in which a figure may have been worked out, from the likeliest to the widest.

The likely ways are a count, a column's sum, and the step that the figure's own words hint at, taken from the numbers
in its sentence. The wide ways take any numbers nearby, and count only while chance alone would seldom have matched.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date
from functools import cached_property
from itertools import islice, product

from planact.reflection.tracing.arithmetic import (
    ANY_STEP,
    Search,
    Step,
    all_pairs,
    changes,
    results_of,
    spans_between,
    steps_hinted_at,
    sums_of_runs,
)
from planact.reflection.tracing.contents import Source
from planact.reflection.tracing.figures import Figure, figures_in
from planact.reflection.tracing.sheets import Sheet, Summary, Value, sheets_of, words_of
from planact.reflection.tracing.spellings import dates_in
from planact.reflection.tracing.surroundings import Surroundings

_MOST_OPERANDS = 40
_MOST_SHEETS = 60
_MOST_TOTALS = 12
_MOST_DATES = 12
_MOST_NAMED_ROWS = 6
_CHANCE = 0.1
_PRECISE = 1_000
"""A figure with so many steps of its last digit seldom matches by chance, and needs no word to hint at its working."""

Dates = dict[date, Sequence[Source]]
NamedRows = dict[Sheet, list[list[int]]]
"""For each text that an answer names: the rows that have it."""


class Material:
    """What a run's figures can be worked out from. Each part is made when it is first needed."""

    def __init__(self, data: Sequence[Source], goal: str) -> None:
        self._data, self._goal = data, goal

    @cached_property
    def sheets(self) -> list[Sheet]:
        return sheets_of(self._data, _MOST_SHEETS)

    @cached_property
    def summary(self) -> Summary:
        return Summary.of_all(sheet.summary for sheet in self.sheets)

    @cached_property
    def totals(self) -> list[Value]:
        """What shares and remainders are taken of: the tables' lengths and sums, and results of one row."""
        return list(islice((value for sheet in self.sheets for value in sheet.totals), _MOST_TOTALS))

    @cached_property
    def asked(self) -> list[Value]:
        figures = [figure for figure in figures_in(self._goal) if not figure.dates][:_MOST_TOTALS]
        return [Value(figure.value, (), figure.is_percent) for figure in figures]

    @cached_property
    def few_numbers(self) -> list[Value]:
        """Those of the smallest sources, as many as can be combined in every way."""
        values: list[Value] = []
        for source in sorted(self._data, key=lambda source: len(source.amounts)):
            if len(values) + len(source.amounts) <= _MOST_OPERANDS:
                values += [Value(number, [source]) for number in source.amounts]
        return values

    @cached_property
    def few_dates(self) -> Dates:
        dates: Dates = {day: [source] for source in self._data for day in sorted(source.dates)}
        return dates if len(dates) <= _MOST_DATES else {}

    def rows_named_in(self, text: str) -> NamedRows:
        named: NamedRows = defaultdict(list)
        words, start, seen = words_of(text), 0, set()
        while start < len(words):
            # The longest wins, so that "Rock And Roll" does not name "Rock" as well.
            phrases = (words[start : start + length] for length in self._label_lengths)
            phrase = next((phrase for phrase in phrases if phrase in self._labels), ())
            for sheet, rows in self._labels[phrase] if phrase and phrase not in seen else ():
                named[sheet].append(rows)
            seen.add(phrase)
            start += len(phrase) or 1
        return named

    @cached_property
    def _labels(self) -> dict[tuple[str, ...], list[tuple[Sheet, list[int]]]]:
        labels = defaultdict(list)
        for sheet in self.sheets:
            for words, rows in sheet.labels():
                labels[words].append((sheet, rows))
        return labels

    @cached_property
    def _label_lengths(self) -> list[int]:
        return sorted(set(map(len, self._labels)), reverse=True)


class Working:
    """The search for one figure."""

    def __init__(
        self,
        figure: Figure,
        around: Surroundings,
        material: Material,
        values_of: Callable[[Iterable[Figure]], list[Value]],
        dates_of: Callable[[Iterable[Figure]], Dates],
    ) -> None:
        """`values_of` and `dates_of` keep those figures that have been traced already."""
        self._figure, self._around, self._material, self._dates_of = figure, around, material, dates_of
        self._hinted = steps_hinted_at(around.close_words(figure))
        if around.is_start_or_end(figure):
            self._hinted &= Step.SUM
        self._beside = [*values_of(around.figures_in_sentence(figure)), *material.asked]
        self._whole = values_of(around.whole_of(figure))
        self._near = values_of(around.nearest_figures(figure))

    def explanation(self) -> Value | None:
        search = Search(self._figure)
        for candidates in self._likely_ways():
            if found := search.among(candidates):
                return found
        if self._figure.is_percent and self._around.shows_a_change(self._figure):
            return None  # the answer has said what it is worked out from
        tries = [(self._hinted, _CHANCE)]
        if not self._around.is_english:
            tries.append((ANY_STEP, _CHANCE))
        elif self._figure.value >= _PRECISE * self._figure.step:
            tries.append((ANY_STEP, 0))
        for steps, chance in tries:
            search = Search(self._figure, chance)
            for candidates in self._wide_ways(steps):
                found = search.among(candidates)
                if search.is_left_to_chance:
                    break
                if found:
                    return found
        return None

    def _likely_ways(self) -> Iterator[Iterable[Value]]:
        figure, around, material, steps = self._figure, self._around, self._material, self._hinted
        if not figure.is_percent:
            yield self._of(material.summary, steps | Step.SUM)
            yield self._of(self._named, steps)
        if figure.may_be_count:
            yield map(Value, around.list_lengths)
            yield self._named_before.counts if Step.SUM in steps else ()
            yield self._counts_against_figures(equal=True)
        yield results_of(figure, steps, all_pairs(self._beside))
        if figure.is_percent and not around.shows_a_change(figure):
            yield _shares(self._near, self._whole)
            yield _shares([*self._beside, *(self._named_before.sums if Step.SUM in steps else ())], material.totals)
        elif not figure.is_percent and Step.REMAINDER in steps:
            wholes, parts = [*material.totals, *self._near[:2]], [*self._near[-3:], *self._named_before.counts]
            yield results_of(figure, Step.REMAINDER, product(wholes, parts))
        if figure.seconds or figure.is_exact:
            yield spans_between(figure, self._dates_of(around.figures_in_sentence(figure)))
            for sheet, row in self._single_rows:
                yield spans_between(figure, {each.readings[0]: sheet.sources for each in dates_in(sheet.text_in(row))})

    def _wide_ways(self, steps: Step) -> Iterator[Iterable[Value]]:
        figure, material = self._figure, self._material
        in_rows = [value for sheet, row in self._single_rows for value in sheet.amounts_in(row)]
        alike = [value for value in self._near if value.is_percent == figure.is_percent]
        leading = [value for sheet in material.sheets for value in sheet.leading_sums]
        if figure.is_percent:
            named = [*self._named.sums, *self._named_before.sums, *self._named.counts, *self._named_before.counts]
            if Step.DIFFERENCE in steps:
                yield changes(pair for sheet in material.sheets for pair in sheet.neighbours)
            yield _shares(self._near, [value for value in self._beside if not value.is_percent])
            yield _shares([*named, *in_rows], material.totals)
        else:
            yield self._of(material.summary, steps)
            yield [*self._of(self._named, steps | Step.SUM), *self._of(self._named_before, steps)]
        if figure.seconds or figure.is_exact:
            yield spans_between(figure, self._dates_of(self._around.nearest_figures(figure)))
            yield spans_between(figure, material.few_dates)
        yield results_of(figure, steps, all_pairs([*self._beside, *in_rows]))
        if figure.may_be_count:
            yield self._counts_against_figures(equal=False)
        if figure.is_percent:
            yield _shares([*self._near, *leading], material.totals)
        else:
            yield (value for sheet in material.sheets for value in self._of(sheet.groups, steps))
        if Step.SUM in steps:
            yield [*sums_of_runs(alike), *(() if figure.is_percent else leading)]
        yield results_of(figure, steps, (pair for sheet in material.sheets for pair in sheet.neighbours))
        yield results_of(figure, steps, all_pairs([*self._near, *material.asked]))
        yield results_of(figure, steps, product([*self._near, *in_rows, *material.asked], material.totals))
        yield results_of(figure, steps, all_pairs([*material.few_numbers, *material.asked]))

    def _of(self, summary: Summary, steps: Step) -> list[Value]:
        return [
            *(summary.counts if self._figure.may_be_count else ()),
            *(summary.sums if Step.SUM in steps else ()),
            *(summary.means if Step.MEAN in steps else ()),
        ]

    def _counts_against_figures(self, *, equal: bool) -> Iterator[Value]:
        """As in "8 months brought in $37.62", or "4 countries bring in more than $100"."""
        for sheet in self._material.sheets:
            for numbers, limit in product(sheet.in_order, self._beside):
                below, up_to = bisect_left(numbers, limit.number), bisect_right(numbers, limit.number)
                if equal and up_to - below > 1:
                    yield Value(up_to - below, sheet.sources)
                elif not equal and (Step.DIFFERENCE in self._hinted or up_to == below):
                    counts = (below, up_to, len(numbers) - below, len(numbers) - up_to)
                    yield from (Value(count, sheet.sources) for count in counts)

    @cached_property
    def _rows_in_sentence(self) -> NamedRows:
        return self._material.rows_named_in(self._around.sentence(self._figure))

    @cached_property
    def _named(self) -> Summary:
        return _summary_of(self._rows_in_sentence)

    @cached_property
    def _named_before(self) -> Summary:
        return _summary_of(self._material.rows_named_in(self._around.before(self._figure)))

    @cached_property
    def _single_rows(self) -> list[tuple[Sheet, int]]:
        named = self._rows_in_sentence.items()
        rows = dict.fromkeys((sheet, rows[0]) for sheet, groups in named for rows in groups if len(rows) == 1)
        return list(rows)[:_MOST_NAMED_ROWS]


def _summary_of(named: NamedRows) -> Summary:
    """Of the rows of each text that is named, and of all that are named in one table."""
    parts = []
    for sheet, groups in named.items():
        parts += [sheet.summary_of(tuple(rows)) for rows in groups if len(rows) > 1]
        parts.append(sheet.summary_of(tuple(sorted({row for rows in groups for row in rows}))))
    return Summary.of_all(parts)


def _shares(parts: Iterable[Value], totals: Sequence[Value]) -> Iterator[Value]:
    for part, total in product(parts, totals):
        if not part.is_percent and abs(part.number) < abs(total.number):
            yield Value(100 * part.number / total.number, part.sources)
