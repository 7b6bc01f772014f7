"""The route that takes a front end's input: a thread, and perhaps the answers to interrupts."""

from contextlib import suppress
from typing import Annotated

from ag_ui import core as ag
from fastapi import APIRouter, Depends, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError

from planact.core.errors import ConfigError, ConflictError
from planact.service import bodies, server_sent_events
from planact.service.access import Access
from planact.service.actions import Actions
from planact.service.ag_ui.stream import frames_of
from planact.service.ag_ui.threads import Threads
from planact.service.request_limits import guarded_route
from planact.service.responses import METERED
from planact.service.runs import Runs
from planact.service.viewer import Viewer

# A front end sends every earlier message again, with its files. So `max_body` holds for each new message, and a thread
# may be this many times as large.
_BODIES_IN_A_THREAD = 100


def ag_ui_routes(runs: Runs, access: Access, max_body: int) -> APIRouter:
    routes = APIRouter(route_class=guarded_route(max_body * _BODIES_IN_A_THREAD))
    actions = Actions(runs, streams=True)
    threads = Threads(actions, max_body)

    async def decide(run_id: str, entries: list[ag.ResumeEntry], who: Viewer) -> None:
        """An entry for a request that no longer waits changes nothing, as when an input is sent again."""
        kinds = {request.id: request.kind for request in (await runs.orchestrator.result(run_id)).pending}
        if decisions := [_decision(each, kinds[each.interrupt_id]) for each in entries if each.interrupt_id in kinds]:
            with suppress(ConflictError):  # someone else was quicker
                await actions.decide(run_id, who, decisions)

    @routes.post(
        "/ag-ui",
        response_class=Response,
        responses={200: server_sent_events.RESPONSES[200]} | METERED,
        dependencies=[Depends(access.metered)],
    )
    async def run_agent(request: Request, who: Annotated[Viewer, Depends(access.viewer)]) -> Response:
        """Takes AG-UI's `RunAgentInput`, and gives its events."""
        try:
            given = ag.RunAgentInput.model_validate(await request.json())
        except ValidationError as error:
            raise RequestValidationError(error.errors()) from None
        turn = await threads.take(given, who)
        if given.resume and not turn.is_new:
            await decide(turn.run_id, given.resume, who)
        await actions.catch_up(turn.run_id, who)
        return server_sent_events.EventStream(frames_of(runs.orchestrator, turn, given, who))

    return routes


def _decision(entry: ag.ResumeEntry, kind: str) -> bodies.Decision:
    request, payload = entry.interrupt_id, entry.payload
    if entry.status == "cancelled":
        return bodies.Denial(request_id=request, choice="deny")
    if kind == "question":
        return bodies.Answer(request_id=request, choice="answer", value=payload)
    if kind == "unknown_outcome" and isinstance(payload, dict) and "result" in payload:
        return bodies.Answer(request_id=request, choice="answer", value=payload["result"])
    with suppress(ValidationError):
        if isinstance(payload, dict) and payload.get("approved") is True:
            return bodies.Approval(request_id=request, choice="approve", arguments=payload.get("editedArgs"))
        if isinstance(payload, dict) and payload.get("approved") is False:
            return bodies.Denial(request_id=request, choice="deny", reason=payload.get("reason", ""))
    raise ConfigError(f'The payload for {request} must fit its responseSchema, as {{"approved": true}} does.')
