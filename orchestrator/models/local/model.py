"""A model on this machine, served by llama.cpp for as long as someone is connected to it."""

import re
import secrets
import shutil
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import anyio

from planact.core.errors import ConfigError
from planact.models.http.endpoint import locate
from planact.models.local.llama_server import LlamaServer, log
from planact.models.local.server_info import read_llama_properties
from planact.models.openai_model import OpenAIModel

if TYPE_CHECKING:
    from planact.models.http.transport import Transport

# Trained for function calling, with no thinking phase to wait for; Apache-2.0; 2.5 GB.
DEFAULT_MODEL = "unsloth/Qwen3-4B-Instruct-2507-GGUF:Q4_K_M"
_HUB_REPO = re.compile(r"\w[\w.-]*/\w[\w.-]*(:[\w.-]+)?", re.ASCII)
_SLOW_MACHINE_SECONDS = 1800


class LocalModel(OpenAIModel):
    _SERVER = "llama.cpp"

    def __init__(self, source: str) -> None:
        """`source` is a GGUF file, or a repository of them on Hugging Face."""
        file = Path(source).expanduser()
        if file.is_file():
            name, weights = file.stem, ["--model", str(file.absolute())]
        elif _HUB_REPO.fullmatch(source) and not source.lower().endswith(".gguf"):
            name, weights = source, ["--hf-repo", source, "--no-mmproj"]
        else:
            raise ConfigError(
                f"There is no file {source!r}: after 'local:' give a .gguf file, "
                f"or a Hugging Face repository such as {DEFAULT_MODEL}."
            )
        if not (program := shutil.which("llama-server")):
            raise ConfigError(
                "A local model needs llama.cpp's `llama-server` on PATH: install it with `brew install llama.cpp`, "
                "`winget install llama.cpp` or `conda install -c conda-forge llama.cpp`."
            )
        self._command = [program, *weights]
        self._key = secrets.token_urlsafe()  # keeps out other users of the machine, and web pages
        self._server: LlamaServer | None = None
        self._users = 0
        self._lock = threading.Lock()
        super().__init__(
            name, base_url="http://127.0.0.1/v1", api_key=self._key, price=(0, 0), timeout=_SLOW_MACHINE_SECONDS
        )

    @asynccontextmanager
    async def connect(self) -> AsyncIterator["Transport"]:
        with self._lock:
            if self._server is None:
                log.info("Starting llama-server with %s", self.name)
                self._server = LlamaServer(self._command, self._key)
                self._move_to(locate(self.name, base_url=f"{self._server.url}/v1", api_key=self._key))
                self._knowledge.findings = None
            server = self._server
            self._users += 1
        try:
            async with super().connect() as transport:
                await self._await_loading(server, transport)
                yield transport
        finally:
            with self._lock:
                self._users -= 1
                if last := not self._users:
                    self._server = None
            if last:
                server.stop()
                with anyio.CancelScope(shield=True):
                    await anyio.to_thread.run_sync(server.wait)

    async def _await_loading(self, server: LlamaServer, transport: "Transport") -> None:
        """There is no deadline: a download takes as long as it takes, and shows its progress."""
        while self._knowledge.findings is None:
            if page := await transport.look_up(f"{server.url}/props"):
                self._knowledge.adopt(read_llama_properties(page))
                # Requests wait for a slot here, where the wait does not count against their deadline.
                self._gate.tighten(page.get("total_slots"))
                log.info("%s is ready, with a context of %s tokens", self.name, f"{self.context_window:,}")
            elif server.has_ended:
                raise ConfigError(f"llama-server could not load {self.name}:\n{server.last_words}")
            else:
                await anyio.sleep(0.1)
