"""What a run comes to, as a view of its journal."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Generic

from typing_extensions import TypeVar

from planact.core.data.files import File, by_name, files_in
from planact.core.data.json import Json, JsonObject, jsonable
from planact.core.data.schema import Shape
from planact.core.journal import keys
from planact.core.journal.rows import RequestKind, RequestRow
from planact.core.journal.status import Status as Status
from planact.core.journal.steps import Kind, Step
from planact.core.llm.messages import Usage
from planact.core.llm.serialization import usage_record
from planact.core.workspace import files_made
from planact.engine.run.batches import batch_ids
from planact.engine.run.journal import History
from planact.engine.schedule.scheduler import Scheduler
from planact.engine.work.budget_ledger import charges
from planact.planner.nodes import TaskState
from planact.planner.plan import Plan, record_of, shape_of
from planact.planner.team import Roster
from planact.reflection.ending import Ending
from planact.roles.human_requests import is_open

_WITHDRAWN = "Withdrawn when the user sent a message."

Output = TypeVar("Output", default=Any, covariant=True)


class TaskStatus(StrEnum):
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    SKIPPED = "skipped"
    CANCELLED = "cancelled"
    PENDING = "pending"
    RUNNING = "running"
    WAITING = "waiting"


@dataclass(frozen=True, kw_only=True)
class Request:
    """Something that a person must decide."""

    id: str
    kind: RequestKind
    message: str
    task: str | None = None
    tool: str | None = None
    arguments: JsonObject | None = None
    """The call's arguments, or the plan under review."""
    batch: str | None = None
    """If other items of its fan-out wait too: an id by which they can all be approved or denied together."""


@dataclass(frozen=True, kw_only=True)
class TaskResult:
    status: TaskStatus
    output: Any = None
    """For a failed task, the work so far."""
    error: str | None = None
    usage: Usage = field(default_factory=Usage)


@dataclass(frozen=True, kw_only=True)
class Result(Generic[Output]):
    run_id: str
    status: Status
    output: Output
    """A typed answer is None unless the run got as far as one, so look at `status` first."""
    reason: str
    plan: Plan | None = field(repr=False)
    """As it stood at the end, with repairs and revisions."""
    tasks: dict[str, TaskResult] = field(repr=False)
    usage: Usage
    pending: list[Request]
    revisions: int
    artifacts: dict[str, Json] = field(repr=False)
    """The newest version of what the tasks wrote to the workspace."""
    usage_by_role: dict[str, Usage] = field(repr=False)
    usage_by_model: dict[str, Usage] = field(repr=False)
    files: dict[str, File] = field(default_factory=dict, repr=False)
    """What the tasks returned or wrote, by name."""


def result_record(result: Result) -> JsonObject:
    """The result as JSON, for programs."""
    record: JsonObject = jsonable(
        vars(result)
        | {
            "plan": result.plan and record_of(result.plan),
            "usage": usage_record(result.usage),
            "tasks": {name: vars(task) | {"usage": usage_record(task.usage)} for name, task in result.tasks.items()},
            "usage_by_role": {name: usage_record(entry) for name, entry in result.usage_by_role.items()},
            "usage_by_model": {name: usage_record(entry) for name, entry in result.usage_by_model.items()},
        }
    )
    return record


def open_requests(history: History, scheduler: Scheduler) -> list[Step[RequestRow]]:
    """Those that still matter, in work that is still due."""
    requests = [
        step for step in history.of_kind(Kind.REQUEST) if step.scope in scheduler.open_work and is_open(history, step)
    ]
    return sorted(requests, key=lambda step: keys.in_order(step.key))


