"""`planact worker`: one of the processes that do a distributed orchestrator's work."""

import math
from typing import Annotated

import typer

from planact.api.background.defaults import DRAIN_SECONDS
from planact.cli.common import execute
from planact.cli.terminal.streams import say
from planact.core.errors import ConfigError


def worker(
    target: Annotated[
        str, typer.Argument(metavar="MODULE:ATTRIBUTE", help="An Orchestrator that has `temporal`, as in app.py:team.")
    ],
    queue: Annotated[
        list[str] | None,
        typer.Option("--queue", help="A queue to serve; repeat it for several. [default: the orchestrator's main one]"),
    ] = None,
    drain: Annotated[float, typer.Option(help="Seconds that tasks get to finish at shutdown.")] = DRAIN_SECONDS,
) -> None:
    """Take runs and their tasks from Temporal, until Ctrl-C or SIGTERM."""

    async def command() -> None:
        import asyncio
        from contextlib import suppress

        from planact.api.imports import load_object
        from planact.api.orchestrator import Orchestrator, runtime_of

        if not 0 <= drain < math.inf:
            raise ConfigError(f"--drain must be a number of seconds, 0 or more, not {drain}.")
        if not isinstance(orchestrator := load_object(target), Orchestrator):
            raise ConfigError(f"{target} is not an Orchestrator; name one, as in app.py:team.")
        if runtime_of(orchestrator).config.temporal is None:
            raise ConfigError(f"{target} has no Temporal to take work from: write Orchestrator(temporal=Temporal(…)).")
        with suppress(asyncio.CancelledError):  # being told to stop is how a worker ends well
            async with orchestrator, runtime_of(orchestrator).open() as host:
                from planact.distributed.worker_process import queues_of, serve

                assert host.link
                queues = queues_of(host.link, queue or [])
                names = ", ".join(map(host.link.in_temporal, queues))
                say(f"Serving {names} at {host.link.settings.address}, on {host.engine.store.location}.")
                await serve(host.link, host.engine, queues, drain)

    execute(command())
