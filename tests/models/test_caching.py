"""Shared prefixes are cached, nothing else is paid for twice, and the schema is sent once."""

import asyncio
import json

import pytest

from planact import File, Orchestrator, Plan, Task
from planact.core.llm.messages import Message
from planact.testing import FunctionModel
from support.asking import WEATHER, after_a_call, persist, request
from support.files import png
from support.prompt_cache import PromptCache
from support.protocols import Server, Turn, every_protocol, refusal

POLICY = "A late parcel is a matter of delivery, and not of billing. " * 300
PERSON = {"type": "object", "properties": {"surname": {"type": "string"}}, "required": ["surname"]}
CACHING_MODELS = [
    ("responses", "gpt-6.1-terra"),
    ("chat", "gpt-6.1-terra"),
    ("messages", "claude-sonnet-5-5"),
    ("chat", "openrouter:anthropic/claude-sonnet-5.5"),
]


def about_item(number, **options):
    shared = Message("user", POLICY, files=(File(png(), name="logo.png"),), shared=True)
    item = Message("user", f"Ticket {number}", files=(File(png(20 + number), name="scan.png"),))
    return request([Message("system", "Classify the ticket."), shared, item], **options)


@pytest.mark.parametrize(("api", "name"), CACHING_MODELS)
async def test_items_that_start_together_write_their_shared_prefix_once_and_nothing_after_it(api, name):
    cache = PromptCache()

    async def answer(request):
        return Turn('{"surname": "Li"}', usage=await cache.usage(request.body, explicit="gpt" in name))

    with Server(api, answer) as server:
        model = server.model(name, api_key="k")
        asked = [about_item(number, schema=PERSON, show_schema=True) for number in range(8)]
        replies = await asyncio.gather(*map(model.complete, asked))
    first, *others = sorted(replies, key=lambda reply: reply.cached_tokens)
    assert len(POLICY) // 4 < first.cache_write_tokens < first.input_tokens
    assert {(reply.cached_tokens, reply.cache_write_tokens) for reply in others} == {(first.cache_write_tokens, 0)}


@pytest.mark.parametrize(("api", "name"), CACHING_MODELS)
async def test_a_conversation_with_tools_reads_its_earlier_turns_from_the_cache(api, name):
    cache = PromptCache()

    async def answer(request):
        return Turn("ok", usage=await cache.usage(request.body, explicit="gpt" in name))

    history = after_a_call(POLICY)
    with Server(api, answer) as server:
        model = server.model(name, api_key="k")
        first = await model.complete(request(history, tools=[WEATHER]))
        more = [*history, Message("assistant", "Rain."), Message("user", "And tomorrow?")]
        second = await model.complete(request(more, tools=[WEATHER]))
    assert second.cached_tokens == first.input_tokens == first.cache_write_tokens


async def test_other_servers_get_the_shared_part_as_a_message_of_its_own_until_they_refuse_that():
    def answer(request):
        roles = [message["role"] for message in request.messages]
        return refusal("Conversation roles must alternate user/assistant") if roles.count("user") > 1 else "ok"

    messages = [Message("system", "Classify."), Message("user", POLICY, shared=True), Message("user", "Ticket 1")]
    with Server("chat", answer) as server:
        await persist(server.model(), request(messages))
    apart, joined = ([message["content"] for message in each.messages] for each in server.requests)
    assert apart == ["Classify.", POLICY, "Ticket 1"]
    assert joined == ["Classify.", f"{POLICY}\n\nTicket 1"]


@pytest.mark.parametrize(("api", "name"), CACHING_MODELS)
async def test_a_gateway_that_refuses_the_marks_is_asked_without_them(api, name):
    def answer(request):
        marks = [word for word in ("prompt_cache_breakpoint", "cache_control") if word in json.dumps(request.body)]
        return refusal(f"Unknown parameter: 'content[1].{marks[0]}'.") if marks else "ok"

    with Server(api, answer) as server:
        reply, notes = await persist(server.model(name, api_key="k"), about_item(1))
    assert (reply.text, len(notes)) == ("ok", 1)


def times_shown(sent):
    """In the prompt, and in the response format."""
    prompt = {name: sent.body.get(name) for name in ("system", "instructions", "messages", "input")}
    in_prompt = json.dumps(prompt).count("properties")
    return in_prompt, json.dumps(sent.body).count('"properties"')


@every_protocol
@pytest.mark.parametrize(("name", "in_prompt"), [("gpt-6.1-terra", 0), ("claude-sonnet-5-5", 0), ("qwen3", 1)])
async def test_the_schema_is_in_the_prompt_only_for_a_model_that_cannot_read_the_format(api, name, in_prompt):
    with Server(api, '{"surname": "Li"}') as server:
        model = server.model(name)
        await model.complete(request(schema=PERSON, show_schema=True))
    assert model.enforces(PERSON)
    assert times_shown(server.requests[0]) == (in_prompt, 1)


async def test_the_schema_moves_to_the_prompt_when_the_format_is_refused_or_ignored():
    asked = request(schema=PERSON, show_schema=True)
    with Server("chat", [refusal("response_format is not supported"), "{}"]) as refusing:
        await persist(model := refusing.model("gpt-6.1-terra"), asked)
    assert times_shown(refusing.requests[-1]) == (1, 0)
    assert not model.enforces(PERSON)

    with Server("chat", "The surname is Li.") as ignoring:
        model = ignoring.model("gpt-6.1-terra")
        await model.complete(asked)
        await model.complete(asked)
    assert [times_shown(each) for each in ignoring.requests] == [(0, 1), (1, 1)]
    assert not model.enforces(PERSON)


async def test_an_adapter_that_knows_nothing_of_schemas_finds_it_once_in_the_messages():
    model = FunctionModel(lambda request: {"surname": "Li"})
    plan = Plan(tasks=[Task(id="t", for_each="inputs.texts", instruction="Extract.", output=PERSON)])
    async with Orchestrator(model) as orchestrator:
        await orchestrator.run("Extract.", plan=plan, inputs={"texts": ["Ms Li"]}, reflect=False)
    assert "".join(message.content for message in model.requests[0].messages).count('"properties"') == 1
