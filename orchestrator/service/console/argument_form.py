"""A form for a tool's arguments, made from its JSON Schema, and the arguments that a filled-in form stands for."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from planact.core.data.json import Json, JsonObject, as_text, dumps, loads
from planact.core.errors import ConfigError
from planact.core.redaction import MARK
from planact.core.terminal_text import inert
from planact.views.formatting import pretty

FieldKind = Literal["string", "number", "decimal", "date", "choice", "strings", "numbers", "json"]
"""`strings` and `numbers` are lists with an entry on each line. A `decimal` is sent as text, to keep its digits."""

_TYPES_OF_VALUES = {str: "string", int: "number", float: "number", bool: "boolean", list: "array"}


@dataclass(frozen=True)
class Field:
    name: str
    kind: FieldKind
    text: str
    """What the field holds at first."""
    description: str = ""
    choices: Sequence[Json] = ()
    takes_none: bool = False
    is_optional: bool = False
    """Whether it can be left out without a default taking its place."""

    @property
    def options(self) -> list[str]:
        """The texts to choose from."""
        empty = [""] if self.takes_none or self.is_optional else []
        return list(dict.fromkeys([*empty, self.text, *map(as_text, self.choices)]))

    def parse(self, text: str) -> Json:
        lines = [line.strip() for line in text.splitlines() if line.strip()]
        match self.kind:
            case "string":
                return text
            case "strings":
                return lines
            case "numbers":
                return [parse_json(line, f"Each line of {self.name}", "a number") for line in lines]
        if not lines:
            raise ConfigError(f"{self.name} cannot be empty: give it a value.")
        if self.kind in ("decimal", "date"):
            return text.strip()
        if matching := [choice for choice in self.choices if as_text(choice) == text]:
            return matching[0]
        return parse_json(text, self.name, "a number" if self.kind == "number" else "valid JSON")


def fields_of(schema: JsonObject, arguments: JsonObject) -> list[Field]:
    """An argument that the schema does not describe gets a field that suits its value."""
    properties = schema.get("properties", {})
    optional = properties.keys() - set(schema.get("required", ()))
    fields = []
    for name in arguments | properties:
        value, described = arguments.get(name), _plain(properties.get(name), schema)
        types = _types(described) or {_TYPES_OF_VALUES.get(type(value), "object")}
        choices = described.get("enum") or ([True, False] if types - {"null"} == {"boolean"} else [])
        kind: FieldKind = "choice" if choices else _kind(types - {"null"}, described, value)
        fields.append(
            Field(
                name,
                kind,
                _text(kind, value),
                described.get("description", ""),
                [choice for choice in choices if choice is not None],
                takes_none="null" in types or None in choices or (name in arguments and value is None),
                is_optional=name in optional and "default" not in described and kind not in ("strings", "numbers"),
            )
        )
    return fields


def edited_arguments(fields: Sequence[Field], arguments: JsonObject, given: Mapping[str, str]) -> JsonObject:
    """A field that was left alone keeps its exact value. One that was emptied is None, if the tool takes that.

    It never falls back on the tool's default, which the person has not seen.
    """
    changes: JsonObject = {}
    left_out = set()
    for field in fields:
        if (text := changed_text(given, f"argument:{field.name}", field.text)) is None:
            continue
        if not text.strip() and field.takes_none:
            changes[field.name] = None
        elif not text.strip() and field.is_optional:
            left_out.add(field.name)
        else:
            changes[field.name] = field.parse(text)
    if not (changes or left_out):
        return arguments
    # A secret that the policy or a default supplied is shown as a placeholder, and will be supplied again.
    return {name: value for name, value in arguments.items() if value != MARK and name not in left_out} | changes


def changed_text(given: Mapping[str, str], name: str, shown: str) -> str | None:
    """None if a field still holds what the page put in it, where control characters are spelled out."""
    text = given.get(name)
    return None if text is None or text == inert(shown) else text


def as_json(value: Json) -> str:
    return dumps(value) if isinstance(value, str) else pretty(value)


def parse_json(text: str, name: str, wanted: str = "valid JSON") -> Json:
    try:
        return loads(text)
    except ValueError:
        raise ConfigError(f"{name} must be {wanted}, and {text[:60]!r} is not.") from None


def _kind(types: set[str], described: JsonObject, value: Json) -> FieldKind:
    if types == {"number", "string"} and isinstance(value, str | None):  # as pydantic describes a Decimal
        return "decimal"
    if types and types <= {"integer", "number"}:
        return "number"
    if types == {"string"} and isinstance(value, str | None):
        is_date = described.get("format") == "date" and (value is None or re.fullmatch(r"\d{4}-\d\d-\d\d", value))
        return "date" if is_date else "string"
    if types == {"array"} and isinstance(value, list | None):
        entries = value or []
        entry_types = _types(described.get("items")) or {_TYPES_OF_VALUES.get(type(each), "") for each in entries}
        if entry_types == {"string"} and all(isinstance(each, str) and _is_a_line(each) for each in entries):
            return "strings"
        if entry_types and entry_types <= {"integer", "number"}:
            return "numbers"
    return "json"


def _text(kind: FieldKind, value: Json) -> str:
    if value is None:
        return ""
    if kind in ("strings", "numbers"):
        return "\n".join(map(as_text, value))
    return as_json(value) if kind == "json" else as_text(value)


def _is_a_line(text: str) -> bool:
    return text.splitlines() == [text.strip()]


def _types(described: Json) -> set[str]:
    """The JSON types that a schema names, in any of its alternatives."""
    if not isinstance(described, dict):
        return set()
    named = described.get("type", [])
    own = {named} if isinstance(named, str) else set(named)
    return own.union(*map(_types, described.get("anyOf", ())))


def _plain(described: Json, root: JsonObject) -> JsonObject:
    """Without the wrapping that an optional or a named type has."""
    if not isinstance(described, dict):
        return {}
    options = [option for option in described.get("anyOf", ()) if option != {"type": "null"}]
    inner = options[0] if len(options) == 1 and isinstance(options[0], dict) else described
    named = root.get("$defs", {}).get(inner.get("$ref", "").rpartition("/")[2], {})
    return dict(named | inner | described)
