"""The commands that list, add and delete what is remembered across runs."""

from dataclasses import asdict
from datetime import date
from typing import TYPE_CHECKING, Annotated

import typer

from planact.cli.common import DbOption, JsonOption, database, execute, existing_store
from planact.cli.terminal.streams import emit, print_json, say
from planact.core.errors import ConfigError
from planact.core.terminal_text import inert

if TYPE_CHECKING:
    from planact.memory.storage import MemoryEntry

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="List, add and delete memories.")

CallerOption = Annotated[
    str | None, typer.Option("--caller", metavar="NAME", help="Who asks. Each caller has a memory of their own.")
]

_LINE = 160


@app.command("list")
def list_memories(
    kind: Annotated[str | None, typer.Option(help="preference, fact, turn, lesson or plan.")] = None,
    limit: Annotated[int | None, typer.Option("--limit", "-n", metavar="N", min=1, help="Only the newest N.")] = None,
    caller: CallerOption = None,
    db: DbOption = None,
    as_json: JsonOption = False,
) -> None:
    """Print a caller's memories, newest first."""

    async def command() -> None:
        from planact.memory.storage import MemoryStorage

        async with existing_store(db) as store:
            entries = await MemoryStorage(store, caller).listed(kind, limit)
        if as_json:
            print_json([asdict(entry) for entry in entries])
        elif entries:
            emit("".join(f"{_line(entry)}\n" for entry in entries))
        else:
            say("Nothing is remembered." + ("" if caller else " Name a caller with --caller to see theirs."))

    execute(command())


@app.command()
def add(
    text: Annotated[str, typer.Argument(metavar="TEXT", help="The fact or the preference.")],
    pinned: Annotated[bool, typer.Option("--pinned", help="A preference: every run sees it.")] = False,
    caller: CallerOption = None,
    db: DbOption = None,
) -> None:
    """Remember a fact, or pin a preference, and print its id. `planact run --memory` recalls it."""

    async def command() -> None:
        from planact.memory.storage import MemoryStorage
        from planact.stores import open_store

        async with open_store(database(db)) as store:
            emit((await MemoryStorage(store, caller).add(text, pinned=pinned)).id + "\n")

    execute(command())


@app.command()
def delete(
    memory: Annotated[str | None, typer.Argument(metavar="ID", help="As `planact memory list` prints it.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="All of this caller's memories.")] = False,
    caller: CallerOption = None,
    db: DbOption = None,
) -> None:
    """Forget one memory, or all of a caller's."""

    async def command() -> None:
        from planact.memory.storage import MemoryStorage

        if (memory is not None) == everything:
            raise ConfigError("Give either a memory's id or --all.")
        async with existing_store(db) as store:
            if memory is None:
                say(f"Memories deleted: {await MemoryStorage(store, caller).clear()}")
            else:
                await MemoryStorage(store, caller).delete(memory)

    execute(command())


def _line(entry: "MemoryEntry") -> str:
    from planact.core.data.json import dumps

    text = " ".join(f"{entry.text} {dumps(entry.detail) if entry.detail else ''}".split())
    text = text if len(text) <= _LINE else f"{text[: _LINE - 1]}…"
    source = f"run {entry.source}" if entry.source else "added"
    return inert(f"{entry.id}  {date.fromtimestamp(entry.created)}  {entry.kind:<10}  {source:<20}  {text}")
