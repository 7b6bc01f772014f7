"""Statements that reach across several runs, without rebuilding any of them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from planact.core.data.json import loads
from planact.stores.store import RunRecord, Store

_UNDECIDED = (
    "SELECT 1 FROM steps AS asked WHERE asked.run = number AND asked.kind = 'request' AND asked.key {} ? "
    "AND NOT EXISTS (SELECT 1 FROM steps WHERE run = asked.run AND key = asked.key || '/decision')"
)


class AskingRun(NamedTuple):
    number: int
    id: str
    words: str
    """Its id, goal and caller, to search in."""


async def message_ids(store: Store, runs: Sequence[RunRecord]) -> dict[int, list[str]]:
    """By each run's number: the ids that the senders of its messages gave them."""
    numbers = ", ".join(f"{run.number:d}" for run in runs) or "NULL"
    found = defaultdict(list)
    for run, data in await store.query(f"SELECT run, data FROM steps WHERE kind = 'message' AND run IN ({numbers})"):
        if name := loads(data).get("id"):
            found[run].append(name)
    return found


async def runs_that_ask(store: Store, caller: str | None, *, questions: bool) -> list[AskingRun]:
    """The unfinished runs with an undecided question, or else with an undecided request of any other kind.

    The oldest comes first. The request may have been withdrawn since.
    """
    rows = await store.query(
        "SELECT number, id, goal, caller FROM runs "
        "WHERE status IN ('running', 'waiting', 'interrupted', 'over_budget') "
        f"AND EXISTS ({_UNDECIDED.format('LIKE' if questions else 'NOT LIKE')}) "
        f"{'' if caller is None else 'AND caller = ? '}ORDER BY number",
        ["%/question", *([] if caller is None else [caller])],
    )
    return [AskingRun(number, run_id, f"{run_id} {goal} {name or ''}") for number, run_id, goal, name in rows]


async def share_files(store: Store, source: int, run: int, digests: Sequence[str]) -> set[str]:
    """Let a run read those of another run's files, without copying their bytes. Gives all the digests that it has."""
    if not digests:
        return set()
    await store.query(
        f"INSERT INTO run_files (run, sha256) SELECT {run:d}, sha256 FROM run_files "
        f"WHERE run = ? AND sha256 IN ({', '.join('?' * len(digests))}) ON CONFLICT DO NOTHING",
        [source, *digests],
    )
    return {digest for (digest,) in await store.query("SELECT sha256 FROM run_files WHERE run = ?", [run])}
