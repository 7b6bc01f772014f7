"""The text of a run's file, for a model or for code that takes only text."""

from pathlib import Path

import anyio.to_thread

from planact.core.data.decoding import decode
from planact.core.data.files import File
from planact.core.data.json import digest
from planact.core.documents.document import Document
from planact.core.documents.reading import document_of, format_of
from planact.core.errors import Unreadable
from planact.core.journal import keys
from planact.core.journal.rows import NoteRow
from planact.core.journal.steps import Journal, Kind

_NOT_TEXT = (".zip", ".gz", ".tar", ".7z", ".bin", ".exe", ".parquet", ".db", ".sqlite", ".heic", ".tif", ".tiff")


def has_text(file: File) -> bool:
    """Whether it is shown as text, as far as its name tells. A workbook is shown as a table, and a PDF as itself."""
    if file.is_text:
        return True
    is_media = file.media_type.startswith(("image/", "audio/", "video/"))
    return not (is_media or format_of(file) in ("pdf", "workbook") or Path(file.name).suffix.lower() in _NOT_TEXT)


def text_in(file: File) -> str:
    """A text file's own text, in whatever encoding it was saved. Raises Unreadable."""
    return _source_of(file).text


async def text_to_show(file: File) -> str:
    return with_notice(await as_attached(file))


async def as_attached(file: File) -> Document:
    """A text file as it is, which for HTML is its source, and any other document as it looks. Raises Unreadable."""
    if file.is_text and format_of(file) in ("text", "html"):
        return await anyio.to_thread.run_sync(_source_of, file)
    return await document_of(file)


def with_notice(document: Document) -> str:
    return f"(Of this file: {document.notice}.)\n{document.text}" if document.notice else document.text


def note_notice(journal: Journal, scope: str, name: str, document: Document) -> None:
    """Put it on record, so that it reaches the run's result."""
    if document.notice and not journal.get(key := keys.notice(scope, digest(name, 12))):
        journal.append(key, Kind.NOTE, NoteRow(text=f"{name}: {document.notice}.", file=name))


def _source_of(file: File) -> Document:
    try:
        if format_of(file) in ("text", "html", "mail"):
            text, notice = decode(file.data, file.encoding)
            return Document(text, notice=notice)
    except ValueError:
        pass
    raise Unreadable("it is not text, so only a tool can read it", file.label)
