"""public_interface.txt lists what is promised for good. Add to it; never take from it, or reorder a call."""

import dataclasses
import enum
import importlib
import inspect
import typing
from pathlib import Path

import typer.main
from fastapi import FastAPI

from planact import Orchestrator
from planact.cli.app import app
from planact.service import router

MODULES = ["planact", "planact.roles", "planact.service", "planact.testing", "planact.types", "planact.views"]
INTERNAL = {
    "Event": {"data"},
    "Tool": {"function", "parameters", "spec"},
    "ToolContext": {"key"},
    "Artifact": {"scope"},
    "ModelRequest": {"schema", "temperature", "max_output_tokens", "key", "on_text"},
    "OpenAIModel": {"complete", "connect", "cost"},
    "FunctionModel": {"backoff", "complete", "cost"},
}
MADE_BY_PLANACT = {"Event", "ModelRequest", "Result", "Run", "Tool", "ToolContext", "Usage"}


def call_of(function):
    names = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in "".join(names):
            names.append("*")
        if parameter.kind is parameter.VAR_KEYWORD and typing.get_origin(parameter.annotation) is typing.Unpack:
            names += [f"{name}=" for name in typing.get_args(parameter.annotation)[0].__annotations__]
        elif parameter.name != "self":
            names.append(str(parameter.replace(annotation=parameter.empty, default=parameter.empty)))
    return f"({', '.join(names)})"


def described(path, value):
    if not inspect.isclass(value):
        yield path + call_of(value)
    elif issubclass(value, enum.Enum):
        yield f"{path}: {', '.join(value)}"
    elif issubclass(value, Exception):
        yield f"{path}: derives from {value.__base__.__name__}"
    else:
        handed = value.__name__ in MADE_BY_PLANACT or path.startswith("planact.types")
        fields = (
            [field.name for field in dataclasses.fields(value)] if handed and dataclasses.is_dataclass(value) else []
        )
        members = [
            name
            for name in dict.fromkeys([*fields, *vars(value)])
            if not name.startswith(("_", "model_config")) and name not in INTERNAL.get(value.__name__, ())
        ]
        methods = [name for name in members if name not in fields and inspect.isroutine(getattr(value, name))]
        attributes = ", ".join(name for name in members if name not in methods)
        yield f"{path}: {attributes}" if handed else path + call_of(value)
        yield from (f"{path}.{name}{call_of(getattr(value, name))}" for name in methods)


def commands(path, command):
    words = [
        "|".join([*entry.opts, *entry.secondary_opts]) if entry.opts[0].startswith("-") else entry.name.upper()
        for entry in command.params
    ]
    yield " ".join([path, *words])
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(f"{path} {name}", inner)


def interface():
    for module in map(importlib.import_module, MODULES):
        for name in sorted(module.__all__):
            yield from described(f"{module.__name__}.{name}", getattr(module, name))
    yield from commands("planact", typer.main.get_command(app))
    service = FastAPI()
    service.include_router(router(Orchestrator(), caller=lambda: "anyone"))
    for path, operations in service.openapi()["paths"].items():
        for method, operation in operations.items():
            given = [entry["name"] for entry in operation.get("parameters", ()) if entry["in"] != "path"]
            yield " ".join([method.upper(), path, *given])


def test_the_public_interface_is_the_one_that_is_promised():
    promised = Path(__file__).with_name("public_interface.txt").read_text("utf-8").splitlines()
    assert [line.rstrip(": ") for line in interface()] == promised
