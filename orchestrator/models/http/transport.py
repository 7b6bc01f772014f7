"""HTTP, through the OpenAI SDK with its retries off. Importing this takes most of a second: do it off the loop."""

import asyncio
import functools
import ssl
from collections.abc import Mapping
from typing import Any

import aiohttp
import httpx2
import openai

from planact.core.data.json import Json, JsonObject, loads
from planact.models.chat.stream import Assembler
from planact.models.http.endpoint import Address

_CONNECT_SECONDS = 20
_LINGER_SECONDS = 0.25
_NETWORK_ERRORS = (openai.APIConnectionError, httpx2.HTTPError, aiohttp.ClientError, OSError)


class HttpError(Exception):
    """The server answered with a status other than 2xx."""

    def __init__(self, status: int, body: bytes, headers: Mapping[str, str]) -> None:
        self.status, self.body, self.headers = status, body, headers


class ConnectionFailed(Exception):
    """The connection failed, or time ran out. `sent` is False when the request certainly never left."""

    def __init__(self, message: str, *, sent: bool = True) -> None:
        super().__init__(message)
        self.sent = sent


class _Client(openai.AsyncOpenAI):
    """Left alone, the SDK adds keys and headers from the environment, whatever the endpoint."""

    @property
    def default_headers(self) -> dict[str, str | openai.Omit]:
        return {}

    @property
    def auth_headers(self) -> dict[str, str]:
        return {}


class Transport:
    """A pool of connections to one endpoint, for use on one event loop."""

    def __init__(self, address: Address) -> None:
        timeout = httpx2.Timeout(None, connect=_CONNECT_SECONDS)
        self._http = openai.DefaultAioHttpClient(
            verify=_certificates(),
            timeout=timeout,
            limits=httpx2.Limits(max_connections=0, keepalive_expiry=4),  # no cap; servers hang up after 5 s
            follow_redirects=False,  # a redirect would carry the key elsewhere
            trust_env=not address.is_loopback,
        )
        self._client = _Client(
            api_key="unused", base_url=address.base_url, max_retries=0, timeout=timeout, http_client=self._http
        )
        self._url = address.completions_url
        self._headers = {"content-type": "application/json", "user-agent": "planact", **address.headers}
        # Each option left out is a default that the SDK copies for every request.
        self._options: Any = {"max_retries": 0, "timeout": timeout, "params": {}, "security": {}}
        self._options["headers"] = {"authorization": openai.omit, **self._headers}
        self._closing_options: Any = self._options | {"headers": self._options["headers"] | {"connection": "close"}}
        self._survives_streams = False

    async def complete(self, payload: bytes, assembler: Assembler, *, streamed: bool, seconds: float) -> JsonObject:
        """Send one request. Raises Refused, Broken or Garbled."""
        options = self._closing_options if streamed and not self._survives_streams else self._options
        try:
            async with asyncio.timeout(seconds) as deadline:
                response = await self._client.post(
                    self._url, cast_to=httpx2.Response, content=payload, options=options, stream=True
                )
                # llama.cpp promises to keep the connection, hangs up after a stream, and so breaks the next request.
                self._survives_streams = response.headers.get("server") != "llama.cpp"
                try:
                    async for data in response.aiter_bytes():
                        if assembler.feed(data) and not deadline.expired():
                            # Reading to the very end keeps the connection for the next request, if the end comes.
                            soon = asyncio.get_running_loop().time() + _LINGER_SECONDS
                            deadline.reschedule(min(soon, deadline.when() or soon))
                finally:
                    await response.aclose()
        except openai.APIStatusError as error:
            raise HttpError(error.status_code, error.response.content, error.response.headers) from None
        except _NETWORK_ERRORS as error:
            if not assembler.is_finished:
                raise (
                    ConnectionFailed(f"no whole reply within {seconds:g} s") if deadline.expired() else _broken(error)
                ) from None
        return assembler.completion()

    async def look_up(self, url: str) -> Json:
        """One of the server's pages about itself, or None."""
        try:
            response = await self._http.get(url, headers=self._headers, timeout=5)
            return loads(response.content) if response.is_success else None
        except (*_NETWORK_ERRORS, ValueError):
            return None

    async def close(self) -> None:
        await self._client.close()


@functools.cache
def _certificates() -> ssl.SSLContext:
    """Loading them takes a tenth of a second."""
    return httpx2.create_ssl_context()


def _broken(error: BaseException) -> ConnectionFailed:
    while not isinstance(error, aiohttp.ClientError) and error.__cause__:
        error = error.__cause__
    if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
        return ConnectionFailed(
            f"cannot connect ({getattr(error, 'os_error', error)}). Is the server running?", sent=False
        )
    return ConnectionFailed(f"the connection broke ({str(error) or type(error).__name__})")
