"""Whether a task whose turn has come is skipped."""

from planact.core.journal.outcomes import Record
from planact.core.redaction import has_placeholder
from planact.planner import references
from planact.planner.graph import Graph
from planact.planner.nodes import TaskState
from planact.planner.plan import Task, holds, paths_tested

_REDACTED = "The condition tests a value that was redacted before it was stored."


def follows_only_skips(graph: Graph, state: TaskState) -> bool:
    """An item's own condition may want to know that its upstream item was skipped."""
    before = graph.awaited(state) if state.parent else graph.before(state)
    skips = bool(before) and all(other.status == "skipped" for other in before)
    return skips and not (state.parent and _tests_item(state.task))


def condition_holds(graph: Graph, state: TaskState, record: Record) -> bool:
    """Raises Unresolved. After a resume the value may be gone to redaction, and only the record can tell."""
    condition, lookup = state.task.when, graph.lookup(state)
    is_left_to_items = state.task.for_each and _tests_item(state.task)
    if not condition or is_left_to_items or record.begun(state.scope) is not None:
        return True
    if not has_placeholder([condition.value, *(references.follow(path, lookup) for path in paths_tested(condition))]):
        return holds(condition, lookup, graph.types_at(condition.ref, state))
    if (outcome := record.outcome(state.scope)) is None or outcome.get("error") == _REDACTED:
        raise references.Unresolved(_REDACTED)
    return outcome["status"] != "skipped"


def _tests_item(task: Task) -> bool:
    return task.when is not None and references.ITEM in map(references.root, paths_tested(task.when))
