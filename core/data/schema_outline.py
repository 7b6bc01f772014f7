"""A JSON Schema as lines of text, which a recording keeps and a replay compares."""

from collections.abc import Iterator

from planact.core.data.json import Json, JsonObject, dumps


def outline(schema: JsonObject | None) -> str:
    """What a schema says, a line for each field, however it is spelled."""
    return "\n".join(_fields("", schema)) if schema else ""


def _fields(path: str, schema: Json) -> Iterator[str]:
    if not isinstance(schema, dict):
        return
    said = [schema.get(name) for name in ("type", "enum", "const", "description")]
    if any(said):
        yield " ".join([f"{path or 'it'}:", *(each if isinstance(each, str) else dumps(each) for each in said if each)])
    for name, inner in (schema.get("properties", {}) | schema.get("$defs", {})).items():
        yield from _fields(f"{path}.{name}".lstrip(".") + "?" * (name not in schema.get("required", ())), inner)
    yield from _fields(f"{path}[]", schema.get("items"))
    for option in (*schema.get("anyOf", ()), *schema.get("oneOf", ())):
        yield from _fields(path, option)
