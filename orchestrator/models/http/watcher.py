"""Following a reply while it is written: passing its text on, reporting progress, and cutting a loop short."""

from collections.abc import Callable
from dataclasses import replace

from planact.core.data.json import Json
from planact.core.llm.messages import Reply
from planact.models.emulation.live_text import LiveText
from planact.models.http.wire_request import WireRequest
from planact.models.lenient_json import joined, text_of

REPEATED = "it kept repeating itself, and was cut short. Say each thing once"

# All in characters.
_CHECK_EVERY = 200
_REMEMBERED = 12_000
_PROBE = 200
_LOOP, _LOOP_OF_SHORT_UNITS, _SHORT_UNIT = 2_000, 8_000, 10  # zeros, rules and padding repeat for good reasons
_KEPT = 300  # more of a loop in the history would invite the next one
_FEWEST_REPEATS = 5


class Repeating(Exception):
    """Raised through the transport, to hang up on a reply that is stuck in a loop."""


class Watcher:
    def __init__(self, sent: WireRequest) -> None:
        request = sent.request
        self._sent = sent
        self._live = LiveText(sent, request.on_text) if request.on_text else None
        self._on_progress: Callable[[int], None] | None = request.on_progress
        self._start = self._tail = self._half = ""
        self._size = self._checked = 0

    def text(self, piece: Json) -> None:
        """More of the answer."""
        piece = text_of(piece)
        if len(self._start) < _KEPT:
            self._start += piece
        if self._live and piece:
            whole = self._half + piece
            self._half = whole[-1] if "\ud800" <= whole[-1] <= "\udbff" else ""
            self._live.feed(joined([whole.removesuffix(self._half)]))
        self.other(piece)

    def other(self, piece: Json) -> None:
        """More of the reasoning, or of a call's arguments."""
        piece = text_of(piece)
        self._tail += piece
        self._size += len(piece)
        if self._size - self._checked >= _CHECK_EVERY:
            self._checked, self._tail = self._size, self._tail[-_REMEMBERED:]
            if self._on_progress:
                self._on_progress(self._size // 4)
            if ends_in_a_loop(self._tail, self._sent):
                raise Repeating

    def finish(self, reply: Reply) -> None:
        if self._live and not (reply.calls and self._sent.uses_actions):
            self._live.finish(reply.text)

    def cut_reply(self) -> Reply:
        """What stands for a reply that was hung up on. The server never said what it used."""
        return shortened(Reply(joined([self._start]), output_tokens=min(self._size // 3, self._sent.cap)))


def shortened(looping: Reply) -> Reply:
    return replace(looping, text=looping.text[:_KEPT], calls=(), truncated=True, vendor=None, error=REPEATED)


def ends_in_a_loop(text: str, sent: WireRequest) -> bool:
    """Whether the end is one passage over and over, and not a copy of something as repetitive in the prompt."""
    if len(text) < _LOOP or (before := text.rfind(text[-_PROBE:], -_REMEMBERED, -1)) < 0:
        return False
    period = len(text) - _PROBE - before
    span = max(_LOOP_OF_SHORT_UNITS if period < _SHORT_UNIT else _LOOP, _FEWEST_REPEATS * period)
    if len(text) < span or text[-span:-period] != text[period - span :]:
        return False
    return not any(text[-span:] in message.content for message in sent.messages if message.role != "assistant")
