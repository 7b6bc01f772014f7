"""The commands that look at stored runs: runs, show, report and trace."""

import time
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from planact.cli.common import DbOption, JsonOption, RunArgument, database, execute, existing_store, expanded, load_run
from planact.cli.destinations import Reading, check_destination
from planact.cli.terminal.streams import emit, print_json, say
from planact.core.errors import ConfigError

if TYPE_CHECKING:
    from planact.api.orchestrator import Orchestrator

TraceOption = Annotated[
    Path | None, typer.Option("--trace", metavar="FILE", help="Append each step to this file, as a line of JSON.")
]


def runs(
    limit: Annotated[
        int, typer.Option("--limit", "-n", metavar="N", min=1, max=100_000, help="How many to list.")
    ] = 20,
    status: Annotated[str | None, typer.Option(help="Only those with this status, such as failed or waiting.")] = None,
    db: DbOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the latest runs, with what each cost."""

    async def command() -> None:
        from planact.api.background.watching import summaries
        from planact.cli.terminal.tables import print_runs
        from planact.core.llm.serialization import usage_record
        from planact.views.state.run_costs import usage_of

        async with existing_store(db) as store:
            found = await summaries(store, None, status, limit, None)
            listed = [(run, await usage_of(store, run.run_id)) for run in found]
        if as_json:
            print_json([vars(run) | {"usage": usage_record(usage)} for run, usage in listed])
        elif listed:
            print_runs(listed, time.time())
        else:
            say(f"There are no {status + ' ' if status else ''}runs.")

    execute(command())


def show(
    run: RunArgument,
    task: Annotated[
        str | None, typer.Argument(metavar="TASK", help="A task, `plan`, `review`, or the key of one step.")
    ] = None,
    db: DbOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show what happened in a run, a task or a step.

    For a task that is its transcript, and for a model call the exact request and the raw reply.
    """

    async def command() -> None:
        from planact.cli.terminal import tables
        from planact.engine.run.result import result_record
        from planact.views.state.run_view import RunView
        from planact.views.state.transcript import details_of, step_record

        stored = await load_run(run, db)
        if task is None and as_json:
            print_json(result_record(stored.result()))
        elif task is None:
            tables.print_run(RunView(stored), database(db))
        elif (step := stored.history.get(task)) and as_json:
            print_json(step_record(stored, step))
        elif step:
            tables.print_step(details_of(stored.history, step))
        elif as_json:
            print_json([step_record(stored, step) for work in RunView(stored).find(task) for step in work.steps])
        else:
            tables.print_transcripts(RunView(stored).find(task), stored.record.id, database(db))

    execute(command())


def report(
    run: RunArgument,
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="FILE", help="`-` for stdout. [default: RUN.html]")
    ] = None,
    db: DbOption = None,
) -> None:
    """Write a run as one HTML file that works offline."""

    async def command() -> None:
        from planact.cli.terminal.run_outcome import db_to_name
        from planact.views.html.report import render_report

        stored = await load_run(run, db, images=True)
        _write(
            output or f"{stored.record.id.replace(':', '-')}.html",
            [render_report(stored, db_to_name(database(db)))],
            Reading.of_run(stored),
            db,
        )

    execute(command())


def trace(
    run: RunArgument,
    output: Annotated[str, typer.Option("--output", "-o", metavar="FILE", help="`-` for stdout.")] = "-",
    db: DbOption = None,
) -> None:
    """Export a run as JSON Lines, a line for each step."""

    async def command() -> None:
        from planact.views.export.trace import trace_of

        stored = await load_run(run, db)
        _write(output, trace_of(stored), Reading.of_run(stored), db)

    execute(command())


def traced(orchestrator: "Orchestrator", path: Path | None, reading: Reading) -> "Orchestrator":
    if path is None:
        return orchestrator
    from planact.api.orchestrator import runtime_of, variant
    from planact.engine.events.listeners import ListenerQueue
    from planact.views.export.trace import JsonlTrace

    config = runtime_of(orchestrator).config
    if config.temporal:
        raise ConfigError("Workers drive this run, so --trace would see nothing: use `planact trace RUN` afterwards.")
    check_destination(path, reading, str(config.db))
    return variant(orchestrator, listeners=(*config.listeners, ListenerQueue(JsonlTrace(path))))


def _write(target: str, pieces: Iterable[str], reading: Reading, db: str | None) -> None:
    if target == "-":
        emit("".join(pieces), "utf-8")
        return
    path = expanded(target)
    check_destination(path, reading, db)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            file.writelines(piece.encode() for piece in pieces)
    except OSError as error:
        raise ConfigError(f"Cannot write {target}: {error.strerror}.") from None
    say(f"Wrote {path}")
