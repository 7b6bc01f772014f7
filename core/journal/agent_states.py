"""What an agent is doing. Every change of state is a step in the journal, so each is on record."""

from enum import StrEnum

from planact.core.journal.steps import Kind, Step


class State(StrEnum):
    THINKING = "thinking"
    CALLING = "calling"
    OBSERVING = "observing"
    WAITING = "waiting"
    DONE = "done"
    FAILED = "failed"


_ENTERED_BY = {
    Kind.START: State.THINKING,
    Kind.MODEL: State.THINKING,
    Kind.CALL: State.CALLING,
    Kind.TOOL: State.OBSERVING,
    Kind.REQUEST: State.WAITING,
}


def state_after(step: Step) -> State | None:
    """None for a step that leaves the state as it was."""
    if Kind.RESULT.matches(step):
        return State.FAILED if step.data["status"] == "failed" else State.DONE
    return _ENTERED_BY.get(step.kind)
