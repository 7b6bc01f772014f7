"""Reading a function as people write it: under decorators and partials, with types that only a type checker imports."""

import ast
import inspect
import re
import typing
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import SimpleNamespace
from typing import Any

from planact.roles.tools.context import ToolContext


def signature_of(function: Callable[..., Any]) -> tuple[inspect.Signature, set[str]]:
    """With the names that a partial has bound by keyword. Raises ValueError."""
    bare = _undecorated(function)
    return inspect.signature(bare), set(bare.keywords if isinstance(bare, partial) else ())


def name_of(function: Callable[..., Any]) -> str:
    # A decorator finds no name on a partial to copy, and so keeps that of its own wrapper.
    renamed = inspect.isfunction(function) and function.__name__ != function.__code__.co_name
    return str(getattr(function if renamed else _innermost(function), "__name__", ""))


def docstring_of(function: Callable[..., Any]) -> str:
    return inspect.getdoc(_innermost(function) if function.__doc__ == partial.__doc__ else function) or ""


def is_context(function: Callable[..., Any], annotation: object) -> bool:
    """Whether a parameter takes the ToolContext. The type of its `deps` need not exist when the program runs."""
    if isinstance(annotation, str) and re.search(r"\bToolContext\b", annotation):
        return True
    with suppress(Exception):
        annotation = resolved(function, annotation)
    kinds = (annotation, *typing.get_args(annotation))
    return any((typing.get_origin(kind) or kind) is ToolContext for kind in kinds)


def resolved(function: Callable[..., Any], annotation: object) -> Any:
    """The type that an annotation names. Raises whatever evaluating it does."""
    inner = inspect.unwrap(_innermost(function))
    scope = getattr(inner, "__globals__", None) or getattr(inspect.getmodule(inner), "__dict__", {})
    holder, imported = SimpleNamespace(__annotations__={"it": annotation}), dict[str, Any]()
    while True:
        try:
            return typing.get_type_hints(holder, scope, imported, include_extras=True)["it"]
        except NameError as error:
            if error.name in imported or not (statement := _import_of(error.name, inner)):
                raise
            exec(ast.unparse(statement), scope | {}, imported)


def _import_of(name: str | None, function: Callable[..., Any]) -> ast.stmt | None:
    """The statement under `if TYPE_CHECKING:` in the function's module that would import this name."""
    with suppress(OSError, TypeError):  # no source
        for block in ast.parse(inspect.getsource(inspect.getmodule(function) or function)).body:
            if isinstance(block, ast.If) and "TYPE_CHECKING" in ast.unparse(block.test):
                for statement in block.body:
                    if isinstance(statement, ast.Import | ast.ImportFrom):
                        for alias in statement.names:
                            if (alias.asname or alias.name.partition(".")[0]) == name:
                                statement.names = [alias]
                                return statement
    return None


def _undecorated(function: Callable[..., Any]) -> Callable[..., Any]:
    """If there are partials among the function's wrappers, one partial that binds what they all do."""
    found = inspect.unwrap(function, stop=lambda layer: isinstance(layer, partial))
    return partial(_undecorated(found.func), *found.args, **found.keywords) if isinstance(found, partial) else function


def _innermost(function: Callable[..., Any]) -> Callable[..., Any]:
    bare = _undecorated(function)
    return bare.func if isinstance(bare, partial) else bare
