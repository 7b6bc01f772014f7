"""One connection to an MCP server.

The SDK's client must be closed by the task that opened it, and cancels that task when its transport fails. So it
lives in a task of its own, and a dying server can take nothing else with it.
"""

import asyncio
import os
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from typing import IO, Any

import anyio
import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

_LAST_WORDS_BYTES = 600
_CONNECT_SECONDS = 30


class Unreachable(Exception):
    """The server cannot be started or reached."""


@dataclass(frozen=True, repr=False)  # any part may hold a secret
class ServerAddress:
    url: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    sse: bool = False
    command: Sequence[str] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    cwd: str | None = None


class Connection:
    def __init__(self, address: ServerAddress, start_seconds: float) -> None:
        self._address = address
        self._start_seconds = start_seconds
        self._connecting = anyio.Lock()
        self._keepers: set[asyncio.Task[None]] = set()
        self._client: Client | None = None
        self._scope = anyio.CancelScope()

    async def client(self) -> Client:
        """The live client. A server that was lost is started again. Raises Unreachable."""
        async with self._connecting:
            if self._client is None:
                self._scope.cancel()  # an attempt whose caller gave up
                self._scope = anyio.CancelScope(deadline=anyio.current_time() + self._start_seconds)
                ready: asyncio.Future[Client | Unreachable] = asyncio.get_running_loop().create_future()
                keeper = asyncio.create_task(self._keep(self._scope, ready))
                self._keepers.add(keeper)
                keeper.add_done_callback(self._keepers.discard)
                if isinstance(outcome := await asyncio.shield(ready), Unreachable):
                    raise outcome
                self._client = outcome
            return self._client

    def drop(self, client: Client) -> None:
        if client is self._client:
            self._client = None
            self._scope.cancel()

    async def close(self) -> None:
        self._client = None
        self._scope.cancel()
        if self._keepers:
            with anyio.CancelScope(shield=True):
                await asyncio.wait(self._keepers)

    async def _keep(self, scope: anyio.CancelScope, ready: "asyncio.Future[Client | Unreachable]") -> None:
        cause = f"no answer within {self._start_seconds:g} s"
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            try:
                with scope:
                    async with self._connect(log) as client:
                        scope.deadline = float("inf")
                        ready.set_result(client)
                        try:
                            await anyio.sleep_forever()
                        finally:
                            self.drop(client)
            except Exception as error:  # a process, a network and a protocol can each fail in many ways
                cause = cause_of(error)
            if not ready.done():
                ready.set_result(Unreachable(cause + _last_words(log)))

    @asynccontextmanager
    async def _connect(self, log: Any) -> AsyncIterator[Client]:
        address = self._address
        async with AsyncExitStack() as stack:
            if address.url is None:
                program, *arguments = address.command
                process = StdioServerParameters(command=program, args=arguments, env=dict(address.env), cwd=address.cwd)
                transport = stdio_client(process, errlog=log)
            elif address.sse:
                transport = sse_client(address.url, dict(address.headers))
            else:
                http = httpx2.AsyncClient(headers=address.headers, timeout=httpx2.Timeout(_CONNECT_SECONDS, read=None))
                transport = streamable_http_client(address.url, http_client=await stack.enter_async_context(http))
            yield await stack.enter_async_context(Client(transport))


def cause_of(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, httpx2.HTTPStatusError):  # its text holds the URL, which may hold a key
        return f"HTTP {error.response.status_code}"
    return str(error)[:500] or type(error).__name__


def _last_words(log: IO[str]) -> str:
    log.seek(max(log.seek(0, os.SEEK_END) - _LAST_WORDS_BYTES, 0))
    lines = log.read().strip().splitlines()
    return f"; it last wrote: {' / '.join(line.strip() for line in lines[-3:])}" if lines else ""
