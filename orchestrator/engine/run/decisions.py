"""Recording what a person decided.

A request's id belongs to one run and to what that request showed, so a decision can never reach another. All the
decisions of one call are checked first, and then recorded in one transaction. The first decision on a request stands.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from planact.core.data.json import JsonObject, dumps, loads
from planact.core.errors import ConfigError, ConflictError, NotFoundError, PlanError, expect
from planact.core.journal import keys, request_keys
from planact.core.journal.rows import Choice, Decided, DecisionRow, RequestRow
from planact.core.journal.steps import Kind, Step
from planact.core.redaction import MARK, Redactor, has_placeholder
from planact.engine.engine import Engine
from planact.engine.run.batches import members_of, without
from planact.engine.run.receipts import Receipt, decision_of, decisions_on
from planact.engine.run.result import open_requests, still_waits
from planact.engine.run.stored_run import StoredRun
from planact.engine.run.waiting_runs import WaitingRun
from planact.planner.plan import Plan, record_of
from planact.planner.validation import problems_of
from planact.reflection.rows.person import checked_edit

_CHOICES = {
    "approval": ("approve", "deny"),
    "plan": ("approve", "deny"),
    "sample": ("approve", "deny"),
    "question": ("answer", "deny"),
    "unknown_outcome": ("answer", "approve", "deny"),
}
_GIVE_SECRETS = "Deny it, and give the tool its secrets through `context.deps`."


@dataclass(frozen=True)
class NewDecision:
    """What a person wants done about one request, or about a batch."""

    request_id: str
    choice: Choice
    details: Decided
    leave_out: Sequence[str] = ()


async def decide(engine: Engine, run_id: str, given: Sequence[NewDecision], *, has_job: bool = True) -> Receipt:
    """Raises ConflictError if none of the requests waits any more.

    `has_job` says that the caller may give the job again, with the values that redaction kept out of the store.
    """
    for each in given:
        expect("`request_id`", each.request_id, str, "a string, such as result.pending[0].id")
        expect("`leave_out`", each.leave_out, list | tuple | set, "a list of the ids of requests or items")
    waiting = await _load(engine, run_id)
    stored, redactor = waiting.stored, engine.redactor()
    # A person's words may quote a value that the run learnt.
    if any(each.details.keys() - {"by", "always_in"} for each in given):
        redactor = await engine.redactor_of(stored.record.number)
    named: dict[str, Step[RequestRow]] = {}
    rows: dict[str, tuple[Step[DecisionRow], str]] = {}
    for each in given:
        for request in _requests_named(waiting, each):
            if request.key in named:
                raise ConfigError(f"Request {request.data['id']} is named twice; give each request one decision.")
            named[request.key] = request
            if still_waits(stored.history, stored.scheduler, request):
                if each.choice == "approve" and not (has_job and stored.job.redacted):
                    _expect_whole_call(stored, request)
                rows[request.key] = _checked(engine, stored, request, each, redactor)
    for request, each in _covered_by_leave(stored, given, named, rows):
        named[request.key], rows[request.key] = request, _checked(engine, stored, request, each, redactor)
    if rows:
        await engine.store.post_all(stored.record.number, list(rows.values()))
    decided = [decision_of(named[key], step.data) for key, (step, _) in rows.items() if step.seq]
    others = [request for key, request in named.items() if key not in rows or not rows[key][0].seq]
    if len(decided) < len(rows):  # someone else was quicker, and the journal says who
        stored = (await _load(engine, run_id)).stored
    withdrawn = [request.data["id"] for request in others if not stored.history.get(request_keys.decision(request.key))]
    receipt = Receipt(decided=decided, earlier=decisions_on(stored.history, others), withdrawn=withdrawn)
    if not decided:
        raise ConflictError(_too_late(stored, receipt))
    return receipt


def _covered_by_leave(
    stored: StoredRun,
    given: Sequence[NewDecision],
    named: Mapping[str, Step[RequestRow]],
    rows: Mapping[str, tuple[Step[DecisionRow], str]],
) -> list[tuple[Step[RequestRow], NewDecision]]:
    """A tool that is allowed for the rest of the run is also allowed its other waiting calls, but for any left out."""
    leave = {named[key].data["tool"]: step.data for key, (step, _) in rows.items() if "always_in" in step.data}
    if not leave:
        return []
    batches = [each.request_id for each in given if each.leave_out]
    left_out = {step.key for batch in batches for step in members_of(stored.history, batch)}
    covered = []
    for request in open_requests(stored.history, stored.scheduler):
        row = leave.get(request.data.get("tool", ""))
        is_free = request.key not in named and request.key not in left_out and not lost_arguments(stored, request)
        if row and is_free and "can_allow" in request.data:
            details = Decided(always_in=row["always_in"])
            if "by" in row:
                details["by"] = row["by"]
            covered.append((request, NewDecision(request.data["id"], "approve", details)))
    return covered


def lost_arguments(stored: StoredRun, request: Step[RequestRow]) -> list[str]:
    """The arguments of a stopped run's call whose values redaction kept out of the store, so that it cannot be made.

    A value that comes from the policy or from the tool's default is not lost, since it is supplied again.
    """
    if "redacted" not in request.data or "call" not in request.data or stored.record.status == "running":
        return []
    hidden = [name for name, value in request.data.get("arguments", {}).items() if has_placeholder(value)]
    written = _arguments_as_written(stored, request) if hidden else {}
    return [name for name in hidden if has_placeholder(written.get(name)) or "${" in dumps(written.get(name))]


def _arguments_as_written(stored: StoredRun, request: Step[RequestRow]) -> JsonObject:
    """As the agent's reply or the plan has them, before references, defaults and the policy."""
    if place := keys.place_of_call(request.data["call"]):
        turn = stored.history.find(Kind.MODEL, place[0])
        return dict(turn.data["reply"]["calls"][place[1] - 1].get("arguments", {})) if turn else {}
    node = stored.scheduler.owner_of(request.scope).graph.at(keys.parse(request.key).own_name)
    return dict(node.task.arguments)


