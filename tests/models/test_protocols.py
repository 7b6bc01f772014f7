"""What holds on all three protocols, and what is particular to Responses and to Messages."""

import base64
import json
from dataclasses import replace
from typing import Literal

import pytest
from pydantic import BaseModel, Field

from planact import Budget, File, Orchestrator, Redact, tool
from planact.core.llm.faults import Fault
from planact.core.llm.messages import Message, ToolSpec
from support.asking import QUESTION, WEATHER, after_a_call, called, error_of, persist, request
from support.documents import pdf
from support.endpoint import Raw
from support.files import png
from support.jobs import plan, run_agent, work, worker
from support.protocols import Server, Turn, every_protocol, named_events, newer_protocols, refusal, streamed_or_not

OSLO, ROME = ("weather", {"city": "Oslo"}), ("weather", {"city": "Rome 🌧🌧🌧🌧"})


@tool(effect="read")
def weather(city: str) -> str:
    """Today's weather."""
    if city == "Atlantis":
        raise ValueError("no such city")
    return f"rain in {city}"


class Forecast(BaseModel):
    sky: Literal["rain", "sun"]
    days: list[int] = Field([], max_length=3)


class Tree(BaseModel):
    branches: list["Tree"]


def sent_text(server, number=-1):
    return json.dumps(server.requests[number].body, ensure_ascii=False)


async def one_reply(api, answer, stream=False, **options):
    with Server(api, answer) as server:
        return await server.model(stream=stream).complete(request(**options))


@every_protocol
@streamed_or_not
async def test_parallel_calls_are_run_and_their_reasoning_goes_back(api, stream):
    with Server(api, [Turn("I will look.", [OSLO, ROME], "Two cities."), "Rain 🌧🌧🌧🌧 in both."]) as server:
        result, _ = await run_agent(server.model(stream=stream), weather)
    assert (result.output, result.usage.estimated) == ("Rain 🌧🌧🌧🌧 in both.", False)
    assert all(text in sent_text(server) for text in ("Two cities.", "I will look.", "in Oslo", "in Rome 🌧🌧🌧🌧"))
    assert "temperature" not in server.requests[0].body


@every_protocol
async def test_the_answer_streams_without_its_reasoning_and_with_its_characters_whole(api):
    heard, answer = [], "Rain 🌧🌧🌧🌧 all day."
    reply = await one_reply(api, Turn(answer, thought="Hm.", piece=3), None, on_text=heard.append)
    assert (reply.text, reply.reasoning, "".join(heard)) == (answer, "Hm.", answer)
    assert len(heard) > 4


@every_protocol
async def test_reasoning_goes_back_after_a_resume_by_another_orchestrator(api, db):
    answers = [Turn(calls=[OSLO], thought="Look it up."), refusal("Bad key.", 401), "Rain."]
    with Server(api, answers) as server:
        stopped, _ = await run_agent(server.model(), weather, setup={"db": db})
        result = await Orchestrator(server.model(), [worker(weather)], db=db).resume(stopped.run_id)
    assert (stopped.status, result.output) == ("interrupted", "Rain.")
    assert server.requests[2].body == server.requests[1].body
    assert "Look it up." in sent_text(server)


@pytest.mark.parametrize(("first", "second"), [("messages", "responses"), ("responses", "chat"), ("chat", "messages")])
async def test_a_fallback_on_another_protocol_takes_over_in_mid_task_and_that_is_said(first, second):
    events = []
    with (
        Server(first, [Turn("Looking.", [OSLO], "Private thought."), refusal("Down.", 503, "api_error")]) as down,
        Server(second, "Rain.") as up,
    ):
        model = down.model(retries=0, fallbacks=[up.model("spare")])
        result, _ = await run_agent(model, weather, setup={"listeners": [events.append]})
    assert (result.output, "rain in Oslo" in sent_text(up), "Private" in sent_text(up)) == ("Rain.", True, False)
    assert [event.summary for event in events if event.kind == "note"] == ["Falling back to spare."]


