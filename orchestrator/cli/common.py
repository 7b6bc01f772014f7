"""What all commands share: options, exit codes, and finding a run."""

import json
import logging
import os
import re
import sys
from collections.abc import AsyncIterator, Coroutine, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from enum import IntEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from planact.cli.terminal.streams import say
from planact.core.errors import ConfigError, NotFoundError, PlanactError

if TYPE_CHECKING:
    from planact.engine.run.stored_run import StoredRun
    from planact.stores.store import Store

DEFAULT_DB = ".planact/runs.db"

RunArgument = Annotated[str, typer.Argument(metavar="RUN", help="A run's id, a unique prefix of it, or `last`.")]
DbOption = Annotated[
    str | None,
    typer.Option("--db", metavar="FILE|URL", help=f"SQLite or PostgreSQL. [default: PLANACT_DB, or {DEFAULT_DB}]"),
]
ModelOption = Annotated[
    str | None,
    typer.Option(
        "--model", "-m", metavar="NAME", help="NAME, ollama:NAME, local or local:FILE. [default: PLANACT_MODEL]"
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as JSON, for programs.")]


class Exit(IntEnum):
    SUCCEEDED = 0
    DID_NOT = 1
    USAGE = 2
    RESUMABLE = 3
    INTERRUPTED = 130


def parse_json(text: str, option: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{option} is not valid JSON: {error}.") from None


def execute(command: Coroutine[Any, Any, int | None]) -> NoReturn:
    """Run a command's body, and exit with the code that it returns."""
    import asyncio

    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        with _showing_notices():
            code = asyncio.run(_until_terminated(command))
    except PlanactError as error:
        say(f"error: {error}")
        code = Exit.USAGE
    except KeyboardInterrupt:
        code = Exit.INTERRUPTED
    except asyncio.CancelledError:
        code = Exit.RESUMABLE
    raise typer.Exit(int(code or 0))


async def _until_terminated(command: Coroutine[Any, Any, int | None]) -> int | None:
    """SIGTERM cancels the command as Ctrl-C does, so that its run can be resumed."""
    import asyncio
    import signal

    if task := asyncio.current_task():
        with suppress(NotImplementedError, RuntimeError):  # on Windows, or off the main thread
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
    return await command


class _Notices(logging.Handler):
    """Warnings, and the progress of loading data and models."""

    def emit(self, record: logging.LogRecord) -> None:
        cause = f": {record.exc_info[1]!r}" if record.exc_info else ""
        say(("warning: " if record.levelno >= logging.WARNING else "") + record.getMessage() + cause)


@contextmanager
def _showing_notices() -> Iterator[None]:
    """Logging is put back afterwards, so that the library is silent again in a process that outlives the command."""
    root, notices = logging.getLogger("planact"), _Notices()
    models, roles, tools = map(root.getChild, ("models", "roles", "tools"))
    levels = {logger: logger.level for logger in (models, roles, tools)}
    root.addHandler(notices)
    models.setLevel(logging.INFO)
    roles.setLevel(logging.INFO)
    try:
        yield
    finally:
        root.removeHandler(notices)
        for logger, level in levels.items():
            logger.setLevel(level)


def expanded(name: str | Path) -> Path:
    """As a shell has it: `~draft.html`, which is nobody's home, is an ordinary name."""
    with suppress(RuntimeError):
        return Path(name).expanduser()
    return Path(name)


def database(given: str | None) -> str:
    return given or os.environ.get("PLANACT_DB") or DEFAULT_DB


@asynccontextmanager
async def existing_store(db: str | None) -> AsyncIterator["Store"]:
    """For commands that look runs up: a mistyped path must not leave an empty database behind."""
    from planact.stores import open_store

    location = database(db)
    if "://" not in location and not expanded(location).exists():
        raise NotFoundError(f"There is no database at {location}; name the run's own with --db.")
    async with open_store(location) as store:
        yield store


async def load_run(name: str, db: str | None, *, images: bool = False) -> "StoredRun":
    from planact.engine.run.stored_run import StoredRun

    async with existing_store(db) as store:
        return await StoredRun.load(store, await find_run(store, name), images=images)


async def find_run(store: "Store", name: str, *, for_good: bool = False) -> str:
    """The id that `name` stands for.

    For what cannot be undone, only a generated id may be cut short: `job-1`, once it is gone, must not mean `job-12`.
    """
    with suppress(NotFoundError):
        return (await store.record(name)).id
    records = await store.records(limit=1) if name == "last" else await store.records(limit=4, prefix=name or "\1")
    if len(records) > 1:
        raise NotFoundError(f"{name!r} fits several runs ({', '.join(record.id for record in records)}); type more.")
    if not records:
        raise NotFoundError(f"There is no run {name!r} in {store.location}; `planact runs` lists them.")
    if for_good and name != "last" and not re.fullmatch("[0-9a-f]{16}", records[0].id):
        raise NotFoundError(f"There is no run {name!r}. If you mean {records[0].id!r}, type it in full.")
    return records[0].id
