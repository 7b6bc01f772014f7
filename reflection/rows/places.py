"""Finding a value in its item's text. Case, spaces, punctuation and accents make no difference, nor do the spellings
of numbers and dates."""

import re
import unicodedata
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date
from functools import cached_property
from itertools import accumulate

from planact.core.data.files import File, is_reference
from planact.core.data.json import Json
from planact.core.documents.document import Document
from planact.core.tables.marks import Place
from planact.reflection.tracing.spellings import NUMBER, dates_in, readings_of, spelled_out

Span = tuple[int, int]

_WORD = re.compile(r"\d+|[^\W\d_]+")
_NUMBER = re.compile(NUMBER)
_PLAIN_NUMBER = re.compile(r"\d{1,30}(?:\.\d{1,20})?")
_AMOUNT = re.compile(rf"[-+−(]?(?:[A-Z]{{0,3}}[$€£¥₹]?) ?-?({NUMBER}) ?(?:[$€£¥₹%)]|[A-Z]{{3}})?")
_ISO_DAY = re.compile(r"(\d{4}-\d\d-\d\d)(?:[T ][\d:.]+(?:Z|[-+][\d:]+)?)?")
_NO_AMOUNTS = re.compile(r"\b\d\d?:\d\d(?::\d\d)?|^\((?:page|slide) \d+\)$", re.MULTILINE)
_OMISSION = re.compile(r"\s*\[?(?:…|\.\.\.)\]?\s*")
_UNSPACED = 0x0E00  # from Thai on, scripts may put no spaces between their words
_CONTEXT = 60
_MOST_MATCHES = 50
_LETTERS_FOR_A_SLIP = 12
_MOST_SLIPS = 3


