"""What is raised to the caller. A run's own trouble is a `Result`, never one of these."""

import difflib
import importlib
import inspect
from collections import Counter
from collections.abc import Iterable
from types import ModuleType, UnionType


class PlanactError(Exception):
    """A mistake by the caller. The message names the cause and the cure."""


class ConfigError(PlanactError):
    """A model, role, tool, file or setting cannot be used as given."""


class PlanError(PlanactError):
    """A plan cannot run. `problems` lists every reason."""

    def __init__(self, problems: Iterable[str]) -> None:
        self.problems = list(problems)
        super().__init__("The plan is not valid:\n" + "\n".join(f"- {problem}" for problem in self.problems))

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.problems,)


class NotFoundError(PlanactError):
    """No such run, task or request."""


class ConflictError(PlanactError):
    """The run's state forbids this: it is another job's, already decided, or being driven by another process."""


class OverloadedError(PlanactError):
    """The orchestrator takes no more runs for now."""


class ShuttingDown(OverloadedError):
    """It takes no more at all."""

    def __init__(self, message: str = "The orchestrator is shutting down.") -> None:
        super().__init__(message)


class StoreError(PlanactError):
    """The database cannot be opened, read or written."""


class ToolError(Exception):
    """Raise it in a tool to give the model a message it can act on. It is never retried."""


class CutShort(ToolError):
    """A writing call failed in a way that leaves open whether it took effect. Only a person may have it repeated."""


class Unreadable(ToolError):
    """A file has no bytes or no text to give. `reason` has the cause and the cure: "it is over 50 MB; split it"."""

    def __init__(self, reason: str, name: str = "The file") -> None:
        super().__init__(reason, name)
        self.reason = reason
        self.name = name

    def __str__(self) -> str:
        return f"{self.name} cannot be read: {self.reason}."


class MissingExtra(Unreadable):
    """The file may be sound, but the library that reads it is not installed."""


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    """Say that `name` is no `what`, with the nearest valid name, or else the first few."""
    names = sorted(known)
    if nearest := difflib.get_close_matches(name[:100], names, n=1):
        return f"unknown {what} {name!r}; did you mean {nearest[0]!r}?"
    listed = ", ".join(names[:12]) + (", …" if len(names) > 12 else "")
    return f"unknown {what} {name!r}; " + (f"choose from: {listed}" if names else "there are none")


def expect(name: str, value: object, kind: type | UnionType, wanted: str) -> None:
    """Refuse an argument of the wrong type. The value is not quoted: it may be a key."""
    if not isinstance(value, kind):
        given = "None" if value is None else f"a value of type {type(value).__name__}"
        raise ConfigError(f"{name} takes {wanted}, not {given}.")


def expect_function(name: str, function: object, *forms: str) -> None:
    """Refuse a callback that cannot be called in one of these forms, such as "(context, result)"."""
    wanted = f"{name} takes a function of {' or '.join(forms)}"
    if not callable(function):
        raise ConfigError(f"{wanted}, not a value of type {type(function).__name__}.")
    try:
        signature = inspect.signature(function)
    except ValueError:  # a built-in that does not tell
        return
    for form in forms:
        try:
            signature.bind(*form.split(","))
        except TypeError:
            continue
        return
    raise ConfigError(f"{wanted}, not of ({', '.join(signature.parameters)}).")


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import a module that comes with an extra, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ConfigError(
            f"{purpose} needs the {extra!r} extra: run `pip install '.[{extra}]'` in your clone of planact."
        ) from error


def repeated(names: Iterable[str]) -> str | None:
    return next((name for name, uses in Counter(names).items() if uses > 1), None)
