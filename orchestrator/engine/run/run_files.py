"""The bytes of a run's files: that they are stored, and putting them into its Result."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from planact.core.data.files import File, is_reference
from planact.core.data.values import to_json
from planact.core.errors import ConflictError, NotFoundError, StoreError
from planact.engine.run.result import Result
from planact.engine.run.stored_run import StoredRun
from planact.stores.store import Store


async def expect_given_files(stored: StoredRun, store: Store) -> None:
    """A run's files are stored just after the run itself, so a crash or a full disk may have come between."""
    try:
        await stored.read_files(store, given=True)
    except NotFoundError:
        raise ConflictError(
            f"Run {stored.record.id!r} was cut short before its files were stored; run it again, with the same id."
        ) from None


async def with_file_data(result: Result, store: Store) -> Result:
    """The result with the bytes of its files, and with a File for each reference in its outputs."""
    if not result.files:
        return result
    result = replace(
        result,
        output=_with_files(result.output),
        artifacts=_with_files(result.artifacts),
        tasks={name: replace(task, output=_with_files(task.output)) for name, task in result.tasks.items()},
    )
    outputs = [result.files, result.output, result.artifacts, [task.output for task in result.tasks.values()]]
    with suppress(StoreError, NotFoundError):  # a run that the store's fault stopped must still say so
        await _load(to_json(outputs).files, store, (await store.record(result.run_id)).number)
    return result


async def _load(files: Iterable[File], store: Store, run: int) -> None:
    contents: dict[str, bytes] = {}
    for file in files:
        with suppress(NotFoundError):  # only data that looks like a reference
            if file.sha256 not in contents:
                contents[file.sha256] = (await store.read_file(run, file)).data
            file.load(contents[file.sha256])


def _with_files(value: Any) -> Any:
    if is_reference(value):
        return File.from_reference(value)
    if type(value) is dict:
        return {name: _with_files(entry) for name, entry in value.items()}
    return [_with_files(entry) for entry in value] if type(value) is list else value
