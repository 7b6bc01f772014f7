"""Noticing that an agent is getting nowhere, without asking it."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from planact.core.data.json import dumps
from planact.core.journal.rows import ToolRow
from planact.core.journal.steps import Step
from planact.core.llm.messages import ToolCall
from planact.roles.tools.tool import Tool
from planact.roles.work_context import Failure

_FAILED_TURNS = 3
_STALE_TURNS = 2
_ALIKE = 0.6
_WORD = re.compile(r"[0-9]+|[a-z]+|\w|!=|[-+*/%<>=&|^~]")
_NUDGE = "You are repeating calls and learning nothing new. Try something different, or answer with what you have."


class _SeenCall(NamedTuple):
    tool: str
    result: int
    """A hash of it."""
    words: list[str]
    """Of its arguments."""
    may_be_reworded: bool


class Sighting(NamedTuple):
    """What the detector needs to know of one turn."""

    calls: list[_SeenCall]
    error: str | None
    """Set if every call failed."""


def sighting_of(calls: Sequence[ToolCall], results: Sequence[Step[ToolRow]], tools: Mapping[str, Tool]) -> Sighting:
    seen = []
    for call, result in zip(calls, results, strict=True):
        text = dumps([value for _, value in sorted(call.arguments.items())])
        # Writes that differ at all do different things, however alike their "ok" looks.
        reads = call.name in tools and tools[call.name].effect == "read"
        words = _WORD.findall(text.casefold()) if reads else [dumps(sorted(call.arguments)), text]
        # Only a phrase can be reworded: two paths or names that differ a little are two things.
        is_phrase = any(isinstance(value, str) and " " in value for value in call.arguments.values())
        gave = hash(dumps(result.data.get("data", result.data.get("error"))))
        seen.append(_SeenCall(call.name, gave, words, reads and is_phrase))
    return Sighting(seen, None if any(result.data["ok"] for result in results) else results[-1].data["error"])


class LoopDetector:
    """A turn is stale when each of its calls was made before, or nearly, with the same result. That covers A-A-A and
    A-B-A-B, and spares paging and polling for as long as their results change."""

    def __init__(self) -> None:
        self.latest: Sighting | None = None
        self._seen: defaultdict[tuple[str, int], list[list[str]]] = defaultdict(list)
        self._failed = 0
        self._stale = 0
        self._nudged = False

    def note(self, turn: Sighting) -> str | None:
        """A nudge for the model, if it needs one. Raises Failure when it is time to stop."""
        self.latest = turn
        self._failed = 0 if turn.error is None else self._failed + 1
        if self._failed >= _FAILED_TURNS:
            raise Failure(f"Tool calls failed in {self._failed} turns running. The last: {turn.error}")
        repeats = [self._is_repeat(call) for call in turn.calls]
        self._stale = self._stale + 1 if all(repeats) else 0
        if self._stale < _STALE_TURNS:
            return None
        if self._nudged:
            raise Failure(f"Stopped in a loop: {turn.calls[0].tool} was called again and again with no new result.")
        self._nudged = True
        return _NUDGE

    def _is_repeat(self, call: _SeenCall) -> bool:
        earlier = self._seen[call.tool, call.result]
        if call.words in earlier:
            return True
        if call.may_be_reworded and any(_alike(set(call.words), set(other)) for other in earlier[-20:]):
            return True
        earlier.append(call.words)
        return False


def _alike(one: set[str], other: set[str]) -> bool:
    """Another number is another page or record, and another operator another question: neither is a rewording."""
    return all(word.isalpha() for word in one ^ other) and len(one & other) >= _ALIKE * len(one | other)
