"""What a reply's text really holds: think blocks, a JSON action, calls written out, or a wrapped answer."""

import re
from dataclasses import replace

from planact.core.data.json import JsonObject, as_text, dumps, find_json
from planact.core.data.schema_walk import SchemaWalk
from planact.core.llm.messages import GAVE_UP, Reply
from planact.models.emulation.tool_call_parsing import calls_in_text, make_call, read_action, rival_answers, stray_call
from planact.models.http.wire_request import WireRequest
from planact.models.lenient_json import as_object, parse
from planact.models.strict_schemas import WRAPPER, took_way_out

THOUGHT_TAGS = {f"<{tag}>": f"</{tag}>" for tag in ("think", "thinking", "thought")} | {"[THINK]": "[/THINK]"}
_NO_VALUES = f"{GAVE_UP} The model found no value for any field of the result."
_LONE_THOUGHT_END = re.compile(r"^</think>|</think>\n", re.MULTILINE)


def interpret(reply: Reply, sent: WireRequest) -> Reply:
    text, thoughts = _split_thoughts(reply.text)
    calls, error = list(reply.calls), reply.error
    if not (calls or error):
        if sent.uses_actions:
            error = rival_answers(text)
            text, calls = read_action(text.strip(), sent, reply.truncated)
        elif calls := calls_in_text(text.strip(), sent, reply.truncated):
            text = ""
        elif sent.schema and sent.format:
            text = _as_asked(text, sent.schema, sent)
        error = None if calls else error or stray_call(text, sent)
    if (text, len(calls), error) == (reply.text, len(reply.calls), reply.error):
        return reply
    return replace(reply, text=text, calls=tuple(calls), reasoning=reply.reasoning or thoughts, error=error)


def failed_generation(error: JsonObject, sent: WireRequest) -> Reply | None:
    """Groq checks the model's output itself, and reports a miss as an error. Make it a reply, to be corrected."""
    if error.get("code") not in ("tool_use_failed", "json_validate_failed"):
        return None
    text = as_text(error.get("failed_generation") or "")
    named = re.search(r'"name"\s*:\s*"([^"]+)"|<function=([\w.-]+)', text)
    if error["code"] == "json_validate_failed" or not named:
        return interpret(Reply(text), sent)
    call = make_call(named[1] or named[2], as_object(parse(text.encode())).get("arguments"), sent)
    return Reply(calls=(replace(call, error=as_text(error.get("message") or "Invalid call.")),))


def _split_thoughts(content: str) -> tuple[str, str]:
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
    return _LONE_THOUGHT_END.search(content) if "</think>" in content and "<think>" not in content else None


def _as_asked(text: str, schema: JsonObject, sent: WireRequest) -> str:
    """A typed answer in the terms of the caller's schema, which the endpoint may have been given in another form."""
    try:
        value = written = find_json(text)
    except ValueError:
        return text
    if sent.wrapped and isinstance(value, dict) and value.keys() == {WRAPPER}:
        value = value[WRAPPER]
    if sent.format and sent.format.get("strict"):
        if sent.request.may_give_up and took_way_out(value, schema):
            return _NO_VALUES
        value = SchemaWalk(schema).without_unset(value)
    return text if value == written else dumps(value)
