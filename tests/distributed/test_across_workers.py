"""What holds in one process holds across three workers."""

import asyncio

import pytest
from pydantic import BaseModel, model_validator

from planact import Budget, ConflictError, Orchestrator, OverloadedError, Redact, Role, ToolContext, tool
from planact.api.orchestrator import runtime_of
from planact.core.journal.keys import DRIVER
from planact.core.llm.faults import Fault, ModelError
from planact.stores.claims import Ref
from planact.testing import FunctionModel, ScriptedModel, accept, call, revise
from support.fleet import Cluster
from support.jobs import direct, plan, requests_of, statuses, work, worker
from support.services import execute
from support.waiting import until


class Report(BaseModel):
    total: int


@tool(effect="read")
def double(number: int) -> int:
    """Double.

    Args:
        number: What.
    """
    return number * 2


def fan(width, **fields):
    return plan(*(work(f"t{number}", **fields) for number in range(width)))


async def test_a_run_is_planned_fanned_out_revised_and_typed_as_in_one_process(db):
    first = plan(direct("each", "double", for_each="inputs.numbers", number="${item}"), work("sum", "each"))
    script = {
        "plan": first,
        "sum": "6",
        "check": "12",
        "review@1": revise("Wrong.", work("check", "sum"), evidence=["sum"]),
        "review@2": accept({"total": 12}),
    }
    job = {"inputs": {"numbers": [1, 2, 3]}, "output": Report}
    here, there = ScriptedModel(script), ScriptedModel(script)
    alone = await Orchestrator(here, [worker(double)]).run("Add.", **job)
    cluster = Cluster(db)
    try:
        async with cluster.of(lambda _: {"model": there, "roles": [worker(double)]}) as client:
            shared = await client.run("Add.", run_id=alone.run_id, **job)
            assert await client.run("Add.", run_id=alone.run_id, **job) == shared
    finally:
        await cluster.stop()
    assert (shared.status, shared.output, shared.revisions) == ("succeeded", Report(total=12), 1)
    assert shared == alone
    assert {r.key: r.messages for r in there.requests} == {r.key: r.messages for r in here.requests}


async def test_every_reader_and_listener_gets_each_step_once(cluster):
    heard, model = [], FunctionModel(lambda _: "Done.")
    async with cluster.of(lambda _: {"model": model, "roles": [worker()], "listeners": [heard.append]}) as client:
        async with client.start("Go.", plan=fan(8), reflect=False) as run:
            live = [event async for event in run]
        stored = [event async for event in client.watch(run.run_id)]
    assert [event.seq for event in live] == [event.seq for event in stored] == sorted({e.seq for e in stored})
    assert sum(event.key.endswith("/result") for event in live) == 8
    await until(lambda: len(heard) >= len(stored))
    assert sorted(event.key for event in heard) == sorted(event.key for event in stored)


async def test_listeners_get_the_steps_that_were_taken_while_no_worker_drove_the_run(cluster):
    heard, began, may_end = [], asyncio.Event(), asyncio.Event()

    async def respond(request):
        began.set()
        await may_end.wait()
        return "Done."

    def member():
        temporal = cluster.temporal(role_queues={"worker": f"{cluster.temporal().queue}-own"})
        return cluster.member(model=FunctionModel(respond), roles=[worker()], listeners=heard.append, temporal=temporal)

    async with member() as client:
        cluster.add_worker(member(), f"{cluster.temporal().queue}-own")
        driver = cluster.add_worker(member())
        run_id = await client.submit("Go.", plan=fan(1), reflect=False)
        await began.wait()
        driver.cancel()
        await asyncio.wait([driver])
        may_end.set()
        await until(lambda: execute(cluster.db, "SELECT 1 FROM planact.steps WHERE key LIKE '%/result'"))
        cluster.add_worker(member())
        stored = [event.key async for event in client.watch(run_id)]
    await until(lambda: stored[-1] in [event.key for event in heard])
    assert {event.key for event in heard} == set(stored)
    assert [event.kind for event in heard].count("model") == 1


