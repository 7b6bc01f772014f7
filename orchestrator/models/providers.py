"""The hosted providers that planact knows: where each is, and which variable holds its key."""

import os
import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Provider:
    prefix: str
    """As in "groq:NAME"."""
    url: str
    domains: tuple[str, ...]
    key_variables: tuple[str, ...]
    url_variable: str = ""
    otel_name: str = ""
    """What OpenTelemetry's conventions call it, if not by its prefix."""

    @property
    def home(self) -> str:
        """The one server that may get its key. Empty for Azure until the environment names a resource."""
        return setting(self.url_variable) or self.url


OPENAI = Provider("openai", "https://api.openai.com/v1", ("api.openai.com",), ("OPENAI_API_KEY",), "OPENAI_BASE_URL")
AZURE = Provider(
    "azure",
    "",
    ("openai.azure.com", "cognitiveservices.azure.com", "services.ai.azure.com"),
    ("AZURE_OPENAI_API_KEY",),
    "AZURE_OPENAI_ENDPOINT",
    "azure.ai.openai",
)
ANTHROPIC = Provider(
    "anthropic", "https://api.anthropic.com", ("api.anthropic.com",), ("ANTHROPIC_API_KEY",), "ANTHROPIC_BASE_URL"
)
_OTHERS = (
    Provider(
        "gemini",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        ("generativelanguage.googleapis.com",),
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        otel_name="gcp.gemini",
    ),
    Provider("openrouter", "https://openrouter.ai/api/v1", ("openrouter.ai",), ("OPENROUTER_API_KEY",)),
    Provider("deepseek", "https://api.deepseek.com", ("api.deepseek.com",), ("DEEPSEEK_API_KEY",)),
    Provider("groq", "https://api.groq.com/openai/v1", ("api.groq.com",), ("GROQ_API_KEY",)),
    Provider("mistral", "https://api.mistral.ai/v1", ("api.mistral.ai",), ("MISTRAL_API_KEY",), otel_name="mistral_ai"),
)
PROVIDERS = {provider.prefix: provider for provider in (OPENAI, AZURE, ANTHROPIC, *_OTHERS)}

OLLAMA_TAG = re.compile(r"latest|instruct|text|\d+(\.\d+)?b(-.*)?|v\d.*")
"""What follows the colon in one of Ollama's names, such as "mistral:7b"."""


def split_prefix(spec: str) -> tuple[Provider | None, str]:
    """The provider that "groq:NAME" names, and the model's name there. Any other colon is part of the name."""
    prefix, colon, name = spec.partition(":")
    if not colon or prefix not in PROVIDERS or (prefix == "mistral" and OLLAMA_TAG.fullmatch(name)):
        return None, spec
    return PROVIDERS[prefix], name.strip()


def provider_at(host: str) -> Provider | None:
    owns = (each for each in PROVIDERS.values() if any(f".{host}".endswith(f".{name}") for name in each.domains))
    return next(owns, None)


def default_url() -> str:
    """The server that the environment sets for names with no prefix, if any."""
    return setting("PLANACT_BASE_URL") or setting(OPENAI.url_variable)


def setting(variable: str) -> str:
    return os.environ.get(variable, "").strip()
