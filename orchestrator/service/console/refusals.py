"""Telling a person in a browser why a page of the console cannot be shown."""

from collections.abc import Callable, Coroutine, Mapping
from typing import Any

from fastapi import Request, Response
from fastapi.responses import HTMLResponse
from fastapi.routing import APIRoute
from markupsafe import Markup
from starlette.exceptions import HTTPException

from planact.core.data.json import as_text, loads
from planact.service.console.live_page import HEADERS, render
from planact.service.request_limits import guarded_route, problem
from planact.views.html.templating import shared_asset


def refusal(request: Request, status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    """A page for a browser that asks for one, and JSON for the console's scripts."""
    if not _wants_page(request):
        return problem(status, detail, dict(headers or {}))
    # The page brings its own style, since someone who is not signed in may be refused the assets too.
    page = render("refusal.html", status=status, detail=detail, style=Markup(shared_asset("theme.css")))
    return HTMLResponse(page, status, {**HEADERS, **(headers or {})})


def console_route(max_body: int) -> type[APIRoute]:
    class ConsoleRoute(guarded_route(max_body)):  # type: ignore[misc]
        def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
            handle = super().get_route_handler()

            async def with_pages_for_errors(request: Request) -> Response:
                try:
                    response: Response = await handle(request)
                except HTTPException as error:
                    if error.status_code < 400 or not _wants_page(request):  # the host may redirect to its login
                        raise
                    return refusal(request, error.status_code, as_text(error.detail), error.headers)
                if response.status_code >= 400 and response.media_type == "application/json" and _wants_page(request):
                    return refusal(request, response.status_code, loads(bytes(response.body).decode())["detail"])
                return response

            return with_pages_for_errors

    return ConsoleRoute


def _wants_page(request: Request) -> bool:
    return "text/html" in request.headers.get("accept", "")
