"""A run's journal in memory, written behind to the store."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from typing import Any, TypeVar

from planact.core.data.deferred import Deferred
from planact.core.data.files import File
from planact.core.errors import NotFoundError, StoreError, ToolError, Unreadable
from planact.core.journal import keys
from planact.core.journal.outcomes import Outcome
from planact.core.journal.spill import LARGE_BYTES, Spill, as_held
from planact.core.journal.steps import Kind, Step
from planact.core.redaction import MARK, Redactor
from planact.core.stops import Interrupted
from planact.stores.group_commit import TAKEN_OVER, Batch, Lease, PendingStep
from planact.stores.store import Store

_R = TypeVar("_R", bound=Mapping[str, object])


class History:
    """Steps, indexed. By itself it is a journal to read."""

    def __init__(self, steps: Iterable[Step] = ()) -> None:
        self.steps: list[Step] = []
        self.redacted = False
        self.with_files: list[Step] = []
        self.writes: list[Step[Any]] = []
        self._by_key: dict[str, Step] = {}
        self._by_scope: defaultdict[str, list[Step]] = defaultdict(list)
        self._by_kind: defaultdict[Kind, list[Step[Any]]] = defaultdict(list)
        self._withdrawn: set[str] = set()
        self._inside: defaultdict[str, list[str]] = defaultdict(list)
        for step in steps:
            self.add(step)

    def get(self, key: str) -> Step | None:
        return self._by_key.get(key)

    def find(self, kind: Kind[_R], key: str) -> Step[_R] | None:
        step = self._by_key.get(key)
        return step if step and kind.matches(step) else None

    def within(self, scope: str) -> Sequence[Step]:
        return self._by_scope.get(scope, ())

    def of_kind(self, kind: Kind[_R]) -> Sequence[Step[_R]]:
        return self._by_kind[kind]

    def with_teamwork(self, scopes: Iterable[str]) -> list[str]:
        return [each for scope in scopes for each in (scope, *sorted(self._inside.get(scope, ()), key=keys.in_order))]

    def free_key(self, series: Callable[[str, int], str], request: str) -> str:
        """The first unused key of a series, such as the attempts at one request."""
        return next(key for number in count(1) if (key := series(request, number)) not in self._by_key)

    def outcome(self, scope: str) -> Outcome | None:
        """How a unit of work ended. A tool task's output is stored once, in its tool step."""
        if (step := self.find(Kind.RESULT, keys.result(scope))) is None:
            return None
        outcome = step.data
        if outcome["type"] == "done" and (call := self.find(Kind.TOOL, outcome.get("output_at", ""))):
            outcome = outcome | {"output": call.data["data"]}
            if "types" in call.data:
                outcome["types"] = call.data["types"]
        return outcome

    def held_output(self, scope: str) -> Deferred | None:
        if (step := self.find(Kind.RESULT, keys.result(scope))) is None:
            return None
        call = self.find(Kind.TOOL, as_held(step.data, "output_at") or "")
        held = as_held(call.data, "data") if call else as_held(step.data, "output")
        return held if isinstance(held, Deferred) else None

    def was_started(self, scope: str) -> bool:
        return keys.start(scope) in self._by_key

    def was_due(self, scope: str) -> bool:
        return scope in self._withdrawn or (
            scope in self._by_scope and (self.was_started(scope) or keys.result(scope) in self._by_key)
        )

    def was_skipped(self, scope: str) -> bool:
        outcome = self.outcome(scope)
        return outcome is not None and outcome["status"] == "skipped"

    def decisions_in(self, scope: str) -> int:
        return sum(step.kind is Kind.DECISION for step in self.within(scope))

    def begun(self, scope: str) -> int | None:
        note = self.find(Kind.NOTE, keys.begun(scope))
        return note.data["items"] if note else None

    def is_delegated(self, scope: str) -> bool:
        start = self.find(Kind.START, keys.start(scope))
        return start is not None and "team" in start.data

    def add(self, step: Step) -> None:
        scope = step.scope
        for team in keys.teams_around(scope) if "." in scope and scope not in self._by_scope else ():
            self._inside[team].append(scope)
        self.steps.append(step)
        self.redacted |= "redacted" in step.data
        self._by_key[step.key] = step
        self._by_scope[scope].append(step)
        self._by_kind[step.kind].append(step)
        if "files" in step.data:
            self.with_files.append(step)
        elif step.kind is Kind.CALL and step.data["effect"] == "write":
            self.writes.append(step)
        elif step.kind is Kind.RESULT and step.data["type"] == "message":
            self._withdrawn.update(step.data["withdrawn"])


