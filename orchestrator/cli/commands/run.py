"""The commands that drive a run: run, resume and fork."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from planact.cli.commands.inspect_runs import TraceOption, traced
from planact.cli.commands.memories import CallerOption
from planact.cli.common import (
    DbOption,
    JsonOption,
    ModelOption,
    RunArgument,
    execute,
    expanded,
    json_or_text,
    load_run,
    parse_json,
)
from planact.cli.terminal.streams import reserving_stdout
from planact.core.budget import Budget, ceilings
from planact.core.errors import ConfigError
from planact.scenario.discovery import SUFFIXES

if TYPE_CHECKING:
    from planact.cli.team_flags import TeamFlags
    from planact.engine.run.stored_run import StoredRun

RolesOption = Annotated[
    list[str] | None,
    typer.Option("--roles", "-r", metavar="FILE.py[:NAME]", help="Your own roles, or a whole Orchestrator."),
]
BaseUrlOption = Annotated[str | None, typer.Option(metavar="URL", help="The endpoint. [default: PLANACT_BASE_URL]")]
TokensOption = Annotated[int | None, typer.Option("--budget-tokens", metavar="N", help="The most tokens to use.")]
UsdOption = Annotated[float | None, typer.Option("--budget-usd", metavar="N", help="The most dollars.")]
SecondsOption = Annotated[float | None, typer.Option("--budget-seconds", metavar="N", help="The most seconds.")]
CallsOption = Annotated[int | None, typer.Option("--budget-model-calls", metavar="N", help="The most model calls.")]
OutOption = Annotated[
    Path | None, typer.Option("--out", "-o", metavar="FILE", help="Save the run's table as CSV, TSV or xlsx.")
]
VerboseOption = Annotated[bool, typer.Option("--verbose", "-v", help="Print every thought, call and result.")]


def run(
    goal: Annotated[str, typer.Argument(metavar="GOAL", help="What to achieve, in words; or a scenario file.")],
    roles: RolesOption = None,
    data: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="A SQLite, CSV, TSV or xlsx file, or a folder of them, for the analyst."),
    ] = None,
    day_first: Annotated[
        bool | None, typer.Option("--day-first/--month-first", help="How --data means 01/02/2026, if it does not show.")
    ] = None,
    decimal: Annotated[
        str | None, typer.Option(metavar="MARK", help="The decimal mark of --data, if it does not show: . or ,")
    ] = None,
    encoding: Annotated[str | None, typer.Option(metavar="NAME", help="Of --data or --each, such as cp1250.")] = None,
    docs: Annotated[list[str] | None, typer.Option(metavar="FOLDER", help="Documents for the researcher.")] = None,
    code: Annotated[bool, typer.Option("--code", help="Add the coder, who runs Python in a sandbox.")] = False,
    write: Annotated[str | None, typer.Option(metavar="FOLDER", help="Add the writer, who saves files there.")] = None,
    mcp: Annotated[
        list[str] | None, typer.Option(metavar="FILE", help="An mcpServers file: a role for each server.")
    ] = None,
    inputs: Annotated[
        list[str] | None, typer.Option("--input", metavar="NAME=VALUE", help="Data for the tasks: JSON or text.")
    ] = None,
    files: Annotated[
        list[str] | None, typer.Option("--file", "-f", metavar="FILE", help="An image, a PDF or any file to attach.")
    ] = None,
    each: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Do the goal for every row of a CSV, TSV or xlsx file.")
    ] = None,
    columns: Annotated[
        list[str] | None, typer.Option("--column", metavar="NAME[:TYPE]", help="A column for --each to fill in.")
    ] = None,
    out: OutOption = None,
    plan: Annotated[Path | None, typer.Option(metavar="FILE", help="Your own plan, as JSON.")] = None,
    no_reflect: Annotated[bool, typer.Option("--no-reflect", help="Repair no task, and skip the review.")] = False,
    review_plan: Annotated[bool, typer.Option("--review-plan", help="Approve the plan before it runs.")] = False,
    questions: Annotated[bool, typer.Option("--questions", help="Let agents ask you questions.")] = False,
    memory: Annotated[bool, typer.Option("--memory", help="Recall earlier runs, and remember this one.")] = False,
    conversation: Annotated[
        str | None, typer.Option(metavar="NAME", help="Follow up on the runs of this name. It implies --memory.")
    ] = None,
    caller: CallerOption = None,
    run_id: Annotated[
        str | None, typer.Option(metavar="ID", help="Name the run. The same job again carries it on.")
    ] = None,
    max_steps: Annotated[
        int | None, typer.Option(metavar="N", help="The most model turns in a task. [default: PLANACT_MAX_STEPS]")
    ] = None,
    concurrency: Annotated[int | None, typer.Option(metavar="N", help="Tasks at once. [default: 16]")] = None,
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
        from planact.api.orchestrator import runtime_of
        from planact.api.run_options import RunOptions, launch_of
        from planact.cli.drive_run import drive
        from planact.cli.each_row import for_each_row
        from planact.cli.saved_table import check_destination
        from planact.cli.team_flags import TeamFlags
        from planact.core.data.files import File
        from planact.planner.plan import Plan

        conventions = {"day_first": day_first, "decimal": decimal, "encoding": encoding}
        data_options = {name: value for name, value in conventions.items() if value is not None}
        if columns and (plan or not each):
            raise ConfigError("--column names what --each fills in. With a --plan, give its tasks an `output`.")
        if (each or out) and _names_a_scenario(goal):
            raise ConfigError("--each and -o take a goal in words. A scenario file has its own inputs and plan.")
        check_destination(out, [each, *map(Path, data or ())])
        if data_options and not data and not (each and data_options.keys() == {"encoding"}):
            raise ConfigError("--day-first, --month-first, --decimal and --encoding say how to read --data: add it.")
        team = TeamFlags(
            model=model,
            base_url=base_url,
            roles=roles or [],
            data=data or [],
            data_options=data_options,
            docs=_only("--docs", docs),
            code=code,
            write=write,
            mcp=_only("--mcp", mcp),
            memory=memory or conversation is not None,
            concurrency=concurrency,
        )
        orchestrator = traced(team.orchestrator(db), trace)
        config = runtime_of(orchestrator).config
        if max_steps is not None:
            config = replace(config, limits=replace(config.limits, steps=max_steps))
        options = RunOptions(
            inputs=_inputs(inputs or []),
            files=[File(expanded(path)) for path in files or ()],
            plan=Plan.from_json(_read(plan)) if plan else None,
            reflect=not no_reflect,
            review_plan=review_plan,
            questions=questions,
            budget=_budget(config.budget, tokens, usd, seconds, model_calls),
            run_id=_new_id(run_id),
            caller=caller,
            conversation=conversation,
        )
        if _names_a_scenario(goal):
            from planact.cli.scenario_jobs import run_file

            return await run_file(Path(goal), team, config, options, as_json=as_json, verbose=verbose)
        if each:
            options = for_each_row(each, encoding, goal, columns or [], config, options)
        launch = launch_of(config, goal, options, origin=team.to_record())
        return await drive(orchestrator, launch, as_json=as_json, verbose=verbose, out=out)

    with reserving_stdout():
        execute(command())


def resume(
    run: RunArgument,
    restart: Annotated[bool, typer.Option("--restart", help="Start afresh the tasks whose code has changed.")] = False,
    out: OutOption = None,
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
    """Carry a run on from where it stopped.

    It has the roles and the model that it was started with, unless you give others.
    """

    async def command() -> int:
        from planact.api.orchestrator import runtime_of
        from planact.cli.drive_run import drive
        from planact.cli.saved_table import check_destination
        from planact.engine.job import JobCode
        from planact.engine.run.active_run import Launch
        from planact.stores.store import FINAL_STATUSES

        check_destination(out, [])
        stored = await load_run(run, db)
        team = _team_of(stored, model, base_url, roles, needs_roles=stored.record.status not in FINAL_STATUSES)
        budget = _budget(stored.budget, tokens, usd, seconds, model_calls)
        given = [("--model", model), ("--base-url", base_url), *(("--roles", entry) for entry in roles or ())]
        flags = [word for flag, value in given if value for word in (flag, value)]
        async with traced(team.reopened(db), trace) as orchestrator, runtime_of(orchestrator).open() as host:
            # A fork's own model overrides the orchestrator's, so --model has to take its place.
            chosen = runtime_of(orchestrator).config.model if model and stored.job.model else None
            code = JobCode(model=host.engine.model_named(chosen) if isinstance(chosen, str) else chosen)
            launch = Launch(stored.record.id, code=code, budget=budget, restart=restart)
            return await drive(orchestrator, launch, as_json=as_json, verbose=verbose, flags=flags, out=out)

    with reserving_stdout():
        execute(command())


def fork(
    run: RunArgument,
    task: Annotated[str, typer.Argument(metavar="TASK", help="The task from which to run again.")],
    instruction: Annotated[str | None, typer.Option(metavar="TEXT", help="The task's new instruction.")] = None,
    arguments: Annotated[str | None, typer.Option(metavar="JSON", help="A direct call's new arguments.")] = None,
    result: Annotated[
        str | None, typer.Option(metavar="VALUE", help="JSON or text, to take as the task's result.")
    ] = None,
    run_id: Annotated[str | None, typer.Option(metavar="ID", help="Name the new run.")] = None,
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
    """Run a job again from one task.

    It makes a new run, which reuses all that the task does not affect.
    """

    async def command() -> int:
        from planact.api.orchestrator import runtime_of
        from planact.api.run_options import fork_launch
        from planact.cli.drive_run import drive

        changes: dict[str, Any] = {} if instruction is None else {"instruction": instruction}
        changes |= {} if arguments is None else {"arguments": parse_json(arguments, "--arguments")}
        changes |= {} if result is None else {"result": json_or_text(result)}
        source = await load_run(run, db)
        team = _team_of(source, model, base_url, roles, needs_roles=True)
        async with traced(team.reopened(db), trace) as orchestrator, runtime_of(orchestrator).open() as host:
            chosen = model and runtime_of(orchestrator).config.model
            launch = await fork_launch(host, source.record.id, task, changes, chosen, _new_id(run_id))
            launch = replace(
                launch,
                job=launch.job and replace(launch.job, origin=team.to_record()),
                budget=_budget(source.budget, tokens, usd, seconds, model_calls),
            )
            return await drive(orchestrator, launch, as_json=as_json, verbose=verbose)

    with reserving_stdout():
        execute(command())


def _team_of(
    stored: "StoredRun", model: str | None, base_url: str | None, roles: list[str] | None, *, needs_roles: bool
) -> "TeamFlags":
    from planact.cli.team_flags import TeamFlags

    if needs_roles and not (stored.job.origin or roles):
        raise ConfigError(
            f"Run {stored.record.id} was started from Python: name its Orchestrator or roles with --roles FILE.py:NAME."
        )
    return TeamFlags.of_run(stored.job.origin, model=model, base_url=base_url, roles=roles or [])


def _only(flag: str, values: list[str] | None) -> str | None:
    """A repeat would otherwise drop the earlier source without a word."""
    if values and len(values) > 1:
        raise ConfigError(f"{flag} can be given once: for several, make a role of each in a file for --roles.")
    return values[0] if values else None


def _new_id(run_id: str | None) -> str | None:
    if run_id == "last":
        raise ConfigError("`last` stands for the newest run: give --run-id another name.")
    return run_id


def _names_a_scenario(goal: str) -> bool:
    """One word counts even if there is no such file: a mistyped path must not be sent to a model as a goal."""
    return goal.lower().endswith(SUFFIXES) and (os.access(goal, os.F_OK) or (goal.isascii() and " " not in goal))


def _budget(
    base: Budget, tokens: int | None, usd: float | None, seconds: float | None, calls: int | None
) -> Budget | None:
    """A flag changes its own limit and leaves the others."""
    given = ceilings(Budget(tokens=tokens, usd=usd, seconds=seconds, model_calls=calls))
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
