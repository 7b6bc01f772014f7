"""Why a run did not succeed, and what to try next."""

from dataclasses import dataclass, field

from planact.core.journal import keys
from planact.core.journal.status import Status
from planact.core.journal.steps import Kind, Step
from planact.engine.run.receipts import decisions_on, sentences
from planact.views import formatting
from planact.views.commands import resume_flags, team_flags
from planact.views.state.run_view import RunView
from planact.views.state.work_view import WorkView


@dataclass(frozen=True)
class Diagnosis:
    cause: str
    work: WorkView | None = None
    """Where the trouble began."""
    evidence: Step | None = None
    """The last call or request that failed there, unless `cause` already says it all."""
    repair: str = ""
    """Why the critic could not repair it."""
    blocked: int = 0
    commands: list[tuple[str, list[str]]] = field(default_factory=list)
    """What each is for, then the command's name and its arguments after the run's id."""
    heading: str = "Root cause"


def diagnose(run: RunView) -> Diagnosis | None:
    result = run.result
    if result.status in (Status.SUCCEEDED, Status.RUNNING):
        return None
    if result.status not in (Status.FAILED, Status.PARTIAL):
        stopped = [work for work in run.worked if work.status == "unfinished" and _last_failure(work)]
        work = stopped[0] if stopped and result.status is Status.INTERRUPTED else None
        resume = ["resume", *team_flags(run.job), *resume_flags(result)]
        commands = [("Carry on", resume)] if result.status.resumable else []
        return Diagnosis(result.reason, work, commands=commands, heading="Why it stopped")
    failed = [work for work in run.tasks.values() if work.status == "failed" and not work.items]
    if not failed and (denied := [work for work in run.tasks.values() if work.status == "denied"]):
        requests = [step for work in denied for step in Kind.REQUEST.among(work.steps)]
        refusals = [decision for decision in decisions_on(run.history, requests) if decision.choice == "deny"]
        return Diagnosis(" ".join(sentences(refusals)), blocked=_blocked(run), heading="Left undone on purpose")
    if not failed:
        last = run.worked[-1] if run.worked else None
        return Diagnosis(result.reason, last, commands=[("See what was said", ["show", last.scope])] if last else [])
    work = min(failed, key=lambda work: work.end)
    assert work.task is not None
    error, evidence = work.outcome.get("error") or "", _last_failure(work)
    repair = run.at(keys.repair_of(work.scope))
    is_item = work.node and work.node.parent
    change = (
        [] if is_item or work.task.sql else ["--arguments", "JSON"] if work.task.tool else ["--instruction", "TEXT"]
    )
    value = f" ({formatting.cell(work.item, 80)})" if is_item else ""
    return Diagnosis(
        f"Task {work.task.id}{value} failed: {error}",
        work,
        evidence if evidence and evidence.data["error"] not in error else None,
        repair.outcome.get("diagnosis") or repair.outcome.get("error", ""),
        _blocked(run),
        [
            ("Read its transcript", ["show", work.task.id]),
            ("Run again from there", ["fork", work.task.id, *change, *team_flags(run.job)]),
        ],
    )


def _blocked(run: RunView) -> int:
    return sum(work.status == "skipped" and bool(work.outcome.get("error")) for work in run.tasks.values())


def _last_failure(work: WorkView) -> Step | None:
    failures = (
        step for step in reversed(work.steps) if step.kind in (Kind.TOOL, Kind.ATTEMPT) and "error" in step.data
    )
    return next(failures, None)
