"""Turning what a tool returns, or a caller gives, into JSON without losing any of it.

`json.dumps` is for planact's own records and never refuses. This is for other people's values, and refuses what it
cannot represent.
"""

import dataclasses
import io
import math
import re
from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator, Mapping
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from itertools import islice
from types import SimpleNamespace
from typing import Any

import pydantic_core

from planact.core.data.files import MAX_BYTES, UNKNOWN_TYPE, File
from planact.core.data.frames import NOT_KNOWN, columns_of_frame, from_library
from planact.core.data.json import Json, as_text, jsonable
from planact.core.tables.types import EVERY_FIELD, Types, merged, name_of, types_of_schema

MAX_LAZY_ITEMS = 5_000_000

_DECIMAL = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?(E[+-][0-9]{1,6})?")
_AS_THEY_ARE = frozenset({str, int, bool, type(None)})
_MANY_KEYS = 200  # An object with more is a lookup by id, and one type stands for all of its values.


@dataclasses.dataclass(frozen=True)
class Converted:
    value: Json
    files: list[File]
    """Those that the value refers to."""
    types: Types = None
    """What the JSON does not say, such as which texts were decimals. Most values have none."""


class KnowsItsTypes(ABC):
    """A value, such as a Table, that says what its types are."""

    @abstractmethod
    def with_types(self) -> tuple[object, Types]:
        """What to record in its place, and the types of that."""


@dataclasses.dataclass(frozen=True)
class WithTypes(KnowsItsTypes):
    """A value as it was recorded, with the types that were recorded beside it."""

    value: object
    types: Types

    def with_types(self) -> tuple[object, Types]:
        return self.value, self.types


def to_json(value: object) -> Converted:
    """The value exactly as it will read back from the store. Raises ValueError that says what has no JSON form."""
    converter = _Converter()
    try:
        plain, types = converter.convert(value)
        return Converted(jsonable(plain), converter.files, types)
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

    def convert(self, value: Any) -> tuple[Json, Types]:
        kind = type(value)
        if kind in _AS_THEY_ARE:
            return value, None
        if kind is list:
            return self._list(value)
        if kind is dict:
            return self._object(value)
        if kind is float:
            if math.isinf(value):
                return f"{Decimal(value)}", "number"
            return None if math.isnan(value) else value, None
        if isinstance(value, File):
            self.files.append(value)
            return value.reference, "file"
        if isinstance(value, KnowsItsTypes):
            inner, types = value.with_types()
            return self._plain(inner), types
        plain, types = self.convert(self._simpler(value))
        return plain, types if plain is None else _with_own_types(value, plain, types)

    def _plain(self, value: Any) -> Json:
        return self.convert(value)[0]

    def _list(self, entries: list[Any]) -> tuple[Json, Types]:
        plain, types = list(entries), None
        for position, entry in enumerate(entries):
            if type(entry) not in _AS_THEY_ARE:
                plain[position], found = self.convert(entry)
                if found != types:
                    types = merged(types, found)
        return plain, None if types is None else [types]

    def _object(self, mapping: dict[Any, Any]) -> tuple[Json, Types]:
        if all(type(key) is str for key in mapping):
            plain = dict(mapping)
        else:
            keys = [self._key(key) for key in mapping]
            if len(set(keys)) < len(keys):
                raise ValueError(f"two of its keys are both {Counter(keys).most_common(1)[0][0]!r} in JSON")
            plain = dict(zip(keys, mapping.values(), strict=True))
        types = {}
        for key, entry in plain.items():
            if type(entry) not in _AS_THEY_ARE:
                plain[key], found = self.convert(entry)
                if found is not None:
                    types[key] = found
        if _MANY_KEYS < len(types) == len(plain) and all(each == found for each in types.values()):
            return plain, {EVERY_FIELD: found}
        return plain, types or None

    def _key(self, key: object) -> str:
        if isinstance(key, tuple):
            return ",".join(map(self._key, key))
        return "None" if key is None else as_text(self._plain(key))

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
        return pydantic_core.to_jsonable_python(value, fallback=lambda other: self._plain(_last_resort(other)))

    def _fields(self, model: Any, serializer: pydantic_core.SchemaSerializer) -> object:
        """A pydantic model's own JSON form, unless it holds what pydantic cannot write, such as binary data."""
        try:
            context = {"found": self.files}
            return serializer.to_python(model, mode="json", by_alias=True, fallback=self._plain, context=context)
        except (ValueError, TypeError):
            return serializer.to_python(model, by_alias=True)


def _with_own_types(value: object, plain: Json, found: Types) -> Types:
    """The types that were `found` inside a value, with what its class adds to them."""
    kind = type(value)
    if (columns := columns_of_frame(value)) is not None:
        return merged([columns], found)
    if hasattr(kind, "__pydantic_core_schema__"):
        return merged(_types_of_model(kind), found)  # type: ignore[arg-type]
    if found is None and isinstance(plain, str) and not isinstance(value, bytes | io.IOBase):
        return name_of(kind) or "text"  # An id or an enum's value is text, even if it has only digits.
    return found


@lru_cache(maxsize=1024)
def _types_of_model(model: type) -> Types:
    from pydantic import PydanticUserError, TypeAdapter
    from pydantic.json_schema import GenerateJsonSchema

    class Quiet(GenerateJsonSchema):
        def emit_warning(self, *_: Any, **__: Any) -> None:
            """Its warnings are about defaults, which do not matter here."""

    try:
        return types_of_schema(TypeAdapter(model).json_schema(schema_generator=Quiet))
    except PydanticUserError:  # It has a field with no schema.
        return None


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
