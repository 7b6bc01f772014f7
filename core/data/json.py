"""JSON, the form of everything that is recorded."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping, MappingView
from typing import Any, TypeAlias

import pydantic_core

from planact.core.data.files import File
from planact.core.data.frames import NOT_KNOWN, from_library

Json: TypeAlias = Any
JsonObject: TypeAlias = dict[str, Any]

_FENCED = re.compile(r"```(?:json)?[ \t]*\n(.*?)```", re.DOTALL | re.IGNORECASE)
_OPENING = re.compile(r"[{\[]")
_OBJECT_START = re.compile(r"""\{\s*["']\w""")
_MAX_OPENINGS = 100
_SORTING = json.JSONEncoder(sort_keys=True)
_STRING_CHARACTERS = re.compile(r'(?:[^"\\]+|\\[^u]|\\u[dD][89abAB]\w\w\\u\w{4}|\\u(?![dD][89abAB])\w{4})*+')
_LONGEST_ESCAPE = len(r"\ud83d\ude00")


def dumps(value: object) -> str:
    """Compact JSON. NaN becomes null, bytes their text or else base64, and what has no JSON form its `str`.

    Raises ValueError for a value that holds itself, or that fails while it is read.
    """
    for bytes_mode in ("utf8", "base64"):
        try:
            return pydantic_core.to_json(value, inf_nan_mode="null", bytes_mode=bytes_mode, fallback=_plain).decode()
        except (pydantic_core.PydanticSerializationError, UnicodeError) as error:
            if isinstance(value, Iterator) or "utf-8" not in str(error):  # a second try would miss what was read
                raise ValueError(str(error)) from None
    # Half a surrogate pair, as in a cut emoji or an undecodable file name, has no UTF-8 form.
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=_in_python)
    return dumps(json.loads(text.encode(errors="replace")))


def _plain(value: Any) -> object:
    """What pydantic does not know: NumPy's arrays and numbers, data frames, a database's rows, a dict's views."""
    if isinstance(value, File):
        return value.reference
    if isinstance(value, Mapping) or (type(value).__module__ == "sqlite3" and hasattr(value, "keys")):
        return dict(value)
    if isinstance(value, MappingView | range):
        return list(value)  # type: ignore[arg-type]
    if callable(getattr(type(value), "tolist", None)):
        return value.tolist()
    return str(value) if (simpler := from_library(value)) is NOT_KNOWN else simpler


def _in_python(value: object) -> object:
    return pydantic_core.to_jsonable_python(value, bytes_mode="base64", fallback=_plain)


def loads(text: str | bytes) -> Json:
    """Parse JSON. Raises ValueError."""
    return pydantic_core.from_json(text.encode(errors="replace") if isinstance(text, str) else text)


def jsonable(value: object) -> Json:
    """A copy of `value` exactly as it would read back from the store."""
    return loads(dumps(value))


def as_text(value: Json) -> str:
    return value if isinstance(value, str) else dumps(value)


def digest(value: Json, length: int = 16) -> str:
    """A fingerprint that ignores the order of keys."""
    return hashlib.sha256(_SORTING.encode(value).encode()).hexdigest()[:length]


def string_so_far(inside: str) -> tuple[str, str | None]:
    """The text of a JSON string that is still arriving, and an escape cut short, to go before the next piece.

    The second is None once the string has ended, or proved to be broken.
    """
    whole = _STRING_CHARACTERS.match(inside)
    assert whole  # it matches the empty string
    rest = inside[whole.end() :]
    try:
        text = jsonable(json.loads(f'"{whole[0]}"', strict=False))
    except ValueError:
        return "", None
    return text, None if rest.startswith('"') or len(rest) > _LONGEST_ESCAPE else rest


def find_json(text: str) -> Json:
    """The one JSON value in a reply: bare, fenced, or with prose around it. Raises ValueError.

    A model that corrects itself writes two, and nothing says which of them it means. So a second value of the same kind
    is an error, and so is a field that has two values.
    """
    try:
        value = loads(text)
    except ValueError as error:
        found, broken = _values_in_prose(text)
        written = [block for block in _FENCED.findall(text) if _is_json(block)]
        if not (written or found):
            raise ValueError(f"not valid JSON ({error})") from None
        text = written[0] if written else max(found, key=len)
        value = _lenient(text)
        rivals = (other for other in map(_lenient, written + found) if type(other) is type(value))
        if any(other != value for other in rivals) or (broken and isinstance(value, dict)):
            raise ValueError("it holds more than one JSON value, so give only the one that you mean") from None
    if isinstance(value, dict | list):
        _WITHOUT_REPEATS.decode(text)
    return value


def json_values(text: str) -> list[Json]:
    """Every object and list that stands in a text, in order."""
    return [_lenient(written) for written in _values_in_prose(text)[0]]


def _values_in_prose(text: str) -> tuple[list[str], bool]:
    """The text of each, and whether a broken object comes after the last."""
    found, position, broken = [], 0, False
    for _ in range(_MAX_OPENINGS):
        if not (opening := _OPENING.search(text, position)):
            break
        try:
            position = json.JSONDecoder().raw_decode(text, opening.start())[1]
            found.append(text[opening.start() : position])
            broken = broken and opening[0] == "["
        except json.JSONDecodeError as error:
            # Skip all that parsed, so that a fragment of a broken value is not taken for the whole.
            position = max(error.pos, opening.end())
            broken = broken or bool(found and _OBJECT_START.match(text, opening.start()))
        except RecursionError:
            break
    return found, broken


def _is_json(text: str) -> bool:
    try:
        loads(text)
    except ValueError:
        return False
    return True


def _lenient(text: str) -> Json:
    """Python's own parser also takes half a surrogate pair."""
    return jsonable(json.loads(text))


def _refuse_repeats(pairs: list[tuple[str, Json]]) -> JsonObject:
    fields = dict(pairs)
    for name, value in pairs if len(fields) < len(pairs) else ():
        if fields[name] != value:
            raise ValueError(f"it gives {name!r} two values, so give only the one that you mean")
    return fields


_WITHOUT_REPEATS = json.JSONDecoder(object_pairs_hook=_refuse_repeats)
