"""A live run's events. Each listener reads at its own pace, so none can hold the run up."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator
from dataclasses import replace

from planact.core.redaction import Redactor
from planact.core.steps import Step, scope_of, task_of
from planact.engine.events import Event, event_of


class Feed:
    def __init__(self, run_id: str, redactor: Redactor) -> None:
        self.redactor = redactor
        self._run_id = run_id
        self._steps: dict[str, Step] = {}
        self._queues: list[deque[Step | Event]] = []
        self._arrived = asyncio.Event()
        self._closed = False

    @property
    def listening(self) -> bool:
        return bool(self._queues)

    def step(self, step: Step) -> None:
        """Only durable steps are published."""
        if step.key not in self._steps:
            self._steps[step.key] = step
            self._publish(step)

    def text(self, key: str, text: str) -> None:
        if text:
            task = task_of(scope_of(key))
            self._publish(Event(run_id=self._run_id, kind="text", key=key, at=time.time(), task=task, text=text))

    def close(self) -> None:
        self._closed = True
        self._arrived.set()

    async def events(self) -> AsyncIterator[Event]:
        """From the run's first step until this process puts it down."""
        queue: deque[Step | Event] = deque(self._steps.values())
        self._queues.append(queue)
        try:
            while queue or not self._closed:
                if not queue:
                    await self._arrived.wait()
                elif isinstance(entry := queue.popleft(), Step):
                    yield event_of(self._run_id, replace(entry, data=self.redactor.clean(entry.data)))
                else:
                    yield entry
        finally:
            self._queues = [other for other in self._queues if other is not queue]

    def _publish(self, entry: Step | Event) -> None:
        if self._queues:
            for queue in self._queues:
                queue.append(entry)
            self._arrived.set()
            self._arrived = asyncio.Event()
