"""What a run comes to, as a view of its journal."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cache, partial
from itertools import chain
from typing import Any, Generic

from typing_extensions import TypeVar

from planact.core.data.deferred import Deferred, deferred_size, loaded
from planact.core.data.files import File, by_name, files_in
from planact.core.data.json import Json, JsonObject, jsonable
from planact.core.data.schema import Shape
from planact.core.errors import NotFoundError, expect
from planact.core.journal import keys
from planact.core.journal.rows import RequestKind, RequestRow
from planact.core.journal.status import Status as Status
from planact.core.journal.steps import Kind, Step
from planact.core.llm.messages import Usage
from planact.core.llm.serialization import usage_record
from planact.core.tables.table import Table
from planact.core.workspace import files_made
from planact.engine.run.batches import batch_ids
from planact.engine.run.final_plan import final_plan
from planact.engine.run.journal import History
from planact.engine.run.result_tables import ResultTables
from planact.engine.run.writes import Effect, effects_made
from planact.engine.schedule.scheduler import Scheduler
from planact.engine.work.budget_ledger import charges
from planact.planner.graph import Graph
from planact.planner.nodes import TaskState
from planact.planner.plan import Plan, record_of, shape_of
from planact.planner.team import Roster
from planact.reflection.doubts import Doubt
from planact.reflection.ending import Ending
from planact.reflection.rows.agreement import Agreement
from planact.reflection.rows.findings import agreement_of, doubts_in
from planact.roles.human_requests import is_open

_MANY_TASKS = 20_000
_NOTES = 3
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
    """If other calls of its fan-out or its reply wait too: an id by which all can be approved or denied together."""
    read: list[str] = field(default_factory=list)
    """The sources of the outside text that came before it: names of tools, `input:NAME` and `file:NAME`."""
    quoted: list[str] = field(default_factory=list)
    """The names of the arguments whose values stand in outside text."""
    can_allow: bool = False
    """Whether that text is the only reason to ask, so that `approve(…, always=True)` may be used."""


@dataclass(frozen=True, kw_only=True)
class TaskResult:
    status: TaskStatus
    output: Any = None
    """For a failed task, the work so far."""
    error: str | None = None
    usage: Usage = field(default_factory=Usage)
    reused: int = 0
    """Of a map step: how many of its answers came from earlier runs or from identical items, and so cost nothing."""
    agreement: Agreement | None = None
    """Of a map step that was audited: how often a stronger model gave the same rows."""

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"output": self.output}


@dataclass(frozen=True, kw_only=True)
class Result(Generic[Output]):
    run_id: str
    status: Status
    output: Output
    """A typed answer is None unless the run got as far as one, so look at `status` first."""
    reason: str
    plan: Plan | None = field(repr=False)
    """As it stood at the end, with repairs and revisions, and without the coordinator's tries that failed."""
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
    doubts: list[Doubt] = field(default_factory=list)
    """What the checks could not back."""
    effects: list[Effect] = field(default_factory=list, repr=False)
    """The writes that were made."""
    reused: int = 0
    """How many answers of its map steps came from earlier runs or from identical items."""
    _tables: ResultTables | None = field(default=None, repr=False, compare=False)

    def table(self, task: str | None = None) -> Table:
        """The answer as a table, or the result of the task that is named.

        A fan-out's has each item's columns, then its result's, and then `error`, also if the run has not ended well.
        """
        expect("Result.table", task, str | None, "a task's id")
        if self._tables is None:
            raise NotFoundError("This result is a copy, without its tables: get it again with orchestrator.result(…).")
        return self._tables.table(task, self.files.values())

    def __getstate__(self) -> dict[str, Any]:
        """A copy, as for another process, has its values and nothing that reads them."""
        return vars(self) | {"output": self.output, "tasks": dict(self.tasks), "_tables": None}


def _read_when_asked(kind: type) -> None:
    """Let a class's `output` be a Deferred, which is read each time that it is asked for."""
    kind.output = property(  # type: ignore[attr-defined]
        lambda result: loaded(vars(result)["output"]), lambda result, output: vars(result).update(output=output)
    )


