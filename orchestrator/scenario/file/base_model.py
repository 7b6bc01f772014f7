"""What the parts of a scenario have in common: strictness, shorthands, and picking out a call."""

from collections.abc import Callable
from typing import Annotated, Any, ClassVar, TypeAlias, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetJsonSchemaHandler,
    WithJsonSchema,
    model_validator,
)
from pydantic_core import PydanticCustomError

from planact.core.data.json import Json, JsonObject, as_text
from planact.core.errors import unknown

T = TypeVar("T")


class _OneOrMore:
    def __get_pydantic_json_schema__(self, schema: Any, handler: GetJsonSchemaHandler) -> JsonObject:
        listed = handler(schema)
        return {"anyOf": [listed, listed["items"]]}


def _as_list(value: Json) -> Json:
    if value == []:
        raise ValueError("this list is empty; fill it in or remove it")
    return value if isinstance(value, list) else [value]


Several: TypeAlias = Annotated[list[T], BeforeValidator(_as_list), _OneOrMore()]
"""A list, or its only entry."""
Text: TypeAlias = Annotated[str, Field(min_length=1), WithJsonSchema({"type": ["string", "number"], "minLength": 1})]
"""A number given for it is taken as it was typed."""
Count: TypeAlias = Annotated[int, Field(ge=0)]
Positive: TypeAlias = Annotated[int, Field(ge=1)]
Amount: TypeAlias = Annotated[float, Field(ge=0)]


class FileSection(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, use_attribute_docstrings=True, defer_build=True)

    shorthand: ClassVar[tuple[str, ...]] = ()
    """The fields that a bare value, given in place of the mapping, fills."""
    nullable: ClassVar[tuple[str, ...]] = ()
    """The typed fields in which null means something. In any other it is a value that was forgotten."""

    @model_validator(mode="before")
    @classmethod
    def _spelled_out(cls, given: Json) -> Json:
        if not isinstance(given, dict):
            return dict.fromkeys(cls.shorthand, given) if cls.shorthand and given is not None else given
        fields = {field.alias or name: field for name, field in cls.model_fields.items()}
        for name, value in given.items():
            if name not in fields:
                raise mistake_at(name, unknown("key", name, fields))
            if value is None and fields[name].annotation is not Any and name not in cls.nullable:
                raise mistake_at(name, f"{name} has no value; give it one or remove it")
        return given

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: Any, handler: Callable[[Any], JsonObject]) -> JsonObject:
        described = handler(schema)
        if not cls.shorthand:
            return described
        return {"anyOf": [described, {"type": ["string", "number", "boolean"]}]}

    def has(self, name: str) -> bool:
        """Whether the file gives this field, even as null."""
        return name in self.model_fields_set

    def given(self, *names: str) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names or type(self).model_fields if self.has(name)}


def mistake_at(key: str, message: str) -> PydanticCustomError:
    return PydanticCustomError("mistake", "{message}", {"key": key, "message": message})


def fits(pattern: Json, value: Json) -> bool:
    """Equal, except that a mapping in the pattern may leave keys out, and 7 fits "7", so quotes hide no call."""
    if isinstance(pattern, dict) and isinstance(value, dict):
        return all(name in value and fits(entry, value[name]) for name, entry in pattern.items())
    return same(pattern, value) or as_text(pattern) == as_text(value)


def same(expected: Json, actual: Json) -> bool:
    """Equality as JSON sees it: 1 is 1.0, but not true."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        return expected.keys() == actual.keys() and all(same(expected[name], actual[name]) for name in expected)
    if isinstance(expected, list) and isinstance(actual, list):
        return len(expected) == len(actual) and all(map(same, expected, actual))
    return isinstance(expected, bool) == isinstance(actual, bool) and bool(expected == actual)
