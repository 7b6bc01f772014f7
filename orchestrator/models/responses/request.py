"""The body of a Responses request. Nothing is kept on the server: each request carries the whole history."""

from planact.core.data.files import File
from planact.core.data.json import Json, JsonObject, dumps
from planact.core.llm.messages import Message
from planact.models import quirks
from planact.models.http import caching
from planact.models.http.wire_request import CallIds, WireRequest, data_url
from planact.models.lenient_json import as_object
from planact.models.responses.reply import text_in

_LEAST_CAP = 16  # the API refuses a lower one


def write(sent: WireRequest, settings: JsonObject) -> JsonObject:
    body = {"store": False} | settings
    if quirks.ASKS_FOR_REASONING in sent.quirks:
        body.setdefault("include", ["reasoning.encrypted_content"])
    body["max_output_tokens"] = max(sent.cap, _LEAST_CAP)
    # A program written for chat completions keeps its settings.
    if effort := body.pop("reasoning_effort", None):
        body["reasoning"] = {"effort": effort} | as_object(body.get("reasoning"))
    if verbosity := body.pop("verbosity", None):
        body["text"] = {"verbosity": verbosity} | as_object(body.get("text"))
    if sent.format:
        body["text"] = as_object(body.get("text")) | {"format": sent.format}
    if sent.streamed:
        body["stream"] = True
    if sent.offers_tools:
        # Without `strict`, the server would make every optional argument required.
        body["tools"] = [{"type": "function", **function, "strict": False} for function in sent.functions()]
        if not sent.request.may_call:
            body["tool_choice"] = "none"

    body |= caching.breakpoint_options(sent, body)
    takes_breakpoints = caching.takes_breakpoints(sent)
    marked = caching.marked(sent) if takes_breakpoints else ()
    ids, items = CallIds(), []
    for position, message in enumerate(sent.messages):
        mark = caching.BREAKPOINT if position in marked else None
        if message.role == "system" and takes_breakpoints:
            # `instructions` cannot hold a breakpoint, and some models put it after the input, where it is never cached.
            items.append({"role": "developer", "content": _content(message, mark)})
        elif message.role == "system":
            body["instructions"] = message.content
            body.setdefault("prompt_cache_key", message.fingerprint.hex())  # the tasks of a role share a cache
        elif message.role == "assistant":
            items += _said(message, sent, ids)
        elif message.role == "tool":
            call_id = ids.get(message.call_id, message.call_id)
            items.append({"type": "function_call_output", "call_id": call_id, "output": _content(message)})
        else:
            items.append({"role": "user", "content": _content(message, mark)})
    body["input"] = items
    return body


def _said(message: Message, sent: WireRequest, ids: CallIds) -> list[JsonObject]:
    """The server's own items, in their order, or else plain ones."""
    items = sent.given_back(message.vendor).get("items", ())
    if not items or sum(item["type"] == "function_call" for item in items) != len(message.calls):
        text = [{"type": "message", "role": "assistant", "content": message.content}] if message.content else []
        items = text + [{"type": "function_call"}] * len(message.calls)
    elif quirks.NO_ECHO in sent.quirks:
        items = [_unlinked(item) for item in items if item["type"] in ("message", "function_call")]
    calls, said = iter(message.calls), []
    for item in items:
        if item["type"] == "function_call":
            call = next(calls)
            call_id = ids.choose(call.id, item.get("call_id"))
            item = {**item, "call_id": call_id, "name": sent.names[call.name], "arguments": dumps(call.arguments)}
        said.append(item)
    return said


def _unlinked(item: JsonObject) -> JsonObject:
    """An item's id ties it to the reasoning before it, so the two go together."""
    kept: JsonObject = {key: item[key] for key in ("type", "role", "phase", "call_id") if key in item}
    return kept | {"content": text_in(item)} if item["type"] == "message" else kept


def _content(message: Message, mark: JsonObject | None = None) -> Json:
    if not (message.files or mark):
        return message.content
    text: list[JsonObject] = [{"type": "input_text", "text": message.content}] if message.content else []
    parts = [_part(file) for file in message.files] + text
    return [*parts[:-1], parts[-1] | (mark or {})]


def _part(file: File) -> JsonObject:
    if file.is_pdf:
        return {"type": "input_file", "filename": file.name, "file_data": data_url(file)}
    return {"type": "input_image", "image_url": data_url(file), "detail": "high"}