async def test_a_budget_is_a_ceiling_over_all_workers_and_can_be_raised(cluster):
    busy = set()

    def setup(name):
        async def respond(request):
            calls.append(request.key)
            busy.add(name)
            await asyncio.sleep(0.3)
            return "Done."

        return {"model": FunctionModel(respond), "roles": [worker()], "concurrency": 4}

    calls = []
    async with cluster.of(setup) as client:
        short = await client.run("Go.", plan=fan(12), reflect=False, budget=Budget(model_calls=7))
        assert (short.status, len(calls), short.usage.model_calls) == ("over_budget", 7, 7)
        assert "7 model calls" in short.reason
        whole = await client.resume(short.run_id, Budget(model_calls=12))
    assert (whole.status, len(calls), len(set(calls))) == ("succeeded", 12, 12)
    assert len(busy) > 1


async def test_a_run_that_is_over_budget_still_gets_its_partial_answer(cluster):
    model = ScriptedModel({"a": "One.", "b": "Two.", "closing": accept("Half way.")})
    async with cluster.of(lambda _: {"model": model, "roles": [worker()]}, 2) as client:
        result = await client.run("Go.", plan=plan(work("a"), work("b", "a")), budget=Budget(model_calls=2))
    assert (result.status, result.output, len(model.requests)) == ("over_budget", "Half way.", 2)


async def test_work_cut_short_by_a_shutdown_goes_on_elsewhere(cluster):
    async def respond(request):
        await asyncio.sleep(3600 if len(model.requests) == 1 else 0)
        return "Done."

    model = FunctionModel(respond)
    async with cluster.of(lambda _: {"model": model, "roles": [worker()]}, 1) as client:
        running = asyncio.create_task(client.run("Go.", plan=fan(1), reflect=False))
        await until(lambda: model.requests)
        await cluster.stop()
        cluster.add_worker(cluster.member(model=model, roles=[worker()]))
        result = await running
    assert (result.status, result.usage.model_calls) == ("succeeded", 2)


async def test_a_task_that_waits_on_the_budget_gives_its_place_up(cluster):
    """Or else waiters could fill every place, and the retry that settles a dead worker's hold would never start."""
    asked = []

    async def respond(request):
        asked.append(request.task)
        await asyncio.sleep(3600 if len(asked) == 1 else 0)
        return "Done."

    def member():
        temporal = cluster.temporal(heartbeat_timeout=2)
        return cluster.member(model=FunctionModel(respond), roles=[worker()], concurrency=1, temporal=temporal)

    async with member() as client:
        cluster.add_worker(member())
        cluster.add_worker(member())
        run_id = await client.submit("Go.", plan=fan(3), reflect=False, budget=Budget(tokens=6_000))
        started = set()
        async for event in client.watch(run_id):
            started |= {event.task} if event.key.endswith("/start") else set()
            if len(started) == 3:  # with two places, and the first request still unanswered
                break
        assert len(asked) == 1
        await client.cancel(run_id)


async def test_a_task_terminated_in_temporal_is_charged_and_does_not_keep_the_others_waiting(cluster):
    async def respond(request):
        await asyncio.sleep(3600 if len(model.requests) == 1 else 0)
        return "Done."

    model = FunctionModel(respond)
    async with (
        cluster.of(lambda _: {"model": model, "roles": [worker()]}, 1) as client,
        runtime_of(client).open() as host,
    ):
        run_id = await client.submit("Go.", plan=fan(2), reflect=False, budget=Budget(tokens=6_000))
        [stuck] = await until(lambda: model.requests)
        await host.link.latest(Ref(run_id, 1, 1, f"task/{stuck.task}@1")).terminate()
        result = await client.wait(run_id)
    assert (result.status, result.tasks[stuck.task].usage.model_calls) == ("interrupted", 1)
    assert sorted(statuses(result).values()) == ["pending", "succeeded"]


