"""Driving a run from the command line: show progress, ask what must be asked, report the end."""

import asyncio
import os
from collections.abc import Sequence
from dataclasses import replace

from planact.api.orchestrator import Orchestrator, runtime_of
from planact.cli.common import Exit
from planact.cli.terminal.ask_user import Asker
from planact.cli.terminal.progress import watch
from planact.cli.terminal.run_outcome import command, report
from planact.cli.terminal.streams import say
from planact.engine.run.active_run import Launch
from planact.engine.run.result import Result, Status


async def drive(
    orchestrator: Orchestrator, launch: Launch, *, as_json: bool, verbose: bool, flags: Sequence[str] = ()
) -> Exit:
    db = os.fspath(runtime_of(orchestrator).config.db)
    async with orchestrator:
        try:
            result = await until_stuck(orchestrator, launch, verbose)
        except asyncio.CancelledError:
            say(f"\nInterrupted. To carry on: {command('resume', launch.run_id, db, *flags)}")
            raise
    return report(result, db, as_json=as_json, flags=flags)


async def until_stuck(orchestrator: Orchestrator, launch: Launch, verbose: bool) -> Result:
    ask = Asker(orchestrator, launch.run_id).settle if Asker.is_possible() else None
    while True:
        async with runtime_of(orchestrator).launched(launch) as run:
            await watch(run, verbose=verbose, on_request=ask)
            result = await run.result()
        if result.status is Status.WAITING and ask:
            await ask()
        # The store's requests, as they are about to be printed and the live ones are not redacted.
        pending = (await orchestrator.result(launch.run_id)).pending if result.pending else []
        undecided = pending and [request.id for request in pending] == [request.id for request in result.pending]
        if result.status is not Status.WAITING or undecided:
            return replace(result, pending=pending)
        launch = Launch(launch.run_id)
