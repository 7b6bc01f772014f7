"""Asking a person: a step that someone else completes."""

from planact.core.data.json import digest
from planact.core.journal import keys
from planact.core.journal.rows import Asked, DecisionRow, RequestKind, RequestRow
from planact.core.journal.steps import Journal, Kind
from planact.core.stops import Waiting

decision_key = keys.decision


def ask_person(journal: Journal, key: str, kind: RequestKind, details: Asked) -> DecisionRow:
    """The decision on a request. Until there is one this raises Waiting, which frees the task's slot."""
    if decision := journal.find(Kind.DECISION, keys.decision(key)):
        return decision.data
    if journal.get(key) is None:
        request: RequestRow = {"id": "r" + digest(key, 9), "kind": kind, **details}
        journal.append(key, Kind.REQUEST, request)
    raise Waiting(details["message"])
