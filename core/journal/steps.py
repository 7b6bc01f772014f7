"""The journal: one row for everything that happened in a run.

A key is a path that names a step by its place in the work, never by when it happened. Its first two segments are
its *scope*, the unit of work it belongs to: `plan/1`, `task/<id>@<version>`, `repair/<id>@<version>`, `review/<n>`,
`closing/<n>`, or `run/…` and `artifact/…` for rows of no unit. docs/architecture.md lists each kind's data.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Protocol

from planact.core.data.json import JsonObject


class Kind(StrEnum):
    OPEN = "open"  # a process took the run up
    START = "start"  # a unit of work began
    HOLD = "hold"  # budget was reserved for a request
    MODEL = "model"  # a model replied
    ATTEMPT = "attempt"  # a request gave no reply; it may still have cost something
    CALL = "call"  # a tool is about to run
    TOOL = "tool"  # a tool call's result, or the guard's refusal
    ARTIFACT = "artifact"  # a version of a workspace artifact
    REQUEST = "request"  # a person is needed
    DECISION = "decision"  # a person's answer to a request
    RECALL = "recall"  # what memory offered
    NOTE = "note"  # a warning
    RESULT = "result"  # a unit of work ended
    FORK = "fork"  # what the run inherited
    CANCEL = "cancel"  # someone asked the run to stop
    END = "end"  # the process put the run down


@dataclass(slots=True)
class Step:
    key: str
    kind: Kind
    data: JsonObject
    at: float = field(default_factory=time.time)
    seq: int = 0
    """Set by the store. It rises in commit order within a run, with gaps."""

    @property
    def scope(self) -> str:
        return scope_of(self.key)


def scope_of(key: str) -> str:
    return "/".join(key.split("/", 2)[:2])


def task_of(scope: str) -> str | None:
    """The id of the task that a scope runs or repairs."""
    unit, _, name = scope.partition("/")
    return name.rpartition("@")[0] if unit in ("task", "repair") else None


class Steps(Protocol):
    """One run's steps, to read."""

    def get(self, key: str) -> Step | None: ...

    def within(self, scope: str) -> Sequence[Step]: ...

    def of_kind(self, kind: Kind) -> Sequence[Step]: ...


class Journal(Steps, Protocol):
    """Appends are written behind; `commit` comes before anything that the outside world can see."""

    shared: bool
    """Whether other workers append to this run too."""

    def append(self, key: str, kind: Kind, data: JsonObject) -> Step: ...

    async def commit(self) -> None:
        """Return once every step appended so far is durable."""

    async def refresh(self) -> None:
        """Catch up with other workers of this run, if it has any."""

    async def contend(self, key: str, kind: Kind, data: JsonObject) -> Step:
        """Append under a key that another task may want too, and return the step that won."""
