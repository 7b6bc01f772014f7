"""An orchestrator as an MCP server, so that an assistant can hand it a job and collect the result later.

No tool approves anything. A request goes to the client's user, through elicitation, or waits for someone to decide it
in the console or with the command.
"""

import base64
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, asynccontextmanager, contextmanager
from typing import Annotated, Any

import anyio
from mcp import types
from mcp.server.elicitation import AcceptedElicitation, DeclinedElicitation, ElicitationResult
from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel, Field

from planact.api.orchestrator import Orchestrator, runtime_of
from planact.core.data.json import JsonObject, dumps, jsonable
from planact.core.errors import ConflictError, PlanactError
from planact.core.journal.status import Status
from planact.engine.events.event import call_text
from planact.engine.run.result import Request
from planact.service import bodies
from planact.service.actions import Actions
from planact.service.runs import Runs
from planact.service.viewer import Viewer
from planact.views.beside_answer import change_lines, doubt_lines

__all__ = ["as_mcp_server"]

_Seconds = Annotated[float, Field(ge=0, le=600, description="How long to wait for the job to stop.")]
_PATIENCE = 20  # many clients give a call up after 30 or 60 seconds
_READ_ONLY = types.ToolAnnotations(read_only_hint=True)
_NEXT = {
    Status.RUNNING: "It is still at work. Call get_job to wait for it.",
    Status.WAITING: "A person must decide, and you cannot. Call get_job, which asks them if it can, or tell the user.",
}


class Verdict(BaseModel):
    approve: bool
    reason: str = Field(default="", description="If you refuse: why. The team sees it.")


