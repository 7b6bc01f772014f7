"""The routes for starting, following and deciding runs."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, Depends, Header, Query, Request, Response
from fastapi.responses import HTMLResponse
from fastapi.sse import format_sse_event
from pydantic import BeforeValidator, Field

from planact.api.background.defaults import MAX_BODY, RATE
from planact.api.orchestrator import Orchestrator
from planact.api.run_options import RunOptions
from planact.core.data.json import digest, jsonable
from planact.core.errors import ConfigError, ConflictError, require
from planact.engine.events.event import Event
from planact.engine.run.result import Status
from planact.planner.plan import Plan
from planact.service import bodies, server_sent_events
from planact.service.access import Access
from planact.service.actions import Actions
from planact.service.file_routes import add_file_routes
from planact.service.request_limits import guarded_route
from planact.service.responses import ACTION, METERED, READ, Patience, problems
from planact.service.runs import Runs
from planact.service.viewer import Viewer
from planact.stores.store import RunRecord

# The report shows text from users and models. Whatever that holds, it cannot act in the host application's name.
_REPORT_HEADERS = {"Content-Security-Policy": "sandbox allow-scripts", "X-Content-Type-Options": "nosniff"}

# A client that fills in a template sends an empty value where it has none.
_Seq = Annotated[int, Field(ge=0, le=2**53), BeforeValidator(lambda given: given or 0)]
_OPTIONAL = BeforeValidator(lambda given: given or None)


def router(
    orchestrator: Orchestrator,
    *,
    caller: Callable[..., Any],
    approver: Callable[..., Any] | None = None,
    restricted: bool | None = None,
    output: Any = None,
    plan: Plan | None = None,
    reflect: bool = True,
    review_plan: bool = False,
    questions: bool = False,
    console: bool = False,
    ag_ui: bool = False,
    max_body: int = MAX_BODY,
    requests_per_minute: int = RATE,
) -> APIRouter:
    """Routes for `app.include_router`. The orchestrator is `serving` for as long as the application runs.

    `output`, `plan`, `reflect`, `review_plan` and `questions` are as for `Orchestrator.run`, and hold for every run.

    Args:
        caller: A FastAPI dependency that authenticates a request, and returns who sent it, as text or a number.
        approver: A dependency that returns the name of a member of staff, or None for anyone else. Staff then see and
            decide every caller's requests, and callers only answer questions. Without it nobody is staff. With
            `approver=caller`, each caller decides the requests of their own runs, and sees those runs whole.
        restricted: Show callers only a run's answer, progress and files: no prompt, argument or tool's result.
            That is the default, unless they are their own approvers.
        console: Also serve the pages of the console, under `/console/`.
        ag_ui: Also take chat front ends that speak AG-UI, at `/ag-ui`.
        max_body: In bytes. Uploaded files count, at four bytes for every three.
        requests_per_minute: For each caller. Only POST requests and reports count.
    """
    for name, limit in (("max_body", max_body), ("requests_per_minute", requests_per_minute)):
        if not isinstance(limit, int) or limit < 1:
            raise ConfigError(f"{name} must be a whole number of 1 or more, not {limit!r}.")
    options = RunOptions(output=output, plan=plan, reflect=reflect, review_plan=review_plan, questions=questions)
    runs = Runs(orchestrator, options)
    actions = Actions(runs)
    access = Access(runs, caller, approver, restricted=restricted, requests_per_minute=requests_per_minute)

    @asynccontextmanager
    async def lifespan(_: object) -> AsyncIterator[None]:
        async with orchestrator, runs.opened(), orchestrator.serving():
            yield

    routes = APIRouter(lifespan=lifespan, route_class=guarded_route(max_body), tags=["planact"])
    metered: dict[str, Any] = {"dependencies": [Depends(access.metered)], "responses": METERED}
    action = metered | ACTION
    decision: dict[str, Any] = action | {"response_model": bodies.DecisionAccepted}
    viewer, visible = Depends(access.viewer), Depends(access.run)

    @routes.get("/health", responses=problems(503))
    async def get_health() -> bodies.Health:
        """Whether this process takes runs. It needs no authentication."""
        await runs.check_health()
        return bodies.Health()

    @routes.post("/runs", **action)
    async def create_run(
        body: bodies.NewRun,
        request: Request,
        who: Annotated[Viewer, viewer],
        patience: Patience,
        idempotency_key: Annotated[str | None, Header(min_length=1, max_length=255)] = None,
    ) -> Response:
        """Start a run. It is stored before the answer is sent, and goes on if the client or the server goes away."""
        given: RunOptions = {
            "inputs": body.inputs,
            "files": [upload.to_file() for upload in body.files],
            "conversation": body.conversation,
            "history": [turn.model_dump() for turn in body.history],
            "budget": (body.budget or bodies.RunBudget()).within(runs.ceiling),
            "caller": who.caller,
            "run_id": idempotency_key and digest([who.caller, idempotency_key], 32),
        }
        try:
            run_id = await actions.start(body.goal, given)
        except ConflictError:
            raise ConflictError("This Idempotency-Key came with another body before; use a new key.") from None
        response = await runs.accepted(run_id, who, request, patience)
        response.headers["Location"] = f"{quote(request.url.path)}/{run_id}"
        return response

    @routes.get("/runs", responses=READ)
    async def list_runs(
        who: Annotated[Viewer, viewer],
        status: Annotated[Status | None, _OPTIONAL] = None,
        limit: Annotated[int, Query(ge=1, le=1_000)] = 50,
        before: Annotated[str | None, Query(description="The `next` of the previous page."), _OPTIONAL] = None,
    ) -> bodies.RunPage:
        """The caller's runs, newest first. Staff get everyone's."""
        if before is not None:
            await runs.visible(before, who)
        found = await orchestrator.runs(
            caller=None if who.is_staff else who.caller, status=status, limit=limit + 1, before=before
        )
        entries = [bodies.RunSummary(**vars(entry)) for entry in found[:limit]]
        return bodies.RunPage(runs=entries, next=entries[-1].run_id if len(found) > limit else None)

    @routes.get("/requests", responses=READ)
    async def list_requests(
        who: Annotated[Viewer, viewer],
        limit: Annotated[int, Query(ge=1, le=1_000, description="How many runs to look at.")] = 50,
        before: Annotated[str | None, Query(description="The `next` of the previous page."), _OPTIONAL] = None,
    ) -> bodies.RequestPage:
        """What waits for this person's decision, in all the runs that they may see. The newest run comes first."""
        return await runs.requests(who, limit, None if before is None else await runs.visible(before, who))

    @routes.get("/runs/{run_id}", response_model=bodies.RunState, responses=READ)
    async def get_run(
        run: Annotated[RunRecord, visible], who: Annotated[Viewer, viewer], request: Request, patience: Patience
    ) -> Response:
        """How the run stands, with its output and whatever waits for a decision."""
        result = await (orchestrator.result(run.id) if patience is None else runs.wait(run.id, request, patience))
        return await runs.state_of(result, who)

    @routes.get("/runs/{run_id}/events", response_class=Response, responses=server_sent_events.RESPONSES | READ)
    async def watch_run(
        run: Annotated[RunRecord, visible],
        who: Annotated[Viewer, viewer],
        last_event_id: Annotated[_Seq, Header()] = 0,
        after: Annotated[_Seq, Query(description="For a client that cannot send Last-Event-ID.")] = 0,
        text: Annotated[bool, Query(description="Also send replies piece by piece, as events with no id.")] = False,
    ) -> Response:
        """The run's events, from the first or from Last-Event-ID, until the run stops."""
        if await runs.has_ended_by(run, seq := last_event_id or after):
            return Response(status_code=204)  # which stops an EventSource from reconnecting
        return server_sent_events.EventStream(_frames(orchestrator.watch(run.id, after=seq, text=text), who))

    @routes.post("/runs/{run_id}/decisions", **decision)
    async def decide_request(
        body: bodies.Decision, run_id: str, who: Annotated[Viewer, viewer], request: Request, patience: Patience
    ) -> Response:
        """Settle one of the run's `pending` requests, or a batch. The run then carries on by itself."""
        receipt = await actions.decide(run_id, who, [body])
        more = {"receipt": {"summary": str(receipt)} | jsonable(receipt)}
        return await runs.accepted(run_id, who, request, patience, more)

    @routes.post("/runs/{run_id}/messages", **action)
    async def send_message(
        body: bodies.UserMessage,
        run_id: str,
        who: Annotated[Viewer, viewer],
        request: Request,
        patience: Patience,
        idempotency_key: Annotated[str | None, Header(min_length=1, max_length=200)] = None,
    ) -> Response:
        """Write to a run that has not finished. Its unfinished work and its open requests are withdrawn."""
        await actions.send(run_id, who, body.text, idempotency_key)
        return await runs.accepted(run_id, who, request, patience)

    @routes.post("/runs/{run_id}/resume", **action)
    async def resume_run(
        run_id: str,
        who: Annotated[Viewer, viewer],
        request: Request,
        patience: Patience,
        body: bodies.Resumption | None = None,
    ) -> Response:
        """Carry on a run that is `interrupted` or `over_budget`."""
        body = body or bodies.Resumption()
        budget = body.budget.within(runs.ceiling) if body.budget else None
        await actions.resume(run_id, who, budget, restart=body.restart)
        return await runs.accepted(run_id, who, request, patience)

    @routes.post("/runs/{run_id}/cancel", response_model=bodies.RunState, **metered)
    async def cancel_run(run_id: str, who: Annotated[Viewer, viewer]) -> Response:
        """Stop the run for good. The answer comes when all its tasks have settled."""
        return await runs.state_of(await actions.cancel(run_id, who), who)

    @routes.get("/runs/{run_id}/report", response_class=HTMLResponse, **metered)
    async def get_report(run: Annotated[RunRecord, Depends(access.whole_run)]) -> Response:
        """The run as one HTML page, with every prompt and reply."""
        return HTMLResponse(await orchestrator.report(run.id), headers=_REPORT_HEADERS)

    add_file_routes(routes, orchestrator, access)
    if ag_ui:
        require("ag_ui", "service", "AG-UI")
        from planact.service.ag_ui.route import ag_ui_routes

        routes.include_router(ag_ui_routes(runs, access, max_body))
    if console:
        from planact.service.console.context import Console
        from planact.service.console.routes import console_routes

        routes.include_router(console_routes(Console(runs, access), max_body))
    return routes


async def _frames(events: AsyncGenerator[Event], who: Viewer) -> AsyncGenerator[bytes]:
    async with aclosing(events):
        async for event in events:
            if data := who.event(event):
                yield format_sse_event(data_str=data, id=None if event.seq is None else str(event.seq))
