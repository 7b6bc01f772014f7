"""A Messages stream, put together block by block."""

from collections import defaultdict

from planact.core.data.json import JsonObject, as_text
from planact.models.http.body_reader import MalformedReply, Stream
from planact.models.http.watcher import Watcher
from planact.models.lenient_json import as_object, joined, parse, text_of

_GROWING = ("text", "thinking", "signature", "partial_json")


class MessagesStream(Stream):
    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher
        self._message: JsonObject = {}
        self._blocks: dict[str, JsonObject] = {}
        self._pieces: dict[tuple[str, str], list[str]] = defaultdict(list)

    def add(self, event: JsonObject) -> None:
        kind, index = event.get("type"), as_text(event.get("index"))
        if kind == "content_block_delta":
            self._grow(index, as_object(event.get("delta")))
        elif kind == "content_block_start":
            self._blocks[index] = as_object(event.get("content_block"))
            self._watcher.text(self._blocks[index].get("text"))
        elif kind == "message_start":
            self._message = as_object(event.get("message"))
        elif kind == "message_delta":
            # These counts are totals, and replace the first ones.
            counts = {name: value for name, value in as_object(event.get("usage")).items() if value is not None}
            usage = as_object(self._message.get("usage")) | counts
            self._message |= as_object(event.get("delta")) | {"usage": usage}
            self.is_finished = bool(self._message.get("stop_reason"))
        elif kind == "message_stop":
            self.is_closed = True

    def completion(self) -> JsonObject:
        for (index, name), pieces in self._pieces.items():
            block, text = self._blocks[index], joined(pieces)
            if name != "partial_json":
                block[name] = text_of(block.get(name)) + text
            elif text:
                block["input"] = text if (value := parse(text.encode())) is None else value
        return self._message | {"content": list(self._blocks.values())}

    def _grow(self, index: str, delta: JsonObject) -> None:
        if (block := self._blocks.get(index)) is None:
            raise MalformedReply("a stream that lost the start of a block")
        if "citation" in delta:
            block["citations"] = [*(block.get("citations") or ()), delta["citation"]]
        for name in _GROWING:
            if piece := text_of(delta.get(name)):
                self._pieces[index, name].append(piece)
                if name != "signature":
                    (self._watcher.text if name == "text" else self._watcher.other)(piece)
