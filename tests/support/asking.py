"""Shorthand for tests that talk to a `Model` directly."""

import pytest

from planact.core.llm.faults import Fault, ModelError
from planact.core.llm.messages import Message, ModelRequest, ToolCall, ToolSpec
from support.endpoint import Endpoint

WEATHER = ToolSpec(
    "weather",
    "Today's weather in a city.",
    {"type": "object", "properties": {"city": {"type": "string"}, "days": {"type": "integer"}}, "required": ["city"]},
)
CLOCK = ToolSpec("clock", "The time.", {"type": "object", "properties": {}})
QUESTION = (Message("system", "Be brief."), Message("user", "What is the weather in Tianjin?"))


def request(messages=QUESTION, **options):
    return ModelRequest(messages, **{"max_output_tokens": 200, **options})


def after_a_call(result, name="weather", **fields):
    call = ToolCall(name, {"city": "Tianjin"}, "abcdefghi")
    return (*QUESTION, Message("assistant", calls=(call,), **fields), Message("tool", result, call_id=call.id))


def called(reply):
    assert not any(call.error for call in reply.calls)
    return [(call.name, call.arguments) for call in reply.calls]


async def reply_to(answer, protocol="auto", **options):
    """The reply that is read from an endpoint's one answer."""
    with Endpoint(answer) as endpoint:
        return await endpoint.model(tool_protocol=protocol).complete(request(**options))


async def error_of(attempt):
    with pytest.raises(ModelError) as caught:
        await attempt
    return caught.value


async def persist(model, asked):
    """Ask again for as long as the model adapts. Returns the reply and the notes."""
    notes = []
    while len(notes) < 10:
        try:
            return await model.complete(asked), notes
        except ModelError as error:
            if error.fault is not Fault.ADAPTED:
                raise
            notes.append(str(error))
    raise AssertionError(f"it never stops adapting: {notes}")
