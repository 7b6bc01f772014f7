"""The files that were attached earlier in a conversation, which a later turn can open by name."""

from contextlib import suppress

from planact.core.data.files import File, by_name, files_in
from planact.core.errors import NotFoundError
from planact.core.journal.steps import Kind
from planact.engine.job import Job
from planact.stores.run_queries import share_files
from planact.stores.store import Store

_MOST_FILES = 1_000
_MOST_UNBEGUN = 20  # turns in a row that have not got as far as their own recall


async def take_earlier_files(store: Store, job: Job, run: int) -> list[File]:
    """Make them this run's too, and give them without their bytes, the newest last.

    Each turn has those of all the turns before it, so only the latest that has begun is read, and any after it.
    """
    if job.conversation is None:
        return []
    files: list[File] = []
    turns = await store.records(limit=_MOST_UNBEGUN, before=run, caller=job.caller, conversation=job.conversation)
    for record in turns:
        with suppress(NotFoundError):  # deleted meanwhile
            recalls = await store.steps_of_kind(record.number, [Kind.RECALL])
            inputs = (await store.job(record.number))["inputs"]
            own = list(files_in([*(step.data.get("files", []) for step in recalls), inputs]))[-_MOST_FILES:]
            shared = await share_files(store, record.number, run, [file.sha256 for file in own])
            files = [file for file in own if file.sha256 in shared] + files
            if recalls:
                break
    return list(by_name(files[-_MOST_FILES:]).values())
