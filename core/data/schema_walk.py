"""A JSON value walked beside its schema, to put right or point out what models often get wrong."""

import difflib
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

from planact.core.data.json import Json, JsonObject, loads

Path = tuple[str | int, ...]
_Change = Callable[[Json, list[JsonObject], Path], Json]

_COMBINED = ("anyOf", "oneOf", "allOf")
_DEEPEST = 100
_PYTHON_TYPES: dict[str, type] = {"null": type(None), "string": str, "object": dict, "array": list}


class SchemaWalk:
    def __init__(self, schema: JsonObject) -> None:
        self._root = schema
        self._options_of: dict[int, list[JsonObject]] = {}

    def decoded(self, value: Json) -> Json:
        """With an object or a list in place of its JSON text, wherever the schema wants that and allows no text."""

        def decode(value: Json, options: list[JsonObject], _: Path) -> Json:
            if isinstance(value, str) and value.lstrip().startswith(("{", "[")) and not _allow("string", options):
                with suppress(ValueError):
                    inner = loads(value)
                    return inner if _allow("object" if isinstance(inner, dict) else "array", options) else value
            return value

        return self._changed(value, decode)

    def without_unset(self, value: Json) -> Json:
        """Without each null in a field that may be left out and may not be null."""

        def is_unset(name: str, options: list[JsonObject]) -> bool:
            is_optional = any(name in _fields(each) and name not in each.get("required", ()) for each in options)
            return is_optional and not _allow("null", self._of_field(name, options))

        def drop(value: Json, options: list[JsonObject], _: Path) -> Json:
            if not isinstance(value, dict):
                return value
            return {name: entry for name, entry in value.items() if entry is not None or not is_unset(name, options)}

        return self._changed(value, drop)

    def renamed(self, value: Json, names: Mapping[str, str]) -> Json:
        """With other names for the fields that the schema declares. The keys of an open map stay as they are."""
        return self._changed(value, lambda value, *_: value, names)

    def without_misplaced(self, value: Json) -> tuple[Json, list[tuple[Path, str]]]:
        """Takes out unknown fields that seem meant for known ones that are missing, and says where and what they were.

        An object whose fields are all optional would otherwise pass as empty when it is wrapped, or a name is misspelt.
        """
        problems: list[tuple[Path, str]] = []

        def take_out(value: Json, options: list[JsonObject], path: Path) -> Json:
            if not isinstance(value, dict) or not (known := _closed_fields(options)):
                return value
            if not (unknown := [name for name in value if name not in known and value[name] is not None]):
                return value
            missing = [name for name in known if value.get(name) is None]
            if len(missing) < len(known):
                unknown = [name for name in unknown if _seems_meant_for(missing, name, value[name])]
            if unknown:
                wanted = ", ".join(list(known)[:20])
                problems.append((path, f"{unknown[0]!r} is not a field. Give the fields themselves: {wanted}"))
            return {name: entry for name, entry in value.items() if name not in unknown}

        return self._changed(value, take_out), problems

    def allows_null(self, field: str | None = None) -> bool:
        """As the whole value, or in one of its fields."""
        options = self._options(self._root)
        return _allow("null", options if field is None else self._of_field(field, options))

    def _changed(self, value: Json, change: _Change, names: Mapping[str, str] | None = None) -> Json:
        """A copy, with `change` applied to each part that the schema describes, outermost first."""

        def walk(value: Json, options: list[JsonObject], path: Path) -> Json:
            if not options or len(path) > _DEEPEST:
                return value
            if isinstance(value, dict) and len(options) > 1:
                options = [option for option in options if _may_describe(option, value)] or options
            value = change(value, options, path)
            if isinstance(value, list):
                return [walk(entry, self._of_item(at, options), (*path, at)) for at, entry in enumerate(value)]
            if not isinstance(value, dict):
                return value
            copy = {}
            for name, entry in value.items():
                is_declared = names and any(name in _fields(option) for option in options)
                key = names.get(name, name) if names and is_declared else name
                copy[key] = walk(entry, self._of_field(name, options), (*path, name))
            return copy

        return walk(value, self._options(self._root), ())

    def _of_field(self, name: str, options: list[JsonObject]) -> list[JsonObject]:
        inner = (_fields(option).get(name, option.get("additionalProperties")) for option in options)
        return [option for node in inner for option in self._options(node)]

    def _of_item(self, position: int, options: list[JsonObject]) -> list[JsonObject]:
        found = []
        for option in options:
            places = option.get("prefixItems", ())
            found += self._options(places[position] if position < len(places) else option.get("items"))
        return found

    def _options(self, node: Json) -> list[JsonObject]:
        """The plain schemas that a node may stand for, through its references and unions."""
        if not isinstance(node, dict):
            return []
        if (options := self._options_of.get(id(node))) is None:
            options = self._options_of[id(node)] = list(self._expanded(node, set()))
        return options

    def _expanded(self, node: Json, seen: set[int]) -> Iterator[JsonObject]:
        if not isinstance(node, dict) or id(node) in seen:
            return
        seen.add(id(node))
        inner = [branch for keyword in _COMBINED if isinstance(node.get(keyword), list) for branch in node[keyword]]
        if isinstance(pointer := node.get("$ref"), str):
            inner.append(self._target(pointer))
        if not inner or "properties" in node:
            yield node
        for branch in inner:
            yield from self._expanded(branch, seen)

    def _target(self, pointer: str) -> Json:
        """A reference that cannot be followed allows anything."""
        node: Json = self._root if pointer.startswith("#") else {}
        for name in pointer.split("/")[1:]:
            node = node.get(name, {}) if isinstance(node, dict) else {}
        return node


def _fields(option: JsonObject) -> JsonObject:
    return fields if isinstance(fields := option.get("properties"), dict) else {}


def _allow(kind: str, options: list[JsonObject]) -> bool:
    """Whether one of these schemas allows a value of this JSON type."""
    for option in options:
        kinds = option.get("type", kind)
        if kind == kinds or (isinstance(kinds, list) and kind in kinds):
            listed = [option["const"]] if "const" in option else option.get("enum")
            if listed is None or any(isinstance(choice, _PYTHON_TYPES[kind]) for choice in listed):
                return True
    return False


def _may_describe(option: JsonObject, value: JsonObject) -> bool:
    """Tells the branches of a union apart by their tags. It errs towards yes."""
    tags = {name: field["const"] for name, field in _fields(option).items() if "const" in _as_schema(field)}
    return _allow("object", [option]) and all(value.get(name) in (tag, None) for name, tag in tags.items())


def _as_schema(node: Json) -> JsonObject:
    return node if isinstance(node, dict) else {}


def _closed_fields(options: list[JsonObject]) -> JsonObject:
    """The declared fields, or none if one of the schemas expects others too."""
    objects = [option for option in options if _allow("object", [option])]
    if any(not _fields(each) or each.get("additionalProperties") or "patternProperties" in each for each in objects):
        return {}
    return {name: field for option in objects for name, field in _fields(option).items()}


def _seems_meant_for(missing: list[str], name: str, value: Json) -> bool:
    spellings = [each.casefold() for each in missing]
    return bool(difflib.get_close_matches(name.casefold()[:100], spellings, 1, 0.85)) or _holds(value, set(missing))


def _holds(value: Json, names: set[str]) -> bool:
    if isinstance(value, dict):
        return not names.isdisjoint(value) or any(_holds(entry, names) for entry in value.values())
    return isinstance(value, list) and any(_holds(entry, names) for entry in value)