@pytest.mark.parametrize(("api", "kept"), [("messages", False), ("responses", True)])
async def test_a_change_of_tools_voids_claudes_earlier_thinking_but_not_openais(api, kept):
    @tool(effect="read")
    def almanac() -> list[str]:
        """So long that the tools for reading it are added."""
        return [f"day {number}: rain" for number in range(5000)]

    answers = [Turn(calls=[("almanac", {})], thought="First."), Turn(calls=[OSLO], thought="Second."), "Rain."]
    with Server(api, answers) as server:
        result, _ = await run_agent(server.model(), weather, almanac)
    assert len(server.requests[1].body["tools"]) > len(server.requests[0].body["tools"])
    assert (result.output, "First." in sent_text(server), "Second." in sent_text(server)) == ("Rain.", kept, True)


@newer_protocols
async def test_a_compacted_history_is_accepted(api):
    def answer(sent):
        if "tools" not in sent.body:
            return "Notes: all rain."
        turn = sum("tools" in each.body for each in server.requests)
        return (
            Turn(calls=[("weather", {"city": f"town {turn} " * 60})], thought=f"Turn {turn}.") if turn < 8 else "Rain."
        )

    with Server(api, answer) as server:
        result, _ = await run_agent(server.model(context_window=3500), weather)
    assert (result.output, "Notes: all rain." in sent_text(server)) == ("Rain.", True)


async def test_thinking_that_was_redacted_in_the_store_is_left_out_after_a_resume(tmp_path):
    setup = {"db": tmp_path / "runs.db", "redact": Redact(values=["hunter2"])}
    answers = [
        Turn(calls=[OSLO], thought="It is hunter2."),
        Turn(calls=[ROME], thought="Next."),
        refusal("No.", 401),
        "Ok.",
    ]
    with Server("messages", answers) as server:
        stopped, _ = await run_agent(server.model(), weather, setup=setup)
        result = await Orchestrator(server.model(), [worker(weather)], **setup).resume(stopped.run_id)
    assert (result.output, "thinking" in sent_text(server, -2), "thinking" in sent_text(server)) == ("Ok.", True, False)


@pytest.mark.parametrize(
    ("api", "complaint"),
    [
        ("messages", refusal("messages.1.content.0: Invalid `signature` in `thinking` block")),
        ("responses", refusal("The encrypted content for item rs_1r could not be verified.")),
        ("responses", refusal("Item with id 'rs_1r' not found.", 404)),
        ("chat", refusal("property 'reasoning_content' is unsupported")),
    ],
)
async def test_reasoning_that_is_refused_is_left_out(api, complaint):
    with Server(api, [Turn("Looking.", [OSLO], "Hm."), complaint, "Rain."]) as server:
        result, _ = await run_agent(server.model(), weather)
    assert (result.output, "Hm." in sent_text(server), "Looking." in sent_text(server)) == ("Rain.", False, True)


@every_protocol
@pytest.mark.parametrize("empty", [Turn(), Turn(" \n"), Turn(thought="Only a thought.")])
async def test_an_empty_turn_is_asked_for_again_and_never_sent_back(api, empty):
    with Server(api, [empty, "Rain."]) as server:
        assert (await run_agent(server.model()))[0].output == "Rain."
    assert "assistant" not in sent_text(server)


@every_protocol
async def test_forbidding_calls_changes_nothing_but_the_choice_of_tools(api):
    with Server(api) as server:
        for may_call in (True, False):
            await server.model().complete(request(after_a_call("rain"), tools=[WEATHER], may_call=may_call))
    free, forbidden = (sent.body for sent in server.requests)
    assert forbidden == free | {"tool_choice": {"type": "none"} if api == "messages" else "none"}


async def test_forbidding_actions_keeps_the_prompt_and_allows_only_the_answer():
    with Server("chat") as server:
        for may_call in (True, False):
            await server.model(tool_protocol="json").complete(request(tools=[WEATHER], may_call=may_call))
    free, forbidden = server.requests
    assert free.messages == forbidden.messages
    assert [branch["properties"]["action"]["enum"] for branch in forbidden.schema["anyOf"]] == [["final_answer"]]


