"""Shortening a history: older turns become notes, and the latest stay whole."""

from collections.abc import Sequence

from planact.core.data.json import Json, dumps
from planact.core.journal.rows import Sent
from planact.core.journal.steps import Kind
from planact.core.llm.messages import Message, ModelRequest
from planact.core.llm.model import Model, ModelError
from planact.core.llm.prompt_layout import Prompt, prompt
from planact.core.llm.serialization import to_record
from planact.core.llm.tokens import head
from planact.core.stops import Outage
from planact.roles.work_context import WorkContext

_INSTRUCTIONS = Message("system", prompt(__file__, "summary"))
_PINNED = 2  # the system message and the brief
_KEPT_SHARE = 0.4
_NOTES_SHARE = 0.2
_NOTES_TOKENS = 2_000


async def compact(
    unit: WorkContext, model: Model, request: ModelRequest, key: str, room: int, *, must: bool
) -> list[Message] | None:
    """What follows the pinned messages, within `room`. None leaves the history as it is, which `must` forbids."""
    older, latest = _split(request.messages[_PINNED:], int(room * _KEPT_SHARE), int(room * (1 - _NOTES_SHARE)))
    if not older:
        return latest if must else None
    notes_room = max(min(int(room * _NOTES_SHARE), _NOTES_TOKENS), 64)
    notes = await _summarise(unit, model, request, key, older, room, notes_room)
    if not notes:
        if not must:
            return None
        notes = _last_resort(older, notes_room)
    return [Message("user", f"# Your notes on the turns so far\n{head(notes, notes_room)}"), *latest]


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
        messages = [_INSTRUCTIONS, Message("user", page.render(room + brief.tokens - _INSTRUCTIONS.tokens))]
        asked = ModelRequest(
            messages, max_output_tokens=notes_room, key=key, role="summariser", task=unit.task, turn=request.turn
        )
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
