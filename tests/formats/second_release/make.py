"""How this folder was written: `python make.py POSTGRES_URL`, with commit 8fd6bce installed and an empty database.

It is kept as the record of the method, and as a pattern for the next release's fixtures. Never run it again here.
`wrong-query.yaml` was added later, by that commit's `planact capture`, from a scripted run whose first query fails.
"""

import asyncio
import json
import multiprocessing
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import shop
from jobs import JOBS, asked, finish, summary

from planact import Memory, Orchestrator
from planact.stores import open_store
from planact.testing import ScriptedModel

# Each run has its job, and the point at which it stops. The process is killed as it asks the model for a step's key,
# or as it makes a write. With a number, the run is left waiting after that many requests have been approved.
STOPS = {
    "round": ("rounds", "plan/3/turn/3"),
    "map-step": ("map", "task/sort[2]@1/turn/1"),
    "stage": ("stage", "repair/cost[3]@1/turn/1"),
    "shared-repair": ("shared-repair", "task/say[3]@2/turn/1"),
    "batch": ("batch", 0),
    "batch-in-part": ("batch", 1),
    "team": ("team", "task/meal.buy@1/turn/2"),
    "message-sent": ("message", 0),
    "message-delivered": ("message", "plan/3/turn/3"),
    "revised": ("revision", "task/buy@2/turn/2"),
    "plan-to-review": ("plan-review", 0),
    "revision-to-review": ("plan-review", 1),
    "draft-to-keep": ("kept", "review/1/turn/1"),
    "slots": ("slots", "task/buy@1/turn/2"),
    "slots-revised": ("slots", "review/2/turn/1"),
    "text-plan-to-review": ("text-plan", 0),
    "split": ("split", "task/buy@2/turn/2"),
    "tools-loaded": ("many-tools", "plan/1/turn/2"),
    "loaded-tool-called": ("many-tools", "plan/2/turn/3"),
    "files": ("files", "plan/2/turn/2"),
    "redaction": ("redaction", "plan/2/turn/2"),
    "write-cut-short": ("guests", "invite Bo"),
    "fork": ("fork", "task/buy@2/turn/2"),
    "submitted": ("kept", "plan/2/turn/2"),
}
FINISHED = {"bought": "rounds", "repaired": "split", "source": "source"}
KILLED = 9


class Model(ScriptedModel):
    kill_at = None

    async def complete(self, request):
        if request.key == self.kill_at:
            os._exit(KILLED)
        return await super().complete(request)


class Writes(list):
    kill_at = None

    def append(self, write):
        if write == self.kill_at:
            os._exit(KILLED)
        super().append(write)


def opened(job, db, kill_at=None):
    model, shop.writes = Model(job.replies), Writes()
    model.kill_at = shop.writes.kill_at = kill_at
    memory = Memory() if "caller" in job.options else None
    return model, Orchestrator(model, db=db, concurrency=1, memory=memory, **shop.SETUPS[job.setup])


async def start(db, run_id, name, stop=None):
    job = JOBS[name]
    async with opened(job, db, stop)[1] as orchestrator:
        if name == "fork":
            await orchestrator.fork("source", "buy", instruction="Buy the tea and the milk.", new_run_id=run_id)
        elif run_id == "submitted":
            async with orchestrator.serving():
                await orchestrator.wait(await orchestrator.submit(job.goal, run_id=run_id, **job.options))
        else:
            result = await orchestrator.run(job.goal, run_id=run_id, **job.options)
        if job.message:
            await orchestrator.send(run_id, job.message, by="ann")
        if isinstance(stop, int):
            for _ in range(stop):
                await orchestrator.approve(run_id, result.pending[0].id, by="dana")
                result = await orchestrator.resume(run_id)
            assert result.status == "waiting"
        else:
            result = await finish(orchestrator, run_id)
            assert result.status == "succeeded", result.reason


def start_in_process(*arguments):
    process = multiprocessing.get_context("fork").Process(target=lambda: asyncio.run(start(*arguments)))
    process.start()
    process.join()
    assert process.exitcode == (KILLED if isinstance(arguments[-1], str) else 0), arguments


def start_by_command(db):
    """The run "command" waits for an approval. Its flags are stored, with `.` in place of this folder's path."""
    team = ["--roles", "shop.py:till", "--data", "stock.csv", "--decimal", ".", "--concurrency", "2"]
    job = ["Refund the dearest.", "--plan", "refund.plan", "--no-reflect", "--run-id", "command", "--db", db]
    subprocess.run([sys.executable, "-m", "planact", "run", *job, *team], stdin=subprocess.DEVNULL)

    async def hide_folder():
        async with open_store(db) as store:
            await store.query("UPDATE runs SET job = replace(job, ?, '.')", [str(Path.cwd())])

    asyncio.run(hide_folder())


async def remember(db):
    async with Orchestrator(db=db, memory=Memory()) as orchestrator:
        await orchestrator.remember("Always keep the receipt.", pinned=True, caller="ann")
        await orchestrator.remember("Ann drinks green tea.", caller="ann")
        await orchestrator.remember("Prices are in cents.")


def fill(db):
    asyncio.run(remember(db))
    for run_id, name in FINISHED.items():
        start_in_process(db, run_id, name, None)
    for run_id, (name, stop) in STOPS.items():
        start_in_process(db, run_id, name, stop)
    start_by_command(db)


async def outcome(db, run_id, name):
    """What the release does with a stored run."""
    model, orchestrator = opened(JOBS[name], db)
    async with orchestrator:
        before = await orchestrator.result(run_id)
        result = await finish(orchestrator, run_id)
    return {
        "job": name,
        "stopped": before.status,
        "pending": [[request.kind, request.id] for request in before.pending],
        "asked": asked(model),
        "writes": sorted(shop.writes),
        "result": summary(result),
    }


def dump(url):
    command = ["pg_dump", "--schema=planact", "--no-owner", "--no-privileges", "--inserts", url]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    text = re.sub(r"(?m)^(--.*|SET .*|SELECT pg_catalog.set_config.*|\\.*|)\n", "", text)
    return "-- The runs and memories of stopped.db, as the second release left them in PostgreSQL.\n" + text


def main(url, scratch):
    fill("stopped.db")
    with closing(sqlite3.connect("stopped.db")) as connection:
        connection.execute("VACUUM")
    fill(url)
    Path("stopped.sql").write_text(dump(url), "utf-8")

    copy = shutil.copy("stopped.db", scratch)
    runs = FINISHED | {run_id: name for run_id, (name, _) in STOPS.items()}
    outcomes = {run_id: asyncio.run(outcome(copy, run_id, name)) for run_id, name in runs.items()}
    lines = [f" {json.dumps(run_id)}: {json.dumps(each)}" for run_id, each in outcomes.items()]
    Path("outcomes.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")

    db = f"{scratch}/whole.db"
    for name, job in JOBS.items():
        if name not in ("source", "fork"):
            start_in_process(db, name, name, None)
            capture = ["capture", name, f"{name}.yaml", "--db", db, "--roles", f"shop.py:{job.setup}"]
            subprocess.run([sys.executable, "-m", "planact", *capture], check=name != "many-tools")
    # That release wrote `load_tools` among the expected calls and then refused it, so a user had to take it out.
    scenario = Path("many-tools.yaml")
    scenario.write_text(scenario.read_text("utf-8").replace("    - load_tools\n", ""), "utf-8")
    subprocess.run([sys.executable, "-m", "planact", "test", scenario, "--accept-prompts"], check=True)
    subprocess.run([sys.executable, "-m", "planact", "test", "."], check=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1], folder)