@every_protocol
async def test_a_model_that_refuses_tools_gets_json_actions_and_says_that_it_has_no_function_calling(api):
    action = '{"thought": "", "action": "weather", "input": {"city": "Oslo"}}'
    with Server(api, lambda sent: refusal("Tools are not supported.") if "tools" in sent.body else action) as server:
        model = server.model()
        assert model.native_tools
        reply, notes = await persist(model, request(tools=[WEATHER]))
    assert (called(reply), model.native_tools) == ([OSLO], False)
    assert notes[0].startswith("From now on tools are offered as JSON actions")


@every_protocol
@streamed_or_not
async def test_a_call_cut_off_by_the_limit_never_runs(api, stream):
    unfinished = {"city": "Ro"} if api == "messages" and not stream else '{"city": "Ro'
    reply = await one_reply(api, Turn(calls=[OSLO, ("weather", unfinished)], cut=True), stream, tools=[WEATHER])
    assert (reply.truncated, reply.calls[0].arguments, reply.calls[0].error) == (True, {"city": "Oslo"}, None)
    assert "output limit" in reply.calls[1].error


@every_protocol
@streamed_or_not
async def test_cache_reads_and_writes_are_counted_and_priced(api, stream):
    with Server(api, Turn("Rain.", usage=(1532, 33, 1111, 418))) as server:
        result, _ = await run_agent(server.model(stream=stream, price=(3, 15, 0.3, 3.75)))
    usage = result.usage
    assert (usage.input_tokens, usage.output_tokens, usage.cached_tokens, usage.cache_write_tokens) == (
        1532,
        33,
        1111,
        418,
    )
    assert usage.usd == pytest.approx((3 * 3 + 33 * 15 + 1111 * 0.3 + 418 * 3.75) / 1e6)


@pytest.mark.parametrize(
    ("api", "name", "extra_body"),
    [
        ("responses", "gpt-6.1-terra", {}),
        ("messages", "claude-sonnet-5-5", {}),
        ("messages", "claude-sonnet-5-5", {"cache_control": {"type": "ephemeral", "ttl": "1h"}}),
    ],
)
async def test_what_is_reserved_covers_a_prompt_that_is_all_written_to_the_cache(api, name, extra_body):
    text, events = "7" * 40_000, []  # a token for every byte is the worst case
    with Server(api, Turn("Ok.", usage=(len(text), 16, 0, len(text)))) as server:
        model = server.model(name, max_output_tokens=16, extra_body=extra_body)
        setup, task = {"listeners": [events.append]}, work("job", instruction=text)
        result, _ = await run_agent(model, task=task, setup=setup, budget=Budget(usd=5))
    (held,) = [event.data["usage"]["usd"] for event in events if event.kind == "hold"]
    plain = model.cost(type(result.usage)(len(text), 16))
    assert plain * (1.9 if extra_body else 1.2) < result.usage.usd <= held


@every_protocol
async def test_a_reported_cost_is_charged_and_later_requests_reserve_for_it_after_a_resume_too(api, tmp_path):
    usage = {"prompt_tokens": 100, "input_tokens": 100, "completion_tokens": 10, "output_tokens": 10, "cost": 0.03}
    with Server(api, Turn("Ok.", fields={"usage": usage})) as server:
        first, second = (
            Orchestrator(server.model(price=(1, 1), max_output_tokens=10), [worker()], db=tmp_path / "runs.db")
            for _ in range(2)
        )
        tasks = [work("t0"), *(work(f"t{n + 1}", f"t{n}") for n in range(50))]
        result = await first.run("Go.", plan=plan(*tasks), reflect=False, budget=Budget(usd=1))
        resumed = await second.resume(result.run_id)
    assert result.usage.usd == resumed.usage.usd == pytest.approx(0.03 * len(server.requests))
    assert (result.status, resumed.status, 0.06 <= result.usage.usd <= 1) == ("over_budget", "over_budget", True)


