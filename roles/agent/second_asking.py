"""Sending an acceptable answer back, once, because of a doubt. If nothing better comes of it, that answer stands."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import NamedTuple

from planact.core.data.json import Json
from planact.core.journal import keys
from planact.core.journal.rows import NoteRow
from planact.core.journal.steps import Kind
from planact.core.llm.model import Model
from planact.core.stops import Halt, Outage, OverBudget
from planact.roles.work_context import WorkContext

_MOST_IN_A_RUN = 2


class Objection(NamedTuple):
    summary: str
    """For people."""
    message: str
    """For the model."""


Objector = Callable[[Json], Awaitable[Objection | None]]


@dataclass(frozen=True)
class StandingAnswer:
    result: Json
    gap: str | None


async def sent_back(unit: WorkContext, model: Model, turn: int, objector: Objector, answer: Json) -> str | None:
    """What to tell the model about the answer that it gave in this turn, or None if the answer stands."""
    journal, next_turn = unit.journal, keys.turn(unit.scope, turn + 1)
    if journal.get(next_turn):
        return ""  # an earlier process sent it back, and the record has what the model was told
    if not model.has_reply(next_turn) or (objection := await objector(answer)) is None:
        return None
    key, text = keys.sent_back(unit.scope), f"The answer is sent back. {objection.summary}"
    if not journal.get(key):
        # A model that has since made a call may get another doubt wrong, but it is never told the same thing twice.
        earlier = [step.data["text"] for step in journal.of_kind(Kind.NOTE) if keys.is_sent_back(step.key)]
        if text in earlier or len(earlier) >= _MOST_IN_A_RUN * (1 + len(journal.of_kind(Kind.MESSAGE))):
            return None
        journal.append(key, Kind.NOTE, NoteRow(text=text))
    return objection.message


def leaves_answer_standing(error: Exception) -> bool:
    """For an error after an answer was sent back. A wait for a person, or a lost lease, still stops the work."""
    return isinstance(error, OverBudget | Outage) or not isinstance(error, Halt)
