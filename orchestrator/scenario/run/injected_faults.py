"""The faults that a scenario declares. Each is tied to a step's key, so it strikes the same step in any order."""

import re
from collections import Counter
from collections.abc import Sequence

from planact.core.data.json import JsonObject
from planact.core.journal.steps import scope_of, task_of
from planact.core.llm.messages import ModelRequest, Reply, ToolCall
from planact.core.llm.model import Fault, ModelError
from planact.scenario.file.base_model import fits
from planact.scenario.file.spec import FaultSpec
from planact.testing import script_names

_MODEL_FAULTS: dict[str | int, tuple[Fault, str]] = {
    429: (Fault.RATE_LIMITED, "429 Too Many Requests"),
    500: (Fault.UNAVAILABLE, "500 Internal Server Error"),
    "timeout": (Fault.UNAVAILABLE, "The request timed out"),
}


def names_of(key: str) -> list[str]:
    """What a file may call the work that a step belongs to: `sky@2`, `sky`, `review`, `repair:sky`."""
    return script_names(ModelRequest((), key=key, task=task_of(scope_of(key))))


class Faults:
    def __init__(self, declared: Sequence[FaultSpec]) -> None:
        self._declared = declared
        self._strikes = Counter[tuple[int, str]]()
        self._spoiled: dict[str, set[str]] = {}

    def strike(self, key: str, tool: str | None = None, arguments: JsonObject | None = None) -> FaultSpec | None:
        """The fault for this attempt at a model's request or a tool's call, if any."""
        turn = int(found[1]) if (found := re.search(r"/turn/(\d+)", key)) else None
        for number, fault in enumerate(self._declared):
            # A crash happens once, wherever it happens.
            tally = (number, "" if fault.fault == "crash" else key)
            if (
                fault.tool == tool
                and fits(fault.arguments, arguments or {})
                and fault.task in (None, *names_of(key))
                and (fault.turn or (turn if tool else 1)) == turn
                and self._strikes[tally] < fault.times
            ):
                self._strikes[tally] += 1
                return fault
        return None

    def spoil(self, request: ModelRequest, fault: FaultSpec) -> Reply:
        """A malformed reply. For the other faults of a model, this raises."""
        if fault.fault != "malformed":
            kind, message = _MODEL_FAULTS[fault.fault]
            raise ModelError(kind, fault.message or message)
        self._spoiled.setdefault(scope_of(request.key), set()).add(request.key)
        if request.schema:
            return Reply(text='{"answer": [1, ')
        if request.tools:
            return Reply(calls=(ToolCall(request.tools[0].name, error="The arguments are not valid JSON."),))
        return Reply()

    def spoiled_turns(self, key: str) -> int:
        return len(self._spoiled.get(scope_of(key), ()))

    def idle(self) -> list[int]:
        """The positions of those that never struck."""
        return sorted(set(range(len(self._declared))) - {number for number, _ in self._strikes})
