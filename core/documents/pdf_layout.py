"""The words of a PDF's page as lines of text, arranged as they look.

A PDF has no lines or tables, only words at places, and report generators draw them in any order. So words that stand
close together become phrases, phrases at one height become a line, and spaces keep each phrase under those above it.
That is why an empty cell stays empty. Columns of prose are the exception: they are read one after the other.
"""

import heapq
import re
import statistics
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

# Distances are measured in the height of the text.
_WIDEST_SPACE = 0.65
_WIDEST_CELL = 30
_WIDEST_WRAPPED_CELL = 12  # a line of a cell that stands alone on the page's line
_WIDEST_FIGURE = 6
_PARAGRAPH_GAP = 0.6
_CELL_GAP = 2  # characters
_LEAST_PROSE_LINES = 3
_LEAST_PROSE_WIDTH = 7
_LINES_LOOKED_AT = 200
_THOUSANDS = re.compile(r"-?\d{1,3} \d{3}(?:,\d\d)?")
_FIGURE = re.compile(r"\W{0,3}\d[\d\W]*")


@dataclass(slots=True)
class Phrase:
    """A word at first. Its box is in points, with `top` less than `bottom`."""

    text: str
    left: float
    top: float
    right: float
    bottom: float
    before: str = " "
    """What the PDF has between the previous word and this one: a space, or nothing."""
    stands_apart: bool = False
    """Whether that space was only inferred from a gap, on a page whose other spaces are typed."""

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def width(self) -> float:
        return self.right - self.left

    def is_level_with(self, other: "Phrase") -> bool:
        shared = min(self.bottom, other.bottom) - max(self.top, other.top)
        return shared >= 0.5 * min(self.height, other.height)


def arrange(words: Sequence[Phrase]) -> str:
    """`words` are in the order in which they were drawn, and all run in one direction."""
    return "\n".join(map(_set_out, _columns(_phrases(words))))


def is_right_to_left(text: str) -> bool:
    return not text.isascii() and any(unicodedata.bidirectional(letter) in ("R", "AL") for letter in text)


def _phrases(words: Sequence[Phrase]) -> list[Phrase]:
    phrases: list[Phrase] = []
    for word in words:
        if phrases and _continues(phrases[-1], word):
            last = phrases[-1]
            last.text += _joint(last, word) + word.text
            last.left = min(last.left, word.left)
            last.right = max(last.right, word.right)
        else:
            phrases.append(word)
    return phrases


def _continues(phrase: Phrase, word: Phrase) -> bool:
    if not phrase.is_level_with(word) or word.height > 2 * phrase.height:
        return False
    height = max(phrase.height, word.height) or 1
    gap = (word.left - phrase.right) / height
    if gap < -0.4:
        return is_right_to_left(phrase.text + word.text) and (phrase.left - word.right) / height < _WIDEST_SPACE
    if word.stands_apart and gap > 0.1:  # in a tight table, cells are no farther apart than words
        last = phrase.text.rpartition(" ")[2]
        if _may_be_a_cell(last) and _may_be_a_cell(word.text) and not _THOUSANDS.fullmatch(f"{last} {word.text}"):
            return False
    return gap < _WIDEST_SPACE


def _may_be_a_cell(word: str) -> bool:
    return (len(word) > 1 and word[0].isupper()) or bool(_FIGURE.fullmatch(word))


def _joint(phrase: Phrase, word: Phrase) -> str:
    """A raised figure is marked, or 120² would read as 1202."""
    is_raised = word.height < 0.85 * phrase.height and phrase.bottom - word.bottom > 0.2 * phrase.height
    if is_raised and phrase.text[-1].isdigit() and (word.text[0].isdigit() or word.text[0] in "-−"):
        return "^"
    return word.before


def _columns(phrases: list[Phrase]) -> Iterator[list[Phrase]]:
    """The phrases, cut wherever the drawing goes up from the foot of a column of prose to the head of the next."""
    start = 0
    for position in range(1, len(phrases)):
        previous, head = phrases[position - 1], phrases[position]
        if head.bottom > previous.top - previous.height or head.left < previous.right:
            continue
        earlier = phrases[max(start, position - _LINES_LOOKED_AT) : position]
        beside = [phrase for phrase in earlier if phrase.bottom > head.top and phrase.right <= head.left]
        if _are_columns_of_prose(beside, phrases[position : position + _LINES_LOOKED_AT]):
            yield phrases[start:position]
            start = position
    yield phrases[start:]


def _are_columns_of_prose(column: list[Phrase], later: list[Phrase]) -> bool:
    """Lines of prose fill their column and begin in mid-sentence. The cells of a table's column seldom do both."""
    widest = max(column, key=lambda phrase: phrase.width, default=None)
    if widest is None or widest.width < _LEAST_PROSE_WIDTH * widest.height:
        return False
    full = [phrase for phrase in column if phrase.width > 0.75 * widest.width]
    fills_column = sum(phrase.width for phrase in full) > 0.5 * sum(phrase.width for phrase in column)
    if len(full) < _LEAST_PROSE_LINES or not fills_column or not _begin_in_mid_sentence(full):
        return False
    opposite = [phrase for phrase in later if phrase.left >= widest.right and phrase.width > 0.75 * widest.width]
    return len(opposite) > 1 and _begin_in_mid_sentence(opposite)


