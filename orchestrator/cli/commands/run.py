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
    load_run,
    parse_json,
)
from planact.cli.destinations import Reading, paths_read_by
from planact.cli.team_options import (
    BaseUrlOption,
    CallsOption,
    CodeOption,
    ConcurrencyOption,
    DataOption,
    DayFirstOption,
    DecimalOption,
    DocsOption,
    EncodingOption,
    McpOption,
    MemoryOption,
    QuestionsOption,
    RolesOption,
    SecondsOption,
    TokensOption,
    UsdOption,
    WriteOption,
    budget_with,
    role_specs,
)
from planact.cli.terminal.streams import reserving_stdout
from planact.core.data.typed_text import json_or_text
from planact.core.errors import ConfigError
from planact.scenario.discovery import SUFFIXES

if TYPE_CHECKING:
    from planact.cli.team_spec import TeamSpec
    from planact.engine.run.stored_run import StoredRun
    from planact.planner.plan import Plan

OutOption = Annotated[
    Path | None, typer.Option("--out", "-o", metavar="FILE", help="Save the run's table as CSV, TSV or xlsx.")
]
VerboseOption = Annotated[bool, typer.Option("--verbose", "-v", help="Print every thought, call and result.")]


def run(
    goal: Annotated[str, typer.Argument(metavar="GOAL", help="What to achieve, in words; or a job's file.")],
    roles: RolesOption = None,
    data: DataOption = None,
    day_first: DayFirstOption = None,
    decimal: DecimalOption = None,
    encoding: EncodingOption = None,
    docs: DocsOption = None,
    code: CodeOption = False,
    write: WriteOption = None,
    mcp: McpOption = None,
    inputs: Annotated[
        list[str] | None, typer.Option("--input", metavar="NAME=VALUE", help="Data for the tasks: JSON or text.")
    ] = None,
    files: Annotated[
        list[str] | None, typer.Option("--file", "-f", metavar="PATH", help="A file, a folder or a glob to attach.")
    ] = None,
    each: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Do the goal for each row of a table file, or file of a folder.")
    ] = None,
    sheet: Annotated[str | None, typer.Option(metavar="NAME", help="The sheet that --each reads.")] = None,
    columns: Annotated[
        list[str] | None,
        typer.Option("--column", metavar="NAME[:TYPE]", help="A column for --each to fill in. TYPE may be a|b|c."),
    ] = None,
    out: OutOption = None,
    plan: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Your own plan, or a job that has one, as YAML or JSON.")
    ] = None,
    no_reflect: Annotated[bool, typer.Option("--no-reflect", help="Repair no task, and skip the review.")] = False,
    review_plan: Annotated[bool, typer.Option("--review-plan", help="Approve the plan before it runs.")] = False,
    sample: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, max=1000, help="Look at N random items of a map step before the rest."),
    ] = None,
    batch_api: Annotated[
        bool, typer.Option("--batch-api", help="Send map steps through the provider's half-price queue.")
    ] = False,
    questions: QuestionsOption = False,
    memory: MemoryOption = False,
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
    concurrency: ConcurrencyOption = None,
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
        from planact.api.column_types import schema_of
        from planact.api.each_row import for_each_row
        from planact.api.orchestrator import runtime_of
        from planact.api.run_options import RunOptions, launch_of
        from planact.cli.drive_run import drive
        from planact.cli.given_data import GivenData, named_inputs
        from planact.cli.saved_table import check_table_destination
        from planact.cli.team_spec import TeamSpec
        from planact.core.documents.folders import files_at
        from planact.core.tables.reading.reader import checked_conventions

        is_file = _names_a_scenario(goal)
        if columns and (plan or is_file or not each):
            raise ConfigError("--column names what --each fills in. With a plan, give its tasks an `output`.")
        if sheet is not None and not (each or (is_file and inputs)):
            raise ConfigError("--sheet names the sheet that --each reads: add that.")
        given = checked_conventions("planact run", encoding, decimal, day_first)
        conventions = {} if (each or (is_file and inputs)) and not data else given._asdict()
        if files and not (data or docs):
            conventions.pop("encoding", None)
        new = GivenData(
            inputs=named_inputs(inputs or []), files=files or [], each=each, sheet=sheet, conventions=given, out=out
        )
        team = TeamSpec(
            model=model,
            base_url=base_url,
            roles=role_specs(roles, data, docs, code, write, mcp, **conventions),
            memory=memory or conversation is not None,
            concurrency=concurrency,
            as_one_team=bool(each and not (plan or is_file)),
            paths=new.paths(),
        )
        orchestrator = team.orchestrator(db)
        config = runtime_of(orchestrator).config
        modules = [reference.partition(":")[0] for reference in roles or () if ".py" in reference]
        reads = [each, plan, *(files or ()), *modules, *(mcp or ()), *paths_read_by(config.roles)]
        team = replace(team, reads=[os.path.abspath(expanded(path)) for path in reads if path])  # noqa: PTH100
        reading = Reading([*team.sources, *([Path(goal)] if is_file else [])])
        check_table_destination(out, reading, os.fspath(config.db))
        orchestrator = traced(orchestrator, trace, reading)
        config = runtime_of(orchestrator).config
        if max_steps is not None:
            config = replace(config, limits=replace(config.limits, steps=max_steps))
        options = RunOptions(
            plan=_plan_in(plan) if plan else None,
            reflect=not no_reflect,
            review_plan=review_plan,
            batch_api=batch_api,
            sample=sample,
            questions=questions,
            budget=budget_with(config.budget, tokens, usd, seconds, model_calls),
            run_id=_new_id(run_id),
            caller=caller,
            conversation=conversation,
        )
        if is_file:
            from planact.cli.scenario_jobs import run_file

            return await run_file(Path(goal), team, config, options, new, as_json=as_json, verbose=verbose)
        options["inputs"] = {name: json_or_text(text) for name, text in new.inputs.items()}
        options["files"] = attached = files_at(map(expanded, new.files))
        for file in attached:
            file.encoding = encoding
        if each:
            rows, role = new.rows(has_plan=plan is not None), config.roles[0].name if config.roles else None
            options = for_each_row(str(each), rows, goal, schema_of(columns or []), config, options, role=role)
        launch = launch_of(config, goal, options, origin=team.as_origin())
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
        from planact.cli.saved_table import check_table_destination
        from planact.core.journal.status import FINAL_STATUSES
        from planact.engine.job import JobCode
        from planact.engine.run.active_run import Launch
        from planact.engine.run.each_row_table import is_for_each_row

        stored = await load_run(run, db)
        team = _team_of(stored, model, base_url, roles, needs_roles=stored.record.status not in FINAL_STATUSES)
        reading = Reading.of_run(stored)
        check_table_destination(out, reading, db)
        if out and is_for_each_row(stored.job) and not team.reads:
            _refuse_older_file(out, stored.record.created)
        budget = budget_with(stored.budget, tokens, usd, seconds, model_calls)
        given = [("--model", model), ("--base-url", base_url), *(("--roles", entry) for entry in roles or ())]
        flags = [word for flag, value in given if value for word in (flag, value)]
        async with traced(team.reopened(db), trace, reading) as orchestrator, runtime_of(orchestrator).open() as host:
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
        reading = Reading.of_run(source)
        async with traced(team.reopened(db), trace, reading) as orchestrator, runtime_of(orchestrator).open() as host:
            chosen = model and runtime_of(orchestrator).config.model
            launch = await fork_launch(host, source.record.id, task, changes, chosen, _new_id(run_id))
            launch = replace(
                launch,
                job=launch.job and replace(launch.job, origin=team.as_origin()),
                budget=budget_with(source.budget, tokens, usd, seconds, model_calls),
            )
            return await drive(orchestrator, launch, as_json=as_json, verbose=verbose)

    with reserving_stdout():
        execute(command())


