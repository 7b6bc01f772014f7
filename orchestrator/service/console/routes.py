"""The console's routes, put together."""

from functools import cache
from importlib.resources import files

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from planact.service.console.actions import add_actions
from planact.service.console.context import Console
from planact.service.console.downloads import add_downloads
from planact.service.console.overview import Overviews
from planact.service.console.pages import add_pages
from planact.service.console.refusals import console_route
from planact.views.html.templating import shared_asset

_SHARED = ("theme.css", "graph.js")
_OWN = files(__package__).joinpath("assets")


def console_routes(console: Console, max_body: int) -> APIRouter:
    routes = APIRouter(
        prefix="/console",
        route_class=console_route(max_body),
        dependencies=[Depends(_same_origin)],
        include_in_schema=False,
    )

    routes.get("")(to_console)

    @routes.get("/assets/{name}")
    async def asset(name: str) -> Response:
        if name not in _assets():
            raise HTTPException(404, "The console has no such file.")
        return Response(_assets()[name], media_type="text/css" if name.endswith(".css") else "text/javascript")

    overviews = Overviews(console)
    add_pages(routes, console, overviews)
    add_actions(routes, console, overviews)
    add_downloads(routes, console)
    return routes


async def to_console() -> Response:
    return RedirectResponse("console/")  # every link is relative, so that any prefix or proxy works


async def _same_origin(request: Request) -> None:
    """A browser sends cookies and passwords along even when another site's page makes the request."""
    if request.method == "POST" and request.headers.get("sec-fetch-site", "same-origin") != "same-origin":
        raise HTTPException(403, "The console takes actions only from its own pages.")


@cache
def _assets() -> dict[str, str]:
    own = {file.name: file.read_text("utf-8") for file in _OWN.iterdir() if file.name.endswith((".css", ".js"))}
    return own | {name: shared_asset(name) for name in _SHARED}
