"""A Responses stream. Its deltas serve only those who watch: finished items come whole."""

from planact.core.data.json import JsonObject, jsonable
from planact.models.http.body_reader import MalformedReply, Stream
from planact.models.http.watcher import Watcher
from planact.models.lenient_json import as_object, text_of

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")


class ResponsesStream(Stream):
    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher
        self._items: list[JsonObject] = []
        self._response: JsonObject = {}
        self._began = self._is_commentary = False

    def add(self, event: JsonObject) -> None:
        kind = text_of(event.get("type"))
        if kind == "response.output_text.delta" and not self._is_commentary:
            self._began = True
            self._watcher.text(event.get("delta"))
        elif kind.endswith(".delta"):
            self._began = True
            self._watcher.other(event.get("delta"))
        elif kind == "response.output_item.added":
            self._is_commentary = as_object(event.get("item")).get("phase") == "commentary"
        elif kind == "response.output_item.done":
            self._items.append(as_object(event.get("item")))
        elif kind in _LAST_EVENTS:
            self._response = {"status": kind.removeprefix("response.")} | as_object(event.get("response"))
            self.is_finished = self.is_closed = True

    def completion(self) -> JsonObject:
        # The last event repeats the items, and has the one that a limit cut short as well. Some servers leave them out.
        repeated = self._response.get("output")
        items = self._items + (repeated[len(self._items) :] if isinstance(repeated, list) else [])
        try:
            whole: JsonObject = jsonable(self._response | {"output": items or [{}] * self._began})
        except ValueError:
            raise MalformedReply("a response that is nested too deeply") from None
        return whole
