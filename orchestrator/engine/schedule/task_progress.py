"""How each task of a graph gets from unblocked to settled: skipped, fanned out, run, or repaired.

What the journal says was done or skipped stands, whatever these rules would make of it.
"""

from collections import deque
from collections.abc import Sequence
from copy import deepcopy
from typing import Literal

from planact.core.data.json import Json
from planact.core.journal import keys
from planact.core.journal.keys import WorkKind
from planact.core.journal.outcomes import Checked, Done, NotDone, Packed, Record, Repaired, Sampled, Wave, done, failed
from planact.engine.schedule.due_work import Unrecorded, Work
from planact.planner import references
from planact.planner.change import PlanChange
from planact.planner.conditions import condition_holds, follows_only_skips
from planact.planner.fan_out.fan_out import expand
from planact.planner.fan_out.waves import Waves
from planact.planner.history import PlanHistory
from planact.planner.map_step.pack_size import FEWEST_ITEMS
from planact.planner.nodes import FanOut, Item, Node, Retries, TaskState
from planact.planner.plan import TaskKind, kind_of
from planact.reflection.rows.findings import remarks_on


class TaskProgress:
    def __init__(self, history: PlanHistory, record: Record, due: deque[Work], unrecorded: Unrecorded) -> None:
        """It adds to `due` and `unrecorded`, which are the scheduler's."""
        self._history, self._brief, self._graph = history, history.brief, history.graph
        self._record, self._due, self._unrecorded = record, due, unrecorded
        self.unblocked: deque[TaskState] = deque()

    def enter(self, nodes: list[Node]) -> None:
        self.unblocked += [node for node in nodes if not node.blockers]

    def consider(self, state: TaskState) -> None:
        self._consider(state)
        if isinstance(state, Item) and (waves := state.fan.waves) and state.repaired_task is None:
            waves.unseen -= 1
            if not waves.unseen:
                self._next_wave(state.fan)

    def _consider(self, state: TaskState) -> None:
        """All that the task waits for has ended: run it, skip it, fan it out, or gather its items."""
        if isinstance(state, Node) and state.fan and state.items is not None:
            if self._needs_check(state, state.fan):
                self._due.append(Work(WorkKind.WAVE, keys.wave(state.scope, keys.CHECK), state))
                return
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
        self._end(state, outcome, self._record.held_output(state.scope))
        if isinstance(state, Item) and state.fan.waves:
            self._next_wave(state.fan)

    def wave_decided(self, node: Node, scope: str, wave: Wave) -> None:
        assert node.fan and node.fan.waves
        known, alone, packs = node.fan.waves.add(wave, node.scope)
        node.fan.at_work = alone
        self._due += [Work(WorkKind.PACK, pack.scope, node, pack.items) for pack in packs]
        for item in alone:
            self._make_due(item)
        for item, output in known:
            self._imply(item, done(output) | {"reused": True}, scope)
        self._next_wave(node.fan)

    def sampled(self, node: Node, scope: str, outcome: Sampled) -> None:
        fan = node.fan
        assert fan and fan.waves
        fan.sampled, answers = outcome, dict(outcome["answers"])
        if "instruction" in outcome:
            fan.reword(outcome["instruction"])
        if "denied" in outcome:
            stopped = failed(f"A person stopped it after its sample. {outcome['denied']}".strip()) | {"final": True}
            for item in fan.waves.sample_ended([item.index for item in fan.waves.unasked()]):
                self._imply(item, stopped, scope)
            return
        for item in fan.waves.sample_ended(answers):
            self._imply(item, done(answers[item.index]), scope)
        self._next_wave(fan)

    def checked(self, node: Node, outcome: Checked) -> None:
        assert node.fan and node.items
        node.fan.checked = outcome
        for index, output in outcome["revised"]:
            node.items[index].output = output
        node.notes = remarks_on(node)
        self.unblocked.append(node)

    def pack_ended(self, scope: str, items: Sequence[Item], outcome: Packed) -> None:
        fan = items[0].fan
        assert fan.waves
        for item, output in fan.waves.pack_ended(items, dict(outcome["answers"])):
            self._imply(item, done(output), scope)
        self._next_wave(fan)

    def _next_wave(self, fan: FanOut) -> None:
        if fan.waves and (number := fan.waves.begin_next()):
            scope = keys.wave(fan.node.scope, keys.SAMPLE if fan.needs_sample else number)
            self._due.append(Work(WorkKind.WAVE, scope, fan.node))

    def _needs_check(self, node: Node, fan: FanOut) -> bool:
        """A map step that an earlier release ended stays as it ended."""
        if fan.checked or kind_of(node.task) is not TaskKind.MAP:
            return False
        is_open = self._record.outcome(node.scope) is None or self._record.was_due(keys.wave(node.scope, keys.CHECK))
        return is_open and any(item.status == "succeeded" for item in fan.items or ())

    def _imply(self, item: Item, outcome: Done | NotDone, settled_by: str) -> None:
        item.settled_by = settled_by
        self._unrecorded.implied.append((item, item.version, outcome))
        self._end(item, outcome)

    def _end(self, state: TaskState, outcome: Done | NotDone, held: Json = None) -> None:
        if outcome["status"] == "restarted":
            self.unblocked += self._graph.retry(state, state.task)
            return
        state.status = outcome["status"]
        state.held = held or outcome.get("output")
        if outcome["type"] == "done":
            state.gap, state.types, state.notes = outcome.get("gap"), outcome.get("types"), outcome.get("notes", ())
            state.reused = outcome.get("reused", False)
        else:
            state.error = outcome.get("error")
        if isinstance(state, Item) and state.fan.waves:
            for twin in state.fan.waves.item_ended(state):
                same = outcome | {"reused": True} if outcome["type"] == "done" else outcome
                self._imply(twin, deepcopy(same), state.scope)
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
            if isinstance(state, Item) and (waves := self._waves_for(state)):
                waves.hold(state)
            else:
                self._make_due(state)
        if state.task.when:
            self._unrecorded.begun.append((state.scope, 0))

    def _waves_for(self, item: Item) -> Waves[Item] | None:
        """A repaired item is asked for alone. So is one that has begun without any wave, as in a fork."""
        if (waves := item.fan.waves) is None or item.repaired_task:
            return None
        return waves if waves.have_begun or not self._record.was_due(item.scope) else None

    def _make_due(self, state: TaskState) -> None:
        self._history.note_due(scope := state.scope)
        self._due.append(Work(WorkKind.TASK, scope, state))

    def _fan_out(self, node: Node, fan: FanOut) -> None:
        if fan.upstream and self._record.was_skipped(node.scope):
            self._derive(node, "skipped", error=f"Blocked: task {fan.upstream.id!r} failed.")
            return
        self.unblocked += expand(fan, self._graph, self._brief.limits.fan_out, self._record.begun(node.scope))
        items = fan.items or []
        # A small stage does without waves, since they would hold each item until all of the earlier stage had ended.
        keeps_flowing = (
            fan.flows and len(items) < FEWEST_ITEMS and (node.task.pack or 1) == 1 and not self._brief.batch_api
        )
        asked = self._brief.sample
        fan.sample_size = node.task.sample or (asked if asked and len(items) > asked else None)
        if kind_of(node.task) is TaskKind.MAP and (fan.needs_sample or not keeps_flowing):
            fan.waves = Waves(items, have_begun=self._record.was_started(keys.wave(node.scope, 1)))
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
