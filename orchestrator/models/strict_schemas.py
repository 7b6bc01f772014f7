"""JSON Schemas as endpoints take them: an object at the root, and OpenAI's documented subset when strict."""

from collections.abc import Callable, Collection, Iterator

from planact.core.data.json import Json, JsonObject, dumps
from planact.core.data.schema import closed_object

WRAPPER = "value"

_MAPS = ("properties", "$defs", "definitions", "patternProperties")
_CHILDREN = ("items", "additionalProperties", "anyOf", "oneOf", "allOf", "prefixItems", "not", "if", "then", "else")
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

    inner: JsonObject = _rewrite(schema, repoint)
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

    pruned: JsonObject = _rewrite(schema, lambda node: {key: value for key, value in node.items() if stays(key, value)})
    return pruned


def strict(schema: JsonObject) -> JsonObject | None:
    """The strict form of an object's schema, or None if it has none. Optional fields become required."""
    try:
        result: JsonObject = _rewrite(schema, _strict_node)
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


def _rewrite(node: Json, change: Callable[[JsonObject], JsonObject]) -> Json:
    """A copy with `change` applied to every schema inside, innermost first. Names and literals are left alone."""
    if isinstance(node, list):
        return [_rewrite(item, change) for item in node]
    if not isinstance(node, dict):
        return node
    copy = dict(node)
    for key, value in node.items():
        if key in _MAPS and isinstance(value, dict):
            copy[key] = {name: _rewrite(child, change) for name, child in value.items()}
        elif key in _CHILDREN:
            copy[key] = _rewrite(value, change)
    return change(copy)


def _walk(node: JsonObject, depth: int) -> Iterator[tuple[JsonObject, int]]:
    depth += "properties" in node
    yield node, depth
    for child in (*(c for key in _MAPS for c in node.get(key, {}).values()), *node.get("anyOf", ()), node.get("items")):
        if isinstance(child, dict):
            yield from _walk(child, depth)
