"""A run that kills its process, among others that only die with it."""

import json
import subprocess
import sys

# Each start of the service is a fork, which saves importing planact again.
SUPERVISOR = '''
import asyncio, json, os
from planact import Orchestrator, Plan, Task, tool

RUNS = ["before", "fatal", "after"]
mended = False


@tool(effect="read")
async def work(name: str):
    """Work. Args: name: The run's."""
    await asyncio.sleep(0.05 if name == "fatal" else 0.3)
    if name == "fatal" and not mended:
        os._exit(9)


async def serve():
    async with Orchestrator(tools=[work], db="runs.db").serving() as orchestrator:
        plans = {name: Plan(tasks=[Task(id="a", tool="work", arguments={"name": name})]) for name in RUNS}
        await asyncio.gather(*(orchestrator.submit("Go.", run_id=n, plan=plans[n], reflect=False) for n in RUNS))
        if mended:
            await orchestrator.resubmit("fatal")
        results = [await orchestrator.wait(name) for name in RUNS]
        print(json.dumps([starts, [result.status for result in results], results[1].reason]), flush=True)


def start():
    global starts
    starts += 1
    if not (child := os.fork()):
        asyncio.run(serve())
        os._exit(0)
    return os.waitpid(child, 0)[1] == 0


starts = 0
while not start() and starts < 10:
    pass
start()
mended = True
start()
'''


def test_only_the_run_at_fault_is_given_up_and_it_stays_so_until_it_is_resubmitted(tmp_path):
    output = subprocess.check_output([sys.executable, "-c", SUPERVISOR], cwd=tmp_path)
    (starts, statuses, reason), restarted, resubmitted = map(json.loads, output.splitlines())
    assert (starts, statuses) == (5, ["succeeded", "interrupted", "succeeded"])
    assert "each time its process died" in reason
    assert restarted == [6, statuses, reason]
    assert resubmitted[1] == ["succeeded"] * 3