async def test_a_submitted_run_that_temporal_lost_before_a_worker_had_it_can_be_resubmitted(cluster):
    async with cluster.member(tools=[double]) as client, runtime_of(client).open() as host:
        run_id = await client.submit("Go.", plan=plan(direct("a", "double", number=4)), reflect=False)
        await host.link.latest(Ref(run_id, 1, 1)).terminate()
        cluster.add_worker(cluster.member(tools=[double]))
        await client.resubmit(run_id)
        assert (await asyncio.wait_for(client.wait(run_id), 30)).output == 8


async def test_a_submitted_run_that_temporal_loses_while_it_is_driven_goes_on(cluster):
    release = asyncio.Event()

    async def respond(request):
        await release.wait()
        return "Done."

    model = FunctionModel(respond)
    setup = {"model": model, "roles": [worker()]}
    async with cluster.of(lambda _: setup, 1) as client, runtime_of(client).open() as host:
        run_id = await client.submit("Go.", plan=fan(1), reflect=False)
        await until(lambda: model.requests)
        await host.link.latest(Ref(run_id, 1, 1)).terminate()
        await until(lambda: execute(cluster.db, "SELECT 1 FROM planact.steps WHERE key = 'run/open/3'"), 30)
        release.set()
        assert ((await client.wait(run_id)).output, len(model.requests)) == ("Done.", 1)


async def test_a_budget_of_time_stops_the_workers(cluster):
    stopped = []

    async def respond(request):
        try:
            await asyncio.sleep(3600)
        finally:
            stopped.append(request.task)

    async with cluster.of(lambda _: {"model": (model := FunctionModel(respond)), "roles": [worker(model=model)]}) as c:
        result = await c.run("Go.", plan=fan(2), reflect=False, budget=Budget(seconds=1.5))
    assert result.status == "over_budget"
    assert result.usage.model_calls == len(stopped)


async def test_approvals_work_while_other_tasks_run_and_after_the_run_is_put_down(cluster):
    sent, release = [], asyncio.Event()

    @tool(approval=True)
    def send(text: str) -> str:
        """Send.

        Args:
            text: What.
        """
        sent.append(text)
        return text

    @tool(effect="read")
    async def linger() -> None:
        """Wait."""
        await release.wait()

    job = plan(direct("a", "send", text="a"), direct("slow", "linger"), direct("b", "send", "slow", text="b"))
    async with cluster.of(lambda _: {"tools": [send, linger]}) as client:
        run_id = await client.submit("Go.", plan=job, reflect=False)
        async for event in client.watch(run_id):
            if event.kind == "request" and event.task == "a":
                with pytest.raises(ConflictError, match="running"):
                    await client.resume(run_id, Budget(tokens=1))
                with pytest.raises(ConflictError, match="running"):
                    await client.delete(run_id)
                await client.approve(run_id, (await client.result(run_id)).pending[0].id, {"text": "edited"})
                await until(lambda: sent)
                release.set()
        waiting = await client.wait(run_id)
        assert (waiting.status, sent) == ("waiting", ["edited"])
        await client.approve(run_id, waiting.pending[0].id)
        await client.resubmit(run_id)
        result = await client.wait(run_id)
    assert (result.status, sent) == ("succeeded", ["edited", "b"])


@pytest.mark.parametrize("through", ["a client", "the database alone"])
async def test_cancel_returns_when_the_tasks_on_every_worker_have_settled(cluster, through):
    began, ended = [], []

    @tool
    async def transfer() -> None:
        """Never ends."""
        began.append(1)
        try:
            await asyncio.sleep(3600)
        finally:
            ended.append(1)

    job = plan(*(direct(f"t{number}", "transfer") for number in range(5)))
    async with cluster.of(lambda _: {"tools": [transfer], "concurrency": 1}) as client:
        running = asyncio.create_task(client.run("Go.", plan=job, reflect=False, run_id="job"))
        await until(lambda: len(began) == 3)
        result = await (client if through == "a client" else Orchestrator(db=cluster.db)).cancel("job")
        assert len(ended) == len(began) == 3
        assert (await running).status == result.status == "cancelled"
    assert set(statuses(result).values()) == {"cancelled"}
    assert "may have taken effect" in result.reason


