"""A run's journal in memory, written behind to the store."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import count

from planact.core.data.json import JsonObject
from planact.core.errors import StoreError
from planact.core.journal.steps import Kind, Step
from planact.core.redaction import Redactor
from planact.core.stops import Interrupted
from planact.stores.group_commit import Batch, Lease, PendingStep
from planact.stores.store import Store

CANCEL_KEY = "run/cancel"


class History:
    """Steps, indexed. By itself it is a journal to read."""

    def __init__(self, steps: Iterable[Step] = ()) -> None:
        self.steps: list[Step] = []
        self._by_key: dict[str, Step] = {}
        self._by_scope: defaultdict[str, list[Step]] = defaultdict(list)
        self._by_kind: defaultdict[Kind, list[Step]] = defaultdict(list)
        for step in steps:
            self._index(step)

    def get(self, key: str) -> Step | None:
        return self._by_key.get(key)

    def within(self, scope: str) -> Sequence[Step]:
        return self._by_scope.get(scope, ())

    def of_kind(self, kind: Kind) -> Sequence[Step]:
        return self._by_kind[kind]

    def free_key(self, prefix: str) -> str:
        """The first unused key of a series, such as the attempts at one request."""
        return next(key for number in count(1) if (key := f"{prefix}/{number}") not in self._by_key)

    def outcome(self, scope: str) -> JsonObject | None:
        """How a unit of work ended. A tool task's output is stored once, in its tool step."""
        if (step := self.get(result_key(scope))) is None:
            return None
        if "output_at" in step.data:
            return step.data | {"output": self._by_key[step.data["output_at"]].data["data"]}
        return step.data

    def _index(self, step: Step) -> None:
        self.steps.append(step)
        self._by_key[step.key] = step
        self._by_scope[step.scope].append(step)
        self._by_kind[step.kind].append(step)


def result_key(scope: str) -> str:
    return f"{scope}/result"


class RunJournal(History):
    def __init__(self, store: Store, lease: Lease, redactor: Redactor, steps: Sequence[Step], *, shared: bool) -> None:
        """`shared` says that other workers append to this run too."""
        super().__init__(steps)
        self.lease = lease
        self.shared = shared
        self.on_foreign: Callable[[Step], None] = lambda step: None
        self._store = store
        self._redactor = redactor
        self._read_up_to = steps[-1].seq if steps else 0
        self._batch: Batch | None = None

    def append(self, key: str, kind: Kind, data: JsonObject) -> Step:
        assert key not in self._by_key, f"{key} is already recorded"
        step = self._write(Step(key, kind, data), contended=False)
        self._index(step)
        return step

    async def commit(self) -> None:
        if self._batch:
            await self._store.committer.wait_for(self._batch)
        if self.lease.failure:
            raise Interrupted(self.lease.failure)

    async def refresh(self) -> None:
        if self.shared:
            await self.read_new()

    async def read_new(self) -> None:
        """Take in what others have appended."""
        try:
            steps = await self._stored_after(self._read_up_to)
        except StoreError as error:
            raise Interrupted(str(error)) from error
        for step in steps:
            self._read_up_to = max(self._read_up_to, step.seq)
            if step.key not in self._by_key:
                self._index(step)
                self.on_foreign(step)

    async def contend(self, key: str, kind: Kind, data: JsonObject) -> Step:
        if key not in self._by_key and not self.shared:
            return self.append(key, kind, data)
        if key not in self._by_key:
            self._write(Step(key, kind, data), contended=True)
            await self.commit()
            await self.read_new()
        if key not in self._by_key:
            raise Interrupted("Another process has taken this run over.")
        return self._by_key[key]

    async def _stored_after(self, seq: int) -> Sequence[Step]:
        return await self._store.steps(self.lease.run, after=seq)

    def _write(self, step: Step, *, contended: bool) -> Step:
        self._batch = self._store.committer.add(
            PendingStep(self.lease, step, self._redactor.dumps(step.data), contended)
        )
        return step
