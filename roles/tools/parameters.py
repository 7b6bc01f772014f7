"""A tool's parameters: the schema that a model sees, and the check of what it sends."""

import inspect
import re
import typing
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Annotated, Any

import docstring_parser
from pydantic import ConfigDict, Field, PydanticUserError, TypeAdapter, create_model

from planact.core.data.json import Json, JsonObject, dumps, jsonable, loads
from planact.core.data.schema import Shape, first_sentence, validated, without_titles
from planact.core.errors import ConfigError
from planact.roles.tools.context import ToolContext

_TYPE_SPELLINGS = {
    "dict": "object", "list": "array", "tuple": "array", "float": "number", "double": "number",
    "int": "integer", "long": "integer", "str": "string", "bool": "boolean",
}  # fmt: skip
_INLINE_ARGS = re.compile(r"(?<=\S)[ \t]+Args:[ \t]+(?=\w+:)")


class Parameters(ABC):
    schema: JsonObject
    context_name: str | None = None
    """The parameter that takes the ToolContext."""
    returns: JsonObject | None = None
    """The result's schema, if the function declares a type."""

    def bind(self, arguments: JsonObject) -> dict[str, Any]:
        """The function's keyword arguments. Raises ValueError with every problem."""
        try:
            return self._validate(arguments)
        except ValueError:
            if (decoded := self._decode_nested(arguments)) == arguments:
                raise
        return self._validate(decoded)

    def restore(self, result: Json) -> Any:
        """A recorded result as the type that the function returned."""
        return result

    @abstractmethod
    def _validate(self, arguments: JsonObject) -> dict[str, Any]: ...

    def _decode_nested(self, arguments: JsonObject) -> JsonObject:
        """Models often send a list or an object as JSON inside a string."""
        decoded = dict(arguments)
        for name, schema in self.schema.get("properties", {}).items():
            if isinstance(arguments.get(name), str) and isinstance(schema, dict) and schema.get("type") != "string":
                with suppress(ValueError):
                    decoded[name] = loads(arguments[name])
        return decoded


class FunctionParameters(Parameters):
    def __init__(self, tool: str, function: Callable[..., Any]) -> None:
        try:
            signature = inspect.signature(function, eval_str=True)
        except (NameError, ValueError, AttributeError) as error:
            raise ConfigError(
                f"Tool {tool!r}: its signature cannot be read ({error}); define its types at module level."
            ) from error
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise ConfigError(f"Tool {tool!r}: a generator cannot be a tool; return a list instead.")
        described = {entry.arg_name: entry.description for entry in _docstring(function).params}
        fields: dict[str, Any] = {}
        self._names: dict[str, str] = {}
        bound = function.keywords if isinstance(function, partial) else ()
        for name, parameter in signature.parameters.items():
            if name in bound:  # often a key or a connection, which the model may neither see nor replace
                continue
            if _is_context(parameter.annotation):
                self.context_name = name
                continue
            if name in ("self", "cls") and parameter.annotation is parameter.empty:
                raise ConfigError(f"Tool {tool!r}: make the tool of a bound method, as in tool(instance.{tool}).")
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise ConfigError(f"Tool {tool!r}: a model can only pass named parameters, so replace `{parameter}`.")
            # Fields go by alias, so that a parameter may be called `schema`, `json` or `_id`.
            field = Field(alias=name, description=described[name]) if described.get(name) else Field(alias=name)
            annotation = Any if parameter.annotation is parameter.empty else parameter.annotation
            default = ... if parameter.default is parameter.empty else parameter.default
            self._names[name] = f"field_{len(fields)}"
            fields[self._names[name]] = (Annotated[annotation, field], default)
        try:
            self._model = TypeAdapter(create_model(tool, __config__=ConfigDict(extra="forbid"), **fields))
            self.schema = without_titles(self._model.json_schema())
        except PydanticUserError as error:
            cause = first_sentence(error)
            raise ConfigError(f"Tool {tool!r}: every parameter needs a type that JSON can carry ({cause}).") from error
        self._returns: TypeAdapter[Any] | None = None
        if signature.return_annotation is not signature.empty:
            with suppress(PydanticUserError):
                self._returns = TypeAdapter(signature.return_annotation)
                self.returns = self._returns.json_schema(mode="serialization")

    def _validate(self, arguments: JsonObject) -> dict[str, Any]:
        values = validated(self._model, arguments)
        return {name: getattr(values, field) for name, field in self._names.items()}

    def restore(self, result: Json) -> Any:
        if self._returns is not None:
            with suppress(Exception):
                restored = self._returns.validate_json(dumps(result), strict=True)
                if jsonable(restored) == result:  # or else a validator has changed it a second time
                    return restored
        return result


class SchemaParameters(Parameters):
    def __init__(self, tool: str, schema: JsonObject, function: Callable[..., Any]) -> None:
        self.schema = {"type": "object", "properties": {}} | _standard(schema)
        self._shape = Shape(self.schema)
        try:
            self._shape.check_schema()
        except ValueError as error:
            raise ConfigError(f"Tool {tool!r}: its JSON Schema is not valid ({error}).") from None
        with suppress(NameError, ValueError):
            parameters = inspect.signature(function, eval_str=True).parameters
            self.context_name = next((name for name in parameters if _is_context(parameters[name].annotation)), None)

    def _validate(self, arguments: JsonObject) -> dict[str, Any]:
        return dict(self._shape.parse(arguments))


def summary_of(function: Callable[..., Any]) -> str:
    return (_docstring(function).description or "").strip()


def _docstring(function: Callable[..., Any]) -> docstring_parser.Docstring:
    text = inspect.getdoc(getattr(function, "func", function)) or ""
    return docstring_parser.parse(_INLINE_ARGS.sub("\n\nArgs:\n    ", text))


def _is_context(annotation: object) -> bool:
    return annotation is ToolContext or ToolContext in typing.get_args(annotation)


def _standard(schema: Json) -> Json:
    """A schema as people write it, with `dict`, `float` or `any` for a type, in JSON Schema's own words."""
    if isinstance(schema, list):
        return [_standard(entry) for entry in schema]
    if not isinstance(schema, dict):
        return schema
    result = dict(schema)
    if isinstance(spelled := schema.get("type"), str):
        result["type"] = _TYPE_SPELLINGS.get(spelled.lower(), spelled.lower())
        if result["type"] == "any":
            del result["type"]
    for keyword in ("properties", "$defs", "definitions"):
        if isinstance(schema.get(keyword), dict):
            result[keyword] = {name: _standard(inner) for name, inner in schema[keyword].items()}
    for keyword in ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf"):
        if keyword in schema:
            result[keyword] = _standard(schema[keyword])
    return result
