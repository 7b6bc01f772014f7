"""Why a run did not succeed, and what to try next."""

import re
from dataclasses import dataclass, field

from planact.core.journal.steps import Kind, Step
from planact.engine.run.result import Result, Status
from planact.views.state.run_view import RunView, WorkView


@dataclass(frozen=True)
class Diagnosis:
    cause: str
    part: WorkView | None = None
    """Where the trouble began."""
    evidence: Step | None = None
    """The last call or request that failed there, unless `cause` already says it all."""
    repair: str = ""
    """Why the critic could not mend it."""
    blocked: int = 0
    commands: list[tuple[str, list[str]]] = field(default_factory=list)
    """What each is for, then the command's name and its arguments after the run's id."""


def diagnose(story: RunView) -> Diagnosis | None:
    result = story.result
    if result.status in (Status.SUCCEEDED, Status.RUNNING):
        return None
    if result.status not in (Status.FAILED, Status.PARTIAL):
        stopped = [part for part in story.worked if part.status == "unfinished" and _last_failure(part)]
        part = stopped[0] if stopped and result.status is Status.INTERRUPTED else None
        commands = [("Carry on", ["resume", *resume_flags(result)])] if result.status.resumable else []
        return Diagnosis(result.reason, part, commands=commands)
    failed = [part for part in story.tasks.values() if part.status == "failed" and not part.items]
    if not failed:
        last = story.worked[-1] if story.worked else None
        return Diagnosis(result.reason, last, commands=[("See what was said", ["show", last.scope])] if last else [])
    part = min(failed, key=lambda part: part.end)
    assert part.task is not None
    error, evidence = part.outcome.get("error") or "", _last_failure(part)
    repair = story.parts.get(part.scope.replace("task/", "repair/", 1))
    change = ["--arguments", "JSON"] if part.task.tool else ["--instruction", "TEXT"]
    is_item = any(part in other.items for other in story.tasks.values())
    return Diagnosis(
        f"Task {part.task.id} failed: {error}",
        part,
        evidence if evidence and evidence.data["error"] not in error else None,
        (repair.outcome.get("diagnosis") or repair.outcome.get("error", "")) if repair else "",
        sum(other.status == "skipped" and bool(other.outcome.get("error")) for other in story.tasks.values()),
        [
            ("Read its transcript", ["show", part.task.id]),
            ("Run again from there", ["fork", part.task.id, *([] if is_item else change)]),
        ],
    )


def resume_flags(result: Result) -> list[str]:
    """Without these, a resume would stop where the run did."""
    if result.status is Status.OVER_BUDGET:
        unit = re.search(r"tokens|dollars|seconds|model calls", result.reason)
        return ["--budget-" + (unit[0] if unit else "tokens").replace("dollars", "usd").replace(" ", "-"), "N"]
    return ["--restart"] if "--restart" in result.reason else []


def _last_failure(part: WorkView) -> Step | None:
    failures = (
        step for step in reversed(part.steps) if step.kind in (Kind.TOOL, Kind.ATTEMPT) and "error" in step.data
    )
    return next(failures, None)
