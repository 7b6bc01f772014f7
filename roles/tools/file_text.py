"""The text of a file, for a model or for code that takes only text."""

from pathlib import Path

import anyio.to_thread

from planact.core.data.files import UNKNOWN_TYPE, File
from planact.core.errors import ConfigError, ToolError
from planact.roles.builtin.common.decoding import Decoded, decode

_DOCUMENTS = (".docx", ".pptx")


def has_text(file: File) -> bool:
    """As far as its name tells. A file of an unknown type may have text too."""
    return file.is_text or file.name.lower().endswith(_DOCUMENTS)


def text_in(file: File) -> str:
    """A text file's own text, in whatever encoding it was saved. Raises ToolError."""
    return _decoded(file).text


async def text_to_show(file: File) -> str:
    """Of a text, Word or PowerPoint file. Raises ToolError."""
    if file.name.lower().endswith(_DOCUMENTS):
        return await anyio.to_thread.run_sync(_of_document, file)
    text, guessed = await anyio.to_thread.run_sync(_decoded, file)
    return f"(This file's encoding was guessed, so some letters may be wrong.)\n{text}" if guessed else text


def _decoded(file: File) -> Decoded:
    try:
        if file.is_text or file.media_type == UNKNOWN_TYPE:
            return decode(file.data)
    except ValueError:
        pass
    raise ToolError(f"{file.name} is not text, a document, or a PNG, JPEG, GIF or WebP image: only a tool can read it.")


def _of_document(file: File) -> str:
    from planact.roles.builtin.research.formats import BY_SUFFIX, text_of

    try:
        return text_of(file.data, BY_SUFFIX[Path(file.name).suffix.lower()]).text
    except (ValueError, ConfigError) as error:
        raise ToolError(f"{file.name} cannot be read: {str(error).rstrip('.')}.") from None
