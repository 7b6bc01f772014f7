"""One of Claude's messages, read into a `Reply`."""

from planact.core.data.json import JsonObject, as_text, dumps
from planact.core.llm.messages import Reply
from planact.models.anthropic.thinking import THINKING, checksums
from planact.models.emulation.tool_call_parsing import make_call
from planact.models.http.body_reader import MalformedReply
from planact.models.http.errors import read_error
from planact.models.http.protocol import Declined
from planact.models.http.usage import reported_cost
from planact.models.http.wire_request import WireRequest
from planact.models.lenient_json import as_object, count, objects, text_of

_CUT = ("max_tokens", "model_context_window_exceeded")
_PAUSED = "it was paused before its end. Go on"
_OFF_SCHEMA = "it did not keep to the form that was asked for, and none of its calls were run"


def read(message: JsonObject, sent: WireRequest) -> Reply:
    stop, blocks = message.get("stop_reason"), objects(message.get("content"))
    if message.get("error"):
        raise read_error(message, began=bool(blocks))
    if not isinstance(message.get("content"), list):
        raise MalformedReply(f"a reply with no content in it: {dumps(message)[:200]}")
    if stop == "refusal":
        details = as_object(message.get("stop_details"))
        raise Declined(as_text(details.get("explanation") or details.get("category") or "no reason given"))
    if stop == "schema_enforcement_failed":
        return Reply(error=_OFF_SCHEMA)

    cut = stop in _CUT
    calls = tuple(
        # The arguments of a call that was cut off may be valid as far as they go.
        make_call(block.get("name"), None, sent, cut=True)
        if cut and block is blocks[-1]
        else make_call(block.get("name"), block.get("input"), sent)
        for block in blocks
        if block.get("type") == "tool_use"
    )
    # Citations split a text into many blocks, in mid-sentence too.
    text = "".join(text_of(block.get("text")) for block in blocks if block.get("type") == "text")
    reasoning = "\n\n".join(filter(None, (text_of(block.get("thinking")) for block in blocks)))
    kept: JsonObject = {"blocks": [_echoed(block) for block in blocks if _can_go_back(block)]}
    if any(block["type"] in THINKING for block in kept["blocks"]):
        *_, kept["after"] = checksums(sent)
    if is_paused := stop == "pause_turn" and not calls:
        kept["paused"] = True
    vendor = {sent.origin: kept, "tokens": count(message.get("usage"), "output_tokens")}
    return Reply(text, calls, reasoning, cut, vendor=vendor, error=_PAUSED if is_paused else None)


def read_usage(message: JsonObject) -> Reply:
    """`input_tokens` leaves out what the cache served or took in."""
    usage = as_object(message.get("usage"))
    cached, written = count(usage, "cache_read_input_tokens") or 0, count(usage, "cache_creation_input_tokens") or 0
    return Reply(
        input_tokens=(count(usage, "input_tokens") or 0) + cached + written or None,
        output_tokens=count(usage, "output_tokens"),
        cached_tokens=cached,
        cache_write_tokens=written,
        usd=reported_cost(usage),
    )


def _can_go_back(block: JsonObject) -> bool:
    if block.get("type") == "thinking":  # its text may be empty, but not its signature, which is the last to come
        return isinstance(block.get("thinking"), str) and bool(block.get("signature"))
    return bool(text_of(block.get("text")).strip()) if block.get("type") == "text" else bool(text_of(block.get("type")))


def _echoed(block: JsonObject) -> JsonObject:
    """A call's name and arguments are left out, since the message has them."""
    if block["type"] == "tool_use":
        return {"type": "tool_use", "id": block.get("id")}
    return {key: value for key, value in block.items() if value is not None}
