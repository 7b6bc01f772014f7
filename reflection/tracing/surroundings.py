"""The words and the other figures around a figure of an answer."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain, islice

from planact.reflection.tracing.figures import Figure, Passage

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+(?=[^a-z])|(?<=[。！？])|\n")
_LIST = re.compile(r"(?:^[ \t]*(?:[-*•] |\||\d+[.)] ).*\n*)+", re.MULTILINE)
_ENGLISH = re.compile(r"\b(?:the|is|are|was|were|of|has|have|had|and|with|from)\b", re.IGNORECASE)
_FROM_TO = re.compile(r"\bfrom [$€£]?\d[\d.,]*(?: [a-z]+)? to [$€£]?\d")
_OF = re.compile(r"\W{0,3} of (?:[a-z]+ ){0,2}")
_NEAREST_FIGURES = 12
_NEAREST_FIELDS = 6
_CLOSE = 45
_FAR = 500


class Surroundings:
    """Of the figures in one passage. The fields of a typed answer surround one another."""

    def __init__(self, passages: Sequence[Passage], position: int) -> None:
        self._passage, self._text = passages[position], passages[position].text
        around = passages[max(position - _NEAREST_FIELDS, 0) : position + _NEAREST_FIELDS + 1]
        self._fields = [other for other in around if other is not self._passage and other.field]
        self._starts = [figure.start for figure in self._passage.figures]
        self._breaks = [0, *(found.end() for found in _SENTENCE_END.finditer(self._text)), len(self._text) + 1]
        self._lists = list(_LIST.finditer(self._text))
        self.is_english = bool(_ENGLISH.search(self._text))

    def close_words(self, figure: Figure) -> str:
        """Within its sentence, with the heading of its table or list, and the name of its field."""
        start, end = self._sentence(figure)
        words = [
            self._text[max(start, figure.start - _CLOSE) : min(end, figure.end + _CLOSE)],
            self._passage.field or "",
        ]
        position = bisect_right(self._lists, figure.start, key=lambda found: found.start())
        if position and figure.start < (block := self._lists[position - 1]).end():
            is_table = self._text.startswith("|", block.start())
            start = block.start() if is_table else max(block.start() - 2 * _CLOSE, 0)
            words.append(
                self._text[start : start + _FAR].partition("\n")[0] if is_table else self._text[start : block.start()]
            )
        return "\n".join(words)

    def whole_of(self, figure: Figure) -> list[Figure]:
        """The 2,240 in "5% of the 2,240 items", if there is one."""
        found = _OF.match(self._text, figure.end)
        return [other for other in self._next_to(figure) if other.start == found.end()] if found else []

    def is_start_or_end(self, figure: Figure) -> bool:
        """Whether it is one of the two in "from 25.0 to 20.5"."""
        return any(found.start() < figure.start < found.end() for found in self._changes_in_sentence(figure))

    def shows_a_change(self, figure: Figure) -> bool:
        return any(self._changes_in_sentence(figure))

    def _changes_in_sentence(self, figure: Figure) -> Iterator[re.Match[str]]:
        return _FROM_TO.finditer(self._text, *self._sentence(figure))

    def sentence(self, figure: Figure) -> str:
        start, end = self._sentence(figure)
        return self._text[start:end]

    def before(self, figure: Figure) -> str:
        return "\n".join(
            [*(other.text[:100] for other in self._fields), self._text[max(figure.start - _FAR, 0) : figure.start]]
        )

    def figures_in_sentence(self, figure: Figure) -> list[Figure]:
        start, end = self._sentence(figure)
        return [other for other in self._next_to(figure) if start <= other.start < end]

    def nearest_figures(self, figure: Figure) -> list[Figure]:
        in_fields = chain.from_iterable(other.figures for other in self._fields)
        return [*self._next_to(figure), *islice(in_fields, _NEAREST_FIGURES)]

    @cached_property
    def list_lengths(self) -> set[int]:
        """An answer may count the entries of its own lists and tables."""
        lists = [[line for line in found[0].splitlines() if line] for found in self._lists]
        return {len(lines) - 2 * lines[0].lstrip().startswith("|") for lines in lists}

    def _next_to(self, figure: Figure) -> list[Figure]:
        position = bisect_left(self._starts, figure.start)
        figures = self._passage.figures[max(position - _NEAREST_FIGURES, 0) : position + _NEAREST_FIGURES]
        return [other for other in figures if other is not figure]

    def _sentence(self, figure: Figure) -> tuple[int, int]:
        position = bisect_right(self._breaks, figure.start)
        return max(self._breaks[position - 1], figure.start - _FAR), min(self._breaks[position], figure.end + _FAR)
