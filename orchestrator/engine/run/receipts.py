"""Who decided what, as values for programs and as sentences for people."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from planact.core.journal import keys, request_keys
from planact.core.journal.rows import Choice, DecisionRow, RequestKind, RequestRow
from planact.core.journal.steps import Kind, Step, Steps
from planact.engine.events.event import clip

_VERBS = {"approve": "approved", "deny": "denied", "answer": "answered"}
_VERBS_FOR_UNKNOWN_OUTCOME = {"approve": "asked to repeat", "deny": "abandoned", "answer": "vouched for"}


@dataclass(frozen=True, kw_only=True)
class Decision:
    """How one request was settled."""

    request_id: str
    kind: RequestKind
    task: str | None
    tool: str | None
    choice: Choice
    by: str | None
    edited: bool
    """Whether the call or the plan was approved with other arguments than it asked for."""
    remark: str
    """The start of a denial's reason, or of an answer."""
    always: bool = False
    """Whether the tool was allowed for the rest of the run."""


@dataclass(frozen=True, kw_only=True)
class Receipt:
    """What came of an `approve`, a `deny` or an `answer`. As text, it says so in a sentence or two."""

    decided: list[Decision]
    """The decisions that this call recorded, all in one transaction."""
    earlier: list[Decision] = field(default_factory=list)
    """The decisions that had been made before on the other requests that it named. They stand."""
    withdrawn: list[str] = field(default_factory=list)
    """The ids of the requests that it named and that the run no longer asks."""

    def __str__(self) -> str:
        lines = [*sentences(self.decided), *sentences(self.earlier, already=True)]
        if count := len(self.withdrawn):
            lines.append(f"{count:,} {'request was' if count == 1 else 'requests were'} withdrawn.")
        return " ".join(lines)


def decision_of(request: Step[RequestRow], row: DecisionRow) -> Decision:
    return Decision(
        request_id=request.data["id"],
        kind=request.data["kind"],
        task=keys.task_of(request.key),
        tool=request.data.get("tool"),
        choice=row["choice"],
        by=row.get("by"),
        edited="arguments" in row,
        remark=clip(row.get("reason", row.get("value", "")), 200),
        always="always_in" in row,
    )


def decisions_on(history: Steps, requests: Iterable[Step[RequestRow]]) -> list[Decision]:
    """The decisions that the journal has on any of these requests, in the order in which they were made."""
    pairs = [(request, history.find(Kind.DECISION, request_keys.decision(request.key))) for request in requests]
    decided = sorted(((request, step) for request, step in pairs if step), key=lambda pair: pair[1].seq)
    return [decision_of(request, step.data) for request, step in decided]


def sentences(decisions: Iterable[Decision], *, already: bool = False) -> list[str]:
    """One sentence for all the decisions that are alike, such as `dana approved 2 calls of pay.`"""
    decisions = list(decisions)
    alike = Counter((each.by, _verb(each), each.kind, each.tool, each.remark) for each in decisions)
    lines = []
    for (by, verb, kind, tool, remark), count in alike.items():
        subject = f"{by or 'Someone'} had already" if already else by or "Someone"
        said = f": “{remark}”" if remark else "."
        lines.append(f"{subject} {verb} {_what(kind, tool, count)}{said}")
    allowed = dict.fromkeys(each.tool for each in decisions if each.always)
    return lines + [f"{tool} is allowed for the rest of the run." for tool in allowed]


def _verb(decision: Decision) -> str:
    if decision.kind == "unknown_outcome":
        return _VERBS_FOR_UNKNOWN_OUTCOME[decision.choice]
    return "edited and approved" if decision.edited else _VERBS[decision.choice]


def _what(kind: RequestKind, tool: str | None, count: int) -> str:
    noun = "call" if tool else kind
    counted = f"a {noun}" if count == 1 else f"{count:,} {noun}s"
    return f"{counted} of {tool}" if tool else counted
