"""A model behind either of OpenAI's protocols, and the choice between them."""

from planact.core.data.json import JsonObject
from planact.models import quirks
from planact.models.batches.openai import OpenAIBatches
from planact.models.chat.protocol import CHAT
from planact.models.http.model import HttpModel
from planact.models.http.protocol import Protocol
from planact.models.providers import AZURE, OPENAI
from planact.models.quirks import Quirks
from planact.models.responses.protocol import RESPONSES

_CHAT_ONLY_SETTINGS = frozenset(
    ["seed", "stop", "frequency_penalty", "presence_penalty", "logit_bias", "logprobs", "prediction", "modalities",
     "audio", "web_search_options", "data_sources", "stream_options"]
)  # fmt: skip


class OpenAIModel(HttpModel):
    """A model at OpenAI, or at any server with a compatible API. One instance serves any number of runs and threads.

    Args:
        name: The model's name at the endpoint; on Azure, the deployment's. It may name a provider, as "groq:NAME" does.
        api: "responses" or "chat". "auto" takes Responses at OpenAI and Azure, and chat completions elsewhere.
        base_url: By default the provider's, else PLANACT_BASE_URL, else OPENAI_BASE_URL, else OpenAI.
        api_key: A key, or a function that gives a bearer token and is called before each request. By default the key
            in the environment that was set for this endpoint, if there is one.
        stream: None streams while someone listens, and from servers that are known to need it.
        tool_protocol: Function calling ("native"), JSON actions under a schema ("json") or under the prompt alone
            ("prompt"). "auto" takes the first of these that works.
        context_window: In tokens. Found out where possible.
        max_output_tokens: The most that one reply may use, reasoning included. By default 16,384, or 32,768 for models
            that are known to reason.
        temperature: For requests that name none. By default none is sent.
        price: Dollars for a million tokens: (input, output), then cache reads and cache writes if they differ.
        timeout: Seconds for one whole request, however slowly the reply drips in.
        retries: How often a request is sent again after an outage.
        fallbacks: Models to try, in order, when this one cannot be reached.
        concurrency: Requests at a time. Like the next two, it holds for the endpoint, in the whole process.
        requests_per_minute: Requests in any 60 seconds.
        tokens_per_minute: Tokens, in and out, in any 60 seconds.
        api_version: For Azure's dated API.
        headers: Added to each request.
        extra_body: Added to each request's body, such as {"reasoning_effort": "low"}.
    """

    _APIS = ("chat", "responses")
    _BATCHES = OpenAIBatches
    _OWN_FIELDS = (
        *("model", "messages", "input", "instructions", "tools", "stream", "n", "response_format"),
        *("max_tokens", "max_completion_tokens", "max_output_tokens"),
    )

    def _protocol(self, known: Quirks) -> Protocol:
        if self._api != "auto":
            return RESPONSES if self._api == "responses" else CHAT
        address = self._address
        at_openai = self._provider in (OPENAI.prefix, AZURE.prefix) and "/deployments/" not in address.base_url
        wanted = (at_openai and _CHAT_ONLY_SETTINGS.isdisjoint(self._extra_body)) or quirks.USE_RESPONSES in known
        return RESPONSES if wanted and quirks.USE_CHAT not in known else CHAT

    def _protocol_of(self, completion: JsonObject) -> Protocol:
        return CHAT if "choices" in completion else RESPONSES
