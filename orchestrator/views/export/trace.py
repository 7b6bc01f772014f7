"""A run as JSON Lines: one flat record for each step, the same whether written live or exported later."""

import json
import os
from collections import OrderedDict
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from planact.core.errors import ConfigError
from planact.core.journal import keys
from planact.core.private_files import private_file
from planact.engine.events.event import Event, event_of
from planact.engine.run.stored_run import StoredRun

_OPEN_RUNS = 10_000  # a run whose end is never seen must be forgotten some time


class JsonlTrace:
    """A listener that appends each step of every run to a file."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = Path(path).expanduser().absolute()
        self._lines = _Lines()
        try:
            private_file(self._path).open("ab").close()
        except OSError as error:
            raise ConfigError(f"Cannot write a trace to {path}: {error.strerror}.") from None

    def __call__(self, event: Event) -> None:
        # One append a line: processes can share the file, and it can be rotated at any moment.
        with private_file(self._path).open("ab", buffering=0) as file:
            file.write(self._lines.line(event).encode())


def trace_of(stored: StoredRun) -> Iterator[str]:
    lines = _Lines()
    return (lines.line(event_of(stored.record.id, step)) for step in stored.history.steps)


class _Lines:
    def __init__(self) -> None:
        self._begun: OrderedDict[str, dict[str, Event]] = OrderedDict()
        """By run, and by the key of the step that will end it: what has begun."""

    def line(self, event: Event) -> str:
        began, usage = self._beginning_of(event), event.usage
        started = began.at if began else event.data.get("started") if usage else None
        record = {
            "trace_id": event.run_id,
            "seq": event.seq,
            "time": datetime.fromtimestamp(event.at, UTC).isoformat(timespec="milliseconds"),
            "task": event.task,
            "step": event.key,
            "kind": event.kind,
            "state": event.state,
            "action": event.data["model"] if usage else event.tool or event.kind,
            "arguments": began.arguments if began else event.arguments,
            "status": event.status,
            "summary": event.summary,
            "tokens": usage and {"input": usage.input_tokens, "output": usage.output_tokens},
            "usd": usage and usage.usd,
            "latency_ms": None if started is None else round((event.at - started) * 1000, 1),
        }
        # ASCII, so that no tool takes a character for a line break, and no terminal for a command.
        return json.dumps(record, separators=(",", ":")) + "\n"

    def _beginning_of(self, event: Event) -> Event | None:
        if event.kind == "open":
            self._begun[event.run_id] = {keys.ended(keys.epoch_of(event.key)): event}
            if len(self._begun) > _OPEN_RUNS:
                self._begun.popitem(last=False)
        begun = self._begun.pop(event.run_id, {}) if event.kind == "end" else self._begun.get(event.run_id, {})
        if event.kind == "start":
            begun[keys.result(keys.scope_of(event.key))] = event
        elif event.kind == "call":
            begun[keys.call_of(event.key)] = event
        return begun.pop(event.key, None)
