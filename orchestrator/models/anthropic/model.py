"""Claude, through Anthropic's own protocol."""

from planact.models.anthropic.protocol import MESSAGES
from planact.models.batches.anthropic import AnthropicBatches
from planact.models.http.model import HttpModel
from planact.models.http.protocol import Protocol
from planact.models.providers import ANTHROPIC
from planact.models.quirks import Quirks


class AnthropicModel(HttpModel):
    """A model at Anthropic, or at any server that speaks its Messages API. It takes `OpenAIModel`'s options.

    `base_url` has no /v1, as in Anthropic's SDK. By default it is ANTHROPIC_BASE_URL, then Anthropic.
    """

    _PROVIDER = ANTHROPIC
    _APIS = ("messages",)
    _BATCHES = AnthropicBatches
    _OWN_FIELDS = ("model", "messages", "system", "tools", "stream", "max_tokens")

    def _protocol(self, known: Quirks) -> Protocol:
        return MESSAGES
