"""A tool's parameters: the schema that a model sees, and the check of what it sends."""

import base64
import inspect
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import cached_property, partial
from typing import Annotated, Any

from pydantic import AliasChoices, ConfigDict, Field, PydanticUserError, TypeAdapter, create_model
from pydantic.fields import FieldInfo

from planact.core.data.files import NAME_FORMAT, File, files_in, is_reference
from planact.core.data.json import Json, JsonObject, dumps, loads
from planact.core.data.schema import Shape, first_sentence, names_files, rewritten, validated, without_titles
from planact.core.data.schema_walk import SchemaWalk
from planact.core.data.values import to_json
from planact.core.errors import ConfigError
from planact.core.tables.types import Types, types_of_schema
from planact.roles.tools.docstrings import read_docstring
from planact.roles.tools.file_arguments import asks_for_base64, each_file, with_references
from planact.roles.tools.signatures import docstring_of, is_context, resolved, signature_of

_TYPE_SPELLINGS = {
    "dict": "object", "list": "array", "tuple": "array", "float": "number", "double": "number",
    "int": "integer", "long": "integer", "str": "string", "bool": "boolean",
}  # fmt: skip
_STAND_IN = "AAAA"  # valid both as bytes and as base64


class Parameters(ABC):
    schema: JsonObject
    context_name: str | None = None
    """The parameter that takes the ToolContext."""
    result_types: Types = None
    """Those that its annotation gives its result."""
    returns: JsonObject | None = None
    """The result's schema, if the function declares a type."""

    def refer(self, arguments: JsonObject, files: Callable[[], Mapping[str, File]]) -> JsonObject:
        """The arguments with references in place of the names of files. Raises ValueError."""
        if not self.takes_files:
            return arguments
        known = files()
        arguments = self._repaired(arguments)
        for name in self._take_content & arguments.keys():
            with suppress(ValueError):  # no name, but the content itself
                named = {"format": NAME_FORMAT, "items": {"format": NAME_FORMAT}}
                arguments[name] = with_references(arguments[name], named, {}, known)
        referred: JsonObject = with_references(arguments, self.schema, self.schema, known)
        return referred

    def bind(self, arguments: JsonObject) -> dict[str, Any]:
        """The checked arguments, under the schema's names. Raises ValueError with every problem."""
        files = {name: arguments[name] for name in self._take_content if any(files_in(arguments.get(name)))}
        arguments = arguments | {name: each_file(value, lambda _: _STAND_IN) for name, value in files.items()}
        try:
            bound = self._validate(arguments)
        except ValueError:
            if (repaired := self._repaired(arguments)) == arguments:
                raise
            bound = self._validate(repaired)
        return bound | {name: _with_files(bound[name], given) for name, given in files.items()}

    async def keywords(self, bound: dict[str, Any], load: Callable[[File], Awaitable[File]]) -> dict[str, Any]:
        """What the function is called with: the bound arguments, and the bytes of the files among them."""
        if not self.takes_files:
            return bound
        for file in to_json(bound).files:
            if not file.loaded:
                file.load((await load(file)).data)
        contents = self._take_content & bound.keys()
        return bound | {name: each_file(bound[name], partial(self._content, name)) for name in contents}

    def restore(self, result: Json) -> Any:
        """A recorded result as the type that the function returned."""
        return result

    @abstractmethod
    def _validate(self, arguments: JsonObject) -> dict[str, Any]: ...

    @cached_property
    def _fields(self) -> dict[str, JsonObject]:
        return {name: field for name, field in self.schema.get("properties", {}).items() if isinstance(field, dict)}

    @cached_property
    def takes_files(self) -> bool:
        return bool(self._take_content) or names_files(self.schema)

    @cached_property
    def _take_content(self) -> set[str]:
        """The parameters that take a file's bytes, or their base64, when they are given a file."""
        plain = {name: field for name, field in self._fields.items() if not names_files(field)}
        return {name for name, field in plain.items() if _is_binary(field) or asks_for_base64(name, field)}

    def _content(self, name: str, file: File) -> str | bytes:
        return base64.b64encode(file.data).decode()

    def _repaired(self, arguments: JsonObject) -> JsonObject:
        """Models often send a list or an object as JSON inside a string, and a null default as it is shown."""
        repaired: JsonObject = SchemaWalk(self.schema).decoded(arguments)
        for name, field in self._fields.items():
            if name in arguments and arguments[name] is None and field.get("default", ...) is None:
                del repaired[name]
            elif isinstance(text := repaired.get(name), str) and not self._fits(text, field):
                with suppress(ValueError):
                    repaired[name] = loads(text)
        return repaired

    def _fits(self, text: str, field: JsonObject) -> bool:
        if field.get("type") == "string":
            return True
        try:
            Shape({key: self.schema[key] for key in ("$defs", "definitions") if key in self.schema} | field).parse(text)
        except ValueError:
            return False
        return True


