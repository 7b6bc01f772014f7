"""Recording what a person decided."""

from planact.core.data.json import JsonObject
from planact.core.errors import ConfigError, ConflictError, NotFoundError, PlanError, expect, unknown
from planact.core.journal import keys
from planact.core.journal.rows import Choice as Choice
from planact.core.journal.rows import Decided, DecisionRow, RequestRow
from planact.core.journal.steps import Kind, Step
from planact.engine.run.stored_run import StoredRun
from planact.engine.runtime import Engine
from planact.planner.plan import Plan, record_of
from planact.planner.validation import problems_of
from planact.roles.human_requests import is_open

_CHOICES = {
    "approval": ("approve", "deny"),
    "plan": ("approve", "deny"),
    "question": ("answer", "deny"),
    "unknown_outcome": ("answer", "approve", "deny"),
}


async def decide(engine: Engine, run_id: str, request_id: str, choice: Choice, details: Decided) -> None:
    expect("`request_id`", request_id, str, "a string, such as result.pending[0].id")
    async with engine.deciding:  # so that many decisions at once load the run once
        waiting = await engine.config.waiting_runs.load(engine.store, run_id)
    stored, requests = waiting.stored, waiting.requests
    if (request := requests.get(request_id)) is None:
        raise NotFoundError(f"Run {run_id!r}: {unknown('request', request_id, requests)}")
    settled = ConflictError(f"Request {request_id} is already settled, and a decision cannot be changed.")
    if request.scope not in stored.scheduler.open_work or not is_open(stored.history, request):
        if stored.history.of_kind(Kind.MESSAGE) and not stored.history.get(keys.decision(request.key)):
            raise ConflictError(f"Request {request_id} was withdrawn when the user sent a message.")
        raise settled
    kind = request.data["kind"]
    if choice not in _CHOICES[kind]:
        raise ConfigError(f"Request {request_id} is of kind {kind!r}: {' or '.join(_CHOICES[kind])} it.")
    if "arguments" in details:
        details = details | {"arguments": _checked_edit(engine, stored, request, details["arguments"])}
    step = Step[DecisionRow](keys.decision(request.key), Kind.DECISION, {"id": request_id, "choice": choice, **details})
    if not await engine.store.post(stored.record.number, step, engine.redactor().dumps(step)):
        raise settled


def _checked_edit(engine: Engine, stored: StoredRun, request: Step[RequestRow], arguments: object) -> JsonObject:
    """A mistyped edit is refused now, while it can be corrected."""
    if not isinstance(arguments, dict):
        raise ConfigError("Edited arguments must be a JSON object that holds all of the call's arguments.")
    if request.data["kind"] == "unknown_outcome" or request.key == keys.repeat_request(request.data.get("call", "")):
        raise ConfigError("A call that is made again keeps its arguments; deny it to have the agent try another way.")
    if request.data["kind"] == "plan":
        plan = Plan(**arguments)
        if problems := problems_of(plan, engine.roster, stored.job.inputs, stored.job.limits.tasks):
            raise PlanError(problems)
        return record_of(plan)
    node = stored.scheduler.graph.nodes[keys.task_of(request.key) or ""]
    try:
        tool = engine.roster.tool_for(node.task.model_copy(update={"tool": request.data["tool"]}))
        tool.parameters.bind(arguments)
    except LookupError:
        pass  # deciding needs no roles; the call checks its arguments again when it runs
    except ValueError as error:
        raise ConfigError(f"These arguments do not fit {request.data['tool']}: {error}.") from None
    return arguments
