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
from mcp.client.oauth import OAuthError
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from planact.core.data.files import MAX_BYTES
from planact.roles.builtin.mcp.listing import with_usable_schemas

_LAST_WORDS_BYTES = 600
_CONNECT_SECONDS = 30
_MESSAGE_BYTES = 2 * MAX_BYTES  # the largest file, as base64
_REFUSALS = {401: "HTTP 401 Unauthorized", 403: "HTTP 403 Forbidden"}


class Unreachable(Exception):
    """The server cannot be started or reached."""


class Refused(OAuthError):
    """The server turned a request away for its credentials. The SDK passes an error of this kind to the caller."""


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
                transport = sse_client(address.url, dict(address.headers), max_sse_event_size=_MESSAGE_BYTES)
            else:
                http = httpx2.AsyncClient(headers=address.headers, timeout=httpx2.Timeout(_CONNECT_SECONDS, read=None))
                http.event_hooks["response"].append(_raise_if_refused)
                await stack.enter_async_context(http)
                transport = streamable_http_client(address.url, http_client=http, max_sse_event_size=_MESSAGE_BYTES)
            yield await stack.enter_async_context(Client(with_usable_schemas(transport)))


async def _raise_if_refused(response: httpx2.Response) -> None:
    """The SDK would report only "an error response"."""
    if response.request.method == "POST" and response.status_code in _REFUSALS:
        raise Refused(_status(response))


def _status(response: httpx2.Response) -> str:
    refusal = _REFUSALS.get(response.status_code)
    return f"{refusal}; check the token in its `headers`." if refusal else f"HTTP {response.status_code}"


def cause_of(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, httpx2.HTTPStatusError):  # its text holds the URL, which may hold a key
        return _status(error.response)
    return str(error)[:500] or type(error).__name__


def _last_words(log: IO[str]) -> str:
    log.seek(max(log.seek(0, os.SEEK_END) - _LAST_WORDS_BYTES, 0))
    lines = log.read().strip().splitlines()
    return f"; it last wrote: {' / '.join(line.strip() for line in lines[-3:])}" if lines else ""
