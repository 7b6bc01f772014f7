"""A fork: a new run that starts with another's plan, and with the steps of every task that a change leaves alone."""

from collections.abc import Mapping
from dataclasses import replace

from planact.core.data.json import JsonObject
from planact.core.errors import ConfigError, ConflictError, NotFoundError, unknown
from planact.core.journal import keys
from planact.core.journal.rows import ForkRow, ResultRow
from planact.core.journal.steps import Kind, Step
from planact.engine.job import Job
from planact.engine.run.stored_run import StoredRun
from planact.engine.schedule.graph import Node
from planact.planner.plan import shape_of
from planact.roles.tools.effects import effects_of

_NOT_INHERITED = (Kind.HOLD, Kind.ATTEMPT)  # the source paid for these


def fork_of(source: StoredRun, task: str, changes: JsonObject) -> tuple[Job, list[Step]]:
    """The fork's job and first steps. `changes` may hold the task's new `instruction`, `arguments` or `result`."""
    graph, history = source.scheduler.graph, source.history
    if source.record.status == "running":
        raise ConflictError(
            f"Run {source.record.id!r} is still running; wait for it, or cancel it, before you fork it."
        )
    if (node := graph.nodes.get(task)) is None:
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
    kept = {name: entry for name, entry in graph.nodes.items() if name not in affected and _stands(entry)}
    versions = {name: version + (name not in kept) for name, version in graph.versions.items()}
    scopes = {scope for entry in kept.values() for scope in (entry.scope, entry.kept)} | {keys.RECALL}
    steps: list[Step] = [
        Step(step.key, step.kind, _inherited(step))
        for step in history.steps
        if step.kind not in _NOT_INHERITED
        and (step.data["scope"] if Kind.ARTIFACT.matches(step) else step.scope) in scopes
    ]
    if "result" in changes:
        try:
            if shape := shape_of(node.task):
                shape.parse(changes["result"])
        except ValueError as error:
            raise ConfigError(f"That result does not fit the output of task {task!r}: {error}.") from None
        outcome = ResultRow(status="succeeded", output=changes["result"])
        steps.append(Step(keys.result(keys.task(task, versions[task])), Kind.RESULT, outcome))
    # Last, so that its presence proves the copy whole.
    effects = effects_of(history, {step.scope for step in history.of_kind(Kind.CALL)})
    steps.append(Step(keys.FORK, Kind.FORK, ForkRow(source=source.record.id, task=task, effects=effects)))

    plan = graph.plan()
    tasks = [entry.model_copy(update=edits) if entry.id == task else entry for entry in plan.tasks]
    plan = plan.model_copy(update={"tasks": tasks})
    return replace(source.job, plan=plan, versions=versions, forked_from=source.record.id), steps


def _stands(node: Node) -> bool:
    """An item's failure stands if its fan-out tolerated it, since what followed was built on that."""
    return node.status == "succeeded" or (node.status == "failed" and bool(node.parent and _stands(node.parent)))


def _inherited(step: Step) -> Mapping[str, object]:
    if Kind.RESULT.matches(step) and step.data["status"] == "failed":
        return {**step.data, "final": True}  # its repairs are over
    if step.kind is not Kind.MODEL:
        return step.data
    return {name: value for name, value in step.data.items() if name != "hold"} | {"inherited": True}
