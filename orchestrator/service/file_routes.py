"""The routes that list and download a run's files."""

from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Depends, Response

from planact.api.orchestrator import Orchestrator, runtime_of
from planact.core.data.files import UNKNOWN_TYPE, File
from planact.core.errors import NotFoundError
from planact.engine.run.stored_run import StoredRun
from planact.service import bodies
from planact.service.access import Access
from planact.service.responses import READ
from planact.service.viewer import Viewer
from planact.stores.store import RunRecord


def add_file_routes(routes: APIRouter, orchestrator: Orchestrator, access: Access) -> None:
    async def files(
        run: Annotated[RunRecord, Depends(access.run)], who: Annotated[Viewer, Depends(access.viewer)]
    ) -> dict[str, File]:
        async with runtime_of(orchestrator).open() as host:
            stored = await StoredRun.load(host.engine.store, run.id)
        return await stored.derive(lambda stored: who.files(stored.files, stored))

    @routes.get("/runs/{run_id}/files", responses=READ)
    async def list_files(known: Annotated[dict[str, File], Depends(files)]) -> list[bodies.FileInfo]:
        """The files that the run was given, and those that it has made."""
        return [bodies.FileInfo(**file.reference) for file in known.values()]

    @routes.get(
        "/runs/{run_id}/files/{name}", response_class=Response, responses={200: {"content": {"*/*": {}}}} | READ
    )
    async def download_file(
        name: str, run: Annotated[RunRecord, Depends(access.run)], known: Annotated[dict[str, File], Depends(files)]
    ) -> Response:
        """One file's bytes, as an attachment."""
        if name not in known:
            raise NotFoundError("The run has no file of this name.")
        async with runtime_of(orchestrator).open() as host:
            return download(await host.engine.store.read_file(run.number, known[name]))


def download(file: File) -> Response:
    is_inert = file.is_pdf or file.media_type.startswith("image/")
    return attachment(file.data, file.name, file.media_type if is_inert else UNKNOWN_TYPE)


def attachment(content: bytes, name: str, media_type: str = UNKNOWN_TYPE) -> Response:
    """A file comes from a user, a model or a tool. Whatever it holds, no page or script tag can run it."""
    headers = {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}",
        "Content-Security-Policy": "sandbox; default-src 'none'",
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "private, no-cache",
    }
    return Response(content, headers=headers, media_type=media_type)
