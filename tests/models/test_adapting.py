import asyncio
import json

import pytest

from planact import Budget, Orchestrator, tool
from planact.core.llm.faults import Fault
from planact.core.llm.messages import Message
from planact.roles import analyst
from support.asking import WEATHER, after_a_call, called, error_of, persist, request
from support.endpoint import Endpoint, completion, failure
from support.jobs import run_agent

ACTION = '{"thought": "Look.", "action": "weather", "input": {"city": "Tianjin"}}'
TIANJIN = [("weather", {"city": "Tianjin"})]
NOTE = {"type": "object", "properties": {"note": {"type": "string", "maxLength": 40}}}


def refusing(offence, message, status=400, answer="ok"):
    return lambda sent: failure(status, message) if offence in json.dumps(sent.body) else answer


@pytest.mark.parametrize(
    ("offence", "message"),
    [
        ('"temperature"', "Unsupported value: 'temperature' does not support 0 with this model."),
        ('"max_tokens"', "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."),
        ('"system"', "System role not supported"),
        ('"system"', "Developer instruction is not enabled for models/gemma"),
        ('"stream_options"', "Unrecognized request argument supplied: stream_options"),
        ('"stream"', "Your organization must be verified to stream this model."),
        ('"response_format"', "Unknown parameter: 'response_format'."),
        ('"json_schema"', "'response_format' of type 'json_schema' is not supported with this model."),
        ('"maxLength"', "Invalid schema for response_format 'answer': 'maxLength' is not permitted."),
        ('"strict": true', "Invalid schema for response_format 'answer': too deep."),
    ],
)
async def test_a_refused_parameter_is_adapted_to_once_and_remembered(offence, message):
    asked = request(temperature=0, schema=NOTE, on_text=len)
    with Endpoint(refusing(offence, message)) as endpoint:
        model = endpoint.model()
        reply, notes = await persist(model, asked)
        await model.complete(asked)
    assert (reply.text, len(notes), len(endpoint.requests)) == ("ok", 1, 3)
    assert message in notes[0]
    for sent in endpoint.requests:
        assert sent.body.get("max_tokens", sent.body.get("max_completion_tokens")) == 200
        assert "Be brief." in sent.text


async def test_requests_that_meet_a_quirk_together_all_go_through():
    everyone = asyncio.Barrier(10)

    async def answer(sent):
        if "max_tokens" not in sent.body:
            return "ok"
        await everyone.wait()
        return failure(400, "'max_tokens' is not supported: use 'max_completion_tokens'.")

    with Endpoint(answer) as endpoint:
        model = endpoint.model()
        outcomes = await asyncio.gather(*(persist(model, request()) for _ in range(10)))
    assert [(reply.text, len(notes)) for reply, notes in outcomes] == [("ok", 1)] * 10


async def test_a_rejection_that_no_change_cures_ends_and_the_output_limit_is_never_dropped():
    with Endpoint(failure(400, "Unsupported: max_tokens, max_completion_tokens, temperature, schema")) as endpoint:
        error = await error_of(persist(endpoint.model(), request(temperature=0, schema=NOTE)))
    assert error.fault is Fault.REJECTED
    assert all(200 in sent.body.values() for sent in endpoint.requests)


async def test_an_output_limit_above_the_models_own_is_lowered():
    message = "max_tokens is too large: 200. This model supports at most 128 completion tokens."
    with Endpoint(refusing('"max_tokens": 200', message)) as endpoint:
        model = endpoint.model()
        await persist(model, request())
    assert endpoint.requests[1].body["max_tokens"] == model.max_output_tokens == 128


async def test_a_pattern_on_which_llama_cpp_drops_its_grammar_is_left_out():
    schema = {"type": "object", "properties": {"code": {"type": "string", "pattern": r"^\d+$"}}, "required": ["code"]}
    with Endpoint(refusing('"pattern"', "Failed to parse input at pos 22: The temperature is", 500)) as endpoint:
        model = endpoint.model()
        error = await error_of(model.complete(request(schema=schema, temperature=0)))
        await model.complete(request(schema=schema, temperature=0))
    assert (error.fault, error.billed is not None) == (Fault.ADAPTED, True)
    assert endpoint.requests[1].schema["properties"] == {"code": {"type": "string"}}


