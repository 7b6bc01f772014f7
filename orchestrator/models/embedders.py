"""Embeddings from a server. It is here, and not with the other embedders, to share the models' keys and client."""

from collections.abc import Sequence

from planact.core.data.json import dumps
from planact.core.errors import ConfigError
from planact.models.http.body_reader import BodyReader, MalformedReply
from planact.models.http.endpoint import KeyFunction, locate
from planact.models.http.errors import ConnectionFailed, ProviderError
from planact.models.http.pools import Pools
from planact.models.providers import OPENAI, split_prefix
from planact.roles.retrieval.embedders import Embedder, EmbeddingError

_REQUEST_TEXTS = 64
_REQUEST_SECONDS = 120


class OpenAIEmbedder(Embedder):
    """Any endpoint with OpenAI's `/embeddings` route.

    By default that is the provider in a name such as "mistral:NAME", else `OPENAI_BASE_URL`, else OpenAI.
    Keys are found as a model's are.
    """

    def __init__(self, name: str, *, base_url: str | None = None, api_key: str | KeyFunction | None = None) -> None:
        provider, self._model = split_prefix(name)
        self.name = name
        base_url = base_url or (None if provider else OPENAI.home)
        self._address = locate(self._model, provider, base_url=base_url, api_key=api_key or None)
        self._pools = Pools(self._address, retries=2)

    async def embed(self, texts: Sequence[str]) -> list[list[float]]:
        vectors = []
        try:
            async with self._pools.open() as transport:
                for start in range(0, len(texts), _REQUEST_TEXTS):
                    batch = [text or " " for text in texts[start : start + _REQUEST_TEXTS]]
                    body = dumps({"model": self._model, "input": batch, "encoding_format": "float"}).encode()
                    await self._address.renew_key()
                    reply, _ = await transport.post("/embeddings", body, BodyReader(), seconds=_REQUEST_SECONDS)
                    entries = sorted(reply["data"], key=lambda entry: entry.get("index", 0))
                    vectors += [[float(part) for part in entry["embedding"]] for entry in entries]
        except (ProviderError, ConnectionFailed, ConfigError) as error:
            cause = self._address.without_secrets(str(error))[:300]
            raise EmbeddingError(f"The embedding model {self.name!r} failed: {cause}") from None
        except (MalformedReply, ValueError, TypeError, LookupError, AttributeError):
            raise EmbeddingError(f"The embedding model {self.name!r} did not send one vector for each text.") from None
        return vectors
