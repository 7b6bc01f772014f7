"""An Orchestrator as a server of its own, behind a token."""

import asyncio
import gc
import ipaddress
import os
import re
import socket
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, suppress
from importlib.metadata import version
from typing import Annotated, Any

import uvicorn
from fastapi import APIRouter, Depends, FastAPI
from fastapi.middleware.cors import CORSMiddleware
from fastapi.security import HTTPBearer

from planact.api.background.defaults import RATE
from planact.api.orchestrator import Orchestrator
from planact.api.run_options import RunOptions
from planact.core.data.files import MAX_BYTES
from planact.core.errors import ConfigError, require
from planact.service.access import Access
from planact.service.console.context import Console, Local
from planact.service.console.routes import console_routes, to_console
from planact.service.guard import Guard, Token
from planact.service.routes import router
from planact.service.runs import Runs

CALLER = "http"
"""Everyone who gets past the guard. It is not derived from the token, so that changing the token loses no run."""

_BACKLOG = 4_096
_LAST_RESPONSES_SECONDS = 3
_OPEN_FILES = 65_536
_YOUNG_OBJECTS = 10_000


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host.lower() == "localhost"


def application(orchestrator: Orchestrator, token: Token, origins: Sequence[str] = (), **options: Any) -> FastAPI:
    """Pages on the `origins` may call it from a browser. The options are the router's."""

    async def bearer(_: Annotated[object, Depends(HTTPBearer(auto_error=False))]) -> str:
        return CALLER  # the guard has checked the token; this puts it in the OpenAPI description

    app = _guarded(router(orchestrator, caller=bearer, approver=bearer, **options), token)
    if origins:
        # A browser's preflight has no token, so this stands outside the guard. It lets no cookie through.
        app.add_middleware(
            CORSMiddleware,
            allow_origins=[_origin(given) for given in origins],
            allow_methods=["GET", "POST", "DELETE"],
            allow_headers=["*"],
            expose_headers=["Location", "Retry-After", "Content-Disposition", "Mcp-Session-Id"],
        )
    return app


def _origin(given: str) -> str:
    origin = given.lower().removesuffix("/")
    if origin != "*" and not re.fullmatch(r"[a-z][a-z0-9+.-]*://[^/?#*\s]+", origin):
        raise ConfigError(f"{given!r} is no origin: write a scheme, a host and any port, as in http://localhost:3000.")
    return origin


def mcp_route(
    app: FastAPI, orchestrator: Orchestrator, *, ask_user: bool, questions: bool, max_body: int
) -> AbstractAsyncContextManager[None]:
    """Adds `/mcp`, which answers while the block that it returns is open."""
    require("mcp", "mcp", "`--mcp`")
    from mcp.server.transport_security import TransportSecuritySettings

    from planact.service.mcp import as_mcp_server

    server = as_mcp_server(orchestrator, caller=CALLER, ask_user=ask_user, questions=questions)
    guarded_already = TransportSecuritySettings(enable_dns_rebinding_protection=False)
    routes = server.streamable_http_app(transport_security=guarded_already, max_request_body_size=max_body).routes
    app.router.routes += routes
    return server.session_manager.run()


def console_application(
    orchestrator: Orchestrator, token: Token, options: RunOptions, local: Local, *, user: str
) -> FastAPI:
    """The console alone, for someone who may see and decide every run."""

    async def owner() -> str:
        return user

    async def staff_member() -> str:
        return user

    runs = Runs(orchestrator, options)
    access = Access(runs, owner, staff_member, restricted=False, requests_per_minute=RATE)
    routes = console_routes(Console(runs, access, local), max_body=2 * MAX_BYTES)
    return _guarded(routes, token)


def _guarded(routes: APIRouter, token: Token) -> FastAPI:
    # The usual documentation pages load their scripts from another site.
    app = FastAPI(
        title="planact",
        version=version("planact"),
        docs_url=None,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,  # generated clients name their methods after it
    )
    app.include_router(routes)
    app.get("/", include_in_schema=False)(to_console)
    app.add_middleware(Guard, token=token)
    return app


def bind(host: str, port: int, token: Token) -> socket.socket:
    if token.is_made and not _is_loopback(host):
        raise ConfigError(f"Other machines can reach {host!r}: set PLANACT_TOKEN to a long secret for their clients.")
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.socket(family, kind, protocol)
        try:
            if os.name == "posix":
                listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind(address)
        except OSError:
            listener.close()
            raise
    except (OSError, UnicodeError) as error:
        raise ConfigError(f"Cannot listen on {host}, port {port}: {error}. Choose another --host or --port.") from None
    return listener


@asynccontextmanager
async def listening(app: FastAPI, listener: socket.socket) -> AsyncIterator[None]:
    """Answer requests until the block ends. The caller keeps the orchestrator open, and drains it first."""
    _allow_many_connections()
    _collect_garbage_less()
    config = uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        log_level="warning",
        backlog=_BACKLOG,
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=_LAST_RESPONSES_SECONDS,
    )
    server = _Server(config)
    task = asyncio.create_task(server.serve([listener]), name="planact server")
    try:
        while not server.started and not task.done():
            await asyncio.sleep(0.005)
        if not task.done():
            yield
    finally:
        server.should_exit = True
        await task


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """uvicorn would wait for event streams to end before the runs that feed them were told to."""
        yield


def _collect_garbage_less() -> None:
    """With a thousand runs alive, Python's defaults spend a fifth of the time looking them over."""
    gc.freeze()
    gc.set_threshold(_YOUNG_OBJECTS)


def _allow_many_connections() -> None:
    """A common default is 1,024 open files, and each waiting client and each model request takes one."""
    with suppress(ImportError, ValueError, OSError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
        if 0 <= soft < wanted:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
