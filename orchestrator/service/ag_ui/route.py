"""From what a front end sends to the run that it is about.

A front end sends the whole thread each time. What is new in it decides: a user's message starts a run or is sent to the
unfinished one, and `resume` decides requests. With nothing new, the front end is reconnecting. Sending the same input
twice therefore changes nothing.
"""

import mimetypes
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any

from ag_ui import core as ag
from fastapi import APIRouter, Depends, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError

from planact.api.orchestrator import Orchestrator, runtime_of
from planact.api.run_options import RunOptions, launch_of
from planact.core.data.files import File
from planact.core.data.json import digest
from planact.core.errors import ConfigError, ConflictError, NotFoundError
from planact.core.journal.status import Status
from planact.engine.run.active_run import Launch
from planact.service import bodies, server_sent_events
from planact.service.access import Access
from planact.service.ag_ui.stream import frames_of
from planact.service.responses import METERED
from planact.service.runs import Runs
from planact.service.viewer import Viewer
from planact.stores.store import RunRecord


def add_ag_ui_route(
    routes: APIRouter, orchestrator: Orchestrator, options: RunOptions, runs: Runs, access: Access
) -> None:
    async def steered(run: RunRecord, message_id: str, text: str, files: list[File], who: Viewer) -> bool:
        """Whether the thread's latest run has taken the message, now or when it was first sent."""
        if await runs.has_message(run, message_id):
            return True
        if files and run.status in (Status.RUNNING, Status.WAITING):
            raise ConflictError("A file cannot be added to a job that is under way. Send it when the job has ended.")
        if files or run.status == Status.OVER_BUDGET:
            return False
        try:
            await orchestrator.send(run.id, text, by=who.name, message_id=message_id)
        except ConflictError:  # it has finished
            return False
        return True

    async def take_message(given: ag.RunAgentInput, message: ag.UserMessage, latest: str | None, who: Viewer) -> str:
        run_id = digest([who.caller, given.thread_id, message.id], 32)
        with suppress(NotFoundError):
            return (await runs.visible(run_id, who)).id
        text, files = _text_of(message), _files_of(message)
        if latest and await steered(await runs.visible(latest, who), digest(message.id, 32), text, files, who):
            return latest
        earlier = [] if latest else [each for each in given.messages[:-1] if each.role in ("user", "assistant")]
        own: RunOptions = {
            "files": files,
            "history": [{"role": each.role, "content": _text_of(each)} for each in earlier],
            "conversation": given.thread_id,
            "caller": who.caller,
            "run_id": run_id,
        }
        async with runtime_of(orchestrator).open() as host:
            launch = launch_of(host.engine.config, text, options | own)
            await host.background.submit(replace(launch, streams=True), may_exist=True)
        return run_id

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
        found = await orchestrator.runs(caller=who.caller, conversation=given.thread_id, limit=1)
        run_id, last = found[0].run_id if found else None, given.messages[-1] if given.messages else None
        # Read before anything is changed, so that a malformed one changes nothing.
        decisions = await _decisions(orchestrator, run_id, given.resume) if run_id and given.resume else []
        asked_in = run_id
        if isinstance(last, ag.UserMessage):  # first, so that a change of mind withdraws what was asked
            run_id = await take_message(given, last, run_id, who)
        if run_id is None:
            raise ConfigError("This thread has no job yet, so its last message must be the user's.")
        for decision in decisions if asked_in == run_id else ():
            with suppress(ConflictError):  # decided already, or withdrawn
                await runs.record(run_id, who, decision)
        async with runtime_of(orchestrator).open() as host:
            if await host.background.has_news(run_id):
                await host.background.resubmit(Launch(run_id, streams=True))
        return server_sent_events.EventStream(frames_of(orchestrator, run_id, given, who))


async def _decisions(orchestrator: Orchestrator, run_id: str, entries: list[ag.ResumeEntry]) -> list[bodies.Decision]:
    """On the requests that are still open."""
    kinds = {request.id: request.kind for request in (await orchestrator.result(run_id)).pending}
    return [_decision(entry, kinds[entry.interrupt_id]) for entry in entries if entry.interrupt_id in kinds]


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


def _text_of(message: Any) -> str:
    if isinstance(message.content, list):
        return "\n".join(part.text for part in message.content if isinstance(part, ag.TextPart))
    return message.content or ""


def _files_of(message: ag.UserMessage) -> list[File]:
    parts = [] if isinstance(message.content, str) else message.content
    files = []
    for number, part in enumerate((part for part in parts if not isinstance(part, ag.TextPart)), 1):
        if not isinstance(part.source, ag.DataSource):
            raise ConfigError("Send a file's bytes, as a source of the type `data`. The server fetches no address.")
        name = part.metadata.get("filename") if isinstance(part.metadata, dict) else None
        name = str(name or f"attachment-{number}{mimetypes.guess_extension(part.source.mime_type) or ''}")
        files.append(bodies.Upload(name=name[-1_000:], data=part.source.value).to_file())
    return files