def _begin_in_mid_sentence(lines: list[Phrase]) -> bool:
    return sum(line.text[0].isalpha() and not line.text[0].isupper() for line in lines) >= len(lines) / 3


def _lines(phrases: list[Phrase]) -> list[list[Phrase]]:
    """From the top down, each from left to right."""
    lines: list[list[Phrase]] = []
    smallest = None  # of the last line: a watermark or a large initial is level with several lines
    for phrase in sorted(phrases, key=lambda phrase: phrase.top + phrase.bottom):
        if smallest and phrase.is_level_with(smallest):
            lines[-1].append(phrase)
            smallest = min(smallest, phrase, key=lambda each: each.height)
        else:
            lines.append([phrase])
            smallest = phrase
    return [_merged(sorted(line, key=lambda phrase: phrase.left)) for line in lines]


def _merged(line: list[Phrase]) -> list[Phrase]:
    """Phrases that touch become one, and text that was drawn twice to look bold is read once."""
    merged = line[:1]
    for phrase in line[1:]:
        last = merged[-1]
        if phrase.text == last.text and phrase.left - last.left < 0.1 * last.height:
            continue
        gap = (phrase.left - last.right) / (last.height or 1)
        if -0.1 < gap < 0.3 and not (_may_be_a_cell(last.text) and _may_be_a_cell(phrase.text)):
            last.text += " " + phrase.text
            last.right = phrase.right
        else:
            merged.append(phrase)
    return merged


def _with_justified_lines_whole(lines: list[list[Phrase]]) -> list[list[Phrase]]:
    """A justified line may have gaps as wide as a table's. But they are all alike, and it ends where whole lines do."""
    margins = {round(line[0].right) + near for line in lines if len(line) == 1 for near in (-1, 0, 1)}
    for line in lines:
        if len(line) < 3 or round(line[-1].right) not in margins:
            continue
        gaps = [after.left - before.right for before, after in pairwise(line)]
        words = sum(len(phrase.text) > 1 and phrase.text[0].islower() for phrase in line)
        if max(gaps) - min(gaps) < 0.2 * line[0].height and words > len(line) / 2:
            text = " ".join(phrase.text for phrase in line)
            line[:] = [Phrase(text, line[0].left, line[0].top, line[-1].right, line[0].bottom)]
    return lines


def _set_out(phrases: list[Phrase]) -> str:
    """Whatever is wholly to the right of a phrase on the page is so in the text too, with no more spaces than that."""
    lines = _with_justified_lines_whole(_lines(phrases))
    _align_figures(lines)
    first_row = next((number for number, line in enumerate(lines) if len(line) > 1), len(lines))
    texts = [line[0].text if number < first_row else "" for number, line in enumerate(lines)]
    cells = [(phrase, number) for number in range(first_row, len(lines)) for phrase in lines[number]]
    ends: list[tuple[float, int]] = []  # where each cell that was set ends, on the page and in the text
    margin = 0
    for phrase, number in sorted(cells, key=lambda cell: cell[0].left):
        while ends and ends[0][0] <= phrase.left:
            margin = max(margin, heapq.heappop(ends)[1] + _CELL_GAP)
        line = texts[number] + " " * _CELL_GAP if texts[number] else ""
        texts[number] = line.ljust(margin) + phrase.text
        widest = _WIDEST_CELL if len(lines[number]) > 1 else _WIDEST_WRAPPED_CELL
        if phrase.width < widest * phrase.height:  # a line of prose moves nothing
            heapq.heappush(ends, (phrase.right, len(texts[number])))
    return "\n".join(_with_blank_lines(lines, texts))


def _align_figures(lines: list[list[Phrase]]) -> None:
    """Figures that end at one edge are a column. So that they stay one, each is moved to where the widest starts."""
    columns: defaultdict[int, list[tuple[Phrase, Phrase]]] = defaultdict(list)
    for line in lines:
        for neighbour, phrase in pairwise(line):
            if _FIGURE.fullmatch(phrase.text) and phrase.width < _WIDEST_FIGURE * phrase.height:
                edge = round(phrase.right)
                edge = next((near for near in (edge - 1, edge + 1) if near in columns), edge)
                columns[edge].append((neighbour, phrase))
    for column in columns.values():
        left = min(figure.left for _, figure in column)
        for neighbour, figure in column:
            figure.left = min(figure.left, max(left, neighbour.right))


def _with_blank_lines(lines: list[list[Phrase]], texts: list[str]) -> Iterator[str]:
    """A blank line stands for a gap that is clearly wider than the page's usual one."""
    gaps = [(below[0].top - above[0].bottom) / (below[0].height or 1) for above, below in pairwise(lines)]
    usual = min(statistics.median_low(gaps), 1) if gaps else 0
    for text, gap in zip(texts, [0, *gaps], strict=False):
        if gap > max(usual, 0) + _PARAGRAPH_GAP:
            yield ""
        yield text
