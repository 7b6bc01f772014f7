"""A fork: a new run that starts with another's plan, and with the steps of every task that a change leaves alone."""

import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import islice

from planact.core.data.json import JsonObject
from planact.core.errors import ConfigError, ConflictError, NotFoundError, unknown
from planact.core.journal import keys
from planact.core.journal.outcomes import Done, NotDone, done, failed
from planact.core.journal.rows import ForkRow
from planact.core.journal.steps import Kind, Step
from planact.engine.job import Job
from planact.engine.run.journal import History
from planact.engine.run.stored_run import StoredRun
from planact.engine.schedule.scheduler import Scheduler
from planact.planner.change import PlanChange
from planact.planner.graph import Graph
from planact.planner.nodes import Item, Node, TaskState
from planact.planner.outside.exposure import Exposure
from planact.planner.plan import Plan, Task, TaskKind, kind_of, record_of, shape_of
from planact.planner.tasks.earlier_work import origin_of
from planact.planner.team import Roster
from planact.roles.tools.approvals import refused_calls
from planact.roles.tools.effects import effects_for_fork
from planact.roles.tools.marks import JournalMarks

_NOT_INHERITED = (Kind.HOLD, Kind.ATTEMPT)  # the source paid for these


def fork_of(source: StoredRun, task: str, changes: JsonObject) -> tuple[Job, list[Step]]:
    """The fork's job and first steps. `changes` may hold the task's new `instruction`, `arguments` or `result`."""
    if source.record.status == "running":
        raise ConflictError(
            f"Run {source.record.id!r} is still running; wait for it, or cancel it, before you fork it."
        )
    history, journal = _as_far_as(source, task).history, source.history
    graph = history.graph
    target = _target(source, graph, task)
    edited = _edited(graph, target, changes)
    rounds = [scope for scope, _ in history.rounds] if target.top.origin.is_round and not history.messages else []

    # The coordinator saw how the earlier rounds ended, so their failures stand too.
    affected, seen = graph.affected_by(target), set(rounds[:-1])
    kept = [
        each for each in graph.with_items() if each not in affected and (_stands(each) or each.top.origin.scope in seen)
    ]
    versions = {name: version + 1 for name, version in source.scheduler.graph.versions.latest().items()}
    versions |= {each.id: each.version for each in kept}
    scopes = {each.scope for each in kept} | {each.kept for each in kept if isinstance(each, Item) and each.kept}
    scopes = {*journal.with_teamwork(scopes), keys.RECALL, *rounds}
    steps: list[Step] = [
        Step(step.key, step.kind, _inherited(step))
        for step in journal.steps
        if step.kind not in _NOT_INHERITED
        and (step.data["scope"] if Kind.ARTIFACT.matches(step) else step.scope) in scopes
    ]
    # The packs and waves of a map step are not inherited, so an item that one of them settled gets a result of its own.
    steps += [
        Step(keys.result(each.scope), Kind.RESULT, _as_result(each))
        for each in kept
        if isinstance(each, Item) and each.settled_by and not journal.get(keys.result(each.scope))
    ]
    steps += [
        Step(keys.result(keys.wave(each.scope, keys.CHECK)), Kind.RESULT, each.fan.checked)
        for each in kept
        if isinstance(each, Node) and each.fan and each.fan.checked
    ]

    plan = graph.plan()
    if edited:
        plan = PlanChange(tasks=[edited], answer=plan.answer).applied_to(plan)
    _restate_rounds(plan, graph, steps, task if edited else None)
    if "result" in changes:
        steps.append(Step(keys.result(keys.task(task, versions[task])), Kind.RESULT, done(changes["result"])))

    # This row comes last, so that its presence proves the copy whole.
    fork = ForkRow(
        source=source.record.id,
        task=task,
        effects=list(effects_for_fork(journal, source.record.id, scopes)),
        refused=refused_calls(journal),
        origins={entry.id: origin_of(history, journal, entry) or entry.id for entry in plan.tasks},
    )
    marks = JournalMarks(journal)
    behind_writes = (marks.read_in(keys.scope_of(effect["call"])) for effect in fork["effects"])
    if read := Exposure(history, journal, marks, Roster({}, {})).of_authors().union(marks.inherited, *behind_writes):
        fork["read"] = sorted(read)
    steps.append(Step(keys.FORK, Kind.FORK, fork))
    job = replace(
        source.job, goal=history.goal, plan=None if rounds else plan, versions=versions, forked_from=source.record.id
    )
    return replace(job, redacted=journal.redacted or job.redacted), steps


