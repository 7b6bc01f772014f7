"""What is kept of a request and its raw reply, for people who debug. It stays small, and holds no file."""

from planact.core.data.json import Json, JsonObject
from planact.models import quirks
from planact.models.http.wire_request import WireRequest

_BULK = ("messages", "input", "system", "instructions", "tools")
_LONGEST_TEXT = 2000


def settings_of(body: JsonObject) -> JsonObject:
    return {name: _without_schema(value) for name, value in body.items() if name not in _BULK}


def wire_record(sent: WireRequest, completion: JsonObject, provider: str) -> JsonObject:
    tool_protocol = "native" if quirks.NO_TOOLS not in sent.quirks else "json" if sent.format else "prompt"
    if "output" in completion:  # a response repeats the request
        completion = {name: value for name, value in completion.items() if name not in (*_BULK, "text")}
    return {
        "request": sent.settings,
        "protocol": tool_protocol,
        "provider": provider,
        "response": _abridged(completion),
    }


def _without_schema(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _without_schema(item) for key, item in value.items() if key != "schema"}
    return value


def _abridged(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _abridged(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_abridged(item) for item in value[:100]]
    if isinstance(value, str) and len(value) > _LONGEST_TEXT:
        return f"{value[:_LONGEST_TEXT]}… ({len(value):,} characters)"
    return value
