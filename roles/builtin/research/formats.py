"""The text of a document: plain, Markdown, HTML, PDF or Word."""

import codecs
import io
import logging
import re
import unicodedata
import zipfile
from contextlib import suppress
from html.parser import HTMLParser
from typing import Literal
from xml.etree import ElementTree

from planact.core.errors import require
from planact.roles.builtin import encodings

Format = Literal["text", "html", "pdf", "docx"]
BY_SUFFIX: dict[str, Format] = {
    ".txt": "text", ".text": "text", ".md": "text", ".markdown": "text", ".mdx": "text", ".rst": "text",
    ".html": "html", ".htm": "html", ".xhtml": "html", ".pdf": "pdf", ".docx": "docx",
}  # fmt: skip
MAX_BYTES = 100_000_000

_DECLARED = re.compile(rb"""<(?:meta[^>]+charset|\?xml[^>]+encoding)\s*=\s*["']?([\w-]+)""", re.IGNORECASE)
_SUPERSETS = {"iso8859-1": "cp1252", "ascii": "cp1252", "gb2312": "gb18030", "gbk": "gb18030"}  # as browsers do
_CONTROLS = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1f\ud800-\udfff\ufeff]")
_WORD_MARKS = {"br": "\n", "cr": "\n", "tab": "\t", "noBreakHyphen": "-"}
_WORD_UNSEEN = ("pPr", "del", "moveFrom", "Fallback")  # settings, tracked deletions, a text box's second copy

logging.getLogger("pypdf").addHandler(logging.NullHandler())  # or its remarks on each odd file reach the terminal


def text_of(data: bytes, kind: Format, charset: str | None = None) -> str:
    """Raises ValueError with the reason that there is none."""
    if kind == "pdf":
        text = _pdf(data)
    elif kind == "docx":
        text = _docx(data)
    elif kind == "html":
        declared = _DECLARED.search(data[:4096])
        text = _Page.text(_decoded(data, charset or (declared[1].decode() if declared else None)))
    else:
        text = _decoded(data, charset)
    lines = unicodedata.normalize("NFC", _CONTROLS.sub("", text)).splitlines()
    return re.sub(r"\n{3,}", "\n\n", "\n".join(line.rstrip() for line in lines)).strip()


def _decoded(data: bytes, charset: str | None) -> str:
    declared = None
    with suppress(LookupError):
        if charset and b"a".decode(charset, "ignore") and (name := codecs.lookup(charset).name) != "utf-8":
            declared = _SUPERSETS.get(name, name)
    try:
        text = data.decode(encodings.detect([data], declared), errors="replace")
    except ValueError as error:
        raise ValueError(f"{error}; save it as UTF-8") from None
    if text.count("\0") > len(text) / 20 + 1:
        raise ValueError("it is not text")
    return text


def _pdf(data: bytes) -> str:
    pypdf = require("pypdf", "docs", "Reading a PDF")
    try:
        pages = [page.extract_text() for page in pypdf.PdfReader(io.BytesIO(data)).pages]
    except pypdf.errors.FileNotDecryptedError:
        raise ValueError("it needs a password") from None
    except Exception as error:  # a damaged PDF can raise nearly anything
        raise ValueError("it is not a readable PDF") from error
    if not any(page.strip() for page in pages):
        raise ValueError("it has no text layer; a scan needs OCR first")
    return "\n\n".join(f"(page {number})\n{page}" for number, page in enumerate(pages, 1))


def _docx(data: bytes) -> str:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            notes = [name for name in ("word/footnotes.xml", "word/endnotes.xml") if name in archive.namelist()]
            parts = [archive.open(name).read(MAX_BYTES) for name in ("word/document.xml", *notes)]
        return "".join(_word_text(ElementTree.fromstring(part)) for part in parts)
    except Exception as error:  # whatever the zip and XML readers raise
        raise ValueError("it is not a readable Word file") from error


def _word_text(node: ElementTree.Element) -> str:
    tag = node.tag.rpartition("}")[2]  # Word has two sets of namespaces
    if tag == "t":
        return node.text or ""
    if tag in _WORD_MARKS or tag in _WORD_UNSEEN:
        return _WORD_MARKS.get(tag, "")
    inner = [_word_text(child) for child in node]
    if tag == "tr":
        return "\n" + " | ".join(" ".join(cell.split()) for cell in inner if cell)
    return "\n\n" * (tag in ("p", "tbl")) + "".join(inner)


class _Page(HTMLParser):
    _UNSEEN = frozenset({"script", "style", "template", "noscript", "svg"})
    _BLOCKS = frozenset({
        "p", "div", "h1", "h2", "h3", "h4", "h5", "h6", "title", "ul", "ol", "dl", "table", "pre", "blockquote",
        "section", "article", "header", "footer", "nav", "aside", "main", "figure", "hr",
    })  # fmt: skip
    _LINES = frozenset({"br", "li", "tr", "dt", "dd", "option"})

    def __init__(self) -> None:
        super().__init__()
        self._parts = ["\n"]
        self._unseen = 0
        self._preformatted = False

    @classmethod
    def text(cls, html: str) -> str:
        page = cls()
        try:
            page.feed(html)
            page.close()
        except AssertionError as error:  # how the parser rejects a malformed declaration
            raise ValueError("it is not readable HTML") from error
        return "".join(page._parts)

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self._unseen += tag in self._UNSEEN
        self._preformatted |= tag == "pre"
        if tag in self._BLOCKS or tag in self._LINES:
            self._parts.append("\n\n" if tag in self._BLOCKS else "\n")
        elif tag in ("td", "th") and not self._parts[-1].endswith("\n"):
            self._parts.append(" | ")

    def handle_endtag(self, tag: str) -> None:
        self._unseen = max(self._unseen - (tag in self._UNSEEN), 0)
        self._preformatted &= tag != "pre"
        if tag in self._BLOCKS:
            self._parts.append("\n\n")

    def handle_data(self, data: str) -> None:
        if not self._preformatted:
            data = re.sub(r"\s+", " ", data)
            data = data.lstrip() if self._parts[-1][-1].isspace() else data
        if data and not self._unseen:
            self._parts.append(data)
