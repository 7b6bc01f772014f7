"""The answer's text while it streams: without think blocks, calls written as text, or an action's envelope."""

import re
from collections.abc import Callable

from planact.core.data.json import string_so_far
from planact.models import quirks
from planact.models.emulation.json_tools import FINISH
from planact.models.emulation.reply_text import THOUGHT_TAGS
from planact.models.emulation.tool_call_parsing import call_starts
from planact.models.http.wire_request import WireRequest

_ANSWER_START = re.compile(
    rf'\s*\{{\s*(?:"thought"\s*:\s*"(?:[^"\\]|\\.)*+"\s*,\s*)?"action"\s*:\s*"{FINISH}"\s*,\s*"input"\s*:\s*"'
)
_LONGEST_ENVELOPE = 4000


class LiveText:
    """Passes on what is surely the answer. What is in doubt waits for `finish`, which has the parsed reply."""

    def __init__(self, sent: WireRequest, on_text: Callable[[str], None]) -> None:
        self._sent, self._on_text = sent, on_text
        self._held = ""
        self._shown: list[str] = []
        self._thought_end = "</think>"
        self._after_thought = False
        self._step: Callable[[], None] = self._thinking if quirks.UNOPENED_THOUGHTS in sent.quirks else self._opening

    def feed(self, piece: str) -> None:
        self._held += piece
        self._step()

    def finish(self, answer: str) -> None:
        shown = "".join(self._shown)
        if answer.startswith(shown):
            self._show(answer[len(shown) :])

    def _opening(self) -> None:
        start = self._held.lstrip()
        doubtful = call_starts(self._sent)
        if tag := next((tag for tag in THOUGHT_TAGS if start.startswith(tag)), None):
            self._thought_end = THOUGHT_TAGS[tag]
            self._enter(self._thinking, start)
        elif any(mark != start and mark.startswith(start) for mark in (*THOUGHT_TAGS, *doubtful)):
            return
        elif self._sent.uses_actions:
            self._enter(self._envelope, start)
        elif self._sent.wrapped or start.startswith(doubtful):
            self._enter(self._waiting, "")
        else:
            self._enter(self._answering, start if self._after_thought else self._held)

    def _thinking(self) -> None:
        _, ended, rest = self._held.partition(self._thought_end)
        if ended:
            self._after_thought = True
            self._enter(self._opening, rest)
        else:
            self._held = self._held[-len(self._thought_end) :]

    def _envelope(self) -> None:
        if self._sent.request.schema is not None or len(self._held) > _LONGEST_ENVELOPE:
            self._enter(self._waiting, "")
        elif start := _ANSWER_START.match(self._held):
            self._enter(self._quoted, self._held[start.end() :])

    def _quoted(self) -> None:
        text, rest = string_so_far(self._held)
        self._show(text)
        self._held = rest or ""
        if rest is None:
            self._enter(self._waiting, "")

    def _answering(self) -> None:
        self._show(self._held)
        self._held = ""

    def _waiting(self) -> None:
        self._held = ""

    def _enter(self, step: Callable[[], None], held: str) -> None:
        self._step, self._held = step, held
        step()

    def _show(self, text: str) -> None:
        if text:
            self._shown.append(text)
            self._on_text(text)
