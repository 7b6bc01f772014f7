"""The console of `planact ui`, whose user owns the database and may carry on the runs of any team in it."""

import asyncio
import os
import threading
import webbrowser
from collections.abc import Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from planact.api.orchestrator import Orchestrator, runtime_of
from planact.api.run_options import RunOptions
from planact.cli.commands.serve import serve_until_stopped
from planact.cli.common import Exit
from planact.cli.login import login
from planact.cli.team_spec import TeamSpec
from planact.cli.terminal.run_outcome import db_to_name
from planact.cli.terminal.streams import say
from planact.core.data.json import JsonObject, digest
from planact.core.errors import ConfigError
from planact.engine.job import Job
from planact.service.console.context import Example, Local
from planact.service.guard import Token
from planact.service.runs import Runs
from planact.service.standalone import bind, console_application

if TYPE_CHECKING:
    from planact.scenario.saving.save import Setup

_DRAIN_SECONDS = 3


class _Teams:
    """A run from the command line keeps its flags. Its orchestrator is opened from those when it is first needed."""

    def __init__(self, own: Orchestrator, flags: TeamSpec, stack: AsyncExitStack) -> None:
        self.db = os.fspath(runtime_of(own).config.db)
        self._flags, self._stack, self._lock = flags, stack, asyncio.Lock()
        self._open = {_service(flags): own}

    async def orchestrator_of(self, job: Job) -> Orchestrator:
        flags = self._flags_of(job)
        async with self._lock:
            if (name := _service(flags)) not in self._open:
                serving = flags.reopened(self.db).serving(drain=_DRAIN_SECONDS, service=name)
                self._open[name] = await self._stack.enter_async_context(serving)
        return self._open[name]

    def in_scenario(self, job: Job) -> JsonObject:
        return self._flags_of(job).in_scenario(Path())

    def for_saving(self, job: Job) -> "Setup":
        return self._flags_of(job).for_saving(Path())

    def _flags_of(self, job: Job) -> TeamSpec:
        if not (job.origin or self._flags.has_own_code):
            raise ConfigError("It was started from Python: start `planact ui` with its code, as --roles FILE.py:NAME.")
        return TeamSpec.of_run(job) if job.origin else self._flags


def _service(flags: TeamSpec) -> str:
    """Only a console with the same team picks up the runs that another one left."""
    return f"ui {digest(flags.to_record())}"


async def serve_console(
    orchestrator: Orchestrator,
    flags: TeamSpec,
    options: RunOptions,
    examples: Sequence[Example],
    *,
    host: str,
    port: int,
    browser: bool,
) -> Exit:
    def announce(address: str) -> None:
        say(f"The console is at {address}/console/{token.query}")
        say("Its replies are scripted. Ctrl-C stops it." if examples else "Ctrl-C stops it.")
        if browser:  # in a thread, since a browser in the terminal does not return
            page = f"{address}/console/{token.one_time_query()}"
            threading.Thread(target=webbrowser.open, args=[page], daemon=True).start()

    token = Token.from_environment()
    async with AsyncExitStack() as stack:
        listener = stack.enter_context(bind(host, port, token))
        await stack.enter_async_context(orchestrator)
        try:
            await stack.enter_async_context(Runs(orchestrator, options).opened())
            problem = ""
        except ConfigError as error:  # stored runs can still be read and decided
            problem = str(error)
        teams = _Teams(orchestrator, flags, stack)
        local = Local(
            origin=flags.as_origin(),
            orchestrator_of=teams.orchestrator_of,
            team_in_scenario=teams.in_scenario,
            setup_of_job=teams.for_saving,
            db=db_to_name(teams.db),
            problem=problem,
            examples=examples,
        )
        app = console_application(orchestrator, token, options, local, user=login() or "the owner")
        return await serve_until_stopped(orchestrator, app, listener, announce, _DRAIN_SECONDS, service=_service(flags))
