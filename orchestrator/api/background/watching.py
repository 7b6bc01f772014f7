"""Following and listing runs by id, whichever process drives them.

Steps always come from the store, in its order, so a reader can stop and carry on at any `seq`. A run that is live here
only says when to look, and adds the text that streams between the steps.
"""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import aclosing
from dataclasses import dataclass

from planact.api.background.run_queue import SubmittedRun
from planact.api.loop_runtime import LoopRuntime
from planact.core.errors import ConfigError, unknown
from planact.core.journal.status import Status
from planact.core.journal.steps import Step
from planact.engine.events.event import Event, event_of
from planact.engine.events.event_feed import text_event
from planact.engine.run.result import Result
from planact.stores.live_text import TextReader
from planact.stores.store import RunRecord, Store
from planact.stores.tail import Tail

_PAGE = 200
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 0.5


@dataclass(frozen=True, kw_only=True)
class RunSummary:
    run_id: str
    status: Status
    goal: str
    """Its first 200 characters."""
    caller: str | None
    created: float
    updated: float
    """When a process last began or stopped driving the run. Both times are in seconds since the epoch."""


class _Events:
    """A run's stored steps as events. They are read a page at a time, and so may be ahead of those given out."""

    def __init__(self, store: Store, record: RunRecord, after: int, texts: TextReader | None) -> None:
        self.seq = after
        self._store, self._run_id, self._texts = store, record.id, texts
        self._tail = Tail(record.number, after)
        self._ahead: deque[Step | tuple[str, str]] = deque()

    async def advance(self, up_to: int | None = None) -> AsyncIterator[Event]:
        more = True
        while up_to is None or self.seq < up_to:
            if more and not self._ahead:
                self._ahead += await self._tail.read_with_text(self._store, self._texts, _PAGE)
                more = self._tail.seq > self.seq
            if not self._ahead:
                return
            if isinstance(news := self._ahead.popleft(), Step):
                self.seq = news.seq
                yield event_of(self._run_id, news)
            else:
                yield text_event(self._run_id, *news)


async def watch(host: LoopRuntime, run_id: str, after: int, text: bool) -> AsyncGenerator[Event]:
    if not isinstance(after, int) or not 0 <= after < 2**63:
        raise ConfigError(f"`after` is the seq of the last event seen, or 0, not {after!r}.")
    record = await host.background.record(run_id)
    texts = TextReader(host.engine.store, record.number) if text and host.link else None
    stored, pauses = _Events(host.engine.store, record, after, texts), _pauses()
    while True:
        live = host.driving(run_id)
        if texts or not (text and live and live.feed.keeps_text):  # or steps would overtake the text it kept
            async for event in stored.advance():
                pauses = _pauses()
                yield event
        if (live := live or host.driving(run_id)) and not texts:
            async with aclosing(live.feed.events(text=text, after=stored.seq)) as published:
                async for news in published:
                    if news.seq is None:
                        yield news
                    else:
                        async for event in stored.advance(news.seq):
                            yield event
        elif not (live or _goes_on(host, record)):
            return
        else:
            await asyncio.sleep(next(pauses))
        record = await host.background.record(run_id)


async def until_stopped(host: LoopRuntime, run_id: str) -> Result | None:
    """Returns its result if that need not be read from the store."""
    for pause in _pauses():
        if live := host.driving(run_id):
            await asyncio.wait([live.task])
            if isinstance(live, SubmittedRun) and (result := live.result_as_stored()):
                return result
        elif _goes_on(host, await host.background.record(run_id)):
            await asyncio.sleep(0 if host.driving(run_id) else pause)
        else:
            break
    return None


async def summaries(
    store: Store,
    caller: str | None,
    status: str | None,
    limit: int,
    before: str | None,
    conversation: str | None = None,
    search: str = "",
) -> list[RunSummary]:
    if status is not None and status not in list(Status):
        raise ConfigError(unknown("status", str(status), map(str, Status)))
    if not isinstance(limit, int) or limit < 1:
        raise ConfigError(f"limit must be a whole number of 1 or more, not {limit!r}.")
    start = None if before is None else (await store.record(before)).number
    found: list[RunRecord] = []
    # A run whose process died is stored as running, and is in truth interrupted.
    for stored in ("interrupted", "running") if status == "interrupted" else (status and str(status),):
        enough, number = len(found) + limit, start
        size = min(limit, _PAGE) if stored != "running" else _PAGE
        while len(found) < enough:
            page = await store.records(
                limit=size, before=number, caller=caller, status=stored, conversation=conversation, search=search
            )
            found += [record for record in page if status in (None, record.status)]
            if len(page) < size:
                break
            number = page[-1].number
    return [
        RunSummary(
            run_id=r.id, status=Status(r.status), goal=r.goal, caller=r.caller, created=r.created, updated=r.updated
        )
        for r in sorted(found, key=lambda record: -record.number)[:limit]
    ]


def _goes_on(host: LoopRuntime, record: RunRecord) -> bool:
    """Once this process has drained, nobody may keep it waiting for another's run."""
    return record.status == "running" and not host.background.drained.is_set()


def _pauses() -> Iterator[float]:
    pause = _FIRST_PAUSE
    while True:
        yield pause
        pause = min(pause * 2, _LONGEST_PAUSE)
