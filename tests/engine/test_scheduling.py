import asyncio
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import networkx
import pytest

from planact import ConflictError, Orchestrator, Task, tool
from planact.testing import FunctionModel, accept, revise
from support.jobs import direct, plan, run_tools, said, statuses, work, worker


def random_tasks(rng, size):
    tasks = [work(f"t{n}", *(f"t{m}" for m in range(n) if rng.random() < 2 / n)) for n in range(size)]
    return rng.sample(tasks, size)


async def test_a_task_starts_the_moment_its_own_dependencies_end():
    log = []

    @tool(effect="read")
    async def nap(name: str, seconds: float):
        log.append(f"{name} starts")
        await asyncio.sleep(seconds)
        log.append(f"{name} ends")

    await run_tools(
        [nap],
        direct("a", "nap", name="A", seconds=0.1),
        direct("b", "nap", name="B", seconds=1.2),
        direct("c", "nap", "a", name="C", seconds=0),
        direct("join", "nap", "b", "c", name="join", seconds=0),
    )
    assert log.index("C starts") < log.index("B ends") < log.index("join starts")
    assert log.count("join starts") == 1


@pytest.mark.parametrize("seed", range(20))
async def test_on_random_graphs_all_that_can_run_is_running_and_a_failure_blocks_only_its_descendants(seed):
    rng = random.Random(seed)
    job = plan(*random_tasks(rng, rng.randint(2, 16)))
    graph, failing = job.graph(), {task.id for task in job.tasks if rng.random() < 0.15}
    started, gates, arrived = [], {name: asyncio.Event() for name in job.graph()}, asyncio.Event()

    async def respond(request):
        started.append(request.task)
        arrived.set()
        await gates[request.task].wait()
        return "FAILED: no" if request.task in failing else "Done."

    ended = set()
    async with Orchestrator(FunctionModel(respond), [worker()]).start("Go.", plan=job, reflect=False) as run:
        while due := {name for name in graph if set(graph.pred[name]) <= ended - failing} - ended:
            while not due <= set(started):  # a scheduler that works in waves would hang here
                arrived.clear()
                await arrived.wait()
            assert set(started) == due | ended
            ended.add(chosen := rng.choice(sorted(due)))
            gates[chosen].set()
        result = await run.result()
    assert sorted(started) == sorted(ended)
    assert statuses(result) == {
        name: "skipped" if name not in ended else "failed" if name in failing else "succeeded" for name in graph
    }


@pytest.mark.parametrize("seed", range(15))
async def test_on_random_graphs_a_revision_reruns_only_what_changed_whatever_the_order(seed):
    rng = random.Random(seed)
    job = plan(*random_tasks(rng, rng.randint(2, 14)))
    target, shaky = rng.choice(job.tasks), {task.id for task in job.tasks if rng.random() < 0.3}
    patch = revise("Wrong.", target.model_copy(update={"instruction": "Better."}), evidence=[target.id])

    async def respond(request):
        await asyncio.sleep(rng.random() / 200)
        if request.key.startswith("repair"):
            return {"action": "split", "tasks": [{"id": "part", "role": "worker", "instruction": "Prepare."}]}
        if request.task is None:
            return patch if request.key.startswith("review/1") else accept("Fine.")
        return "FAILED: no" if request.task in shaky and "@1/" in request.key else f"Did {request.key}."

    prompts = []
    for _ in range(2):
        model = FunctionModel(respond)
        assert (await Orchestrator(model, [worker()]).run("Go.", plan=job)).status == "succeeded"
        prompts.append({request.key: said(request) for request in model.requests})
    assert prompts[0] == prompts[1]
    review = next(n for n, request in enumerate(model.requests) if request.task is None)
    rerun = Counter(request.task for request in model.requests[review:] if request.task and ":" not in request.task)
    assert rerun == dict.fromkeys({target.id} | networkx.descendants(job.graph(), target.id), 1)


async def test_when_slots_are_short_the_longest_remaining_path_goes_first():
    order = []
    note = tool(lambda name: order.append(name), name="note", effect="read")
    heavy = Task(id="heavy", tool="note", arguments={"name": "heavy"}, estimate=2.5)
    chain = [direct(f"c{n}", "note", *[f"c{n - 1}"] * bool(n), name=f"c{n}") for n in range(3)]
    await run_tools([note], direct("leaf", "note", name="leaf"), heavy, *chain, setup={"concurrency": 1})
    assert order[:3] == ["c0", "heavy", "c1"]


async def test_a_long_chain_needs_no_deep_recursion():
    tasks = [direct("t0", "fail"), *(direct(f"t{n}", "fail", f"t{n - 1}") for n in range(1, 3000))]
    result = await run_tools([tool(lambda: 1 / 0, name="fail")], *tasks)
    assert result.tasks["t2999"].error == "Blocked: task 't0' failed."


async def test_a_known_run_id_gives_the_same_job_its_result_and_refuses_another():
    made = []
    async with Orchestrator(tools=[tool(lambda: made.append(1) or "made", name="make")]) as orchestrator:
        job = {"plan": plan(direct("a", "make")), "reflect": False, "run_id": "job-7"}
        results = await asyncio.gather(*(orchestrator.run("Go.", **job) for _ in range(3)))
        assert [*results, await orchestrator.run("Go.", **job)] == [await orchestrator.resume("job-7")] * 4
        with pytest.raises(ConflictError, match="another job"):
            await orchestrator.run("Something else.", **job)
    assert (made, results[0].output) == ([1], "made")


def test_run_sync_serves_several_threads_at_once(tmp_path):
    orchestrator = Orchestrator(tools=[tool(lambda n: n * 2, name="double")], db=tmp_path / "runs.db")

    def view(n):
        return orchestrator.run_sync("Go.", plan=plan(direct("a", "double", n=n)), reflect=False).output

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(view, range(8))) == [n * 2 for n in range(8)]
