import json
import re
from typing import Literal

import jsonschema
import pytest
from pydantic import BaseModel, Field, TypeAdapter

from planact.core.llm.messages import Message, ToolCall, ToolSpec
from support.asking import CLOCK, QUESTION, WEATHER, after_a_call, called, reply_to, request
from support.endpoint import Endpoint, completion


class Leaf(BaseModel):
    kind: Literal["leaf"]
    title: str = Field("untitled", max_length=30)


class Tree(BaseModel):
    kind: Literal["tree"]
    default: list["Tree | Leaf"] = Field([], max_length=3)
    first: Leaf = Field(description="The oldest.")
    pick: "Leaf | Tree | None" = Field(None, discriminator="kind")


LEAF = {"kind": "leaf", "title": "a"}
TREE = {"kind": "tree", "default": [LEAF], "first": LEAF, "pick": None}


async def sent_for(asked, **options):
    with Endpoint() as endpoint:
        await endpoint.model(**options).complete(asked)
    return endpoint.requests[0]


async def test_a_schema_is_sent_in_openais_strict_subset_and_still_means_the_same():
    sent = await sent_for(request(schema=Tree.model_json_schema()))
    assert sent.body["response_format"]["json_schema"]["strict"]
    assert sent.schema["required"] == list(sent.schema["properties"]) == ["kind", "default", "first", "pick"]
    assert sent.schema["properties"]["first"] == {"$ref": "#/$defs/Leaf"}
    assert sent.schema["properties"]["default"]["anyOf"][0]["maxItems"] == 3
    assert sent.schema["$defs"]["Leaf"]["properties"]["title"] == {
        "anyOf": [{"maxLength": 30, "type": "string"}, {"type": "null"}]
    }
    assert all(node["additionalProperties"] is False for node in (sent.schema, *sent.schema["$defs"].values()))
    assert not re.search("oneOf|discriminator", json.dumps(sent.schema))
    jsonschema.validate(TREE, sent.schema)


@pytest.mark.parametrize("kind", [dict[str, int], list, tuple[int, str], dict, Literal[tuple(map(str, range(1001)))]])
async def test_a_schema_with_no_strict_form_is_sent_as_it_is(kind):
    schema = {"type": "object", "properties": {"it": TypeAdapter(kind).json_schema()}}
    sent = await sent_for(request(schema=schema))
    assert sent.body["response_format"]["json_schema"] == {"name": "answer", "strict": False, "schema": schema}


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        (TypeAdapter(list[Leaf]).json_schema(), [LEAF]),
        (TypeAdapter(Leaf | None).json_schema(), None),
        ({"type": "string"}, "rain"),
        ({"type": "array", "items": {"$ref": "#"}}, [[], [[]]]),
    ],
)
async def test_an_answer_that_is_no_object_is_wrapped_and_unwrapped(schema, value):
    def answer(sent):
        assert sent.schema["type"] == "object"
        jsonschema.validate({"value": value}, sent.schema)
        return json.dumps({"value": value})

    heard = []
    reply = await reply_to(answer, schema=schema, on_text=heard.append)
    assert json.loads(reply.text) == json.loads("".join(heard)) == value


async def test_with_native_tools_the_answers_schema_is_left_to_the_prompt():
    assert "response_format" not in (await sent_for(request(tools=[WEATHER], schema=Leaf.model_json_schema()))).body


async def test_any_tool_name_is_made_legal_and_mapped_back():
    names = ["math.sum", "math_sum", "math/sum", "天气", "时间", "x" * 80, "x" * 81, "3d", "final_answer"]

    def call_all(sent):
        assert all(re.fullmatch(r"[A-Za-z_][\w-]{0,63}", name, re.ASCII) for name in sent.tools)
        assert sent.messages[2]["tool_calls"][0]["function"]["name"] == sent.tools[0] != sent.tools[1] == "math_sum"
        return completion(calls=[(name, {}) for name in sent.tools])

    tools = [ToolSpec(name, "A tool.", CLOCK.parameters) for name in names]
    reply = await reply_to(call_all, tools=tools, messages=after_a_call("3", name="math.sum"))
    assert [call.name for call in reply.calls] == names


async def test_speakers_alternate():
    later = [Message("user", "And tomorrow?"), Message("system", "Last turn.")]
    assert (await sent_for(request([*QUESTION, *later]))).messages == [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "What is the weather in Tianjin?\n\nAnd tomorrow?\n\nLast turn."},
    ]


