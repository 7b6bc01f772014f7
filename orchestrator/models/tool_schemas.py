"""A tool's parameters in a form that an endpoint takes, and the way back. Calls are validated against the original."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache

from planact.core.data.json import JsonObject, digest, dumps, loads
from planact.core.data.schema import rewritten
from planact.core.data.schema_walk import SchemaWalk
from planact.models import quirks
from planact.models.lenient_json import as_object
from planact.models.quirks import Quirks
from planact.models.strict_schemas import inlined, resolve_root, with_note

_LEGAL_PARAMETER = re.compile(r"[a-zA-Z0-9_.-]{1,64}")
_ILLEGAL_PART = re.compile(r"[^A-Za-z0-9_-]+")


class OfferedParameters:
    def __init__(self, schema: JsonObject, *, plain_names: bool, objects_as_text: bool) -> None:
        own = _object_rooted(rewritten(inlined(schema := resolve_root(schema)) or schema, _with_items))
        self._own = SchemaWalk(own)
        self._spelling = _respellings(own) if plain_names else {}
        shown = rewritten(own, self._respelled) if self._spelling else own
        self._shown = SchemaWalk(shown)
        self.schema = rewritten(shown, _as_text if objects_as_text else _with_properties) | {"type": "object"}
        if not shown["properties"]:  # the root is an object, however open it is
            self.schema = shown

    def as_sent(self, arguments: JsonObject) -> JsonObject:
        """An earlier call's arguments, as the model wrote them."""
        respelled: JsonObject = self._own.renamed(arguments, self._spelling) if self._spelling else arguments
        return respelled

    def as_meant(self, arguments: JsonObject) -> JsonObject:
        """A call's arguments, as the tool takes them."""
        meant: JsonObject = self._shown.decoded(arguments)
        if self._spelling:
            meant = self._shown.renamed(meant, {shown: own for own, shown in self._spelling.items()})
        return meant

    def _respelled(self, node: JsonObject) -> JsonObject:
        spelling, changes = self._spelling, {}
        if isinstance(fields := node.get("properties"), dict):
            changes["properties"] = {
                spelling.get(name, name): with_note(as_object(field), f"({name})") if name in spelling else field
                for name, field in fields.items()
            }
        if isinstance(required := node.get("required"), list):
            return node | changes | {"required": [spelling.get(name, name) for name in required]}
        return node | changes


def offered(schema: JsonObject, known: Quirks) -> OfferedParameters:
    return _offered(dumps(schema), quirks.PLAIN_PARAMETERS in known, quirks.OBJECTS_AS_TEXT in known)


@lru_cache(maxsize=1024)
def _offered(written: str, plain_names: bool, objects_as_text: bool) -> OfferedParameters:
    return OfferedParameters(loads(written), plain_names=plain_names, objects_as_text=objects_as_text)


def legal_names(names: Iterable[str], is_legal: Callable[[str], object], prefix: str) -> dict[str, str]:
    """Legal names stay; the others get a legal one that no other has."""
    legal = {name: name if is_legal(name) else "" for name in set(names)}
    taken = set(legal.values())
    for name in sorted(name for name in legal if not legal[name]):
        spelling = _ILLEGAL_PART.sub("_", name)
        while spelling in taken or not spelling.strip("_") or not is_legal(spelling):
            spelling = f"{prefix}_{spelling[:50].strip('_')}_{digest([name, spelling], 6)}"
        taken.add(spelling)
        legal[name] = spelling
    return legal


def _respellings(schema: JsonObject) -> dict[str, str]:
    """For the names of fields, at any depth, that Claude would refuse."""
    names: set[str] = set()

    def collect(node: JsonObject) -> JsonObject:
        names.update(as_object(node.get("properties")))
        return node

    rewritten(schema, collect)
    return {
        own: shown for own, shown in legal_names(names, _LEGAL_PARAMETER.fullmatch, "field").items() if own != shown
    }


def _object_rooted(root: JsonObject) -> JsonObject:
    """The root must be a plain object. Of a choice between several, it gets the fields of them all."""
    branches = [
        branch for key in ("anyOf", "oneOf", "allOf") for branch in root.pop(key, ()) if isinstance(branch, dict)
    ]
    fields = {name: field for part in (*branches, root) for name, field in part.get("properties", {}).items()}
    return root | {"type": "object", "properties": fields}


def _kinds(node: JsonObject) -> list[object]:
    return kinds if isinstance(kinds := node.get("type"), list) else [kinds]


def _with_items(node: JsonObject) -> JsonObject:
    """OpenAI and Gemini refuse an array with no `items`, which is how a tuple is written."""
    if "array" not in _kinds(node) or isinstance(node.get("items"), dict):
        return node
    places = node["items"] if isinstance(node.get("items"), list) else node.get("prefixItems", [])
    choices = list({dumps(place): place for place in places}.values())
    return node | {"items": {"anyOf": choices} if len(choices) > 1 else choices[0] if choices else {}}


def _with_properties(node: JsonObject) -> JsonObject:
    """OpenAI hides an object with no `properties` from the model. A grammar takes one that has them as closed."""
    if "object" not in _kinds(node) or "properties" in node:
        return node
    return node | {"properties": {}, "additionalProperties": node.get("additionalProperties", True)}


def _as_text(node: JsonObject) -> JsonObject:
    """For an endpoint that refuses an object with no fields, as Gemini has."""
    if "object" not in _kinds(node) or node.get("properties"):
        return node
    values = f" Its values fit {dumps(inner)}." if (inner := as_object(node.get("additionalProperties"))) else ""
    text = {"type": "string", "description": node.get("description", "")}
    return with_note(text, f"A JSON object, written as text.{values}")
