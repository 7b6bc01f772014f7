"""One chat completion, read into a `Reply`. Streamed replies come this way too, once assembled."""

import re
from dataclasses import replace

from planact.core.data.json import Json, JsonObject, as_text, dumps
from planact.core.llm.messages import Reply, ToolCall
from planact.models.emulation.tool_call_parsing import make_call
from planact.models.http.body_reader import MalformedReply
from planact.models.http.errors import read_error
from planact.models.http.protocol import Declined
from planact.models.http.watcher import shortened
from planact.models.http.wire_request import WireRequest
from planact.models.lenient_json import as_object, objects, text_of

_ECHOED = ("reasoning_content", "reasoning", "reasoning_details", "extra_content", "thought_signature")
_CUT = ("length", "max_tokens", "model_length", "model_context_window_exceeded")
_ABANDONED = ("error", "insufficient_system_resource", "abort")
# Gemini adds its reason, as in "content_filter: RECITATION", and gateways pass on each provider's own word.
_FILTERED = re.compile(
    r"content.filter|(image_)?(safety|recitation|prohibited)|blocklist|spii|refusal|guardrail|sensitive"
)
_BROKEN_CALL = re.compile(r"function_call_filter|malformed_function_call|unexpected_tool_call")


def read(completion: JsonObject, sent: WireRequest) -> Reply:
    choice = next(iter(objects(completion.get("choices"))), {})
    message, finish = as_object(choice.get("message")), text_of(choice.get("finish_reason")).lower()
    text, reasoning = split_content(message.get("content"))
    if completion.get("error") or choice.get("error") or (not choice and "message" in completion):
        error = read_error(choice if choice.get("error") else completion, began=bool(message))
        if not error.details.get("failed_generation"):
            error.details["failed_generation"] = text
        raise error
    if finish in _ABANDONED:
        raise MalformedReply(f"a reply that the server gave up on ({finish})")
    if _FILTERED.match(finish) or (message.get("refusal") and not text):
        raise Declined(message.get("refusal") or finish.replace("_", " "))
    if _BROKEN_CALL.match(finish):
        return Reply(error="it held a tool call that the server could not read, so nothing was run")
    if not isinstance(choice.get("message"), dict):
        raise MalformedReply(f"a reply with no message in it: {dumps(completion)[:200]}")

    # Only calls need their reasoning back.
    entries = [entry for entry in call_entries(message) if not _is_blank(entry)]
    echoed = _echoed(message) if entries else {}
    cut = finish in _CUT
    calls = tuple(_call(entry, sent, cut=cut and entry is entries[-1], signed=bool(echoed)) for entry in entries)
    reasoning = as_text(message.get("reasoning_content") or message.get("reasoning") or reasoning)
    reply = Reply(text, calls, reasoning, cut, vendor={sent.origin: echoed} if echoed else None)
    return shortened(reply) if finish == "repetition" else reply


def split_content(content: Json) -> tuple[str, str]:
    """The text and the reasoning in a `content`, which may be a list of typed parts."""
    if not isinstance(content, list):
        return "" if content is None else as_text(content), ""
    text = reasoning = ""
    for part in content:
        if not isinstance(part, dict):
            text += split_content(part)[0]
        elif part.get("type") in ("thinking", "reasoning"):
            reasoning += split_content(part.get("thinking") or part.get("text"))[0]
        else:
            text += split_content(part.get("text"))[0]
    return text, reasoning


def call_entries(message: JsonObject) -> list[JsonObject]:
    legacy = message.get("function_call")
    return objects(message.get("tool_calls")) or ([{"function": legacy}] if legacy else [])


def _function(entry: JsonObject) -> JsonObject:
    return as_object(entry.get("function")) or entry


def _is_blank(entry: JsonObject) -> bool:
    """Some gateways send every field of the protocol, used or not."""
    return not _function(entry).get("name") and _function(entry).get("arguments") in (None, "", "{}", {})


def _call(entry: JsonObject, sent: WireRequest, *, cut: bool, signed: bool) -> ToolCall:
    call = make_call(_function(entry).get("name"), _function(entry).get("arguments"), sent, cut=cut)
    echoed = _echoed(entry)
    if (signed or echoed) and entry.get("id"):
        echoed["id"] = entry["id"]
    return replace(call, vendor={sent.origin: echoed}) if echoed else call


def _echoed(fields: JsonObject) -> JsonObject:
    kept = {name: fields[name] for name in _ECHOED if fields.get(name)}
    if "reasoning_details" in kept:
        kept.pop("reasoning", None)  # the same text again
    return kept
