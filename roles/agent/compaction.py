"""Shortening a history: older turns become notes, and the latest stay whole."""

from collections.abc import Sequence
from typing import NamedTuple

from planact.core.data.json import Json, dumps
from planact.core.journal.rows import Sent
from planact.core.journal.steps import Kind
from planact.core.llm.faults import ModelError
from planact.core.llm.messages import Message, ModelRequest
from planact.core.llm.model import Model
from planact.core.llm.prompt_layout import Prompt, prompt
from planact.core.llm.serialization import to_record
from planact.core.llm.tokens import head
from planact.core.stops import Outage
from planact.roles.tools.effects import effects_in
from planact.roles.tools.effects_summary import effects_summary
from planact.roles.work_context import WorkContext

_INSTRUCTIONS = Message("system", prompt(__file__, "summary"))
_PINNED = 2  # the system message and the brief
_KEPT_SHARE = 0.4
_NOTES_SHARE = 0.2
_NOTES_TOKENS = 2_000
_WRITES_SHARE = 0.1


class Compacted(NamedTuple):
    messages: list[Message]
    """What follows the pinned messages."""
    summarised: bool = True
    """False if the model gave no summary, and older results had to be cut instead."""


async def compact(
    unit: WorkContext, model: Model, request: ModelRequest, key: str, room: int, *, must: bool
) -> Compacted | None:
    """A history within `room`. None leaves the history as it is, which `must` forbids."""
    older, latest = _split(
        request.messages[_PINNED:], int(room * _KEPT_SHARE), int(room * (1 - _NOTES_SHARE - _WRITES_SHARE))
    )
    if not older:
        return Compacted(latest) if must else None
    notes_room = max(min(int(room * _NOTES_SHARE), _NOTES_TOKENS), 64)
    summary = await _summarise(unit, model, request, key, older, room, notes_room)
    if not summary and not must:
        return None
    notes = Prompt().text(
        "Your notes on the turns so far", head(summary or _last_resort(older, notes_room), notes_room)
    )
    # The journal says what was written, since a summary may leave a write out.
    writes = {effect["call"]: effect for effect in (*unit.earlier().all, *effects_in(unit.journal, unit.scope))}
    notes.data("Side effects so far, not to be repeated", effects_summary(list(writes.values())))
    return Compacted([Message("user", notes.render(notes_room + int(room * _WRITES_SHARE))), *latest], bool(summary))


def _split(history: Sequence[Message], room: int, room_for_one: int) -> tuple[list[Message], list[Message]]:
    """Cut only before an assistant's message, so that no call is parted from its results."""
    cut, size = len(history), 0
    for position in reversed(range(len(history))):
        size += history[position].tokens
        if size > (room_for_one if cut == len(history) else room):
            break
        if history[position].role == "assistant":
            cut = position
    return list(history[:cut]), list(history[cut:])


async def _summarise(
    unit: WorkContext, model: Model, request: ModelRequest, key: str, older: list[Message], room: int, notes_room: int
) -> str:
    if (step := unit.journal.find(Kind.MODEL, key)) is None:
        brief = request.messages[1]
        page = Prompt().text("The agent's brief", head(brief.content, room // 4)).data("History", _transcript(older))
        page.text("Length", f"Write at most {notes_room // 2:,} words.")
        messages = [_INSTRUCTIONS, Message("user", page.render(room + brief.tokens - _INSTRUCTIONS.tokens))]
        # The reply has no cap of its own, since a model's reasoning would count against it.
        asked = ModelRequest(messages, key=key, role="summariser", task=unit.task, turn=request.turn)
        record = Sent(reset=True, sent=[to_record(message) for message in messages])
        try:
            step = await unit.run.gateway.ask(model, asked, record, bound=lambda: sum(m.bound for m in messages))
        except (ModelError, Outage):
            return ""
    return str(step.data["reply"].get("text", "")).strip()


def _transcript(messages: list[Message]) -> dict[str, Json]:
    return {
        f"{number} {message.role}": " ".join([message.content, *_calls(message)]).strip()
        for number, message in enumerate(messages, 1)
    }


def _last_resort(older: list[Message], room: int) -> str:
    """With no summary and no room, the earlier notes and the calls made are what matters most."""
    notes = head(older[0].content, room // 2) + "\n" if older[0].role == "user" else ""
    calls = [head(call, 40) for message in reversed(older) for call in _calls(message)]
    return f"{notes}Calls already made, latest first (their results no longer fit):\n" + "\n".join(calls)


def _calls(message: Message) -> list[str]:
    return [f"{call.name}({dumps(call.arguments)})" for call in message.calls]