async def test_one_bad_schema_does_not_weaken_the_others():
    with Endpoint(refusing('"note"', "JSON schema conversion failed")) as endpoint:
        model = endpoint.model()
        await persist(model, request(schema=NOTE))
        await model.complete(request(schema=WEATHER.parameters))
    assert endpoint.requests[-1].body["response_format"]["json_schema"]["strict"]


@pytest.mark.parametrize(
    ("wanted", "message"),
    [
        ('"reasoning_content": ""', "The `reasoning_content` in the thinking mode must be passed back to the API."),
        ("thought_signature", "Function call is missing a thought_signature."),
        ('"Noted."', "Unexpected role 'user' after role 'tool'"),
    ],
)
async def test_a_history_made_elsewhere_is_given_what_the_endpoint_insists_on(wanted, message):
    with Endpoint(lambda sent: "ok" if wanted in json.dumps(sent.body) else failure(400, message)) as endpoint:
        _, notes = await persist(endpoint.model(), request([*after_a_call("rain"), Message("user", "Go on.")]))
    assert len(notes) == 1


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (400, "registry.ollama.ai/library/gemma:2b does not support tools"),
        (400, '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set'),
        (400, "Function calling is not enabled for models/gemma"),
        (400, "Unsupported parameter: 'tools'"),
        (404, "No endpoints found that support tool use."),
        (500, "tools param requires --jinja flag"),
    ],
)
async def test_refused_tools_become_json_actions(status, message):
    with Endpoint(refusing('"tools"', message, status, ACTION)) as endpoint:
        reply, notes = await persist(endpoint.model(), request(tools=[WEATHER]))
    assert (called(reply), reply.wire["protocol"], len(notes)) == (TIANJIN, "json", 1)


async def test_where_schemas_are_refused_too_the_prompt_alone_carries_the_actions():
    def answer(sent):
        refused = next((name for name in ("tools", "response_format") if name in sent.body), None)
        return failure(400, f"{refused} is not supported") if refused else f"Sure!\n```json\n{ACTION}\n```"

    with Endpoint(answer) as endpoint:
        reply, _ = await persist(endpoint.model(), request(tools=[WEATHER]))
    assert (called(reply), reply.wire["protocol"]) == (TIANJIN, "prompt")


async def test_a_forced_protocol_is_kept():
    with Endpoint(failure(400, "This model does not support tools")) as endpoint:
        error = await error_of(endpoint.model(tool_protocol="native").complete(request(tools=[WEATHER])))
    assert error.fault is Fault.REJECTED


