"""The body of a Messages request."""

from planact.core.data.files import File
from planact.core.data.json import JsonObject
from planact.core.llm.messages import Message
from planact.models import quirks
from planact.models.anthropic.thinking import THINKING, checksums, still_valid
from planact.models.http.wire_request import CallIds, WireRequest, base64_of
from planact.models.lenient_json import as_object

_SHORTEST_CACHED = 1024  # tokens; the API caches no shorter prefix
_FAILED = '{"ok":false'  # how the agent loop begins a failed call's result


def write(sent: WireRequest, settings: JsonObject) -> JsonObject:
    # At the top level this marks the end of the conversation, so each turn reads what the one before it wrote.
    body: JsonObject = {"cache_control": {"type": "ephemeral"}} | settings | {"max_tokens": sent.cap}
    if not body["cache_control"] or quirks.no_parameter("cache_control") in sent.quirks:
        del body["cache_control"]
    if sent.streamed:
        body["stream"] = True
    if sent.format:
        form = {"type": "json_schema", "schema": sent.format["schema"]}
        body["output_config"] = as_object(body.get("output_config")) | {"format": form}
    if sent.offers_tools:
        body["tools"] = sent.functions("input_schema")
        if not sent.request.may_call:
            body["tool_choice"] = {"type": "none"}

    ids, is_paused = CallIds(), False
    turns: list[JsonObject] = []
    for message, checksum in zip(sent.messages, checksums(sent), strict=False):
        role = "user"
        if message.role == "system":
            body["system"] = _system(message, sent, body.get("cache_control"))
            continue
        if message.role == "assistant":
            kept = sent.given_back(message.vendor)
            role, blocks, is_paused = "assistant", _said(message, kept, checksum, sent, ids), "paused" in kept
        elif message.role == "tool":
            blocks = [_result(message, ids)]
        elif is_paused:
            continue  # a paused turn goes back as it is, without the request to go on
        else:
            blocks = _content(message)
        if turns and turns[-1]["role"] == role:
            turns[-1]["content"] += blocks
        else:
            turns.append({"role": role, "content": blocks})
    body["messages"] = turns
    return body


def _system(message: Message, sent: WireRequest, caching: JsonObject | None) -> str | list[JsonObject]:
    """A mark of its own lets the other tasks of a role read the tools and instructions from the cache."""
    if caching and message.tokens + sum(tool.tokens for tool in sent.tools.values()) >= _SHORTEST_CACHED:
        return [{"type": "text", "text": message.content, "cache_control": caching}] if message.content else ""
    return message.content


def _said(message: Message, kept: JsonObject, checksum: int, sent: WireRequest, ids: CallIds) -> list[JsonObject]:
    """The server's own blocks, in their order, or else plain ones."""
    blocks = kept.get("blocks", ())
    if not blocks or sum(block["type"] == "tool_use" for block in blocks) != len(message.calls):
        blocks = _text(message.content) + [{"type": "tool_use"}] * len(message.calls)
    elif "after" in kept and not still_valid(kept, checksum, sent):
        blocks = [block for block in blocks if block["type"] not in THINKING]
    calls, said = iter(message.calls), []
    for block in blocks:
        if block["type"] == "tool_use":
            call = next(calls)
            identity = ids.choose(call.id, block.get("id"))
            block = {"type": "tool_use", "id": identity, "name": sent.names[call.name], "input": call.arguments}
        said.append(block)
    return said


def _result(message: Message, ids: CallIds) -> JsonObject:
    return {
        "type": "tool_result",
        "tool_use_id": ids.get(message.call_id, message.call_id),
        "content": _content(message) if message.files else message.content,
        "is_error": message.content.startswith(_FAILED),
    }


def _content(message: Message) -> list[JsonObject]:
    return [*map(_file, message.files), *_text(message.content)] or _text("(empty)")


def _text(text: str) -> list[JsonObject]:
    """A blank block is refused."""
    return [{"type": "text", "text": text}] if text.strip() else []


def _file(file: File) -> JsonObject:
    source = {"type": "base64", "media_type": file.media_type, "data": base64_of(file)}
    return {"type": "document" if file.is_pdf else "image", "source": source}
