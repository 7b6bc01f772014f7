"""Keeping secrets out of the store, and so out of every view of it.

A record's type says which of its fields are structure, which are text and which are data: see `data/field_types.py`.
A record that lost anything is marked `redacted`, so that a later process knows that its placeholders are real.
Under `learnt` it keeps fingerprints of its fields' values, by which that process knows them in later text.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    Literal,
    NotRequired,
    Required,
    Union,
    get_args,
    get_origin,
    get_type_hints,
    is_typeddict,
)

from pydantic import BaseModel

from planact.core.data.field_types import INTACT, LISTS_ONLY, TYPE_NAMES, RecordOf
from planact.core.data.files import is_reference as is_file
from planact.core.data.json import Json, JsonObject, dumps, loads
from planact.core.errors import ConfigError, expect
from planact.core.journal.steps import Step
from planact.core.learnt_values import SHORTEST, Fingerprints

MARK = "[redacted]"
_REFERENCE = re.compile(r"((?<!\$)\$\{[^{}]+\})")


@dataclass(frozen=True, kw_only=True)
class Redact:
    """What must never be stored. API keys need not be listed."""

    values: Sequence[str] = ()
    fields: Sequence[str] = ()
    """Names, in any case, of fields in inputs, arguments and results. Their values are also removed from later text."""

    def __post_init__(self) -> None:
        if isinstance(self.values, str) or isinstance(self.fields, str):
            raise ConfigError("Redact takes lists: write values=[…] and fields=[…].")
        for entry in (*self.values, *self.fields):
            expect("Redact", entry, str, "lists of strings")
        if any(len(value) < SHORTEST for value in self.values):
            raise ConfigError(f"Redact: a value needs at least {SHORTEST} characters; name its field instead.")


def has_placeholder(value: Json) -> bool:
    return MARK in dumps(value)


class Redactor:
    """One run's redaction. It learns the values of named fields as they pass."""

    def __init__(self, rules: Redact, classes: Iterable[type] = (), key: Callable[[], bytes] = bytes) -> None:
        """`classes` are those that rows refer to by name. `key` gives the fingerprints' key when it is needed."""
        self._fingerprints = Fingerprints(key)
        self._of_fields: set[str] = set()
        """The spellings of the values that the record in hand has in its named fields."""
        self._classes = {cls.__name__: cls for cls in classes}
        self._fields = {name.casefold() for name in rules.fields}
        self._values: list[str] = []
        self._spellings: set[str] = set()
        self.has_redacted = False
        self._learn(rules.values)
        names = "|".join(map(re.escape, sorted(rules.fields)))
        self._field_in_text = re.compile(
            rf'("(?:{names})"\s*:\s*)(?!"\$\{{[^{{}}"]+\}}")("(?:[^"\\]|\\.)*"?|-?[\d.]+)' if names else "(?!)",
            re.IGNORECASE,
        )

    def dumps(self, step: Step) -> str:
        """A step's data as it is stored."""
        text = dumps(step.data)
        return dumps(self.record(step.data, step.row_type)) if self._may_match(text) else text

    def record(self, record: Mapping[str, Any], of_type: type) -> JsonObject:
        """A copy of one of planact's records, fit to be stored."""
        if not self._may_match(text := dumps(record)):
            return dict(loads(text))
        self._of_fields = set()
        cleaned: JsonObject = self._clean(record, of_type)
        if dumps(cleaned) != text:
            cleaned["redacted"] = self.has_redacted = True
        if self._of_fields:
            cleaned["learnt"] = sorted({*record.get("learnt", ()), *map(self._fingerprints.of, self._of_fields)})
        return cleaned

    def recall(self, records: Iterable[Mapping[str, Any]]) -> None:
        """Learn from a run's stored job or steps what an earlier process had learnt."""
        for record in records if self._fields else ():
            self._fingerprints.seek(record.get("learnt", ()))

    def data(self, value: Json) -> Json:
        """A copy of a value that is wholly a user's, a model's or a tool's."""
        return self._clean(value, Any)

    def would_change(self, value: Json) -> bool:
        return self._may_match(dumps(value)) and self.data(value) != value

    def text(self, text: str) -> str:
        if self._fingerprints:
            self._learn(self._fingerprints.found_in(text))
        for value in self._values:
            text = text.replace(value, MARK)
        return self._field_in_text.sub(rf'\1"{MARK}"', text) if self._fields else text

    def split(self, text: str) -> tuple[str, str]:
        """For a stream: what can be shown now, and an end that must wait because it may be the start of a secret."""
        text = self.text(text)
        end = self._fingerprints.unfinished_from(text) if self._fingerprints else len(text)
        for start in range(max(len(text) - len(self._values[0]), 0), end) if self._values else ():
            if any(value.startswith(text[start:]) for value in self._values):
                return text[:start], text[start:]
        return text[:end], text[end:]

    def _may_match(self, text: str) -> bool:
        return bool(self._fields) or any(spelling in text for spelling in self._spellings)

    def _learn(self, values: Iterable[str]) -> None:
        known = len(self._spellings)
        for value in values:
            if value not in self._spellings:
                self._spellings |= _spellings_of(value)
        if len(self._spellings) > known:
            self._values = sorted(self._spellings, key=len, reverse=True)

    def _clean(self, value: Json, hint: object) -> Json:
        known = len(self._spellings)
        cleaned = self._walk(value, hint, references=False)
        # A field's value may also stand in text that came before the field.
        return cleaned if len(self._spellings) == known else self._walk(value, hint, references=False)

    def _type_names(self, types: Json) -> Json:
        """A named field loses its types, which may hold the keys of its value."""
        if isinstance(types, list):
            return list(map(self._type_names, types))
        if not isinstance(types, dict):
            return types
        return {
            self.text(name): None if name.casefold() in self._fields else self._type_names(inner)
            for name, inner in types.items()
        }

    def _walk(self, value: Json, hint: object, *, references: bool) -> Json:
        hint, marker = _unwrapped(hint)
        if isinstance(marker, RecordOf):
            hint = self._classes[marker.cls] if isinstance(marker.cls, str) else marker.cls
            references = references or marker.has_references
        elif marker == LISTS_ONLY and isinstance(value, str) and value.lstrip().startswith("["):
            try:
                items = loads(value)
            except ValueError:
                return self.text(value)
            redacted = self._walk(items, Any, references=references)
            return value if redacted == items else dumps(redacted)
        elif marker == TYPE_NAMES:
            return self._type_names(value)
        elif marker in (INTACT, LISTS_ONLY) or get_origin(hint) is Literal:
            return value
        if isinstance(value, str):
            parts = _REFERENCE.split(value) if references else [value]
            return "".join(part if position % 2 else self.text(part) for position, part in enumerate(parts))
        if isinstance(value, list | tuple):
            inner = (get_args(hint) or [Any])[0]
            return [self._walk(entry, inner, references=references) for entry in value]
        if not isinstance(value, dict):
            return value
        if declared := _fields_of(hint):
            return {
                name: self._walk(entry, declared.get(name, Any), references=references) for name, entry in value.items()
            }
        names, inner = get_args(hint) if get_origin(hint) is dict else (str, Any)
        if is_file(value):
            return value | {"$file": self.text(value["$file"])}
        cleaned = {}
        for name, entry in value.items():
            if name == "properties" and value.get("type") == "object" and _are_schemas(entry):
                cleaned[name] = entry
                continue
            if inner is Any and name.casefold() in self._fields and not _is_reference(entry):
                self._learn(values := _scalars(entry))
                self._of_fields.update(*map(_spellings_of, values))
                entry = MARK
            cleaned[self._walk(name, names, references=False)] = self._walk(entry, inner, references=references)
        return cleaned


