"""What every built-in specialist lets its user change."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypedDict

from planact.core.errors import ConfigError, unknown
from planact.core.llm.model import Model
from planact.roles.builtin_text import BuiltInRole
from planact.roles.role import Role, Validator
from planact.roles.tools.tool import Tool, Toolset


class RoleOptions(TypedDict, total=False):
    """The fields of `Role`. Instructions, tools and validators add to the specialist's own; the others replace."""

    name: str
    description: str
    instructions: str
    tools: Sequence[Tool | Toolset | Callable[..., Any]]
    output: Any
    model: Model | str | None
    max_steps: int
    temperature: float | None
    validators: Sequence[Validator]
    workspace: bool


_NOTHING_ADDED: RoleOptions = {"instructions": "", "tools": (), "validators": ()}


def check_options(factory: Callable[..., Any], options: RoleOptions) -> None:
    for option in options:
        if option not in RoleOptions.__annotations__:
            known = [*(factory.__kwdefaults__ or ()), *RoleOptions.__annotations__]
            raise ConfigError(f"{factory.__name__}(): {unknown('option', option, known)}")


def customised(role: Role, options: RoleOptions) -> Role:
    """A built-in role with the user's options."""
    own = BuiltInRole(**vars(role), built_in_description=role.description, built_in_instructions=role.instructions)
    return with_options(own, options)


def with_options(role: Role, options: RoleOptions) -> Role:
    given = replace(role, **(_NOTHING_ADDED | options))  # so that Role checks what was given
    return replace(
        given,
        instructions=f"{role.instructions}\n\n{given.instructions or ''}".strip(),
        tools=(*role.tools, *given.tools),
        validators=(*role.validators, *given.validators),
    )


def path_of(owner: str, given: object) -> Path:
    """An empty path, as from a variable that is not set, would otherwise be the current folder."""
    if not isinstance(given, str | os.PathLike) or given == "":
        raise ConfigError(f"{owner}() takes a path, one to an argument, not {given!r}.")
    return Path(given).expanduser().absolute()


def check_positive(owner: str, **limits: float) -> None:
    for name, value in limits.items():
        if not isinstance(value, int | float) or not value > 0:
            raise ConfigError(f"{owner}(): {name} must be a number above 0, not {value!r}.")


def check_encoding(owner: str, encoding: str | None) -> None:
    try:
        "".encode(encoding or "utf-8")
    except LookupError:
        raise ConfigError(f"{owner}(): there is no encoding called {encoding!r}.") from None
