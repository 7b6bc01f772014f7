"""Asking a person: a step that someone else completes."""

import secrets
from collections.abc import Callable, Sequence

from planact.core.data.json import JsonObject, digest
from planact.core.data.outside_text import in_words
from planact.core.journal import keys, request_keys
from planact.core.journal.rows import Asked, DecisionRow, MessageRow, RequestKind, RequestRow
from planact.core.journal.steps import Journal, Kind, Step, Steps
from planact.core.stops import Waiting

_PLACE_LENGTH = 10


def ask_person(journal: Journal, key: str, kind: RequestKind, details: Asked) -> DecisionRow:
    """The decision on a request. Until there is one this raises Waiting, which frees the task's slot."""
    if decision := journal.find(Kind.DECISION, request_keys.decision(key)):
        return decision.data
    if journal.get(key) is None:
        request: RequestRow = {"id": _new_id(key), "kind": kind, **details}
        journal.append(key, Kind.REQUEST, request)
    raise Waiting(details["message"])


def _new_id(key: str) -> str:
    """The random end ties the id to this run, so that a decision on another run's request can never settle it."""
    return f"r{digest(key, _PLACE_LENGTH - 1)}{secrets.token_hex(4)}"


def place_in(request_id: str) -> str:
    """The start of a request's id, which is the same in every run that asks this at the same point of its work."""
    return request_id[:_PLACE_LENGTH]


def unread_message(journal: Steps) -> Step[MessageRow] | None:
    """The oldest that has not been delivered."""
    return next((step for step in journal.of_kind(Kind.MESSAGE) if not journal.get(keys.result(step.scope))), None)


def ask_for_approval(
    journal: Journal, key: str, kind: RequestKind, details: Asked, shows_this: Callable[[Step[RequestRow]], bool]
) -> DecisionRow:
    """A decision counts only for what its request showed. Other content gets a new request, which replaces the last."""
    asked = approvals_of(journal, request_keys.subject_of(key))
    for request in reversed(asked):
        if (request is asked[-1] or journal.get(request_keys.decision(request.key))) and shows_this(request):
            return ask_person(journal, request.key, kind, details)
    return ask_person(journal, request_keys.asked_again(key, len(asked)) if journal.get(key) else key, kind, details)


def ask_about_plan(journal: Journal, scope: str, plan: JsonObject, read: list[str]) -> DecisionRow:
    """`read` has the sources of the outside text that its writer had read."""
    details = after_reading(Asked(arguments=plan, message="Run this plan?", given=digest(plan)), read)

    def shows_this(request: Step[RequestRow]) -> bool:
        return request.data.get("given") == details["given"] or request.data["arguments"] == plan

    return ask_for_approval(journal, request_keys.plan_approval(scope), "plan", details, shows_this)


def after_reading(request: Asked, read: Sequence[str]) -> Asked:
    """The request, saying which outside text came before it, if any did."""
    if not read:
        return request
    return request | {"message": f"{request['message']} It comes after text from {in_words(read)}.", "read": [*read]}


def approvals_of(journal: Steps, subject: str | None) -> list[Step[RequestRow]]:
    """The requests to approve one call, or one scope's plan, oldest first."""
    requests = Kind.REQUEST.among(journal.within(keys.scope_of(subject))) if subject else []
    return [request for request in requests if request_keys.subject_of(request.key) == subject]


def is_open(journal: Steps, request: Step[RequestRow]) -> bool:
    """Undecided, and not overtaken by a newer request, by a reconcile function, by a message or by a cancellation."""
    settled_by = (request_keys.decision(request.key), request.data.get("call", ""), keys.CANCEL)
    newest = approvals_of(journal, request_keys.subject_of(request.key))[-1:]
    return not any(map(journal.get, settled_by)) and newest in ([], [request]) and not unread_message(journal)
