"""JSON actions: tool use for models without function calling. Each reply is one {thought, action, input}."""

from collections.abc import Mapping, Sequence

from planact.core.data.json import Json, JsonObject, dumps, loads
from planact.core.data.schema import closed_object
from planact.core.llm.messages import Message, ToolSpec
from planact.models.strict_schemas import embed

FINISH = "final_answer"
_THOUGHT = {"type": "string", "maxLength": 200}  # without a limit, small models never stop thinking

_INSTRUCTIONS = """\
You act by replying with one JSON object and nothing else:
{{"thought": "one short sentence", "action": "the action's name", "input": ...}}
An action's result comes in the next message. Never guess what an action would tell you: take it.

Actions:
{actions}
- {finish}: End the task. Its input is {answer}."""


def _instructions(tools: Mapping[str, ToolSpec], typed: bool) -> str:
    lines = (f"- {name}: {tool.description} Input: {dumps(tool.parameters)}" for name, tool in tools.items())
    answer = "your answer, in the JSON form asked for" if typed else "your answer, as a string"
    return _INSTRUCTIONS.format(actions="\n".join(lines), finish=FINISH, answer=answer)


def action_schema(tools: Mapping[str, ToolSpec], answer: JsonObject | None) -> JsonObject:
    """One branch for each action, so that constrained decoding ties the input to the name."""
    inputs = {name: tool.parameters for name, tool in tools.items()} | {FINISH: answer or {"type": "string"}}
    definitions: JsonObject = {}
    branches = [
        closed_object({"thought": _THOUGHT, "action": {"enum": [name]}, "input": embed(schema, definitions, f"a{i}_")})
        for i, (name, schema) in enumerate(inputs.items())
    ]
    return {"anyOf": branches} | ({"$defs": definitions} if definitions else {})


def as_dialogue(
    messages: Sequence[Message], tools: Mapping[str, ToolSpec], names: Mapping[str, str], *, typed: bool
) -> list[Message]:
    """The history as plain turns. Calls made together become one action after another, each with its result."""
    results = {message.call_id: message for message in messages if message.role == "tool"}
    turns = []
    for message in messages:
        if message.role == "assistant" and not message.calls and message.content.strip():
            turns.append(_action("", FINISH, _answer(message.content, typed)))
        elif message.role in ("system", "user"):
            turns.append(message)
        for position, call in enumerate(message.calls):
            name, result = names[call.name], results.get(call.id, Message("tool"))
            turns.append(_action("" if position else message.content, name, call.arguments))
            turns.append(Message("user", f"Result of {name}:\n{result.content}", files=result.files))
    position = next((i for i, turn in enumerate(turns) if turn.role != "system"), len(turns))
    turns.insert(position, Message("system", _instructions(tools, typed)))
    return turns


def _action(thought: str, name: str, given: Json) -> Message:
    return Message("assistant", dumps({"thought": thought, "action": name, "input": given}))


def _answer(text: str, typed: bool) -> Json:
    try:
        return loads(text) if typed else text
    except ValueError:
        return text
