"""The commands that change a run without driving it: approve, deny, answer, send, cancel, delete and trust."""

import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated

import typer

from planact.cli.common import (
    DbOption,
    RunArgument,
    database,
    execute,
    existing_store,
    find_run,
    load_run,
    parse_json,
)
from planact.cli.login import login
from planact.cli.terminal.streams import say
from planact.core.data.typed_text import json_or_text
from planact.core.errors import ConfigError

if TYPE_CHECKING:
    from planact.api.orchestrator import Orchestrator

RequestArgument = Annotated[
    str, typer.Argument(metavar="REQUEST", help="The id of a request or a batch, as the run printed it.")
]
ByOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="Who this is, for the record. [default: your login]")
]
LeaveOutOption = Annotated[
    list[str] | None, typer.Option(metavar="ITEM", help="An item or a request of the batch that is to keep waiting.")
]


def approve(
    run: RunArgument,
    request: RequestArgument,
    arguments: Annotated[str | None, typer.Option(metavar="JSON", help="Edited arguments, or an edited plan.")] = None,
    always: Annotated[
        bool, typer.Option("--always", help="For the rest of the run, outside text is no reason to ask about the tool.")
    ] = False,
    leave_out: LeaveOutOption = None,
    by: ByOption = None,
    db: DbOption = None,
) -> None:
    """Allow a call or a plan. For an unknown outcome: make the call again."""

    async def decide(orchestrator: "Orchestrator", run_id: str) -> object:
        edit = None if arguments is None else parse_json(arguments, "--arguments")
        who = by or login()
        return await orchestrator.approve(run_id, request, edit, by=who, leave_out=leave_out or (), always=always)

    execute(_record(run, db, decide, needs_team=arguments is not None))


def deny(
    run: RunArgument,
    request: RequestArgument,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="The model sees it.")] = "",
    leave_out: LeaveOutOption = None,
    by: ByOption = None,
    db: DbOption = None,
) -> None:
    """Refuse a call, a plan or a question."""
    execute(
        _record(
            run,
            db,
            lambda orchestrator, run_id: orchestrator.deny(
                run_id, request, reason, by=by or login(), leave_out=leave_out or ()
            ),
            needs_team=bool(reason),
        )
    )


def answer(
    run: RunArgument,
    request: RequestArgument,
    value: Annotated[str, typer.Argument(metavar="VALUE", help="JSON or text.")],
    by: ByOption = None,
    db: DbOption = None,
) -> None:
    """Answer a question. For an unknown outcome: the call took effect, and VALUE was its result."""
    given = json_or_text(value)
    execute(
        _record(
            run,
            db,
            lambda orchestrator, run_id: orchestrator.answer(run_id, request, given, by=by or login()),
            needs_team=True,
        )
    )


def send(
    run: RunArgument,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="What the coordinator is to read.")],
    by: ByOption = None,
    db: DbOption = None,
) -> None:
    """Give a run that has not finished a message. Its unfinished work and open requests are withdrawn."""
    execute(
        _record(
            run, db, lambda orchestrator, run_id: orchestrator.send(run_id, text, by=by or login()), needs_team=True
        )
    )


def cancel(run: RunArgument, db: DbOption = None) -> None:
    """Stop a run for good, whichever process drives it."""

    async def command() -> None:
        from planact.api.orchestrator import Orchestrator, without_models

        async with existing_store(db) as store:
            run_id = await find_run(store, run, for_good=True)
        result = await without_models(Orchestrator(db=database(db))).cancel(run_id)
        say(result.reason if result.status == "cancelled" else f"Run {run_id} had already ended: {result.status}.")

    execute(command())


def delete(
    runs: Annotated[list[str] | None, typer.Argument(metavar="RUN", help="Ids, unique prefixes or `last`.")] = None,
    older_than: Annotated[
        float | None, typer.Option(metavar="DAYS", min=0, help="Every finished run that ended this long ago.")
    ] = None,
    db: DbOption = None,
) -> None:
    """Remove runs, with all their steps."""

    async def command() -> None:
        from planact.core.journal.status import FINAL_STATUSES
        from planact.views.formatting import plural

        if bool(runs) == (older_than is not None):
            raise ConfigError("Name the runs to delete, or give --older-than DAYS.")
        async with existing_store(db) as store:
            records = [await store.record(await find_run(store, name, for_good=True)) for name in runs or ()]
            for status in FINAL_STATUSES if older_than is not None else ():
                finished = await store.records(limit=2**62, status=status)
                records += [record for record in finished if time.time() - record.updated >= (older_than or 0) * 86_400]
            for record in dict.fromkeys(records):
                await store.delete(record)
        say(f"Deleted {plural(len(set(records)), 'run')}.")

    execute(command())


def trust(run: RunArgument, db: DbOption = None) -> None:
    """Let a run from elsewhere load the code, servers and files that it names."""

    async def command() -> None:
        from planact.cli import trusted_teams

        if not (team := (await load_run(run, db)).job.origin):
            raise ConfigError("That run was started from Python, so it names nothing to load.")
        trusted_teams.trust(team)
        if not trusted_teams.is_trusted(team):
            raise ConfigError("The cache folder cannot be written: set PLANACT_CACHE to one that can.")
        say(f"Runs with this team may now be carried on:\n{trusted_teams.described(team)}")

    execute(command())


async def _record(
    run: str, db: str | None, decide: Callable[["Orchestrator", str], Awaitable[object]], *, needs_team: bool
) -> None:
    """The team is loaded for a decision that carries data: to check it, and to redact it by the run's own rules."""
    from planact.api.orchestrator import without_models
    from planact.cli.team_spec import TeamSpec
    from planact.cli.terminal.run_outcome import next_steps
    from planact.views.commands import team_flags

    stored = await load_run(run, db)
    team = TeamSpec.of_run(stored.job) if needs_team else TeamSpec()
    async with without_models(team.reopened(db)) as orchestrator:
        receipt = await decide(orchestrator, stored.record.id)
        result = await orchestrator.result(stored.record.id)
    say("\n".join([f"Recorded. {receipt or ''}".strip(), *next_steps(result, database(db), team_flags(stored.job))]))
