"""How each task of a graph gets from unblocked to settled: skipped, fanned out, run, or repaired."""

from collections import deque
from typing import Literal

from planact.core.journal import keys
from planact.core.journal.keys import WorkKind
from planact.core.journal.rows import ResultRow
from planact.engine.job import Job
from planact.engine.schedule import fan_out
from planact.engine.schedule.conditions import Record, condition_holds, follows_only_skips
from planact.engine.schedule.due_work import Work
from planact.engine.schedule.graph import Graph, Node
from planact.planner import references
from planact.planner.plan import Task


class TaskProgress:
    def __init__(
        self,
        job: Job,
        graph: Graph,
        record: Record,
        *,
        due: deque[Work],
        begun: list[tuple[str, int]],
        derived: list[tuple[str, ResultRow]],
    ) -> None:
        """It adds to `due`, `begun` and `derived`, which are the scheduler's."""
        self._job, self._graph, self._record = job, graph, record
        self._due, self._begun, self._derived = due, begun, derived
        self.unblocked: deque[Node] = deque()

    def enter(self, nodes: list[Node]) -> None:
        self.unblocked += [node for node in nodes if not node.blockers]

    def consider(self, node: Node) -> None:
        """All that the task waits for has ended: run it, skip it, fan it out, or gather its items."""
        awaited = self._graph.awaited(node)
        if node.children is not None:
            node.output = [item.output if item.status == "succeeded" else None for item in node.children]
            error = fan_out.error_of(node)
            self._derive(node, "failed" if error else "succeeded", error)
        elif broken := next((other for other in awaited if other.error), None):
            blocked = broken.error if broken.status == "skipped" else f"Blocked: task {broken.task.id!r} failed."
            self._derive(node, "skipped", error=blocked)
        elif follows_only_skips(self._graph, node):
            self._derive(node, "skipped")
        else:
            try:
                self._start(node)
            except references.Unresolved as error:
                self._derive(node, "failed", error=str(error))

    def _start(self, node: Node) -> None:
        task = node.task
        if node.parent and node.upstream:
            node.item = fan_out.item_from(node.upstream, node.parent.task.for_each or "")
        if task.when and not condition_holds(self._graph, node, self._record):
            self._derive(node, "skipped")
            return
        if node.fan:
            limit = self._job.limits.fan_out
            self.unblocked += fan_out.expand(self._graph, node, node.fan, limit, self._record.begun(node.scope))
        elif node.kept:
            self._graph.retired.discard(node.kept)
            self._derive(node, "succeeded")
        else:
            self._due.append(Work(WorkKind.TASK, node.scope, node))
        if node.fan or task.when:
            self._begun.append((node.scope, len(node.children or ())))

    def _derive(self, node: Node, status: Literal["succeeded", "failed", "skipped"], error: str | None = None) -> None:
        node.status, node.error = status, error
        row = ResultRow(status=status, derived=True)
        if status != "succeeded" and node.parent:
            node.kept = node.output = node.inner = None
        elif node.kept:  # for a fork, which does not have the plan that it was kept from
            row["output"] = node.output
        self._derived.append((node.scope, row | {"error": error} if error else row))
        self._settle(node)

    def ended(self, node: Node, outcome: ResultRow) -> None:
        if outcome["status"] == "restarted":
            self.enter(self._graph.retry(node, node.task, []))
            return
        node.status, node.output, node.error = outcome["status"], outcome.get("output"), outcome.get("error")
        node.gap = outcome.get("gap")
        repairs = self._job.limits.repairs if self._job.reflect and not node.direct else 0
        if not node.error or node.repairs >= repairs or outcome.get("final"):
            self._settle(node)
        elif (parent := node.parent) and parent.fan and self._job.item_by_item and len(parent.fan.wave) > fan_out.FEW:
            parent.fan.unrepaired.append(node)
            self._repair_items(parent)
        else:
            self._repair(node)

    def repaired(self, nodes: list[Node], outcome: ResultRow) -> None:
        if "replacement" not in outcome:
            for node in nodes:
                self._settle(node)
            return
        added = [Task.model_validate(record) for record in outcome["added"]]
        replacement = Task.model_validate(outcome["replacement"])
        for node in nodes:
            node.lesson = outcome["lesson"] or outcome["diagnosis"]
            node.repairs += 1
            # The output is copied, so that one given as a Python type stays one.
            task = replacement.model_copy(update={"id": node.task.id, "output": node.task.output})
            self.enter(self._graph.retry(node, task, added))

    def _repair(self, node: Node, *others: Node) -> None:
        self._due.append(Work(WorkKind.REPAIR, keys.repair_of(node.scope), node, others))

    def _repair_items(self, node: Node) -> None:
        for group in fan_out.next_repairs(node):
            self._repair(*group)

    def _settle(self, node: Node) -> None:
        self.unblocked += self._graph.settle(node)
        if node.parent:
            self._repair_items(node.parent)