async def test_a_run_waits_for_workers_outlives_its_client_and_can_be_withdrawn(cluster):
    job = {"plan": plan(direct("a", "double", number=4)), "reflect": False}
    heard = []
    async with cluster.member(tools=[double], listeners=[heard.append]) as client:
        async with client.start("Go.", run_id="left", **job):
            pass
        await client.submit("Go.", run_id="withdrawn", **job)
        assert [run.status for run in await client.runs()] == ["running", "running"]
        assert (await client.cancel("withdrawn")).status == "cancelled"
    assert [event.kind for event in heard] == ["cancel", "open", "end"]
    cluster.add_worker(cluster.member(tools=[double]))
    async with cluster.member(tools=[double]) as client:
        first, second = await asyncio.gather(client.wait("left"), cluster.member(tools=[double]).resume("left"))
        assert first.output == second.output == 8
        assert statuses(await client.result("withdrawn")) == {"a": "cancelled"}


async def test_the_queue_is_bounded_over_all_clients(cluster):
    job = {"plan": plan(direct("a", "double", number=4)), "reflect": False}
    first, second = (cluster.member(tools=[double]) for _ in range(2))
    async with first.serving(active=1, queued=2), second.serving(active=1, queued=2):
        outcomes = await asyncio.gather(*(first.submit("Go.", **job) for _ in range(5)), return_exceptions=True)
        assert [type(outcome) for outcome in outcomes] == [str] * 3 + [OverloadedError] * 2
        with pytest.raises(OverloadedError, match="3 runs"):
            await second.submit("Go.", **job)
        assert await second.submit("Go.", run_id=outcomes[1], **job) == outcomes[1]  # a retry needs no place
        await second.cancel(outcomes[0])
        await second.submit("Go.", **job)


async def test_an_output_type_given_as_a_validator_holds_on_workers(cluster):
    class Positive(Report):
        @model_validator(mode="after")
        def check(self):
            assert self.total > 0
            return self

    model = ScriptedModel({"a": "One.", "review": [accept({"total": -1}), accept({"total": 1})]})
    setup = {"model": model, "roles": [worker()], "validators": [Positive.model_validate]}
    async with cluster.of(lambda _: setup, 1) as client:
        assert (await client.run("Go.", plan=plan(work("a")), output=Positive)).output == Positive(total=1)


async def test_a_roles_tasks_and_tools_go_to_its_own_queue(cluster):
    def member(name):
        @tool(effect="read")
        def locate() -> str:
            """Say where."""
            return name

        roles = [worker(), Role("heavy", "Needs a GPU.", tools=[locate])]
        temporal = cluster.temporal(role_queues={"heavy": gpu})
        return cluster.member(model=FunctionModel(lambda _: name), roles=roles, temporal=temporal)

    gpu = f"{cluster.temporal().queue}-gpu"
    cluster.add_worker(member("plain"))
    cluster.add_worker(member("gpu"), gpu)
    job = plan(work("a"), work("b", role="heavy"), direct("c", "locate"))
    result = await member("client").run("Go.", plan=job, reflect=False)
    assert result.output == {"a": "plain", "b": "gpu", "c": "gpu"}


async def test_of_two_workers_that_write_one_artifact_unseen_one_is_refused(cluster):
    both = asyncio.Barrier(2)

    @tool(effect="idempotent")
    async def note(context: ToolContext) -> int:
        """Write the note."""
        await both.wait()
        return await context.workspace.write("note", context.task)

    async with cluster.of(lambda _: {"tools": [note], "concurrency": 1}) as client:
        result = await client.run("Go.", plan=plan(direct("a", "note"), direct("b", "note")), reflect=False)
    [winner] = [name for name, status in statuses(result).items() if status == "succeeded"]
    assert result.artifacts == {"note": winner}
    assert "Conflict" in result.reason


