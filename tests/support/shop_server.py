"""An MCP server for tests: over stdio, or with `http` or `sse` on a free loopback port, which it prints."""

import os
import socket
import sys

import anyio
import uvicorn
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("shop", instructions="Stock is counted in boxes.")


@server.tool()
def get_stock(product: str) -> dict[str, int]:
    """How many boxes are in stock."""
    if product != "kettle":
        raise ToolError(f"we do not sell {product}")
    return {"boxes": int(os.environ.get("SHOP_BOXES", "3"))}


@server.tool()
def get_process() -> int:
    """The server's process id."""
    return os.getpid()


@server.tool()
def get_caller(context: Context) -> str:
    """The request's X-Caller header."""
    return context.request_context.request.headers["x-caller"]


@server.tool()
async def get_stuck() -> None:
    """Never answers."""
    await anyio.sleep_forever()


@server.tool()
def order(product: str) -> str:
    """Order a box."""
    return f"ordered {product}"


@server.tool()
def crash() -> None:
    """Ends the server in mid-call."""
    os._exit(1)


if __name__ == "__main__":
    if len(sys.argv) == 1:
        server.run()
    else:
        listener = socket.create_server(("127.0.0.1", 0))
        print(listener.getsockname()[1], flush=True)
        app = server.sse_app() if sys.argv[1] == "sse" else server.streamable_http_app()
        uvicorn.Server(uvicorn.Config(app, log_level="error")).run(sockets=[listener])
