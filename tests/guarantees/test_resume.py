import asyncio
import itertools
import random
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

import pytest

from planact import ConfigError, NotFoundError, Orchestrator, StoreError, ToolContext, tool
from planact.stores.sqlite import SqliteStore
from planact.testing import FunctionModel, ScriptedModel, accept, call, revise
from support.jobs import direct, plan, requests_of, said, work, worker


class World:
    """A random job with failures, repairs, a revision and approvals, and a record of all that it does outside."""

    def __init__(self, seed, db):
        rng = random.Random(seed)
        tasks = [work(f"t{n}", *(f"t{m}" for m in range(n) if rng.random() < 0.4)) for n in range(rng.randint(2, 3))]
        self.plan = plan(*tasks, direct("mail", "send", "t0", text="direct"))
        self.shaky, self.gated, self.revised = (rng.choice(tasks) for _ in range(3))
        self.db, self.effects, self.keys = db, Counter(), {}
        self.model = FunctionModel(self.respond)

    def respond(self, request):
        if request.key.startswith("plan"):
            return self.plan
        if request.key.startswith("repair"):
            return {"action": "retry", "lesson": "Try again."}
        if request.key.startswith("review/1"):
            return revise("Again.", self.revised.model_copy(update={"instruction": "Better."}), evidence=["t0"])
        if request.task is None:
            return accept("Fine.")
        if request.turn == 1:
            return [call("send", text=request.task), call("write_artifact", name=request.task, content=request.key)]
        return "FAILED: no" if request.key.startswith(f"task/{self.shaky.id}@1") else f"Did {request.key}."

    async def finish(self):
        async def send(text: str):
            self.effects[text] += 1
            return f"sent {text}"

        role = worker(tool(send, approval=lambda arguments: arguments["text"] == self.gated.id), workspace=True)
        async with Orchestrator(self.model, [role], db=self.db) as orchestrator:
            while (result := await orchestrator.run("Go.", run_id="r")).status == "waiting":
                for request in result.pending:
                    text = request.arguments["text"]
                    if request.kind == "unknown_outcome" and self.effects[text]:
                        await orchestrator.answer("r", request.id, f"sent {text}")
                    else:
                        await orchestrator.approve("r", request.id)
            return result


def recorded_keys(db):
    with closing(sqlite3.connect(db)) as connection:
        return {key for (key,) in connection.execute("SELECT key FROM steps")}


def essence(result):
    tasks = {name: (task.status, task.output) for name, task in result.tasks.items()}
    return result.status, result.output, result.plan, tasks, result.artifacts


@pytest.mark.parametrize("seed", range(3))
async def test_a_crash_after_any_append_resumes_to_the_same_result_with_nothing_repeated(seed, tmp_path, monkeypatch):
    undisturbed = World(seed, tmp_path / "whole.db")
    expected = await undisturbed.finish()
    assert (expected.status, expected.revisions, set(undisturbed.effects.values())) == ("succeeded", 1, {1})
    insert = SqliteStore._insert

    for survive in range(len(recorded_keys(undisturbed.db))):
        world, room = World(seed, tmp_path / f"{survive}.db"), iter(range(survive))

        async def dying(store, rows, room=room):
            if kept := [row for row, _ in zip(rows, room, strict=False)]:
                stored = await insert(store, kept)
            if len(kept) < len(rows):
                raise StoreError("The power failed.")
            return stored

        with monkeypatch.context() as patch:
            patch.setattr(SqliteStore, "_insert", dying)
            with suppress(StoreError):  # raised if it strikes while a decision is recorded
                assert (await world.finish()).status == "interrupted"
        before = recorded_keys(world.db)
        assert len(before) == survive
        world.model.requests.clear()
        assert essence(await world.finish()) == essence(expected)
        assert not before & {request.key for request in world.model.requests}
        assert world.effects == undisturbed.effects


def test_real_kills_repeat_no_effect_and_lose_no_run():
    command = [sys.executable, "-m", "benchmarks.kills", "--kills", "12"]
    finished = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    assert "12 kills" in finished.stdout


@pytest.mark.parametrize("seed", range(4))
async def test_a_native_cancellation_at_any_instant_leaves_the_run_resumable(seed, tmp_path):
    rng, effects = random.Random(seed), []

    async def happened(context: ToolContext):
        return "done" if context.task in effects else None

    @tool(reconcile=happened)
    async def act(context: ToolContext):
        await asyncio.sleep(0.001)
        effects.append(context.task)
        await asyncio.sleep(0.001)
        return "done"

    chain = plan(*(direct(f"t{n}", "act", *[f"t{n - 2}"] * (n > 1)) for n in range(20)))
    orchestrator = Orchestrator(tools=[act], db=tmp_path / "runs.db")
    for attempt in itertools.count(1):
        run = asyncio.create_task(orchestrator.run("Go.", plan=chain, reflect=False, run_id="r"))
        await asyncio.sleep(rng.random() * attempt / 500)
        while run.cancel():  # again and again, as an impatient server might
            await asyncio.sleep(0.0005)
        if not run.cancelled():
            break
    assert (run.result().status, sorted(effects)) == ("succeeded", sorted(task.id for task in chain.tasks))
    assert attempt > 1
    assert len(asyncio.all_tasks()) <= 3


async def test_changed_code_under_an_unfinished_task_is_named_and_the_task_can_be_restarted(tmp_path):
    sent = []
    send, gated = tool(lambda text: sent.append(text), name="send"), tool(lambda: 1, name="gated", approval=True)
    script = {
        "done": "Done.",
        "job@1": [call("send", text="hi"), call("gated")],
        "job@2": [call("send", text="hi"), "New."],
    }
    model, db = ScriptedModel(script), tmp_path / "runs.db"
    job = plan(work("done"), work("job", "done"))
    await Orchestrator(model, [worker(send, gated)], db=db).run("Go.", plan=job, reflect=False, run_id="r")

    changed = Orchestrator(model, [worker(send, instructions="Be new.")], db=db)
    stopped = await changed.resume("r")
    assert stopped.status == "interrupted"
    for part in ("'job'", "instructions was changed", "the tool gated was removed", "restart=True"):
        assert part in stopped.reason
    result = await changed.resume("r", restart=True)
    assert (result.output, result.pending, sent) == ("New.", [], ["hi"])
    assert "Side effects so far" in said(requests_of(model, "task/job@2")[0])
    assert len(requests_of(model, "task/done")) == 1


async def test_a_runs_own_validators_are_never_dropped_silently(tmp_path):
    def fresh():
        return Orchestrator(tools=[tool(lambda: 1, name="gated", approval=True)], db=tmp_path / "runs.db")

    never = [lambda output: "never"]
    first = await fresh().run("Go.", plan=plan(direct("a", "gated")), reflect=False, validators=never)
    await fresh().approve(first.run_id, first.pending[0].id)
    with pytest.raises(ConfigError, match="started with validators"):
        await fresh().resume(first.run_id)
    assert (await fresh().resume(first.run_id, validators=never)).status == "partial"
    with pytest.raises(NotFoundError):
        await fresh().resume("nobody")
