"""What can be saved from a run: its report, a scenario that replays it, a fan-out's table, and its files."""

import asyncio
import io
import re
import tempfile
import zipfile
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Query, Response

from planact.api.orchestrator import runtime_of
from planact.core.data.files import File, files_in
from planact.core.data.json import JsonObject
from planact.core.errors import ConfigError, NotFoundError
from planact.engine.config import Config
from planact.engine.run.result import files_of
from planact.engine.run.stored_run import StoredRun
from planact.service.console.context import Console
from planact.service.console.run_page import Shown
from planact.service.file_routes import attachment, download
from planact.service.viewer import Viewer
from planact.stores.store import RunRecord
from planact.views.html.report import render_report
from planact.views.state.item_table import item_table
from planact.views.state.run_view import RunView

_UNKNOWN_TEAM = {"orchestrator": "FILE.py:NAME"}


def add_downloads(routes: APIRouter, console: Console) -> None:
    whole, opened = Depends(console.access.whole_run), runtime_of(console.orchestrator).open
    metered: dict[str, Any] = {"dependencies": [Depends(console.access.metered)]}

    @routes.get("/runs/{run_id}/report", **metered)
    async def report(run: Annotated[RunRecord, whole]) -> Response:
        async with opened() as host:
            stored = await StoredRun.load(host.engine.store, run.id, images=True)
        page = await asyncio.to_thread(render_report, stored, console.local.db if console.local else "FILE")
        return attachment(page.encode(), f"{run.id}.html")

    @routes.get("/runs/{run_id}/scenario", **metered)
    async def scenario(run: Annotated[RunRecord, whole]) -> Response:
        async with opened() as host:
            stored = await StoredRun.load(host.engine.store, run.id)
            files = await stored.read_files(host.engine.store, given=True)
        team = console.local.team_in_scenario(stored.job) if console.local else _UNKNOWN_TEAM
        config = runtime_of(await console.orchestrator_of(run)).config
        return attachment(await asyncio.to_thread(_scenario, stored, team, files, config), f"{run.id}.zip")

    @routes.get("/runs/{run_id}/table.{suffix}", **metered)
    async def table(
        run: Annotated[RunRecord, whole], suffix: Literal["csv", "xlsx"], shown: Annotated[Shown, Query()]
    ) -> Response:
        def saved(view: RunView) -> Response:
            if not (work := view.known(shown.open)) or not work.items:
                raise NotFoundError("This run has no such fan-out.")
            found = item_table(work, find=shown.find, status=shown.status, sort=shown.sort)
            try:
                return attachment(found.typed.encoded(f".{suffix}"), f"{work.title}.{suffix}")
            except ValueError as error:
                raise ConfigError(f"The table cannot be saved: {error}.") from None

        return await (await console.followed.get(run)).read(saved)

    @routes.get("/runs/{run_id}/files/{sha256}")
    async def file(
        run: Annotated[RunRecord, Depends(console.access.run)],
        who: Annotated[Viewer, Depends(console.access.viewer)],
        sha256: str,
    ) -> Response:
        def named(view: RunView) -> File:
            known = [*view.job.files.values(), *files_of(view.history, view.scheduler).values()]
            known += files_in([step.data for step in view.history.with_files]) if who.sees_all else []
            for file in known:
                if file.sha256 == sha256:
                    return file
            raise NotFoundError("This run has no such file.")

        wanted = await (await console.followed.get(run)).read(named)
        async with opened() as host:
            return download(await host.engine.store.read_file(run.number, wanted))


def _scenario(stored: StoredRun, team: JsonObject, files: list[File], config: Config) -> bytes:
    from planact.scenario.replay.capture import capture

    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        capture(stored, team, Path(folder, re.sub(r"\W", "-", stored.record.id) + ".yaml"), files, config)
        for path in sorted(Path(folder).rglob("*")):
            archive.write(path, path.relative_to(folder), zipfile.ZIP_DEFLATED)
    return packed.getvalue()
