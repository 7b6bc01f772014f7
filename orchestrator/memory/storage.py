"""One caller's memories in the store. Every statement here names that caller, and runs on SQLite and PostgreSQL.

Memories that are recalled together share a *shelf*: the caller's facts, say, or the turns of one conversation.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import anyio.to_thread

from planact.core.data.json import JsonObject, digest, dumps, loads
from planact.core.errors import ConfigError, NotFoundError, unknown
from planact.memory.settings import FACT_CHARACTERS
from planact.memory.words import words_of
from planact.stores.store import ID_OF_RUN, Store

MemoryKind = Literal["preference", "fact", "turn", "lesson", "plan"]

READ = "after outside text from"
"""In the detail of what a run left: the sources of the outside text behind it."""
PREFERENCES = 20
_PREFERENCE_CHARACTERS = 300


@dataclass(frozen=True)
class MemoryEntry:
    id: str
    kind: MemoryKind
    text: str
    """The preference or the fact; for the other kinds, the goal of the run that left it."""
    detail: JsonObject
    source: str | None
    """The id of the run that left it. None if a person or a program added it."""
    created: float
    """In seconds since the epoch."""


class MemoryStorage:
    def __init__(self, store: Store, caller: str | None) -> None:
        self.store = store
        self._namespace = digest(caller, 32)

    def shelf(self, kind: MemoryKind, conversation: str | None = None) -> str:
        return digest([self._namespace, kind, conversation], 32)

    async def add(self, text: str, *, pinned: bool) -> MemoryEntry:
        """What a person or their program states. This is the only way to a preference."""
        kind: MemoryKind = "preference" if pinned else "fact"
        limit, text = _PREFERENCE_CHARACTERS if pinned else FACT_CHARACTERS, _storable(text.strip())
        if not 0 < len(text) <= limit:
            raise ConfigError(f"A {kind} has 1 to {limit:,} characters, and this has {len(text):,}.")
        if pinned and sum(entry.text != text for entry in await self.latest(kind, PREFERENCES)) == PREFERENCES:
            raise ConfigError(f"Every run sees every preference, so a caller may pin {PREFERENCES}; delete one first.")
        return (await self.by_number([await self.keep(kind, text)]))[0]

    async def keep(
        self,
        kind: MemoryKind,
        text: str,
        detail: JsonObject | None = None,
        *,
        run: int | None = None,
        conversation: str | None = None,
        key: object = None,
    ) -> int:
        """The same text with the same `key` is one memory, so doing this again is harmless, and completes it."""
        shelf, text = self.shelf(kind, conversation), _storable(text)
        words = [] if kind in ("preference", "turn") else await anyio.to_thread.run_sync(words_of, text)
        # What a person has stated stays theirs when a run repeats it, and so outlives that run.
        [(number,)] = await self.store.query(
            "INSERT INTO memories (namespace, id, shelf, kind, text, detail, words, run, created) "
            f"VALUES (?, ?, ?, ?, ?, ?, ?, ?, {self.store.now}) ON CONFLICT (namespace, id) DO UPDATE "
            "SET detail = excluded.detail, run = CASE WHEN memories.run IS NOT NULL THEN excluded.run END "
            "RETURNING number",
            [self._namespace, digest([shelf, text, key]), shelf, kind, text, dumps(detail or {}), len(words), run],
        )
        if words:
            await self.store.query(
                f"INSERT INTO memory_words (shelf, word, memory) VALUES {', '.join(['(?, ?, ?)'] * len(words))} "
                "ON CONFLICT DO NOTHING",
                [value for word in words for value in (shelf, word, number)],
            )
        return int(number)

    async def listed(self, kind: str | None = None, limit: int | None = None) -> list[MemoryEntry]:
        """Newest first."""
        if kind not in (None, *get_args(MemoryKind)):
            raise ConfigError(unknown("kind of memory", str(kind), get_args(MemoryKind)))
        rows = await self._select("namespace = ? AND kind = coalesce(?, kind)", [self._namespace, kind], limit)
        return list(rows.values())

    async def latest(self, kind: MemoryKind, limit: int, conversation: str | None = None) -> list[MemoryEntry]:
        return list((await self._select("shelf = ?", [self.shelf(kind, conversation)], limit)).values())

    async def by_number(self, numbers: Sequence[int]) -> list[MemoryEntry]:
        """In the order given. The numbers come from this caller's shelves."""
        found = await self._select(f"number IN ({marks(numbers)})", numbers, None) if numbers else {}
        return [found[number] for number in numbers if number in found]

    async def delete(self, memory_id: str) -> None:
        if not await self.store.query(
            "DELETE FROM memories WHERE namespace = ? AND id = ? RETURNING number",
            [self._namespace, _storable(memory_id)],
        ):
            raise NotFoundError(f"This caller has no memory {memory_id!r}; list their memories to see the ids.")

    async def clear(self) -> int:
        rows = await self.store.query("DELETE FROM memories WHERE namespace = ? RETURNING number", [self._namespace])
        return len(rows)

    async def _select(self, condition: str, parameters: Sequence[object], limit: int | None) -> dict[int, MemoryEntry]:
        rows = await self.store.query(
            f"SELECT number, id, kind, text, detail, {ID_OF_RUN}, created FROM memories "
            f"WHERE {condition} ORDER BY number DESC" + ("" if limit is None else f" LIMIT {max(limit, 0):d}"),
            parameters,
        )
        return {
            number: MemoryEntry(name, kind, text, loads(detail), source, created)
            for number, name, kind, text, detail, source, created in rows
        }


def marks(values: Sequence[object]) -> str:
    return ", ".join("?" * len(values))


def _storable(text: str) -> str:
    return text.encode(errors="replace").decode().replace("\0", " ")
