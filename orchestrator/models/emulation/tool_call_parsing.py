"""Tool calls, wherever the model put them: in their own field, in the text, or in a JSON action."""

import ast
import re
import warnings

from pydantic_core import from_json

from planact.core.data.json import Json, JsonObject, as_text, dumps, json_values, jsonable
from planact.core.llm.messages import NOT_RUN, ToolCall
from planact.models.emulation.json_tools import FINISH
from planact.models.http.wire_request import WireRequest
from planact.models.lenient_json import as_object, objects, parse
from planact.models.tool_schemas import offered

CUT_OFF = "The reply hit the output limit before this call was complete, so it was not run. Send less at a time."
STRAY_CALL = f"it has a tool call {NOT_RUN}, or answer without one"

_CALL_STARTS = ("{", "[", "```", "<tool_call", "<function", "<|python_tag|>", "<|tool_call")
_FENCE = re.compile(r"```\w*+(.*)```", re.DOTALL)
_MARK = re.compile(r"</?(?:tool_calls?|function_calls?)>|<\|/?(?:python_tag|tool_call|eom_id)\|>|\[TOOL_CALLS\]")
_NAMED = re.compile(r"(?:<function=([\w.-]+)>|([\w.-]+)\[ARGS\])(.*?)(?:</function>)?", re.DOTALL)
_PARAMETER = re.compile(r"<parameter=([\w.-]+)>\n?((?:(?!<parameter=).)*?)\n?</parameter>", re.DOTALL)
_OPEN_CALL = re.compile(r'\{\s*(?:"thought"\s*:\s*"(?:[^"\\]|\\.)*"\s*,\s*)?"(?:name|action)"\s*:\s*"([^"]+)"')
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input", "action_input")
_LONGEST_LITERAL = 100_000
# How chat templates mark a call: Hermes and Qwen, Llama, Mistral, Claude, DeepSeek, Kimi, Gemma and gpt-oss.
# A small model also copies the `<tools>` block that its template offers them in, and takes that for a call.
_MARKUP = re.compile(
    r"<tool_calls?>|<function=|<function_calls?>|<\|python_tag\|>|\[TOOL_CALLS\]|<(\w+:)?invoke name=|<｜tool▁call"
    r"|<\|tool_call|<start_function_call>|```tool_(code|call)|\bto=functions\.|<tools>\s*[{\[]"
)
_INLINE_CODE = re.compile(r"(?<!`)`[^`\n]+`(?!`)")


def make_call(name: Json, given: Json, sent: WireRequest, *, cut: bool = False) -> ToolCall:
    """`cut` says that the reply ended here against its will: blank arguments are then not "no arguments"."""
    name = as_text(name or "").strip()
    tool = sent.tools.get(name) or sent.tools.get(name.removeprefix("functions.").partition("<|")[0])
    name = tool.name if tool else name
    arguments = given
    for _ in range(3):  # JSON inside a JSON string
        if isinstance(arguments, str) and arguments.strip() not in ("", "null"):
            arguments = _value(_unfenced(arguments))
            arguments = False if arguments is None else arguments
    if isinstance(arguments, dict):
        return ToolCall(name, offered(tool.parameters, sent.quirks).as_meant(arguments) if tool else arguments)
    if cut:
        return ToolCall(name, error=CUT_OFF)
    if arguments is None or arguments == [] or (isinstance(arguments, str) and arguments.strip() in ("", "null")):
        return ToolCall(name)
    return ToolCall(name, error=f"The arguments must be one valid JSON object, but were: {as_text(given)[:200]}")


def call_starts(sent: WireRequest) -> tuple[str, ...]:
    """How a reply may begin if it is a call written as text."""
    return (*_CALL_STARTS, *(f"{name}(" for name in sent.tools)) if sent.tools else ()


def calls_in_text(text: str, sent: WireRequest, cut: bool) -> list[ToolCall]:
    """The calls that make up the whole of a text. Anything else around them makes them a quotation."""
    if not text.startswith(call_starts(sent)) or _is_quoted(text, sent):
        return []
    calls = []
    for part in filter(None, (part.strip() for part in _MARK.split(_unfenced(text)))):
        if named := _NAMED.fullmatch(part):
            name = named[1] or named[2]
            calls.append(make_call(name, _tagged_arguments(name, named[3], sent, cut), sent, cut=cut))
        elif (value := _value(part)) is not None:
            entries = objects(as_object(value).get("tool_calls", value))
            if not entries:
                return []
            calls += [_written_call(as_object(entry.get("function")) or entry, sent) for entry in entries]
        elif (opened := _OPEN_CALL.match(part)) and (cut or _MARK.match(text)):
            calls.append(make_call(opened[1], part, sent, cut=cut))
        else:
            return []
    on_offer = {tool.name for tool in sent.tools.values()}
    return calls if all(call.name in on_offer for call in calls) else []


def stray_call(text: str, sent: WireRequest) -> str | None:
    """Why a text is no answer, if it holds a call that could not be run: among prose, broken, or in a strange form.

    Such a call is never run, since it may be a quotation. But the model may well believe that it was.
    """
    if not sent.tools or (
        sent.request.schema is not None and parse(_unfenced(text).encode(errors="replace")) is not None
    ):
        return None
    prose = _INLINE_CODE.sub("", text).strip()
    name = "(?:functions\\.)?(?:" + "|".join(map(re.escape, sent.tools)) + ")"
    keys = "|".join(_ARGUMENT_KEYS)
    as_json = rf"""\{{\s*["'](?:name|tool|function|action)["']\s*:\s*["']{name}["']\s*,\s*["'](?:{keys})["']"""
    on_its_own_line = rf"^[ \t]*\[?(?:{as_json}|Action: *{name}\s+Action Input:|{name}\((?:\w+=.*)?\)\]?[ \t]*$)"
    found = _MARKUP.search(prose) or re.search(on_its_own_line, prose, re.MULTILINE)
    if not found and prose.endswith(("}", "]", "```")):  # in the middle of a sentence it is only mentioned
        found = re.search(as_json, prose)
    if not found:
        return None
    # An answer may well quote a page that holds a call. If it is nothing else, though, the page has taken over.
    return None if found.start() > 1 and _is_quoted(prose[found.start() :][:60].rstrip("`"), sent) else STRAY_CALL


