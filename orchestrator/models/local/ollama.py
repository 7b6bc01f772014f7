"""A model served by Ollama."""

from planact.models.openai_model import OpenAIModel
from planact.models.providers import setting

_PORT = 11434


class OllamaModel(OpenAIModel):
    _SERVER = "ollama"

    def __init__(self, name: str, base_url: str | None = None) -> None:
        super().__init__(name, base_url=base_url or _url(), price=None if name.endswith("cloud") else (0, 0))


def _url() -> str:
    """OLLAMA_HOST, read as Ollama reads it: the scheme and the port may be missing."""
    host = setting("OLLAMA_HOST").rstrip("/") or "127.0.0.1"
    if "://" not in host:
        host = f"127.0.0.1{host}" if host.startswith(":") else host
        host = f"http://{host}" if host.rpartition(":")[2].isdecimal() else f"http://{host}:{_PORT}"
    return host.replace("//0.0.0.0", "//127.0.0.1").removesuffix("/v1") + "/v1"
