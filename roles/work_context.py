"""What a unit of work is given in order to reach the world. The engine fills it in."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from planact.core.data.json import JsonObject
from planact.core.journal.rows import ModelRow, Sent
from planact.core.journal.steps import Journal, Step
from planact.core.llm.messages import ModelRequest
from planact.core.llm.model import Model
from planact.core.stops import Waiting
from planact.core.workspace import Artifact, View
from planact.roles.human_requests import unread_message
from planact.roles.tools.approvals import Approvals
from planact.roles.tools.effects import SpokenFor
from planact.roles.tools.outside_guard import OutsideGuard

if TYPE_CHECKING:
    from planact.roles.tools.context import ToolContext
    from planact.roles.tools.effects import EarlierEffects
    from planact.roles.tools.invoker import Invoker

Hook = Callable[["ToolContext", Any], Any]


class Gateway(Protocol):
    async def ask(
        self,
        model: Model,
        request: ModelRequest,
        record: Sent,
        *,
        bound: Callable[[], int],
        streams: bool | str = False,
    ) -> Step[ModelRow]:
        """Get a reply within the budget, with retries, and record it with `record` under the request's key.

        `bound` gives an upper bound on the input tokens. `streams` says whether listeners get the text as it arrives,
        or which JSON field of it. Raises a Halt, or ModelError if the request is at fault.
        """

    def tell(self, key: str, text: str) -> None:
        """Give listeners an answer that was not streamed as it was written."""


@dataclass(frozen=True)
class RunContext:
    run_id: str
    caller: str | None
    inputs: JsonObject
    deps: Any
    instructions: str
    """The host's, for every agent of this run."""
    journal: Journal
    gateway: Gateway
    invoker: "Invoker"
    policy: Hook | None
    result_filter: Hook | None
    questions: bool
    """Whether agents may ask the user."""
    approvals: Approvals
    guard: OutsideGuard | None
    """None if all the run's sources are trusted."""
    redacts: Callable[[], bool]
    """Whether a placeholder may stand where a value was."""
    awaits_message: Callable[[str], bool]
    """Whether a scenario's message comes before the step with this key."""

    def stop_for_message(self, key: str) -> None:
        """Nothing more is begun until the coordinator has read what the user wrote."""
        if unread_message(self.journal) or self.awaits_message(key):
            raise Waiting("The user has sent a message.")


@dataclass(frozen=True)
class WorkContext:
    run: RunContext
    scope: str
    task: str | None
    view: View
    earlier: Callable[[], "EarlierEffects"]
    """The side effects of earlier attempts, which must not be repeated."""
    is_spoken_for: SpokenFor
    sources_in: Callable[[Artifact], frozenset[str]]
    """Those of the outside text in an artifact."""
    reply: str | None = None
    """Of a call that the coordinator made itself: the round whose reply asked for it."""

    @property
    def journal(self) -> Journal:
        return self.run.journal


class Failure(Exception):
    """The unit of work cannot succeed as it stands."""

    def __init__(self, reason: str, *, work: str | None = None, final: bool = False) -> None:
        super().__init__(reason)
        self.work = work
        """What was done before it stopped."""
        self.final = final
        """A person or a policy said no, so no repair is tried."""
