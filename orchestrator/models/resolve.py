"""A model from its one-line description, as given to `--model`, `model=` or PLANACT_MODEL."""

from planact.core.errors import ConfigError, unknown
from planact.core.llm.model import Model
from planact.core.llm.model_names import CURRENT, EXAMPLE
from planact.models.anthropic.model import AnthropicModel
from planact.models.local.model import DEFAULT_MODEL, LocalModel
from planact.models.local.ollama import OllamaModel
from planact.models.openai_model import OpenAIModel
from planact.models.providers import ANTHROPIC, OLLAMA_TAG, PROVIDERS, default_url, split_prefix

_OTHER_PREFIXES = ("ollama", "local", "responses", "chat")


def resolve_model(spec: str, *, base_url: str | None = None) -> Model:
    """The model for "NAME" or "PREFIX:NAME". Nothing is started yet."""
    if not isinstance(spec, str):
        raise ConfigError(f"A model is a name, such as {EXAMPLE!r}, or a Model, not {type(spec).__name__}.")
    spec = spec.strip()
    prefix, colon, name = spec.partition(":")
    if prefix == "local":
        return LocalModel(name or DEFAULT_MODEL)
    if prefix == "ollama":
        if not name:
            example = f"ollama:{CURRENT['ollama']}"
            raise ConfigError(f"Say which of Ollama's models to use, as in {example!r}; `ollama list` shows them.")
        return OllamaModel(name, base_url)
    if colon and prefix in ("responses", "chat"):
        return OpenAIModel(name, base_url=base_url, api="chat" if prefix == "chat" else "responses")

    provider, _ = split_prefix(spec)
    goes_to_openai = not (provider or base_url or default_url())
    if provider is ANTHROPIC or (goes_to_openai and spec.startswith("claude-")):
        return AnthropicModel(spec, base_url=base_url)
    if goes_to_openai and colon and prefix != "ft":  # OpenAI's only names with a colon are those of fine-tuned models
        if OLLAMA_TAG.fullmatch(name):
            raise ConfigError(f"{spec!r} looks like one of Ollama's models: write 'ollama:{spec}'.")
        raise ConfigError(f"The model {spec!r} has an {unknown('prefix', prefix, [*PROVIDERS, *_OTHER_PREFIXES])}")
    return OpenAIModel(spec, base_url=base_url)
