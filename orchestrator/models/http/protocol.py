"""What a protocol must supply. All else is shared."""

from collections.abc import Callable
from dataclasses import dataclass

from planact.core.data.json import JsonObject
from planact.core.llm.messages import Reply
from planact.models.http.body_reader import Stream
from planact.models.http.watcher import Watcher
from planact.models.http.wire_request import WireRequest
from planact.models.quirks import Quirks


@dataclass(frozen=True)
class Protocol:
    name: str
    route: str
    write: Callable[[WireRequest, JsonObject], JsonObject]
    """The body, given the model's name and the user's settings."""
    stream: Callable[[Watcher], Stream]
    read_usage: Callable[[JsonObject], Reply]
    """The counts alone, which a completion that failed may have too."""
    read: Callable[[JsonObject, WireRequest], Reply]
    """All but the counts. Raises MalformedReply, Declined, or ProviderError."""
    quirks: Quirks = frozenset()
    """What no endpoint can do through this protocol."""


class Declined(Exception):
    """The model, or a filter in front of it, would not answer."""
