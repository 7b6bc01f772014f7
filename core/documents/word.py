"""A Word file's text and pages. What Word shows and the converter would drop is first rewritten as ordinary text."""

import io
import re
import zipfile
from collections.abc import Iterator
from typing import Any

from lxml import etree  # type: ignore[import-untyped]

from planact.core.documents import symbols
from planact.core.documents.document import MAX_BYTES, Document, tidy
from planact.core.documents.office import PAGE_BREAK, office_text
from planact.core.errors import Unreadable

_BODY = re.compile(r"word/document\d*\.xml")
_NOTES = re.compile(r"word/(?:foot|end)notes\.xml")
_OFF = ("0", "false", "off")
_RAISED_OR_LOWERED = {"superscript": "^", "subscript": "~"}

_Element = Any


def read_word(data: bytes) -> Document:
    with zipfile.ZipFile(io.BytesIO(data)) as archive, zipfile.ZipFile(copy := io.BytesIO(), "w") as rewritten:
        parts = [part for part in archive.infolist() if part.filename.endswith((".xml", ".rels"))]
        if sum(part.file_size for part in parts) > MAX_BYTES:
            raise Unreadable(f"its text is over {MAX_BYTES // 10**6} MB; split it")
        for part in parts:
            content = archive.read(part)
            if _BODY.fullmatch(part.filename):
                content = etree.tostring(_whole_body(_parsed(content), archive))
            elif _NOTES.fullmatch(part.filename):
                content = etree.tostring(_as_shown(_parsed(content)))
            rewritten.writestr(part.filename, content)
        has_pictures = any(name.startswith("word/media/") for name in archive.namelist())
        counts = [tree.findtext("{*}Pages") for tree in _parts(archive, r"docProps/app\.xml")]
    pages = office_text(copy.getvalue()).split(PAGE_BREAK)
    text = tidy("".join(pages))
    if has_pictures and not re.sub(r"\(picture: [^\n]*\)|\s", "", text):
        raise Unreadable("it holds only pictures; save it as a PDF, whose pages a model can look at")
    # Pages depend on the program that lays the text out. They are given if they add up to the count that it saved.
    if text and len(pages) > 1 and counts == [str(len(pages))]:
        return Document.of_pages(pages)
    return Document(text)


def _parsed(content: bytes) -> _Element:
    return etree.fromstring(content, etree.XMLParser(resolve_entities=False))


def _parts(archive: zipfile.ZipFile, pattern: str) -> Iterator[_Element]:
    return (_parsed(archive.read(name)) for name in sorted(archive.namelist()) if re.fullmatch(pattern, name))


def _whole_body(document: _Element, archive: zipfile.ZipFile) -> _Element:
    """With its comments, its page breaks, and the headers and footers, where an invoice has its sender and account."""
    body = document.find("{*}body")
    _mark_pages(body)
    comments = {_attribute(each, "id"): each for tree in _parts(archive, r"word/comments\.xml") for each in tree}
    for reference in list(body.iter("{*}commentReference")):
        if (comment := comments.get(_attribute(reference, "id"))) is not None:
            words = " ".join(map(_words_in, comment.iter("{*}p")))
            _replace(reference, f" (comment: {words})")
    body[:0] = _margins(archive, "header")
    body.extend(_margins(archive, "footer"))
    return _as_shown(document)


def _margins(archive: zipfile.ZipFile, kind: str) -> list[_Element]:
    """The paragraphs and tables of all the headers, or all the footers, without repeats."""
    blocks = {_words_in(block): block for tree in _parts(archive, rf"word/{kind}\d*\.xml") for block in tree}
    blocks.pop("", None)
    for block in blocks.values():
        etree.strip_tags(block, "{*}hyperlink")  # in the body, its id would name another link
    return list(blocks.values())


def _mark_pages(body: _Element) -> None:
    """Word notes where each page began when it saved the file. Other programs keep only the breaks that were typed."""
    breaks = list(body.iter("{*}lastRenderedPageBreak"))
    if not breaks:
        breaks = [each for each in body.iter("{*}br") if _attribute(each, "type") == "page"]
    for each in breaks:
        each.addnext(_text_like(each, PAGE_BREAK))


def _as_shown(tree: _Element) -> _Element:
    for hidden in list(tree.iter("{*}vanish")):
        run = hidden.getparent().getparent()
        if _is_on(hidden) and etree.QName(run).localname == "r":
            run.clear()
    for fonts in tree.iter("{*}rFonts"):
        if symbols.symbol(font := _attribute(fonts, "ascii"), " "):
            for text in fonts.getparent().itersiblings("{*}t"):
                text.text = "".join(symbols.symbol(font, letter) or letter for letter in text.text or "")
    for sign in list(tree.iter("{*}sym")):
        letter = chr(int(_attribute(sign, "char") or "FFFD", 16))
        _replace(sign, symbols.symbol(_attribute(sign, "font"), letter) or letter)
    for hyphen in list(tree.iter("{*}noBreakHyphen")):
        _replace(hyphen, "-")
    for alignment in tree.iter("{*}vertAlign"):  # or 120² would read as 1202
        mark = _RAISED_OR_LOWERED.get(_attribute(alignment, "val"), "")
        for text in alignment.getparent().itersiblings("{*}t"):
            if (text.text or "").strip(f" {PAGE_BREAK}"):
                text.text = f"{mark}{text.text}{mark}"
    for field in list(tree.iter("{*}ffData")):
        if value := _value_of(field):
            run = field.getparent().getparent()
            shown = run.makeelement(run.tag)
            shown.append(_text_like(run, value))
            run.addprevious(shown)
    return tree


def _value_of(field: _Element) -> str:
    """The state of a tick box or a drop-down list of Word's older kind, which is not in the text."""
    if (box := field.find("{*}checkBox")) is not None:
        states = box.findall("{*}checked") or box.findall("{*}default")
        return symbols.box(any(map(_is_on, states)))
    if (choices := field.find("{*}ddList")) is not None:
        entries = [_attribute(entry, "val") for entry in choices.findall("{*}listEntry")]
        chosen = choices.findall("{*}result") or choices.findall("{*}default")
        position = int(_attribute(chosen[0], "val")) if chosen else 0
        return entries[position] if position < len(entries) else ""
    return ""


def _attribute(element: _Element, name: str) -> str:
    return str(element.get(etree.QName(etree.QName(element).namespace, name).text, ""))


def _is_on(switch: _Element) -> bool:
    return _attribute(switch, "val") not in _OFF


def _words_in(element: _Element) -> str:
    return "".join(text.text or "" for text in element.iter("{*}t"))


def _text_like(element: _Element, words: str) -> _Element:
    """A text element in the namespace of `element`. Word files have one of two."""
    text = element.makeelement(etree.QName(etree.QName(element).namespace, "t").text)
    text.set("{http://www.w3.org/XML/1998/namespace}space", "preserve")
    text.text = words
    return text


def _replace(element: _Element, words: str) -> None:
    element.getparent().replace(element, _text_like(element, words))