@every_protocol
async def test_images_and_pdfs_go_with_a_users_message_and_a_tools_result(api):
    files = (File(png(1), name="a.png"), File(pdf("Sun."), name="a.pdf"), File(png(2), name="b.png"))
    system, question, call, result = after_a_call("rain")
    with Server(api) as server:
        messages = [system, replace(question, files=files[:2]), call, replace(result, files=files[2:])]
        await server.model().complete(request(messages, tools=[WEATHER]))
    places = [sent_text(server).index(base64.b64encode(file.data).decode()) for file in files]
    assert places[0] < places[1] < sent_text(server).index("abcdefghi") < places[2]


@every_protocol
async def test_a_model_that_cannot_see_gets_a_pdfs_text_and_a_clear_error_for_an_image(api):
    def answer(sent):
        return refusal("This model does not support images.") if "base64" in json.dumps(sent.body) else "ok"

    with Server(api, answer) as server:
        model = server.model()
        reply, _ = await persist(model, request([Message("user", "Read.", files=(File(pdf("Sun."), name="a.pdf"),))]))
        assert ("Sun." in sent_text(server), reply.notes) == (True, ("a.pdf is sent as its text.",))
        error = await error_of(persist(model, request([Message("user", "See.", files=(File(png(), name="a.png"),))])))
    assert (error.fault, "cannot see images, such as a.png" in str(error)) == (Fault.ACCESS, True)


def format_in(body):
    return body.get("text", body.get("output_config", {})).get("format")


@newer_protocols
async def test_a_typed_answer_is_enforced_beside_tools_and_the_users_own_settings(api):
    own = {"text": {"verbosity": "low"}} if api == "responses" else {"output_config": {"effort": "low"}}
    with Server(api, [Turn(calls=[OSLO]), '{"value": [{"sky": "rain", "days": [1]}]}']) as server:
        result, _ = await run_agent(server.model(extra_body=own), role=worker(weather, output=list[Forecast]))
    assert result.output == [Forecast(sky="rain", days=[1])]
    form = format_in(server.requests[0].body)
    assert (form["type"], form["schema"]["additionalProperties"], '"low"' in sent_text(server)) == (
        "json_schema",
        False,
        True,
    )
    assert ("maxItems" in json.dumps(form)) == (api == "responses")


@pytest.mark.parametrize("schema", [Tree.model_json_schema(), {"type": "object", "additionalProperties": True}])
async def test_a_schema_that_claude_cannot_enforce_is_left_to_the_prompt(schema):
    with Server("messages") as server:
        await server.model().complete(request(schema=schema))
    assert "output_config" not in server.requests[0].body


@pytest.mark.parametrize(
    ("api", "message"),
    [
        ("messages", "The compiled grammar is too large, which would cause performance issues."),
        ("messages", "Schemas contains too many parameters with union types (17)."),
        ("messages", "output_config.format: Extra inputs are not permitted"),
        ("responses", "Invalid parameter: 'text.format' of type 'json_schema' is not supported with this model."),
        ("responses", "Request contains an invalid argument."),
    ],
)
async def test_a_refused_schema_is_left_to_the_prompt(api, message):
    with Server(api, lambda sent: refusal(message) if format_in(sent.body) else "{}") as server:
        _, notes = await persist(server.model(), request(schema=Forecast.model_json_schema()))
    assert len(notes) == 1