async def test_a_fork_reuses_what_the_workers_did(cluster):
    model = ScriptedModel({"a": [call("double", number=1), "Two."], "b": "Done."})
    async with cluster.of(lambda _: {"model": model, "roles": [worker(double)]}) as client:
        source = await client.run("Go.", plan=plan(work("a"), work("b", "a")), reflect=False)
        fork = await client.fork(source.run_id, "b", instruction="Again.", model="scripted")
    assert (fork.status, fork.usage.model_calls) == ("succeeded", 1)
    assert (len(requests_of(model, "task/a")), len(requests_of(model, "task/b"))) == (2, 2)


async def test_a_redacted_result_reads_the_same_on_the_worker_that_made_it(cluster):
    @tool(effect="read")
    def log_in() -> dict[str, str]:
        """Log in."""
        return {"token": "s3cret-token"}

    @tool(effect="read")
    def measure(text: str) -> int:
        """Count.

        Args:
            text: What.
        """
        return len(text)

    job = plan(direct("a", "log_in"), direct("b", "measure", "a", text="${a.token}"))
    async with cluster.of(lambda _: {"tools": [log_in, measure], "redact": Redact(fields=["token"])}, 1) as client:
        tasks = (await client.run("Go.", plan=job, reflect=False)).tasks
    assert (tasks["a"].output, tasks["b"].status) == ({"token": "[redacted]"}, "failed")
    assert "redacted" in tasks["b"].error


async def test_an_outage_interrupts_the_run_and_temporal_sees_only_ids(cluster):
    down = True

    def respond(request):
        if down and request.task == "b":
            raise ModelError(Fault.ACCESS, "the confidential key is wrong")
        return "A confidential reply."

    async with cluster.of(lambda _: {"model": FunctionModel(respond), "roles": [worker()]}) as client:
        stopped = await client.run("A confidential goal.", plan=plan(work("a"), work("b", "a")), reflect=False)
        assert stopped.status == "interrupted"
        assert "key is wrong" in stopped.reason
        async with runtime_of(client).open() as host:
            for scope in (DRIVER, "task/a@1", "task/b@1"):
                handle = host.link.latest(Ref(stopped.run_id, 1, 1, scope))
                assert await handle.result() is None
                described = await handle.describe(include_input=True)
                assert await described.input() == [{"run_id": stopped.run_id, "number": 1, "term": 1, "scope": scope}]
        down = False
        assert (await client.resume(stopped.run_id)).status == "succeeded"


async def test_a_weak_model_gets_the_same_help_across_workers_and_in_a_fork(cluster):
    class Forecast(BaseModel):
        rain: int

    weather = tool(lambda city: len(city), name="weather", effect="read")
    plans = [call("plan", tasks=[{"id": "a", "tool": f"missing_{n}"}]) for n in range(3)]
    turns = [*plans, call("weather", city="Oslo"), "It rains on Nightjar.", {"type": "object"}, {"rain": 4}]
    model = ScriptedModel({"coordinator": turns})
    setup = {"model": model, "tools": [weather], "redact": Redact(values=["Nightjar"])}
    async with cluster.of(lambda _: setup, 2) as client:
        result = await client.run("Will it rain?", output=Forecast)
        assert (result.status, result.output) == ("succeeded", Forecast(rain=4))
        offered = [[spec.name for spec in request.tools] for request in model.requests]
        assert offered == [["weather", "plan"]] * 3 + [["weather"]] * 3 + [[]]
        model.requests.clear()
        fork = await client.fork(result.run_id, "weather_1", result=9, output=Forecast)
    assert (fork.status, fork.tasks["weather_1"].output) == ("succeeded", 9)
    assert [[spec.name for spec in request.tools] for request in model.requests] == offered[4:]
