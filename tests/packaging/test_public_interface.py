"""public_interface.txt lists what is promised for good. The interface may grow past it, and new names need no line.

| a line | promises |
|---|---|
| `module.name(a, b=, *, c=)` | a call; `=` marks what may be left out, and what follows `*` is given by name |
| `module.Class: a, b` | attributes, or an enum's values |
| `module.Error: derives from Base` | what catches it |
| `planact command NEEDED [OPTIONAL] --flag` | a command; `!` marks a flag that is needed |
| `GET /path a b` | a route, with its query parameters and headers; `!` marks one that is needed |
"""

import enum
import functools
import importlib
import inspect
import re
import runpy
import typing
from inspect import Parameter
from pathlib import Path
from unittest import mock

import pytest
import typer
import typer.main
from fastapi import FastAPI

from planact import Orchestrator
from planact.service import router

MODULES = ["planact.roles", "planact.service", "planact.testing", "planact.types", "planact.views", "planact"]
POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
NAMED = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def parameters_of(function):
    """Without `self`, and with `**options: Unpack[…]` spelled out."""
    for parameter in inspect.signature(function).parameters.values():
        annotation = parameter.annotation
        if parameter.kind is Parameter.VAR_KEYWORD and typing.get_origin(annotation) is typing.Unpack:
            (options,) = typing.get_args(annotation)
            for name in options.__annotations__:
                default = Parameter.empty if name in options.__required_keys__ else None
                yield Parameter(name, Parameter.KEYWORD_ONLY, default=default)
        elif parameter.name != "self":
            yield parameter


def is_required(parameter):
    return parameter.default is Parameter.empty and parameter.kind not in VARIADIC


def newly_required(was, now):
    return [f"{name} is now required" for name in now if name not in was]


def call_faults(promise, function):
    old = list(parameters_of(eval(f"lambda {promise.replace('=', '=None')}: None")))
    new = list(parameters_of(function))
    places = [parameter for parameter in new if parameter.kind in POSITIONAL]
    named = {parameter.name for parameter in new if parameter.kind in NAMED}
    kinds = {parameter.kind for parameter in new}
    required = set()
    for place, parameter in enumerate(old):
        name, kind = parameter.name, parameter.kind
        if kind in VARIADIC:
            if kind not in kinds:
                yield f"{parameter} is gone"
        elif kind is Parameter.POSITIONAL_ONLY:
            if place >= len(places):
                yield f"{name} is gone"
            elif places[place].kind is not kind and old[-1].kind is Parameter.VAR_KEYWORD:
                yield f"{name} now takes a name from {old[-1]}"
            else:
                name = places[place].name
        elif name not in named:
            yield f"{name} is gone"
        elif kind in POSITIONAL and (place >= len(places) or places[place].name != name):
            yield f"{name} has moved"
        if is_required(parameter):
            required.add(name)
    had = sum(parameter.kind in POSITIONAL for parameter in old)
    if any(parameter.kind is Parameter.VAR_POSITIONAL for parameter in old) and len(places) > had:
        yield f"{places[had].name} takes the place of another argument"
    yield from newly_required(required, [parameter.name for parameter in new if is_required(parameter)])


def class_faults(promise, value):
    names = promise.split(", ") if promise else []
    if promise.startswith("derives from "):
        if promise.removeprefix("derives from ") not in [base.__name__ for base in value.__mro__[1:]]:
            yield f"it no longer {promise}"
    elif issubclass(value, enum.Enum):
        kept = [member.value for member in value if member.value in names]
        yield from (f"{name} is gone" for name in names if name not in kept)
        if kept != [name for name in names if name in kept]:
            yield "its values have moved"
    else:
        members = {*dir(value), *(name for base in value.__mro__ for name in inspect.get_annotations(base))}
        yield from (f"{name} is gone" for name in names if name not in members)


def command_faults(words, command):
    while words and re.fullmatch("[a-z][a-z-]*", words[0]):
        name, *words = words
        if (command := getattr(command, "commands", {}).get(name)) is None:
            yield f"{name} is gone"
            return
    flags = {
        spelling: entry
        for entry in command.params
        for spelling in [*entry.opts, *entry.secondary_opts]
        if spelling.startswith("-")
    }
    arguments = [entry for entry in command.params if not entry.opts[0].startswith("-")]
    names = [entry.name.upper() for entry in arguments]
    required = set()
    for place, word in enumerate(word for word in words if not word.startswith("-")):
        name = word.strip("[]")
        if names[place : place + 1] != [name]:
            yield f"{name} has moved" if name in names else f"{name} is gone"
        if word == name:
            required.add(name)
    for word in (word for word in words if word.startswith("-")):
        spellings = word.rstrip("!").split("|")
        yield from (f"{spelling} is gone" for spelling in spellings if spelling not in flags)
        if len({flags[spelling].name for spelling in spellings if spelling in flags}) > 1:
            yield f"{word} are no longer one flag"
        if word.endswith("!"):
            required.update(spellings)
    now = [entry.name.upper() if entry in arguments else entry.opts[0] for entry in command.params if entry.required]
    yield from newly_required(required, now)


def route_faults(words, paths):
    method, path, *promised = words
    if (operation := paths.get(path, {}).get(method.lower())) is None:
        yield f"{path} is gone"
        return
    given = {entry["name"]: entry.get("required") for entry in operation.get("parameters", ()) if entry["in"] != "path"}
    yield from (f"{name} is gone" for name in promised if name.rstrip("!") not in given)
    yield from newly_required([name[:-1] for name in promised if name.endswith("!")], filter(given.get, given))


