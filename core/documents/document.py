"""A document's text, and the page that each place in it is on."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

MAX_BYTES = 100_000_000
"""Of a file that is read from a path, and of the XML that an Office file unpacks to."""

SCAN = "(This page is a picture, whose text cannot be read here.)"
"""Stands in the text of a scanned page, so that no reader takes the page for an empty one."""

_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1f\xad\ud800-\udfff\ufeff]")


@dataclass(frozen=True)
class Document:
    text: str
    """If the document has pages, each begins with a line such as `(page 3)`."""
    page_starts: tuple[int, ...] = ()
    """Where in the text each page begins. It is empty for a format without pages, such as HTML."""
    page_word: str = "page"
    """Or "slide"."""
    scans: tuple[int, ...] = ()
    """The numbers of the pages that are pictures. `reading.page_picture` gives each as an image."""
    notice: str | None = None
    """Why the text may differ from what the author saw, for the user and the model."""
    header: str = ""
    """The line that names the columns of a CSV or TSV file."""

    @classmethod
    def of_pages(cls, pages: Iterable[str], *, word: str = "page", scans: Iterable[int] = ()) -> Self:
        texts, starts, length = [], [], 0
        for number, page in enumerate(pages, 1):
            text = f"({word} {number})\n{tidy(page)}".rstrip()
            texts.append(text)
            starts.append(length)
            length += len(text) + len("\n\n")
        return cls("\n\n".join(texts), tuple(starts), word, tuple(scans))

    @property
    def is_all_scans(self) -> bool:
        return bool(self.scans) and len(self.scans) == len(self.page_starts)

    def page_at(self, offset: int) -> int | None:
        """The number of the page, from 1, that `text[offset]` is on. None if the document has no pages."""
        return bisect_right(self.page_starts, offset) or None

    def pages_between(self, start: int, end: int) -> range:
        """The numbers of the pages that `text[start:end]` is on."""
        first, last = self.page_at(start), self.page_at(max(end - 1, start))
        return range(first, last + 1) if first and last else range(0)


def plain(text: str) -> str:
    """The text with one kind of line end, composed accents and nothing invisible. Its spacing is kept."""
    visible = _INVISIBLE.sub("", text.replace("\r\n", "\n").replace("\r", "\n"))
    return unicodedata.normalize("NFC", visible)


def tidy(text: str) -> str:
    """For text that was converted from another format, whose blank lines and trailing spaces mean nothing."""
    lines = (line.rstrip() for line in plain(text).splitlines())
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip("\n")
