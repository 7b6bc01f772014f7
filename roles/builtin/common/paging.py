"""Long text, a page at a time."""

from typing import Annotated

from pydantic import Field

from planact.core.data.json import JsonObject, dumps
from planact.core.errors import ToolError
from planact.core.llm.tokens import fits, head

Offset = Annotated[
    int, Field(ge=0, le=10**9, description="Where to start, in characters: 0, or an offset given to you.")
]

_SHARE_FOR_TEXT = 0.8


def page(rest: str, offset: int, length: int, room: int) -> JsonObject:
    """As much of `rest` as a model is shown. It starts at `offset` in a text of `length` characters."""
    if offset and offset >= length:
        raise ToolError(f"The text ends at offset {length}.")
    room = max(int(room * _SHARE_FOR_TEXT), 20)
    text = head(rest, room)
    while not fits(dumps(text), room):  # quoting adds escapes
        text = text[: len(text) * 9 // 10]
    end = offset + len(text)
    return {"text": text, "next_offset": end, "length": length} if end < length else {"text": text}
