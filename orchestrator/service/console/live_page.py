"""Sending a page: at once, or to a browser that has it already, as soon as it has changed."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cache
from urllib.parse import quote, urlencode

from fastapi import Request, Response
from fastapi.responses import HTMLResponse
from jinja2 import Environment

from planact.core.data.json import digest
from planact.core.terminal_text import inert
from planact.service.console.plan_form import task_fields
from planact.service.viewer import Viewer
from planact.views.html.templating import environment

_LOOK_SECONDS = 0.05
_WAIT_SECONDS = 2  # short, since a server that is shutting down waits for its open requests
HEADERS = {
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
}


@dataclass(frozen=True)
class Page:
    version: object
    """Cheap to find, and different whenever the page would be."""
    render: Callable[[], Awaitable[str]]
    status: int = 200


async def respond(
    request: Request, who: Viewer, look: Callable[[], Awaitable[Page]], pause: float = _LOOK_SECONDS
) -> Response:
    """`pause` is the time between two looks."""
    seen, deadline = request.headers.get("if-none-match"), time.monotonic() + _WAIT_SECONDS
    while True:
        page = await look()
        headers = HEADERS | {"ETag": f'"{digest(repr([page.version, who]), 16)}"'}
        if headers["ETag"] != seen:
            return HTMLResponse(await page.render(), page.status, headers)
        if time.monotonic() > deadline or await request.is_disconnected():
            return Response(status_code=304, headers=headers)
        await asyncio.sleep(pause)


def render(template: str, **values: object) -> str:
    return inert(_environment().get_template(template).render(now=time.time(), **values))


def link(key: str) -> str:
    """Opens a unit of work or a step in the panel of a run's page."""
    return "?open=" + quote(key, safe="/@")


@cache
def _environment() -> Environment:
    made = environment(link, "planact.service.console")
    made.globals |= {"task_fields": task_fields, "query": _query}
    return made


def _query(given: dict[str, object], **changes: object) -> str:
    return "?" + urlencode({name: value for name, value in (given | changes).items() if value}, safe="/@")
