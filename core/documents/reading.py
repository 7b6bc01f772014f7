"""Any file as text with its page numbers. Each format's module, and its library, is imported when it is first needed.

The functions here block, and are safe in any thread. From the event loop, call `document_of` and `picture_of`.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from threading import Event
from typing import Literal

import anyio.to_thread

from planact.core.data.decoding import decode
from planact.core.data.files import File, problem_of, type_by_content
from planact.core.documents.document import MAX_BYTES, SCAN, Document, plain, tidy
from planact.core.errors import ConfigError, MissingExtra, Unreadable
from planact.core.stoppable_thread import Stopped, stoppable

Format = Literal["text", "html", "mail", "pdf", "word", "slides", "office", "book", "workbook", "image", "frames"]

_SUFFIXES: dict[Format, str] = {
    "html": ".html .htm .xhtml",
    "mail": ".eml",
    "pdf": ".pdf",
    "word": ".docx .docm .dotx",
    "slides": ".pptx",
    "office": ".doc .odt .rtf .ppt .odp",
    "book": ".epub",
    "workbook": ".xlsx .xlsm .xls .ods",
    "image": ".png .jpg .jpeg .gif .webp",
    "frames": ".tif .tiff .bmp",
}
_BY_SUFFIX = {suffix: kind for kind, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_BY_MEDIA_TYPE: dict[str, Format] = {"application/pdf": "pdf", "text/html": "html", "application/xhtml+xml": "html"}
_NAMES: dict[Format, str] = {
    "html": "HTML page", "mail": "e-mail", "pdf": "PDF", "word": "Word file", "slides": "PowerPoint file",
    "book": "e-book", "workbook": "workbook", "image": "image", "frames": "image",
}  # fmt: skip
_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"  # the container of Office's older formats, and of any file that it has encrypted
_NOT_A_DOCUMENT = "it is not text or a known kind of document, so only a tool can read it; save it as PDF or text"
_OLDER_FORMAT = (
    "in this format, headers, footers, ticked boxes and tracked changes may be missed or misread; "
    "if they matter, save it as .docx, .pptx or PDF"
)


def read_document(
    source: File | str | os.PathLike[str], *, encoding: str | None = None, url: str = "", stop: Event | None = None
) -> Document:
    """The text of a file, or of the file at a path. Raises Unreadable, and `Stopped` soon after `stop` is set.

    `encoding` is that of text that is not Unicode, and `url` makes a web page's links absolute.
    """
    name = source.label if isinstance(source, File) else Path(source).name
    encoding = encoding or (source.encoding if isinstance(source, File) else None)
    with _explained(name, format_of(source)):
        data = _bytes_of(source)
        document = _read(data, format_of(source), encoding, url, stop or Event())
        if not document.text.strip():
            raise Unreadable("it has no text; check that it is the right file")
    if name.lower().endswith((".csv", ".tsv")):
        return Document(document.text, notice=document.notice, header=document.text.lstrip().partition("\n")[0])
    return document


def page_picture(source: File | str | os.PathLike[str], number: int) -> File:
    """A page of a PDF or of a scanned image, counted from 1, as an image that a model can see. Raises Unreadable."""
    name = source.label if isinstance(source, File) else Path(source).name
    with _explained(name, kind := format_of(source)):
        data = _bytes_of(source)
        if kind == "image" and number == 1:
            return File(data, name)
        from planact.core.documents import pictures

        if kind == "pdf":
            from planact.core.documents.pdf import page_image

            image = page_image(data, number, pictures.PIXELS)
        elif kind in ("image", "frames"):
            image = pictures.frame_image(data, number)
        else:
            raise Unreadable("only the pages of a PDF or an image can be looked at; save it as a PDF")
        return File(pictures.as_jpeg(image), f"{Path(name).stem}-page-{number}.jpg")


def page_count(file: File) -> int:
    """Of a PDF, without reading its text. Raises Unreadable."""
    with _explained(file.label, "pdf"):
        from planact.core.documents import pdf

        return pdf.page_count(file.data)


async def document_of(source: File | str | os.PathLike[str], *, encoding: str | None = None, url: str = "") -> Document:
    """`read_document` in a thread, which stops at the next page if the caller is cancelled."""
    return await stoppable(lambda stop: read_document(source, encoding=encoding, url=url, stop=stop))


async def picture_of(source: File | str | os.PathLike[str], number: int) -> File:
    """`page_picture` in a thread."""
    return await anyio.to_thread.run_sync(partial(page_picture, source, number), abandon_on_cancel=True)


def format_of(source: File | str | os.PathLike[str]) -> Format:
    """As far as a file's type and name tell. One of no known format counts as text until it proves not to be."""
    if not isinstance(source, File):
        return _BY_SUFFIX.get(Path(source).suffix.lower(), "text")
    if source.is_image:
        return "image"
    return _BY_MEDIA_TYPE.get(source.media_type) or format_of(source.name)


