"""A run as AG-UI's events: its answer as text, its plan as state, and its requests as interrupts."""

import time
import uuid
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from dataclasses import replace

from ag_ui import core as ag
from ag_ui.encoder import EventEncoder

from planact.api.orchestrator import Orchestrator, runtime_of
from planact.core.data.json import JsonObject, as_text, jsonable
from planact.core.journal.status import FINAL_STATUSES, Status
from planact.engine.events.event import Event
from planact.engine.run.result import Request, Result
from planact.engine.run.stored_run import StoredRun
from planact.planner.plan import record_of
from planact.service.ag_ui.threads import Turn
from planact.service.viewer import WITH_STAFF, Viewer
from planact.views.state.run_view import RunView

_FEW_TASKS = 100
_STATE_SECONDS = 0.25  # between two snapshots of a larger run
_CHANGES_STATE = ("start", "result", "request", "decision")
_APPROVAL: JsonObject = {
    "type": "object",
    "properties": {"approved": {"type": "boolean"}, "editedArgs": {"type": "object"}, "reason": {"type": "string"}},
    "required": ["approved"],
}


async def frames_of(
    orchestrator: Orchestrator, turn: Turn, given: ag.RunAgentInput, who: Viewer
) -> AsyncGenerator[bytes]:
    encoder = EventEncoder()
    async with aclosing(_events(orchestrator, turn, given, who)) as events:
        async for event in events:
            yield encoder.encode(event).encode()


async def _events(
    orchestrator: Orchestrator, turn: Turn, given: ag.RunAgentInput, who: Viewer
) -> AsyncGenerator[ag.BaseEvent]:
    run_id = turn.run_id
    yield ag.RunStartedEvent(thread_id=given.thread_id, run_id=given.run_id)
    async with runtime_of(orchestrator).open() as host:
        stored = await StoredRun.load(host.engine.store, run_id)
    view, text = await stored.derive(RunView), _Text()
    state, sent_at = _state(view, who), time.monotonic()
    yield ag.StateSnapshotEvent(snapshot=state)
    seen = stored.history.steps[-1].seq if stored.history.steps else 0
    async with aclosing(orchestrator.watch(run_id, after=seen, text=who.sees_all)) as events:
        async for event in events:
            for each in text.after(event):
                yield each
            if event.kind != "text":
                view.add_event(event)
            is_due = view.scheduler.graph.size <= _FEW_TASKS or time.monotonic() > sent_at + _STATE_SECONDS
            if event.kind in _CHANGES_STATE and is_due and (now := _state(view, who)) != state:
                state, sent_at = now, time.monotonic()
                yield ag.StateSnapshotEvent(snapshot=state)
    async with runtime_of(orchestrator).open() as host:
        view.add([], await host.engine.store.record(run_id))
    result = await orchestrator.result(run_id)
    for each in (*text.close(), *_answer(result, text, given, who), *_why_it_waits(result, given, who)):
        yield each
    files = jsonable(who.files(result.files, replace(view.stored)))
    yield ag.StateSnapshotEvent(snapshot=_state(view, who) | {"files": files} | who.beside_answer(result))
    yield _ending(result, given, who)
    if result.status in FINAL_STATUSES:
        turn.deliveries.finished_run = run_id


class _Text:
    """Each reply of the coordinator or the critic is one message."""

    def __init__(self) -> None:
        self.id = self.last = self._key = ""

    def after(self, event: Event) -> Iterator[ag.BaseEvent]:
        if event.kind == "text" and event.task is None:  # a specialist writes for the coordinator, not for the user
            if event.key != self._key:
                yield from self.close()
                self.id, self.last, self._key = uuid.uuid4().hex, "", event.key
                yield ag.TextMessageStartEvent(message_id=self.id, role="assistant")
            self.last += event.text
            yield ag.TextMessageContentEvent(message_id=self.id, delta=event.text)
        elif event.kind in ("model", "attempt") and event.task is None:
            yield from self.close()

    def close(self) -> Iterator[ag.BaseEvent]:
        if self._key:
            self._key = ""
            yield ag.TextMessageEndEvent(message_id=self.id)


def _answer(result: Result, text: _Text, given: ag.RunAgentInput, who: Viewer) -> Iterator[ag.BaseEvent]:
    """After a lost connection or a retry, what the front end has is a part or a draft, and is replaced."""
    if result.status in (Status.RUNNING, Status.WAITING, Status.INTERRUPTED) or (output := who.answer(result)) is None:
        return
    answer, messages = as_text(output), list(given.messages)
    while messages and messages[-1].role == "assistant":
        messages.pop()
    if len(messages) < len(given.messages) or text.last.strip() not in ("", answer):
        whole = ag.AssistantMessage(id=text.id or uuid.uuid4().hex, content=answer)
        yield ag.MessagesSnapshotEvent(messages=[*messages, whole])
    elif answer and not text.last:
        yield ag.TextMessageChunkEvent(message_id=uuid.uuid4().hex, role="assistant", delta=answer)


def _why_it_waits(result: Result, given: ag.RunAgentInput, who: Viewer) -> Iterator[ag.BaseEvent]:
    """Many front ends show no interrupt that they do not know. The answer later replaces this message."""
    is_with_staff = bool(result.pending) and not any(who.may_decide(each.kind) for each in result.pending)
    is_told = any(message.content == WITH_STAFF for message in given.messages[-1:])
    if result.status is Status.WAITING and is_with_staff and not is_told:
        yield ag.TextMessageChunkEvent(message_id=uuid.uuid4().hex, role="assistant", delta=WITH_STAFF)


def _state(view: RunView, who: Viewer) -> JsonObject:
    tasks = []
    for name, work in view.planned.items():
        task = record_of(work.task) if who.sees_all and work.task else {"id": name}
        tasks.append(task | {"status": work.status} | ({"items": dict(work.tally)} if work.items else {}))
    return {"run_id": view.stored.record.id, "status": view.stored.record.status, "tasks": tasks}


def _ending(result: Result, given: ag.RunAgentInput, who: Viewer) -> ag.BaseEvent:
    finished = ag.RunFinishedEvent(thread_id=given.thread_id, run_id=given.run_id)
    if result.status in (Status.SUCCEEDED, Status.PARTIAL):
        finished.result = who.answer(result)
    elif result.status is Status.CANCELLED:
        finished.outcome = ag.RunFinishedCancelledOutcome()
    elif result.status is Status.WAITING:
        interrupts = [_interrupt(each, who) for each in result.pending if who.may_decide(each.kind)]
        # This id is no request's, so any answer to it only reconnects the front end.
        with_staff = ag.Interrupt(id=f"staff-{result.run_id}", reason="planact:waiting_for_staff", message=WITH_STAFF)
        finished.outcome = ag.RunFinishedInterruptOutcome(interrupts=interrupts or [with_staff])
    elif result.status is Status.RUNNING:
        return ag.RunErrorEvent(message="The server is restarting. Connect again; the job goes on.", code="running")
    else:
        reason = result.reason if who.sees_all else "The job was not finished. A member of staff can see why."
        return ag.RunErrorEvent(message=reason, code=result.status.value)
    return finished


def _interrupt(request: Request, who: Viewer) -> ag.Interrupt:
    return ag.Interrupt(
        id=request.id,
        reason="input_required" if request.kind == "question" else "confirmation",
        message=request.message,
        response_schema=None if request.kind == "question" else _APPROVAL,
        metadata=who.request(request),
    )