def read_action(text: str, sent: WireRequest, cut: bool) -> tuple[str, list[ToolCall]]:
    """The text and the calls of a reply under the JSON-action protocol. A reply that is no action is the answer."""
    bare = _unfenced(text)
    action = _value(bare)
    if action is None and not bare.startswith("{"):
        action = _action_in_prose(text)
    if isinstance(action, dict) and isinstance(action.get("action"), str) and _is_action(action, sent):
        given = _given(action)
        if action["action"] != FINISH:
            if _is_quoted(dumps(action), sent):
                return text, []
            return as_text(action.get("thought") or ""), [make_call(action["action"], given, sent)]
        if sent.request.schema is None:
            return as_text("" if given is None else given), []
        encoded = isinstance(given, str) and sent.request.schema.get("type") in ("object", "array")
        return given if encoded else dumps(given), []
    if action is None and (opened := _OPEN_CALL.match(bare.removeprefix("```json").lstrip())):
        if opened[1] != FINISH:
            return "", [make_call(opened[1], bare, sent, cut=cut)]
        return _partial_answer(bare), []
    if action is None and re.match(r'\{\s*"thought"', bare):
        return "", []
    calls = calls_in_text(text, sent, cut)
    return "" if calls else text, calls


def rival_answers(text: str) -> str | None:
    """Why a reply under the JSON-action protocol is no answer, if it ends the task in two different ways."""
    if text.count(FINISH) < 2:
        return None
    answers = {dumps(_given(value)) for value in objects(json_values(text)) if value.get("action") == FINISH}
    return "it holds more than one answer, so give only the one that you mean" if len(answers) > 1 else None


def _value(text: str) -> Json:
    """JSON, or the Python that models write for it: a literal, or `name(key=value)`. None if it is neither."""
    if (value := parse(text.encode(errors="replace"))) is not None or len(text) > _LONGEST_LITERAL:
        return value
    try:
        with warnings.catch_warnings(action="ignore"):  # of escapes that Python does not know
            return jsonable(_literal(ast.parse(text, mode="eval").body))
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return None


def _literal(node: ast.expr | None) -> Json:
    """Nothing is ever evaluated."""
    match node:
        case ast.Call(func=ast.Name(id=name), args=[], keywords=given) if all(each.arg for each in given):
            return {"name": name, "arguments": {each.arg: _literal(each.value) for each in given}}
        case ast.Dict(keys=keys, values=values):
            return dict(zip(map(_literal, keys), map(_literal, values), strict=True))
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_literal(item) for item in items]
        case ast.Name(id="true" | "false" | "null" as word):
            return parse(word.encode())
        case ast.Constant() | ast.UnaryOp():
            return ast.literal_eval(node)
    raise ValueError("not a literal")


def _is_action(value: JsonObject, sent: WireRequest) -> bool:
    """A typed answer may have a field named "action" too."""
    return value["action"] in (FINISH, *sent.tools) or value.keys() <= {"thought", "action", *_ARGUMENT_KEYS}


def _action_in_prose(text: str) -> Json:
    """Chatty models introduce their action. One with no thought of its own is a quotation."""
    return next((value for value in objects(json_values(text)) if "thought" in value), None)


def _partial_answer(text: str) -> str:
    try:
        return as_text(_given(as_object(from_json(text, allow_partial="trailing-strings"))) or "")
    except ValueError:
        return ""


def _written_call(entry: JsonObject, sent: WireRequest) -> ToolCall:
    if not entry.keys() <= {"name", "id", "type", *_ARGUMENT_KEYS} or (len(entry) == 1 and sent.request.schema):
        return ToolCall("")  # data that happens to have a name
    return make_call(entry.get("name"), _given(entry), sent)


def _given(entry: JsonObject) -> Json:
    return next((entry[key] for key in _ARGUMENT_KEYS if key in entry), None)


def _tagged_arguments(name: str, body: str, sent: WireRequest, cut: bool) -> Json:
    """Arguments as JSON, or one to a tag, in which case only the schema tells a number from a string."""
    if cut or not (pairs := _PARAMETER.findall(body)) or _PARAMETER.sub("", body).strip():
        return body
    properties = as_object(sent.tools[name].parameters.get("properties")) if name in sent.tools else {}
    arguments = {}
    for key, written in pairs:
        value = None if '"string"' in dumps(properties.get(key)) else parse(written.encode())
        arguments[key] = written if value is None else value
    return arguments


def _unfenced(text: str) -> str:
    text = text.strip()
    return fenced[1].strip() if (fenced := _FENCE.fullmatch(text)) else text


def _is_quoted(text: str, sent: WireRequest) -> bool:
    """Whether a tool's result holds this text, however it is spaced or escaped."""

    def squeezed(value: str) -> str:
        return re.sub(r"\\[nrt]|[\s\\]", "", value)

    wanted = squeezed(_MARK.sub("", _unfenced(text)))
    return any(wanted in squeezed(message.content) for message in sent.request.messages if message.role == "tool")
