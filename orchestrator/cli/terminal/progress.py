"""A run's progress, on stderr: a live board on a terminal, and plain lines anywhere else.

Events only update the board. It is drawn a few times a second, from a thread, so that neither a flood of events nor a
terminal that has stopped reading can hold the run up.
"""

import asyncio
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress

from rich.console import Console, RenderableType
from rich.live import Live
from rich.text import Text

from planact.api.run_handle import Run, active_run_of
from planact.cli.terminal.live_board import STYLES, frame
from planact.cli.terminal.log_lines import LogLines
from planact.cli.terminal.streams import say
from planact.core.terminal_text import inert
from planact.engine.job import Job
from planact.engine.run.journal import History
from planact.engine.run.stored_run import StoredRun
from planact.views.state.run_view import RunView

_FRAME_SECONDS = 0.1
_DRAWING_SHARE = 0.05  # of the event loop's time, however large the plan


async def watch(run: Run, *, verbose: bool, on_request: Callable[[], Awaitable[None]] | None) -> None:
    """`on_request` puts the run's open requests to the person, and needs the terminal to itself meanwhile."""
    feed, store, screen = active_run_of(run).feed, active_run_of(run).store, _Screen()
    async with aclosing(feed.events()) as events:  # with text, so that a reply that runs away can be seen and cut
        event = await anext(events, None)  # before anything else, so that the very first reply streams too
        record = await store.record(run.run_id)
        board = RunView(StoredRun(record, Job.from_record(await store.job(record.number)), History()))
        narrator = LogLines(board, verbose=verbose, has_board=screen.is_live)
        painter = asyncio.create_task(screen.keep_painting(board))
        try:
            while event:
                board.add_event(event)
                if (event.seq or 0) > feed.resumed_after:
                    screen.lines += narrator.tell(event)
                if event.kind == "request" and on_request:
                    await screen.lend(on_request)
                screen.leaves_board = not (on_request and event.kind == "end" and event.status == "waiting")
                event = await anext(events, None)
        finally:
            screen.closing.set()
            await painter


class _Screen:
    def __init__(self) -> None:
        # Pinned to the real stream: while a board is up, Rich sends what tools print through this console.
        self._console = console = Console(file=sys.stderr, markup=False, emoji=False, highlight=False)
        self.is_live = sys.stderr.isatty() and console.is_interactive
        self.lines: list[tuple[str, str]] = []
        """Still to print, each with the status that colours it."""
        self.closing = asyncio.Event()
        self.leaves_board = True
        """Not when the run is about to be taken up again with a person's decisions, under a board of its own."""
        self._live: Live | None = None
        self._lock = asyncio.Lock()

    async def keep_painting(self, board: RunView) -> None:
        try:
            while not self.closing.is_set():
                async with self._lock:
                    cost = await self._paint(board if self.is_live else None)
                with suppress(TimeoutError):
                    await asyncio.wait_for(self.closing.wait(), max(_FRAME_SECONDS, cost / _DRAWING_SHARE))
            await self._paint(board if self.is_live and self.leaves_board else None, final=True)
        finally:
            self._take_down()

    async def lend(self, use: Callable[[], Awaitable[None]]) -> None:
        async with self._lock:
            await self._paint(None)
            await use()

    async def _paint(self, board: RunView | None, *, final: bool = False) -> float:
        """How long it kept the event loop."""
        began = time.perf_counter()
        picture = frame(board, time.time(), self._console.options, final=final) if board else None
        lines, self.lines = self.lines, []
        cost = time.perf_counter() - began
        if lines or picture or self._live:
            with suppress(OSError):  # nobody reads any more, which is no reason to stop the run
                await asyncio.to_thread(self._write, lines, picture, final)
        return cost

    def _write(self, lines: list[tuple[str, str]], picture: RenderableType | None, final: bool) -> None:
        console = self._console
        if picture is None or final:
            self._take_down()
        if lines and not self.is_live:
            say("\n".join(line for line, _ in lines))
        elif lines:
            console.print(Text("\n").join(Text(inert(line), STYLES.get(status, "")) for line, status in lines))
        if picture is None:
            return
        if final:
            console.print(picture)
        elif self._live:
            self._live.update(picture, refresh=True)
        else:
            self._live = Live(picture, console=console, auto_refresh=False, transient=True)
            self._live.start(refresh=True)

    def _take_down(self) -> None:
        if self._live:
            with suppress(OSError):
                self._live.stop()
            self._live = None
