"""Whether a task whose turn has come is skipped."""

from typing import Protocol

from planact.core.journal.rows import ResultRow
from planact.core.redaction import has_placeholder
from planact.engine.schedule.graph import Graph, Node
from planact.planner import references
from planact.planner.plan import Task, holds, paths_tested

_REDACTED = "The condition tests a value that was redacted before it was stored."


class Record(Protocol):
    """What the journal says of a unit of work, by its scope."""

    def outcome(self, scope: str) -> ResultRow | None: ...

    def begun(self, scope: str) -> int | None: ...

    def is_delegated(self, scope: str) -> bool: ...


def follows_only_skips(graph: Graph, node: Node) -> bool:
    """An item's own condition may want to know that its upstream item was skipped."""
    before = graph.awaited(node) if node.parent else graph.before(node)
    skips = bool(before) and all(other.status == "skipped" for other in before)
    return skips and not (node.parent and _tests_item(node.task))


def condition_holds(graph: Graph, node: Node, record: Record) -> bool:
    """Raises Unresolved. After a resume the value may be gone to redaction, and only the record can tell."""
    condition, lookup = node.task.when, graph.lookup(node)
    if not condition or (node.fan and _tests_item(node.task)) or record.begun(node.scope) is not None:
        return True
    if not has_placeholder([condition.value, *(references.follow(path, lookup) for path in paths_tested(condition))]):
        return holds(condition, lookup)
    if (outcome := record.outcome(node.scope)) is None or outcome.get("error") == _REDACTED:
        raise references.Unresolved(_REDACTED)
    return outcome["status"] != "skipped"


def _tests_item(task: Task) -> bool:
    return task.when is not None and references.ITEM in map(references.root, paths_tested(task.when))
