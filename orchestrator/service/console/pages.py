"""The pages: a new run, the list of runs, the inbox, and one run."""

import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request, Response

from planact.api.background.watching import summaries
from planact.api.orchestrator import runtime_of
from planact.core.budget import ceilings
from planact.core.data.json import JsonObject, digest
from planact.core.errors import NotFoundError
from planact.core.journal import keys
from planact.core.journal.status import Status
from planact.service.console.context import Console
from planact.service.console.conversation import conversation_around
from planact.service.console.live_page import Page, render, respond
from planact.service.console.overview import InboxFilter, Overview, Overviews
from planact.service.console.request_cards import cards_of, what_became_of
from planact.service.console.run_list import RunList
from planact.service.console.run_page import Shown, run_page
from planact.service.console.source_texts import source_texts
from planact.service.viewer import Viewer
from planact.stores.store import RunRecord
from planact.views.state.run_view import RunView

_RUNS = 50
_LIST_SECONDS = 1


def add_pages(routes: APIRouter, console: Console, overviews: Overviews) -> None:
    viewer, opened = Depends(console.access.viewer), runtime_of(console.orchestrator).open
    run_list, roles = RunList(), runtime_of(console.orchestrator).config.roles

    async def frame(who: Viewer, root: str = "./") -> tuple[Overview, Callable[..., str]]:
        """Also gives a way to render a template with all that every page needs. `root` leads to the first page."""
        overview = await overviews.of(who)
        common = {"overview": overview, "who": who, "root": root, "local": console.local}
        common |= {"user": digest([who.caller, who.approver], 16), "default_budget": ceilings(console.budget)}
        common |= {"offers_rows": console.may_run_row_by_row(who), "roles": roles}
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
        return await respond(request, who, plain("home.html", who))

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
                listed = []
                for summary in found[:_RUNS]:
                    with suppress(NotFoundError):  # deleted meanwhile
                        listed.append(await run_list.entry(host.engine.store, summary))
            older = found[_RUNS - 1].run_id if len(found) > _RUNS else None
            given = {"search": search, "status": status, "before": before}
            return await plain("runs.html", who, runs=listed, older=older, given=given, statuses=[*Status])()

        return await respond(request, who, look, pause=_LIST_SECONDS)

    @routes.get("/inbox")
    async def inbox(
        request: Request, who: Annotated[Viewer, viewer], wanted: Annotated[InboxFilter, Query()]
    ) -> Response:
        if not request.headers.get("if-none-match"):  # an inbox that is just being opened has no stale card
            overviews.forget()

        async def look() -> Page:
            overview, rendered = await frame(who)
            shown = await overviews.of(who, wanted)

            async def html() -> str:
                roster = await console.roster()

                def cards(ids: list[str], run: RunView) -> str:
                    listed = [card for card in cards_of(run, roster) if not card.ids.isdisjoint(ids)]
                    return rendered("inbox_cards.html", cards=listed)

                by_kind = {
                    kind: [await run.read(partial(cards, ids)) for run, ids in queue.asking.items()]
                    for kind, queue in shown.queues.items()
                }
                return rendered("inbox.html", cards=by_kind, queues=shown.queues, given=wanted.model_dump())

            return Page((overview.version, shown.version, wanted), html)

        return await respond(request, who, look)

    @routes.get("/runs/{run_id}/outcome", response_model=None)
    async def outcome(
        run: Annotated[RunRecord, Depends(console.access.run)], who: Annotated[Viewer, viewer], card: str
    ) -> JsonObject:
        followed = await console.followed.get(run)
        return {"text": await followed.read(lambda view: what_became_of(view, card, who))}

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
                roster, turns = await console.roster(), await conversation_around(console, followed.view, who)
                chosen = await followed.read(lambda view: view.known(keys.scope_of(shown.open)))
                async with opened() as host:
                    sources = await source_texts(host.engine.store, record.number, chosen if who.sees_all else None)
                with_sources = partial(rendered, source_texts=sources)
                return await followed.read(lambda run: run_page(run, turns, shown, who, console, roster, with_sources))

            return Page((overview.version, followed.version, shown, is_running and int(time.time())), html)

        return await respond(request, who, look)