class ItemText:
    """One text of an item: a file's, or the item's own. What a search needs is prepared once."""

    def __init__(self, document: Document, file: str | None = None) -> None:
        self._document, self._text, self._file = document, document.text, file

    def place_of(self, value: Json, field: str = "") -> Place | None:
        """Of several, the one that follows the field's name, as an amount follows "Total"."""
        if not (spans := self._spans_of(value)):
            return None
        names = [word for word in _WORD.findall(field.casefold()) if len(word) > 2]

        def distance_from_name(span: Span) -> int:
            before = self._text[max(span[0] - _CONTEXT, 0) : span[0]].casefold()
            return min((len(before) - before.rfind(name) for name in names if name in before), default=_CONTEXT + 1)

        start, end = min(spans[:_MOST_MATCHES], key=distance_from_name)
        return Place(
            file=self._file,
            page=self._document.page_at(start),
            before=self._words_between(max(start - _CONTEXT, 0), start).lstrip(),
            text=" ".join(self._text[start:end].split()),
            after=self._words_between(end, end + _CONTEXT, is_after=True).rstrip(),
        )

    def _spans_of(self, value: Json) -> Sequence[Span]:
        if not isinstance(value, str):
            return self._numbers.get(_key(value), ()) if abs(value) < 1e30 else ()
        value = value.strip()
        if days := _days_in(value):
            return [span for day in days for span in self._dates.get(day, ())]
        if amount := _AMOUNT.fullmatch(value):
            spans = [span for each in readings_of(amount[1]) for span in self._numbers.get(_key(each.value), ())]
            # Without its decimal mark, 60.30 would be found in 6,030. A code such as "AB 1234" is no amount at all.
            is_code = bool(re.match(r"[A-Z]{1,3} ?-?\d+\Z|0\d", value))
            if not is_code and (spans or not re.fullmatch(r"\d{5,}|[\d ]+", value)):
                return spans
        parts = [part for part in map(_folded, _OMISSION.split(value)) if part]
        found = [self._matches(part) or self._with_slips(part) for part in parts]
        return found[0] if found and all(found) else ()

    def _matches(self, wanted: str) -> list[Span]:
        """Whole words only, so that "Ann" is not found in "planned"."""
        spans, position = list[Span](), self._letters.find(wanted)
        while position >= 0 and len(spans) < _MOST_MATCHES:
            if self._is_edge(position) and self._is_edge(position + len(wanted)):
                spans.append(self._span(position, position + len(wanted)))
            position = self._letters.find(wanted, position + 1)
        return spans

    def _with_slips(self, wanted: str) -> list[Span]:
        """A scanner misreads a letter here and there, and a model puts it right. No digit may differ."""
        slips = min(len(wanted) // _LETTERS_FOR_A_SLIP, _MOST_SLIPS)
        size = len(wanted) // (slips + 1)
        for offset in range(0, size * (slips + 1), size) if slips else ():  # one of these pieces has no slip
            for found, _ in zip(
                re.finditer(re.escape(wanted[offset : offset + size]), self._letters), range(20), strict=False
            ):
                start, rest = found.start(), wanted[offset:]
                before = _aligned(
                    wanted[:offset][::-1], self._letters[max(start - offset - slips, 0) : start][::-1], slips
                )
                after = before and _aligned(rest, self._letters[start : start + len(rest) + slips], slips - before[1])
                if before and after:
                    return [self._span(start - before[0], start + after[0])]
        return []

    def _is_edge(self, position: int) -> bool:
        is_unspaced = any(ord(letter) >= _UNSPACED for letter in self._letters[max(position - 1, 0) : position + 1])
        return is_unspaced or self._offsets[bisect_right(self._offsets, position) - 1] == position

    def _span(self, start: int, end: int) -> Span:
        """From positions in `_letters` to positions in the text."""
        first, last = (bisect_right(self._offsets, position) - 1 for position in (start, end - 1))
        one, other = self._words[first], self._words[last]
        return min(one.start() + start - self._offsets[first], one.end()), min(
            other.start() + end - self._offsets[last], other.end()
        )

    def _words_between(self, start: int, end: int, *, is_after: bool = False) -> str:
        """On one line, without the word that is cut at the far end."""
        words = re.sub(r"\s+", " ", self._text[start:end])
        if is_after:
            return words.rpartition(" ")[0] or words if end < len(self._text) else words
        return words.partition(" ")[2] or words if start else words

    @cached_property
    def _words(self) -> list[re.Match[str]]:
        return list(_WORD.finditer(self._text))

    @cached_property
    def _folded_words(self) -> list[str]:
        return [word[0].lower() if word[0].isascii() else _folded(word[0]) for word in self._words]

    @cached_property
    def _letters(self) -> str:
        return "".join(self._folded_words)

    @cached_property
    def _offsets(self) -> list[int]:
        """Where each word begins in `_letters`, and where the last one ends."""
        return [0, *accumulate(map(len, self._folded_words))]

    @cached_property
    def _dates(self) -> dict[date, list[Span]]:
        dates = defaultdict(list)
        for start, end, readings in dates_in(self._text, any_language=True):
            for day in readings:
                dates[day].append((start, end))
        for found in re.finditer(r"(?<!\d)\d{8}(?!\d)", self._text):
            digits = found[0]
            for day in _days_in(f"{digits[:4]}-{digits[4:6]}-{digits[6:]}") or _days_in(
                f"{digits[:2]}/{digits[2:4]}/{digits[4:]}"
            ):
                dates[day].append(found.span())
        return dates

    @cached_property
    def _numbers(self) -> dict[float, list[Span]]:
        """The parts of a time or a date are no amounts, but for a year."""
        blanked = [found.span() for found in _NO_AMOUNTS.finditer(self._text)]
        blanked += [written[:2] for written in dates_in(self._text)]
        inside = {position for start, end in blanked for position in range(start, end)}
        numbers = defaultdict(list)
        for value, (start, end) in self._written_numbers():
            if start not in inside or end - start == 4:
                numbers[_key(value)].append((start, end))
                if self._text[end : end + 2].lstrip().startswith("%"):
                    numbers[_key(value / 100)].append((start, end))
        return numbers

    def _written_numbers(self) -> Iterator[tuple[float, Span]]:
        for found in _NUMBER.finditer(self._text):
            yield from ((reading.value, found.span()) for reading in readings_of(found[0]))
            before = self._text[max(found.start() - 2, 0) : found.start()]
            if found[0].isdecimal() and before.endswith(".") and not before[0].isalnum():  # as in ".75"
                yield float(f".{found[0]}"), (found.start() - 1, found.end())
            if " " in found[0]:  # "2 100.00" may be a quantity and a price
                parts = _PLAIN_NUMBER.finditer(self._text, *found.span())
                yield from ((float(part[0]), part.span()) for part in parts)
        yield from spelled_out(self._text)


def text_of_values(value: Json) -> ItemText:
    """An item's own values, with a line for each."""
    return ItemText(Document("\n".join(_lines(value, ""))))


def _lines(value: Json, name: str) -> Iterator[str]:
    if is_reference(value):
        yield File.from_reference(value).label
    elif isinstance(value, dict):
        for field, entry in value.items():
            yield from _lines(entry, field)
    elif isinstance(value, list):
        for entry in value:
            yield from _lines(entry, name)
    elif value is not None:
        yield f"{name}: {value}" if name else str(value)


def _key(number: float) -> float:
    return round(abs(number), 9)


def _days_in(value: str) -> Sequence[date]:
    """If the whole of a value is a date: how it can be read."""
    if iso := _ISO_DAY.fullmatch(value):
        with suppress(ValueError):
            return [date.fromisoformat(iso[1])]
    written = next(dates_in(value, any_language=True), None) if len(value) < 40 else None
    return written.readings if written and (written.start, written.end) == (0, len(value)) else ()


def _folded(text: str) -> str:
    return "".join(letter for letter in unicodedata.normalize("NFKD", text.casefold()) if letter.isalnum())


def _aligned(wanted: str, text: str, slips: int) -> tuple[int, int] | None:
    """How much of the start of `text` spells `wanted`, and with how many slips. None if it takes more than `slips`.

    A slip is one letter that is another, missing or added. Two together could be a word such as "no" or "un".
    """
    same = next((n for n, pair in enumerate(zip(wanted, text, strict=False)) if pair[0] != pair[1]), None)
    same = min(len(wanted), len(text)) if same is None else same
    if same == len(wanted):
        return same, 0
    for ours, theirs in ((1, 1), (1, 0), (0, 1)) if slips else ():
        skipped = wanted[same : same + ours] + text[same : same + theirs]
        rest, others = wanted[same + ours :], text[same + theirs :]
        is_allowed = not skipped.isdecimal() and others.startswith(rest[:2]) and len(skipped) == ours + theirs
        if is_allowed and (found := _aligned(rest, others, slips - 1)):
            return same + theirs + found[0], found[1] + 1
    return None
