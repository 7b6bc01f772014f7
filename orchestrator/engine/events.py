"""Events: the journal's steps as listeners see them, and the text that streams between them."""

from dataclasses import dataclass, field

from planact.core.states import State, state_after
from planact.core.steps import Step, task_of
from planact.core.values import JsonObject


@dataclass(frozen=True, kw_only=True)
class Event:
    run_id: str
    kind: str
    key: str
    """The step's path."""
    at: float
    seq: int | None = None
    """Rises in the order of the journal. None for streamed text, which is not stored."""
    task: str | None = None
    state: State | None = None
    text: str = ""
    data: JsonObject = field(default_factory=dict)


def event_of(run_id: str, step: Step) -> Event:
    return Event(
        run_id=run_id,
        kind=step.kind.value,
        key=step.key,
        at=step.at,
        seq=step.seq,
        task=task_of(step.scope),
        state=state_after(step),
        data=step.data,
    )
