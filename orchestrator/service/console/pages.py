"""The pages: a new run, the list of runs, the inbox, and one run."""

import time
from collections.abc import Awaitable, Callable
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request, Response

from planact.api.background.watching import summaries
from planact.api.orchestrator import runtime_of
from planact.core.errors import NotFoundError
from planact.core.journal.status import Status
from planact.service.console.context import Console
from planact.service.console.live_page import Page, render, respond
from planact.service.console.overview import Overview, Overviews
from planact.service.console.request_cards import cards_of
from planact.service.console.run_page import Shown, run_page
from planact.service.viewer import Viewer
from planact.views.state.run_view import RunView

_RUNS = 50
_LIST_SECONDS = 1


def add_pages(routes: APIRouter, console: Console, overviews: Overviews) -> None:
    viewer, opened = Depends(console.access.viewer), runtime_of(console.orchestrator).open

    async def frame(who: Viewer, root: str = "./") -> tuple[Overview, Callable[..., str]]:
        """Also gives a way to render a template with all that every page needs. `root` leads to the first page."""
        overview = await overviews.of(who)
        common = {"overview": overview, "who": who, "root": root, "local": console.local}
        return overview, lambda template, **values: render(template, **common, **values)

    def plain(template: str, who: Viewer, root: str = "./", **values: Any) -> Callable[[], Awaitable[Page]]:
        async def look() -> Page:
            overview, rendered = await frame(who, root)

            async def html() -> str:
                return rendered(template, **values)

            return Page((overview.version, values), html)

        return look

    @routes.get("/")
    async def new_run(request: Request, who: Annotated[Viewer, viewer]) -> Response:
        return await respond(request, plain("home.html", who))

    @routes.get("/runs")
    async def runs(
        request: Request, who: Annotated[Viewer, viewer], search: str = "", status: str = "", before: str = ""
    ) -> Response:
        if before:
            await console.runs.visible(before, who)

        async def look() -> Page:
            async with opened() as host:
                caller = None if who.is_staff else who.caller
                found = await summaries(
                    host.engine.store, caller, status or None, _RUNS + 1, before or None, search=search.strip()
                )
            older = found[_RUNS - 1].run_id if len(found) > _RUNS else None
            given = {"search": search, "status": status, "before": before}
            return await plain("runs.html", who, runs=found[:_RUNS], older=older, given=given, statuses=[*Status])()

        return await respond(request, look, pause=_LIST_SECONDS)

    @routes.get("/inbox")
    async def inbox(request: Request, who: Annotated[Viewer, viewer]) -> Response:
        async def look() -> Page:
            overview, rendered = await frame(who)

            async def html() -> str:
                async with opened() as host:
                    roster = host.engine.roster

                def cards(run: RunView) -> str:
                    mine = [card for card in cards_of(run, roster) if who.may_decide(card.first["kind"])]
                    return rendered("inbox_cards.html", cards=mine)

                return rendered("inbox.html", cards=[await run.read(cards) for run in overview.asking])

            return Page(overview.version, html)

        return await respond(request, look)

    @routes.get("/runs/{run_id}")
    async def run(
        request: Request, run_id: str, who: Annotated[Viewer, viewer], shown: Annotated[Shown, Query()]
    ) -> Response:
        async def look() -> Page:
            overview, rendered = await frame(who, "../")
            try:
                record = await console.runs.visible(run_id, who)
                followed = await console.followed.get(record)
            except NotFoundError:
                return Page(overview.version, (await plain("missing.html", who, "../")()).render, 404)
            if is_running := record.status == Status.RUNNING:
                followed.listen(console.orchestrator)

            async def html() -> str:
                async with opened() as host:
                    return await followed.read(
                        lambda view: run_page(view, shown, who, console, host.engine.roster, rendered)
                    )

            return Page((overview.version, followed.version, shown, is_running and int(time.time())), html)

        return await respond(request, look)
