"""A PDF's text, and pictures of its pages. PDFium reads the file, and `pdf_layout` arranges the words that it finds.

PDFium may be used by only one thread at a time. The lock is held for a page, so a long file does not keep short ones
waiting, and every object is closed under it, so that the garbage collector never calls PDFium from another thread.
"""

import ctypes
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from threading import Event, Lock
from typing import TYPE_CHECKING, Any

import pypdfium2  # type: ignore[import-untyped]
from pypdfium2 import raw

from planact.core.documents import symbols
from planact.core.documents.document import SCAN, Document
from planact.core.documents.pdf_layout import Phrase, arrange
from planact.core.errors import Unreadable
from planact.core.stoppable_thread import Stopped

if TYPE_CHECKING:
    from PIL.Image import Image

_PDFIUM = Lock()
_SCAN_COVER = 0.5  # of the page
_STAMP_CHARACTERS = 100  # a scanner's name, a date or a serial number
_OUTLINES = 200  # more paths than a ruled page has: letters that were turned into shapes
_SLANTED = 4  # beside the four quarter turns
_LINE_END_HYPHEN = "\x02"  # PDFium puts it in the place of both the hyphen and the line's end
_WORD = re.compile(rf"[^\s{_LINE_END_HYPHEN}]+{_LINE_END_HYPHEN}?|{_LINE_END_HYPHEN}")
_HYPHENATED = re.compile(r"(?<![\w-])([^\W\d]++)[-‐]\n( *)([^\W\dA-Z]\w*)")
_LIGATURES = {code: unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)}
_CHOICES = (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON)
_NOT_SHOWN = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW

_Box = tuple[float, float, float, float]  # left, bottom, right and top, as a PDF measures them


def _keeping_the_gil(function: Any) -> Any:
    """For a call that is made for every word. To win the GIL back from a busy event loop takes 5 ms each time."""
    return ctypes.cast(function, ctypes.PYFUNCTYPE(function.restype, *function.argtypes))


_get_unicode = _keeping_the_gil(raw.FPDFText_GetUnicode)
_get_box = _keeping_the_gil(raw.FPDFText_GetLooseCharBox)
_get_angle = _keeping_the_gil(raw.FPDFText_GetCharAngle)
_is_inferred = _keeping_the_gil(raw.FPDFText_IsGenerated)


def read_pdf(data: bytes, stop: Event) -> Document:
    pages, scans = [], []
    with _opened(data) as (pdf, count):
        for index in range(count):
            if stop.is_set():
                raise Stopped
            with _PDFIUM, closing(pdf[index]) as page:
                text = _text_of(page)
                if _is_garbled(text):
                    text, is_scan = "", True
                else:
                    is_scan = _is_scan(page, text)
            if is_scan:
                scans.append(index + 1)
            pages.append(f"{SCAN}\n{text}" if is_scan else text)
    if not any(pages):
        raise Unreadable("all its pages are blank; check that it is the right file")
    return Document.of_pages(_without_hyphenation(pages), scans=scans)


def page_count(data: bytes) -> int:
    with _opened(data) as (_, count):
        return count


def page_image(data: bytes, number: int, pixels: int) -> "Image":
    """A page, counted from 1, with `pixels` along its longer side."""
    with _opened(data) as (pdf, count), _PDFIUM:
        if not 1 <= number <= count:
            raise Unreadable(f"it has no page {number}; choose from 1 to {count}")
        with closing(pdf[number - 1]) as page, closing(page.render(scale=pixels / max(page.get_size()))) as bitmap:
            image: Image = bitmap.to_pil().copy()
            return image


@contextmanager
def _opened(data: bytes) -> Iterator[tuple[Any, int]]:
    with _PDFIUM:
        try:
            pdf = pypdfium2.PdfDocument(data)
        except pypdfium2.PdfiumError as error:
            if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
                raise Unreadable("it needs a password; save a copy without one") from None
            raise
    try:
        with _PDFIUM:
            if pdf.get_formtype() == raw.FORMTYPE_XFA_FULL:  # its one page only says "Please wait..."
                raise Unreadable("it is an XFA form, which only Adobe's reader shows; print it to a PDF there")
            if pdf.get_formtype() != raw.FORMTYPE_NONE:
                pdf.init_forms()
            count = len(pdf)
        yield pdf, count
    finally:
        with _PDFIUM:
            pdf.close()


