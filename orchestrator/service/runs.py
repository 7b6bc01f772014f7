"""Finding runs and waiting for them, as every part of the service does."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import anyio
from fastapi import Request, Response

from planact.api.background.watching import until_stopped
from planact.api.orchestrator import Orchestrator, runtime_of
from planact.api.run_options import RunOptions, launch_of, run_id_from
from planact.core.data.files import File
from planact.core.data.json import JsonObject
from planact.core.errors import ConfigError, NotFoundError, ShuttingDown, StoreError
from planact.core.journal.status import FINAL_STATUSES, Status
from planact.core.offload import sized
from planact.engine.run.result import Result
from planact.engine.run.stored_run import StoredRun
from planact.service import bodies
from planact.service.request_limits import json_response
from planact.service.viewer import Viewer
from planact.stores.store import RunRecord

_HEALTH_SECONDS = 5  # other statements wait far longer for a database that is restarting


class Runs:
    def __init__(self, orchestrator: Orchestrator, options: RunOptions) -> None:
        self.orchestrator, self._host = orchestrator, runtime_of(orchestrator).open
        self.options = options
        """For every new run."""
        self._sample = launch_of(runtime_of(orchestrator).config, "Any goal.", options)
        self.ceiling = runtime_of(orchestrator).config.budget

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        """A missing model, role or price is the server's mistake, and must not wait for the first request."""
        async with self._host() as host:
            job, samples = self._sample.job, host.background.samples
            samples.append(self._sample)
            try:
                if job and job.plan is None:  # a plan may refer to inputs, which only a request has
                    await host.engine.check(job, self.ceiling, None)
                yield
            finally:
                samples.remove(self._sample)

    async def check_health(self) -> None:
        async with self._host() as host:
            if not host.background.places.admitting:
                raise ShuttingDown
            with anyio.move_on_after(_HEALTH_SECONDS):
                await host.engine.store.time()
                return
            raise StoreError(f"The database {host.engine.store.location} gave no answer in {_HEALTH_SECONDS} seconds.")

    async def visible(self, run_id: str, who: Viewer) -> RunRecord:
        async with self._host() as host:
            with suppress(ConfigError, NotFoundError):
                record = await host.background.record(run_id_from(run_id))
                if who.is_staff or record.caller == who.caller:
                    return record
        raise NotFoundError("You have no run with this id.")

    async def requests(self, who: Viewer, limit: int, before: RunRecord | None) -> bodies.RequestPage:
        async with self._host() as host:
            records = await host.engine.store.records(
                limit=limit + 1,
                before=before.number if before else None,
                asking=True,
                caller=None if who.is_staff else who.caller,
            )
        found: list[bodies.ListedRequest] = []
        for record in records[:limit]:
            with suppress(NotFoundError):  # deleted meanwhile
                found += [
                    bodies.ListedRequest(run_id=record.id, caller=record.caller, goal=record.goal, **who.request(entry))
                    for entry in (await self.orchestrator.result(record.id)).pending
                    if who.may_decide(entry.kind)
                ]
        return bodies.RequestPage(requests=found, next=records[limit - 1].id if len(records) > limit else None)

    async def has_ended_by(self, run: RunRecord, seq: int) -> bool:
        async with self._host() as host:
            return run.status in FINAL_STATUSES and not await host.engine.store.steps(run.number, after=seq, limit=1)

    async def accepted(
        self, run_id: str, who: Viewer, request: Request, patience: float | None, more: JsonObject | None = None
    ) -> Response:
        """202, or the result if the client waits for it and the run stops in time. Either has the fields of `more`."""
        if patience is not None and (result := await self.wait(run_id, request, patience)).status is not Status.RUNNING:
            return await self.state_of(result, who, more)
        async with self._host() as host:
            status = "running" if host.driving(run_id) else (await host.background.record(run_id)).status
        return json_response({"run_id": run_id, "status": status} | (more or {}), 202)

    async def state_of(self, result: Result, who: Viewer, more: JsonObject | None = None) -> Response:
        files = await self.files_of(result, who)
        return await sized(len(result.tasks), lambda: json_response(who.result(result, files) | (more or {})))

    async def files_of(self, result: Result, who: Viewer) -> dict[str, File]:
        if who.sees_all or not result.files:
            return result.files
        async with self._host() as host:
            stored = await StoredRun.load(host.engine.store, result.run_id)
        return await stored.derive(lambda run: who.files(result.files, run))

    async def wait(self, run_id: str, request: Request, seconds: float) -> Result:
        """How the run stands once it stops, the time is up, or the client has gone."""
        async with self._host() as host:
            with anyio.move_on_after(seconds) as scope:
                gone = asyncio.create_task(_disconnection(request))
                gone.add_done_callback(lambda _: scope.cancel())
                try:
                    if result := await until_stopped(host, run_id):
                        return result
                finally:
                    gone.cancel()
        return await self.orchestrator.result(run_id)


async def _disconnection(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
