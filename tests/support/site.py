"""A web site on loopback, in the test's own event loop."""

from contextlib import asynccontextmanager
from types import SimpleNamespace

from aiohttp import web


@asynccontextmanager
async def site(answer):
    """`answer` is an aiohttp handler for every route. The site has `port`, `url` and the `requests` it got."""
    requests = []

    async def handle(request):
        requests.append(request)
        return await answer(request)

    runner = web.ServerRunner(web.Server(handle, handler_cancellation=True), shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        port = runner.addresses[0][1]
        yield SimpleNamespace(port=port, url=f"http://127.0.0.1:{port}", requests=requests)
    finally:
        await runner.cleanup()