def _text_of(page: Any) -> str:
    """Text that runs in another direction than most, such as a stamp in the margin, follows the rest."""
    by_turns: defaultdict[int, list[Phrase]] = defaultdict(list)
    with closing(page.get_textpage()) as text_page:
        for turns, word in _Letters(text_page.raw).words():
            by_turns[turns].append(word)
    slanted = "".join(word.before + word.text for word in by_turns.pop(_SLANTED, [])).strip()
    directions = sorted(by_turns, key=lambda turns: -len(by_turns[turns])) or [0]
    for text, box in _filled_in(page):
        by_turns[directions[0]].append(_upright(text, box, directions[0]))
    return "\n\n".join([*(arrange(by_turns[turns]) for turns in directions), slanted]).strip("\n")


class _Letters:
    """The letters of a page, in the order in which they were drawn."""

    def __init__(self, handle: Any) -> None:
        self._handle = handle
        self._rect = raw.FS_RECTF()
        codes = [_get_unicode(handle, index) for index in range(raw.FPDFText_CountChars(handle))]
        self._text = "".join(chr(code) if 0 < code <= 0x10FFFF else "\ufffd" for code in codes)

    def words(self) -> Iterator[tuple[int, Phrase]]:
        """Each with the quarter turns, clockwise, by which it is rotated."""
        spaces = [space.start() for space in re.finditer(" ", self._text)]
        inferred = {index for index in spaces if _is_inferred(self._handle, index)}
        has_typed_spaces = len(inferred) < len(spaces)
        for match in _WORD.finditer(self._text):
            start, end = match.span()
            quarters = _get_angle(self._handle, start) / (math.pi / 2)
            turns = round(quarters) % 4
            # Italics that are made by skewing upright letters lean by up to a quarter of a right angle.
            is_slanted = abs(quarters - round(quarters)) > 0.25
            for word in self._pieces(start, end, turns):
                word.stands_apart = has_typed_spaces and bool(word.before) and start - 1 in inferred
                yield _SLANTED if is_slanted else turns, word

    def _pieces(self, start: int, end: int, turns: int) -> Iterator[Phrase]:
        """One piece as a rule. PDFium also makes one word of 340.50 and a 12 that was then drawn to the left of it."""
        first = _upright(self._shown(start, end), self._box(start), turns)
        last = _upright("", self._box(end - 1), turns) if end - start > 1 else first
        letters = end - start
        is_level = abs(first.bottom - last.bottom) < 0.15 * first.height
        is_in_order = 0.15 * (letters - 1) * first.height <= last.left - first.left <= 1.5 * letters * first.height
        if letters == 1 or (is_level and is_in_order):
            first.right = last.right
            yield first
            return
        for index in range(start, end):
            letter = _upright(self._shown(index, index + 1), self._box(index), turns)
            letter.before = " " if index == start else ""
            yield letter

    def _box(self, index: int) -> _Box:
        rect = self._rect
        _get_box(self._handle, index, rect)
        return rect.left, rect.bottom, rect.right, rect.top

    def _shown(self, start: int, end: int) -> str:
        text = self._text[start:end].replace(_LINE_END_HYPHEN, "-").replace("\xad", "-")
        if text.isascii():
            return text
        letters = (self._symbol(at, each) if symbols.is_private(each) else each for at, each in enumerate(text, start))
        return "".join(letters).translate(_LIGATURES)

    def _symbol(self, index: int, letter: str) -> str:
        font = ctypes.create_string_buffer(256)
        raw.FPDFText_GetFontInfo(self._handle, index, font, len(font), None)
        return symbols.symbol(font.value.decode(errors="replace"), letter) or letter


