"""Server-sent events. FastAPI's own stream raises, and leaves its source open, when a client goes in mid-burst."""

from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import Any

import anyio
from fastapi.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from planact.core.errors import PlanactError

_PING_SECONDS = 15  # proxies close a connection that stays silent
_HEADERS = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
_FIELDS = {"id": {"type": "string"}, "data": {"type": "string", "contentMediaType": "application/json"}}

RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {"content": {"text/event-stream": {"itemSchema": {"type": "object", "properties": _FIELDS}}}},
    204: {"description": "The run has finished, and there are no more events."},
}


class EventStream(StreamingResponse):
    media_type = "text/event-stream"

    def __init__(self, frames: AsyncGenerator[bytes]) -> None:
        super().__init__((), headers=_HEADERS)
        self._frames = frames

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        writing = anyio.Lock()

        async def write(body: bytes) -> None:
            async with writing:
                try:
                    await send({"type": "http.response.body", "body": body, "more_body": bool(body)})
                except OSError:
                    group.cancel_scope.cancel()

        async def ping() -> None:
            while True:
                await anyio.sleep(_PING_SECONDS)
                await write(b": ping\n\n")

        async def relay() -> None:
            with suppress(PlanactError):  # too late for a status: the client reconnects, and is told then
                async with aclosing(self._frames):
                    async for frame in self._frames:
                        await write(frame)
            await write(b"")
            group.cancel_scope.cancel()

        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        async with anyio.create_task_group() as group:
            group.start_soon(relay)
            group.start_soon(ping)
            await self.listen_for_disconnect(receive)
            group.cancel_scope.cancel()
