"""What every page shows beside its own content: the latest runs, and all that waits for this person."""

import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, ConfigDict

from planact.api.orchestrator import runtime_of
from planact.core.errors import NotFoundError
from planact.service.console.context import Console
from planact.service.console.followed_runs import FollowedRun
from planact.service.viewer import Viewer
from planact.stores.run_queries import runs_that_ask
from planact.stores.store import RunRecord, Store

_RECENT = 14
_ASKING = 50
_FRESH_SECONDS = 0.5


class InboxFilter(BaseModel):
    """What the address says about the inbox."""

    model_config = ConfigDict(frozen=True)
    kind: Literal["", "approvals", "questions"] = ""
    search: str = ""
    after: int = 0
    """The number of the last run on the page before."""


@dataclass(frozen=True)
class Queue:
    """A page of the runs that wait for approvals, or for answers. The one that has waited longest comes first."""

    asking: dict[FollowedRun, list[str]]
    """The ids of each run's requests."""
    next_after: int | None
    """Set if there is another page."""


@dataclass(frozen=True)
class Overview:
    recent: list[RunRecord]
    queues: dict[str, Queue]
    """Approvals and questions are paged apart, so that many of the one never hide the other."""
    at: float

    @property
    def count(self) -> str:
        """Of the requests that wait. It is empty if there are none."""
        count = sum(len(ids) for queue in self.queues.values() for ids in queue.asking.values())
        has_more = any(queue.next_after for queue in self.queues.values())
        return f"{count:,}{'+' if has_more else ''}" if count else ""

    @property
    def version(self) -> object:
        """The minute is part of it, since pages say how long ago things happened."""
        waiting = [(list(queue.asking.values()), queue.next_after) for queue in self.queues.values()]
        return [(run.id, run.status) for run in self.recent], waiting, int(time.time() / 60)


class Overviews:
    """Each is kept for a moment, since a busy run's page is rendered many times a second."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._kept: dict[tuple[Viewer, InboxFilter], Overview] = {}

    async def of(self, who: Viewer, wanted: InboxFilter | None = None) -> Overview:
        key = who, wanted or InboxFilter()
        self._kept = {k: kept for k, kept in self._kept.items() if time.monotonic() - kept.at < _FRESH_SECONDS}
        kept = self._kept  # if `forget` comes while this is read, what is read is not kept
        if key not in kept:
            kept[key] = await self._read(*key)
        return kept[key]

    def forget(self) -> None:
        self._kept = {}

    async def _read(self, who: Viewer, wanted: InboxFilter) -> Overview:
        kinds = ("approvals", "questions") if who.may_approve else ("questions",)
        async with runtime_of(self._console.orchestrator).open() as host:
            store = host.engine.store
            recent = await store.records(limit=_RECENT, caller=None if who.is_staff else who.caller)
            queues = {kind: await self._queue(store, who, kind, wanted) for kind in kinds if wanted.kind in ("", kind)}
        return Overview(recent, queues, time.monotonic())

    async def _queue(self, store: Store, who: Viewer, kind: str, wanted: InboxFilter) -> Queue:
        questions, words = kind == "questions", wanted.search.strip().casefold()
        found = await runs_that_ask(store, None if who.is_staff else who.caller, questions=questions)
        found = [run for run in found if run.number > wanted.after and words in run.words.casefold()]
        asking = {}
        for entry in found[:_ASKING]:
            with suppress(NotFoundError):  # deleted meanwhile
                run = await self._console.followed.get(await store.record(entry.id))
                requests = await run.read(lambda view: view.requests)
                if ids := [step.data["id"] for step in requests if (step.data["kind"] == "question") == questions]:
                    asking[run] = ids
        return Queue(asking, found[_ASKING - 1].number if len(found) > _ASKING else None)
