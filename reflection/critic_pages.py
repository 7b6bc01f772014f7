"""What the critic is shown: a failed task for a repair, and the work of the whole run for a review."""

from collections.abc import Iterable, Sequence
from operator import attrgetter

from planact.core.data.deferred import deferred_size
from planact.core.data.json import Json, dumps
from planact.core.journal.outcomes import NotDone, Reviewed
from planact.core.llm.prompt_layout import Prompt
from planact.core.llm.tokens import fits, start_of
from planact.core.workspace import calls_in, calls_name, output_name
from planact.planner.graph import Graph
from planact.planner.nodes import Node, TaskState
from planact.planner.plan import Task, record_of
from planact.planner.results import standing, summary
from planact.roles.tools.effects_summary import effects_summary
from planact.roles.work_context import WorkContext

_PREVIEW_TOKENS = 1_000
_CALLS_TOKENS = 8_000
_LEAST_CALL_TOKENS = 200


def add_failure(page: Prompt, failed: TaskState) -> Prompt:
    page.text("The task that failed", dumps(_outline(failed.task)))
    page.text("It had already been repaired, with this lesson", failed.retries.lesson)
    return page.data("The failure", {"error": failed.error} | ({"work so far": failed.output} if failed.output else {}))


def add_results(page: Prompt, unit: WorkContext, graph: Graph, reviews: Sequence[Reviewed | NotDone]) -> Prompt:
    tasks, last = graph.nodes.values(), graph.last()
    page.data("Tasks", {entry.task.id: _outline(entry.task) | standing(entry, unit.journal) for entry in tasks})
    # The last tasks first: if not all fit, they hold the most.
    shown = [entry for entry in (*last, *tasks) if entry.held is not None or entry.status == "succeeded"]
    page.data("Results", {output_name(entry.task.id): _result(entry) for entry in shown})
    artifacts = sorted(unit.view.writes(), key=attrgetter("name", "version"))
    page.data("Artifacts", {entry.name: entry.content for entry in artifacts})
    earlier = {f"review {number}": review.get("assessment") for number, review in enumerate(reviews, 1)}
    page.data("Why earlier reviews revised the plan", earlier)
    return page.data("Side effects so far", effects_summary(unit.earlier().all))


def calls_behind(unit: WorkContext, tasks: Iterable[Node]) -> tuple[dict[str, Json], bool]:
    """What the specialists read and wrote, so that a claim can be checked, and whether any of it is cut."""
    calls = {entry.task.id: calls_in(unit.journal, entry.scope) for entry in tasks}
    share = max(_CALLS_TOKENS // max(sum(map(len, calls.values())), 1), _LEAST_CALL_TOKENS)
    shown, cut = dict[str, Json](), False
    for task, made in calls.items():
        for number, call in enumerate(made, 1):
            if len(shown) * share >= _CALLS_TOKENS:
                cut = True
                break
            if not fits(dumps(call), share):
                cut = True
                call = {name: start_of(part, share // 2) for name, part in call.items()}
            shown[f"{calls_name(task)} #{number}"] = call
    return shown, cut


def _outline(task: Task) -> dict[str, Json]:
    return {name: value for name, value in record_of(task).items() if name not in ("id", "estimate")}


def _result(node: Node) -> Json:
    """The page cuts a result to fit, but one that is kept out of memory is not read whole for that."""
    return summary(node, _PREVIEW_TOKENS) if deferred_size(node.held) else node.output
