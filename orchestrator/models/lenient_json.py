"""Reading JSON from servers that keep to no schema: a field of the wrong type counts as missing."""

import json

from planact.core.data.json import Json, JsonObject, jsonable, loads


def as_object(value: Json) -> JsonObject:
    return value if isinstance(value, dict) else {}


def objects(value: Json) -> list[JsonObject]:
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict)]


def text_of(value: Json) -> str:
    return value if isinstance(value, str) else ""


def count(usage: Json, *names: str) -> int | None:
    """The first of these token counts that is given. Zero is how some servers say that they do not count."""
    for name in names:
        value = as_object(usage).get(name)
        if isinstance(value, str) and value.isdecimal() and len(value) < 12:
            value = int(value)
        if isinstance(value, int | float) and 1 <= value < 1e12:
            return int(value)
    return None


def parse(data: bytes, *, in_pieces: bool = False) -> Json:
    """None if it is not JSON. `in_pieces` keeps half a surrogate pair, whose other half a later piece may bring."""
    try:
        return loads(data)
    except ValueError:
        pass
    try:  # invalid UTF-8, half a surrogate pair, or a raw line break inside a string
        value = json.loads(data.decode(errors="replace"), strict=False)
        return value if in_pieces else jsonable(value)
    except (ValueError, RecursionError):
        return None


def joined(pieces: list[str]) -> str:
    """A streamed text. A character whose two UTF-16 halves came in different pieces is put together."""
    text = "".join(pieces)
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass").encode(errors="replace").decode()
