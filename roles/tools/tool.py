"""Declaring a tool."""

import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, Generic, TypedDict, Unpack, get_args, overload

from typing_extensions import ParamSpec, TypeVar

from planact.core.data.json import JsonObject
from planact.core.errors import ConfigError, expect, expect_function, unknown
from planact.core.journal.rows import EffectKind
from planact.core.llm.messages import ToolSpec
from planact.roles.tools import langchain
from planact.roles.tools.parameters import FunctionParameters, Parameters, SchemaParameters
from planact.roles.tools.signatures import name_of

_P = ParamSpec("_P", default=...)
_R = TypeVar("_R", default=Any, covariant=True)


class ToolOptions(TypedDict, total=False):
    effect: EffectKind
    approval: bool | Callable[[JsonObject], bool | Awaitable[bool]]
    timeout: float
    retries: int
    follows: Sequence[str]
    reconcile: Callable[..., Any] | None
    cache_seconds: float | None
    calls_per_minute: float | None
    concurrency: int | None
    repeatable: bool
    trusted: bool | Sequence[str] | None
    harmless: bool | Callable[[JsonObject], bool | Awaitable[bool]]


@dataclass(frozen=True, eq=False)
class Tool(Generic[_P, _R]):
    """A function that a model may call. Make one with `@tool` or `Tool.from_schema`."""

    name: str
    description: str
    function: Callable[_P, _R]
    parameters: Parameters
    _: KW_ONLY
    effect: EffectKind = "write"
    """Only a "read" or "idempotent" call is ever repeated without a person's word."""
    approval: bool | Callable[[JsonObject], bool | Awaitable[bool]] = False
    """Whether a person must approve a call: always, or when this predicate holds for its arguments."""
    timeout: float = 60
    retries: int = 0
    follows: Sequence[str] = ()
    """Names of tools whose calls in the same reply must finish before this one starts."""
    reconcile: Callable[..., Any] | None = None
    """Finds out whether an interrupted call took effect. It takes the tool's own parameters, and returns the
    call's result if it did, returns None if it did not, and raises if it cannot tell."""
    cache_seconds: float | None = None
    calls_per_minute: float | None = None
    concurrency: int | None = None
    repeatable: bool = False
    """For a write such as a test run: it runs whenever it is asked for, and never gets an earlier call's result."""
    trusted: bool | Sequence[str] | None = None
    """True if its results are your own words, or the names of the fields that are, where "error" means its errors.
    False if even its short values are outside text. By default, any prose in a result is."""
    harmless: bool | Callable[[JsonObject], bool | Awaitable[bool]] = False
    """Whether outside text is no reason to ask about a call: never, or when this predicate holds for its arguments."""

    def __post_init__(self) -> None:
        owner = f"Tool {self.name!r}"
        expect(f"{owner}: name", self.name, str, "a string")
        expect(f"{owner}: description", self.description, str, "a string")
        if isinstance(self.follows, str):
            object.__setattr__(self, "follows", (self.follows,))
        for name in self.follows if isinstance(self.follows, Collection) else [self.follows]:
            expect(f"{owner}: follows", name, str, "the names of tools")
        if not isinstance(self.approval, bool):
            expect_function(f"{owner}: approval, if not True or False,", self.approval, "(arguments)")
        if not isinstance(self.harmless, bool):
            expect_function(f"{owner}: harmless, if not True or False,", self.harmless, "(arguments)")
        if not isinstance(self.trusted, bool | None):
            wanted = "True, False or a list of the names of fields"
            expect(f"{owner}: trusted", self.trusted, list | tuple, wanted)
            for name in self.trusted:
                expect(f"{owner}: trusted", name, str, wanted)
        if problem := self._problem():
            raise ConfigError(f"{owner}: {problem}.")

    def _problem(self) -> str | None:
        if not re.fullmatch(r"[^\s<>]{1,128}", self.name):
            return "give it a name of 1 to 128 characters without spaces, with name=…"
        if self.effect not in get_args(EffectKind):
            return f"effect is 'read', 'idempotent' or 'write', not {self.effect!r}"
        if self.retries and self.effect == "write":
            return "a writing tool is never retried; declare effect='idempotent' if repeating it is safe"
        if not isinstance(self.repeatable, bool) or (self.repeatable and self.effect != "write"):
            return (
                "repeatable is True or False, and is only for a writing tool: any other always runs when it is asked to"
            )
        if self.cache_seconds is not None and self.effect != "read":
            return "only a tool with effect='read' can be cached"
        if not isinstance(self.retries, int) or self.retries < 0:
            return "retries must be a whole number, and cannot be negative"
        if not isinstance(self.concurrency, int | None):
            return "concurrency must be a whole number"
        if self.reconcile is not None and not callable(self.reconcile):
            return "reconcile takes a function with the tool's own parameters"
        for option in ("timeout", "cache_seconds", "calls_per_minute", "concurrency"):
            if (value := getattr(self, option)) is not None and not (isinstance(value, int | float) and value > 0):
                return f"{option} must be above 0, as a plain number, not {value!r}"
        return None

    @classmethod
    def from_schema(
        cls,
        name: str,
        description: str,
        schema: JsonObject,
        function: Callable[..., Any],
        **options: Unpack[ToolOptions],
    ) -> "Tool":
        """A tool whose arguments are checked against a JSON Schema and passed to `function` by keyword."""
        _check_options(options)
        expect(f"Tool {name!r}: schema", schema, dict, "a JSON Schema as a dict")
        if not callable(function):
            raise ConfigError(f"Tool {name!r}: give the function to call, after the schema.")
        return cls(name, description, function, SchemaParameters(name, schema, function), **options)

    @cached_property
    def spec(self) -> ToolSpec:
        return ToolSpec(self.name, self.description, self.parameters.schema)

    def __call__(self, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        """Call the function itself, with no guards."""
        return self.function(*args, **kwargs)


@overload
def tool(
    function: Callable[_P, _R],
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    **options: Unpack[ToolOptions],
) -> Tool[_P, _R]: ...
@overload
def tool(
    *, name: str | None = None, description: str | None = None, **options: Unpack[ToolOptions]
) -> Callable[[Callable[_P, _R]], Tool[_P, _R]]: ...
def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    **options: Unpack[ToolOptions],
) -> Tool | Callable[[Callable[..., Any]], Tool]:
    """Make a tool of a function, sync or async, whose signature and docstring become the schema; or of LangChain's."""
    _check_options(options)

    def declare(function: Callable[..., Any]) -> Tool:
        if isinstance(function, Tool):
            raise ConfigError(f"{function.name!r} is a tool already: give all its options in one @tool(…).")
        if adapted := langchain.adapt(function):
            title, about, schema, call = adapted
            return Tool.from_schema(name or title, description or about, schema, call, **options)
        if not callable(function):
            raise ConfigError(f"@tool decorates a function, not {function!r}; give its options by keyword.")
        title = name or name_of(function)
        parameters = FunctionParameters(title, function)
        return Tool(title, description or parameters.description, function, parameters, **options)

    return declare if function is None else declare(function)


def _check_options(options: ToolOptions) -> None:
    for name in sorted(options.keys() - ToolOptions.__optional_keys__):
        raise ConfigError(unknown("tool option", name, {"name", "description", *ToolOptions.__optional_keys__}))


@dataclass(frozen=True)
class OpenToolset:
    """The tools of an opened Toolset."""

    tools: Sequence[Tool]
    notes: str = ""
    """What they reach, such as a database's tables. The role and the coordinator both see it: keep it short."""


class Toolset(ABC):
    """Tools that need setting up, such as a server's. An Orchestrator opens and closes it in one task."""

    @abstractmethod
    def open(self) -> AbstractAsyncContextManager[OpenToolset]:
        """Raises ConfigError if the tools cannot work. May be open several times at once, on different loops."""
