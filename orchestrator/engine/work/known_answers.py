"""A run's way to the answers of earlier runs."""

from collections.abc import Mapping, Sequence

from planact.core.data.json import Json, dumps
from planact.core.redaction import Redactor
from planact.engine.run.journal import RunJournal
from planact.stores import answers
from planact.stores.store import Store


class RunsKnownAnswers:
    def __init__(self, store: Store, journal: RunJournal, redactor: Redactor) -> None:
        self._store, self._journal, self._redactor = store, journal, redactor

    async def find(self, digests: Sequence[str]) -> dict[str, Json]:
        with self._journal.interrupted_by_faults():
            return await answers.find(self._store, digests)

    async def keep(self, found: Mapping[str, Json]) -> None:
        texts = {asked: dumps(output) for asked, output in found.items() if self.may_keep(output)}
        with self._journal.interrupted_by_faults():
            await answers.keep(self._store, self._journal.lease.run, texts)

    async def forget(self, digests: Sequence[str]) -> None:
        with self._journal.interrupted_by_faults():
            await answers.forget(self._store, digests)

    def may_keep(self, value: Json) -> bool:
        return not self._redactor.would_change(value)
