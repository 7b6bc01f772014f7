"""The guard against outside text: what a model decides after reading some does not take effect without a person."""

import logging
import re
from collections.abc import Callable, Sequence
from functools import lru_cache

from planact.core.data.json import Json, JsonObject, as_text, jsonable
from planact.core.data.outside_text import in_words, is_prose, is_tool
from planact.core.journal import keys, request_keys
from planact.core.journal.rows import Asked, ToolRow
from planact.core.journal.steps import Kind, Steps
from planact.roles.human_requests import after_reading
from planact.roles.tools.addresses import KnownAddresses, addresses_in
from planact.roles.tools.call_user_code import call
from planact.roles.tools.context import ToolContext
from planact.roles.tools.identity import Identity
from planact.roles.tools.marks import JournalMarks, outside_places, texts_in
from planact.roles.tools.tool import Tool

logger = logging.getLogger("planact.tools")

_SEARCHED_CHARACTERS = 1_000_000
_SHORTEST_QUOTE = 3
_IN_A_NUMBER = re.compile(r"(?<=\d),(?=\d{3})")


class OutsideGuard:
    """For one run."""

    def __init__(self, run_id: str, journal: Steps, marks: JournalMarks, job: Callable[[], JsonObject]) -> None:
        """`job` gives all that the user gave the run, with its `inputs`."""
        self._run_id, self._journal, self.marks, self._job = run_id, journal, marks, job
        self._addresses = KnownAddresses(journal, marks, job)
        self._allowed: set[str] = set()
        self._decisions_seen = self._results_seen = 0
        self._text: str | None = None

    async def holds_back(self, tool: Tool, arguments: JsonObject, identity: Identity, read: Sequence[str]) -> bool:
        """Whether a call waits for a person, given what its caller has `read`."""
        if not read or tool.harmless is True or tool.name in self._allowed_tools():
            return False
        if tool.effect == "read":
            chosen = {name: value for name, value in arguments.items() if identity.defaults.get(name) != value}
            if all(address in self._addresses for address in addresses_in(chosen)):
                return False
        return not await _is_harmless(tool, arguments)

    def explained(self, request: Asked, read: Sequence[str], *, is_only_reason: bool) -> Asked:
        """The request, with what its caller had read."""
        request = after_reading(request, read)
        if quoted := self._quoted(request["call"], request["arguments"]):
            request["quoted"] = quoted
        if is_only_reason:
            request["can_allow"] = True
            if not any("can_allow" in step.data for step in self._journal.of_kind(Kind.REQUEST)):
                request["hint"] = _hint(request["tool"], read[0])
        return request

    def mark(self, row: ToolRow, tool: Tool, arguments: JsonObject, context: ToolContext, opened: set[str]) -> None:
        """Add to the step of a call that has run. `opened` has the sources of what it read from the workspace."""
        if places := outside_places(tool, row, arguments, context.workspace.saved):
            row["outside"] = sorted(map(".".join, places))
        # A harmless tool, such as a sandbox, may only rework what its caller gave it.
        if read := opened.union(context.workspace.sources, context.read if tool.harmless else ()):
            row["read"] = sorted(read)

    def _allowed_tools(self) -> set[str]:
        decisions = self._journal.of_kind(Kind.DECISION)
        for decision in decisions[self._decisions_seen :]:
            request = self._journal.find(Kind.REQUEST, request_keys.request_decided(decision.key))
            if request and decision.data.get("always_in") == self._run_id:  # A fork inherits decisions, but no leave.
                self._allowed.add(request.data["tool"])
        self._decisions_seen = len(decisions)
        return self._allowed

    def _quoted(self, key: str, arguments: JsonObject) -> list[str]:
        """The arguments of which a value stands in outside text. This only informs the person, and decides nothing."""
        own = [
            step.data for step in Kind.TOOL.among(self._journal.within(keys.scope_of(key))) if "outside" in step.data
        ]
        texts = (_searchable([row.get("error", row.get("data")) for row in own]), self._text_of_run())

        def stands(value: Json) -> bool:
            if isinstance(value, dict | list):
                return any(map(stands, value.values() if isinstance(value, dict) else value))
            if value is None or isinstance(value, bool):
                return False
            wanted = _folded(as_text(value).removesuffix(".0"))
            if len(wanted) < _SHORTEST_QUOTE:
                return False
            if not wanted.isdecimal():
                return any(wanted in text for text in texts)
            return any(re.search(rf"{wanted}(?<!\d{wanted})(?!\d)", text) for text in texts)

        return [name for name, value in arguments.items() if stands(value)]

    def _text_of_run(self) -> str:
        """The start of it, so that a request costs the same however wide the run is."""
        if self._text is None:
            self._text = _searchable(self._job()["inputs"])
        results = self._journal.of_kind(Kind.TOOL)
        for step in results[self._results_seen :]:
            if "outside" in step.data and len(self._text) < _SEARCHED_CHARACTERS:
                self._text += "\n" + _searchable(step.data.get("error", step.data.get("data")))
        self._results_seen = len(results)
        return self._text


async def _is_harmless(tool: Tool, arguments: JsonObject) -> bool:
    if not callable(tool.harmless):
        return tool.harmless
    try:
        return bool(await call(tool.harmless, jsonable(arguments)))
    except Exception:
        logger.exception("The harmless predicate of %s failed, so a person is asked", tool.name)
        return False


def _searchable(value: Json) -> str:
    parts, room = [], _SEARCHED_CHARACTERS
    for text in filter(is_prose, texts_in(value)):
        parts.append(_folded(text[:room]))
        if (room := room - len(text)) <= 0:
            break
    return "\n".join(parts)


def _folded(text: str) -> str:
    return _IN_A_NUMBER.sub("", " ".join(text.casefold().split()))


@lru_cache(maxsize=256)  # so that a process logs each of them once
def _hint(tool: str, source: str) -> str:
    cure = "give Orchestrator trusted=True"
    if is_tool(source):
        cure = f"declare {source} with @tool(trusted=True), or {cure}"
    hint = (
        f"{tool} waits for a person because its caller had read text from {in_words([source])}, which others may have "
        f"written. If those are your own words, {cure}. If {tool} can do no harm, declare it with harmless=True."
    )
    logger.warning("%s", hint)
    return hint
