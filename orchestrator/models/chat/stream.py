"""A chat-completions stream, put together. Servers differ most in how they split tool calls."""

from dataclasses import dataclass, field

from planact.core.data.json import Json, JsonObject, as_text, loads
from planact.models.chat.reply import call_entries, split_content
from planact.models.http.body_reader import Stream
from planact.models.http.watcher import Watcher
from planact.models.lenient_json import as_object, joined, objects

_GROWING = ("content", "reasoning", "reasoning_content", "refusal")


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


class ChatStream(Stream):
    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher
        self._top: JsonObject = {}
        self._fields: JsonObject = {}
        self._texts: dict[str, list[str]] = {}
        self._details: list[JsonObject] = []
        self._calls: list[_Call] = []
        self._finish: Json = None

    def completion(self) -> JsonObject:
        message = self._fields | {name: joined(pieces) for name, pieces in self._texts.items()}
        if self._details:
            message["reasoning_details"] = [
                {key: joined([value]) if isinstance(value, str) else value for key, value in detail.items()}
                for detail in self._details
            ]
        if self._calls:
            message["tool_calls"] = [
                call.extras | {"id": call.id, "function": {"name": call.name, "arguments": joined(call.pieces)}}
                for call in self._calls
            ]
        return self._top | {"choices": [{"message": message, "finish_reason": self._finish}]}

    def add(self, chunk: JsonObject) -> None:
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
        self.is_closed = bool(self._top.get("error"))
        self.is_finished = self._finish is not None

    def _read_delta(self, delta: JsonObject) -> None:
        for name, value in delta.items():
            if not value or name in ("tool_calls", "function_call"):
                continue
            if name in _GROWING:
                text, reasoning = split_content(value)
                self._texts.setdefault(name, []).append(text)
                if reasoning:
                    self._texts.setdefault("reasoning", []).append(reasoning)
                    self._watcher.other(reasoning)
                (self._watcher.text if name == "content" else self._watcher.other)(text)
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
            self._watcher.other(piece)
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
