"""The body of a chat-completions request."""

from planact.core.data.files import File
from planact.core.data.json import JsonObject, dumps
from planact.core.llm.messages import Message
from planact.models import quirks
from planact.models.http import caching
from planact.models.http.wire_request import CallIds, WireRequest, data_url

_NO_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}  # Gemini's documented stand-in


def write(sent: WireRequest, body: JsonObject) -> JsonObject:
    known, ids = sent.quirks, CallIds()
    renamed = (quirks.NEW_LIMIT in known) != (quirks.OTHER_LIMIT in known)
    body["max_completion_tokens" if renamed else "max_tokens"] = sent.cap
    if sent.streamed:
        body |= {"stream": True, "stream_options": {"include_usage": True}}
    mark = _ask_for_caching(sent, body)
    if sent.offers_tools:
        body["tools"] = [{"type": "function", "function": function} for function in sent.functions()]
        if not sent.request.may_call:
            body["tool_choice"] = "none"
        if quirks.TOOLS_WITHOUT_REASONING in known and "reasoning_effort" not in body:
            body["reasoning_effort"] = "none"
            sent.fall_backs.append(quirks.TOOLS_WITHOUT_REASONING)
    if sent.format:
        described = {key: value for key, value in sent.format.items() if key != "type"}
        body["response_format"] = {"type": sent.format["type"]} | ({"json_schema": described} if described else {})
    # A mark turns a text into a list of parts, which not every gateway takes, so it is made only where it is asked for.
    marked = caching.marked(sent) if mark and any(message.shared for message in sent.messages) else ()
    body["messages"] = [
        _turn(message, sent, ids, mark if position in marked else {}) for position, message in enumerate(sent.messages)
    ]
    return body


def _ask_for_caching(sent: WireRequest, body: JsonObject) -> JsonObject:
    """Returns the mark for the end of a shared prefix. Most servers need none, and reuse any prefix that they know."""
    if quirks.CACHE_ON_REQUEST in sent.quirks:
        return caching.cache_control(sent, body)
    body |= caching.breakpoint_options(sent, body)
    return caching.BREAKPOINT if caching.takes_breakpoints(sent) else {}


def _turn(message: Message, sent: WireRequest, ids: CallIds, mark: JsonObject) -> JsonObject:
    if message.role == "tool":
        return {"role": "tool", "tool_call_id": ids.get(message.call_id, message.call_id), "content": message.content}
    if message.files or mark:
        text: list[JsonObject] = [{"type": "text", "text": message.content}] if message.content else []
        parts = [_part(file, sent) for file in message.files] + text
        return {"role": message.role, "content": [*parts[:-1], parts[-1] | mark]}
    if not message.calls:
        return {"role": message.role, "content": message.content}
    echoes = quirks.NO_ECHO not in sent.quirks
    calls = []
    for call in message.calls:
        given = sent.given_back(call.vendor) if echoes else {}
        function = {"name": sent.names[call.name], "arguments": dumps(call.arguments)}
        calls.append(given | {"id": ids.choose(call.id, given.get("id")), "type": "function", "function": function})
    turn: JsonObject = {"role": "assistant", "content": message.content or None, "tool_calls": calls}
    if echoes:
        turn |= sent.given_back(message.vendor)
    if quirks.BLANK_REASONING in sent.quirks:
        turn.setdefault("reasoning_content", "")
    if quirks.BLANK_SIGNATURE in sent.quirks:
        calls[0].setdefault("extra_content", _NO_SIGNATURE)
    return turn


def _part(file: File, sent: WireRequest) -> JsonObject:
    if file.is_pdf and quirks.PDFS_AS_IMAGES in sent.quirks:
        return {"type": "image_url", "image_url": {"url": data_url(file)}}
    if file.is_pdf:
        return {"type": "file", "file": {"filename": file.name, "file_data": data_url(file)}}
    return {"type": "image_url", "image_url": {"url": data_url(file), "detail": "high"}}
