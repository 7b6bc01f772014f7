"""Which of its own calls an agent cannot be taken to repeat on purpose.

Identical calls within one attempt are meant, unless a *break* lies between them. A summary is one, since it may leave a
call out. An answer that was sent back is another, since a model that is told to try again may redo all its work.
"""

from planact.core.journal import keys
from planact.core.journal.steps import Kind, Steps


def last_break(journal: Steps, scope: str) -> int | None:
    """The turn of the latest one in a unit of work that is still going."""
    turns = []
    for step in Kind.MODEL.among(journal.within(scope)):
        turn = keys.turn_number(step.key) or 0
        is_shortened = step.data.get("reset") and turn > 1
        if not keys.is_summary(step.key) and (is_shortened or not step.data["reply"].get("calls")):
            turns.append(turn)
    return max(turns, default=None)


def calls_before_break(journal: Steps, scope: str) -> frozenset[str]:
    if (turn := last_break(journal, scope)) is None:
        return frozenset()
    results = Kind.TOOL.among(journal.within(scope))
    return frozenset(step.key for step in results if (keys.turn_number(step.key) or 0) < turn)