def result_of(
    run_id: str, history: History, scheduler: Scheduler, ending: Ending, roster: Roster, output: Shape | None
) -> Result:
    graph, status = scheduler.graph, Status(ending.status)
    asked = open_requests(history, scheduler)
    batches = batch_ids(history, asked)
    pending = [_request(step, batches.get(step.key)) for step in asked]
    by_task, by_role, by_model = (defaultdict[Any, Usage](Usage) for _ in range(3))
    for step in charges(history):
        usage = Usage(**step.data["usage"])
        by_task[keys.task_of(step.key)] += usage
        by_role[step.data["role"]] += usage
        by_model[step.data["model"]] += usage
    waiting = {keys.task_of(key) for step in asked for key in (step.key, *keys.teams_around(step.key))}
    nothing = Usage()
    ended_items = [item for node in graph.withdrawn.values() for item in node.items or () if item.status != "pending"]
    tasks = {
        node.name: TaskResult(
            status=_status_of(node, status, node.name in waiting, bool(history.within(node.scope))),
            output=_typed_output(node, roster.inside(node.place.teams)),
            error=node.error,
            usage=by_task.get(node.name, nothing),
        )
        for node in (*graph.at_any_depth(), *ended_items)
    }
    tasks |= {
        name: TaskResult(status=TaskStatus.CANCELLED, error=_WITHDRAWN, usage=by_task.get(name, nothing))
        for name in graph.withdrawn
        if name not in tasks
    }
    answer = _typed(dict(ending.output) if isinstance(ending.output, dict) else ending.output, output)
    if output is None and status in (Status.SUCCEEDED, Status.PARTIAL):
        answer = _in_own_types(answer, scheduler, tasks)
    writes = sorted(history.of_kind(Kind.ARTIFACT), key=lambda step: (step.data["name"], step.data["version"]))
    return Result(
        run_id=run_id,
        status=status,
        output=answer,
        reason=ending.reason,
        plan=graph.plan() if graph.nodes else None,
        tasks=tasks,
        usage=sum(by_model.values(), nothing),
        pending=pending,
        revisions=max(len(scheduler.history.versions) - 1, 0),
        artifacts={s.data["name"]: s.data["content"] for s in writes if not scheduler.is_retired(s.data["scope"])},
        usage_by_role=dict(sorted(by_role.items())),
        usage_by_model=dict(sorted(by_model.items())),
        files=_handed_back(scheduler, ending) | files_of(history, scheduler),
    )


def files_of(history: History, scheduler: Scheduler) -> dict[str, File]:
    """Without their bytes."""
    nodes = list(scheduler.graph.at_any_depth()) if history.with_files else []
    return by_name(files_made(history, [node.scope for node in nodes]))


def _handed_back(scheduler: Scheduler, ending: Ending) -> dict[str, File]:
    """The user's own files that the answer or an agent's result refers to."""
    if not (given := set(scheduler.job.files.values())):
        return {}
    outputs = [ending.output, *(node.output for node in scheduler.graph.with_items() if not node.task.tool)]
    return {file.name: file for file in files_in(outputs) if file in given}


def _request(step: Step[RequestRow], batch: str | None) -> Request:
    row = step.data
    return Request(
        id=row["id"],
        kind=row["kind"],
        message=row["message"],
        task=keys.task_of(step.key),
        tool=row.get("tool"),
        arguments=row.get("arguments"),
        batch=batch,
    )


def _in_own_types(answer: Json, scheduler: Scheduler, tasks: dict[str, TaskResult]) -> Any:
    """An answer that is simply what tasks gave has the Python types that they have."""
    graph, verdict = scheduler.graph, scheduler.plan.verdict
    if verdict.plans_answer and verdict.plans_answer["type"] == "done":
        named = [node for node in graph.nodes.values() if graph.adopted.answer == f"${{{node.task.id}}}"]
        return tasks[named[0].task.id].output if named and named[0].output == answer else answer
    if not verdict.last_tasks_answer or not answer:
        return answer
    last = {node.task.id: tasks[node.task.id].output for node in graph.last(among_succeeded=True)}
    if isinstance(answer, dict) and answer.keys() == last.keys():
        return last
    return next(iter(last.values())) if len(last) == 1 else answer


def _status_of(node: TaskState, run: Status, waiting: bool, started: bool) -> TaskStatus:
    if node.status != "pending":
        return TaskStatus(node.status)
    if run is Status.CANCELLED:
        return TaskStatus.CANCELLED
    if waiting:
        return TaskStatus.WAITING
    return TaskStatus.RUNNING if run is Status.RUNNING and (started or node.items) else TaskStatus.PENDING


def _typed_output(node: TaskState, roster: Roster) -> Any:
    task = node.task
    if node.items is not None and node.status != "pending":
        return [_typed_output(child, roster) if child.status == "succeeded" else None for child in node.items]
    if node.status != "succeeded":
        return node.output
    if task.output is None and task.tool:
        with suppress(LookupError):
            return roster.tool_for(task).parameters.restore(node.output)
    specialist = roster.specialists.get(task.role or "")
    return _typed(node.output, shape_of(task) or (specialist.shape if specialist and not task.tool else None))


def _typed(value: Json, shape: Shape | None) -> Any:
    return shape.restore(value) if shape else value
