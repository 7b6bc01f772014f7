"""A type that values must have, given as a Python type or as JSON Schema."""

import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from planact.core.data.files import NAME_FORMAT, with_names
from planact.core.data.json import Json, JsonObject, dumps, jsonable
from planact.core.data.schema_walk import SchemaWalk
from planact.core.errors import ConfigError

if TYPE_CHECKING:
    from jsonschema.protocols import Validator

_MAX_PROBLEMS = 10
_NAMED_SCHEMAS = {"properties", "$defs", "definitions", "patternProperties", "dependentSchemas"}
_INNER_SCHEMAS = {
    "items", "prefixItems", "contains", "additionalProperties", "propertyNames", "contentSchema",
    "anyOf", "oneOf", "allOf", "not", "if", "then", "else",
}  # fmt: skip


class Shape:
    def __init__(self, source: Any) -> None:
        self.source = source
        self._adapter: TypeAdapter[Any] | None = None
        if isinstance(source, dict):
            self.schema: JsonObject = source
            return
        try:
            self._adapter = TypeAdapter(source)
            self.schema = without_titles(self._adapter.json_schema())
        except PydanticUserError as error:
            cause = first_sentence(error)
            raise ConfigError(
                f"{source!r} has no JSON form: use a type that pydantic can validate ({cause})."
            ) from error

    def parse(self, value: Json) -> Any:
        """The typed value. Raises ValueError with every problem."""
        typed = self._typed(value)
        if isinstance(value, dict | list):
            rest, problems = self._walk.without_misplaced(value)
            if problems and (self._adapter is None or self._gives(rest, typed)):
                raise ValueError(_join(problems))
        return typed

    def recorded(self, value: Json) -> Json:
        """The value as it is stored: coerced to its type, with defaults filled in. Raises ValueError."""
        return self.as_record(self.parse(value), value)

    def as_record(self, typed: object, given: Json) -> Json:
        """The record is parsed again for the caller, so it stays as `given` if a second parse would change it."""
        coerced = jsonable(typed)
        with suppress(ValueError):
            if coerced == given or jsonable(self.parse(coerced)) == coerced:
                return coerced
        return given

    def _gives(self, value: Json, typed: Any) -> bool:
        """If not, the fields that were taken out of `value` had been read after all, as by an alias or a validator."""
        try:
            return dumps(self._typed(value)) == dumps(typed)
        except ValueError:
            return False

    def _typed(self, value: Json) -> Any:
        if self._adapter is None:
            try:
                errors = self._validator.iter_errors(with_names(value) if self._names_files else value)
                problems = _join((error.absolute_path, error.message) for error in errors)
            except Exception as error:  # such as a `$ref` that leads nowhere
                problems = f"the schema itself cannot be applied: {str(error)[:200]}"
            if problems:
                raise ValueError(problems)
            return value
        return validated(self._adapter, value)

    def restore(self, value: Json) -> Any:
        """The typed form of a stored value, or that value if it no longer fits, as after redaction."""
        if self._adapter is not None and value is not None:
            with suppress(ValueError):
                return validated(self._adapter, value)
        return value

    def check_schema(self) -> None:
        """Raises ValueError if the schema itself is malformed."""
        if self._adapter is not None:
            return
        from jsonschema import SchemaError

        try:
            json.dumps(self.schema)
        except (TypeError, ValueError):
            raise ValueError("it holds a value that is not JSON; for Python's types, use a pydantic model") from None
        try:
            self._validator.check_schema(self.schema)
        except SchemaError as error:
            raise ValueError(_join([(error.absolute_path, error.message)])) from None

    @cached_property
    def _walk(self) -> SchemaWalk:
        return SchemaWalk(self.schema)

    @cached_property
    def _names_files(self) -> bool:
        return names_files(self.schema)

    @cached_property
    def _validator(self) -> "Validator":
        from jsonschema import Draft202012Validator, validators
        from referencing import Registry

        # An empty registry, so that a `$ref` to a URL is never fetched.
        dialect = validators.validator_for(self.schema, default=Draft202012Validator)
        return dialect(self.schema, registry=Registry())


def checked_shape(name: str, source: Any) -> Shape:
    """The shape of the caller's argument `name`."""
    shape = Shape(source)
    try:
        shape.check_schema()
    except ValueError as error:
        raise ConfigError(f"{name} is not a valid JSON Schema: {error}.") from None
    return shape


def names_files(schema: Json) -> bool:
    """Whether a File is among its types."""
    return f'"format":"{NAME_FORMAT}"' in dumps(schema)


def for_prompt(schema: JsonObject) -> str:
    """An object's schema comes with its outline: shown only the schema, a small model writes that back."""
    fields = schema.get("properties")
    if not (isinstance(fields, dict) and fields):
        return dumps(schema)
    outline = ", ".join(f"{dumps(name)}: …" for name in fields)
    return f"{dumps(schema)}\nWrite the values themselves, like this: {{{outline}}}"


def first_sentence(error: PydanticUserError) -> str:
    return error.message.split(". ")[0].splitlines()[0].rstrip(".")


def closed_object(properties: JsonObject) -> JsonObject:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def validated(adapter: TypeAdapter[Any], value: Json) -> Any:
    """Raises ValueError with every problem, in words that a model can act on."""
    try:
        return adapter.validate_json(dumps(value))
    except ValidationError as error:
        raise ValueError(explain(error)) from None
    except Exception as error:  # from a validator that did not expect this input
        raise ValueError(f"{type(error).__name__}: {error}") from None


def explain(error: ValidationError) -> str:
    return _join((entry["loc"], entry["msg"].removeprefix("Value error, ")) for entry in error.errors())


def _join(problems: Iterable[tuple[Iterable[object], str]]) -> str:
    lines = []
    for (path, message), _ in zip(problems, range(_MAX_PROBLEMS), strict=False):
        where = ".".join(map(str, path))
        lines.append(f"{where}: {message[:300]}" if where else message[:300])
    return "; ".join(lines)


def without_titles(schema: JsonObject) -> JsonObject:
    """Pydantic's titles repeat the field names, and every request would pay for them."""
    return rewritten(schema, lambda node: {keyword: value for keyword, value in node.items() if keyword != "title"})


def rewritten(schema: JsonObject, change: Callable[[JsonObject], JsonObject]) -> JsonObject:
    """A copy with `change` applied to every schema inside it, innermost first. Names and literals are left alone."""

    def inner(value: Json) -> Json:
        if isinstance(value, list):
            return [inner(entry) for entry in value]
        return rewritten(value, change) if isinstance(value, dict) else value

    copy = dict(schema)
    for keyword, value in schema.items():
        if keyword in _NAMED_SCHEMAS and isinstance(value, dict):
            copy[keyword] = {name: inner(entry) for name, entry in value.items()}
        elif keyword in _INNER_SCHEMAS:
            copy[keyword] = inner(value)
    return change(copy)
