"""The bytes of a run's files: that they are stored, and putting them into its Result."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from planact.core.data.files import MAX_BYTES, File, files_in, is_reference
from planact.core.data.values import to_json
from planact.core.errors import ConflictError, NotFoundError, StoreError, Unreadable
from planact.engine.run.result import Result, outputs_in_memory, with_outputs
from planact.engine.run.stored_run import StoredRun
from planact.stores.store import Store


async def store_files(
    store: Store, run: int, files: Iterable[File], source: int | None, is_stopped: Callable[[], object]
) -> bool:
    """Store a new run's files, with one in memory at a time. Returns False if it was stopped before the last.

    Files whose bytes are not at hand come from the run `source`, of which this one is a fork. A folder's file that
    cannot be read is left out, and fails whatever task asks for it.
    """
    stored = set[str]()
    for file in files:
        if is_stopped():
            return False
        if file.sha256 not in stored and (file.loaded or source is not None):
            with suppress(Unreadable, NotFoundError):  # the latter is data that only looks like a reference
                whole = await (file.in_memory() if file.loaded or source is None else store.read_file(source, file))
                await store.write_file(run, whole)
                stored.add(file.sha256)
    return True


async def expect_given_files(stored: StoredRun, store: Store) -> None:
    """A run's files are stored just after the run itself, so a crash or a full disk may have come between."""
    try:
        for file in files_in(stored.job.inputs):
            if not file.problem:
                await store.read_file(stored.record.number, file)
    except NotFoundError:
        raise cut_short(stored.record.id) from None


def cut_short(run_id: str) -> ConflictError:
    return ConflictError(f"Run {run_id!r} was cut short before its files were stored; run it again, with the same id.")


async def with_file_data(result: Result, store: Store) -> Result:
    """The result with the bytes of its files, and with a File for each reference in its outputs.

    A folder may be larger than the memory, so its files are loaded only for the answer, and only while they are few.
    """
    if not result.files:
        return result
    known: dict[File, File] = {file: file for file in result.files.values()}
    with_files = partial(_with_files, known=known)
    result = replace(
        result,
        output=with_files(result.output),
        artifacts=with_files(result.artifacts),
        tasks=with_outputs(result.tasks, with_files),
    )
    answer = to_json([result.files, result.output]).files
    others = to_json([result.artifacts, outputs_in_memory(result.tasks)]).files
    listed = [file for file in answer if file.path and not file.problem]
    wanted = [file for file in (*answer, *others) if not file.path]
    if sum(file.size for file in set(listed)) <= MAX_BYTES:
        wanted += listed
    with suppress(StoreError, NotFoundError):  # a run that the store's fault stopped must still say so
        await _load(wanted, store, (await store.record(result.run_id)).number)
    return result


async def _load(files: Iterable[File], store: Store, run: int) -> None:
    contents: dict[str, bytes] = {}
    for file in files:
        with suppress(NotFoundError):  # only data that looks like a reference
            if file.sha256 not in contents:
                contents[file.sha256] = (await store.read_file(run, file)).data
            file.load(contents[file.sha256])


def _with_files(value: Any, known: dict[File, File]) -> Any:
    """An output that is read later gets the `known` files, which have their bytes by then."""
    if is_reference(value):
        file = File.from_reference(value)
        return known[file] if file in known and known[file].reference == value else file
    if type(value) is dict:
        return {name: _with_files(entry, known) for name, entry in value.items()}
    return [_with_files(entry, known) for entry in value] if type(value) is list else value
