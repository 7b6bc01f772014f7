"""What can be saved from a run: its report, a job, a scenario that replays it, its tables and its files."""

import asyncio
import io
import re
import tempfile
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import quote

from fastapi import APIRouter, Depends, Query, Response

from planact.api.orchestrator import runtime_of
from planact.core.data.files import File, files_in
from planact.core.data.json import JsonObject
from planact.core.errors import ConfigError, NotFoundError
from planact.core.journal.status import FINAL_STATUSES
from planact.core.tables.table import Table
from planact.engine.config import Config
from planact.engine.events.event import clip
from planact.engine.run.result import files_of
from planact.engine.run.stored_run import StoredRun
from planact.service.console.context import Console
from planact.service.console.run_page import Shown
from planact.service.file_routes import attachment, download
from planact.service.viewer import Viewer
from planact.stores.store import RunRecord
from planact.views.html.report import render_report
from planact.views.html.templating import records_in
from planact.views.state.item_table import answering_task, has_table, item_table
from planact.views.state.run_view import RunView

_UNKNOWN_TEAM = {"orchestrator": "FILE.py:NAME"}
_NOTICE = "Planact-Notice"
_NOTICE_CHARACTERS = 1_000

_Suffix = Literal["csv", "xlsx"]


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

    @routes.get("/runs/{run_id}/job", **metered)
    async def job(run: Annotated[RunRecord, whole]) -> Response:
        from planact.scenario.saving.save import Setup, write_job

        async with opened() as host:
            stored = await StoredRun.load(host.engine.store, run.id)
            files = await stored.read_files(host.engine.store, given=True)
        setup = console.local.setup_of_job(stored.job) if console.local else Setup(team=_UNKNOWN_TEAM)
        setup = replace(setup, orchestrator=await console.orchestrator_of(run))
        with tempfile.TemporaryDirectory() as folder:
            saved = await write_job(stored, files, Path(folder, f"job-{_file_name(run.id)}.yaml"), setup, test=True)
            response = attachment(await asyncio.to_thread(_zipped, Path(folder)), f"{saved.path.stem}.zip")
        notes = [*saved.notes, *([f"Its test does not pass yet: {saved.test_problem}"] if saved.test_problem else [])]
        response.headers[_NOTICE] = quote(clip(" ".join(notes), _NOTICE_CHARACTERS).encode(errors="replace"))
        return response

    @routes.get("/runs/{run_id}/table.{suffix}", **metered)
    async def table(run: Annotated[RunRecord, whole], suffix: _Suffix, shown: Annotated[Shown, Query()]) -> Response:
        def saved(view: RunView) -> Response:
            if not (work := view.known(shown.open)) or not has_table(work):
                raise NotFoundError("This run has no such table.")
            found = item_table(view, work, find=shown.find, status=shown.status, sort=shown.sort)
            return _table_file(found.typed, f"{work.title}.{suffix}")

        return await (await console.followed.get(run)).read(saved)

    @routes.get("/runs/{run_id}/answer.{suffix}", **metered)
    async def answer(
        run: Annotated[RunRecord, Depends(console.access.run)],
        who: Annotated[Viewer, Depends(console.access.viewer)],
        suffix: _Suffix,
    ) -> Response:
        def saved(view: RunView) -> Response:
            if who.sees_all:
                work = answering_task(view)
                found = item_table(view, work).typed if work else view.result.table()
            elif view.stored.record.status in FINAL_STATUSES and (rows := records_in(who.answer(view.result))):
                found = Table.from_json(rows)  # The columns of a fan-out's items are no part of what they are shown.
            else:
                raise NotFoundError("The run's answer is no table.")
            return _table_file(found, f"{run.id}.{suffix}")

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

    with tempfile.TemporaryDirectory() as folder:
        capture(stored, team, Path(folder, f"{_file_name(stored.record.id)}.yaml"), files, config)
        return _zipped(Path(folder))


def _table_file(table: Table, name: str) -> Response:
    try:
        return attachment(table.encoded(Path(name).suffix), name)
    except ValueError as error:
        raise ConfigError(f"The table cannot be saved: {error}.") from None


def _zipped(folder: Path) -> bytes:
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for path in sorted(folder.rglob("*")):
            archive.write(path, path.relative_to(folder))
    return packed.getvalue()


def _file_name(run_id: str) -> str:
    return re.sub(r"\W", "-", run_id)
