"""What every page shows beside its own content: the latest runs, and all that waits for this person."""

import time
from dataclasses import dataclass

from planact.api.orchestrator import runtime_of
from planact.service.console.context import Console
from planact.service.console.followed_runs import FollowedRun
from planact.service.viewer import Viewer
from planact.stores.store import RunRecord

_RECENT = 14
_ASKING = 50
_FRESH_SECONDS = 0.5


@dataclass(frozen=True)
class Overview:
    recent: list[RunRecord]
    asking: dict[FollowedRun, list[str]]
    """The ids of each run's requests that this person may decide."""
    has_more: bool
    """Whether there are requests in older runs too."""
    at: float

    @property
    def count(self) -> int:
        return sum(map(len, self.asking.values()))

    @property
    def version(self) -> object:
        """The minute is part of it, since pages say how long ago things happened."""
        return [(run.id, run.status) for run in self.recent], list(self.asking.values()), int(time.time() / 60)


class Overviews:
    """Each is kept for a moment, since a busy run's page is rendered many times a second."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._kept: dict[Viewer, Overview] = {}

    async def of(self, who: Viewer) -> Overview:
        self._kept = {v: kept for v, kept in self._kept.items() if time.monotonic() - kept.at < _FRESH_SECONDS}
        if (overview := self._kept.get(who)) is None:
            overview = self._kept[who] = await self._read(who)
        return overview

    def forget(self) -> None:
        self._kept = {}

    async def _read(self, who: Viewer) -> Overview:
        caller = None if who.is_staff else who.caller
        async with runtime_of(self._console.orchestrator).open() as host:
            recent = await host.engine.store.records(limit=_RECENT, caller=caller)
            records = await host.engine.store.records(limit=_ASKING + 1, caller=caller, asking=True)
        asking = {}
        for record in records[:_ASKING]:
            run = await self._console.followed.get(record)
            requests = await run.read(lambda view: view.requests)
            asking[run] = [step.data["id"] for step in requests if who.may_decide(step.data["kind"])]
        return Overview(recent, {r: ids for r, ids in asking.items() if ids}, len(records) > _ASKING, time.monotonic())
