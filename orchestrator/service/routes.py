"""The routes. Each finds the caller's own run first, so that nobody can tell another's run from none."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Annotated, Any
from urllib.parse import quote
from uuid import UUID

from fastapi import APIRouter, Depends, Header, HTTPException, Query, Request, Response
from fastapi.responses import HTMLResponse
from pydantic import BeforeValidator, Field

from planact.api.background.defaults import MAX_BODY, RATE
from planact.api.orchestrator import Orchestrator
from planact.api.run_options import RunOptions
from planact.core.data.json import digest
from planact.core.errors import ConfigError, ConflictError
from planact.engine.run.result import Status
from planact.planner.plan import Plan
from planact.service import bodies, server_sent_events
from planact.service.request_limits import RateLimit, guarded_route
from planact.service.runs import Runs, state_of
from planact.stores.store import RunRecord

_PROBLEMS = {
    401: "The caller is not known.",
    404: "The caller has no such run or request.",
    409: "The run's state forbids it, or the Idempotency-Key came with another body before.",
    413: "The body is too large.",
    422: "The request is not valid.",
    429: "Too many requests, or too many runs. See Retry-After.",
    503: "The server is shutting down, or cannot use its database.",
}
_READ = (401, 404, 422, 503)
# The report shows text from users and models. Whatever that holds, it cannot act in the host application's name.
_REPORT_HEADERS = {"Content-Security-Policy": "sandbox allow-scripts", "X-Content-Type-Options": "nosniff"}

# A client that fills in a template sends an empty value where it has none.
_Seq = Annotated[int, Field(ge=0, le=2**53), BeforeValidator(lambda given: given or 0)]
_OPTIONAL = BeforeValidator(lambda given: given or None)


def _problems(*statuses: int) -> dict[int | str, dict[str, Any]]:
    # Spelled out, since FastAPI would give a problem the media type of the route's own response.
    content = {"application/json": {"schema": bodies.Problem.model_json_schema()}}
    return {status: {"description": _PROBLEMS[status], "content": content} for status in statuses}


async def _patience(
    wait: Annotated[bool, Query(description="Answer only when the run has stopped, or at the timeout.")] = False,
    timeout: Annotated[float, Query(ge=0, le=3_600, description="In seconds.")] = 300,
) -> float | None:
    return timeout if wait else None


Patience = Annotated[float | None, Depends(_patience)]


def router(
    orchestrator: Orchestrator,
    *,
    caller: Callable[..., Any],
    output: Any = None,
    plan: Plan | None = None,
    reflect: bool = True,
    review_plan: bool = False,
    questions: bool = False,
    max_body: int = MAX_BODY,
    requests_per_minute: int = RATE,
) -> APIRouter:
    """Routes for `app.include_router`. The orchestrator is `serving` for as long as the application runs.

    `output`, `plan`, `reflect`, `review_plan` and `questions` are as for `Orchestrator.run`, and hold for every run.

    Args:
        caller: A FastAPI dependency that authenticates a request, and returns who sent it, as text or a number.
        max_body: In bytes.
        requests_per_minute: For each caller. Only POST requests and reports count.
    """
    for name, limit in (("max_body", max_body), ("requests_per_minute", requests_per_minute)):
        if not isinstance(limit, int) or limit < 1:
            raise ConfigError(f"{name} must be a whole number of 1 or more, not {limit!r}.")
    if not callable(caller):
        raise ConfigError("`caller` takes a FastAPI dependency: a function that returns who sent the request.")
    options = RunOptions(output=output, plan=plan, reflect=reflect, review_plan=review_plan, questions=questions)
    runs, limiter = Runs(orchestrator, options), RateLimit(requests_per_minute)

    @asynccontextmanager
    async def lifespan(_: object) -> AsyncIterator[None]:
        async with orchestrator, runs.opened(), orchestrator.serving():
            yield

    async def identify(identity: Annotated[Any, Depends(caller)]) -> str:
        if identity is None or identity == "":
            raise HTTPException(401, "The request does not say who sent it.")
        if isinstance(identity, bool) or not isinstance(identity, str | int | UUID):
            raise TypeError(f"`caller` must return a name or an id, not a {type(identity).__name__}.")
        return str(identity)

    async def limited(who: Annotated[str, Depends(identify)]) -> None:
        limiter.spend(who)

    async def own(run_id: str, who: Annotated[str, Depends(identify)]) -> RunRecord:
        return await runs.own(run_id, who)

    routes = APIRouter(lifespan=lifespan, route_class=guarded_route(max_body), tags=["planact"])
    read = _problems(*_READ)
    metered: dict[str, Any] = {"dependencies": [Depends(limited)], "responses": _problems(*_READ, 429)}
    action: dict[str, Any] = metered | {
        "status_code": 202,
        "response_model": bodies.RunAccepted,
        "responses": {200: {"model": bodies.RunResult, "description": "With `wait`."}} | _problems(*_PROBLEMS),
    }

    @routes.get("/health", responses=_problems(503))
    async def get_health() -> bodies.Health:
        """Whether this process takes runs. It needs no authentication."""
        await runs.check_health()
        return bodies.Health()

    @routes.post("/runs", **action)
    async def create_run(
        body: bodies.NewRun,
        request: Request,
        who: Annotated[str, Depends(identify)],
        patience: Patience,
        idempotency_key: Annotated[str | None, Header(min_length=1, max_length=255)] = None,
    ) -> Response:
        """Start a run. It is stored before the answer is sent, and goes on if the client or the server goes away."""
        given: RunOptions = {
            **options,
            "inputs": body.inputs,
            "conversation": body.conversation,
            "budget": (body.budget or bodies.RunBudget()).within(runs.ceiling),
            "caller": who,
            "run_id": idempotency_key and digest([who, idempotency_key], 32),
        }
        try:
            run_id = await orchestrator.submit(body.goal, **given)
        except ConflictError:
            raise ConflictError("This Idempotency-Key came with another body before; use a new key.") from None
        response = await runs.accepted(run_id, request, patience)
        response.headers["Location"] = f"{quote(request.url.path)}/{run_id}"
        return response

    @routes.get("/runs", responses=read)
    async def list_runs(
        who: Annotated[str, Depends(identify)],
        status: Annotated[Status | None, _OPTIONAL] = None,
        limit: Annotated[int, Query(ge=1, le=1_000)] = 50,
        before: Annotated[str | None, Query(description="The `next` of the previous page."), _OPTIONAL] = None,
    ) -> bodies.RunPage:
        """The caller's runs, newest first."""
        if before is not None:
            await runs.own(before, who)
        found = await orchestrator.runs(caller=who, status=status, limit=limit + 1, before=before)
        entries = [bodies.RunSummary(**vars(entry)) for entry in found[:limit]]
        return bodies.RunPage(runs=entries, next=entries[-1].run_id if len(found) > limit else None)

    @routes.get("/runs/{run_id}", response_model=bodies.RunResult, responses=read)
    async def get_run(run: Annotated[RunRecord, Depends(own)], request: Request, patience: Patience) -> Response:
        """How the run stands, with its output and whatever waits for a decision."""
        if patience is not None:
            await runs.wait(run.id, request, patience)
        return await state_of(await orchestrator.result(run.id))

    @routes.get("/runs/{run_id}/events", response_class=Response, responses=server_sent_events.RESPONSES | read)
    async def watch_run(
        run: Annotated[RunRecord, Depends(own)],
        last_event_id: Annotated[_Seq, Header()] = 0,
        after: Annotated[_Seq, Query(description="For a client that cannot send Last-Event-ID.")] = 0,
        text: Annotated[bool, Query(description="Also send replies piece by piece, as events with no id.")] = False,
    ) -> Response:
        """The run's events, from the first or from Last-Event-ID, until the run stops."""
        if await runs.has_ended_by(run, seq := last_event_id or after):
            return Response(status_code=204)  # which stops an EventSource from reconnecting
        return server_sent_events.EventStream(orchestrator.watch(run.id, after=seq, text=text))

    @routes.post("/runs/{run_id}/decisions", **action)
    async def decide_request(
        body: bodies.Decision, run: Annotated[RunRecord, Depends(own)], request: Request, patience: Patience
    ) -> Response:
        """Settle one of the run's `pending` requests. The run then carries on by itself."""
        await runs.decide(run.id, body)
        return await runs.accepted(run.id, request, patience)

    @routes.post("/runs/{run_id}/resume", **action)
    async def resume_run(
        run: Annotated[RunRecord, Depends(own)],
        request: Request,
        patience: Patience,
        body: bodies.Resumption | None = None,
    ) -> Response:
        """Carry on a run that is `interrupted` or `over_budget`."""
        body = body or bodies.Resumption()
        budget = body.budget.within(runs.ceiling) if body.budget else None
        await orchestrator.resubmit(run.id, budget, restart=body.restart)
        return await runs.accepted(run.id, request, patience)

    @routes.post("/runs/{run_id}/cancel", response_model=bodies.RunResult, **metered)
    async def cancel_run(run: Annotated[RunRecord, Depends(own)]) -> Response:
        """Stop the run for good. The answer comes when all its tasks have settled."""
        return await state_of(await orchestrator.cancel(run.id))

    @routes.get("/runs/{run_id}/report", response_class=HTMLResponse, **metered)
    async def get_report(run: Annotated[RunRecord, Depends(own)]) -> Response:
        """The run as one HTML page, with every prompt and reply."""
        return HTMLResponse(await orchestrator.report(run.id), headers=_REPORT_HEADERS)

    return routes
