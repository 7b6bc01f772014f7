"""A run's progress, on stderr."""

from collections.abc import Awaitable, Callable

from planact.api.run import Run
from planact.cli.common import say


async def watch(run: Run, *, verbose: bool, on_request: Callable[[], Awaitable[None]] | None) -> None:
    """`on_request` puts the run's open requests to the person, and needs the terminal to itself meanwhile."""
    async for event in run:
        if event.seq is not None and (verbose or event.key.endswith("/result")):
            say(event.key)
        if event.kind == "request" and on_request:
            await on_request()
