"""What an MCP tool returns, as one value that leaves nothing out."""

import base64
import re
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import unquote, urlsplit

from mcp import types

from planact.core.data.files import File
from planact.core.data.json import Json, as_text, digest, loads
from planact.core.errors import ConfigError, ToolError

_ERROR_CHARACTERS = 2000


def value_of(result: types.CallToolResult) -> object:
    """Its structured content, its text or its file. Where there are several, an object that has them all."""
    parts = [_part(block) for block in result.content]
    texts, files = [part for part in parts if isinstance(part, str)], [part for part in parts if isinstance(part, File)]
    structured = result.structured_content
    if result.is_error:
        raise ToolError(("\n".join(texts) or as_text(structured or "The tool failed."))[:_ERROR_CHARACTERS])
    if structured is None:
        data, texts = _parsed("\n".join(texts)), []
        if files and not data:
            return files[0] if len(files) == 1 else files
    else:
        # Servers wrap a value that is not an object as {"result": …}, and usually repeat it as text.
        data = structured["result"] if isinstance(structured, dict) and list(structured) == ["result"] else structured
        said = set(_spellings(structured))
        texts = [
            text
            for text in texts
            if text.strip() and said.isdisjoint([text, text.strip('"'), _canonical(_parsed(text))])
        ]
    extras = {name: extra for name, extra in (("text", "\n".join(texts)), ("files", files)) if extra}
    if not extras:
        return data
    if isinstance(data, dict) and not data.keys() & extras.keys():
        return data | extras
    return {"text" if isinstance(data, str) and not texts else "result": data} | extras


def _canonical(value: Json) -> str:
    return digest(value) if isinstance(value, dict | list) else as_text(value)


def _spellings(value: Json, depth: int = 2) -> Iterator[str]:
    """The value as text, and so its fields and their items."""
    yield _canonical(value)
    if depth and isinstance(value, dict | list):
        for entry in value.values() if isinstance(value, dict) else value:
            yield from _spellings(entry, depth - 1)


def _parsed(text: str) -> Json:
    if text.startswith(("{", "[")):
        with suppress(ValueError):
            return loads(text)
    return text


def _part(block: types.ContentBlock) -> str | File:
    if isinstance(block, types.TextContent):
        return block.text
    if isinstance(block, types.ResourceLink):
        return f"(a link to {block.uri})"
    if not isinstance(block, types.EmbeddedResource):
        return _file(block.data, None, block.mime_type)
    if isinstance(resource := block.resource, types.TextResourceContents):
        return resource.text
    return _file(resource.blob, unquote(urlsplit(str(resource.uri)).path), resource.mime_type)


def _file(encoded: str, name: str | None, media_type: str | None) -> str | File:
    """The call has run, so a file that cannot be had is a remark and not an error."""
    bare_type = re.match(r"[\w.+-]+/[\w.+-]+", media_type or "", re.ASCII)
    try:
        return File(base64.b64decode(encoded), name, bare_type[0] if bare_type else None)
    except (ValueError, ConfigError) as error:
        return f"(A file was left out: {error})"