class RunJournal(History):
    def __init__(self, store: Store, lease: Lease, redactor: Redactor, steps: Sequence[Step], *, shared: bool) -> None:
        """`shared` says that other workers append to this run too."""
        super().__init__(steps)
        self.lease = lease
        self.shared = shared
        self.on_foreign: Callable[[Step], None] = lambda step: None
        self._store = store
        self._redactor = redactor
        self.read_up_to = steps[-1].seq if steps else 0
        """It has every step up to this `seq`."""
        self._batch: Batch | None = None
        self._spill = Spill()

    def append(self, key: str, kind: Kind[_R], data: _R) -> Step[_R]:
        assert key not in self._by_key, f"{key} is already recorded"
        step = self._write(Step(key, kind, data), contended=False)
        self.add(step)
        return step

    def inherit(self, steps: Iterable[Step]) -> None:
        """Copy a fork's first steps, apart from those that an earlier attempt has copied."""
        for step in steps:
            if step.key not in self._by_key:
                self.append(step.key, step.kind, step.data)

    @property
    def loses_values(self) -> bool:
        """Whether a later process may see a placeholder where this one has a value."""
        return self.redacted or self._redactor.has_redacted

    async def commit(self) -> None:
        if self._batch:
            await self._store.committer.wait_for(self._batch)
        if self.lease.failure:
            raise Interrupted(self.lease.failure)

    async def refresh(self) -> None:
        if self.shared:
            await self.read_new()

    async def commit_unless_message(self, key: str, kind: Kind[_R], data: _R) -> bool:
        message = keys.message(len(self.of_kind(Kind.MESSAGE)) + 1)
        step = self._write(Step(key, kind, data), contended=True, unless=message)
        await self.commit()
        if step.seq:
            if key not in self._by_key:  # `read_new` may have met it meanwhile
                self.add(step)
            return True
        await self.read_new()
        if message not in self._by_key:
            self.lease.fail(None)
            raise Interrupted(self.lease.failure)
        return False

    async def read_new(self) -> None:
        """Take in what others have appended."""
        with self.interrupted_by_faults():
            steps = await self._stored_after(self.read_up_to)
        for step in steps:
            self.read_up_to = max(self.read_up_to, step.seq)
            if step.key not in self._by_key:
                self.add(step)
                self.on_foreign(step)

    async def contend(self, key: str, kind: Kind[_R], data: _R) -> Step[_R]:
        if key not in self._by_key and not self.shared:
            return self.append(key, kind, data)
        if key not in self._by_key:
            self._write(Step(key, kind, data), contended=True)
            await self.commit()
            await self.read_new()
        if (winner := self.find(kind, key)) is None:
            raise Interrupted(TAKEN_OVER)
        return winner

    async def write_file(self, file: File) -> None:
        # A folder's file that cannot be read is left out, and fails whatever task asks for it.
        with self.interrupted_by_faults(), suppress(Unreadable):
            await self._store.write_file(self.lease.run, await file.in_memory())

    async def read_file(self, file: File) -> File:
        try:
            with self.interrupted_by_faults():
                return await self._store.read_file(self.lease.run, file)
        except NotFoundError as error:
            raise (file.changed() if file.path else ToolError(str(error))) from None

    @contextmanager
    def interrupted_by_faults(self) -> Iterator[None]:
        """A fault of the store ends the lease, so that nothing is written after it."""
        try:
            yield
        except StoreError as error:
            self.lease.fail(error)
            raise Interrupted(self.lease.failure) from error

    async def _stored_after(self, seq: int) -> Sequence[Step]:
        return await self._store.steps(self.lease.run, after=seq)

    def _write(self, step: Step[_R], *, contended: bool, unless: str | None = None) -> Step[_R]:
        text = self._redactor.dumps(step)
        self._batch = self._store.committer.add(PendingStep(self.lease, step, text, contended, unless=unless))
        if len(text) >= LARGE_BYTES and MARK not in text:  # What redaction keeps from the store stays off the disk too.
            step.data = self._spill.lightened(step.data, len(text))
        return step
