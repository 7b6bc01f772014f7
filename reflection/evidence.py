"""What the critic is shown: a failed task for a repair, and the work of the whole run for a review."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Protocol

from planact.core.data.json import Json, dumps
from planact.core.journal.rows import ReviewOutcome
from planact.core.journal.steps import Kind, Steps
from planact.core.llm.prompt_layout import Prompt
from planact.core.workspace import output_name
from planact.planner.plan import Task, record_of
from planact.roles.work_context import WorkContext


class TaskState(Protocol):
    """A task and how it stands."""

    task: Task
    output: Json
    error: str | None
    lesson: str

    @property
    def status(self) -> str: ...

    @property
    def scope(self) -> str: ...


def add_failure(page: Prompt, failed: TaskState) -> Prompt:
    page.text("The task that failed", dumps(_outline(failed.task)))
    page.text("It had already been repaired, with this lesson", failed.lesson)
    return page.data("The failure", {"error": failed.error} | ({"work so far": failed.output} if failed.output else {}))


def add_results(
    page: Prompt,
    unit: WorkContext,
    tasks: Sequence[TaskState],
    last: Sequence[TaskState],
    reviews: Sequence[ReviewOutcome],
) -> Prompt:
    page.data("Tasks", {entry.task.id: _outline(entry.task) | _standing(entry, unit.journal) for entry in tasks})
    # The last tasks first: if not all fit, they hold the most.
    shown = [entry for entry in (*last, *tasks) if entry.output is not None or entry.status == "succeeded"]
    page.data("Results", {output_name(entry.task.id): entry.output for entry in shown})
    artifacts = sorted(unit.view.writes(), key=attrgetter("name", "version"))
    page.data("Artifacts", {entry.name: entry.content for entry in artifacts})
    earlier = {f"review {number}": review["assessment"] for number, review in enumerate(reviews, 1)}
    page.data("Why earlier reviews revised the plan", earlier)
    return page.data("Side effects so far", unit.earlier().for_prompt(None))


def _outline(task: Task) -> dict[str, Json]:
    return {name: value for name, value in record_of(task).items() if name not in ("id", "estimate")}


def _standing(state: TaskState, journal: Steps) -> dict[str, Json]:
    """With the calls that back the result, so that a claim without evidence shows."""
    status = "skipped: its condition did not hold" if state.status == "skipped" and not state.error else state.status
    standing: dict[str, Json] = {"status": "unfinished" if status == "pending" else status}
    if state.error:
        standing["error"] = state.error
    if state.task.tool is None and not state.task.for_each and state.status == "succeeded":
        results = Kind.TOOL.among(journal.within(state.scope))
        standing["tools used"] = sorted({step.data["tool"] for step in results if step.data["ok"]})
    return standing
