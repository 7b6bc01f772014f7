"""Long text, a page at a time."""

from typing import Annotated

from pydantic import Field

from planact.core.data.json import JsonObject, dumps
from planact.core.errors import ToolError
from planact.core.llm.tokens import fits, head

Offset = Annotated[int, Field(ge=0, le=10**9, description="Where to start: 0, or an offset given to you.")]

ENVELOPE_TOKENS = 100
"""Left free for the rest of a result."""


def page(rest: str, offset: int, total: int, room: int) -> JsonObject:
    """As much of `rest` as a model is shown. It starts at `offset` in a text of `total` characters."""
    if offset and offset >= total:
        raise ToolError(f"The text ends at offset {total}.")
    room = max(room - ENVELOPE_TOKENS, room // 2, 20)
    text = head(rest, room)
    while not fits(dumps(text), room):  # quoting adds escapes
        text = text[: len(text) * 9 // 10]
    return {"text": text} | continuation(offset + len(text), total)


def continuation(end: int, total: int) -> JsonObject:
    return {"next_offset": end, "total": total} if end < total else {}
