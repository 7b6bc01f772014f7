"""How each task of a graph gets from unblocked to settled: skipped, fanned out, run, or repaired.

What the journal says was done or skipped stands, whatever these rules would make of it.
"""

from collections import deque
from collections.abc import Sequence
from typing import Literal

from planact.core.journal import keys
from planact.core.journal.keys import WorkKind
from planact.core.journal.outcomes import Done, NotDone, Record, Repaired
from planact.engine.schedule.due_work import Unrecorded, Work
from planact.planner import references
from planact.planner.change import PlanChange
from planact.planner.conditions import condition_holds, follows_only_skips
from planact.planner.fan_out.fan_out import FanOut
from planact.planner.history import PlanHistory
from planact.planner.nodes import Item, Node, Retries, TaskState


class TaskProgress:
    def __init__(self, history: PlanHistory, record: Record, due: deque[Work], unrecorded: Unrecorded) -> None:
        """It adds to `due` and `unrecorded`, which are the scheduler's."""
        self._history, self._brief, self._graph = history, history.brief, history.graph
        self._record, self._due, self._unrecorded = record, due, unrecorded
        self.unblocked: deque[TaskState] = deque()

    def enter(self, nodes: list[Node]) -> None:
        self.unblocked += [node for node in nodes if not node.blockers]

    def consider(self, state: TaskState) -> None:
        """All that the task waits for has ended: run it, skip it, fan it out, or gather its items."""
        if isinstance(state, Node) and state.fan and state.items is not None:
            error = state.fan.gather()
            self._derive(state, "failed" if error else "succeeded", error)
        elif state.parent and self._record.was_started(state.scope):
            self._start(state, as_recorded=True)
        elif broken := next((other for other in self._graph.awaited(state) if other.error), None):
            blocked = broken.error if broken.status == "skipped" else f"Blocked: task {broken.id!r} failed."
            self._derive(state, "skipped", error=blocked)
        elif follows_only_skips(self._graph, state):
            self._derive(state, "skipped")
        else:
            self._start(state)

    def ended(self, state: TaskState, outcome: Done | NotDone) -> None:
        if outcome["status"] == "restarted":
            self.unblocked += self._graph.retry(state, state.task)
            return
        state.status = outcome["status"]
        state.held = self._record.held_output(state.scope) or outcome.get("output")
        if outcome["type"] == "done":
            state.gap, state.types, state.notes = outcome.get("gap"), outcome.get("types"), outcome.get("notes", ())
        else:
            state.error = outcome.get("error")
        repairs = self._brief.limits.repairs if self._brief.reflect and not state.direct else 0
        if not state.error or state.retries.repairs >= repairs or outcome.get("final"):
            self._settle(state)
        elif isinstance(state, Item) and state.fan.wait_for_repair(state):
            self._repair_items(state.fan)
        else:
            self._repair(state)

    def repaired(self, states: Sequence[TaskState], outcome: Repaired | NotDone) -> None:
        if outcome["type"] != "repair" or "change" not in outcome:
            for state in states:
                self._settle(state)
            return
        *added, replacement = PlanChange.model_validate(outcome["change"]).tasks
        for state in states:
            state.retries = Retries(
                state.retries.scopes, state.retries.repairs + 1, outcome["lesson"] or outcome["diagnosis"]
            )
            # The output is copied, so that one given as a Python type stays one.
            task = replacement.model_copy(update={"id": state.task.id, "output": state.task.output})
            self.unblocked += self._graph.retry(state, task, added)

    def _start(self, state: TaskState, *, as_recorded: bool = False) -> None:
        try:
            if isinstance(state, Item):
                state.fan.take_value_from_upstream(state)
            if state.task.when and not as_recorded and not condition_holds(self._graph, state, self._record):
                self._derive(state, "skipped")
                return
            if isinstance(state, Node) and state.fan:
                self._fan_out(state, state.fan)
                return
        except references.Unresolved as error:
            self._derive(state, "failed", error=str(error))
            return
        if isinstance(state, Item) and state.kept and not as_recorded:
            self._graph.retired.discard(state.kept)
            self._derive(state, "succeeded")
        else:
            if isinstance(state, Item):
                state.kept = None
            self._history.note_due(scope := state.scope)
            self._due.append(Work(WorkKind.TASK, scope, state))
        if state.task.when:
            self._unrecorded.begun.append((state.scope, 0))

    def _fan_out(self, node: Node, fan: FanOut) -> None:
        if fan.upstream and self._record.was_skipped(node.scope):
            self._derive(node, "skipped", error=f"Blocked: task {fan.upstream.id!r} failed.")
            return
        self.unblocked += fan.expand(self._graph, self._brief.limits.fan_out, self._record.begun(node.scope))
        self._unrecorded.begun.append((node.scope, len(node.items or ())))

    def _derive(
        self, state: TaskState, status: Literal["succeeded", "failed", "skipped"], error: str | None = None
    ) -> None:
        state.status, state.error = status, error
        outcome: Done | NotDone
        if status == "succeeded":
            outcome = Done(type="done", status=status, derived=True)
            if isinstance(state, Item):  # for a fork, which does not have the plan that the item was kept from
                outcome["output"] = state.output
                if state.types is not None:
                    outcome["types"] = state.types
        else:
            outcome = NotDone(type="not done", status=status, derived=True)
            if error:
                outcome["error"] = error
            if isinstance(state, Item):
                state.kept = state.output = state.inner = None
        self._unrecorded.outcomes.append((state.scope, outcome))
        self._settle(state)

    def _repair(self, state: TaskState, others: Sequence[Item] = ()) -> None:
        self._due.append(Work(WorkKind.REPAIR, keys.repair_of(state.scope), state, others))

    def _repair_items(self, fan: FanOut) -> None:
        for first, *others in fan.next_repairs(lambda item: self._record.was_started(keys.repair_of(item.scope))):
            self._repair(first, others)

    def _settle(self, state: TaskState) -> None:
        if isinstance(state, Item):
            self.unblocked += state.fan.settle(state)
            self._repair_items(state.fan)
        else:
            self.unblocked += self._graph.settle(state)
