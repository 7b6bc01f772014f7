"""JSON Schemas as endpoints take them: an object at the root, no references in tools, OpenAI's subset when strict."""

from collections.abc import Collection, Iterator
from functools import lru_cache

from planact.core.data.json import Json, JsonObject, dumps, loads
from planact.core.data.schema import closed_object, rewritten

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
_BEYOND_STRICT = {"allOf", "not", "if", "prefixItems", "patternProperties", "dependentRequired", "dependentSchemas"}
_STRICT_FORMATS = {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
_MAX_DEPTH, _MAX_PROPERTIES, _MAX_ENUM_VALUES, _MAX_CHARACTERS = 10, 5000, 1000, 120_000
_LONG_ENUM, _MAX_LONG_ENUM_CHARACTERS = 250, 15_000
_MAX_INLINED = 200  # references can double a schema's size at each level


class _NotStrict(Exception):
    pass


def needs_wrapper(schema: JsonObject) -> bool:
    root = _resolve_root(schema)
    return root.get("type") != "object" or "anyOf" in root or "oneOf" in root


def object_rooted(schema: JsonObject) -> JsonObject:
    """The schema itself, or that of `{"value": ...}` around it."""
    if not needs_wrapper(schema):
        return _resolve_root(schema)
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
        return key not in keywords and not (
            key in _REPETITIONS and isinstance(value, int) and value >= _MAX_REPETITIONS
        )

    return rewritten(schema, lambda node: {key: value for key, value in node.items() if stays(key, value)})


def for_tool(schema: JsonObject) -> JsonObject:
    """A tool's parameters in a form that every endpoint takes. planact validates calls against the whole schema."""
    return _for_tool(dumps(schema))


@lru_cache(maxsize=1024)
def _for_tool(written: str) -> JsonObject:
    schema = _resolve_root(loads(written))
    root = rewritten(inlined(schema) or schema, _with_items)
    # The root must be a plain object. Of a choice between several, it gets the fields of them all.
    branches = [
        branch for key in ("anyOf", "oneOf", "allOf") for branch in root.pop(key, ()) if isinstance(branch, dict)
    ]
    fields = {name: field for part in (*branches, root) for name, field in part.get("properties", {}).items()}
    return root | {"type": "object", "properties": fields}


def _with_items(node: JsonObject) -> JsonObject:
    """OpenAI and Gemini refuse an array with no `items`, which is how a tuple is written."""
    kinds = node["type"] if isinstance(node.get("type"), list) else [node.get("type")]
    if "array" not in kinds or isinstance(node.get("items"), dict):
        return node
    places = node["items"] if isinstance(node.get("items"), list) else node.get("prefixItems", [])
    choices = list({dumps(place): place for place in places}.values())
    return node | {"items": {"anyOf": choices} if len(choices) > 1 else choices[0] if choices else {}}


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


def strict(schema: JsonObject) -> JsonObject | None:
    """The strict form of an object's schema, or None if it has none. Optional fields become required."""
    try:
        result = rewritten(schema, _strict_node)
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


def _strict_node(node: JsonObject) -> JsonObject:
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
    if "object" in kinds:
        if node.get("additionalProperties", "properties" not in node) is not False:
            raise _NotStrict  # an open map
        node |= closed_object(node.get("properties", {})) | {"type": node["type"]}
    children = [*node.get("properties", {}).values(), *([node.get("items")] if "array" in kinds else [])]
    if not node.keys() & {"type", "anyOf"} or not all(isinstance(child, dict) for child in children):
        raise _NotStrict  # any value at all
    return node


def _resolve_root(schema: JsonObject) -> JsonObject:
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