async def _load(engine: Engine, run_id: str) -> WaitingRun:
    async with engine.deciding:  # so that many decisions at once load the run once
        return await engine.config.waiting_runs.load(engine.store, run_id)


def _requests_named(waiting: WaitingRun, given: NewDecision) -> list[Step[RequestRow]]:
    name, stored = given.request_id, waiting.stored
    if single := waiting.requests.get(name):
        if given.leave_out:
            raise ConfigError(f"{name} is one request, so nothing can be left out of it: give its batch's id.")
        return [single]
    if not (members := members_of(stored.history, name)):
        # The nearest id is not offered: it may stand for a call that this person has never seen.
        raise NotFoundError(
            f"Run {stored.record.id!r}: unknown request {name[:100]!r}. An id counts only in the run that gave it; "
            "look at what this run waits for."
        )
    if "arguments" in given.details:
        raise ConfigError("A batch cannot be edited. Leave the call out, and approve it by its own id.")
    return without(members, given.leave_out)


def _expect_whole_call(stored: StoredRun, request: Step[RequestRow]) -> None:
    if lost := lost_arguments(stored, request):
        raise ConfigError(
            f"This call of {request.data['tool']} cannot be made: redaction kept {', '.join(lost)} out of the "
            f"database, and the run has stopped since. {_GIVE_SECRETS}"
        )


def _checked(
    engine: Engine, stored: StoredRun, request: Step[RequestRow], given: NewDecision, redactor: Redactor
) -> tuple[Step[DecisionRow], str]:
    """The step that records a decision, and its text for the store."""
    kind, details = request.data["kind"], given.details
    if given.choice not in _CHOICES[kind]:
        raise ConfigError(f"Request {given.request_id} is of kind {kind!r}: {' or '.join(_CHOICES[kind])} it.")
    if "always_in" in details and "can_allow" not in request.data:
        raise ConfigError(
            f"Request {request.data['id']} does not wait only because of outside text, so `always` cannot stop such "
            "requests: approve it without that."
        )
    if "arguments" in details:
        details = details | {"arguments": _checked_edit(engine, stored, request, details["arguments"])}
    row: DecisionRow = {"id": request.data["id"], "choice": given.choice, **details}
    step = Step(request_keys.decision(request.key), Kind.DECISION, row)
    text = redactor.dumps(step)
    if kind == "approval" and "arguments" in details:
        kept = loads(text)
        if ("redacted" in kept or "redacted" in request.data) and has_placeholder(kept["arguments"]):
            raise ConfigError(f"The edit would be stored with {MARK} in it, and so could not be made. {_GIVE_SECRETS}")
    return step, text


def _too_late(stored: StoredRun, receipt: Receipt) -> str:
    if receipt.earlier:
        return f"{receipt} A decision cannot be changed, so this one was not recorded."
    why = "when the user sent a message" if stored.history.of_kind(Kind.MESSAGE) else "as the run moved on"
    return f"The request was withdrawn {why}, so this decision was not recorded."


def _checked_edit(engine: Engine, stored: StoredRun, request: Step[RequestRow], arguments: object) -> JsonObject:
    """A mistyped edit is refused now, while it can be corrected."""
    if not isinstance(arguments, dict):
        raise ConfigError("Edited arguments must be a JSON object that holds all of the call's arguments.")
    if request.data["kind"] == "unknown_outcome" or request.key == request_keys.repeat_request(
        request.data.get("call", "")
    ):
        raise ConfigError("A call that is made again keeps its arguments; deny it to have the agent try another way.")
    owner = stored.scheduler.owner_of(request.scope)
    roster = engine.roster.inside(owner.graph.place.teams)
    if request.data["kind"] == "plan":
        plan = Plan(**arguments)
        if problems := problems_of(plan, roster, owner.brief):
            raise PlanError(problems)
        return record_of(plan)
    if request.data["kind"] == "sample":
        step = owner.graph.at(keys.parse(keys.fan_out_of(request.scope)).own_name)
        try:
            return checked_edit(arguments, request.data["arguments"], step.task)
        except ValueError as error:
            raise ConfigError(f"That edit of the sample cannot be made: {error}.") from None
    node = owner.graph.at(keys.parse(request.key).own_name)
    try:
        tool = roster.tool_for(node.task.model_copy(update={"tool": request.data["tool"]}))
        tool.parameters.bind(arguments)
    except LookupError:
        pass  # deciding needs no roles; the call checks its arguments again when it runs
    except ValueError as error:
        raise ConfigError(f"These arguments do not fit {request.data['tool']}: {error}.") from None
    return arguments
