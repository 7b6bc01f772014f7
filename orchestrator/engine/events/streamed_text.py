"""A reply's text on its way to listeners."""

import re
from collections.abc import Callable

from planact.core.data.json import string_so_far
from planact.engine.events.event_feed import EventFeed


class TextStream:
    """One attempt's text, redacted even where a secret straddles two deltas."""

    def __init__(self, feed: EventFeed, key: str, field: bool | str) -> None:
        self._feed, self._key = feed, key
        self._take: Callable[[str], None] = self._emit
        if isinstance(field, str):
            self._take = _FieldStream(field, self._emit)
        self._held = ""
        self._began = False

    def __call__(self, delta: str) -> None:
        self._began = True
        self._take(delta)

    def finish(self, whole: str) -> None:
        if not self._began:  # the model does not stream
            self._take(whole)
        self._feed.text(self._key, self._held)

    def _emit(self, text: str) -> None:
        shown, self._held = self._feed.redactor.split(self._held + text)
        self._feed.text(self._key, shown)


class _FieldStream:
    """One text field out of a JSON reply that is still arriving."""

    def __init__(self, field: str, emit: Callable[[str], None]) -> None:
        self._opening = re.compile(rf'(?<!\\)"{field}"\s*:\s*"')
        self._emit = emit
        self._buffer = ""
        self._inside = False
        self._closed = False

    def __call__(self, delta: str) -> None:
        if self._closed:
            return
        self._buffer += delta
        if not self._inside:
            if not (opening := self._opening.search(self._buffer)):
                self._buffer = self._buffer[-64:]
                return
            self._inside, self._buffer = True, self._buffer[opening.end() :]
        text, rest = string_so_far(self._buffer)
        self._buffer, self._closed = rest or "", rest is None
        if text:
            self._emit(text)
