"""HTTP for every protocol, through the OpenAI SDK. Importing this takes most of a second: do it off the loop."""

import asyncio
import functools
import ssl
from collections.abc import Mapping
from typing import Any

import aiohttp
import httpx2
import openai

from planact.core.data.json import Json, JsonObject, loads
from planact.models.http.body_reader import BodyReader
from planact.models.http.endpoint import Address
from planact.models.http.errors import ConnectionFailed, read_error
from planact.models.lenient_json import parse

_CONNECT_SECONDS = 20
_SILENT_SECONDS = 600
_LINGER_SECONDS = 0.25
_NETWORK_ERRORS = (openai.APIConnectionError, httpx2.HTTPError, aiohttp.ClientError, OSError)
_HEADERS = {"content-type": "application/json", "user-agent": "planact"}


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

    def __init__(self, address: Address, *, retries: int = 0) -> None:
        """`retries` turns on the SDK's own. Models leave it off, since the engine retries them inside the budget."""
        timeout = httpx2.Timeout(None, connect=_CONNECT_SECONDS)
        self._http = openai.DefaultAioHttpClient(
            verify=_certificates(),
            timeout=timeout,
            limits=httpx2.Limits(max_connections=0, keepalive_expiry=4),  # no cap; servers hang up after 5 s
            follow_redirects=False,  # a redirect would carry the key elsewhere
            trust_env=not address.is_loopback,
        )
        self._client = _Client(
            api_key="unused", base_url=address.base_url, max_retries=retries, timeout=timeout, http_client=self._http
        )
        self._address = address
        # Each option left out is a default that the SDK copies for every request.
        self._options = {"max_retries": retries, "timeout": timeout, "params": {}, "security": {}}
        self._survives_streams = False

    async def post(
        self, route: str, payload: bytes, reader: BodyReader, *, seconds: float, streamed: bool = False
    ) -> tuple[JsonObject, Mapping[str, str]]:
        """The reply and its headers. Raises ProviderError, ConnectionFailed or MalformedReply."""
        closing = {"connection": "close"} if streamed and not self._survives_streams else {}
        sent = {"authorization": openai.omit, **_HEADERS, **self._address.headers, **closing}
        options: Any = self._options | {"headers": sent}
        headers: Mapping[str, str] = {}
        try:
            async with asyncio.timeout(seconds) as deadline:
                response = await self._client.post(
                    self._address.url(route), cast_to=httpx2.Response, content=payload, options=options, stream=True
                )
                headers = _headers(response)
                # llama.cpp promises to keep the connection, hangs up after a stream, and so breaks the next request.
                self._survives_streams = headers.get("server") != "llama.cpp"
                try:
                    async for data in response.aiter_bytes():
                        if reader.feed(data) and not deadline.expired():
                            # Reading to the very end keeps the connection for the next request, if the end comes.
                            soon = asyncio.get_running_loop().time() + _LINGER_SECONDS
                            deadline.reschedule(min(soon, deadline.when() or soon))
                finally:
                    await response.aclose()
        except openai.APIStatusError as error:
            body = error.response.content
            said = parse(body) or body.decode(errors="replace")
            raise read_error(said, error.status_code, _headers(error.response)) from None
        except _NETWORK_ERRORS as error:
            if not reader.is_finished:
                raise (
                    ConnectionFailed(f"no whole reply within {seconds:g} s") if deadline.expired() else _broken(error)
                ) from None
        return reader.completion(), headers

    async def fetch(
        self,
        method: str,
        route: str,
        *,
        query: Mapping[str, str] | None = None,
        payload: bytes | None = None,
        **form: Any,
    ) -> bytes:
        """Any other call of the API. `form` is httpx's `files` and `data`. Raises ProviderError or ConnectionFailed."""
        url = httpx2.URL(self._address.url(route)).copy_merge_params(query or {})
        headers = {"user-agent": _HEADERS["user-agent"]} if payload is None else _HEADERS
        timeout = httpx2.Timeout(_SILENT_SECONDS, connect=_CONNECT_SECONDS)
        try:
            response = await self._http.request(
                method, url, content=payload, headers=headers | self._address.headers, timeout=timeout, **form
            )
        except _NETWORK_ERRORS as error:
            raise _broken(error) from None
        if not response.is_success:
            raise read_error(parse(response.content) or response.text, response.status_code, _headers(response))
        return response.content

    async def look_up(self, url: str) -> Json:
        """One of the server's pages about itself, or None."""
        try:
            response = await self._http.get(url, headers=_HEADERS | self._address.headers, timeout=5)
            return loads(response.content) if response.is_success else None
        except (*_NETWORK_ERRORS, ValueError):
            return None

    async def close(self) -> None:
        await self._client.close()


def _headers(response: httpx2.Response) -> dict[str, str]:
    return {name.decode("latin-1").lower(): value.decode("latin-1") for name, value in response.headers.raw}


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