def may_have_notice(file: File) -> bool:
    """False for the formats that are read as their authors saw them, which are also the slow ones."""
    return format_of(file) in ("text", "html", "mail", "office")


def _bytes_of(source: File | str | os.PathLike[str]) -> bytes:
    if isinstance(source, File):
        data = source.data
    elif Path(source).stat().st_size > MAX_BYTES:
        raise Unreadable(f"it is over {MAX_BYTES // 10**6} MB; split it")
    else:
        data = Path(source).read_bytes()
    if not data:
        raise Unreadable("it is empty; save or download it again")
    return data


def _read(data: bytes, kind: Format, encoding: str | None, url: str, stop: Event) -> Document:
    if kind == "pdf" or data.startswith(b"%PDF-"):
        from planact.core.documents.pdf import read_pdf

        return read_pdf(data, stop)
    if kind in ("office", "book", "workbook") or (kind in ("word", "slides") and data.startswith(_COMPOUND_FILE)):
        from planact.core.documents.office import office_text

        return Document(tidy(office_text(data)), notice=None if kind in ("book", "workbook") else _OLDER_FORMAT)
    if kind == "word":
        from planact.core.documents.word import read_word

        return read_word(data)
    if kind == "slides":
        from planact.core.documents.slides import read_slides

        return read_slides(data, stop)
    if kind == "mail":
        from planact.core.documents.mail import read_mail

        return read_mail(data)
    if kind in ("image", "frames"):
        count = _page_count_of_image(data, kind)
        return Document.of_pages([SCAN] * count, scans=range(1, count + 1))
    try:
        text, notice = decode(data, encoding, "replace")
    except ValueError:
        raise Unreadable(_NOT_A_DOCUMENT) from None
    if kind == "html":
        from planact.core.documents.html import html_text

        return Document(tidy(html_text(text, url)), notice=notice)
    return _plain_text(text, notice)


def _plain_text(text: str, notice: str | None) -> Document:
    """Its spacing is kept, since source code and logs need it."""
    if broken := text.count("\ufffd"):
        if broken > len(text) / 10:
            raise Unreadable(_NOT_A_DOCUMENT)
        notice = notice or f"{broken:,} of its characters are damaged, and read as \ufffd"
    return Document(plain(text).rstrip(), notice=notice)


def _page_count_of_image(data: bytes, kind: Format) -> int:
    if kind == "frames":
        from planact.core.documents.pictures import frame_count

        return frame_count(data)
    if not type_by_content(data):
        raise ValueError("the content is not what the name says")
    return 1


@contextmanager
def _explained(name: str, kind: Format) -> Iterator[None]:
    """Whatever goes wrong becomes an Unreadable that names the file."""
    try:
        yield
    except Unreadable as error:
        raise Unreadable(error.reason, name) from None
    except ImportError as error:
        reason = "this format needs the 'docs' extra: run `pip install '.[docs]'` in your clone of planact"
        raise MissingExtra(reason, name) from error
    except (Stopped, ConfigError, MemoryError):
        raise
    except Exception as error:  # a damaged file can raise nearly anything
        if isinstance(error, OSError) and error.filename and error.strerror:
            raise Unreadable(problem_of(error), name) from None
        cure = "open it in the program that made it, and save it again"
        raise Unreadable(f"it is not a readable {_NAMES.get(kind, 'document')}; {cure}", name) from error
