"""The text of a document: plain, HTML, PDF, Word or PowerPoint. Lists, links and tables come out as Markdown."""

import codecs
import io
import logging
import re
import unicodedata
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from typing import Any, Literal
from urllib.parse import urljoin
from xml.etree import ElementTree

from planact.core.errors import PlanactError, require
from planact.roles.builtin.common.decoding import Decoded, decode

Format = Literal["text", "html", "pdf", "docx", "pptx"]
_PLAIN = (".txt", ".text", ".md", ".markdown", ".mdx", ".rst", ".adoc", ".org", ".tex", ".log", ".csv", ".tsv", ".vtt")
_NAMES: dict[Format, str] = {"html": "HTML page", "pdf": "PDF", "docx": "Word file", "pptx": "PowerPoint file"}
BY_SUFFIX: dict[str, Format] = {".htm": "html", ".xhtml": "html", **{f".{kind}": kind for kind in _NAMES}}
BY_SUFFIX |= dict.fromkeys(_PLAIN, "text")
MAX_BYTES = 100_000_000

_CONTROLS = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1f\ud800-\udfff\ufeff]")
_HYPHENATED = re.compile(r"(?<![\w-])([^\W\d]++)[-‐\xad] ?\n([^\W\dA-Z]\w*)")
_MARKDOWN: dict[str, Any] = {
    "heading_style": "atx", "sup_symbol": "^", "sub_symbol": "~", "strip": ["b", "strong", "i", "em"], "wrap": True,
    "wrap_width": None, "escape_asterisks": False, "escape_underscores": False, "table_infer_header": True,
}  # fmt: skip
_FIELD_TAGS = re.compile(rb"</?(?:\w+:)?fldSimple\b[^<>]*>")
_MARGINS = re.compile(r"word/(?:header|footer)\d*\.xml")

logging.getLogger("pypdf").addHandler(logging.NullHandler())  # or its remarks on each odd file reach the terminal


class _NoText(ValueError):
    """The file is sound, but its text cannot be had."""


def text_of(data: bytes, kind: Format, encoding: str | None = None, url: str = "") -> Decoded:
    """Links are made absolute by `url`. Raises ValueError with the reason that there is no text."""
    text, notice = decode(data, _known(encoding), "replace") if kind in ("text", "html") else ("", None)
    try:
        if kind == "html":
            text = _markdown(text, url)
        elif kind != "text":
            text = "\n\n".join({"pdf": _pdf, "docx": _word, "pptx": _slides}[kind](io.BytesIO(data)))
    except (PlanactError, _NoText):
        raise
    except Exception as error:  # a damaged file can raise nearly anything
        raise ValueError(f"it is not a readable {_NAMES[kind]}") from error
    lines = unicodedata.normalize("NFC", _CONTROLS.sub("", text)).splitlines()
    return Decoded(re.sub(r"\n{3,}", "\n\n", "\n".join(line.rstrip() for line in lines)).strip(), notice)


def _known(encoding: str | None) -> str | None:
    """A server may name any charset. Browsers read some as the larger ones that people mean by them."""
    with suppress(LookupError):
        if encoding and b"a".decode(encoding, "ignore") and (name := codecs.lookup(encoding).name) != "utf-8":
            return {"iso8859-1": "cp1252", "ascii": "cp1252", "gb2312": "gb18030", "gbk": "gb18030"}.get(name, name)
    return None


