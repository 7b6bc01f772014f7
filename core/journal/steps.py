"""The journal: one step for everything that happened in a run. `keys` names the steps, and `rows` types their data."""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, Literal, Protocol, TypeGuard, cast, get_args, get_type_hints

from typing_extensions import TypeVar

from planact.core.data.files import File
from planact.core.journal import keys, outcomes, request_keys, rows

Row = TypeVar("Row", bound=Mapping[str, object], default=Mapping[str, Any], covariant=True)
_R = TypeVar("_R", bound=Mapping[str, object], default=Any)

KindName = Literal[
    "open", "start", "hold", "model", "attempt", "call", "tool", "artifact", "request", "decision", "recall", "note",
    "result", "fork", "cancel", "end", "message",
]  # fmt: skip


class Kind(str, Generic[_R]):
    """The kinds of step. It is used like an enum, which it cannot be, since each member carries its row's type."""

    OPEN: ClassVar["Kind[rows.OpenRow]"]  # a process began to drive the run
    START: ClassVar["Kind[rows.StartRow]"]  # a unit of work began
    HOLD: ClassVar["Kind[rows.HoldRow]"]  # budget was reserved for a request
    MODEL: ClassVar["Kind[rows.ModelRow]"]  # a model replied
    ATTEMPT: ClassVar["Kind[rows.AttemptRow]"]  # a request gave no reply; it may still have cost something
    CALL: ClassVar["Kind[rows.CallRow]"]  # a tool is about to run
    TOOL: ClassVar["Kind[rows.ToolRow]"]  # a tool call's result, or the guard's refusal
    ARTIFACT: ClassVar["Kind[rows.ArtifactRow]"]  # a version of a workspace artifact
    REQUEST: ClassVar["Kind[rows.RequestRow]"]  # a person is needed
    DECISION: ClassVar["Kind[rows.DecisionRow]"]  # a person's answer to a request
    MESSAGE: ClassVar["Kind[rows.MessageRow]"]  # the user wrote to the run
    RECALL: ClassVar["Kind[rows.RecallRow]"]  # what memory offered
    NOTE: ClassVar["Kind[rows.NoteRow]"]  # a warning, a forecast, or a mark that a resume reads
    RESULT: ClassVar["Kind[outcomes.Outcome]"]  # a unit of work ended
    FORK: ClassVar["Kind[rows.ForkRow]"]  # what the run inherited
    CANCEL: ClassVar["Kind[rows.CancelRow]"]  # someone asked the run to stop
    END: ClassVar["Kind[rows.EndRow]"]  # the process stopped driving the run

    def __new__(cls, name: str) -> "Kind":
        return KINDS[name]

    @property
    def value(self) -> KindName:
        return cast(KindName, str(self))

    @property
    def posted(self) -> bool:
        """Whether anyone may append it from outside, without holding the run's lease."""
        return self in (Kind.DECISION, Kind.MESSAGE, Kind.CANCEL)

    def matches(self, step: "Step") -> "TypeGuard[Step[_R]]":
        return step.kind is self

    def among(self, steps: "Iterable[Step]") -> "list[Step[_R]]":
        return [step for step in steps if self.matches(step)]


KINDS: dict[str, Kind] = {name: str.__new__(Kind, name) for name in get_args(KindName)}
for _name, _kind in KINDS.items():
    setattr(Kind, _name.upper(), _kind)
_ROW_TYPES: dict[Kind, type] = {
    KINDS[name.lower()]: get_args(get_args(hint)[0])[0] for name, hint in get_type_hints(Kind).items()
}


@dataclass(slots=True)
class Step(Generic[Row]):
    key: str
    kind: Kind
    data: Row
    at: float = field(default_factory=time.time)
    seq: int = 0
    """Set by the store. It rises in commit order within a run, with gaps."""

    @property
    def scope(self) -> str:
        return keys.scope_of(self.key)

    @property
    def row_type(self) -> type:
        if self.kind is Kind.RESULT:
            return outcomes.BY_TYPE[str(self.data["type"])]
        return rows.AboutPlan if request_keys.is_about_plan(self.key) else _ROW_TYPES[self.kind]


class Steps(Protocol):
    """One run's steps, to read."""

    redacted: bool
    """Whether any step was read back without a value that it had."""

    def get(self, key: str) -> Step | None: ...

    def find(self, kind: Kind[_R], key: str) -> Step[_R] | None: ...

    def within(self, scope: str) -> Sequence[Step]: ...

    def of_kind(self, kind: Kind[_R]) -> Sequence[Step[_R]]: ...

    def outcome(self, scope: str) -> outcomes.Outcome | None:
        """How a unit of work ended."""

    def was_due(self, scope: str) -> bool:
        """Whether the work has begun, has ended, or was withdrawn by a message."""

    def with_teamwork(self, scopes: Iterable[str]) -> list[str]:
        """Each scope, followed by those inside it if it is a team's task."""

    @property
    def writes(self) -> Sequence[Step[rows.CallRow]]:
        """The intents of the calls that write."""

    @property
    def with_files(self) -> Sequence[Step]:
        """The tool calls and artifacts that brought files into the run."""


class Journal(Steps, Protocol):
    """Appends are written behind; `commit` comes before anything that the outside world can see."""

    shared: bool
    """Whether other workers append to this run too."""

    def append(self, key: str, kind: Kind[_R], data: _R) -> Step[_R]: ...

    async def commit(self) -> None:
        """Return once every step appended so far is durable."""

    async def commit_unless_message(self, key: str, kind: Kind[_R], data: _R) -> bool:
        """Append a step and commit, unless the store has a new message from the user. That is then taken in instead."""

    async def refresh(self) -> None:
        """Catch up with other workers of this run, if it has any."""

    async def contend(self, key: str, kind: Kind[_R], data: _R) -> Step[_R]:
        """Append under a key that another task may want too, and return the step that won."""

    async def write_file(self, file: File) -> None:
        """Return once its bytes are durable, which comes before any step that refers to it."""

    async def read_file(self, file: File) -> File:
        """The file with its bytes. Raises ToolError if this run has no such file."""
