"""Kill a run's process with SIGKILL at random instants, resume it, and count what was done twice.

    python -m benchmarks.kills --kills 500

Each tool call and model call appends a line to a file outside the database. An interrupted write is settled by the
tool's reconcile function, which looks in that file.
"""

import argparse
import asyncio
import os
import random
import signal
import sqlite3
import sys
import tempfile
import time
import traceback
from collections import Counter
from contextlib import closing
from pathlib import Path

from planact import Orchestrator, Plan, Role, Task, ToolContext, tool
from planact.testing import FunctionModel, accept, call

TASKS = 12


def note(path, line):
    with path.open("a") as log:
        log.write(line + "\n")


def lines(path):
    return path.read_text().splitlines() if path.exists() else []


def job(seed):
    rng = random.Random(seed)
    after = [[f"t{m}" for m in range(n) if rng.random() < 0.25] for n in range(TASKS)]
    return Plan(tasks=[Task(id=f"t{n}", role="clerk", instruction="Pay.", after=after[n]) for n in range(TASKS)])


async def drive(folder, run_id):
    effects = folder / f"{run_id}.effects"

    def paid(context: ToolContext):
        return "paid" if context.task in lines(effects) else None

    @tool(reconcile=paid)
    def pay(context: ToolContext):
        """Pay once."""
        time.sleep(0.002)
        note(effects, context.task)
        time.sleep(0.002)
        return "paid"

    async def respond(request):
        note(folder / "requests", request.key)
        await asyncio.sleep(0.002)
        return accept("All paid.") if request.task is None else call("pay") if request.turn == 1 else "Paid."

    orchestrator = Orchestrator(FunctionModel(respond), [Role("clerk", "Pays.", tools=[pay])], db=folder / "runs.db")
    return await orchestrator.run("Pay everyone.", plan=job(run_id), run_id=run_id)


def attempt(folder, run_id, seconds):
    """Drive the run in a new process for at most this long. Whether it had to be killed."""
    if not (child := os.fork()):
        try:
            os._exit(asyncio.run(drive(folder, run_id)).status != "succeeded")
        except BaseException:
            traceback.print_exc()
            os._exit(2)
    time.sleep(seconds)
    os.kill(child, signal.SIGKILL)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, -signal.SIGKILL), f"run {run_id} did not succeed"
    return code != 0


def query(folder, sql, *parameters):
    with closing(sqlite3.connect(folder / "runs.db")) as connection:
        return [row[0] for row in connection.execute(sql, parameters)]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng, kills, runs, effects_repeated, calls_repeated = random.Random(options.seed), 0, 0, 0, 0
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        asyncio.run(drive(folder, "imports"))
        began = time.monotonic()
        asyncio.run(drive(folder, "timing"))
        span = (time.monotonic() - began) * 1.5
        while kills < options.kills:
            runs += 1
            run_id, killed = f"run{runs}", True
            while killed:
                recorded = query(folder, "SELECT key FROM steps JOIN runs ON run = number WHERE id = ?", run_id)
                (folder / "requests").unlink(missing_ok=True)
                if kills < options.kills:
                    kills += (killed := attempt(folder, run_id, rng.uniform(0, span)))
                else:
                    killed = asyncio.run(drive(folder, run_id)).status != "succeeded"
                    assert not killed, f"run {run_id} did not succeed"
                calls_repeated += len(set(recorded) & set(lines(folder / "requests")))
            made = Counter(lines(folder / f"{run_id}.effects"))
            assert len(made) == TASKS, f"run {run_id} left an effect out"
            effects_repeated += made.total() - TASKS
        lost = runs - len(query(folder, "SELECT id FROM runs WHERE status = 'succeeded' AND id LIKE 'run%'"))
        inside = len(query(folder, "SELECT key FROM steps WHERE key LIKE '%/unmade'"))
        integrity = query(folder, "PRAGMA integrity_check")
    print(
        f"{kills} kills over {runs} runs: {effects_repeated} effects repeated, {calls_repeated} recorded model calls "
        f"repeated, {lost} runs lost, database {integrity[0]}; {inside} calls were cut between intent and effect"
    )
    sys.exit(bool(effects_repeated or calls_repeated or lost or integrity != ["ok"]))


if __name__ == "__main__":
    main()
