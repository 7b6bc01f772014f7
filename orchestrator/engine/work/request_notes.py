"""What the progress lines say about a model request: a fall-back, an unusable reply, or that it is slow."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from planact.core.journal.rows import NoteRow
from planact.core.journal.steps import Kind
from planact.engine.run.journal import RunJournal

SLOW_SECONDS = 20.0


class RequestNotes:
    def __init__(self, journal: RunJournal) -> None:
        self._journal = journal
        self._quiet_until = 0.0

    def warn(self, request: str, text: str) -> None:
        self._add(request, NoteRow(text=text, warning=True))

    @contextmanager
    def while_waiting(self, request: str, model: str) -> Iterator[Callable[[int], None]]:
        """Says now and then that the reply is still coming. Gives the function that takes its size so far."""
        loop, began, written = asyncio.get_running_loop(), time.monotonic(), 0

        timer: asyncio.TimerHandle

        def count(tokens: int) -> None:
            nonlocal written
            written = tokens

        def report() -> None:
            nonlocal timer
            timer = loop.call_later(SLOW_SECONDS, report)
            if (now := time.monotonic()) >= self._quiet_until:  # one line speaks for all of a run's slow requests
                self._quiet_until = now + SLOW_SECONDS * 0.9
                doing = f"has written about {written:,} tokens" if written else "has not finished its reply"
                self._add(request, NoteRow(text=f"{model} {doing} after {now - began:.0f} s."))

        timer = loop.call_later(SLOW_SECONDS, report)
        try:
            yield count
        finally:
            timer.cancel()

    def _add(self, request: str, row: NoteRow) -> None:
        self._journal.append(self._journal.free_key("{}/note/{}".format, request), Kind.NOTE, row)