class FunctionParameters(Parameters):
    def __init__(self, tool: str, function: Callable[..., Any]) -> None:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise ConfigError(f"Tool {tool!r}: a generator cannot be a tool; return a list instead.")
        self._tool = tool
        self._declared: dict[str, tuple[Any, Any]] = {}
        try:
            signature, hidden = signature_of(function)  # often a key, which the model may neither see nor replace
            for name, parameter in signature.parameters.items():
                if name not in hidden:
                    self._declare(function, parameter)
        except (NameError, ValueError, AttributeError, ImportError, TypeError) as error:
            raise ConfigError(
                f"Tool {tool!r}: its signature cannot be read ({error}); define its types at module level."
            ) from error
        self.description, described = read_docstring(docstring_of(function), signature.parameters)
        try:
            model = self._model_with(described)
            self._adapter = TypeAdapter(model)
            self.schema = without_titles(self._adapter.json_schema())
        except PydanticUserError as error:
            cause = first_sentence(error)
            raise ConfigError(f"Tool {tool!r}: every parameter needs a type that JSON can carry ({cause}).") from error
        self._field_of = {_shown_name(info.validation_alias): field for field, info in model.model_fields.items()}
        self._name_of = dict(zip(self._field_of, self._declared, strict=True))
        self._returns: TypeAdapter[Any] | None = None
        if signature.return_annotation is not signature.empty:
            with suppress(Exception):  # any type may be returned, also one that is not imported
                self._returns = TypeAdapter(resolved(function, signature.return_annotation))
                self.returns = self._returns.json_schema(mode="serialization")
                declared = types_of_schema(self._returns.json_schema())  # Only this form tells a Decimal from text.
                self.result_types = None if declared in ("integer", "number", "boolean", {}, [None], [{}]) else declared

    async def keywords(self, bound: dict[str, Any], load: Callable[[File], Awaitable[File]]) -> dict[str, Any]:
        return {self._name_of[name]: value for name, value in (await super().keywords(bound, load)).items()}

    def restore(self, result: Json) -> Any:
        if self._returns is not None:
            with suppress(Exception):
                restored = self._returns.validate_json(dumps(result), strict=True)
                if to_json(restored).value == result:  # or else a validator has changed it a second time
                    return restored
        return result

    def _content(self, name: str, file: File) -> str | bytes:
        return file.data if _is_binary(self._fields[name]) else super()._content(name, file)

    def _declare(self, function: Callable[..., Any], parameter: inspect.Parameter) -> None:
        name, tool, bare = parameter.name, self._tool, parameter.annotation is parameter.empty
        if is_context(function, parameter.annotation):
            self.context_name = name
        elif name in ("self", "cls") and bare:
            raise ConfigError(f"Tool {tool!r}: make the tool of a bound method, as in tool(instance.{tool}).")
        elif parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise ConfigError(f"Tool {tool!r}: a model can only pass named parameters, so replace `{parameter}`.")
        else:
            default = ... if parameter.default is parameter.empty else parameter.default
            self._declared[name] = (Any if bare else resolved(function, parameter.annotation), default)

    def _model_with(self, described: Mapping[str, str]) -> Any:
        fields: dict[str, Any] = {}
        for name, (annotation, default) in self._declared.items():
            # Fields go by alias, so that a parameter may be called `schema`, `json` or `_id`.
            has_alias = FieldInfo.from_annotation(annotation).validation_alias
            options: JsonObject = {} if has_alias else {"alias": name}
            options |= {"description": described[name]} if name in described else {}
            fields[f"field_{len(fields)}"] = (Annotated[annotation, Field(**options)], default)
        return create_model(self._tool, __config__=ConfigDict(extra="forbid"), **fields)

    def _validate(self, arguments: JsonObject) -> dict[str, Any]:
        values = validated(self._adapter, arguments)
        return {name: getattr(values, field) for name, field in self._field_of.items()}


class SchemaParameters(Parameters):
    def __init__(self, tool: str, schema: JsonObject, function: Callable[..., Any]) -> None:
        self.schema = {"type": "object", "properties": {}} | rewritten(schema, standard_type)
        self._shape = Shape(self.schema)
        try:
            self._shape.check_schema()
        except ValueError as error:
            raise ConfigError(f"Tool {tool!r}: its JSON Schema is not valid ({error}).") from None
        with suppress(ValueError):
            parameters = inspect.signature(function).parameters.values()
            self.context_name = next((p.name for p in parameters if is_context(function, p.annotation)), None)

    def _validate(self, arguments: JsonObject) -> dict[str, Any]:
        return dict(self._shape.parse(arguments))


def standard_type(node: JsonObject) -> JsonObject:
    """A schema as people write it, with `dict`, `float` or `any` for a type, in JSON Schema's own words."""
    if not isinstance(spelled := node.get("type"), str):
        return node
    if spelled.lower() == "any":
        return {keyword: value for keyword, value in node.items() if keyword != "type"}
    return node | {"type": _TYPE_SPELLINGS.get(spelled.lower(), spelled.lower())}


def _shown_name(alias: Any) -> str:
    return str(alias.choices[0] if isinstance(alias, AliasChoices) else alias)


def _is_binary(field: JsonObject) -> bool:
    return '"format":"binary"' in dumps(field)


def _with_files(checked: Any, given: Json) -> Any:
    """A checked argument, with its files back in place of their stand-ins."""
    if isinstance(given, list):
        return [_with_files(*pair) for pair in zip(checked, given, strict=True)]
    return File.from_reference(given) if is_reference(given) else checked