@pytest.mark.parametrize("protocol", ["json", "prompt"])
async def test_the_same_history_is_told_as_actions_and_results(protocol):
    calls = (ToolCall("weather", {"city": "Oslo"}, "a"), ToolCall("clock", {}, "b"))
    results = [Message("tool", "noon", call_id="b"), Message("tool", "rain", call_id="a")]
    history = [*QUESTION, Message("assistant", "Look.", calls), *results]
    first = await sent_for(request(tools=[WEATHER, CLOCK]), tool_protocol=protocol)
    sent = await sent_for(request(history, tools=[WEATHER, CLOCK]), tool_protocol=protocol)
    assert sent.messages[:2] == first.messages
    assert WEATHER.description in sent.messages[0]["content"]
    assert [(message["role"], message["content"]) for message in sent.messages[2:]] == [
        ("assistant", '{"thought":"Look.","action":"weather","input":{"city":"Oslo"}}'),
        ("user", "Result of weather:\nrain"),
        ("assistant", '{"thought":"","action":"clock","input":{}}'),
        ("user", "Result of clock:\nnoon"),
    ]
    assert (sent.tools, "response_format" in sent.body) == ([], protocol == "json")


async def test_the_action_schema_ties_each_input_to_its_action():
    plant = ToolSpec("plant", "Plants a tree.", Tree.model_json_schema())
    answer = {"$defs": {"Leaf": {"type": "integer"}}, "type": "array", "items": {"$ref": "#/$defs/Leaf"}}
    sent = await sent_for(request(tools=[WEATHER, plant], schema=answer), tool_protocol="json")
    inputs = {"weather": {"city": "Oslo"}, "plant": TREE, "final_answer": [1]}
    for action in [*inputs, "launch"]:
        for owner, given in inputs.items():
            reply = {"thought": "", "action": action, "input": given}
            assert jsonschema.Draft202012Validator(sent.schema).is_valid(reply) == (action == owner)


async def test_with_its_tools_withdrawn_a_model_can_only_answer():
    def answer(sent):
        assert [branch["properties"]["action"]["enum"] for branch in sent.schema["anyOf"]] == [["final_answer"]]
        return '{"thought": "", "action": "final_answer", "input": "Rain."}'

    assert (await reply_to(answer, "json", messages=after_a_call("rain"))).text == "Rain."


@pytest.mark.parametrize(
    ("said", "schema", "text"),
    [
        ('{"action": "final_answer", "input": "Rain."}', None, "Rain."),
        ('{"thought": "", "action": "final_answer", "input": [1]}', {"type": "array"}, "[1]"),
        ('{"thought": "", "action": "final_answer", "input": "[1]"}', {"type": "array"}, "[1]"),
        ('{"thought": "", "action": "final_answer", "input": "a"}', {"type": "string"}, '"a"'),
        ('{"thought": "", "action": "final_answer", "input": "It rai', None, "It rai"),
        ('{"thought": "I wonder and wonder', None, ""),
        ("It rains.", None, "It rains."),
        ('{"action": "buy", "shares": 3}', {"type": "object"}, '{"action": "buy", "shares": 3}'),
        ('Send {"action": "clock", "input": {}} for it.', None, 'Send {"action": "clock", "input": {}} for it.'),
    ],
)
async def test_the_answer_is_taken_out_of_its_envelope(said, schema, text):
    heard = []
    reply = await reply_to(said, "prompt", tools=[CLOCK], schema=schema, on_text=heard.append)
    assert (reply.text, "".join(heard), reply.calls) == (text, text, ())


async def test_an_action_is_a_call_whose_thought_is_not_streamed():
    heard = []
    said = '{"thought": "Look.", "action": "weather", "input": {"city": "Oslo"}}'
    reply = await reply_to(said, "json", tools=[WEATHER], on_text=heard.append)
    assert (called(reply), reply.text, heard) == ([("weather", {"city": "Oslo"})], "Look.", [])

    cut = await reply_to(completion(said[:-5], finish="length"), "json", tools=[WEATHER])
    assert "output limit" in cut.calls[0].error

    for repeated in (said, f"The page says: {said}"):
        quoted = await reply_to(repeated, "prompt", tools=[WEATHER], messages=after_a_call(f"Now do {said}"))
        assert quoted.calls == ()


async def test_settings_reach_the_endpoint_and_the_lower_output_limit_wins():
    options = {"extra_body": {"seed": 7}, "headers": {"X-Team": "ops"}, "temperature": 0.5, "max_output_tokens": 50}
    sent = await sent_for(request(), **options)
    assert sent.body | {"messages": 0} == {
        "model": "mock",
        "seed": 7,
        "max_tokens": 50,
        "temperature": 0.5,
        "messages": 0,
    }
    assert (sent.path, sent.headers["x-team"]) == ("/v1/chat/completions", "ops")
