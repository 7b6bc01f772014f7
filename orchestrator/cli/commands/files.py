"""The command that lists and saves a run's files."""

from typing import Annotated

import typer

from planact.cli.common import DbOption, JsonOption, RunArgument, execute, existing_store, expanded, find_run
from planact.cli.terminal.streams import emit, print_json, say
from planact.core.errors import ConfigError, NotFoundError, unknown


def files(
    run: RunArgument,
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME]...", help="By default, all the files that the run made.")
    ] = None,
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="FOLDER", help="Save them there. Nothing is overwritten.")
    ] = None,
    db: DbOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the files that a run made, or save them."""

    async def command() -> None:
        from planact.engine.run.result import files_of
        from planact.engine.run.stored_run import StoredRun

        async with existing_store(db) as store:
            stored = await StoredRun.load(store, await find_run(store, run))
            for name in set(names or ()) - stored.files.keys():
                raise NotFoundError(f"Run {stored.record.id}: {unknown('file', name, stored.files)}")
            chosen = [stored.files[name] for name in names or files_of(stored.history, stored.scheduler)]
            for file in chosen if output else ():
                try:
                    say(f"Saved {(await store.read_file(stored.record.number, file)).save(expanded(output or '.'))}")
                except OSError as error:
                    raise ConfigError(f"Cannot write {error.filename}: {error.strerror}.") from None
        if as_json:
            print_json([file.reference for file in chosen])
        elif not chosen:
            say(f"Run {stored.record.id} made no files.")
        elif not output:
            emit("".join(f"{file.name}\t{file.media_type}\t{file.size}\n" for file in chosen))

    execute(command())
