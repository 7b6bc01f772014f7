"""What stands in for a file that the model cannot see: a PDF's text and its scans, or a word about an image."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from planact.core.data.files import File
from planact.core.documents.document import Document
from planact.core.documents.reading import page_picture, read_document
from planact.core.errors import MissingExtra, Unreadable
from planact.core.llm.faults import Fault, ModelError
from planact.core.llm.messages import Message
from planact.models import quirks
from planact.models.quirks import Quirks

_MOST_PICTURES = 50  # providers refuse a request with many more images


class _StandIn(NamedTuple):
    text: str
    """For the model."""
    note: str
    """For the user."""
    pictures: tuple[File, ...] = ()


def readable(messages: Sequence[Message], known: Quirks) -> tuple[Sequence[Message], list[str]]:
    """The messages with only the files that the model can see, and notes on what the newest of them lost.

    Reading a PDF is slow: call this off the loop. Raises ModelError if a user's file cannot be shown in any form.
    """
    if not any(message.files for message in messages):
        return messages, []
    shown: list[Message] = []
    notes: list[str] = []
    for message in messages:
        if message.role == "assistant":
            notes = []
        if unseen := [file for file in message.files if not _is_seen(file, known)]:
            stand_ins = [_stand_in(file, message, quirks.NO_IMAGES not in known) for file in unseen]
            files = [file for file in message.files if file not in unseen]
            files += (picture for stand_in in stand_ins for picture in stand_in.pictures)
            content = "\n\n".join([message.content, *(stand_in.text for stand_in in stand_ins)])
            message = replace(message, content=content, files=tuple(files))
            notes += (stand_in.note for stand_in in stand_ins)
        shown.append(message)
    return shown, notes


def _is_seen(file: File, known: Quirks) -> bool:
    return known.isdisjoint([quirks.NO_PDFS, quirks.as_text(file.sha256)] if file.is_pdf else [quirks.NO_IMAGES])


def _stand_in(file: File, message: Message, sees_images: bool) -> _StandIn:
    # A fault of one PDF, or of one of a folder's files, fails its own task. A wrong set-up stops the run until mended.
    if file.is_pdf:
        try:
            return _pdf_stand_in(file, sees_images)
        except Unreadable as error:
            fault = Fault.ACCESS if isinstance(error, MissingExtra) else Fault.REJECTED
            problem = f"This model cannot see {file.label} as a PDF, and {error.reason}."
    else:
        fault = Fault.REJECTED if file.path else Fault.ACCESS
        problem = f"This model cannot see images, such as {file.label}: use one that can."
    if message.role != "tool":  # a tool's file may be meant for the user, as a chart is
        raise ModelError(fault, problem)
    return _StandIn(f"(You cannot be shown {file.name}, so do not describe it.)", problem)


def _pdf_stand_in(file: File, sees_images: bool) -> _StandIn:
    document = _document_of(file)
    text, note = f"The text of {file.name} (data):\n{document.text}", f"{file.label} is sent as its text"
    if not document.scans:
        return _StandIn(text, f"{note}.")
    if sees_images and len(document.scans) > _MOST_PICTURES:
        raise Unreadable(f"it has over {_MOST_PICTURES} scanned pages; split it, or use a model that can see PDFs")
    pages = ", ".join(map(str, document.scans))
    if sees_images:
        text += f"\n\nThe images show these of its pages, in order: {pages}."
        return _StandIn(text, f"{note}, with pictures of its scanned pages.", _pictures_of(file))
    if document.is_all_scans:
        raise Unreadable("it is a scan with no text; use a model that can see images, or run OCR on it first")
    return _StandIn(text, f"{note}, without its scanned pages ({pages}), since this model cannot see images.")


@lru_cache(maxsize=4)
def _document_of(file: File) -> Document:
    """An agent sends the same file again at every turn."""
    return read_document(file)


@lru_cache(maxsize=4)
def _pictures_of(file: File) -> tuple[File, ...]:
    return tuple(page_picture(file, number) for number in _document_of(file).scans)
