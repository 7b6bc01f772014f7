"""Real worker processes, killed and paused."""

import asyncio
import os
import signal
from collections import Counter

import pytest

from planact import Budget
from support.jobs import plan, work
from support.services import execute
from support.waiting import until

pytestmark = pytest.mark.timeout(300)


def stages(*names, width=6):
    """Six tasks fill three workers. Each stage waits for the whole of the one before."""
    tasks, before = [], []
    for name in names:
        ids = [f"{name}-{number}" for number in range(width)]
        tasks += [work(task, *before, instruction=f"hang:{('model', 'after')[n % 2]}") for n, task in enumerate(ids)]
        before = ids
    return plan(*tasks)


def recorded(fleet, key):
    return execute(fleet.db, "SELECT 1 FROM planact.steps WHERE key = %s", [key])


async def test_a_run_outlives_a_killed_worker_a_killed_driver_and_a_paused_one_and_repeats_nothing(fleet):
    fleet.start(3)
    job, lost = stages("kill", "driver", "pause", "last"), {}

    def hit(tasks, victim, how):
        os.kill(victim, how)
        lost.update({task: victim for task, pid in tasks.items() if pid == victim})

    async with fleet.client as client:
        run_id = await client.submit("Pay.", plan=job, reflect=False, budget=Budget(model_calls=100))

        tasks = await fleet.hanging("kill", 6)
        hit(tasks, min(set(tasks.values()) - {fleet.driver()}), signal.SIGKILL)
        fleet.start()
        fleet.open("kill")

        tasks = await fleet.hanging("driver", 6)
        hit(tasks, driver := fleet.driver(), signal.SIGKILL)
        fleet.start()
        await until(lambda: fleet.driver() != driver)  # the others' tasks are still in flight
        assert (await client.result(run_id)).status == "running"
        fleet.open("driver")

        tasks = await fleet.hanging("pause", 6)
        hit(tasks, paused := fleet.driver(), signal.SIGSTOP)  # it wakes up with a run and two tasks
        fleet.open("pause")
        await until(lambda: fleet.driver() != paused and all(recorded(fleet, f"task/{t}@1/result") for t in tasks))
        os.kill(paused, signal.SIGCONT)
        await fleet.hanging("last", 6)  # so the woken worker has tried to finish its old tasks, and has new ones
        fleet.open("last")
        result = await client.wait(run_id)

    assert result.status == "succeeded", result.reason
    assert len(lost) == 6
    assert Counter(task for task, _ in fleet.entries("payments")) == {task.id: 1 for task in job.tasks}
    for task, victim in lost.items():
        assert result.tasks[task].output != f"by {victim}"  # a paused worker did get a reply, and could not commit it
    cut_short = {task.id for task in job.tasks if task.id in lost and task.instruction == "hang:model"}
    requests = Counter(key for key, _ in fleet.entries("requests"))
    assert {key for key, count in requests.items() if count > 1} - {
        f"task/{task}@1/turn/2" for task in lost
    } == set(), "only a request whose reply was never recorded may be made again"
    assert all(requests[f"task/{task}@1/turn/2"] == 2 for task in cut_short)
    assert result.usage.model_calls == requests.total()  # the lost ones are charged too


@pytest.mark.parametrize("heartbeat_timeout", [2])  # it waits out three in a row
async def test_a_call_that_a_paused_worker_may_yet_make_is_never_made_by_another(fleet, cluster):
    fleet.start()
    async with fleet.client as client:
        job = plan(work("only-1", instruction="hang:before"))
        running = asyncio.create_task(client.run("Pay.", plan=job, reflect=False))
        [victim] = (await fleet.hanging("only", 1)).values()
        os.kill(victim, signal.SIGSTOP)
        cluster.add_worker(fleet.member())
        fleet.open("only")
        result = await running
        assert (result.status, [request.kind for request in result.pending]) == ("waiting", ["unknown_outcome"])
        assert fleet.entries("payments") == []

        os.kill(victim, signal.SIGCONT)
        await until(lambda: fleet.entries("payments"))
        result = await client.resume(result.run_id)  # now the reconcile function finds it

    assert result.status == "succeeded"
    assert fleet.entries("payments") == [("only-1", victim)]


async def test_a_worker_told_to_stop_finishes_its_tasks_and_passes_its_run_on(fleet, cluster):
    fleet.start(1, "--drain", "60")
    async with fleet.client as client:
        run_id = await client.submit("Pay.", plan=stages("first", "second", width=2), reflect=False)
        [leaving] = set((await fleet.hanging("first", 2)).values())
        os.kill(leaving, signal.SIGTERM)
        cluster.add_worker(fleet.member())
        await until(lambda: fleet.driver() not in (None, leaving))
        fleet.open("first")
        fleet.open("second")
        result = await client.wait(run_id)
        await until(lambda: fleet.processes[leaving].poll() is not None)

    assert fleet.processes[leaving].returncode == 0
    assert result.status == "succeeded"
    assert [task.output == f"by {leaving}" for task in result.tasks.values()] == [True, True, False, False]
    assert result.usage.model_calls == len(fleet.entries("requests")) == 8
