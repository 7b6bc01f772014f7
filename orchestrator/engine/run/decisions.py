"""Recording what a person decided."""

import asyncio
from collections.abc import Sequence

from planact.core.data.json import JsonObject
from planact.core.errors import ConfigError, ConflictError, NotFoundError, PlanError, expect, unknown
from planact.core.journal import keys
from planact.core.journal.rows import Choice, Decided, DecisionRow, RequestRow
from planact.core.journal.steps import Kind, Step
from planact.engine.engine import Engine
from planact.engine.run.batches import members_of, without
from planact.engine.run.stored_run import StoredRun
from planact.planner.plan import Plan, record_of
from planact.planner.validation import problems_of
from planact.roles.human_requests import is_open

_CHOICES = {
    "approval": ("approve", "deny"),
    "plan": ("approve", "deny"),
    "question": ("answer", "deny"),
    "unknown_outcome": ("answer", "approve", "deny"),
}


async def decide(
    engine: Engine, run_id: str, request_id: str, choice: Choice, details: Decided, leave_out: Sequence[str] = ()
) -> None:
    """`request_id` may be a batch's."""
    expect("`request_id`", request_id, str, "a string, such as result.pending[0].id")
    expect("`leave_out`", leave_out, list | tuple | set, "a list of the ids of requests or items")
    async with engine.deciding:  # so that many decisions at once load the run once
        waiting = await engine.config.waiting_runs.load(engine.store, run_id)
    stored, single = waiting.stored, waiting.requests.get(request_id)
    if not (requests := [single] if single else members_of(stored.history, request_id)):
        raise NotFoundError(f"Run {run_id!r}: {unknown('request', request_id, waiting.requests)}")
    if single and leave_out:
        raise ConfigError(f"{request_id} is one request, so nothing can be left out of it: give its batch's id.")
    if not single and "arguments" in details:
        raise ConfigError("A batch cannot be edited. Leave the call out, and approve it by its own id.")
    settled = ConflictError(f"Request {request_id} is already settled, and a decision cannot be changed.")
    chosen = without(requests, leave_out)
    if not (due := [r for r in chosen if r.scope in stored.scheduler.open_work and is_open(stored.history, r)]):
        if stored.history.of_kind(Kind.MESSAGE) and not stored.history.get(keys.decision(chosen[0].key)):
            raise ConflictError(f"Request {request_id} was withdrawn when the user sent a message.")
        raise settled
    kind = due[0].data["kind"]
    if choice not in _CHOICES[kind]:
        raise ConfigError(f"Request {request_id} is of kind {kind!r}: {' or '.join(_CHOICES[kind])} it.")
    if "arguments" in details:
        details = details | {"arguments": _checked_edit(engine, stored, due[0], details["arguments"])}
    redactor = engine.redactor()

    async def post(request: Step[RequestRow]) -> bool:
        row: DecisionRow = {"id": request.data["id"], "choice": choice, **details}
        step = Step(keys.decision(request.key), Kind.DECISION, row)
        return await engine.store.post(stored.record.number, step, redactor.dumps(step))

    if not any(await asyncio.gather(*map(post, due))):  # together, so that they share a commit
        raise settled


def _checked_edit(engine: Engine, stored: StoredRun, request: Step[RequestRow], arguments: object) -> JsonObject:
    """A mistyped edit is refused now, while it can be corrected."""
    if not isinstance(arguments, dict):
        raise ConfigError("Edited arguments must be a JSON object that holds all of the call's arguments.")
    if request.data["kind"] == "unknown_outcome" or request.key == keys.repeat_request(request.data.get("call", "")):
        raise ConfigError("A call that is made again keeps its arguments; deny it to have the agent try another way.")
    owner = stored.scheduler.owner_of(request.scope)
    roster = engine.roster.inside(owner.graph.place.teams)
    if request.data["kind"] == "plan":
        plan = Plan(**arguments)
        if problems := problems_of(plan, roster, owner.job.inputs, owner.job.limits.tasks):
            raise PlanError(problems)
        return record_of(plan)
    node = owner.graph.nodes[keys.parse(request.key).own_name]
    try:
        tool = roster.tool_for(node.task.model_copy(update={"tool": request.data["tool"]}))
        tool.parameters.bind(arguments)
    except LookupError:
        pass  # deciding needs no roles; the call checks its arguments again when it runs
    except ValueError as error:
        raise ConfigError(f"These arguments do not fit {request.data['tool']}: {error}.") from None
    return arguments