def _target(source: StoredRun, graph: Graph, task: str) -> TaskState:
    if found := graph.find(task):
        return found
    if (team := re.split("[.~]", task)[0]) != task and graph.find(team):
        raise ConfigError(f"Task {task!r} is part of a team's work: fork from {team!r}.")
    known = [each.id for each in islice(graph.with_items(), 10_000)]
    raise NotFoundError(f"Run {source.record.id!r}: {unknown('task', task, known)}")


def _edited(graph: Graph, target: TaskState, changes: JsonObject) -> Task | None:
    """The task as the fork is to run it, if that differs. Raises ConfigError for a change that cannot be made."""
    task, name = target.task, target.id
    edits = {field: value for field, value in changes.items() if field != "result"}
    if edits and target.parent:
        raise ConfigError(f"{name} is one item of a fan-out: give it a result, or change {target.parent.id!r}.")
    if "instruction" in edits and kind_of(task) is TaskKind.CALL:
        raise ConfigError(f"Task {name!r} is a direct tool call: give it other arguments or a result.")
    if "instruction" in edits and kind_of(task) is TaskKind.SQL:  # its query is what it is told to do
        edits["sql"] = edits.pop("instruction")
    if "result" in changes:
        if task.for_each:
            raise ConfigError(f"Task {name!r} is a fan-out: give a result to one of its items, such as {name}[0].")
        if broken := next((other for other in graph.before(target) if other.error), None):
            raise ConfigError(f"Task {name!r} waits for {broken.id!r}, which did not succeed: fork from that one.")
        try:
            if shape := shape_of(task):
                shape.parse(changes["result"])
        except ValueError as error:
            raise ConfigError(f"That result does not fit the output of task {name!r}: {error}.") from None
    return task.model_copy(update=edits) if edits else None


def _as_far_as(source: StoredRun, task: str) -> Scheduler:
    """The run up to the end of the round that started a task. What the coordinator did next rested on its result.

    A run that was sent messages is taken whole, as one plan, with the messages in its goal.
    """
    history = source.scheduler.history
    if not (found := history.graph.find(task)) or not found.top.origin.is_round or history.messages:
        return source.scheduler
    rounds = [scope for scope, _ in history.rounds]
    known = {*rounds[: rounds.index(found.top.origin.scope) + 1]}
    return Scheduler(source.job, History(s for s in source.history.steps if keys.task_of(s.key) or s.scope in known))


def _restate_rounds(plan: Plan, graph: Graph, steps: list[Step], edited: str | None) -> None:
    """Each round starts its tasks as they last stood, so that none of its repairs or revisions is needed."""
    own_results = (step for step in steps if step.kind is Kind.RESULT and not keys.task_of(step.key))
    rounds = [step for step in own_results if step.data["type"] == "change" and "denied" not in step.data]
    for step in rounds:
        is_last = step is rounds[-1]
        tasks = [task for task in plan.tasks if graph.nodes[task.id].origin.scope == step.scope]
        change = PlanChange(
            tasks=tasks, answer=plan.answer if is_last else None, intent=plan.intent, assumptions=plan.assumptions
        )
        step.data = {**step.data, "change": record_of(change)}
        if edited and is_last:
            step.data["edited"] = [*step.data.get("edited", ()), edited]


def _as_result(item: Item) -> Done | NotDone:
    return done(item.output) if item.status == "succeeded" else failed(item.error or "") | {"final": True}


def _stands(node: TaskState) -> bool:
    """An item's failure stands if its fan-out tolerated it, since what followed was built on that."""
    return node.status == "succeeded" or (node.status == "failed" and bool(node.parent and _stands(node.parent)))


def _inherited(step: Step) -> Mapping[str, object]:
    if Kind.RESULT.matches(step) and step.data["status"] == "failed" and not keys.parse(step.key).team:
        return {**step.data, "final": True}  # its repairs are over
    if step.kind is not Kind.MODEL:
        return step.data
    return {name: value for name, value in step.data.items() if name != "hold"} | {"inherited": True}
