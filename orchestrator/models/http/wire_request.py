"""A request as one endpoint can take it, still in a form that belongs to no protocol."""

import base64
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

from planact.core.data.files import File
from planact.core.data.json import JsonObject, dumps, loads
from planact.core.llm.messages import Message, ModelRequest, ToolSpec
from planact.models import quirks, strict_schemas
from planact.models.emulation import json_tools
from planact.models.emulation.files_as_text import readable
from planact.models.emulation.image_limits import within_limits
from planact.models.quirks import Quirks
from planact.models.tool_schemas import legal_names, offered

_LEGAL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
_MOST_UNIONS = 16  # in a schema for Claude


@dataclass
class WireRequest:
    request: ModelRequest
    quirks: Quirks
    origin: str
    """Marks the vendor fields that this endpoint and model gave. No other gets them back."""
    cap: int
    streamed: bool
    messages: Sequence[Message]
    """At most one system message, which is first. No turn is empty. Speakers alternate, but for a shared turn."""
    names: Mapping[str, str]
    """For each tool's own name, the one that the endpoint sees."""
    tools: Mapping[str, ToolSpec]
    """By the names that the endpoint sees."""
    uses_actions: bool
    schema: JsonObject | None
    """What the whole reply should follow."""
    format: JsonObject | None
    """How that is enforced: {"type": "json_object"}, or {"type": "json_schema", "name", "strict", "schema"}."""
    notes: list[str]
    """What became of files that the model cannot see."""
    fall_backs: list[str] = field(default_factory=list)
    """The quirks that made this request less than what was asked for."""
    settings: JsonObject = field(default_factory=dict)
    """The body without its messages and tools."""
    payload: bytes = b""
    """Held as bytes: as objects, a crowd's requests in flight would keep the garbage collector busy."""

    @property
    def wrapped(self) -> bool:
        """Whether the answer was asked for inside an object."""
        enforced = self.format is not None and "schema" in self.format
        return enforced and not self.uses_actions and strict_schemas.needs_wrapper(self.schema or {})

    @property
    def offers_tools(self) -> bool:
        """Through function calling."""
        return bool(self.tools) and not self.uses_actions

    @cached_property
    def body(self) -> JsonObject:
        body: JsonObject = loads(self.payload)
        return body

    def functions(self, schema_key: str = "parameters") -> list[JsonObject]:
        functions = []
        for name, tool in self.tools.items():
            schema = offered(tool.parameters, self.quirks).schema
            is_refused = quirks.OBJECTS_AS_TEXT in self.quirks and not schema["properties"]
            functions.append(
                {"name": name, "description": tool.description} | ({} if is_refused else {schema_key: schema})
            )
        return functions

    def given_back(self, vendor: JsonObject | None) -> JsonObject:
        """The fields that this endpoint wants echoed."""
        fields: JsonObject = vendor.get(self.origin, {}) if vendor else {}
        return fields


class CallIds(dict[str | None, str]):
    """From planact's id for a call to the one that is sent: the server's own if usable, since signatures name it."""

    def __init__(self) -> None:
        self._taken: set[str] = set()

    def choose(self, own: str, servers: object) -> str:
        self[own] = servers if isinstance(servers, str) and servers and servers not in self._taken else own
        self._taken.add(self[own])
        return self[own]


def prepare(request: ModelRequest, known: Quirks, origin: str, *, cap: int, streamed: bool) -> WireRequest:
    """Raises ModelError for a file that the model cannot be shown."""
    called = (call.name for message in request.messages for call in message.calls)
    names = legal_names((*(tool.name for tool in request.tools), *called), _is_legal_name, "tool")
    tools = {names[tool.name]: tool for tool in request.tools}
    schema = None if tools and quirks.SCHEMA_OR_TOOLS in known else request.schema
    # With the tools withdrawn, a history of actions still ends in one.
    if uses_actions := quirks.NO_TOOLS in known and bool(names):
        schema = json_tools.action_schema(tools if request.may_call else {}, request.schema)
    form = (
        None
        if schema is None
        else response_format(schema, known, for_actions=uses_actions, may_give_up=request.may_give_up)
    )
    if not (form and "schema" in form and _reads_format(known)):
        request = request.with_schema_in_prompt()
    messages, notes = readable(request.messages, known)
    messages, image_notes = within_limits(messages, known)
    notes += image_notes
    if uses_actions:
        messages = json_tools.as_dialogue(messages, tools, names, typed=request.schema is not None)
    elif quirks.PLAIN_PARAMETERS in known:
        messages = [_with_arguments_as_sent(message, request.tools, known) for message in messages]
    messages = _alternating(_files_after_results(messages) if quirks.FILES_APART in known else messages, known)

    # JSON mode is refused unless the prompt says "JSON", and it would get in the way of calls.
    if form and "schema" not in form:
        asks_for_json = any("json" in message.content.lower() for message in messages)
        form = form if asks_for_json and (uses_actions or not tools) else None
    sent = WireRequest(request, known, origin, cap, streamed, messages, names, tools, uses_actions, schema, form, notes)
    sent.fall_backs += [quirks.NO_TOOLS] if uses_actions else []
    return sent


