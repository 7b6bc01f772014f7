"""The files of a map step, read for its model. A file that cannot be read fails its item before anything is spent."""

from collections.abc import Iterable

import anyio

from planact.core.data.files import File, by_name, is_reference
from planact.core.data.json import Json, JsonObject
from planact.core.documents.document import Document
from planact.core.documents.reading import document_of, format_of, page_count
from planact.core.errors import MissingExtra, ToolError, Unreadable
from planact.core.journal.steps import Journal
from planact.core.llm.model import Model
from planact.planner.map_step.question import Input
from planact.roles.tools.file_text import as_attached, note_notice, with_notice
from planact.roles.work_context import Failure

_PLAIN_BYTES = 1_500
_NATIVE_PAGES = 100  # the most that the providers take in one PDF


async def read_files(journal: Journal, model: Model, values: JsonObject, files: Iterable[File]) -> Input:
    """Raises Failure."""
    texts: dict[str, Document] = {}
    scanned: dict[str, File] = {}
    pictures: list[File] = []
    try:
        for name, file in by_name(files).items():
            name, file = file.label if file.path else name, await journal.read_file(file)
            if file.is_image or (file.is_pdf and await _goes_as_it_is(file, model)):
                pictures.append(file)
                continue
            texts[name] = await (document_of(file) if file.path else as_attached(file))
            if texts[name].scans:
                if not model.sees_images:
                    pages = ", ".join(map(str, texts[name].scans[:10]))
                    raise Unreadable(
                        f"page {pages} is a scan, and {model.name} sees no images; use a model that does", name
                    )
                scanned[name] = file
    except ToolError as error:
        raise Failure(str(error), final=True) from None
    return Input(values, texts, pictures, scanned)


async def as_text_only(given: Input) -> Input:
    """With its PDFs read, so that they can be split. Raises Failure."""
    texts, scanned = dict(given.texts), dict(given.scanned)
    try:
        for file in (file for file in given.files if file.is_pdf):
            texts[file.name] = await document_of(file)
            if texts[file.name].scans:
                scanned[file.name] = file
    except ToolError as error:
        raise Failure(str(error), final=True) from None
    return Input(given.values, texts, [file for file in given.files if not file.is_pdf], scanned)


def is_plain(file: File) -> bool:
    """Whether it is a short text, whose size is known without reading it, and which a pack can hold."""
    return file.size <= _PLAIN_BYTES and not file.problem and format_of(file) in ("text", "mail")


async def with_texts(journal: Journal, model: Model, value: Json) -> Json:
    """With each plain file's name and text in place of its reference. Raises Failure."""
    if is_reference(value):
        read = await read_files(journal, model, {}, [File.from_reference(value)])
        return {name: with_notice(document) for name, document in read.texts.items()}
    if isinstance(value, dict):
        return {name: await with_texts(journal, model, entry) for name, entry in value.items()}
    return [await with_texts(journal, model, entry) for entry in value] if isinstance(value, list) else value


def note_notices(journal: Journal, scope: str, given: Input) -> None:
    for name, document in given.texts.items():
        note_notice(journal, scope, name, document)


async def _goes_as_it_is(file: File, model: Model) -> bool:
    """An attached PDF does, so that the model sees its figures. A folder's many go as text, which costs far less."""
    try:
        pages = await anyio.to_thread.run_sync(page_count, file)
    except MissingExtra:  # the provider may read it all the same
        return True
    return not file.path and model.sees_images and pages <= _NATIVE_PAGES