@every_protocol
async def test_a_tools_schema_has_no_references_no_choice_at_its_root_and_no_array_without_items(api):
    point = {"type": "array", "prefixItems": [{"type": "number"}, {"$ref": "#/$defs/Unit"}]}
    schema = {
        "$defs": {"Unit": {"enum": ["km"]}},
        "properties": {
            "at": point,
            "tags": {"type": ["array", "null"]},
            "unit": {"$ref": "#/$defs/Unit", "default": "km"},
        },
        "oneOf": [{"properties": {"name": {"type": "string"}}}],
    }
    tools = [ToolSpec("place", "", schema), ToolSpec("plant", "", Tree.model_json_schema())]
    with Server(api) as server:
        await server.model().complete(request(tools=tools))
    offered = [each.get("function", each) for each in server.requests[0].body["tools"]]
    place, plant = (each.get("parameters") or each["input_schema"] for each in offered)
    places = [{"type": "number"}, {"enum": ["km"]}]
    assert place == {
        "type": "object",
        "properties": {
            "name": {"type": "string"},
            "at": {"type": "array", "prefixItems": places, "items": {"anyOf": places}},
            "tags": {"type": ["array", "null"], "items": {}},
            "unit": {"enum": ["km"], "default": "km"},
        },
    }
    assert plant["properties"]["branches"]["items"] == {"$ref": "#/$defs/Tree"}
    assert "Tree" in plant["$defs"]


async def test_claude_is_asked_to_cache_the_conversation_and_long_instructions_unless_it_refuses():
    long = [Message("system", "Rules. " * 1000), QUESTION[1]]
    with Server("messages", ["ok", "ok", refusal("cache_control: Extra inputs are not permitted"), "ok"]) as server:
        model = server.model()
        await model.complete(request(tools=[WEATHER]))
        await model.complete(request(long, tools=[WEATHER]))
        await persist(model, request(long, tools=[WEATHER]))
    short, marked, _, unmarked = (sent.body for sent in server.requests)
    assert (short["cache_control"], short["system"]) == ({"type": "ephemeral"}, "Be brief.")
    assert marked["system"][0]["cache_control"] == marked["cache_control"]
    assert "cache_control" not in json.dumps(unmarked)


async def test_the_tasks_of_a_role_share_a_cache_key_and_chat_settings_are_translated():
    with Server("responses") as server:
        model = server.model(extra_body={"reasoning_effort": "low"})
        for system, question in (("A", "One?"), ("A", "Two?"), ("B", "One?")):
            await model.complete(request([Message("system", system), Message("user", question)]))
    first, second, other = (sent.body for sent in server.requests)
    assert first["prompt_cache_key"] == second["prompt_cache_key"] != other["prompt_cache_key"]
    assert (first["reasoning"], "reasoning_effort" in first) == ({"effort": "low"}, False)


async def test_claude_is_told_which_results_are_errors():
    with Server("messages", [Turn(calls=[OSLO, ("weather", {"city": "Atlantis"})]), "Rain."]) as server:
        await run_agent(server.model(), weather)
    assert [block["is_error"] for block in server.requests[1].body["messages"][-1]["content"]] == [False, True]


@streamed_or_not
async def test_a_paused_turn_goes_back_as_it_is(stream):
    with Server("messages", [Turn("Searching.", fields={"stop_reason": "pause_turn"}), "Rain."]) as server:
        assert (await run_agent(server.model(stream=stream)))[0].output == "Rain."
    assert server.requests[1].body["messages"][-1] == {
        "role": "assistant",
        "content": [{"type": "text", "text": "Searching."}],
    }


def output(*parts, **fields):
    return {"output": [{"type": "message", "role": "assistant", "content": list(parts), **fields}]}


@pytest.mark.parametrize(
    ("api", "turn"),
    [
        ("messages", Turn("Wrong.", [OSLO], fields={"stop_reason": "schema_enforcement_failed"})),
        ("messages", Turn("Wrong.", fields={"stop_reason": "model_context_window_exceeded"})),
        ("responses", Turn("Wrong.", fields={"status": "incomplete", "incomplete_details": {"reason": "new"}})),
        ("responses", Turn(fields=output({"type": "output_text", "text": "I will look."}, phase="commentary"))),
    ],
)
async def test_a_reply_that_did_not_end_well_is_no_answer_and_runs_no_call(api, turn):
    with Server(api, [turn, "Rain."]) as server:
        assert (await run_agent(server.model(), weather))[0].output == "Rain."
    assert "rain in Oslo" not in sent_text(server)


