"""A form for a tool's arguments, made from its JSON Schema, and the arguments that a filled-in form stands for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from planact.core.data.json import Json, JsonObject, as_text, dumps, loads
from planact.core.errors import ConfigError
from planact.core.terminal_text import inert
from planact.views.formatting import pretty

_SIMPLE_TYPES = {str: "string", int: "number", float: "number", bool: "boolean"}


@dataclass(frozen=True)
class Field:
    name: str
    kind: str
    """`string`, `number`, `choice`, or `json` for any other value."""
    text: str
    """What the field holds at first."""
    description: str = ""
    required: bool = False
    choices: Sequence[Json] = ()

    @property
    def options(self) -> list[str]:
        """The texts to choose from. The empty one leaves the argument out."""
        return list(dict.fromkeys([*([] if self.required else [""]), self.text, *map(as_text, self.choices)]))

    def parse(self, text: str) -> Json:
        if self.kind == "string":
            return text
        if matching := [choice for choice in self.choices if as_text(choice) == text]:
            return matching[0]
        return parse_json(text, self.name, "a number" if self.kind == "number" else "valid JSON")


def fields_of(schema: JsonObject, arguments: JsonObject) -> list[Field]:
    """An argument that the schema does not describe gets a field that suits its value."""
    properties = schema.get("properties", {})
    fields = []
    for name in arguments | properties:
        value, described = arguments.get(name), _plain(properties.get(name), schema)
        kind = described.get("type") or _SIMPLE_TYPES.get(type(value))
        choices = described.get("enum") or ([True, False] if kind == "boolean" else [])
        kind = "choice" if choices else "number" if kind in ("integer", "number") else kind
        if kind not in ("choice", "number", "string") or (kind == "string" and not isinstance(value, str | None)):
            kind = "json"
        text = "" if value is None else as_json(value) if kind == "json" else as_text(value)
        required = name in schema.get("required", ())
        fields.append(Field(name, kind, text, described.get("description", ""), required, choices))
    return fields


def edited_arguments(fields: Sequence[Field], arguments: JsonObject, given: Mapping[str, str]) -> JsonObject:
    """A field that was left alone keeps its exact value, and an optional one that was emptied is left out."""
    edited = dict(arguments)
    for field in fields:
        if (text := changed_text(given, f"argument:{field.name}", field.text)) is None:
            continue
        if text or field.required:
            edited[field.name] = field.parse(text)
        else:
            edited.pop(field.name, None)
    return edited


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


def _plain(described: Json, root: JsonObject) -> JsonObject:
    """Without the wrapping that an optional or a named type has."""
    if not isinstance(described, dict):
        return {}
    options = [option for option in described.get("anyOf", ()) if option != {"type": "null"}]
    inner = options[0] if len(options) == 1 and isinstance(options[0], dict) else described
    named = root.get("$defs", {}).get(inner.get("$ref", "").rpartition("/")[2], {})
    return dict(named | inner | described)
