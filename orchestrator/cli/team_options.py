"""The options that choose a team and a budget, which `run` and `ui` share."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from planact.core.budget import Budget, ceilings
from planact.core.errors import ConfigError

if TYPE_CHECKING:
    from planact.core.data.json import JsonObject

RolesOption = Annotated[
    list[str] | None,
    typer.Option("--roles", "-r", metavar="FILE.py[:NAME]", help="Your own roles, or a whole Orchestrator."),
]
BaseUrlOption = Annotated[str | None, typer.Option(metavar="URL", help="The endpoint. [default: PLANACT_BASE_URL]")]
TokensOption = Annotated[int | None, typer.Option("--budget-tokens", metavar="N", help="The most tokens to use.")]
UsdOption = Annotated[float | None, typer.Option("--budget-usd", metavar="N", help="The most dollars.")]
SecondsOption = Annotated[float | None, typer.Option("--budget-seconds", metavar="N", help="The most seconds.")]
CallsOption = Annotated[int | None, typer.Option("--budget-model-calls", metavar="N", help="The most model calls.")]
DataOption = Annotated[
    list[str] | None,
    typer.Option(metavar="FILE", help="A SQLite, CSV, TSV or xlsx file, or a folder of them, for the analyst."),
]
DayFirstOption = Annotated[
    bool | None,
    typer.Option("--day-first/--month-first", help="How a table file means 01/02/2026, if it does not show."),
]
DecimalOption = Annotated[
    str | None, typer.Option(metavar="MARK", help="The decimal mark of a table file, if it does not show: . or ,")
]
EncodingOption = Annotated[str | None, typer.Option(metavar="NAME", help="Of the data files, such as cp1250.")]
DocsOption = Annotated[list[str] | None, typer.Option(metavar="FOLDER", help="Documents for the researcher.")]
CodeOption = Annotated[bool, typer.Option("--code", help="Add the coder, who runs Python in a sandbox.")]
WriteOption = Annotated[str | None, typer.Option(metavar="FOLDER", help="Add the writer, who saves files there.")]
McpOption = Annotated[
    list[str] | None, typer.Option(metavar="FILE", help="An mcpServers file: a role for each server.")
]
QuestionsOption = Annotated[bool, typer.Option("--questions", help="Let agents ask you questions.")]
MemoryOption = Annotated[bool, typer.Option("--memory", help="Recall earlier runs, and remember this one.")]
ConcurrencyOption = Annotated[int | None, typer.Option(metavar="N", help="Tasks at once. [default: 16]")]


def role_specs(
    roles: list[str] | None,
    data: list[str] | None,
    docs: list[str] | None,
    code: bool,
    write: str | None,
    mcp: list[str] | None,
    **conventions: object,
) -> "list[JsonObject]":
    """The roles that the flags ask for, as a scenario would list them. `conventions` say how to read `data`."""
    from planact.api.built_in_roles import BUILT_IN

    options = {name: value for name, value in conventions.items() if value is not None}
    if options.keys() - ({"encoding"} if docs else set()) and not data:
        raise ConfigError(
            "--day-first, --month-first, --decimal and --encoding say how to read --data or --each: add one."
        )
    for reference in set(roles or ()) & set(BUILT_IN):
        raise ConfigError(f"--roles names your own code: write {reference}.py, or {reference}:NAME for a module.")
    specs: list[JsonObject] = [{"use": reference} for reference in roles or ()]
    if data:
        specs.append({"use": "analyst", "path": data} | ({"options": options} if options else {}))
    if folder := _only("--docs", docs):
        encoding = {"options": {"encoding": options["encoding"]}} if "encoding" in options else {}
        specs.append({"use": "researcher", "path": [folder]} | encoding)
    if code:
        specs.append({"use": "coder"})
    if write:
        specs.append({"use": "writer", "path": [write]})
    if file := _only("--mcp", mcp):
        specs.append({"use": "mcp_servers", "path": [file]})
    return specs


def _only(flag: str, values: list[str] | None) -> str | None:
    """A repeat would otherwise drop the earlier source without a word."""
    if values and len(values) > 1:
        raise ConfigError(f"{flag} can be given once: for several, make a role of each in a file for --roles.")
    return values[0] if values else None


def budget_with(
    base: Budget, tokens: int | None, usd: float | None, seconds: float | None, calls: int | None
) -> Budget | None:
    """A flag changes its own limit and leaves the others."""
    given = ceilings(Budget(tokens=tokens, usd=usd, seconds=seconds, model_calls=calls))
    return replace(base, **given) if given else None
