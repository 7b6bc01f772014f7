"""The commands that drive a run: run, resume and fork."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from planact.cli.common import (
    DbOption,
    JsonOption,
    ModelOption,
    RunArgument,
    execute,
    existing_store,
    find_run,
    json_or_text,
    parse_json,
)
from planact.cli.inspecting import TraceOption, traced
from planact.cli.memories import CallerOption
from planact.core.budget import Budget
from planact.core.errors import ConfigError
from planact.scenario.discovery import SUFFIXES

if TYPE_CHECKING:
    from planact.api.orchestrator import Orchestrator

RolesOption = Annotated[
    list[str] | None,
    typer.Option("--roles", "-r", metavar="FILE.py[:NAME]", help="Your own roles, or a whole Orchestrator."),
]
BaseUrlOption = Annotated[str | None, typer.Option(metavar="URL", help="The endpoint. [default: PLANACT_BASE_URL]")]
TokensOption = Annotated[int | None, typer.Option("--budget-tokens", help="The most tokens that the run may use.")]
UsdOption = Annotated[float | None, typer.Option("--budget-usd", help="The most dollars.")]
SecondsOption = Annotated[float | None, typer.Option("--budget-seconds", help="The most seconds.")]
CallsOption = Annotated[int | None, typer.Option("--budget-model-calls", help="The most model calls.")]
VerboseOption = Annotated[bool, typer.Option("--verbose", "-v", help="Print every thought, call and result.")]


def run(
    goal: Annotated[str, typer.Argument(metavar="GOAL", help="What to achieve, in words; or a scenario file.")],
    roles: RolesOption = None,
    data: Annotated[
        list[str] | None, typer.Option(metavar="FILE", help="A SQLite, CSV, TSV or xlsx file for the analyst.")
    ] = None,
    docs: Annotated[str | None, typer.Option(metavar="FOLDER", help="Documents for the researcher.")] = None,
    code: Annotated[bool, typer.Option("--code", help="Add the coder, who runs Python in a sandbox.")] = False,
    write: Annotated[str | None, typer.Option(metavar="FOLDER", help="Add the writer, who saves files there.")] = None,
    mcp: Annotated[str | None, typer.Option(metavar="FILE", help="An mcpServers file: a role for each server.")] = None,
    inputs: Annotated[
        list[str] | None, typer.Option("--input", metavar="NAME=VALUE", help="Data for the tasks: JSON or text.")
    ] = None,
    plan: Annotated[Path | None, typer.Option(metavar="FILE", help="Your own plan, as JSON.")] = None,
    reflect: Annotated[bool, typer.Option(help="Repair failed tasks and review the work.")] = True,
    review_plan: Annotated[bool, typer.Option("--review-plan", help="Approve the plan before it runs.")] = False,
    questions: Annotated[bool, typer.Option("--questions", help="Let agents ask you questions.")] = False,
    memory: Annotated[bool, typer.Option("--memory", help="Recall earlier runs, and remember this one.")] = False,
    conversation: Annotated[
        str | None, typer.Option(metavar="NAME", help="Follow up on the runs of this name. It implies --memory.")
    ] = None,
    caller: CallerOption = None,
    run_id: Annotated[str | None, typer.Option(help="Name the run. The same job again carries it on.")] = None,
    max_steps: Annotated[int | None, typer.Option(help="Model turns a task. [default: PLANACT_MAX_STEPS]")] = None,
    concurrency: Annotated[int | None, typer.Option(help="Tasks at once. [default: 16]")] = None,
    tokens: TokensOption = None,
    usd: UsdOption = None,
    seconds: SecondsOption = None,
    model_calls: CallsOption = None,
    model: ModelOption = None,
    base_url: BaseUrlOption = None,
    db: DbOption = None,
    as_json: JsonOption = False,
    verbose: VerboseOption = False,
    trace: TraceOption = None,
) -> None:
    """Plan a goal, run it, review it, and print the answer."""

    async def command() -> int:
        from planact.api.options import RunOptions, launch_of
        from planact.cli.session import drive
        from planact.cli.team import Team
        from planact.planner.plan import Plan

        team = Team(
            model=model,
            base_url=base_url,
            roles=roles or [],
            data=data or [],
            docs=docs,
            code=code,
            write=write,
            mcp=mcp,
            memory=memory or conversation is not None,
        )
        orchestrator = team.orchestrator(db, **({} if concurrency is None else {"concurrency": concurrency}))
        orchestrator = traced(orchestrator, trace)
        setup = orchestrator._setup
        if max_steps is not None:
            setup = replace(setup, limits=replace(setup.limits, steps=max_steps))
        options = RunOptions(
            inputs=_inputs(inputs or []),
            plan=Plan.from_json(_read(plan)) if plan else None,
            reflect=reflect,
            review_plan=review_plan,
            questions=questions,
            budget=_budget(setup.budget, tokens, usd, seconds, model_calls),
            run_id=run_id,
            caller=caller,
            conversation=conversation,
        )
        if _names_a_scenario(goal):
            from planact.cli.scenario_jobs import run_file

            return await run_file(Path(goal), team, setup, options, as_json=as_json, verbose=verbose)
        launch = launch_of(setup, goal, options, origin=team.to_record())
        return await drive(orchestrator, launch, as_json=as_json, verbose=verbose)

    execute(command())


def resume(
    run: RunArgument,
    restart: Annotated[bool, typer.Option("--restart", help="Start afresh the tasks whose code has changed.")] = False,
    tokens: TokensOption = None,
    usd: UsdOption = None,
    seconds: SecondsOption = None,
    model_calls: CallsOption = None,
    roles: RolesOption = None,
    model: ModelOption = None,
    base_url: BaseUrlOption = None,
    db: DbOption = None,
    as_json: JsonOption = False,
    verbose: VerboseOption = False,
    trace: TraceOption = None,
) -> None:
    """Carry a run on, with the roles and the model that it was started with."""

    async def command() -> int:
        from planact.cli.session import drive
        from planact.engine.live import Launch

        orchestrator, run_id, budget = await reopen(run, db, model=model, base_url=base_url, roles=roles)
        orchestrator = traced(orchestrator, trace)
        launch = Launch(run_id, budget=_budget(budget, tokens, usd, seconds, model_calls), restart=restart)
        return await drive(orchestrator, launch, as_json=as_json, verbose=verbose)

    execute(command())


def fork(
    run: RunArgument,
    task: Annotated[str, typer.Argument(metavar="TASK", help="The task from which to run again.")],
    instruction: Annotated[str | None, typer.Option(help="The task's new instruction.")] = None,
    arguments: Annotated[str | None, typer.Option(metavar="JSON", help="A direct call's new arguments.")] = None,
    result: Annotated[str | None, typer.Option(help="Take this, JSON or text, as the task's result.")] = None,
    run_id: Annotated[str | None, typer.Option(help="Name the new run.")] = None,
    tokens: TokensOption = None,
    usd: UsdOption = None,
    seconds: SecondsOption = None,
    model_calls: CallsOption = None,
    roles: RolesOption = None,
    model: ModelOption = None,
    base_url: BaseUrlOption = None,
    db: DbOption = None,
    as_json: JsonOption = False,
    verbose: VerboseOption = False,
    trace: TraceOption = None,
) -> None:
    """Run a job again from one task, as a new run that reuses all that the task does not affect."""

    async def command() -> int:
        from planact.api.options import fork_launch
        from planact.cli.session import drive

        changes: dict[str, Any] = {} if instruction is None else {"instruction": instruction}
        changes |= {} if arguments is None else {"arguments": parse_json(arguments, "--arguments")}
        changes |= {} if result is None else {"result": json_or_text(result)}
        orchestrator, source, budget = await reopen(run, db, model=model, base_url=base_url, roles=roles)
        orchestrator = traced(orchestrator, trace)
        async with orchestrator, orchestrator._host() as host:
            launch = await fork_launch(host, source, task, changes, model and orchestrator._setup.model, run_id)
            launch = replace(launch, budget=_budget(budget, tokens, usd, seconds, model_calls))
            return await drive(orchestrator, launch, as_json=as_json, verbose=verbose)

    execute(command())


async def reopen(
    name: str, db: str | None, *, model: str | None = None, base_url: str | None = None, roles: list[str] | None = None
) -> tuple["Orchestrator", str, Budget]:
    """The orchestrator that a stored run had, the run's id, and its budget."""
    from planact.cli.common import database
    from planact.cli.team import Team
    from planact.engine.stored import StoredRun
    from planact.engine.worker import budget_in_force

    async with existing_store(db) as store:
        stored = await StoredRun.load(store, await find_run(store, name))
    team = Team.of_run(stored.job.origin, model=model, base_url=base_url, roles=roles or [])
    orchestrator = team.orchestrator(database(db))
    if team.scenario:
        from planact.cli.scenario_jobs import staged

        orchestrator = staged(team, orchestrator._setup)[1]
    return orchestrator, stored.record.id, budget_in_force(stored.history, stored.job.budget)


def _names_a_scenario(goal: str) -> bool:
    """One word counts even if there is no such file: a mistyped path must not be sent to a model as a goal."""
    return goal.lower().endswith(SUFFIXES) and (os.access(goal, os.F_OK) or (goal.isascii() and " " not in goal))


def _budget(
    base: Budget, tokens: int | None, usd: float | None, seconds: float | None, calls: int | None
) -> Budget | None:
    """A flag changes its own limit and leaves the others."""
    given: dict[str, Any] = Budget(tokens=tokens, usd=usd, seconds=seconds, model_calls=calls).limits()
    return replace(base, **given) if given else None


def _inputs(pairs: list[str]) -> dict[str, Any]:
    for pair in pairs:
        if "=" not in pair[1:]:
            raise ConfigError(f"--input takes NAME=VALUE, not {pair!r}.")
    return {name: json_or_text(value) for name, _, value in (pair.partition("=") for pair in pairs)}


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None