def dropping_tools(sent):
    return completion(ACTION if sent.schema else "It is sunny, I guess.", usage=(len(sent.text) // 4 + 8, 9))


async def test_tools_dropped_in_silence_are_noticed_by_the_size_of_the_prompt():
    with Endpoint(dropping_tools) as endpoint:
        model = endpoint.model()
        error = await error_of(model.complete(request(tools=[WEATHER])))
        assert (error.fault, error.billed.output_tokens) == (Fault.ADAPTED, 9)
        assert called(await model.complete(request(tools=[WEATHER]))) == TIANJIN


@pytest.mark.parametrize("usage", [True, None, (1, 1)], ids=["counted", "not counted", "a placeholder"])
async def test_a_plain_answer_alone_is_no_sign_of_dropped_tools(usage):
    with Endpoint(completion("Hello.", usage=usage)) as endpoint:
        assert (await endpoint.model().complete(request(tools=[WEATHER]))).text == "Hello."
    assert endpoint.visits == []


async def test_an_endpoint_that_has_made_a_call_is_trusted_with_tools():
    with Endpoint([completion(calls=TIANJIN), dropping_tools]) as endpoint:
        model = endpoint.model()
        await model.complete(request(tools=[WEATHER]))
        assert (await model.complete(request(tools=[WEATHER]))).wire["protocol"] == "native"


async def test_llama_cpp_is_asked_about_itself_once_a_reply_has_shown_what_it_is():
    properties = {"default_generation_settings": {"n_ctx": 4096}, "chat_template_caps": {"supports_tools": False}}
    answer = completion(ACTION) | {"timings": {"predicted_n": 9}}
    with Endpoint(answer, pages={"/props": properties}) as endpoint:
        model = endpoint.model()
        async with model.connect():
            assert endpoint.visits == []
            reply, notes = await persist(model, request(tools=[WEATHER]))
    assert (called(reply), len(notes), model.context_window, endpoint.visits) == (TIANJIN, 1, 4096, ["/props"])


@pytest.mark.parametrize(("given", "window"), [(None, 4096), (3000, 3000)])
async def test_ollama_tells_the_window_of_the_loaded_model_unless_the_user_did(given, window):
    loaded = {"models": [{"name": "other", "context_length": 1}, {"name": "mock:latest", "context_length": 4096}]}
    with Endpoint(completion("ok") | {"system_fingerprint": "fp_ollama"}, pages={"/api/ps": loaded}) as endpoint:
        model = endpoint.model(context_window=given)
        await model.complete(request())
    assert model.context_window == window


@pytest.mark.parametrize("usage", [(10, 5), (20, 10), (50, 10), (100, 20), (1000, 100), (123, 45), (1234, 56)])
async def test_constant_usage_is_no_sign_of_dropped_tools_or_a_cut_prompt(usage):
    with Endpoint(completion("Hello.", usage=usage)) as endpoint:
        model = endpoint.model()
        for words in (5, 15, 45, 95, 120, 1230, 3000):
            assert (await model.complete(request([Message("user", "word " * words)], tools=[WEATHER]))).text == "Hello."
    assert all(sent.tools for sent in endpoint.requests)


@pytest.mark.parametrize(("tool_protocol", "as_action"), [("auto", True), ("native", False)])
async def test_a_local_model_that_writes_its_call_as_text_is_asked_afresh_for_an_action(tool_protocol, as_action):
    @tool(effect="read")
    def weather(city: str) -> str:
        """Today's weather. Args: city: Its name."""
        return "rain"

    replies = iter(
        [
            completion("Let me see.\n<tools>\n{'name': 'weather'}\n</tools>\nIt is sunny."),
            completion(ACTION) if as_action else completion(calls=TIANJIN),
            completion("It rains."),
        ]
    )
    with Endpoint(lambda _: next(replies) | {"system_fingerprint": "fp_ollama"}, pages={"/api/ps": {}}) as endpoint:
        result = await Orchestrator(endpoint.model(tool_protocol=tool_protocol), tools=[weather]).run("Weather?")
    _, retry, last = endpoint.requests
    assert (bool(retry.schema), bool(retry.tools), "sunny" in retry.text) == (as_action, not as_action, not as_action)
    assert (result.output, "weather" in last.tools, len(last.results)) == ("It rains.", True, 1)


async def test_a_local_model_that_writes_its_query_as_text_is_asked_afresh_for_an_action(tmp_path):
    (tmp_path / "sales.csv").write_text("region,units\nWest,7\nEast,5\n")
    action = {"thought": "", "action": "sql_query", "input": {"sql": "SELECT sum(units) FROM sales"}}
    replies = iter(["```sql\nSELECT sum(units) FROM sales\n```\nThat gives 99.", json.dumps(action), "They sold 12."])
    local = {"system_fingerprint": "fp_ollama"}
    with Endpoint(lambda _: completion(next(replies)) | local, pages={"/api/ps": {}}) as endpoint:
        result = await Orchestrator(endpoint.model(), [analyst(tmp_path / "sales.csv")]).run("How many units sold?")
    _, retry, _ = endpoint.requests
    assert (bool(retry.schema), "That gives 99" in retry.text) == (True, False)
    assert (result.status, result.output, result.doubts) == ("succeeded", "They sold 12.", [])


@pytest.mark.parametrize("budget", [None, Budget(model_calls=9)])
@pytest.mark.parametrize(("drops", "requests"), [(True, 6), (False, 3)])
async def test_a_server_that_reports_no_usage_is_probed_once_for_dropped_tools(drops, requests, budget):
    asked = []

    @tool(effect="read")
    def weather(city: str) -> str:
        """Today's weather. Args: city: Its name."""
        asked.append(city)
        return "rain"

    def answer(sent):
        if sent.schema:
            return completion("It rains." if asked else ACTION, usage=None)
        is_probe = "This is a test" in sent.text
        return completion(calls=TIANJIN, usage=None) if is_probe and not drops else completion("Hello.", usage=None)

    with Endpoint(answer) as endpoint:
        first, model = await run_agent(endpoint.model(), weather, budget=budget)
        second, _ = await run_agent(model, weather)
    assert (first.output, asked) == (("It rains.", ["Tianjin"]) if drops else ("Hello.", []))
    assert first.usage.model_calls + second.usage.model_calls == len(endpoint.requests) == requests
