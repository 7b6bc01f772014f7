"""The commands that take jobs from other programs: `serve` and `mcp`."""

import signal
import sys
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, nullcontext, redirect_stdout, suppress
from typing import TYPE_CHECKING, Annotated, Any

import typer

from planact.api.background import defaults
from planact.cli.common import DbOption, Exit, ModelOption, execute
from planact.cli.terminal.streams import say
from planact.core.errors import require

if TYPE_CHECKING:
    import asyncio
    import socket

    from fastapi import FastAPI

    from planact.api.orchestrator import Orchestrator

PortOption = Annotated[int, typer.Option(min=0, max=65_535, help="0 takes any free one.")]
HostOption = Annotated[str, typer.Option(help="Anything but loopback needs PLANACT_TOKEN.")]
AppArgument = Annotated[str, typer.Argument(metavar="MODULE:ATTRIBUTE", help="An Orchestrator, or a list of roles.")]
QuestionsOption = Annotated[bool, typer.Option("--questions", help="Let agents ask the caller.")]
AskUserOption = Annotated[bool, typer.Option(help="Put approvals to the MCP client's user, if the client can.")]

_MCP_DRAIN_SECONDS = 1  # a client kills a server that is slow to go


def serve(
    app: AppArgument,
    port: PortOption = 8000,
    host: HostOption = "127.0.0.1",
    db: DbOption = None,
    model: ModelOption = None,
    memory: Annotated[bool, typer.Option("--memory", help="Let runs build on earlier ones.")] = False,
    questions: QuestionsOption = False,
    ag_ui: Annotated[bool, typer.Option("--ag-ui", help="Also take chat front ends, at /ag-ui.")] = False,
    mcp: Annotated[bool, typer.Option("--mcp", help="Also be an MCP server, at /mcp.")] = False,
    ask_user: AskUserOption = True,
    allow_origin: Annotated[
        list[str] | None, typer.Option(metavar="ORIGIN", help="A site whose pages may call the server from a browser.")
    ] = None,
    active: Annotated[int, typer.Option(min=1, help="Runs driven at once.")] = defaults.ACTIVE,
    queued: Annotated[int, typer.Option(min=0, help="Runs that may wait.")] = defaults.QUEUED,
    drain: Annotated[float, typer.Option(min=0, help="Seconds to finish runs at shutdown.")] = defaults.DRAIN_SECONDS,
    service: Annotated[str, typer.Option(help="Servers with one name pick up each other's runs.")] = defaults.SERVICE,
    requests_per_minute: Annotated[int, typer.Option(min=1, help="Of POST requests and reports.")] = defaults.RATE,
    max_body: Annotated[int, typer.Option(min=1, help="Bytes in a request's body.")] = defaults.MAX_BODY,
) -> None:
    """Take runs over HTTP, and offer the console. Requests need a token: PLANACT_TOKEN, or one that is printed."""

    async def command() -> Exit:
        require_service("serve")
        from planact.cli.team_spec import TeamSpec
        from planact.service.guard import Token
        from planact.service.runs import Runs
        from planact.service.standalone import application, bind, mcp_route

        def announce(address: str) -> None:
            say(f"Serving on {address}/{token.query}")
            if token.is_made:
                say("Programs send that token as `Authorization: Bearer TOKEN`. Set PLANACT_TOKEN to choose your own.")

        token = Token.from_environment()
        with bind(host, port, token) as listener:
            orchestrator = TeamSpec(roles=[{"use": app}], model=model, memory=memory).orchestrator(db)
            routes = application(
                orchestrator,
                token,
                allow_origin or (),
                max_body=max_body,
                requests_per_minute=requests_per_minute,
                questions=questions,
                console=True,
                ag_ui=ag_ui,
            )
            beside = None
            if mcp:
                beside = mcp_route(routes, orchestrator, ask_user=ask_user, questions=questions, max_body=max_body)
            async with orchestrator, Runs(orchestrator, {}).opened():
                return await serve_until_stopped(
                    orchestrator,
                    routes,
                    listener,
                    announce,
                    drain,
                    beside,
                    active=active,
                    queued=queued,
                    service=service,
                )

    execute(command())


def mcp(
    app: AppArgument,
    db: DbOption = None,
    model: ModelOption = None,
    questions: QuestionsOption = False,
    ask_user: AskUserOption = True,
) -> None:
    """Be an MCP server on stdio, so that an assistant can hand the team a job. For HTTP, use `serve --mcp`."""

    async def command() -> None:
        require("mcp", "mcp", "`planact mcp`")
        from planact.cli.team_spec import TeamSpec
        from planact.service.mcp import as_mcp_server

        with redirect_stdout(sys.stderr):  # stdout is the protocol's
            orchestrator = TeamSpec(roles=[{"use": app}], model=model).orchestrator(db)
        server = as_mcp_server(orchestrator, ask_user=ask_user, questions=questions)
        async with orchestrator.serving(drain=_MCP_DRAIN_SECONDS, service=f"mcp {app}"):
            await server.run_stdio_async()

    execute(command())


def require_service(command: str) -> None:
    for module in ("fastapi", "uvicorn"):
        require(module, "service", f"`planact {command}`")


async def serve_until_stopped(
    orchestrator: "Orchestrator",
    app: "FastAPI",
    listener: "socket.socket",
    announce: Callable[[str], None],
    drain: float,
    beside: AbstractAsyncContextManager[object] | None = None,
    **serving: Any,
) -> Exit:
    from planact.service.standalone import listening

    # The server outlasts the drain, so that clients can still collect their results.
    async with AsyncExitStack() as server, orchestrator.serving(drain=drain, **serving):
        await server.enter_async_context(beside or nullcontext())
        await server.enter_async_context(listening(app, listener))
        host, port = listener.getsockname()[:2]
        stopped = _first_signal()
        announce(f"http://{f'[{host}]' if ':' in host else host}:{port}")
        await stopped
        say(f"Shutting down. Runs get {drain:g} s to finish; the rest carry on at the next start.")
    return Exit.INTERRUPTED if stopped.result() == signal.SIGINT else Exit.SUCCEEDED


def _first_signal() -> "asyncio.Future[int]":
    """A second signal cancels the calling task, which cuts the drain short."""
    import asyncio

    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    first: asyncio.Future[int] = loop.create_future()

    def received(number: int) -> None:
        if not first.done():
            first.set_result(number)
        elif task:
            task.cancel()

    # Not the loop's own handlers: they learn of a signal through a pipe, and miss it when load has filled that pipe.
    with suppress(NotImplementedError):
        loop.remove_signal_handler(signal.SIGTERM)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: loop.call_soon_threadsafe(received, number))
    return first
