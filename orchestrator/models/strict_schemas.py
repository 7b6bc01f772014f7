"""JSON Schemas of answers, as endpoints take them: with an object at the root, and in OpenAI's subset when strict."""

from collections.abc import Collection, Iterator
from functools import partial

from planact.core.data.json import Json, JsonObject, dumps
from planact.core.data.schema import closed_object, rewritten
from planact.core.data.schema_walk import SchemaWalk

WRAPPER = "value"

_MAPS = ("properties", "$defs", "definitions", "patternProperties")
_DEFINITIONS = ("$defs", "definitions")
_STRUCTURE = {"type", "properties", "required", "additionalProperties", "items", "anyOf", "enum", "const", "$ref"}
CONSTRAINTS = (
    *("minLength", "maxLength", "pattern", "format", "minItems", "maxItems"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
)
_REPETITIONS, _MAX_REPETITIONS = ("minLength", "maxLength", "minItems", "maxItems"), 2000
_STRICT_KEYWORDS = {*_STRUCTURE, *_DEFINITIONS, *CONSTRAINTS, "description"}
_ONLY_DESCRIBED = {"default", "examples", "uniqueItems", "minProperties", "maxProperties"}
_WAY_OUT = "Invent nothing. If the task cannot be done, give null for every field."
_BEYOND_STRICT = {"allOf", "not", "if", "prefixItems", "patternProperties", "dependentRequired", "dependentSchemas"}
_STRICT_FORMATS = {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
_MAX_DEPTH, _MAX_PROPERTIES, _MAX_ENUM_VALUES, _MAX_CHARACTERS = 10, 5000, 1000, 120_000
_LONG_ENUM, _MAX_LONG_ENUM_CHARACTERS = 250, 15_000
_MAX_INLINED = 200  # references can double a schema's size at each level


class _NotStrict(Exception):
    pass


def needs_wrapper(schema: JsonObject) -> bool:
    root = resolve_root(schema)
    return root.get("type") != "object" or "anyOf" in root or "oneOf" in root


def object_rooted(schema: JsonObject) -> JsonObject:
    """The schema itself, or that of `{"value": ...}` around it."""
    if not needs_wrapper(schema):
        return resolve_root(schema)
    definitions: JsonObject = {}
    wrapper = closed_object({WRAPPER: embed(schema, definitions, "")})
    return wrapper | ({"$defs": definitions} if definitions else {})


def embed(schema: JsonObject, definitions: JsonObject, prefix: str) -> JsonObject:
    """Make a schema fit to sit inside another, whose `$defs` will be `definitions`."""
    root, rooted = f"{prefix}Root", False

    def repoint(node: JsonObject) -> JsonObject:
        nonlocal rooted
        if not isinstance(target := node.get("$ref"), str) or not target.startswith("#"):
            return node
        section, _, name = target[2:].partition("/")
        rooted |= section not in _DEFINITIONS
        return node | {"$ref": f"#/$defs/{prefix}{name}" if section in _DEFINITIONS else f"#/$defs/{root}{target[1:]}"}

    inner = rewritten(schema, repoint)
    inner.pop("$schema", None)
    for section in _DEFINITIONS:
        definitions |= {prefix + name: value for name, value in inner.pop(section, {}).items()}
    if rooted:
        definitions[root] = inner
    return inner


def without(schema: JsonObject, keywords: Collection[str]) -> JsonObject:
    """Without these keywords, and without the large bounds on which llama.cpp drops its whole grammar."""

    def stays(key: str, value: Json) -> bool:
        return key not in keywords and not _is_large_bound(key, value)

    return rewritten(schema, lambda node: {key: value for key, value in node.items() if stays(key, value)})


def with_note(node: JsonObject, note: str) -> JsonObject:
    return node | {"description": f"{node.get('description', '')} {note}".strip()}


def with_losses_described(schema: JsonObject, refused: Collection[str]) -> JsonObject:
    """For a model that sees only the schema that is enforced: what will be taken out of that goes into descriptions."""

    def is_lost(key: str, value: Json) -> bool:
        if key == "format":
            return key in refused or value not in _STRICT_FORMATS
        return key in refused or _is_large_bound(key, value) or (key in _ONLY_DESCRIBED and value is not None)

    def describe(node: JsonObject) -> JsonObject:
        if lost := {key: value for key, value in node.items() if is_lost(key, value)}:
            node = with_note(node, dumps(lost))
        if "$ref" in node and "description" in node:  # nothing may stand beside a reference
            return {"anyOf": [{"$ref": node["$ref"]}]} | {key: node[key] for key in node if key != "$ref"}
        return node

    return rewritten(schema, describe)


def with_way_out(schema: JsonObject, most_unions: float) -> JsonObject:
    """A strict schema that also allows null in every required field. Without that, a model has to invent a result."""
    walk = SchemaWalk(schema)
    bound = [name for name in schema.get("required", ()) if not walk.allows_null(name)]
    unions = sum("anyOf" in node or isinstance(node.get("type"), list) for node, _ in _walk(schema, 0))
    if not bound or unions + len(bound) > most_unions:
        return schema
    fields = {name: _or_null(field) if name in bound else field for name, field in schema["properties"].items()}
    return with_note(schema | {"properties": fields}, _WAY_OUT)


def took_way_out(answer: Json, schema: JsonObject) -> bool:
    """Whether an unwrapped answer is all nulls, which its own schema does not allow."""
    walk = SchemaWalk(schema)
    if needs_wrapper(schema):
        return answer is None and not walk.allows_null()
    is_blank = isinstance(answer, dict) and bool(answer) and all(value is None for value in answer.values())
    return is_blank and not all(map(walk.allows_null, resolve_root(schema).get("required", ())))


def _or_null(field: JsonObject) -> JsonObject:
    inner = {key: value for key, value in field.items() if key != "description"}
    choices = inner["anyOf"] if inner.keys() == {"anyOf"} else [inner]
    return {"anyOf": [*choices, {"type": "null"}]} | {key: field[key] for key in field.keys() - inner.keys()}


def _is_large_bound(key: str, value: Json) -> bool:
    return key in _REPETITIONS and isinstance(value, int) and value >= _MAX_REPETITIONS


def inlined(schema: JsonObject) -> JsonObject | None:
    """With each reference replaced by its target, as many chat templates need. None if that has no end."""
    left = _MAX_INLINED

    def replace(node: JsonObject, within: tuple[str, ...] = ()) -> JsonObject:
        nonlocal left
        if not isinstance(pointer := node.get("$ref"), str):
            return node
        section, _, name = pointer[2:].partition("/")
        target = schema.get(section, {}).get(name) if section in _DEFINITIONS else None
        if (left := left - 1) < 0 or pointer in within or not isinstance(target, dict):
            raise LookupError(pointer)
        expanded = rewritten(target, lambda inner: replace(inner, (*within, pointer)))
        return expanded | {key: value for key, value in node.items() if key != "$ref"}

    try:
        return rewritten({key: value for key, value in schema.items() if key not in _DEFINITIONS}, replace)
    except (LookupError, RecursionError):
        return None


def strict(schema: JsonObject, *, allows_optional: bool) -> JsonObject | None:
    """The strict form of an object's schema, or None if it has none.

    Where every field must be required, an optional one may be null instead. `SchemaWalk.without_unset` undoes that.
    """
    definitions = {section: schema[section] for section in _DEFINITIONS if section in schema}
    try:
        result = rewritten(schema, partial(_strict_node, definitions=definitions, allows_optional=allows_optional))
    except _NotStrict:
        return None
    nodes = list(_walk(result, 0))
    names = [name for node, _ in nodes for name in node.get("properties", ())]
    enums = [node["enum"] for node, _ in nodes if "enum" in node]
    values = [value for enum in enums for value in enum]
    fits = (
        max(depth for _, depth in nodes) <= _MAX_DEPTH
        and len(names) <= _MAX_PROPERTIES
        and len(values) <= _MAX_ENUM_VALUES
        and all(len(enum) <= _LONG_ENUM or len(dumps(enum)) <= _MAX_LONG_ENUM_CHARACTERS for enum in enums)
        and len(dumps([names, values])) <= _MAX_CHARACTERS
    )
    return result if fits else None


def _strict_node(node: JsonObject, definitions: JsonObject, allows_optional: bool) -> JsonObject:
    if len(node.get("allOf", ())) == 1:
        node = node["allOf"][0] | {key: node[key] for key in node if key != "allOf"}
    if "$ref" in node:
        return {key: node[key] for key in ("$ref", *_DEFINITIONS) if key in node}
    if _BEYOND_STRICT & node.keys():
        raise _NotStrict
    node = {"anyOf" if key == "oneOf" else key: value for key, value in node.items()}
    node = {key: value for key, value in node.items() if key in _STRICT_KEYWORDS}
    if node.get("format") not in _STRICT_FORMATS:
        node.pop("format", None)
    if "type" not in node and all(isinstance(value, str) for value in node.get("enum", [node.get("const")])):
        node["type"] = "string"
    kinds = node["type"] if isinstance(node.get("type"), list) else [node.get("type")]
    if "object" in kinds and node.get("additionalProperties", "properties" not in node) is not False:
        raise _NotStrict  # an open map
    children = [*node.get("properties", {}).values(), *([node.get("items")] if "array" in kinds else [])]
    if not node.keys() & {"type", "anyOf"} or not all(isinstance(child, dict) for child in children):
        raise _NotStrict  # any value at all
    if "object" not in kinds:
        return node
    fields = node.get("properties", {})
    required = [name for name in fields if name in node.get("required", ())]
    if allows_optional:
        return node | closed_object(fields) | {"type": node["type"], "required": required}
    fields = {
        name: field if name in required or SchemaWalk(definitions | field).allows_null() else _or_null(field)
        for name, field in fields.items()
    }
    return node | closed_object(fields) | {"type": node["type"]}


def resolve_root(schema: JsonObject) -> JsonObject:
    """A recursive type's schema is only a reference to one of its definitions."""
    section, _, name = str(schema.get("$ref", ""))[2:].partition("/")
    if section in _DEFINITIONS and isinstance(target := schema.get(section, {}).get(name), dict):
        return target | {section: schema[section]}
    return schema


def _walk(node: JsonObject, depth: int) -> Iterator[tuple[JsonObject, int]]:
    depth += "properties" in node
    yield node, depth
    for child in (*(c for key in _MAPS for c in node.get(key, {}).values()), *node.get("anyOf", ()), node.get("items")):
        if isinstance(child, dict):
            yield from _walk(child, depth)
