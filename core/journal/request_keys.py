"""The keys of requests to a person, and of their decisions. Each lies under the step or the work that it is about."""

from planact.core.journal.keys import path_in_scope, scope_of


def call_approval(call: str, digest: str) -> str:
    return f"{call}/approval/{digest}"


def plan_approval(scope: str) -> str:
    return f"{scope}/approval"


def asked_again(approval: str, number: int) -> str:
    return f"{approval}/again/{number}"


def subject_of(key: str) -> str | None:
    """For an approval, or its decision: the call, or the scope of the plan, that it is about."""
    path = path_in_scope(key)
    return "/".join([scope_of(key), *path[: path.index("approval")]]) if "approval" in path else None


def is_about_plan(key: str) -> bool:
    return subject_of(key) == scope_of(key)


def digest_in(key: str) -> str | None:
    """For the approval of a call: the digest of that call."""
    path = path_in_scope(key)
    return path[path.index("approval") + 1] if "approval" in path[1:] else None


def sample_request(scope: str, number: int) -> str:
    return f"{scope}/shown/{number}"


def question(call: str) -> str:
    return f"{call}/question"


def outcome_request(intent: str) -> str:
    """Asks whether a call that was cut short took effect."""
    return f"{intent}/outcome"


def repeat_request(call: str) -> str:
    """Asks whether to make a call that was, or may have been, made before."""
    return f"{call}/earlier"


def reused(call: str) -> str:
    """Marks a call that got the result of an earlier, identical one, with nobody asked."""
    return f"{repeat_request(call)}/reused"


def decision(request: str) -> str:
    return f"{request}/decision"


def request_decided(decision: str) -> str:
    return decision.removesuffix("/decision")