def _markdown(html: str, url: str = "") -> str:
    from bs4 import BeautifulSoup
    from markdownify import MarkdownConverter

    with warnings.catch_warnings(action="ignore"):  # that it looks like XML, or like a URL
        page: Any = BeautifulSoup(html, "lxml")
    for unseen in page("template") + page("noscript") + page("svg") + page.select("[src^='data:']"):
        unseen.extract()
    for control in page(("option", "button")):  # or 10 and 20 would read as 1020
        control.append(" ")
    for link in page("a", href=True):
        with suppress(ValueError):
            link["href"] = urljoin(url, link["href"])
    for row in page("tr"):  # Markdown has no cell that spans rows, and without it the cells below would shift left
        for position, cell in enumerate(row(("td", "th"), recursive=False)):
            if str(cell.get("rowspan")).isdecimal() and int(cell["rowspan"]) > 1 and (below := row.find_next_sibling()):
                (again := copy(cell))["rowspan"] = str(int(cell["rowspan"]) - 1)
                cells = below(("td", "th"), recursive=False)
                cells[position].insert_before(again) if cells[position:] else below.append(again)
    try:
        return MarkdownConverter(**_MARKDOWN).convert_soup(page)
    except RecursionError:  # hundreds of tags that were never closed
        return str(page.get_text("\n"))


def _pdf(file: io.BytesIO) -> Iterator[str]:
    reader = require("pypdf", "docs", "Reading a PDF").PdfReader(file)
    if reader.is_encrypted and not reader.decrypt(""):
        raise _NoText("it needs a password")
    pages = [page.extract_text() for page in reader.pages]
    fields = [f"{name}: {field['/V']}" for name, field in (reader.get_fields() or {}).items() if field.get("/V")]
    if not fields and not any(page.strip() for page in pages):
        raise _NoText("it has no text layer; a scan needs OCR first")
    text = "\n\n".join(f"(page {number})\n{page}" for number, page in enumerate(pages, 1))
    compounds = set(re.findall(r"\b\w++-\w+", text.lower()))  # these have their hyphen in mid-line too
    yield _HYPHENATED.sub(lambda cut: cut[1] + "-" * (f"{cut[1]}-{cut[2]}".lower() in compounds) + cut[2], text)
    yield "\n".join(["(form fields)", *fields]) if fields else ""


def _word(file: io.BytesIO) -> Iterator[str]:
    import mammoth  # type: ignore[import-untyped]

    with zipfile.ZipFile(file) as archive, zipfile.ZipFile(plain := io.BytesIO(), "w") as copied:
        parts = [part for part in archive.infolist() if part.filename.endswith((".xml", ".rels"))]
        if sum(part.file_size for part in parts) > MAX_BYTES:
            raise _NoText(f"its text is over {MAX_BYTES // 10**6} MB")
        margins = [ElementTree.fromstring(archive.read(part)) for part in parts if _MARGINS.match(part.filename)]
        for part in parts:  # mammoth would drop a field with its text, such as a merged amount
            copied.writestr(part.filename, _FIELD_TAGS.sub(b"", archive.read(part)))
    yield _markdown(mammoth.convert_to_html(plain, convert_image=lambda image: []).value)
    paragraphs = (paragraph for margin in margins for paragraph in margin.iterfind(".//{*}p"))  # mammoth skips these
    yield from dict.fromkeys("".join(run.text or " " for run in each.iterfind(".//{*}t")) for each in paragraphs)


def _slides(file: io.BytesIO) -> Iterator[str]:
    for number, slide in enumerate(require("pptx", "docs", "Reading slides").Presentation(file).slides, 1):
        for run in slide.element.xpath(".//a:r[a:rPr/@baseline > 0]"):  # or 120² would read as 1202
            run.text = f"^{run.text}^"
        notes = slide.notes_slide.notes_text_frame if slide.has_notes_slide else None
        spoken = [f"Notes: {notes.text}"] if notes and notes.text else []
        yield "\n".join([f"(slide {number})", *_shape_texts(slide.shapes), *spoken])


def _shape_texts(shapes: Any) -> Iterator[str]:
    for shape in shapes:
        yield from _shape_texts(getattr(shape, "shapes", ()))
        if shape.has_text_frame:
            yield shape.text_frame.text
        elif getattr(shape, "has_table", False):
            yield from (" | ".join(cell.text for cell in row.cells) for row in shape.table.rows)
        elif getattr(shape, "has_chart", False):
            for plot, series in ((each, series) for each in shape.chart.plots for series in each.series):
                points = zip(plot.categories, series.values, strict=False)
                yield f"(chart) {series.name}: {'; '.join(f'{label} {value}' for label, value in points)}"
