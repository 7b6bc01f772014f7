"""The text of replies on its way from a worker to whoever watches the run. It is no part of the journal.

A row holds one reply's text so far, and expires soon after its last change. A row with an empty key says that someone
is watching; without it, workers do not stream.
"""

import time
from collections.abc import Sequence

from planact.core.data.json import dumps, loads
from planact.core.journal.steps import Step
from planact.stores.store import Store

_KEPT_SECONDS = 20
_WATCHED = ""


async def write_text(store: Store, run: int, key: str, text: str) -> None:
    await store.query(
        f"INSERT INTO live_text (run, key, text, at) SELECT number, ?, ?, {store.now} FROM runs WHERE number = ? "
        "ON CONFLICT (run, key) DO UPDATE SET text = excluded.text, at = excluded.at",
        [key, dumps(text), run],
    )


async def is_watched(store: Store, run: int) -> bool:
    return bool(await _rows(store, "run = ? AND key = ?", [run, _WATCHED]))


async def _rows(store: Store, condition: str, parameters: Sequence[object]) -> dict[str, str]:
    recent = f"at > {store.now} - {_KEPT_SECONDS}"
    rows = await store.query(f"SELECT key, text FROM live_text WHERE {condition} AND {recent}", parameters)
    return {key: loads(text) for key, text in rows}


class TextReader:
    """Gives each piece of text once, from the moment that it first asks."""

    def __init__(self, store: Store, run: int) -> None:
        self._store, self._run = store, run
        self._read: dict[str, int] | None = None
        self._asked = -float("inf")

    async def ask(self) -> None:
        """Have the workers stream, for a while."""
        if self._read is None:
            self._read = {key: len(text) for key, text in (await self._texts()).items()}
        if time.monotonic() - self._asked > _KEPT_SECONDS / 4:
            self._asked = time.monotonic()
            await write_text(self._store, self._run, _WATCHED, "")
            await self._store.query(f"DELETE FROM live_text WHERE at < {self._store.now} - {_KEPT_SECONDS}")

    async def among(self, steps: Sequence[Step]) -> list[Step | tuple[str, str]]:
        """The steps that were just read, with each reply's new text, as a key and a piece, before that reply."""
        await self.ask()
        read, texts = self._read or {}, await self._texts()
        pieces = {key: piece for key, text in texts.items() if (piece := text[read.get(key, 0) :])}
        self._read = read | {key: len(text) for key, text in texts.items()}
        merged: list[Step | tuple[str, str]] = []
        for step in steps:
            merged += [(step.key, pieces.pop(step.key)), step] if step.key in pieces else [step]
        return [*merged, *pieces.items()]

    async def _texts(self) -> dict[str, str]:
        return await _rows(self._store, "run = ?", [self._run])