def response_format(
    schema: JsonObject, known: Quirks, *, for_actions: bool = False, may_give_up: bool = False
) -> JsonObject | None:
    """The strongest enforcement that the endpoint has not refused."""
    return _format(dumps(schema), for_actions, may_give_up, known)


def base64_of(file: File) -> str:
    return base64.b64encode(file.data).decode()


def data_url(file: File) -> str:
    return f"data:{file.media_type};base64,{base64_of(file)}"


def _is_legal_name(name: str) -> bool:
    return bool(_LEGAL_NAME.fullmatch(name)) and name != json_tools.FINISH


def _with_arguments_as_sent(message: Message, tools: Sequence[ToolSpec], known: Quirks) -> Message:
    schemas = {tool.name: tool.parameters for tool in tools} if message.calls else {}
    calls = tuple(
        replace(call, arguments=offered(schemas[call.name], known).as_sent(call.arguments))
        if call.name in schemas
        else call
        for call in message.calls
    )
    return message if calls == message.calls else replace(message, calls=calls)


def _files_after_results(messages: Sequence[Message]) -> Iterator[Message]:
    """Nothing may come between the results of one turn, so their files follow the last of them."""
    waiting: list[Message] = []
    for message in messages:
        if waiting and message.role != "tool":
            yield from waiting
            waiting = []
        if message.files and message.role == "tool":
            names = ", ".join(file.name for file in message.files)
            waiting.append(Message("user", f"Files from a tool's result (data): {names}", files=message.files))
            message = replace(message, files=())
        yield message
    yield from waiting


def _alternating(messages: Iterable[Message], known: Quirks) -> list[Message]:
    """Many chat templates take one system message, first, and never the same speaker twice or an empty turn."""
    merged: list[Message] = []
    previous = None
    for message in messages:
        role = message.role
        if role == "assistant" and not message.calls and not message.content.strip():
            continue
        if role == "system" and (previous not in (None, "system") or quirks.NO_SYSTEM in known):
            message = replace(message, role=(role := "user"))
        if role == previous != "tool" and not merged[-1].calls and not _stays_apart(merged[-1], message, known):
            earlier = merged.pop()
            content = "\n\n".join(filter(None, [earlier.content, message.content]))
            message = replace(message, content=content, files=earlier.files + message.files, vendor=None)
        elif role == "user" and previous == "tool" and quirks.BRIDGED in known:
            merged.append(Message("assistant", "Noted."))
        merged.append(message)
        previous = role
    return merged


def _stays_apart(earlier: Message, later: Message, known: Quirks) -> bool:
    """A shared prefix can be cached only if it ends where a message does."""
    ends_prefix = earlier.shared and not later.shared and later.role == "user"
    return ends_prefix and known.isdisjoint([quirks.ALTERNATING, quirks.NO_SYSTEM])


def _reads_format(known: Quirks) -> bool:
    return quirks.READS_FORMAT in known and quirks.IGNORES_FORMAT not in known


@lru_cache(maxsize=256)
def _format(written: str, for_actions: bool, may_give_up: bool, known: Quirks) -> JsonObject | None:
    schema, strict_only = loads(written), quirks.STRICT_ONLY in known
    if quirks.NO_FORMATS in known:
        return None
    if quirks.NO_SCHEMAS in known or quirks.not_enforced(schema) in known:
        is_object = for_actions or not strict_schemas.needs_wrapper(schema)
        return {"type": "json_object"} if is_object and not strict_only else None
    refused = [word for word in strict_schemas.CONSTRAINTS if quirks.no_keyword(word) in known]
    rooted = schema if for_actions else strict_schemas.object_rooted(schema)
    if is_read := quirks.READS_FORMAT in known:
        rooted = strict_schemas.with_losses_described(rooted, refused)
    sent = strict_schemas.without(rooted, refused)
    # Actions are never strict: that would make every optional argument of every tool required.
    is_loose = for_actions or quirks.not_strict(schema) in known
    tight = None if is_loose else strict_schemas.strict(sent, allows_optional=strict_only)
    if strict_only and (tight is None or strict_schemas.inlined(tight) is None):
        return None
    # A small model under a grammar would take the way out at random, since it cannot read what null stands for.
    if tight and is_read and may_give_up:
        tight = strict_schemas.with_way_out(tight, _MOST_UNIONS if strict_only else math.inf)
    name = "action" if for_actions else "answer"
    return {"type": "json_schema", "name": name, "strict": bool(tight), "schema": tight or sent}
