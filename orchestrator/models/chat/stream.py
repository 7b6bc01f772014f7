"""A reply's bytes, streamed or not, put together as one completion. Nothing here depends on how they were split."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field

from planact.core.data.json import Json, JsonObject, as_text, jsonable, loads

MAX_REPLY_BYTES = 128 * 2**20
_LINE_END = re.compile(rb"[\r\n]+")
_EVENT_STARTS = (b"data:", b"event:", b"id:", b"retry:", b":")
_GROWING = ("content", "reasoning", "reasoning_content", "refusal")
_PADDING = b"\xef\xbb\xbf \t\r\n"


class MalformedReply(Exception):
    """The body is not a completion."""


def as_object(value: Json) -> JsonObject:
    return value if isinstance(value, dict) else {}


def objects(value: Json) -> list[JsonObject]:
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict)]


def split_content(content: Json) -> tuple[str, str]:
    """The text and the reasoning in a `content`, which may be a list of typed parts."""
    if not isinstance(content, list):
        return "" if content is None else as_text(content), ""
    text = reasoning = ""
    for part in content:
        if not isinstance(part, dict):
            text += split_content(part)[0]
        elif part.get("type") in ("thinking", "reasoning"):
            reasoning += split_content(part.get("thinking") or part.get("text"))[0]
        else:
            text += split_content(part.get("text"))[0]
    return text, reasoning


def call_entries(message: JsonObject) -> list[JsonObject]:
    legacy = message.get("function_call")
    return objects(message.get("tool_calls")) or ([{"function": legacy}] if legacy else [])


@dataclass
class _Call:
    index: Json
    id: Json
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    extras: JsonObject = field(default_factory=dict)

    def is_whole(self) -> bool:
        if not self.pieces or self.pieces[-1].rstrip()[-1:] not in '}"':
            return False
        try:
            return isinstance(loads("".join(self.pieces)), dict | str)
        except ValueError:
            return False


class Assembler:
    def __init__(self, on_content: Callable[[str], None] | None = None) -> None:
        self._on_content = on_content
        self._buffer = bytearray()
        self._size = 0
        self._streamed: bool | None = None
        self._event = b""
        self._failing = self._done = False
        self._top: JsonObject = {}
        self._fields: JsonObject = {}
        self._texts: dict[str, list[str]] = {}
        self._details: list[JsonObject] = []
        self._calls: list[_Call] = []
        self._finish: Json = None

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
        return self._done or self._finish is not None

    def completion(self) -> JsonObject:
        """What arrived, in the shape of an unstreamed reply. Raises Garbled."""
        if not self._streamed:
            found = objects(parse(bytes(self._buffer)))
            if not found:
                raise MalformedReply(f"a reply that is not JSON: {self._buffer[:200].decode(errors='replace')!r}")
            return found[0]
        self._read_line(bytes(self._buffer))
        if not self._top.get("error") and (self._event or not self.is_finished):
            raise MalformedReply("a stream that broke off")
        message = self._fields | {name: "".join(pieces) for name, pieces in self._texts.items()}
        if self._details:
            message["reasoning_details"] = self._details
        if self._calls:
            message["tool_calls"] = [
                call.extras | {"id": call.id, "function": {"name": call.name, "arguments": "".join(call.pieces)}}
                for call in self._calls
            ]
        return self._top | {"choices": [{"message": message, "finish_reason": self._finish}]}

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
            error = parse(value) or value.decode(errors="replace")
            self._read_chunk({"error": as_object(error).get("error") or error})
        elif name == b"data" and (self._event or value.startswith(b"{")):
            # An event may span lines, and some servers put no blank line between events: go by what parses.
            if self._event[-1:] not in b"[,:" and value.startswith(b"{"):
                raise MalformedReply(f"a stream with a broken event: {self._event[:200].decode(errors='replace')!r}")
            self._event += value
            if value.endswith(b"}") and (chunk := parse(self._event)) is not None:
                self._event = b""
                self._read_chunk(chunk)

    def _read_chunk(self, chunk: JsonObject) -> None:
        for name, value in chunk.items():
            if name == "usage" and isinstance(value, dict):
                self._top[name] = self._top.get(name, {}) | {key: count for key, count in value.items() if count}
            elif value and name not in ("choices", "obfuscation", "usage"):
                self._top[name] = value
        for choice in objects(chunk.get("choices"))[:1]:
            self._finish = choice.get("finish_reason") or self._finish
            self._top |= {name: choice[name] for name in ("error", "usage") if as_object(choice.get(name))}
            # A closing chunk may repeat the whole message.
            whole = None if self._texts or self._calls else choice.get("message")
            self._read_delta(as_object(choice.get("delta") or whole))
        self._done = bool(self._top.get("error"))

    def _read_delta(self, delta: JsonObject) -> None:
        for name, value in delta.items():
            if not value or name in ("tool_calls", "function_call"):
                continue
            if name in _GROWING:
                text, reasoning = split_content(value)
                self._texts.setdefault(name, []).append(text)
                if reasoning:
                    self._texts.setdefault("reasoning", []).append(reasoning)
                if name == "content" and text and self._on_content:
                    self._on_content(text)
            elif name == "reasoning_details":
                for detail in objects(value):
                    self._read_detail(detail)
            else:
                self._fields[name] = value
        for fragment in call_entries(delta):
            self._read_fragment(fragment)

    def _read_detail(self, detail: JsonObject) -> None:
        last = self._details[-1] if self._details else None
        if last is None or "data" in detail or any(last.get(key) != detail.get(key) for key in ("type", "index")):
            self._details.append(detail)
            return
        for key, value in detail.items():
            if value:
                last[key] = f"{last.get(key) or ''}{value}" if key in ("text", "summary") else value

    def _read_fragment(self, fragment: JsonObject) -> None:
        function = as_object(fragment.get("function"))
        index, identity, name = fragment.get("index"), fragment.get("id"), as_text(function.get("name") or "")
        piece = "" if function.get("arguments") is None else as_text(function["arguments"])
        call = self._continued(index, identity, name, piece)
        if call is None:
            self._calls.append(call := _Call(index, identity))
        call.id = call.id or identity
        call.name += "" if name == call.name else name
        if piece:
            if call.pieces == ["{}"]:  # a placeholder, sent ahead of the real arguments
                call.pieces.clear()
            call.pieces.append(piece)
        call.extras |= {key: value for key, value in fragment.items() if value and key not in ("index", "function")}

    def _continued(self, index: Json, identity: Json, name: str, piece: str) -> _Call | None:
        """The call that a fragment belongs to, or None if it starts one. No single field can be trusted for this."""
        latest = self._calls[::-1]
        by_id = [call for call in latest if identity and call.id == identity]
        by_index = [call for call in by_id or latest if call.index == index]
        call = next(iter(by_index or by_id or latest), None)
        if call is None:
            return None
        opens = piece.lstrip().startswith("{")
        if not name:
            if opens and call.pieces != ["{}"] and call.is_whole():
                # Arguments for a call that was announced earlier, or else for one whose name is yet to come.
                return next((waiting for waiting in self._calls if not waiting.pieces), None)
            return call if by_index or by_id or not identity else None
        if not call.name or (by_index and call.id and not identity and not call.pieces):
            return call  # its name, or the rest of it
        if name != call.name or not by_index or (identity and call.id and not by_id):
            return None
        # The same name again: either it is repeated on every fragment, or the same tool is called once more.
        return None if (opens or not (piece or identity)) and call.is_whole() else call


def parse(data: bytes) -> Json:
    try:
        return loads(data)
    except ValueError:
        pass
    try:  # invalid UTF-8, half a surrogate pair, or a raw line break inside a string
        return jsonable(json.loads(data.decode(errors="replace"), strict=False))
    except (ValueError, RecursionError):
        return None
