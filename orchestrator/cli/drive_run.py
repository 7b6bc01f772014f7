"""Driving a run from the command line: show progress, ask what must be asked, report the end."""

import asyncio
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from planact.api.orchestrator import Orchestrator, runtime_of
from planact.cli.common import Exit
from planact.cli.saved_table import save_table
from planact.cli.terminal.ask_user import Asker
from planact.cli.terminal.progress import watch
from planact.cli.terminal.run_outcome import command, report
from planact.cli.terminal.streams import say
from planact.core.data.json import jsonable
from planact.core.journal.status import Status
from planact.engine.job import Job
from planact.engine.run.active_run import Launch
from planact.engine.run.each_row_table import rows_with_results
from planact.engine.run.result import Result
from planact.engine.run.stored_run import StoredRun
from planact.engine.work.batch_queue import unfinished_batches
from planact.stores.store import Store


async def drive(
    orchestrator: Orchestrator,
    launch: Launch,
    *,
    as_json: bool,
    verbose: bool,
    flags: Sequence[str] = (),
    out: Path | None = None,
) -> Exit:
    flags = [*flags, *(["-o", str(out)] if out else [])]
    db = os.fspath(runtime_of(orchestrator).config.db)
    async with orchestrator:
        try:
            result = await until_stuck(orchestrator, launch, verbose)
        except asyncio.CancelledError:
            say(f"\nInterrupted. To carry on: {command('resume', launch.run_id, db, *flags)}")
            raise
        async with runtime_of(orchestrator).open() as host:
            job = launch.job or await _stored_job(host.engine.store, launch.run_id)
    return conclude(job, result, db, as_json=as_json, flags=flags, out=out)


def conclude(job: Job, result: Result, db: str, *, as_json: bool, flags: Sequence[str], out: Path | None) -> Exit:
    """Save the run's table, or else print its answer, and say how it ended."""
    table = rows_with_results(job, result)
    saved = out is not None and save_table(result, table, out)
    if table is not None and (as_json or not saved):
        result = replace(result, output=jsonable(table.as_written().rows))
    return report(replace(result, output=None) if saved and not as_json else result, db, as_json=as_json, flags=flags)


async def _stored_job(store: Store, run_id: str) -> Job:
    return Job.from_record(await store.job((await store.record(run_id)).number))


async def until_stuck(orchestrator: Orchestrator, launch: Launch, verbose: bool) -> Result:
    ask = Asker(orchestrator, launch.run_id).settle if Asker.is_possible() else None
    while True:
        async with runtime_of(orchestrator).launched(launch) as run:
            await watch(run, verbose=verbose, on_request=ask)
            result = await run.result()
        if result.status is Status.WAITING and ask:
            await ask()
        # Read from the store, since they are about to be printed and only the stored ones are redacted.
        pending = (await orchestrator.result(launch.run_id)).pending if result.pending else []
        undecided = pending and [request.id for request in pending] == [request.id for request in result.pending]
        if result.status is not Status.WAITING or undecided or await _waits_for_the_provider(orchestrator, result):
            return replace(result, pending=pending)
        launch = Launch(launch.run_id)


async def _waits_for_the_provider(orchestrator: Orchestrator, result: Result) -> bool:
    """Its batch queue may take a day, so the command ends, and a resume collects the answers."""
    if result.pending:
        return False
    async with runtime_of(orchestrator).open() as host:
        return bool(unfinished_batches((await StoredRun.load(host.engine.store, result.run_id)).history))
