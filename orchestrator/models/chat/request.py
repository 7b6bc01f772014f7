"""A request in planact's neutral form, written the way one endpoint wants it."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal

from planact.core.data.json import JsonObject, digest, dumps, loads
from planact.core.llm.messages import Message, ModelRequest, ToolSpec
from planact.models import strict_schemas
from planact.models.chat import quirks
from planact.models.chat.quirks import Quirks
from planact.models.emulation import json_tools

Protocol = Literal["native", "json", "prompt"]

_LEGAL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
_ILLEGAL_PART = re.compile(r"[^A-Za-z0-9_-]+")
_LIMIT_NAMES = ("max_tokens", "max_completion_tokens")
_NO_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}  # Gemini's documented stand-in


@dataclass(frozen=True)
class WireRequest:
    """A body, and what is needed to read its reply."""

    request: ModelRequest
    payload: bytes
    """Held as bytes: as objects, a crowd's requests in flight would keep the garbage collector busy."""
    settings: JsonObject
    """The body without its messages and tools."""
    protocol: Protocol
    uses_actions: bool
    tools: Mapping[str, ToolSpec]
    """By the names that the endpoint sees."""
    schema: JsonObject | None
    """What the whole reply should follow."""
    wrapped: bool
    """Whether the answer was asked for inside an object."""
    origin: str
    quirks: Quirks

    @cached_property
    def body(self) -> JsonObject:
        body: JsonObject = loads(self.payload)
        return body


def render(request: ModelRequest, settings: JsonObject, known: Quirks, origin: str) -> WireRequest:
    """`settings` is the body so far. `origin` marks the vendor fields that this endpoint gave."""
    called = (call.name for message in request.messages for call in message.calls)
    names = _legal_names((*(tool.name for tool in request.tools), *called))
    tools = {names[tool.name]: tool for tool in request.tools}
    body = {name: value for name, value in settings.items() if not known or quirks.no_parameter(name) not in known}
    if quirks.OTHER_LIMIT in known:
        other = dict(zip(_LIMIT_NAMES, reversed(_LIMIT_NAMES), strict=True))
        body = {other.get(name, name): value for name, value in body.items()}

    native = quirks.NO_TOOLS not in known
    schema = None if tools else request.schema
    uses_actions = not native and bool(names)  # with the tools withdrawn, a history of actions still ends in one
    if uses_actions:
        typed = request.schema is not None
        schema = json_tools.action_schema(tools if request.may_call else {}, request.schema)
        turns = json_tools.as_dialogue(request.messages, names, typed)
        position = next((i for i, turn in enumerate(turns) if turn["role"] != "system"), len(turns))
        turns.insert(position, {"role": "system", "content": json_tools.instructions(tools, typed)})
    else:
        turns = [_turn(message, names, known, origin) for message in request.messages]
        if tools:
            body["tools"] = [_function(name, tool) for name, tool in tools.items()]
            body |= {} if request.may_call else {"tool_choice": "none"}
    body["messages"] = _alternating(turns, known)

    wrapped = False
    if schema is not None and (response_format := _response_format(dumps(schema), uses_actions, known)):
        enforced = response_format["type"] == "json_schema"
        # JSON mode is refused unless the prompt says "JSON".
        if enforced or any("json" in (turn["content"] or "").lower() for turn in turns):
            body["response_format"] = response_format
            wrapped = enforced and not uses_actions and strict_schemas.needs_wrapper(schema)
    protocol: Protocol = "native" if native else "json" if "response_format" in body else "prompt"
    settings = {name: value for name, value in body.items() if name not in ("messages", "tools")}
    return WireRequest(
        request, dumps(body).encode(), settings, protocol, uses_actions, tools, schema, wrapped, origin, known
    )


def _legal_names(names: Iterable[str]) -> dict[str, str]:
    """Legal names stay; the others get a legal one that no other tool has."""
    legal = {name: name if _LEGAL_NAME.fullmatch(name) and name != json_tools.FINISH else "" for name in set(names)}
    taken = {*legal.values(), json_tools.FINISH}
    for name in sorted(name for name in legal if not legal[name]):
        spelling = _ILLEGAL_PART.sub("_", name)
        while spelling in taken or not spelling.strip("_") or not _LEGAL_NAME.fullmatch(spelling):
            spelling = f"tool_{spelling[:50].strip('_')}_{digest([name, spelling], 6)}"
        taken.add(spelling)
        legal[name] = spelling
    return legal


def _function(name: str, tool: ToolSpec) -> JsonObject:
    function = {"name": name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}


def _turn(message: Message, names: Mapping[str, str], known: Quirks, origin: str) -> JsonObject:
    if message.role == "tool":
        return {"role": "tool", "tool_call_id": message.call_id, "content": message.content}
    if not message.calls:
        return {"role": message.role, "content": message.content}
    calls = []
    for call in message.calls:
        function = {"name": names[call.name], "arguments": dumps(call.arguments)}
        calls.append({"id": call.id, "type": "function", "function": function})
        if call.vendor and quirks.NO_ECHO not in known:
            calls[-1] |= call.vendor.get(origin, {})
    turn: JsonObject = {"role": "assistant", "content": message.content or None, "tool_calls": calls}
    if message.vendor and quirks.NO_ECHO not in known:
        turn |= message.vendor.get(origin, {})
    if quirks.BLANK_REASONING in known:
        turn.setdefault("reasoning_content", "")
    if quirks.BLANK_SIGNATURE in known:
        turn["tool_calls"][0].setdefault("extra_content", _NO_SIGNATURE)
    return turn


def _alternating(turns: Sequence[JsonObject], known: Quirks) -> list[JsonObject]:
    """Many chat templates take one system message, first, and never the same speaker twice."""
    merged: list[JsonObject] = []
    previous = None
    for turn in turns:
        role = turn["role"]
        if role == "system" and (previous not in (None, "system") or quirks.NO_SYSTEM in known):
            role = turn["role"] = "user"
        if role == previous != "tool" and "tool_calls" not in merged[-1]:
            turn["content"] = "\n\n".join(filter(None, [merged.pop()["content"], turn["content"]]))
        elif role == "user" and previous == "tool" and quirks.BRIDGED in known:
            merged.append({"role": "assistant", "content": "Noted."})
        merged.append(turn)
        previous = role
    return merged


@lru_cache(maxsize=256)
def _response_format(written: str, for_actions: bool, known: Quirks) -> JsonObject | None:
    """The strongest enforcement that the endpoint has not refused."""
    schema = loads(written)
    if quirks.NO_FORMATS in known:
        return None
    if quirks.NO_SCHEMAS in known or quirks.not_enforced(schema) in known:
        return {"type": "json_object"} if for_actions or not strict_schemas.needs_wrapper(schema) else None
    refused = [word for word in strict_schemas.CONSTRAINTS if quirks.no_keyword(word) in known]
    sent = strict_schemas.without(schema if for_actions else strict_schemas.object_rooted(schema), refused)
    # Actions are never strict: that would make every optional argument of every tool required.
    tight = None if for_actions or quirks.not_strict(schema) in known else strict_schemas.strict(sent)
    name = "action" if for_actions else "answer"
    return {"type": "json_schema", "json_schema": {"name": name, "strict": bool(tight), "schema": tight or sent}}