def failed(code):
    return Turn(fields={"status": "failed", "error": {"code": code, "message": "Not now."}})


@streamed_or_not
@pytest.mark.parametrize(
    ("api", "turn", "fault"),
    [
        (
            "messages",
            Turn("So", fields={"stop_reason": "refusal", "stop_details": {"category": "bio"}}),
            Fault.REJECTED,
        ),
        ("responses", Turn(fields=output({"type": "refusal", "refusal": "I cannot."})), Fault.REJECTED),
        (
            "responses",
            Turn("So", cut=True, fields={"incomplete_details": {"reason": "content_filter"}}),
            Fault.REJECTED,
        ),
        ("responses", failed("invalid_prompt"), Fault.REJECTED),
        ("responses", failed("server_error"), Fault.UNAVAILABLE),
        ("responses", failed("rate_limit_exceeded"), Fault.RATE_LIMITED),
        ("responses", Turn(fields={"status": "cancelled"}), Fault.UNAVAILABLE),
    ],
)
async def test_a_failure_inside_a_200_is_sorted_and_billed(api, turn, fault, stream):
    error = await error_of(one_reply(api, turn, stream))
    assert (error.fault, error.billed is not None) == (fault, True)


BEGUN = {
    "responses": [{"type": "response.output_text.delta", "delta": "It"}],
    "messages": [
        {"type": "message_start", "message": {"content": [], "usage": {"input_tokens": 9}}},
        {
            "type": "content_block_start",
            "index": 0,
            "content_block": {"type": "tool_use", "name": "clock", "input": {}},
        },
    ],
}


@pytest.mark.parametrize(
    ("api", "last", "fault"),
    [
        ("responses", [], Fault.UNAVAILABLE),
        ("responses", [{"type": "error", "code": "rate_limit_exceeded", "message": "Wait."}], Fault.RATE_LIMITED),
        ("messages", [], Fault.UNAVAILABLE),
        ("messages", [{"type": "content_block_delta", "index": 7, "delta": {"text": "x"}}], Fault.UNAVAILABLE),
        ("messages", [{"type": "error", "error": {"type": "overloaded_error", "message": "Busy."}}], Fault.UNAVAILABLE),
        (
            "messages",
            [{"type": "error", "error": {"type": "rate_limit_error", "message": "Wait."}}],
            Fault.RATE_LIMITED,
        ),
    ],
)
async def test_a_stream_that_breaks_off_or_fails_is_sorted_and_billed(api, last, fault):
    error = await error_of(one_reply(api, Raw(named_events(*BEGUN[api], *last)), True))
    assert (error.fault, error.billed is not None) == (fault, True)


@newer_protocols
@pytest.mark.parametrize("body", ["<html>Sign in</html>", "{}", '{"output": 1, "content": null}'])
async def test_a_200_in_no_known_form_is_an_outage(api, body):
    assert (await error_of(one_reply(api, Raw(body)))).fault is Fault.UNAVAILABLE


@pytest.mark.parametrize(
    ("answer", "fault"),
    [
        (refusal("Overloaded", 529, "overloaded_error"), Fault.UNAVAILABLE),
        (refusal("prompt is too long: 210000 tokens > 200000 maximum"), Fault.OVERFLOW),
        (refusal("Request exceeds the maximum size", 413, "request_too_large"), Fault.OVERFLOW),
        (refusal("Your credit balance is too low to access the API."), Fault.ACCESS),
        (refusal("You have reached your specified workspace API usage limits."), Fault.ACCESS),
        (
            refusal("Wait.", 429, "rate_limit_error", details={"error_code": "enforced_spend_limit_reached"}),
            Fault.ACCESS,
        ),
        (refusal("Wait.", 429, "rate_limit_error"), Fault.RATE_LIMITED),
        (refusal("messages: text content blocks must be non-empty"), Fault.REJECTED),
    ],
)
async def test_anthropics_errors_are_sorted(answer, fault):
    assert (await error_of(one_reply("messages", answer))).fault is fault
