import subprocess
import sys

import pytest
from genai_prices import Usage as PricedUsage
from genai_prices import calc_price

from planact import OpenAIModel
from planact.core.errors import ConfigError
from planact.core.llm.faults import Fault
from planact.core.llm.messages import Usage
from planact.models.resolve import resolve_model
from support.asking import error_of, request
from support.endpoint import Endpoint, Raw, failure

NOWHERE = "http://127.0.0.1:9/v1"


async def test_openais_key_and_headers_go_to_no_other_endpoint(monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "PLANACT_API_KEY"):
        monkeypatch.setenv(name, "private-value")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Token: private-value")
    with Endpoint() as endpoint:
        await endpoint.model().complete(request())
    assert "private-value" not in str(endpoint.requests[0].headers)
    assert "authorization" not in endpoint.requests[0].headers
    assert OpenAIModel("gpt-4o").secrets == ("private-value",)


@pytest.mark.parametrize("prefix", ["PLANACT", "OPENAI"])
async def test_a_key_in_the_environment_goes_with_its_own_base_url(monkeypatch, prefix):
    with Endpoint() as home, Endpoint() as other:
        monkeypatch.setenv(f"{prefix}_BASE_URL", f"{home.url}/")
        monkeypatch.setenv(f"{prefix}_API_KEY", "key-for-home\n")
        monkeypatch.setenv("OLLAMA_HOST", other.url.removeprefix("http://").removesuffix("/v1"))
        for model in (resolve_model("mock"), other.model(), resolve_model("ollama:qwen3:4b")):
            await model.complete(request())
    assert home.requests[0].headers["authorization"] == "Bearer key-for-home"
    assert [(sent.body["model"], sent.headers.get("authorization")) for sent in other.requests] == [
        ("mock", None),
        ("qwen3:4b", None),
    ]


async def test_a_redirect_is_not_followed():
    with Endpoint() as other, Endpoint(Raw("", 307, {"Location": f"{other.url}/chat/completions"})) as home:
        error = await error_of(home.model(api_key="key-for-home").complete(request()))
    assert (error.fault, other.requests) == (Fault.ACCESS, [])


async def test_keys_are_declared_secret_and_kept_out_of_errors():
    with Endpoint(failure(401, "Incorrect API key: sk-0123456789")) as endpoint:
        model = endpoint.model(api_key="sk-0123456789", headers={"X-Auth": "Token abcdefghij", "X-Title": "My app 2"})
        error = await error_of(model.complete(request()))
    assert model.secrets == ("sk-0123456789", "abcdefghij")
    assert "0123456789" not in f"{error} {model!r}"


async def test_azure_gets_its_deployment_path_and_its_own_header():
    with Endpoint() as endpoint:
        root = endpoint.url.removesuffix("/v1")
        await OpenAIModel("my-gpt", base_url=root, api_key="azure-key", api_version="2024-10-21").complete(request())
    (sent,) = endpoint.requests
    assert sent.path == "/openai/deployments/my-gpt/chat/completions?api-version=2024-10-21"
    assert (sent.headers["api-key"], sent.headers.get("authorization")) == ("azure-key", None)


def test_openai_is_sent_its_own_name_for_the_limit_and_no_undocumented_keyword():
    schema = {"type": "object", "properties": {"note": {"type": "string", "maxLength": 9}}, "required": ["note"]}
    body = OpenAIModel("gpt-5", api="chat", api_key="sk-0123456789")._render(request(schema=schema))[1].body
    assert body["max_completion_tokens"] == 200
    note = body["response_format"]["json_schema"]["schema"]["properties"]["note"]
    assert note == {"type": "string", "description": '{"maxLength":9}'}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"base_url": None}, "set OPENAI_API_KEY"),
        ({"base_url": "localhost:8080"}, "write it like http://"),
        ({"base_url": "http://127.0.0.1:port"}, "write it like http://"),
        ({"base_url": "http://me:pw@127.0.0.1/v1"}, "api_key="),
        ({"api_key": "sk-one\ntwo"}, "one line of ASCII"),
        ({"tool_protocol": "jsn"}, "did you mean 'json'"),
        ({"concurrency": 0}, "concurrency must be"),
        ({"timeout": "60"}, "timeout must be"),
        ({"price": 2}, "price must be"),
        ({"fallbacks": "gpt-4o"}, "list of models"),
        ({"extra_body": {"max_tokens": 9}}, "cannot set 'max_tokens'"),
    ],
)
def test_a_wrong_setting_is_refused_with_its_cure(options, words):
    with pytest.raises(ConfigError, match=words):
        OpenAIModel("gpt-4o", **{"base_url": NOWHERE, **options})


@pytest.mark.parametrize("spec", ["", "ollama:", "local:missing.gguf", "local:some/missing.gguf", "local:--help", 7])
def test_a_spec_that_names_no_model_is_refused(spec):
    with pytest.raises(ConfigError):
        resolve_model(spec, base_url=NOWHERE)


def test_a_name_may_hold_colons():
    model = resolve_model("ft:gpt-4o:acme::1", base_url=NOWHERE)
    assert model.name == "ft:gpt-4o:acme::1"


@pytest.mark.parametrize("tokens", [1000, 300_000])
@pytest.mark.parametrize(
    ("name", "base_url", "provider"),
    [
        ("gpt-4o", None, "openai"),
        ("gpt-4o", NOWHERE, "openai"),
        ("gpt-4o", "https://acme.openai.azure.com", "azure"),
        ("gemini-2.5-pro", "https://generativelanguage.googleapis.com/v1beta/openai", "google"),
        ("llama-3.3-70b-versatile", "https://api.groq.com/openai/v1", "groq"),
    ],
)
def test_cost_agrees_with_the_price_list(name, base_url, provider, tokens):
    usage = PricedUsage(input_tokens=tokens, output_tokens=200, cache_read_tokens=400)
    listed = float(calc_price(usage, name, provider_id=provider).total_price)
    assert OpenAIModel(name, base_url=base_url, api_key="k").cost(Usage(tokens, 200, 400)) == pytest.approx(listed)


@pytest.mark.parametrize("name", ["deepseek-r1", "gpt-oss-20b", "mistral-small", "mock"])
def test_a_model_that_anyone_can_host_has_no_price_but_the_users(name):
    assert OpenAIModel(name, base_url=NOWHERE).cost(Usage(1000, 1000)) is None
    priced = OpenAIModel(name, base_url=NOWHERE, price=(1, 4, 0.5))
    assert priced.cost(Usage(3_000_000, 1_000_000, 2_000_000)) == 1 + 4 + 1


async def test_a_known_models_window_comes_from_the_list():
    model = OpenAIModel("gpt-4.1", base_url=NOWHERE)
    async with model.connect():
        assert model.context_window >= 1_000_000


def test_making_a_model_imports_nothing_heavy():
    script = (
        "import sys; from planact.models.resolve import resolve_model; resolve_model('ollama:x');"
        "sys.exit(' '.join({'openai', 'aiohttp', 'genai_prices'} & set(sys.modules)) or None)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