_read_when_asked(TaskResult)
_read_when_asked(Result)


class _ManyTasks(Mapping[str, TaskResult]):
    """The results of a run with very many items. Each is made when it is asked for."""

    def __init__(self, graph: Graph, others: dict[str, TaskResult], make: Callable[[TaskState], TaskResult]) -> None:
        self._graph, self._others, self._make = graph, others, make

    def __getitem__(self, name: str) -> TaskResult:
        state = None if name in self._others else self._graph.find(name)
        return self._make(state) if state else self._others[name]

    def __iter__(self) -> Iterator[str]:
        yield from (state.name for state in self._graph.with_items())
        yield from self._others

    def __len__(self) -> int:
        return self._graph.size + len(self._others)

    def mapped(self, change: Callable[[TaskResult], TaskResult]) -> "_ManyTasks":
        others = {name: change(task) for name, task in self._others.items()}
        return _ManyTasks(self._graph, others, lambda state: change(self._make(state)))


def with_outputs(tasks: Mapping[str, TaskResult], change: Callable[[Any], Any]) -> Any:
    """The same results, with each output changed. One that is kept out of memory stays so."""

    def changed(task: TaskResult) -> TaskResult:
        held = vars(task)["output"]
        size = deferred_size(held)
        return replace(task, output=Deferred(lambda: change(held.load()), size) if size else change(held))

    if isinstance(tasks, _ManyTasks):
        return tasks.mapped(changed)
    return {name: changed(task) for name, task in tasks.items()}


def outputs_in_memory(tasks: Mapping[str, TaskResult]) -> list[Any]:
    held = () if isinstance(tasks, _ManyTasks) else (vars(task)["output"] for task in tasks.values())
    return [output for output in held if not deferred_size(output)]


