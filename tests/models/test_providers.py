"""Names, addresses and keys. A hosted provider's address is only ever looked at: requests go to loopback."""

import json
from dataclasses import replace

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from planact import AnthropicModel, ConfigError, OpenAIModel, Orchestrator, tool
from planact.core.llm.faults import Fault
from planact.core.llm.model_names import CURRENT
from planact.models import providers
from planact.models.resolve import resolve_model
from planact.views import OpenTelemetry
from support.asking import WEATHER, error_of, persist, request
from support.endpoint import Endpoint, Raw, failure
from support.jobs import plan, run_agent, work, worker
from support.manual import example_with
from support.protocols import Server, every_protocol, refusal

HOSTED = [
    ("openai", "https://api.openai.com/v1", "OPENAI_API_KEY"),
    ("anthropic", "https://api.anthropic.com/v1", "ANTHROPIC_API_KEY"),
    ("gemini", "https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY"),
    ("openrouter", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    ("deepseek", "https://api.deepseek.com", "DEEPSEEK_API_KEY"),
    ("groq", "https://api.groq.com/openai/v1", "GROQ_API_KEY"),
    ("mistral", "https://api.mistral.ai/v1", "MISTRAL_API_KEY"),
]


@pytest.fixture
def all_keys(monkeypatch):
    for variable in ("PLANACT_API_KEY", "AZURE_OPENAI_API_KEY", *(row[2] for row in HOSTED)):
        monkeypatch.setenv(variable, f"secret-{variable}")


@pytest.fixture
def on_loopback(monkeypatch):
    """Makes this machine one of a provider's hosts."""

    def move(prefix):
        monkeypatch.setitem(providers.PROVIDERS, prefix, replace(providers.PROVIDERS[prefix], domains=("127.0.0.1",)))

    return move


@pytest.mark.parametrize(("prefix", "url", "variable"), HOSTED)
def test_a_prefix_knows_its_address_and_takes_only_its_own_key(prefix, url, variable, all_keys, monkeypatch):
    monkeypatch.setenv("PLANACT_BASE_URL", "http://127.0.0.1:9/v1")
    model = resolve_model(f"{prefix}:some/name:free")
    assert (model.name, model.secrets, repr(url) in repr(model)) == ("some/name:free", (f"secret-{variable}",), True)
    monkeypatch.delenv(variable)
    with pytest.raises(ConfigError, match=f"needs a key: set {variable},"):
        resolve_model(f"{prefix}:name")


@pytest.mark.parametrize("prefix", [*(row[0] for row in HOSTED), "azure"])
async def test_no_key_follows_a_prefix_to_another_address(prefix, all_keys):
    with Server("chat") as server:
        await resolve_model(f"{prefix}:name", base_url=server.url).complete(request())
    assert "secret" not in str(server.requests[0].headers)


@pytest.mark.parametrize(
    ("spec", "address", "path", "header"),
    [
        ("anthropic:name", "ANTHROPIC_BASE_URL", "/v1/messages", ("x-api-key", "secret-ANTHROPIC_API_KEY")),
        ("claude-x", "ANTHROPIC_BASE_URL", "/v1/messages", ("x-api-key", "secret-ANTHROPIC_API_KEY")),
        ("claude-x", "PLANACT_BASE_URL", "/chat/completions", ("authorization", "Bearer secret-PLANACT_API_KEY")),
        ("responses:name", "PLANACT_BASE_URL", "/responses", ("authorization", "Bearer secret-PLANACT_API_KEY")),
        ("openai:name", "OPENAI_BASE_URL", "/chat/completions", ("authorization", "Bearer secret-OPENAI_API_KEY")),
        ("azure:name", "AZURE_OPENAI_ENDPOINT", "/openai/v1/responses", ("api-key", "secret-AZURE_OPENAI_API_KEY")),
    ],
)
async def test_an_address_in_the_environment_gets_its_protocol_and_one_key(
    spec, address, path, header, all_keys, monkeypatch
):
    with Server("chat") as server:
        monkeypatch.setenv(address, root := server.url.removesuffix("/v1"))
        model = resolve_model(spec)
        assert root in repr(model)
        await model.complete(request())
    (sent,) = server.requests
    assert (sent.path, [pair for pair in sent.headers.items() if "secret" in pair[1]]) == (path, [header])


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: resolve_model("antropic:claude-x"), "did you mean 'anthropic'"),
        (lambda: resolve_model("mistral:7b"), "write 'ollama:mistral:7b'"),
        (lambda: resolve_model("groq:"), "needs a name"),
        (lambda: resolve_model("azure:mine"), "set AZURE_OPENAI_ENDPOINT"),
        (lambda: resolve_model("claude-x"), "set ANTHROPIC_API_KEY"),
        (lambda: OpenAIModel("anthropic:claude-x"), "use AnthropicModel"),
        (lambda: AnthropicModel("groq:name"), "use OpenAIModel"),
    ],
)
def test_a_wrong_name_is_refused_with_its_cure(make, words):
    with pytest.raises(ConfigError, match=words):
        make()


