"""A document in parts that each fit a number of tokens. The library semantic-text-splitter chooses where to cut.

It prefers the start of a page, then a heading, a paragraph, a line, a sentence and a word. The same text and size
always give the same parts. A part can be made again from its `start` and `end` alone, whatever the library's version.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from planact.core.documents.document import SCAN, Document
from planact.core.llm.tokens import estimate_tokens

LEAST_TOKENS = 100
_HEADER_SHARE = 0.2  # of a part: a table's header that is longer is not repeated
_HEADING_TOKENS = 60
_HEADING = re.compile(r"#{1,6} ")
_MARKDOWN = "#*_`~[]()<>|\\&$^=+-:'\"{}"
_WITHOUT_MARKDOWN = str.maketrans(dict.fromkeys(_MARKDOWN, ","))
_WITHOUT_SENTENCES = str.maketrans(dict.fromkeys(_MARKDOWN + ".!?", ",") | dict.fromkeys("。！？", "，"))
_SCAN_WORDS = SCAN.strip("(.)")  # which the outline has too
_TABLE_HEADER = re.compile(r"^\|.*\|\n\|(?: ?:?-+:? ?\|)+\n", re.MULTILINE)
_END_OF_TABLE = re.compile(r"\n\n(?!\(page \d+\)\n\|)|\Z")


@dataclass(frozen=True)
class Part:
    number: int
    """From 1."""
    start: int
    end: int
    """The parts' `document.text[start:end]` add up to exactly the whole text."""
    lead: str
    """What a reader of this part alone would miss: the page, and the header of the table, in which it starts."""
    body: str
    pages: range
    """The numbers of the pages that it is on. It is empty if the document has none."""
    scans: tuple[int, ...]
    """Those of its pages that are pictures."""

    @property
    def text(self) -> str:
        return self.lead + self.body.lstrip("\n") if self.lead else self.body


def split(document: Document, tokens: int, *, scan_tokens: int = 0) -> list[Part]:
    """Parts whose `text` fits `tokens`, by `estimate_tokens`. It blocks for about a tenth of a second a megabyte.

    Each scanned page counts for `scan_tokens` more, so that a part has room for pictures of its scans.
    """
    if tokens < LEAST_TOKENS:
        raise ValueError(f"A part needs room for at least {LEAST_TOKENS} tokens, not {tokens}.")
    cutter = _Cutter(document, tokens, scan_tokens)
    starts = cutter.starts()
    spans = zip(starts, [*starts[1:], len(document.text)], strict=True)
    return [cutter.part(number, start, end) for number, (start, end) in enumerate(spans, 1)]


class _Table(NamedTuple):
    start: int
    """Of the rows under its header."""
    end: int
    header: str


class _Cutter:
    def __init__(self, document: Document, tokens: int, scan_tokens: int) -> None:
        self._document = document
        self._tokens = tokens
        self._scan_tokens = scan_tokens
        self._tables = [table for table in _tables(document) if estimate_tokens(table.header) <= _HEADER_SHARE * tokens]

    def starts(self) -> list[int]:
        text = self._document.text
        if self._size(text) <= self._tokens:
            return [0]
        from semantic_text_splitter import MarkdownSplitter

        label = self._label(len(self._document.page_starts))
        longest_header = max((estimate_tokens(table.header) for table in self._tables), default=0)
        room = self._tokens - estimate_tokens(label) - longest_header
        # The library makes a chunk of a heading alone if its section is too long, so room is left to join the two.
        chunk_room = room - min(_HEADING_TOKENS, room // 5)
        # A picture that is larger than a part still gets a part.
        self._scan_tokens = max(min(self._scan_tokens, chunk_room - 2 * estimate_tokens(SCAN)), 0)
        splitter = MarkdownSplitter.from_callback(self._size, chunk_room, trim=False)
        starts, used = list[int](), room
        for start, chunk in reversed(splitter.chunk_indices(self._outline(chunk_room))):
            size = self._size(chunk)
            if used + size <= room:
                starts[-1] = start
                used += size
            else:
                starts.append(start)
                used = size
        return starts[::-1]

    def part(self, number: int, start: int, end: int) -> Part:
        document = self._document
        body = document.text[start:end]
        first = start + len(body) - len(body.lstrip("\n"))
        pages = document.pages_between(first, start + len(body.rstrip()))
        lead = self._label(pages[0]) if pages and document.page_starts[pages[0] - 1] != first else ""
        position = bisect_right(self._tables, first, key=lambda table: table.start)
        if position and first < self._tables[position - 1].end:
            lead += self._tables[position - 1].header
        return Part(number, start, end, lead, body, pages, tuple(page for page in document.scans if page in pages))

    def _size(self, text: str) -> int:
        return estimate_tokens(text) + (self._scan_tokens and self._scan_tokens * text.count(_SCAN_WORDS))

    def _label(self, page: int) -> str:
        return f"({self._document.page_word} {page}, continued)\n" if page else ""

    def _outline(self, room: int) -> str:
        """What the library is given in place of the text. It has the same length and size, so no offset moves.

        Pages become headings. Other Markdown becomes commas, as do the ends of sentences in any line that fits, or
        the library would cut a table's row at a quotation mark or a full stop.
        """
        lines = []
        for line in self._document.text.split("\n"):
            mark = heading[0] if (heading := _HEADING.match(line)) else ""
            fits = len(line) < room / 4 or estimate_tokens(line) < room
            lines.append(mark + line[len(mark) :].translate(_WITHOUT_SENTENCES if fits else _WITHOUT_MARKDOWN))
        text, starts = "\n".join(lines), self._document.page_starts
        pages = (text[start + len("# ") : end] for start, end in pairwise([*starts, len(text)]))
        return "".join(f"# {page}" for page in pages) or text


def _tables(document: Document) -> Iterator[_Table]:
    text = document.text
    if document.header:
        yield _Table(text.find(document.header) + len(document.header), len(text), document.header + "\n")
        return
    end = 0
    for header in _TABLE_HEADER.finditer(text):
        if end < header.end() and (found := _END_OF_TABLE.search(text, header.end() - 1)):
            end = found.start()
        yield _Table(header.end(), end, header[0])
