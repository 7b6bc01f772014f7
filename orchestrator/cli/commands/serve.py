"""The `serve` command."""

import os
import signal
from contextlib import AsyncExitStack, suppress
from typing import TYPE_CHECKING, Annotated

import typer

from planact.api.background import defaults
from planact.cli.common import DbOption, Exit, ModelOption, execute
from planact.cli.terminal.streams import say
from planact.core.errors import require

if TYPE_CHECKING:
    import asyncio


def serve(
    app: Annotated[str, typer.Argument(metavar="MODULE:ATTRIBUTE", help="An Orchestrator, or a list of roles.")],
    port: Annotated[int, typer.Option(min=0, max=65_535, help="0 takes any free one.")] = 8000,
    host: Annotated[str, typer.Option(help="Anything but loopback needs PLANACT_TOKEN.")] = "127.0.0.1",
    db: DbOption = None,
    model: ModelOption = None,
    memory: Annotated[bool, typer.Option("--memory", help="Let runs build on earlier ones, and converse.")] = False,
    questions: Annotated[bool, typer.Option("--questions", help="Let agents ask the caller.")] = False,
    active: Annotated[int, typer.Option(min=1, help="Runs driven at once.")] = defaults.ACTIVE,
    queued: Annotated[int, typer.Option(min=0, help="Runs that may wait.")] = defaults.QUEUED,
    drain: Annotated[float, typer.Option(min=0, help="Seconds to finish runs at shutdown.")] = defaults.DRAIN_SECONDS,
    service: Annotated[str, typer.Option(help="Servers with one name pick up each other's runs.")] = defaults.SERVICE,
    requests_per_minute: Annotated[int, typer.Option(min=1, help="Of POST requests and reports.")] = defaults.RATE,
    max_body: Annotated[int, typer.Option(min=1, help="Bytes in a request's body.")] = defaults.MAX_BODY,
) -> None:
    """Take runs over HTTP. With PLANACT_TOKEN set, requests need it as a bearer token."""

    async def until_stopped() -> Exit:
        for module in ("fastapi", "uvicorn"):
            require(module, "service", "`planact serve`")
        from planact.cli.team_flags import TeamFlags
        from planact.service.runs import Runs
        from planact.service.standalone import application, bind, listening

        token = os.environ.get("PLANACT_TOKEN", "").strip() or None
        async with AsyncExitStack() as stack:
            listener = stack.enter_context(bind(host, port, token))
            orchestrator = TeamFlags(roles=[app], model=model, memory=memory).orchestrator(db)
            routes = application(
                orchestrator, token, max_body=max_body, requests_per_minute=requests_per_minute, questions=questions
            )
            await stack.enter_async_context(orchestrator)
            await stack.enter_async_context(Runs(orchestrator, {}).opened())
            # The server outlasts the drain, so that clients can still collect their results.
            server = await stack.enter_async_context(AsyncExitStack())
            await stack.enter_async_context(
                orchestrator.serving(active=active, queued=queued, drain=drain, service=service)
            )
            await server.enter_async_context(listening(routes, listener))
            address = f"[{host}]" if ":" in host else host
            stopped = _first_signal()
            say(f"Serving on http://{address}:{listener.getsockname()[1]}")
            await stopped
            say(f"Shutting down. Runs get {drain:g} s to finish; the rest carry on at the next start.")
        return Exit.INTERRUPTED if stopped.result() == signal.SIGINT else Exit.SUCCEEDED

    execute(until_stopped())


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
