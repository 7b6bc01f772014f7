"""What llama.cpp and Ollama tell about themselves. A server is asked only once a reply has shown what it is."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass

from planact.core.data.json import Json, JsonObject
from planact.models.http.endpoint import Address
from planact.models.lenient_json import as_object, objects


@dataclass(frozen=True)
class Findings:
    server: str = ""
    context_window: int | None = None
    takes_tools: bool | None = None
    sees_images: bool | None = None


async def discover(
    completion: JsonObject,
    headers: Mapping[str, str],
    name: str,
    address: Address,
    look_up: Callable[[str], Awaitable[Json]],
) -> Findings:
    root = address.base_url.removesuffix("/v1")
    if headers.get("server") == "llama.cpp" or "predicted_n" in as_object(completion.get("timings")):
        return read_llama_properties(await look_up(f"{root}/props"))
    if completion.get("system_fingerprint") == "fp_ollama":
        # The window of the model as loaded, which is often far below what it was trained for.
        for model in objects(as_object(await look_up(f"{root}/api/ps")).get("models")):
            if model.get("name") in (name, f"{name}:latest"):
                return Findings("ollama", _size(model.get("context_length")))
        return Findings("ollama")
    return Findings()


def read_llama_properties(page: Json) -> Findings:
    window = as_object(as_object(page).get("default_generation_settings")).get("n_ctx")
    takes_tools = as_object(as_object(page).get("chat_template_caps")).get("supports_tools")
    sees_images = as_object(as_object(page).get("modalities")).get("vision")
    return Findings("llama.cpp", _size(window), _flag(takes_tools), _flag(sees_images))


def _flag(value: Json) -> bool | None:
    return value if isinstance(value, bool) else None


def _size(value: Json) -> int | None:
    return value if isinstance(value, int) and value > 0 else None