def result_record(result: Result) -> JsonObject:
    """The result as JSON, for programs."""
    record: JsonObject = jsonable(
        {name: value for name, value in vars(result).items() if not name.startswith("_")}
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
    requests = [step for step in history.of_kind(Kind.REQUEST) if still_waits(history, scheduler, step)]
    return sorted(requests, key=lambda step: keys.in_order(step.key))


def still_waits(history: History, scheduler: Scheduler, request: Step[RequestRow]) -> bool:
    """A later write of the coordinator's reply is asked about before it is due."""
    if request.scope in scheduler.open_work:
        return is_open(history, request)
    if "reply" not in request.data or any(team not in scheduler.open_work for team in keys.teams_around(request.key)):
        return False
    task = scheduler.owner_of(request.scope).graph.find(keys.parse(request.key).own_name)
    return task is not None and (task.scope, task.status) == (request.scope, "pending") and is_open(history, request)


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
    pending_states = (state for state in graph.at_any_depth() if state.status == "pending")
    started = {state.name for state in pending_states if history.within(state.scope)}

    def result_of_task(node: TaskState) -> TaskResult:
        output = partial(_typed_output, node, roster.inside(node.place.teams))
        size = deferred_size(node.held) or len(node.items or ()) * is_wide
        return TaskResult(
            status=_status_of(node, status, node.name in waiting, node.name in started),
            output=Deferred(output if deferred_size(node.held) else cache(output), size) if size else output(),
            error=node.error,
            usage=by_task.get(node.name, nothing),
            reused=sum(each.reused for each in node.items or (node,)),
            agreement=agreement_of(node),
        )

    is_wide = graph.size > _MANY_TASKS
    states = (state for state in graph.at_any_depth() if not is_wide or state.place != graph.place)
    made = {state.name: result_of_task(state) for state in (*states, *ended_items)}
    for name in graph.withdrawn:
        made.setdefault(
            name, TaskResult(status=TaskStatus.CANCELLED, error=_WITHDRAWN, usage=by_task.get(name, nothing))
        )
    if is_wide:
        own = {node.name: result_of_task(node) for node in graph.nodes.values()}
        tasks: Any = _ManyTasks(graph, made, lambda state: own.get(state.name) or result_of_task(state))
    else:
        tasks = made
    answer = _typed(dict(ending.output) if isinstance(ending.output, dict) else ending.output, output)
    if output is None and status in (Status.SUCCEEDED, Status.PARTIAL):
        answer = _in_own_types(answer, scheduler, tasks)
    writes = sorted(history.of_kind(Kind.ARTIFACT), key=lambda step: (step.data["name"], step.data["version"]))
    return Result(
        run_id=run_id,
        status=status,
        output=answer,
        reason=_with_notes(ending.reason, graph),
        plan=final_plan(graph) if graph.nodes else None,
        tasks=tasks,
        usage=sum(by_model.values(), nothing),
        pending=pending,
        revisions=max(len(scheduler.history.versions) - 1, 0),
        artifacts={s.data["name"]: s.data["content"] for s in writes if not scheduler.is_retired(s.data["scope"])},
        usage_by_role=dict(sorted(by_role.items())),
        usage_by_model=dict(sorted(by_model.items())),
        doubts=[*ending.doubts, *doubts_in(graph)],
        effects=effects_made(history),
        files=_handed_back(scheduler, ending) | files_of(history, scheduler),
        reused=sum(state.reused for state in graph.at_any_depth()),
        _tables=ResultTables(graph, ending.output, scheduler.job.output, _is_by_reference(scheduler)),
    )


def _is_by_reference(scheduler: Scheduler) -> bool:
    verdict = scheduler.plan.verdict
    return verdict.last_tasks_answer or bool(verdict.plans_answer and verdict.plans_answer["type"] == "done")


def _with_notes(reason: str, graph: Graph) -> str:
    """What a query noticed bears on the figures, so it is said even of a run that succeeded."""
    notes = [f"In task {node.id!r}, {note.rstrip('.')}." for node in graph.nodes.values() for note in node.notes]
    more = [f"The queries have {len(notes) - _NOTES:,} more such notes."] if len(notes) > _NOTES else []
    return " ".join([reason, *notes[:_NOTES], *more])


def files_of(history: History, scheduler: Scheduler) -> dict[str, File]:
    """Without their bytes."""
    nodes = list(scheduler.graph.at_any_depth()) if history.with_files else []
    return by_name(files_made(history, [node.scope for node in nodes]))


def _handed_back(scheduler: Scheduler, ending: Ending) -> dict[str, File]:
    """The user's own files that the answer or an agent's result refers to."""
    if not (given := set(scheduler.job.files.values())):
        return {}
    states = (state for state in scheduler.graph.with_items() if not state.task.tool and state.items is None)
    outputs = chain([ending.output], (state.output for state in states))
    return {file.name: file for output in outputs for file in files_in(output) if file in given}


def _request(step: Step[RequestRow], batch: str | None) -> Request:
    row = step.data
    return Request(
        id=row["id"],
        kind=row["kind"],
        message=f"{row['message']}\n{row['hint']}" if "hint" in row else row["message"],
        task=keys.task_of(step.key),
        tool=row.get("tool"),
        arguments=row.get("arguments"),
        batch=batch,
        read=row.get("read", []),
        quoted=row.get("quoted", []),
        can_allow=row.get("can_allow", False),
    )


def _in_own_types(answer: Json, scheduler: Scheduler, tasks: dict[str, TaskResult]) -> Any:
    """An answer that is simply what tasks gave has the Python types that they have."""
    graph, verdict = scheduler.graph, scheduler.plan.verdict
    if verdict.plans_answer and verdict.plans_answer["type"] == "done":
        named = [node for node in graph.nodes.values() if graph.adopted.answer == f"${{{node.task.id}}}"]
        return tasks[named[0].task.id].output if named and named[0].output == answer else answer
    if not verdict.last_tasks_answer or not answer:
        return answer
    if deferred_size(answer):
        return vars(tasks[graph.last(among_succeeded=True)[0].id])["output"]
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
