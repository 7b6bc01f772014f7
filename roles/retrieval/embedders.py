"""Turning text into vectors, so that a search can find what is meant as well as what is spelled."""

import logging
import math
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import anyio.to_thread

from planact.core.errors import ConfigError, PlanactError, require
from planact.roles.retrieval.ranking import pack

logger = logging.getLogger("planact.roles")

_LOCAL_TOKENS = 256


class EmbeddingError(PlanactError):
    """The embedding model gave no usable vectors."""


class Embedder(ABC):
    name: str
    """Stored with the vectors, since only those of one model can be compared."""

    @abstractmethod
    async def embed(self, texts: Sequence[str]) -> list[list[float]]:
        """One vector for each text, in order. May be called from any event loop."""


def check_embedder(embedder: object) -> None:
    if embedder is not None and not (isinstance(embedder, Embedder) and getattr(embedder, "name", None)):
        raise ConfigError(
            f"`embedder` takes LocalEmbedder(), OpenAIEmbedder(name) or an Embedder with a `name`, not {embedder!r}."
        )


async def packed_vectors(embedder: Embedder, texts: Sequence[str]) -> list[bytes]:
    """Ready to store and compare. However the embedder fails, this raises EmbeddingError."""
    try:
        vectors = await embedder.embed(texts)
        sizes = set(map(len, vectors))
        usable = len(vectors) == len(texts) and len(sizes) == 1 and 0 not in sizes
        if not usable or not all(math.isfinite(sum(vector)) for vector in vectors):
            raise EmbeddingError(f"The embedding model {embedder.name!r} did not send one vector for each text.")
        return [pack(vector) for vector in vectors]
    except EmbeddingError:
        raise
    except Exception as error:  # it may be the user's own class
        raise EmbeddingError(f"The embedding model {embedder.name!r} failed: {error!r}") from error


class LocalEmbedder(Embedder):
    """A mean-pooled sentence model on this machine's CPU: a name on the Hugging Face Hub, or a folder.

    Either must hold `tokenizer.json` and `onnx/model.onnx`. The default is English, and a 90 MB download.
    """

    def __init__(self, name: str | os.PathLike[str] = "Xenova/all-MiniLM-L6-v2") -> None:
        self.name = os.fspath(name)
        self._runtime, self._tokenizers, self._hub = (
            require(module, "embeddings", "LocalEmbedder")
            for module in ("onnxruntime", "tokenizers", "huggingface_hub")
        )
        self._loading = threading.Lock()
        self._loaded: tuple[Any, Any] | None = None

    async def embed(self, texts: Sequence[str]) -> list[list[float]]:
        # One at a time: padding would waste what batching saves, and a cancellation takes effect at once.
        return [await anyio.to_thread.run_sync(self._vector, text) for text in texts]

    def _vector(self, text: str) -> list[float]:
        import numpy

        with self._loading:
            tokenizer, session = self._loaded = self._loaded or self._load()
        truncation = self._tokenizers.Truncation(max_length=_LOCAL_TOKENS)
        encoded = tokenizer.encode(text.encode(errors="replace").decode(), padding=None, truncation=truncation)
        ids = numpy.array([encoded.ids], numpy.int64)
        inputs = {"input_ids": ids, "attention_mask": numpy.ones_like(ids), "token_type_ids": numpy.zeros_like(ids)}
        states = session.run(None, {entry.name: inputs[entry.name] for entry in session.get_inputs()})[0]
        return list(map(float, states[0].mean(axis=0)))

    def _load(self) -> tuple[Any, Any]:
        logger.info("Loading the embedding model %s", self.name)
        try:
            tokenizer = self._tokenizers.Tokenizer.from_file(self._file("tokenizer.json")).compile()
            weights = self._file("onnx/model.onnx")
            return tokenizer, self._runtime.InferenceSession(weights, providers=["CPUExecutionProvider"])
        except Exception as error:  # three libraries, each with errors of its own
            raise EmbeddingError(f"The embedding model {self.name!r} cannot be loaded: {error}") from error

    def _file(self, name: str) -> str:
        if Path(self.name).is_dir():
            return str(Path(self.name, name))
        cached = self._hub.try_to_load_from_cache(self.name, name)
        return cached if isinstance(cached, str) else str(self._hub.hf_hub_download(self.name, name))
