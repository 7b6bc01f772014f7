"""Turning what a tool returns, or a caller gives, into JSON without losing any of it.

`json.dumps` is for planact's own records and never refuses. This is for other people's values, and refuses what it
cannot represent.
"""

import dataclasses
import io
import math
import re
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator, Mapping
from decimal import Decimal
from enum import Enum
from itertools import islice
from types import SimpleNamespace
from typing import Any, NamedTuple

import pydantic_core

from planact.core.data.files import MAX_BYTES, UNKNOWN_TYPE, File
from planact.core.data.frames import NOT_KNOWN, from_library
from planact.core.data.json import Json, as_text, jsonable

MAX_LAZY_ITEMS = 5_000_000

_DECIMAL = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?(E[+-][0-9]{1,6})?")
_AS_THEY_ARE = (str, int, bool, type(None))


class Converted(NamedTuple):
    value: Json
    files: list[File]
    """Those that the value refers to."""


def to_json(value: object) -> Converted:
    """The value exactly as it will read back from the store. Raises ValueError that says what has no JSON form."""
    converter = _Converter()
    try:
        return Converted(jsonable(converter.convert(value)), converter.files)
    except RecursionError:
        raise ValueError("it holds itself, or is nested too deeply") from None
    except ValueError:
        raise
    except Exception as error:  # from a lazy value's own code
        raise ValueError(f"reading it raised {type(error).__name__}: {error}") from error


def number_in(value: Json) -> Decimal | None:
    """The number that a value is, or spells as a Decimal does. JSON keeps a Decimal as text, to keep every digit."""
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    return Decimal(str(value)) if not isinstance(value, str) or _DECIMAL.fullmatch(value) else None


class _Converter:
    def __init__(self) -> None:
        self.files: list[File] = []

    def convert(self, value: Any) -> Json:
        kind = type(value)
        if kind in _AS_THEY_ARE:
            return value
        if kind is list:
            return list(map(self.convert, value))
        if kind is dict:
            return self._object(value)
        if kind is float:
            return value if math.isfinite(value) else None if math.isnan(value) else f"{Decimal(value)}"
        if isinstance(value, File):
            self.files.append(value)
            return value.reference
        return self.convert(self._simpler(value))

    def _object(self, mapping: dict[Any, Any]) -> Json:
        if not all(type(key) is str for key in mapping):
            keys = [self._key(key) for key in mapping]
            if len(set(keys)) < len(keys):
                raise ValueError(f"two of its keys are both {Counter(keys).most_common(1)[0][0]!r} in JSON")
            return dict(zip(keys, map(self.convert, mapping.values()), strict=True))
        return dict(zip(mapping, map(self.convert, mapping.values()), strict=True))

    def _key(self, key: object) -> str:
        if isinstance(key, tuple):
            return ",".join(map(self._key, key))
        return "None" if key is None else as_text(self.convert(key))

    def _simpler(self, value: Any) -> object:
        """One step towards JSON."""
        if (known := from_library(value)) is not NOT_KNOWN:
            return known
        if isinstance(value, Enum):
            return value.value
        if isinstance(value, float):
            return float(value)
        if isinstance(value, bytes | bytearray | memoryview):
            return _text_or_file(bytes(value))
        if isinstance(value, io.BytesIO | io.StringIO):
            return value.getvalue()
        if isinstance(value, io.BufferedIOBase):
            return value.read(MAX_BYTES + 1)
        if isinstance(value, Mapping) or (type(value).__module__ == "sqlite3" and hasattr(value, "keys")):
            return dict(value)
        if isinstance(value, SimpleNamespace):
            return vars(value)
        if isinstance(value, type):
            raise ValueError(f"it holds the class {value.__name__}, not one of its instances")
        if serializer := getattr(type(value), "__pydantic_serializer__", None):
            return self._fields(value, serializer)
        if dataclasses.is_dataclass(value):
            return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        if isinstance(value, list | tuple | set | frozenset | deque | Iterator):
            return _listed(value)
        return pydantic_core.to_jsonable_python(value, fallback=lambda other: self.convert(_last_resort(other)))

    def _fields(self, model: Any, serializer: pydantic_core.SchemaSerializer) -> object:
        """A pydantic model's own JSON form, unless it holds what pydantic cannot write, such as binary data."""
        try:
            context = {"found": self.files}
            return serializer.to_python(model, mode="json", by_alias=True, fallback=self.convert, context=context)
        except (ValueError, TypeError):
            return serializer.to_python(model, by_alias=True)


def _text_or_file(data: bytes) -> str | File:
    file = File(data)
    if file.media_type != UNKNOWN_TYPE or b"\0" in data:
        return file
    try:
        return data.decode()
    except UnicodeDecodeError:
        return file


def _listed(items: Iterable[object]) -> list[object]:
    if len(listed := list(islice(items, MAX_LAZY_ITEMS + 1))) > MAX_LAZY_ITEMS:
        raise ValueError(f"it has more than {MAX_LAZY_ITEMS:,} items")
    return listed


def _last_resort(value: Any) -> object:
    kind: Any = type(value)
    if callable(getattr(kind, "tolist", None)):
        return value.tolist()
    if isinstance(value, Collection) and kind.__str__ is object.__str__ and not hasattr(value, "shape"):
        return _listed(value)
    # An object's own text stands for it, unless that is only a label, or a display that leaves out the data.
    if re.fullmatch(r"<[^<>]*(<.*>)?[^<>/]*>", text := str(value)) or hasattr(value, "shape"):
        raise ValueError(f"it holds a {kind.__name__}")
    return text
