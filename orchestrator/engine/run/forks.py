"""A fork: a new run that starts with another's plan, and with the steps of every task that a change leaves alone."""

import re
from collections.abc import Mapping
from dataclasses import replace

from planact.core.data.json import JsonObject
from planact.core.errors import ConfigError, ConflictError, NotFoundError, unknown
from planact.core.journal import keys
from planact.core.journal.rows import ForkRow, ResultRow
from planact.core.journal.steps import Kind, Step
from planact.engine.job import Job
from planact.engine.run.journal import History
from planact.engine.run.stored_run import StoredRun
from planact.engine.schedule.graph import Graph, Node
from planact.engine.schedule.scheduler import Scheduler
from planact.engine.work.earlier_work import origin_of
from planact.planner.patch import patched
from planact.planner.plan import Plan, record_of, shape_of
from planact.roles.tools.approvals import refused_calls
from planact.roles.tools.effects import effects_for_fork

_NOT_INHERITED = (Kind.HOLD, Kind.ATTEMPT)  # the source paid for these


def fork_of(source: StoredRun, task: str, changes: JsonObject) -> tuple[Job, list[Step]]:
    """The fork's job and first steps. `changes` may hold the task's new `instruction`, `arguments` or `result`."""
    scheduler, history = _as_far_as(source, task), source.history
    graph = scheduler.graph
    if source.record.status == "running":
        raise ConflictError(
            f"Run {source.record.id!r} is still running; wait for it, or cancel it, before you fork it."
        )
    if (node := graph.nodes.get(task)) is None:
        if (team := re.split("[.~]", task)[0]) in graph.nodes:
            raise ConfigError(f"Task {task!r} is part of a team's work: fork from {team!r}.")
        raise NotFoundError(f"Run {source.record.id!r}: {unknown('task', task, graph.nodes)}")
    edits = {name: value for name, value in changes.items() if name != "result"}
    if edits and node.parent:
        raise ConfigError(f"{task} is one item of a fan-out: give it a result, or change {node.parent.task.id!r}.")
    if "instruction" in edits and node.task.tool:
        raise ConfigError(f"Task {task!r} is a direct tool call: give it other arguments or a result.")
    if "result" in changes and node.task.for_each:
        raise ConfigError(f"Task {task!r} is a fan-out: give a result to one of its items, such as {task}[0].")

    if "result" in changes and (broken := next((other for other in graph.before(node) if other.error), None)):
        raise ConfigError(f"Task {task!r} waits for {broken.task.id!r}, which did not succeed: fork from that one.")

    affected = graph.descendants(node) | {task}
    rounds = scheduler.rounds if (node.parent or node).sees is not None and not scheduler.messages else []
    # The coordinator saw how the earlier rounds ended, so their failures stand too.
    seen = {scope for scope, _ in rounds[:-1]}
    kept = {
        name: entry
        for name, entry in graph.nodes.items()
        if name not in affected and (_stands(entry) or (entry.parent or entry).source in seen)
    }
    latest = source.scheduler.graph.versions
    versions = {name: kept[name].version if name in kept else version + 1 for name, version in latest.items()}
    scopes = {*history.with_teamwork(scope for entry in kept.values() for scope in (entry.scope, entry.kept) if scope)}
    scopes |= {keys.RECALL, *(scope for scope, _ in rounds)}
    steps: list[Step] = [
        Step(step.key, step.kind, _inherited(step))
        for step in history.steps
        if step.kind not in _NOT_INHERITED
        and (step.data["scope"] if Kind.ARTIFACT.matches(step) else step.scope) in scopes
    ]
    plan = patched(graph.plan(), [node.task.model_copy(update=edits)] if edits else [], ())
    _restate_rounds(plan, graph, steps, task if edits else None)
    if "result" in changes:
        try:
            if shape := shape_of(node.task):
                shape.parse(changes["result"])
        except ValueError as error:
            raise ConfigError(f"That result does not fit the output of task {task!r}: {error}.") from None
        outcome = ResultRow(status="succeeded", output=changes["result"])
        steps.append(Step(keys.result(keys.task(task, versions[task])), Kind.RESULT, outcome))
    # Last, so that its presence proves the copy whole.
    effects = [*effects_for_fork(history, source.record.id, scopes)]
    origins = {entry.id: origin_of(scheduler, history, entry) or entry.id for entry in plan.tasks}
    fork = ForkRow(source=source.record.id, task=task, effects=effects, refused=refused_calls(history), origins=origins)
    steps.append(Step(keys.FORK, Kind.FORK, fork))
    job = replace(
        source.job, goal=scheduler.goal, plan=None if rounds else plan, versions=versions, forked_from=source.record.id
    )
    return replace(job, redacted=history.redacted or job.redacted), steps


def _as_far_as(source: StoredRun, task: str) -> Scheduler:
    """The run up to the end of the round that started a task. What the coordinator did next rested on its result.

    A run that was sent messages is taken whole, as one plan, with the messages in its goal.
    """
    node = source.scheduler.graph.nodes.get(task)
    if node is None or (top := node.parent or node).sees is None or source.scheduler.messages:
        return source.scheduler
    rounds = [scope for scope, _ in source.scheduler.rounds]
    known = {*rounds[: rounds.index(top.source) + 1]}
    return Scheduler(source.job, History(s for s in source.history.steps if keys.task_of(s.key) or s.scope in known))


def _restate_rounds(plan: Plan, graph: Graph, steps: list[Step], edited: str | None) -> None:
    """Each round starts its tasks as they last stood, so that none of its repairs or revisions is needed."""
    own_rounds = (step for step in Kind.RESULT.among(steps) if not keys.task_of(step.key))
    ended = [step for step in own_rounds if "calls" in step.data and "denied" not in step.data]
    for step in ended:
        last, tasks = step is ended[-1], [task for task in plan.tasks if graph.nodes[task.id].source == step.scope]
        own = plan.model_copy(update={"tasks": tasks, "answer": plan.answer if last else None})
        step.data = {**step.data, "plan": record_of(own), "remove": []}
        if edited and last:
            step.data["edited"] = [*step.data.get("edited", ()), edited]


def _stands(node: Node) -> bool:
    """An item's failure stands if its fan-out tolerated it, since what followed was built on that."""
    return node.status == "succeeded" or (node.status == "failed" and bool(node.parent and _stands(node.parent)))


def _inherited(step: Step) -> Mapping[str, object]:
    if Kind.RESULT.matches(step) and step.data["status"] == "failed" and not keys.parse(step.key).team:
        return {**step.data, "final": True}  # its repairs are over
    if step.kind is not Kind.MODEL:
        return step.data
    return {name: value for name, value in step.data.items() if name != "hold"} | {"inherited": True}