@functools.cache
def the_command():
    """Whatever `python -m planact` starts, wherever that is kept."""
    with mock.patch.object(typer.Typer, "__call__", autospec=True, return_value=None) as start:
        runpy.run_module("planact", run_name="__main__")
    return typer.main.get_command(start.call_args.args[0])


@functools.cache
def the_routes():
    service = FastAPI()
    service.include_router(router(Orchestrator(), caller=lambda: "anyone"))
    return service.openapi()["paths"]


def public(path):
    module = importlib.import_module(next(name for name in MODULES if path.startswith(f"{name}.")))
    name, *members = path.removeprefix(f"{module.__name__}.").split(".")
    if name not in module.__all__:
        return None
    return functools.reduce(lambda value, member: getattr(value, member, None), [name, *members], module)


def faults(line):
    if line.startswith("planact "):
        return command_faults(line.split()[1:], the_command())
    if not line.startswith("planact."):
        return route_faults(line.split(), the_routes())
    path, rest = re.fullmatch(r"([\w.]+)(.*)", line).groups()
    if (value := public(path)) is None:
        return [f"{path} is gone"]
    return call_faults(rest[1:-1], value) if rest.startswith("(") else class_faults(rest.removeprefix(": "), value)


def test_every_promise_still_holds():
    promised = Path(__file__).with_name("public_interface.txt").read_text("utf-8").splitlines()
    assert [f"{line}: {fault}" for line in promised for fault in faults(line)] == []


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda a, b=1, *, c=1, d=1: None, []),
        (lambda a, b=1, new=1, *, d=1, newer=1, c=1: None, []),
        (lambda a=1, b=1, c=1, d=1: None, []),
        (lambda a, *, c=1, d=1: None, ["b is gone"]),
        (lambda a, b=1, *, c=1, **options: None, ["d is gone"]),
        (lambda b=1, a=1, *, c=1, d=1: None, ["a has moved", "b has moved"]),
        (lambda a, new=1, b=1, *, c=1, d=1: None, ["b has moved"]),
        (lambda a, *, b=1, c=1, d=1: None, ["b has moved"]),
        (lambda a, b, *, c=1, d=1: None, ["b is now required"]),
        (lambda a, b=1, *, c=1, d=1, new: None, ["new is now required"]),
    ],
)
def test_a_call_may_only_grow(function, expected):
    assert list(call_faults("a, b=, *, c=, d=", function)) == expected


def test_a_call_keeps_its_open_ends():
    assert list(call_faults("*a, b=", lambda *a, b=1, new=1: None)) == []
    assert list(call_faults("*a", lambda: None)) == ["*a is gone"]
    assert list(call_faults("*a", lambda new=1, *a: None)) == ["new takes the place of another argument"]
    assert list(call_faults("a, /, **b", lambda a, **b: None)) == ["a now takes a name from **b"]


def test_a_class_may_only_grow():
    class Base:
        a: int

    class Grown(Base):
        new = b = 1

    assert list(class_faults("a, b", Grown)) == []
    assert list(class_faults("a, b", Base)) == ["b is gone"]
    assert list(class_faults("a, b", enum.StrEnum("Grown", "a new b"))) == []
    assert list(class_faults("a, b", enum.StrEnum("Shrunk", "a"))) == ["b is gone"]
    assert list(class_faults("a, b", enum.StrEnum("Turned", "b a"))) == ["its values have moved"]
    assert list(class_faults("derives from Exception", KeyError)) == []
    assert list(class_faults("derives from ValueError", KeyError)) == ["it no longer derives from ValueError"]


@pytest.mark.parametrize(
    ("promise", "expected"),
    [
        ("RUN TASK --db --to!", []),
        ("RUN TASK --to!", []),
        ("RUN TASK --db|-d --json --to!", ["-d is gone", "--json is gone"]),
        ("TASK RUN --to!", ["TASK has moved", "RUN has moved"]),
        ("RUN [TASK] --to", ["TASK is now required", "--to is now required"]),
        ("RUN --to!", ["TASK is now required"]),
        ("list", ["list is gone"]),
    ],
)
def test_a_command_may_only_grow(promise, expected):
    app = typer.Typer(add_completion=False)

    @app.command()
    def show(run: str, task: str, to: typing.Annotated[str, typer.Option()], db: str = ""): ...

    assert list(command_faults(promise.split(), typer.main.get_command(app))) == expected


@pytest.mark.parametrize(
    ("promise", "expected"),
    [
        ("GET /runs status! limit", []),
        ("GET /runs status!", []),
        ("GET /runs status! before", ["before is gone"]),
        ("GET /runs status", ["status is now required"]),
        ("POST /runs", ["/runs is gone"]),
    ],
)
def test_a_route_may_only_grow(promise, expected):
    service = FastAPI()

    @service.get("/runs")
    def runs(status: str, limit: int = 1): ...

    assert list(route_faults(promise.split(), service.openapi()["paths"])) == expected


def test_a_name_that_is_not_there_is_reported():
    assert list(faults("planact.Nothing(a)")) == ["planact.Nothing is gone"]
    assert list(faults("planact.Plan.nothing()")) == ["planact.Plan.nothing is gone"]
