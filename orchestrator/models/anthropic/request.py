"""The body of a Messages request."""

from planact.core.data.files import File
from planact.core.data.json import JsonObject
from planact.core.llm.messages import Message
from planact.models.anthropic.thinking import THINKING, checksums, still_valid
from planact.models.http import caching
from planact.models.http.wire_request import CallIds, WireRequest, base64_of
from planact.models.lenient_json import as_object

_FAILED = '{"ok":false'  # how the agent loop begins a failed call's result


def write(sent: WireRequest, settings: JsonObject) -> JsonObject:
    body = settings | {"max_tokens": sent.cap}
    mark = caching.cache_control(sent, body)
    marked = caching.marked(sent) if mark else ()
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
    for position, (message, checksum) in enumerate(zip(sent.messages, checksums(sent), strict=False)):
        role = "user"
        if message.role == "system":
            body["system"] = [_text(message.content)[0] | mark] if position in marked else message.content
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
        if position in marked:
            blocks[-1] = blocks[-1] | mark
        if turns and turns[-1]["role"] == role:
            turns[-1]["content"] += blocks
        else:
            turns.append({"role": role, "content": blocks})
    body["messages"] = turns
    return body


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
