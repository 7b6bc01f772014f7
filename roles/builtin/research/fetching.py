"""Fetching a page that a model chose, and nothing behind the firewall.

The host is checked at every hop, and the address at the moment that a socket is made for it, so neither a redirect,
an odd spelling of an address nor a second answer from DNS gets round the check.
"""

import ipaddress
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import aiohttp
import anyio
from yarl import URL

from planact.core.errors import ToolError

MAX_BYTES = 10_000_000
_MAX_REDIRECTS = 5
_REDIRECTS = (301, 302, 303, 307, 308)
_GLOBAL_UNICAST = ipaddress.ip_network("2000::/3")
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
# Ranges that some Python versions call global, and a cloud's host agent, which has a public address.
_NOT_PUBLIC = [ipaddress.ip_network(block) for block in ("192.0.0.0/24", "168.63.129.16/32", "2002::/16", "2001::/23")]


@dataclass(frozen=True)
class Fetched:
    url: str
    media_type: str
    charset: str | None
    body: bytes


def is_public(address: str) -> bool:
    try:
        parsed = ipaddress.ip_address(address)
    except ValueError:
        return False
    if parsed in _NAT64:
        parsed = ipaddress.IPv4Address(parsed.packed[-4:])
    if parsed.version == 6 and parsed not in _GLOBAL_UNICAST:
        return False
    return parsed.is_global and not parsed.is_multicast and not any(parsed in block for block in _NOT_PUBLIC)


async def read_capped(response: aiohttp.ClientResponse) -> bytes:
    """The body, counted after decompression."""
    body = bytearray()
    async for chunk in response.content.iter_chunked(1 << 16):
        body += chunk
        if len(body) > MAX_BYTES:
            raise ToolError(f"The reply is over {MAX_BYTES // 10**6} MB, and was not read.")
    return bytes(body)


@dataclass(frozen=True)
class Fetcher:
    hosts: Sequence[str]
    private_hosts: Sequence[str]
    seconds: float

    def allows(self, url: str) -> bool:
        try:
            return _matches(URL(url), [*self.hosts, *self.private_hosts])
        except ValueError:
            return False

    async def fetch(self, url: str) -> Fetched:
        try:
            with anyio.fail_after(self.seconds):
                target = URL(url).with_fragment(None)
                for _ in range(_MAX_REDIRECTS + 1):
                    if isinstance(outcome := await self._hop(target), Fetched):
                        return outcome
                    target = outcome
        except TimeoutError:
            raise ToolError(f"The page did not arrive within {self.seconds:g} s.") from None
        except ValueError:
            raise ToolError("That is not a valid URL, or it redirects to an invalid one.") from None
        raise ToolError(f"The page redirects more than {_MAX_REDIRECTS} times.")

    async def _hop(self, url: URL) -> Fetched | URL:
        if url.scheme not in ("http", "https") or not url.raw_host or url.user or url.password:
            raise ToolError("Only http:// and https:// URLs, with no user name or password, can be fetched.")
        if not self.allows(str(url)):
            allowed = ", ".join([*self.hosts, *self.private_hosts])
            raise ToolError(f"{url.host} is not an allowed host. Allowed: {allowed}.")
        may_be_private = _matches(url, self.private_hosts)
        refused = []

        def guarded_socket(address: aiohttp.AddrInfoType) -> socket.socket:
            family, kind, protocol, _, (host, *_) = address
            if not may_be_private and not is_public(str(host)):
                refused.append(host)
                raise PermissionError
            return socket.socket(family, kind, protocol)

        connector = aiohttp.TCPConnector(socket_factory=guarded_socket, resolver=aiohttp.ThreadedResolver())
        try:
            async with (
                aiohttp.ClientSession(connector=connector, headers={"User-Agent": "planact"}) as session,
                session.get(url, allow_redirects=False) as response,
            ):
                if response.status in _REDIRECTS and "Location" in response.headers:
                    return url.join(URL(response.headers["Location"])).with_fragment(None)
                if response.status >= 300:
                    raise ToolError(f"{url.host} answered with HTTP {response.status}.")
                return Fetched(str(url), response.content_type, response.charset, await read_capped(response))
        except aiohttp.ClientError as error:
            if refused:
                raise ToolError(f"{url.host} has a private address, which may not be fetched.") from None
            raise ToolError(f"{url.host} could not be fetched ({type(error).__name__}).") from error


def _matches(url: URL, patterns: Sequence[str]) -> bool:
    names = {name.rstrip(".") for name in (url.host, url.raw_host) if name}
    return any(fnmatchcase(name, pattern.lower()) for name in names for pattern in patterns)
