"""The faults that a scenario declares. Each is tied to a step's key, so it hits the same step in any order."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence

from planact.core.data.json import JsonObject, digest
from planact.core.journal import keys
from planact.core.llm.faults import Fault, ModelError
from planact.core.llm.messages import ModelRequest, Reply, ToolCall
from planact.core.stops import Interrupted
from planact.scenario.file.base_model import fits
from planact.scenario.file.spec import FaultSpec
from planact.testing import script_names

_SHUFFLE_SECONDS = 0.02
_MODEL_FAULTS: dict[str | int, tuple[Fault, str]] = {
    429: (Fault.RATE_LIMITED, "429 Too Many Requests"),
    500: (Fault.UNAVAILABLE, "500 Internal Server Error"),
    "timeout": (Fault.UNAVAILABLE, "The request timed out"),
}


class Faults:
    def __init__(self, declared: Sequence[FaultSpec], seed: int | None) -> None:
        """With a `seed`, every step is delayed a little, so that steps end in another order."""
        self.on_crash: Callable[[], Awaitable[None]] | None = None
        self._declared, self._seed = declared, seed
        self._injected = Counter[tuple[int, str]]()
        self._malformed: set[str] = set()

    async def due(self, key: str, tool: str | None = None, arguments: JsonObject | None = None) -> FaultSpec | None:
        """The fault for this attempt at a model's request or a tool's call, if any."""
        if self._seed is not None:
            await asyncio.sleep(int(digest([self._seed, key], 4), 16) / 16**4 * _SHUFFLE_SECONDS)
        turn = keys.turn_number(key)
        for number, fault in enumerate(self._declared):
            # A crash happens once, wherever it happens.
            tally = (number, "" if fault.fault == "crash" else key)
            if (
                fault.tool == tool
                and fits(fault.arguments, arguments or {})
                and fault.task in (None, *script_names(key))
                and (fault.turn or (turn if tool else 1)) == turn
                and self._injected[tally] < fault.times
            ):
                self._injected[tally] += 1
                return fault
        return None

    async def crash(self) -> None:
        """A run that the user resumes by hand is not crashed again."""
        if self.on_crash:
            await self.on_crash()
            raise Interrupted("The scenario crashed the process.")

    def failed_reply(self, request: ModelRequest, fault: FaultSpec) -> Reply:
        """A malformed reply. For the other faults of a model, this raises."""
        if fault.fault != "malformed":
            kind, message = _MODEL_FAULTS[fault.fault]
            raise ModelError(kind, fault.message or message)
        self._malformed.add(request.key)
        if request.schema:
            return Reply(text='{"answer": [1, ')
        if request.tools:
            return Reply(calls=(ToolCall(request.tools[0].name, error="The arguments are not valid JSON."),))
        return Reply()

    def check_probe(self, request: ModelRequest) -> None:
        """A fault that names no task stands for an outage, which a probe of the endpoint meets too."""
        for fault in self._declared:
            if fault.task is None and fault.tool is None and fault.fault in _MODEL_FAULTS:
                self.failed_reply(request, fault)

    def malformed_turns(self, key: str) -> int:
        return sum(keys.scope_of(other) == keys.scope_of(key) for other in self._malformed)

    def unused(self) -> list[int]:
        """The positions of those that were never injected."""
        return sorted(set(range(len(self._declared))) - {number for number, _ in self._injected})