def _upright(text: str, box: _Box, turns: int) -> Phrase:
    """The text in its box, on a page that is turned until the text reads from left to right."""
    left, bottom, right, top = box
    for _ in range(turns):
        left, bottom, right, top = -top, left, -bottom, right
    return Phrase(text, left, -top, right, -bottom)


def _filled_in(page: Any) -> Iterator[tuple[str, _Box]]:
    """The values of form fields, and text that was typed onto the page. Neither is part of the page's own text."""
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        try:
            if not raw.FPDFAnnot_GetFlags(annotation) & _NOT_SHOWN and (text := _value_of(annotation, page.formenv)):
                raw.FPDFAnnot_GetRect(annotation, rect := raw.FS_RECTF())
                left, right = sorted((rect.left, rect.right))
                bottom, top = sorted((rect.bottom, rect.top))
                yield text, (left, max(bottom, top - 24), right, top)  # a tall field is read at its first line
        finally:
            raw.FPDFPage_CloseAnnot(annotation)


def _value_of(annotation: Any, form: Any) -> str:
    kind = raw.FPDFAnnot_GetSubtype(annotation)
    if kind == raw.FPDF_ANNOT_FREETEXT:
        return _string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")
    if kind != raw.FPDF_ANNOT_WIDGET or not form:
        return ""
    if raw.FPDFAnnot_GetFormFieldType(form, annotation) in _CHOICES:
        return symbols.box(raw.FPDFAnnot_IsChecked(form, annotation))
    return _string(raw.FPDFAnnot_GetFormFieldValue, form, annotation)


def _string(function: Any, *arguments: Any) -> str:
    """On one line. PDFium's functions give a string's size first, and then fill a buffer of that size."""
    buffer = ctypes.create_string_buffer(function(*arguments, None, 0))
    function(*arguments, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), len(buffer))
    return " ".join(buffer.raw.decode("utf-16-le", "replace").rstrip("\0").split())


def _is_garbled(text: str) -> bool:
    """A font need not say which letters its shapes are. Then its text is noise, and the page must be looked at."""
    noise = len(re.findall(r"[\x00-\x08\x0e-\x1f\ue000-\uf8ff\ufffd]", text))
    return noise > 0.3 * len("".join(text.split()))


def _is_scan(page: Any, text: str) -> bool:
    if len("".join(text.split())) > _STAMP_CHARACTERS:
        return False
    covered, paths = 0.0, 0
    for drawn in page.get_objects():
        paths += drawn.type == raw.FPDF_PAGEOBJ_PATH
        if drawn.type == raw.FPDF_PAGEOBJ_IMAGE:
            while drawn.container:  # only the outermost object is measured in the page's own units
                drawn = drawn.container
            left, bottom, right, top = drawn.get_bounds()
            covered += (right - left) * (top - bottom)
    if not text:
        return covered > 0 or paths > _OUTLINES
    return covered > _SCAN_COVER * math.prod(page.get_size())


def _without_hyphenation(pages: list[str]) -> Iterator[str]:
    """A word that a line's end cuts is joined. It keeps its hyphen if it has one elsewhere, as "well-run" does."""
    compounds = {word for page in pages if "-" in page for word in re.findall(r"\b\w++-\w+", page.lower())}

    def joined(cut: re.Match[str]) -> str:
        head, indent, tail = cut.groups()
        line = cut.string[cut.string.rfind("\n", 0, cut.start()) + 1 : cut.start()]
        is_prose = "  " not in line.lstrip() or (len(line) > 50 and "   " not in line.lstrip())
        if not is_prose and len(indent) != line.rfind("  ") + 2:  # the next line begins with another cell
            return cut[0]
        return head + "-" * (f"{head}-{tail}".lower() in compounds) + tail

    for page in pages:
        # PDFium gives a letter beyond U+FFFF as two halves.
        whole = page.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        yield _HYPHENATED.sub(joined, whole) if "-\n" in whole or "‐\n" in whole else whole
