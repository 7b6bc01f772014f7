"""The seam between planact and a model. Retries, fallbacks and the budget sit above it, in one place."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import TypeAlias

from planact.core.data.json import JsonObject
from planact.core.llm.batches import BatchApi
from planact.core.llm.faults import REQUESTS_FAULTS, Fault, ModelError
from planact.core.llm.messages import ModelRequest, Reply, Usage

__all__ = ["REQUESTS_FAULTS", "Fault", "Model", "ModelError", "Probe", "Send"]


Send: TypeAlias = Callable[[ModelRequest], Awaitable[Reply]]
Probe: TypeAlias = Callable[[ModelRequest, Send], Awaitable[Reply]]
"""Makes one small request with the given function, inside the run's budget and on its record. Raises ModelError."""


class Model(ABC):
    """The base of an adapter: set `name`, and write `complete`. planact adds retries, the budget and the record."""

    name: str
    context_window: int = 128_000
    max_output_tokens: int | None = None
    usual_output_tokens: int = 4_096
    """Where there is no `max_output_tokens`: a limit that the endpoint is sure to take, for a budget to start from."""
    provider: str = ""
    """Who serves the model, as OpenTelemetry names providers."""
    retries: int = 4
    backoff: float = 0.5
    """Seconds before the first retry; it doubles each time."""
    fallbacks: Sequence["Model"] = ()
    secrets: Sequence[str] = ()
    """Values that must never reach the store."""
    shows_schema: bool = False
    """Whether the adapter sees to a request's `show_schema` itself. If not, it gets the schema in the messages."""

    is_scripted: bool = False
    """A script answers by a request's key, so a map step asks it for every item, alone, and reuses nothing."""

    @property
    def identity(self) -> str | None:
        """The same for models that would answer alike, so that their answers can be reused. None allows no reuse."""
        return None if self.is_scripted else f"{type(self).__module__}.{type(self).__qualname__} {self.name}"

    @property
    def native_tools(self) -> bool:
        """False for a model with no function calling, whose adapter imitates it. Any reply may reveal that."""
        return True

    @property
    def sees_images(self) -> bool:
        """False for a model that is known to take text only. Any reply may reveal that."""
        return True

    @property
    def knows_window(self) -> bool:
        """False while `context_window` is only the default."""
        return self.context_window != Model.context_window

    @property
    def batches(self) -> BatchApi | None:
        """The provider's half-price queue, or None if it is known to have none."""
        return None

    def has_reply(self, key: str) -> bool:
        """False where a script or a recording ends before the request with this key. Only optional requests ask."""
        return True

    def enforces(self, schema: JsonObject) -> bool:
        """Whether the endpoint is asked to hold a reply without tools to this schema. Any refusal may change that."""
        return False

    @abstractmethod
    async def complete(self, request: ModelRequest) -> Reply:
        """Make exactly one request. Raises ModelError."""

    async def confirm(self, request: ModelRequest, reply: Reply, probe: Probe) -> None:
        """Called with each reply. If a probe shows that the endpoint ignored part of the request, raises ModelError."""
        return

    def connect(self) -> AbstractAsyncContextManager[object]:
        """Held open around all calls, by each orchestrator that uses the model, on that orchestrator's loop."""
        return nullcontext()

    def cost(self, usage: Usage) -> float | None:
        """In dollars, or None when no price is known. Called for every request: it must be quick."""
        return None
