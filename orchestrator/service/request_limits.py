"""What every route does around its work: bound the body, bound the rate, and turn errors into responses."""

import asyncio
import logging
import math
import time
from collections import OrderedDict
from collections.abc import Callable, Coroutine
from typing import Any

import pydantic_core
from fastapi import HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute

from planact.core.data.json import Json, dumps
from planact.core.errors import ConflictError, NotFoundError, OverloadedError, PlanactError, ShuttingDown, StoreError
from planact.service.viewer import Forbidden

logger = logging.getLogger("planact.service")

_DEEPEST = 64
_LARGE_BODY = 2_000_000
_PROBLEMS_SHOWN = 5
_STATUSES: dict[type[PlanactError], int] = {
    Forbidden: 403,
    NotFoundError: 404,
    ConflictError: 409,
    ShuttingDown: 503,
    OverloadedError: 429,
    PlanactError: 422,
}


def json_response(value: Json, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(dumps(value), status, headers, "application/json")


def problem(status: int, detail: str, headers: dict[str, str] | None = None) -> Response:
    return json_response({"detail": detail}, status, {"Retry-After": "1"} if status in (429, 503) else headers)


class RateLimit:
    """A token bucket for each caller, which holds a minute's worth."""

    def __init__(self, per_minute: int) -> None:
        self._per_minute = per_minute
        self._buckets: OrderedDict[str, tuple[float, float]] = OrderedDict()

    def spend(self, caller: str) -> None:
        now, buckets = time.monotonic(), self._buckets
        while buckets and next(iter(buckets.values()))[1] < now - 60:  # full again, so as good as new
            buckets.popitem(last=False)
        tokens, then = buckets.get(caller, (self._per_minute, now))
        tokens = min(tokens + (now - then) * self._per_minute / 60, self._per_minute)
        if tokens < 1:
            pause = math.ceil((1 - tokens) * 60 / self._per_minute)
            detail = f"The limit is {self._per_minute:,} requests a minute; try again in {pause} s."
            raise HTTPException(429, detail, {"Retry-After": str(pause)})
        buckets[caller] = (tokens - 1, now)
        buckets.move_to_end(caller)


def guarded_route(max_body: int) -> type[APIRoute]:
    """Errors are mapped here because a router cannot add handlers to the application that includes it."""

    class BoundedRequest(Request):
        async def body(self) -> bytes:
            if not hasattr(self, "_body"):
                self._body = await _read(self, max_body)
            return self._body

        async def json(self) -> Json:
            body = await self.body()
            return _parse(body) if len(body) < _LARGE_BODY else await asyncio.to_thread(_parse, body)

    class GuardedRoute(APIRoute):
        def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
            handle = super().get_route_handler()

            async def guarded(request: Request) -> Response:
                try:
                    return await handle(BoundedRequest(request.scope, request.receive))
                except RequestValidationError as error:
                    return problem(422, _described(error))
                except StoreError as error:
                    logger.error("%s", error)  # it names the database, which is no business of the caller's
                    return problem(503, "The server cannot use its database; try again later.")
                except PlanactError as error:
                    return problem(next(s for kind, s in _STATUSES.items() if isinstance(error, kind)), str(error))

            return guarded

    return GuardedRoute


async def _read(request: Request, limit: int) -> bytes:
    too_large = HTTPException(413, f"The body is larger than this server's limit of {limit:,} bytes.")
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and float(declared) > limit:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise too_large
    return bytes(body)


def _parse(body: bytes) -> Json:
    """Stricter than FastAPI's own parser: whatever is accepted must be read back from the store."""
    try:
        value = pydantic_core.from_json(body.removeprefix(b"\xef\xbb\xbf"), allow_inf_nan=False)
    except ValueError as error:
        raise HTTPException(422, f"The body is not valid JSON in UTF-8: {error}.") from None
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(_DEEPEST):
        inner = (entry for outer in level for entry in (outer.values() if isinstance(outer, dict) else outer))
        if not (level := [entry for entry in inner if type(entry) in (dict, list)]):
            return value
    raise HTTPException(422, f"The body is nested more than {_DEEPEST} levels deep.")


def _described(error: RequestValidationError) -> str:
    if isinstance(error.body, bytes):
        return "The body must be JSON: send the header `Content-Type: application/json`."
    problems = error.errors()[:_PROBLEMS_SHOWN]
    if problems[0]["type"] in ("union_tag_not_found", "union_tag_invalid"):  # pydantic speaks of tags
        return "body.choice: It must be 'approve', 'deny' or 'answer'"
    return "; ".join(f"{'.'.join(map(str, entry['loc']))[:100]}: {entry['msg'][:200]}" for entry in problems)
