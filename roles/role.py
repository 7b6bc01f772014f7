"""Declaring a specialist."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from planact.core.data.schema import checked_shape
from planact.core.errors import ConfigError, expect, expect_function
from planact.core.llm.model import Model
from planact.core.llm.model_names import EXAMPLE
from planact.roles.tools.tool import Tool, Toolset, tool

Validator = Callable[..., Any]
"""Takes the output, and the list of recorded `Call`s if it has a second parameter. It objects by returning a
message, a list of them or False, or by raising ValueError or AssertionError. Sync or async."""


@dataclass(frozen=True, eq=False)
class Role:
    """A specialist: what it is good for, how it works, and what it may use. It holds no state of any run."""

    name: str
    description: str
    """What the coordinator reads when it assigns tasks."""
    _: KW_ONLY
    instructions: str = ""
    tools: Sequence[Tool | Toolset | Callable[..., Any]] = ()
    output: Any = None
    """A pydantic type or a JSON Schema that every result must fit."""
    model: Model | str | None = None
    max_steps: int = 10
    """The most model turns in one task."""
    temperature: float | None = None
    """None leaves it to the model."""
    validators: Sequence[Validator] = ()
    workspace: bool = False
    """Always offer the workspace tools. Otherwise they appear when a task has something to read or must write."""

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not re.fullmatch(r"\w[\w .-]{0,63}", self.name):
            raise ConfigError(f"Role {self.name!r}: a name has 1 to 64 letters, digits, spaces, dots or dashes.")
        owner = f"Role {self.name!r}"
        expect(f"{owner}: description", self.description, str, "a string")
        expect(f"{owner}: instructions", self.instructions or "", str, "a string")
        expect(f"{owner}: max_steps", self.max_steps, int, "a whole number")
        expect(f"{owner}: temperature", self.temperature, int | float | None, "a number or None")
        expect_model(f"{owner}: model", self.model)
        if self.max_steps < 1:
            raise ConfigError(f"{owner}: max_steps must be at least 1.")
        object.__setattr__(self, "tools", as_tools(self.tools))
        object.__setattr__(self, "validators", as_validators(self.validators))
        if self.output is not None:
            checked_shape(f"{owner}: output", self.output)  # reported here, not in mid-run


def expect_model(name: str, model: object) -> None:
    expect(name, model, Model | str | None, f"a name, such as {EXAMPLE!r}, or a Model")


def as_validators(entries: Sequence[Validator]) -> tuple[Validator, ...]:
    expect("`validators`", entries, Iterable, "a list of functions")
    validators = tuple(entries)
    for validator in validators:
        expect_function("Each of `validators`", validator, "(output)", "(output, calls)")
    return validators


def as_tools(entries: Sequence[Tool | Toolset | Callable[..., Any]]) -> tuple[Tool | Toolset, ...]:
    """Plain functions become tools with the default, careful settings."""
    if isinstance(entries, str) or not isinstance(entries, Iterable):
        raise ConfigError("`tools` takes a list: write tools=[…].")
    return tuple(entry if isinstance(entry, Tool | Toolset) else tool(entry) for entry in entries)
