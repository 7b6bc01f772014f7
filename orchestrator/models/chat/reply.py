"""One completion, read into a `Reply`. Streamed replies come this way too, once assembled."""

import re
from dataclasses import replace

from planact.core.data.json import Json, JsonObject, as_text, dumps, find_json
from planact.core.llm.messages import Reply, ToolCall
from planact.models.chat.request import WireRequest
from planact.models.chat.stream import MalformedReply, as_object, call_entries, objects, parse, split_content
from planact.models.emulation.tool_call_parsing import calls_in_text, make_call, read_action
from planact.models.strict_schemas import WRAPPER

THOUGHT_TAGS = {f"<{tag}>": f"</{tag}>" for tag in ("think", "thinking", "thought")} | {"[THINK]": "[/THINK]"}
LONE_THOUGHT_END = re.compile(r"^</think>|</think>\n", re.MULTILINE)
_ECHOED = ("reasoning_content", "reasoning_details", "extra_content", "thought_signature")
_WIRE_TEXT = 2000


def first_choice(completion: JsonObject) -> JsonObject:
    return next(iter(objects(completion.get("choices"))), {})


def read_reply(completion: JsonObject, sent: WireRequest) -> Reply:
    """Raises Garbled."""
    choice = first_choice(completion)
    if not isinstance(message := choice.get("message"), dict):
        raise MalformedReply(f"a reply with no message in it: {dumps(completion)[:200]}")
    cut = choice.get("finish_reason") in ("length", "max_tokens", "model_length", "MAX_TOKENS")
    content, reasoning = split_content(message.get("content"))
    text, thoughts = split_thoughts(content)
    reasoning = as_text(message.get("reasoning_content") or message.get("reasoning") or reasoning or thoughts)

    entries = call_entries(message)
    calls = [_native_call(entry, sent, cut and entry is entries[-1]) for entry in entries]
    if not calls and sent.uses_actions:
        text, calls = read_action(text.strip(), sent, cut)
    elif not calls and (calls := calls_in_text(text.strip(), sent, cut)):
        text = ""
    elif not calls and sent.wrapped:
        text = _unwrapped(text)
    vendor = _vendor(message, sent) if calls else None  # only calls need their reasoning back
    return Reply(text, tuple(calls), reasoning, cut, *read_usage(completion), vendor, _wire(completion, sent))


def read_failed_generation(error: JsonObject, completion: JsonObject, sent: WireRequest) -> Reply | None:
    """Groq checks the model's output itself, and reports a miss as an error. Make it a reply, to be corrected."""
    if error.get("code") not in ("tool_use_failed", "json_validate_failed"):
        return None
    text = as_text(
        error.get("failed_generation") or as_object(first_choice(completion).get("message")).get("content") or ""
    )
    reply = read_reply(completion | {"choices": [{"message": {"content": text}}]}, sent)
    named = re.search(r'"name"\s*:\s*"([^"]+)"|<function=([\w.-]+)', text)
    if error["code"] == "json_validate_failed" or not named:
        return reply
    call = make_call(named[1] or named[2], as_object(parse(text.encode())).get("arguments"), sent)
    return replace(reply, text="", calls=(replace(call, error=as_text(error.get("message") or "Invalid call.")),))


def read_usage(completion: JsonObject) -> tuple[int | None, int | None, int]:
    """Tokens in, out and cached."""
    usage = as_object(completion.get("usage") or as_object(completion.get("x_groq")).get("usage"))
    prompt = _count(usage, "prompt_tokens", "input_tokens")
    output = _count(usage, "completion_tokens", "output_tokens")
    total = _count(usage, "total_tokens")
    if total and prompt and total > prompt + (output or 0):
        output = total - prompt  # Gemini counts reasoning in the total alone
    elif total and output and not prompt and total > output:
        prompt = total - output
    cached = _count(as_object(usage.get("prompt_tokens_details")), "cached_tokens")
    cached = cached or _count(usage, "prompt_cache_hit_tokens", "cached_tokens", "num_cached_tokens") or 0
    if prompt and cached > prompt:  # some gateways count only what the cache missed
        prompt += cached
    return prompt, output, cached if prompt else 0


def split_thoughts(content: str) -> tuple[str, str]:
    """The answer, and the think blocks that lead it. Tags further on are the answer's own text."""
    thoughts = []
    while opening := next((tag for tag in THOUGHT_TAGS if content.lstrip().startswith(tag)), None):
        thought, _, content = content.lstrip().removeprefix(opening).partition(THOUGHT_TAGS[opening])
        thoughts.append(thought.strip())
    if not thoughts and (end := unopened_thought(content)):
        thoughts, content = [content[: end.start()].strip()], content[end.end() :]
    return content.lstrip() if thoughts else content, "\n".join(thoughts)


def unopened_thought(content: str) -> re.Match[str] | None:
    """The end of a think block that the chat template opened."""
    return LONE_THOUGHT_END.search(content) if "</think>" in content and "<think>" not in content else None


def _native_call(entry: JsonObject, sent: WireRequest, cut: bool) -> ToolCall:
    function = as_object(entry.get("function")) or entry
    call = make_call(function.get("name"), function.get("arguments"), sent, cut=cut)
    return replace(call, vendor=vendor) if (vendor := _vendor(entry, sent)) else call


def _vendor(fields: JsonObject, sent: WireRequest) -> JsonObject | None:
    kept = {name: fields[name] for name in _ECHOED if fields.get(name)}
    return {sent.origin: kept} if kept else None


def _unwrapped(text: str) -> str:
    try:
        value = find_json(text)
    except ValueError:
        return text
    return dumps(value[WRAPPER]) if isinstance(value, dict) and value.keys() == {WRAPPER} else text


def _count(usage: JsonObject, *names: str) -> int | None:
    """A count of zero is how some servers say that they do not count."""
    for name in names:
        value = usage.get(name)
        if isinstance(value, str) and value.isdecimal() and len(value) < 12:
            value = int(value)
        if isinstance(value, int | float) and 1 <= value < 1e12:
            return int(value)
    return None


def _wire(completion: JsonObject, sent: WireRequest) -> JsonObject:
    request = dict(sent.settings)
    if described := as_object(as_object(request.get("response_format")).get("json_schema")):
        brief = {name: value for name, value in described.items() if name != "schema"}
        request["response_format"] = {"type": "json_schema", "json_schema": brief}
    return {"request": request, "protocol": sent.protocol, "response": _abridged(completion)}


def _abridged(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _abridged(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_abridged(item) for item in value[:100]]
    if isinstance(value, str) and len(value) > _WIRE_TEXT:
        return f"{value[:_WIRE_TEXT]}… ({len(value):,} characters)"
    return value
