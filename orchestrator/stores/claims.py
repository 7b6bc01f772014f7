"""Who may write for a unit of work, and what the two ends of an activity leave for each other in the store."""

from dataclasses import dataclass, replace

from planact.core.data.json import JsonObject, dumps, loads
from planact.core.journal import keys
from planact.stores.group_commit import Lease
from planact.stores.store import Store


@dataclass(frozen=True)
class Ref:
    """All that crosses Temporal."""

    run_id: str
    number: int
    term: int
    scope: str = keys.DRIVER

    def to(self, scope: str) -> "Ref":
        return replace(self, scope=scope)


async def claim(store: Store, ref: Ref, ticket: int) -> Lease | None:
    """None if the term is over, or a later attempt has the scope: so one that wakes up late displaces nobody."""
    rows = await store.query(
        "INSERT INTO claims (run, scope, ticket) SELECT number, ?, ? FROM runs "
        "WHERE number = ? AND id = ? AND coalesce(term, epoch) = ? AND status = 'running' "
        "ON CONFLICT (run, scope) DO UPDATE SET ticket = excluded.ticket, halt = NULL "
        "WHERE claims.ticket < excluded.ticket RETURNING run",
        [ref.scope, ticket, ref.number, ref.run_id, ref.term],
    )
    return Lease(ref.number, ref.term, claim=(ref.scope, ticket)) if rows else None


async def revoke(store: Store, ref: Ref) -> None:
    """Whoever has the scope now can write no more."""
    await store.query("UPDATE claims SET ticket = ticket + 1 WHERE run = ? AND scope = ?", [ref.number, ref.scope])


async def leave_halt(store: Store, lease: Lease, halt: str) -> None:
    """Why the unit stopped without a result. A halt is no outcome, so it has no place in the journal."""
    assert lease.claim
    await store.query(
        "UPDATE claims SET halt = ? WHERE run = ? AND scope = ? AND ticket = ?", [halt, lease.run, *lease.claim]
    )


async def halt_of(store: Store, ref: Ref) -> JsonObject | None:
    rows = await store.query("SELECT halt FROM claims WHERE run = ? AND scope = ?", [ref.number, ref.scope])
    return loads(rows[0][0]) if rows and rows[0][0] else None


async def leave_opening(store: Store, lease: Lease, opening: JsonObject) -> None:
    """The budget and the options with which each driver of the coming term takes the run up."""
    await store.query(
        "UPDATE runs SET opening = ? WHERE number = ? AND epoch = ?", [dumps(opening), lease.run, lease.epoch]
    )


async def opening_of(store: Store, ref: Ref) -> JsonObject:
    [(text,)] = await store.query("SELECT opening FROM runs WHERE number = ?", [ref.number])
    opening: JsonObject = loads(text)
    return opening
