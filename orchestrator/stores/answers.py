"""The answers of map steps, by a digest of what was asked. Each belongs to the latest run that had it."""

from collections.abc import Iterator, Mapping, Sequence

from planact.core.data.json import Json, loads
from planact.stores.store import Store

_AT_ONCE = 2_000


async def find(store: Store, digests: Sequence[str]) -> dict[str, Json]:
    found: dict[str, Json] = {}
    for some in _chunks(digests):
        rows = await store.query(f"SELECT digest, output FROM answers WHERE digest IN ({_marks(some)})", some)
        found |= {asked: loads(text) for asked, text in rows}
    return found


async def keep(store: Store, run: int, texts: Mapping[str, str]) -> None:
    # In one order everywhere, so that two runs which keep the same answers cannot deadlock.
    for some in _chunks(sorted(texts)):
        await store.query(
            f"INSERT INTO answers (digest, run, output) VALUES {', '.join([f'(?, {run:d}, ?)'] * len(some))} "
            "ON CONFLICT (digest) DO UPDATE SET run = excluded.run, output = excluded.output",
            [value for asked in some for value in (asked, texts[asked])],
        )


async def forget(store: Store, digests: Sequence[str]) -> None:
    for some in _chunks(sorted(digests)):
        await store.query(f"DELETE FROM answers WHERE digest IN ({_marks(some)})", some)


def _chunks(digests: Sequence[str]) -> Iterator[Sequence[str]]:
    return (digests[start : start + _AT_ONCE] for start in range(0, len(digests), _AT_ONCE))


def _marks(values: Sequence[str]) -> str:
    return ", ".join("?" * len(values))