def _refuse_older_file(out: Path, began: float) -> None:
    """The run does not say which file its rows came from, so any that is older than the run may be that one."""
    if out.exists() and out.stat().st_mtime < began:
        raise ConfigError(f"That would overwrite {out}, which the run may have read: give it another name.")


def _team_of(
    stored: "StoredRun", model: str | None, base_url: str | None, roles: list[str] | None, *, needs_roles: bool
) -> "TeamSpec":
    from planact.cli.team_spec import TeamSpec

    if needs_roles and not (stored.job.origin or roles):
        raise ConfigError(
            f"Run {stored.record.id} was started from Python: name its Orchestrator or roles with --roles FILE.py:NAME."
        )
    return TeamSpec.of_run(stored.job, model=model, base_url=base_url, roles=roles)


def _new_id(run_id: str | None) -> str | None:
    if run_id == "last":
        raise ConfigError("`last` stands for the newest run: give --run-id another name.")
    return run_id


def _names_a_scenario(goal: str) -> bool:
    """One word counts even if there is no such file: a mistyped path must not be sent to a model as a goal."""
    return goal.lower().endswith(SUFFIXES) and (os.access(goal, os.F_OK) or (goal.isascii() and " " not in goal))


def _plan_in(path: Path) -> "Plan":
    from planact.scenario.file.plans import read_plan

    return read_plan(expanded(path))
