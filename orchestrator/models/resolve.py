"""A model from its one-line description, as given to `--model`, `model=` or PLANACT_MODEL."""

import os

from planact.core.errors import ConfigError
from planact.core.llm.model import Model
from planact.models.chat.model import OpenAIModel
from planact.models.local.model import DEFAULT_MODEL, LocalModel

_OLLAMA_PORT = 11434


def resolve_model(spec: str, *, base_url: str | None = None) -> Model:
    """The model for "NAME", "ollama:NAME", "local", "local:FILE.gguf" or "local:HUB_REPO". Nothing is started yet."""
    if not isinstance(spec, str):
        raise ConfigError(f"A model is a name, such as 'gpt-5-mini', or an OpenAIModel, not {type(spec).__name__}.")
    kind, _, name = spec.strip().partition(":")
    if kind == "local":
        return LocalModel(name or DEFAULT_MODEL)
    if kind == "ollama":
        if not name:
            raise ConfigError("Say which of Ollama's models to use, as in 'ollama:qwen3'; `ollama list` shows them.")
        price = None if name.endswith("cloud") else (0, 0)
        return OpenAIModel(name, base_url=base_url or _ollama_url(), price=price)
    return OpenAIModel(spec, base_url=base_url)


def _ollama_url() -> str:
    """OLLAMA_HOST, read as Ollama reads it: the scheme and the port may be missing."""
    host = os.environ.get("OLLAMA_HOST", "").strip().rstrip("/") or "127.0.0.1"
    if "://" not in host:
        host = f"127.0.0.1{host}" if host.startswith(":") else host
        host = f"http://{host}" if host.rpartition(":")[2].isdecimal() else f"http://{host}:{_OLLAMA_PORT}"
    return host.replace("//0.0.0.0", "//127.0.0.1").removesuffix("/v1") + "/v1"
