"""A deadline for one item's request, drawn from how long the requests of the other items took."""

import asyncio
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import anyio

from planact.core.journal.steps import Kind
from planact.core.llm.faults import Fault, ModelError
from planact.core.llm.messages import ModelRequest
from planact.engine.run.journal import History

LEAST_SECONDS = 5.0
_MARGIN = 4  # times the slowest of the like requests
_FEWEST_SAMPLES = 8
_RECENT_REPLIES = 300
_PARTICULARS = re.compile(r"^\w+/|\[[^\]]*\]|@\d+|/turn/\d+")  # what is left of a key names the fan-out


class Straggling(ModelError):
    """A request has been silent for far longer than any like it needed."""

    def __init__(self, seconds: float) -> None:
        super().__init__(Fault.UNAVAILABLE, f"no reply within {seconds:.0f} s, though like requests needed far less")


def is_for_item(request: ModelRequest) -> bool:
    """Whether it is one of many that differ only in their items."""
    return "[" in request.key or any(message.shared for message in request.messages[:2])


class Deadline:
    """Counts the seconds without a sign of life. It stands still while the request waits for its turn."""

    def __init__(self, history: History, request: ModelRequest, model: str, patience: float) -> None:
        """`patience` multiplies the time that is allowed."""
        self._history, self._request, self._model, self._patience = history, request, model, patience
        self._silent_since: float | None = time.monotonic()

    def on_queue(self, is_waiting: bool) -> None:
        self._silent_since = None if is_waiting else time.monotonic()

    def watching(self, on_progress: Callable[[int], None]) -> Callable[[int], None]:
        def progress(tokens: int) -> None:
            self._silent_since = time.monotonic()
            on_progress(tokens)

        return progress

    @contextmanager
    def enforced(self) -> Iterator[None]:
        """Raises Straggling. The deadline is worked out late, since the like requests may not have ended yet."""
        loop, silence = asyncio.get_running_loop(), 0.0

        timer: asyncio.TimerHandle

        def check() -> None:
            nonlocal timer, silence
            silence = 0 if self._silent_since is None else time.monotonic() - self._silent_since
            allowed = self._allowed() if silence >= LEAST_SECONDS else LEAST_SECONDS
            if allowed is not None and silence >= allowed:
                scope.cancel()
            else:
                timer = loop.call_later(LEAST_SECONDS if allowed is None else allowed - silence, check)

        with anyio.CancelScope() as scope:
            timer = loop.call_later(LEAST_SECONDS, check)
            try:
                yield
            finally:
                timer.cancel()
        if scope.cancelled_caught:
            raise Straggling(silence)

    def _allowed(self) -> float | None:
        """None while too few like requests have ended. A longer prompt than theirs gets more time in proportion."""
        kind = (self._model, self._request.role, _PARTICULARS.sub("", self._request.key))
        alike = [
            step
            for step in self._history.of_kind(Kind.MODEL)[-_RECENT_REPLIES:]
            if "started" in step.data
            and (step.data["model"], step.data["role"], _PARTICULARS.sub("", step.key)) == kind
        ]
        if len(alike) < _FEWEST_SAMPLES:
            return None
        slowest = max(step.at - step.data["started"] for step in alike)
        largest: int = max(step.data["usage"].get("input_tokens", 0) for step in alike)
        # The size of this request is a high estimate, and theirs are counts.
        scale = max(self._request.tokens / 2 / max(largest, 1), 1)
        return self._patience * max(_MARGIN * slowest * scale, LEAST_SECONDS)