def as_mcp_server(
    orchestrator: Orchestrator, *, caller: str = "mcp", ask_user: bool = True, questions: bool = False
) -> MCPServer:
    """The SDK's server, with tools to start, follow, steer and cancel jobs. Keep the orchestrator `serving` meanwhile.

    Args:
        caller: The name under which its jobs are run. It sees no others.
        ask_user: Put approvals to the client's user, if the client can. Otherwise they wait for `approve`.
        questions: Let agents ask questions, which the assistant may answer.
    """
    runs = Runs(orchestrator, {"questions": questions})
    actions = Actions(runs)
    who = Viewer(caller, sees_all=True)  # the assistant, which may only answer questions
    its_user = Viewer(caller, f"the user of {caller}", may_approve=True, sees_all=True)

    @asynccontextmanager
    async def lifespan(_: object) -> AsyncIterator[None]:
        async with orchestrator.serving():
            yield

    roles = "".join(f"\n- {role.name}: {role.description}" for role in runtime_of(orchestrator).config.roles)
    server = MCPServer(
        "planact", instructions=f"Hands a job to a team of agents.{roles}", lifespan=lifespan, log_level="WARNING"
    )

    async def follow(run_id: str, seconds: float, context: Context) -> None:
        """Carry the run on if someone has decided or written, and report its steps until it stops."""
        await actions.catch_up(run_id, who)
        with anyio.move_on_after(seconds):
            async with aclosing(orchestrator.watch(run_id)) as events:
                async for event in events:
                    if event.kind == "result" and event.seq and "[" not in event.key:
                        await context.report_progress(event.seq, message=f"{event.task or 'plan'}: {event.status}")

    async def standing(run_id: str) -> JsonObject:
        result = await orchestrator.result(run_id)
        asks_person = any(request.kind != "question" for request in result.pending)
        parts = {
            "job_id": run_id,
            "status": result.status.value,
            "answer": None if result.status in _NEXT else who.answer(result),
            "reason": None if result.status in (*_NEXT, Status.SUCCEEDED) else result.reason,
            "tasks": {name: task.status.value for name, task in result.tasks.items() if "[" not in name},
            "doubts": doubt_lines(who.doubts(result)),
            "changed": change_lines(result.effects, in_full=who.sees_all)
            or (None if result.status in _NEXT else "nothing"),
            "files": list(result.files),
            "questions": {each.id: each.message for each in result.pending if each.kind == "question"},
            "waiting_for_approval": [_described(each) for each in result.pending if each.kind != "question"][:20],
            "next": _NEXT.get(result.status) if asks_person or result.status is Status.RUNNING else None,
        }
        return {name: jsonable(part) for name, part in parts.items() if part not in (None, [], {})}

    async def to_decide(job_id: str, wait_seconds: float, context: Context) -> list[Request]:
        """The first request that the user can be asked about, with the rest of its batch."""
        with _errors_for_the_model():
            await follow(job_id, wait_seconds, context)
            pending = [
                each for each in (await orchestrator.result(job_id)).pending if each.kind in ("approval", "plan")
            ]
        same = (each for each in pending if (each.batch or each.id) == (pending[0].batch or pending[0].id))
        return list(same) if ask_user and _can_show_forms(context) else []

    async def ask(requests: Annotated[list[Request], Resolve(to_decide)]) -> Elicit[Verdict] | None:
        # The ids make it another question if other calls have come to wait meanwhile.
        lines = [f"{_described(each)} [{each.id}]" for each in requests]
        return Elicit("\n".join(lines), Verdict) if requests else None

    @server.tool(description=f"Hand the team a job. It goes on in the background if it takes longer.{roles}")
    async def start_job(
        goal: str,
        context: Context,
        conversation: Annotated[str | None, Field(description="Jobs that share this name see those before.")] = None,
        wait_seconds: _Seconds = _PATIENCE,
    ) -> JsonObject:
        with _errors_for_the_model():
            run_id = await actions.start(goal, {"caller": caller, "conversation": conversation})
            await follow(run_id, wait_seconds, context)
            return await standing(run_id)

    @server.tool()
    async def get_job(
        job_id: str,
        context: Context,
        requests: Annotated[list[Request], Resolve(to_decide)],
        said: Annotated[ElicitationResult[Verdict], Resolve(ask)],
        wait_seconds: _Seconds = _PATIENCE,
    ) -> JsonObject:
        """Wait for a job, and get its answer or its progress. If it needs an approval, the user is asked."""
        with _errors_for_the_model():
            if not (requests and isinstance(said, AcceptedElicitation | DeclinedElicitation)):
                return await standing(job_id)
            verdict = said.data if isinstance(said, AcceptedElicitation) else Verdict(approve=False)
            await runs.visible(job_id, who)
            try:
                decided = str(await actions.decide(job_id, its_user, [_decision(each, verdict) for each in requests]))
            except ConflictError as error:  # someone else was quicker
                decided = str(error)
            await follow(job_id, wait_seconds, context)
            return await standing(job_id) | {"decided": decided}

    @server.tool()
    async def send_message(job_id: str, text: str, context: Context, wait_seconds: _Seconds = _PATIENCE) -> JsonObject:
        """Change a job that has not finished, or add to it. Its unfinished work is withdrawn and planned afresh."""
        with _errors_for_the_model():
            await actions.send(job_id, who, text)
            await follow(job_id, wait_seconds, context)
            return await standing(job_id)

    async def answer_question(job_id: str, question_id: str, answer: str, context: Context) -> JsonObject:
        """Answer one of a job's `questions`."""
        with _errors_for_the_model():
            result = await orchestrator.result((await runs.visible(job_id, who)).id)
            if not any(each.id == question_id and each.kind == "question" for each in result.pending):
                raise ToolError("The job has no open question with this id.")
            await actions.decide(job_id, who, [bodies.Answer(request_id=question_id, choice="answer", value=answer)])
            await follow(job_id, _PATIENCE, context)
            return await standing(job_id)

    if questions:
        server.add_tool(answer_question)

    @server.tool()
    async def cancel_job(job_id: str) -> JsonObject:
        """Stop a job for good."""
        with _errors_for_the_model():
            return await standing((await actions.cancel(job_id, who)).run_id)

    @server.tool(annotations=_READ_ONLY)
    async def list_jobs() -> list[dict[str, str]]:
        """The latest jobs, newest first."""
        found = await orchestrator.runs(caller=caller, limit=20)
        return [{"job_id": run.run_id, "status": run.status.value, "goal": run.goal} for run in found]

    @server.tool(annotations=_READ_ONLY, structured_output=False)
    async def get_file(job_id: str, name: str) -> Any:
        """One of the `files` that a job has made."""
        with _errors_for_the_model():
            files = (await orchestrator.result((await runs.visible(job_id, who)).id)).files
        if (file := files.get(name)) is None:
            raise ToolError(f"The job has no such file. It has: {', '.join(files) or 'none'}.")
        data, kind = base64.b64encode(file.data).decode(), file.media_type
        if file.is_image:
            return types.ImageContent(data=data, mime_type=kind)
        address = f"planact://{job_id}/{file.sha256}"
        return types.EmbeddedResource(resource=types.BlobResourceContents(uri=address, mime_type=kind, blob=data))

    return server


def _can_show_forms(context: Context) -> bool:
    """A client that names no mode of elicitation takes forms. One that names only `url` does not."""
    elicitation = context.client_capabilities.elicitation if context.client_capabilities else None
    return elicitation is not None and (elicitation.form is not None or elicitation.url is None)


def _decision(request: Request, verdict: Verdict) -> bodies.Decision:
    if verdict.approve:
        return bodies.Approval(request_id=request.id, choice="approve")
    return bodies.Denial(request_id=request.id, choice="deny", reason=verdict.reason)


def _described(request: Request) -> str:
    subject = call_text(request.tool, request.arguments) if request.tool else dumps(request.arguments)
    return f"{request.message} {subject}"


@contextmanager
def _errors_for_the_model() -> Iterator[None]:
    """The SDK hides the text of any other exception."""
    try:
        yield
    except PlanactError as error:
        raise ToolError(str(error)) from None
