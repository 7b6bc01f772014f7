"""`python -m benchmarks.contestants.planact_million URL FOLDER KILL_AT`: label the rows of a CSV file into another.

The folder holds `rows.csv` and `labels.json`. The process kills itself as it comes to the request that is numbered
KILL_AT, or never if that is 0. Before it ends, it prints what it measured, as JSON.
"""

import asyncio
import json
import os
import signal
import sys
from itertools import count
from pathlib import Path

from benchmarks.contestants.planact_rows import labelling
from benchmarks.contestants.row_jobs import MODEL
from benchmarks.contestants.work import readings
from benchmarks.simulation import SLOTS
from planact import Limits, OpenAIModel, Orchestrator, Table


async def main(url, folder, kill_at):
    plan, requests = labelling(json.loads((folder / "labels.json").read_text())), count()

    def report():
        now = readings()
        print(json.dumps({"cpu": now["cpu"] - before["cpu"], "memory": now["memory"]}), flush=True)

    class Killed(OpenAIModel):
        async def complete(self, request):
            if kill_at and next(requests) == kill_at:
                report()
                os.kill(os.getpid(), signal.SIGKILL)
            return await super().complete(request)

    model, limits = Killed(MODEL, base_url=url, api_key="none"), Limits(fan_out=1_000_000)
    # A first, small job does the late imports, which would otherwise make an item of the smaller job look dear.
    async with Orchestrator(model) as orchestrator:
        first = await orchestrator.run(
            "Label.", plan=plan, inputs={"rows": Table.read(folder / "one.csv")}, reflect=False
        )
        first.table().encoded(".csv")
    before = readings()
    async with Orchestrator(model, db=folder / "runs.db", concurrency=SLOTS, limits=limits) as orchestrator:
        if kill_at:
            inputs = {"rows": Table.read(folder / "rows.csv")}
            result = await orchestrator.run("Label.", plan=plan, inputs=inputs, reflect=False, run_id="rows")
        else:
            result = await orchestrator.resume("rows")
        result.table().save(folder / "labelled.csv")
    report()


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])))