def _spellings_of(value: str) -> set[str]:
    """As it is, inside JSON, and inside JSON that is quoted in JSON. None if it cannot be told from other text."""
    if len(value) < SHORTEST or value in MARK:
        return set()
    quoted = dumps(value)[1:-1]
    return {value, quoted, dumps(quoted)[1:-1]}


def _unwrapped(hint: Any) -> tuple[Any, object]:
    """A type without its wrappers, and what `field_types` says of it."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return arguments[0], arguments[1]
    if origin in (Required, NotRequired, Union, UnionType):
        options = [option for option in arguments if option is not NoneType]
        return _unwrapped(options[0]) if len(options) == 1 else (Any, None)
    return hint, None


@cache
def _fields_of(hint: Any) -> dict[str, Any]:
    is_model = isinstance(hint, type) and issubclass(hint, BaseModel)
    return get_type_hints(hint, include_extras=True) if is_model or is_typeddict(hint) or is_dataclass(hint) else {}


def _is_reference(value: Json) -> bool:
    """A model's plan may name a field without holding its value, in a reference or a schema."""
    return isinstance(value, str) and bool(_REFERENCE.fullmatch(value))


def _are_schemas(fields: Json) -> bool:
    return isinstance(fields, dict) and all(
        isinstance(field, dict) and (not field or field.keys() & {"type", "$ref", "anyOf", "oneOf", "enum", "const"})
        for field in fields.values()
    )


def _scalars(value: Json) -> list[str]:
    if isinstance(value, dict | list):
        return [text for entry in (value.values() if isinstance(value, dict) else value) for text in _scalars(entry)]
    return [] if value is None or isinstance(value, bool) else [str(value)]
