"""A reply's bytes, streamed or not, read into one completion. Nothing here depends on how they were split."""

import re
from abc import ABC, abstractmethod

from planact.core.data.json import Json, JsonObject
from planact.models.lenient_json import as_object, objects, parse

MAX_REPLY_BYTES = 128 * 2**20
_LINE_END = re.compile(rb"[\r\n]+")
_EVENT_STARTS = (b"data:", b"event:", b"id:", b"retry:", b":")
_PADDING = b"\xef\xbb\xbf \t\r\n"


class MalformedReply(Exception):
    """The body is not a completion."""


class Stream(ABC):
    """Puts one protocol's events together."""

    is_finished = False
    """Whether the events so far make a whole reply."""
    is_closed = False
    """Whether the last event has come."""

    @abstractmethod
    def add(self, event: JsonObject) -> None: ...

    @abstractmethod
    def completion(self) -> JsonObject:
        """What arrived, in the shape of an unstreamed reply."""


class BodyReader:
    """Takes server-sent events or plain JSON, whichever the server chose to send."""

    def __init__(self, stream: Stream | None = None) -> None:
        self._stream = stream
        self._buffer = bytearray()
        self._size = 0
        self._streamed: bool | None = None if stream else False
        self._event = b""
        self._failing = self._done = False
        self._error: Json = None

    def feed(self, data: bytes) -> bool:
        """Take more of the body. True once a stream has ended."""
        self._size += len(data)
        if self._size > MAX_REPLY_BYTES:
            raise MalformedReply(f"a reply of more than {MAX_REPLY_BYTES >> 20} MB")
        self._buffer += data
        if self._streamed is None:
            self._buffer = self._buffer.lstrip(_PADDING)
            if len(self._buffer) < len(b"event:"):
                return False
            self._streamed, data = self._buffer.startswith(_EVENT_STARTS), bytes(self._buffer)
        if self._streamed and _LINE_END.search(data):
            *lines, rest = _LINE_END.split(self._buffer)
            self._buffer = bytearray(rest)
            for line in lines:
                self._read_line(bytes(line))
        return self._done

    @property
    def is_finished(self) -> bool:
        """Whether a stream said that the reply was over."""
        return self._done or bool(self._stream and self._stream.is_finished)

    def completion(self) -> JsonObject:
        """Raises MalformedReply. An error in mid-stream is under "error", beside what came before it."""
        if not (self._streamed and self._stream):
            if not (found := objects(parse(bytes(self._buffer)))):
                raise MalformedReply(f"a reply that is not JSON: {self._buffer[:200].decode(errors='replace')!r}")
            return found[0]
        self._read_line(bytes(self._buffer))
        if self._error:
            return self._stream.completion() | {"error": self._error}
        if self._event or not self.is_finished:
            raise MalformedReply("a stream that broke off")
        return self._stream.completion()

    def _read_line(self, line: bytes) -> None:
        name, _, value = line.partition(b":")
        value = value.strip()
        if self._done or not value:
            return
        if name == b"event":
            self._failing = value == b"error"
        elif name == b"data" and value == b"[DONE]":
            self._done = True
        elif name == b"error" or (name == b"data" and self._failing):
            self._fail(parse(value) or value.decode(errors="replace"))
        elif name == b"data" and (self._event or value.startswith(b"{")):
            # An event may span lines, and some servers put no blank line between events: go by what parses.
            if self._event[-1:] not in b"[,:" and value.startswith(b"{"):
                raise MalformedReply(f"a stream with a broken event: {self._event[:200].decode(errors='replace')!r}")
            self._event += value
            if value.endswith(b"}") and (event := parse(self._event, in_pieces=True)) is not None:
                self._event = b""
                self._take(event)

    def _take(self, event: JsonObject) -> None:
        assert self._stream
        self._stream.add(event)
        self._done = self._stream.is_closed
        if event.get("error") or event.get("type") == "error":
            self._fail(event)

    def _fail(self, error: Json) -> None:
        self._error, self._done = as_object(error).get("error") or error, True
