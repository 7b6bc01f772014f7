"""A live run's events. Each reader goes at its own pace, so none can hold the run up."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile

from planact.core.journal import keys
from planact.core.journal.steps import Kind, Step
from planact.core.redaction import Redactor
from planact.engine.events.event import Event, event_of
from planact.engine.events.listeners import ListenerQueue

logger = logging.getLogger("planact.steps")

_TEXT_BACKLOG = 10_000
_MILESTONES = (Kind.OPEN, Kind.RESULT, Kind.REQUEST, Kind.DECISION, Kind.MESSAGE)


@dataclass(eq=False)
class _Reader:
    texts: deque[tuple[int, Event]] = field(default_factory=lambda: deque(maxlen=_TEXT_BACKLOG))
    """Each with the number of steps before it. A reader far behind loses the oldest; the whole replies still come."""


class EventFeed:
    def __init__(
        self, run_id: str, redactor: Redactor, listeners: Sequence[ListenerQueue] = (), *, streams: bool = False
    ) -> None:
        """With `streams`, text is kept for the first reader until it comes."""
        self.redactor = redactor
        self.resumed_after = 0
        """The `seq` of the last step that was there before this process took the run up."""
        self._run_id = run_id
        self._steps: list[Step] = []
        self._keys: set[str] = set()
        self._listeners = [queue.for_run() for queue in listeners]
        self._expected = _Reader() if streams else None
        self._text_readers = [self._expected] if self._expected else []
        self._arrived: asyncio.Event | None = None
        self._closed = False

    @property
    def listening(self) -> bool:
        """Whether anyone wants text as it arrives."""
        return bool(self._text_readers)

    @property
    def keeps_text(self) -> bool:
        return self._expected is not None

    def has(self, key: str) -> bool:
        return key in self._keys

    def recall(self, steps: Sequence[Step], heard_up_to: int | None = None) -> None:
        """The run's past. Listeners have had it, except for what was appended while no process drove the run.

        That is what follows the `seq` `heard_up_to`, or without one, what people have posted since the last step.
        """

        def is_new(step: Step) -> bool:
            return step.kind.posted if heard_up_to is None else step.seq > heard_up_to

        steps = [step for step in steps if step.key not in self._keys]
        heard = len(steps) - sum(1 for _ in takewhile(is_new, reversed(steps)))
        self._steps += steps[:heard]
        self._keys |= {step.key for step in self._steps}
        self.resumed_after = self._steps[-1].seq if self._steps else 0
        for step in steps[heard:]:
            self.step(step)
        self._wake()

    def step(self, step: Step) -> None:
        """Only durable steps are published."""
        if step.key in self._keys:
            return
        self._keys.add(step.key)
        self._steps.append(step)
        self._wake()
        if self._listeners:
            event = self._event(step)
            for listener in self._listeners:
                listener(event)
        if logger.isEnabledFor(logging.INFO):
            self._log(step)

    def text(self, key: str, text: str) -> None:
        if text and self._text_readers:
            event = text_event(self._run_id, key, text)
            for reader in self._text_readers:
                reader.texts.append((len(self._steps), event))
            self._wake()

    async def flush(self) -> None:
        """Return once the text so far is within its readers' reach."""

    def close(self) -> None:
        self._closed = True
        self._wake()

    async def events(self, *, text: bool = True, after: int = 0) -> AsyncGenerator[Event]:
        """From the run's first step until this process stops driving it. Reading `text` makes the models stream."""
        reader, position = _Reader(), 0
        if text and self._expected:
            reader, self._expected = self._expected, None
        elif text:
            self._text_readers.append(reader)
        try:
            while True:
                if reader.texts and reader.texts[0][0] <= position:
                    yield reader.texts.popleft()[1]
                elif position < len(self._steps):
                    if self._steps[position].seq > after:
                        yield self._event(self._steps[position])
                    position += 1
                elif self._closed:
                    return
                else:
                    self._arrived = self._arrived or asyncio.Event()
                    await self._arrived.wait()
        finally:
            self._text_readers = [other for other in self._text_readers if other is not reader]

    def _event(self, step: Step) -> Event:
        return event_of(self._run_id, replace(step, data=self.redactor.record(step.data, step.row_type)))

    def _wake(self) -> None:
        if self._arrived:
            self._arrived.set()
            self._arrived = None

    def _log(self, step: Step) -> None:
        """Milestones at INFO, without content; every step at DEBUG, with its summary."""
        extra = {"run_id": self._run_id, "step": step.key}
        if step.kind in _MILESTONES:
            outcome = step.data.get("status") or step.data.get("choice") or step.kind.value
            logger.info("%s %s: %s", self._run_id, step.key, outcome, extra=extra)
        if logger.isEnabledFor(logging.DEBUG):
            logger.debug("%s %s [%s] %s", self._run_id, step.key, step.kind, self._event(step).summary, extra=extra)


def text_event(run_id: str, key: str, text: str) -> Event:
    return Event(run_id=run_id, kind="text", key=key, at=time.time(), task=keys.task_of(key), text=text)
