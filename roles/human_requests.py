"""Asking a person: a step that someone else completes."""

from typing import Literal

from planact.core.data.json import JsonObject, digest
from planact.core.journal.steps import Journal, Kind
from planact.core.stops import Waiting

RequestKind = Literal["approval", "question", "unknown_outcome", "plan"]


def request_id(key: str) -> str:
    return "r" + digest(key, 9)


def decision_key(key: str) -> str:
    return f"{key}/decision"


def ask_person(journal: Journal, key: str, kind: RequestKind, details: JsonObject) -> JsonObject:
    """The decision on a request. Until there is one this raises Waiting, which frees the task's slot."""
    if decision := journal.get(decision_key(key)):
        return decision.data
    if journal.get(key) is None:
        journal.append(key, Kind.REQUEST, {"id": request_id(key), "kind": kind} | details)
    raise Waiting(details["message"])
