"""Files as a tool's arguments. A model names a file; guards and the journal see its reference; the function, itself."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from planact.core.data.files import NAME_FORMAT, File, is_reference
from planact.core.data.json import Json, JsonObject, dumps
from planact.core.errors import unknown

_BASE64 = re.compile(r'base.?64|"format":"byte"', re.IGNORECASE)


def with_references(value: Json, schema: Json, root: JsonObject, files: Mapping[str, File]) -> Json:
    """The value with a reference for each name where the schema asks for a file. Raises ValueError."""
    if not isinstance(schema, dict) or is_reference(value):
        return value
    if isinstance(value, str) and schema.get("format") == NAME_FORMAT:
        if value not in files:
            raise ValueError(unknown("file", value, files))
        return files[value].reference
    options = [*schema.get("anyOf", ()), *schema.get("oneOf", ())]
    if isinstance(value, str) and value not in files and {"type": "string"} in options:
        return value  # `File | str`
    for option in (root.get("$defs", {}).get(schema.get("$ref", "").rpartition("/")[2]), *options):
        value = with_references(value, option, root, files)
    if isinstance(value, list):
        inner = [*schema.get("prefixItems", ()), *[schema.get("items")] * len(value)]
        return [with_references(entry, kind, root, files) for entry, kind in zip(value, inner, strict=False)]
    if isinstance(value, dict) and not is_reference(value):
        fields, other = schema.get("properties", {}), schema.get("additionalProperties")
        return {name: with_references(entry, fields.get(name, other), root, files) for name, entry in value.items()}
    return value


def asks_for_base64(name: str, schema: Json) -> bool:
    """Servers say so in a keyword, in the parameter's name or in its description."""
    text = dumps(schema)
    return '"string"' in text and bool(_BASE64.search(name + text))


def each_file(value: Any, change: Callable[[File], Any]) -> Any:
    """An argument with `change` applied to the file that it is, or to each of those that it lists."""
    if isinstance(value, list):
        return [each_file(entry, change) for entry in value]
    if is_reference(value):
        return change(File.from_reference(value))
    return change(value) if isinstance(value, File) else value
