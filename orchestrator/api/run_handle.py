"""A handle on a run that is under way."""

from collections.abc import AsyncIterator
from typing import Generic

from planact.engine.events.event import Event
from planact.engine.run.active_run import ActiveRun
from planact.engine.run.result import Output, Result


class Run(Generic[Output]):
    """Iterate over it for the run's events, from the first."""

    def __init__(self, live: ActiveRun) -> None:
        self.run_id = live.launch.run_id
        self._live = live

    def __aiter__(self) -> AsyncIterator[Event]:
        return self._live.feed.events()

    async def result(self) -> Result[Output]:
        return await self._live.result()


def active_run_of(run: Run) -> ActiveRun:
    return run._live