@every_protocol
async def test_a_key_function_is_asked_before_each_request_and_its_failure_can_be_resumed(api):
    tokens = ["token-number-1", None, "token-number-2"]

    async def token():
        return tokens.pop(0) or 1 / 0

    with Server(api) as server:
        model = server.model(api_key=token)
        await model.complete(request())
        async with Orchestrator(model, [worker()]) as orchestrator:
            stopped = await orchestrator.run("Go.", plan=plan(work("a")), reflect=False)
            assert (stopped.status, "api_key function raised ZeroDivision" in stopped.reason) == ("interrupted", True)
            assert (await orchestrator.resume(stopped.run_id)).output == "ok"
    assert [sent.headers["authorization"] for sent in server.requests] == [f"Bearer token-number-{n}" for n in (1, 2)]
    assert "token-number-2" in model.secrets


@every_protocol
@pytest.mark.parametrize(
    ("name", "words"), [("gpt-5-mini", f"retired on 2026-12-11: use a current one, such as {CURRENT['openai']}"),
                        ("gpt-99", "is unknown there, or retired")]
)  # fmt: skip
async def test_a_retired_or_unknown_model_interrupts_the_run_and_says_so(api, name, words):
    with Server(api, refusal(f"The model `{name}` does not exist.", code="model_not_found")) as server:
        result, _ = await run_agent(server.model(name))
    assert (result.status, words in result.reason, len(server.requests)) == ("interrupted", True, 1)


async def test_a_model_that_refuses_tools_while_it_reasons_never_falls_back_to_json_actions():
    def answer(sent):
        if "messages" in sent.body and sent.body.get("reasoning_effort") == "none":
            return refusal("Unsupported value: 'reasoning_effort' does not support 'none' with this model.")
        if "messages" in sent.body:
            return refusal(
                "Function tools with reasoning_effort are not supported for this model in /v1/chat/completions. "
                "To use function tools, use /v1/responses or set reasoning_effort to 'none'."
            )
        return "ok"

    with Server("auto", answer) as server:
        model = server.model()
        _, notes = await persist(model, request(tools=[WEATHER]))
    assert (server.requests[-1].path, model.native_tools) == ("/v1/responses", True)
    assert ("reasoning is turned off" in notes[0], "go to the Responses API" in notes[1]) == (True, True)


async def test_openai_is_asked_through_responses_and_through_chat_where_that_is_missing(on_loopback):
    on_loopback("openai")
    with Server("auto", [Raw("Not Found", 404), "ok"]) as server:
        reply, notes = await persist(server.model("gpt-6.1-terra", api_key="key"), request(tools=[WEATHER]))
    assert [sent.path for sent in server.requests] == ["/v1/responses", "/v1/chat/completions"]
    assert ("chat-completions API" in notes[0], "reasoning is turned off" in reply.notes[0]) == (True, True)


@pytest.mark.parametrize(
    ("prefix", "api", "named"),
    [("anthropic", "messages", "anthropic"), ("gemini", "chat", "gcp.gemini"), (None, "chat", "127.0.0.1")],
)
async def test_opentelemetry_names_the_real_provider(prefix, api, named, on_loopback):
    exporter, tracing = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    tracing.add_span_processor(SimpleSpanProcessor(exporter))
    if prefix:
        on_loopback(prefix)
    with Server(api) as server:
        await run_agent(server.model(api_key="key"), setup={"listeners": [OpenTelemetry(tracing)]})
    assert {span.attributes.get("gen_ai.provider.name") for span in exporter.get_finished_spans()} == {named, None}


@pytest.mark.parametrize(
    ("headers", "fault", "wait"),
    [
        ({"x-ratelimit-remaining-tokens": "0", "x-ratelimit-reset-tokens": "1m3s"}, Fault.RATE_LIMITED, 63),
        ({"x-ratelimit-remaining-tokens": "9", "x-ratelimit-reset-tokens": "1m3s"}, Fault.RATE_LIMITED, None),
        ({"anthropic-ratelimit-requests-remaining": "0", "anthropic-ratelimit-requests-reset": "2020-01-01T00:00:00Z"},
         Fault.RATE_LIMITED, 0),
        ({"x-ratelimit-limit-requests": "0"}, Fault.ACCESS, None),
    ],
)  # fmt: skip
async def test_rate_limit_headers_give_the_wait_and_a_limit_of_zero_is_no_quota(headers, fault, wait):
    with Endpoint(failure(429, "Slow down.", headers=headers)) as endpoint:
        error = await error_of(endpoint.model().complete(request()))
    assert (error.fault, error.retry_after) == (fault, wait)


async def test_the_manuals_adapter_is_short_and_runs_a_tool(monkeypatch):
    @tool(effect="read")
    def weather(city: str) -> str:
        """Today's weather."""
        return f"rain in {city}"

    def answer(sent):
        calls = [] if sent.results else [{"function": {"name": sent.tools[0], "arguments": {"city": "Oslo"}}}]
        message = {"content": "".join(sent.results), "tool_calls": calls}
        return Raw(json.dumps({"message": message, "done_reason": "stop", "prompt_eval_count": 9, "eval_count": 2}))

    code, names = example_with("class Ollama(Model)"), {}
    exec(code, names)
    with Endpoint(answer) as endpoint:
        monkeypatch.setenv("OLLAMA_URL", endpoint.url)
        result, _ = await run_agent(names["Ollama"]("qwen3"), weather)
    assert ("rain in Oslo" in result.output, result.usage.total_tokens) == (True, 22)
    assert len(code.splitlines()) < 40
