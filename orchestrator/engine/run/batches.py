"""Batches: the approvals that one fan-out's items or one reply's calls wait for, which a person may decide together.

A batch's id is a count and a digest of the ids of the requests that these had made by then. Requests are only
ever added, so it stands for the calls that the person was shown, and never for a later one or for another run's.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from planact.core.data.json import digest
from planact.core.errors import ConfigError, NotFoundError, unknown
from planact.core.journal import keys
from planact.core.journal.rows import RequestRow
from planact.core.journal.steps import Kind, Step, Steps


def batch_ids(history: Steps, pending: Sequence[Step[RequestRow]]) -> dict[str, str]:
    """The batch of each pending request that shares one with another, by the request's key."""
    waiting, found = {step.key for step in pending}, dict[str, str]()
    for requests in _grouped(history) if len(waiting) > 1 else ():
        if len(members := [step.key for step in requests if step.key in waiting]) > 1:
            found |= dict.fromkeys(members, _id_of(requests))
    return found


def members_of(history: Steps, batch: str) -> list[Step[RequestRow]]:
    """Empty if it names no batch."""
    count = batch.partition("-")[2]
    starts = [requests[: int(count)] for requests in _grouped(history)] if count.isdecimal() and len(count) < 9 else []
    return next((requests for requests in starts if _id_of(requests) == batch), [])


def without(requests: list[Step[RequestRow]], left_out: Iterable[str]) -> list[Step[RequestRow]]:
    """A name is a request's id or an item's. A mistyped one is refused, or its call would be decided with the rest."""
    names = {
        step.key: {step.data["id"], *(keys.task_of(key) or "" for key in (step.key, *keys.teams_around(step.key)))}
        for step in requests
    }
    known, unwanted = set[str]().union(*names.values()), set(map(str, left_out))
    for name in sorted(unwanted - known):
        raise NotFoundError(f"The batch has no such call to leave out: {unknown('item', name, known)}")
    if not (rest := [step for step in requests if unwanted.isdisjoint(names[step.key])]):
        raise ConfigError("Every call of the batch is left out, so there is nothing to decide.")
    return rest


def fan_out_of(request: Step[RequestRow]) -> str | None:
    """The name of the fan-out in whose batch a request goes."""
    task = keys.task_of(request.key) or ""
    return name if request.data["kind"] == "approval" and (name := keys.without_item(task)) != task else None


def _id_of(requests: Sequence[Step[RequestRow]]) -> str:
    return f"b{digest(sorted(step.data['id'] for step in requests), 9)}-{len(requests)}"


def _grouped(history: Steps) -> list[list[Step[RequestRow]]]:
    found = defaultdict(list)
    for step in history.of_kind(Kind.REQUEST):
        if group := fan_out_of(step) or step.data.get("reply"):
            found[group].append(step)
    return list(found.values())
