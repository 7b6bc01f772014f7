"""A request that keeps failing while others succeed fails its own task. An outage still interrupts the run."""

import asyncio
import json
import re

import pytest

from planact import Budget, Orchestrator, Plan, Task, tool
from planact.engine.requests import stragglers
from support.command import planact
from support.endpoint import Endpoint, Raw, completion, delta, events, failure
from support.jobs import plan, run_agent, statuses, work, worker
from support.protocols import Server, Turn

ROWS = [f"row {number}." for number in range(30)]
STOP = {"code": "misalignment_policy_violation", "message": "This request was blocked."}


@pytest.fixture(autouse=True)
def short_deadlines(monkeypatch):
    monkeypatch.setattr(stragglers, "LEAST_SECONDS", 0.3)
    monkeypatch.setattr(stragglers, "_MARGIN", 2)


def model_at(endpoint, **options):
    model = endpoint.model(**options)
    model.backoff = 0.001
    return model


def label(orchestrator, rows=ROWS, **options):
    """Each row goes to a specialist, and so has a request of its own."""
    tasks = [
        Task(id="t", role="worker", for_each="inputs.rows", instruction="Label ${item}", tolerate=3),
        Task(id="q", sql="SELECT count(value) AS n FROM t"),
    ]
    job = {"plan": Plan(tasks=tasks, answer="${q}"), "inputs": {"rows": rows}, "reflect": False, "run_id": "r"}
    return orchestrator.run("Label.", **job | options)


def is_about(request, *numbers):
    return any(f"Label row {number}." in request.text for number in numbers)


def failed_items(result):
    return [name for name, status in statuses(result).items() if status == "failed"]


async def never(request):
    await asyncio.Event().wait()


@pytest.mark.parametrize("budget", [None, Budget(tokens=500_000)])
@pytest.mark.parametrize("position", [0, 29])
@pytest.mark.parametrize(
    "bad",
    [failure(500, "Oops."), Raw("<h1>Blocked by the firewall</h1>", 403), Raw("{", drop=True), never],
    ids=["500", "403", "dropped", "silent"],
)
async def test_an_item_that_always_fails_is_named_and_the_rest_go_on(bad, position, budget):
    def answer(request):
        return (bad(request) if callable(bad) else bad) if is_about(request, position) else "fine"

    with Endpoint(answer) as endpoint:
        async with Orchestrator(model_at(endpoint), [worker()], concurrency=4) as orchestrator:
            result = await label(orchestrator, budget=budget)
    assert (result.status, result.output, failed_items(result)) == ("partial", [{"n": 29}], [f"t[{position}]"])
    assert "while others succeeded" in result.tasks[f"t[{position}]"].error
    assert result.usage.model_calls == len(endpoint.requests)


async def test_the_items_that_share_a_pack_with_a_bad_one_get_their_answers(db):
    def answer(request):
        asked = request.messages[-1]["content"]
        if "row 7." in asked:
            return never(request)
        if "row 150." in asked:
            return failure(500, "Oops.")
        ids = re.findall(r"^(\d+): ", asked, re.MULTILINE)
        return json.dumps(dict.fromkeys(ids, "fine")) if ids else "fine"

    step = Task(id="t", for_each="inputs.rows", instruction="Label it.", tolerate=2)
    job = Plan(tasks=[step, Task(id="q", sql="SELECT count(value) AS n FROM t")], answer="${q}")
    inputs = {"rows": [f"row {number}." for number in range(300)]}
    with Endpoint(answer) as endpoint:
        orchestrator = Orchestrator(model_at(endpoint), db=db, concurrency=4)
        result = await orchestrator.run("Label.", plan=job, inputs=inputs, reflect=False)
    assert (result.status, result.output, failed_items(result)) == ("partial", [{"n": 298}], ["t[7]", "t[150]"])
    assert len(endpoint.requests) < 200


@pytest.mark.parametrize("down", [failure(503, "Overloaded."), failure(403, "Forbidden."), failure(401, "Bad key.")])
async def test_an_outage_in_mid_job_fails_no_item_and_a_resume_then_finds_the_bad_one(down, tmp_path):
    outage = True

    def answer(request):
        if outage and len(endpoint.requests) > 27:
            return down
        return failure(500, "Oops.") if is_about(request, 29) else "fine"

    with Endpoint(answer) as endpoint:
        options = {"db": tmp_path / "runs.db", "concurrency": 4}
        stopped = await label(Orchestrator(model_at(endpoint), [worker()], **options))
        still = await Orchestrator(model_at(endpoint), [worker()], **options).resume("r")
        outage = False
        result = await Orchestrator(model_at(endpoint), [worker()], **options).resume("r")
    assert [(each.status, failed_items(each)) for each in (stopped, still)] == [("interrupted", [])] * 2
    assert (result.status, failed_items(result)) == ("partial", ["t[29]"])


async def test_an_outage_that_ends_as_the_retries_do_fails_nothing():
    with Endpoint([failure(503, "Overloaded.")] * 3 + ["fine"]) as endpoint:
        result = await label(Orchestrator(model_at(endpoint, retries=2), [worker()], concurrency=1), ROWS[:2])
    assert (result.status, result.output) == ("succeeded", [{"n": 2}])


async def test_a_task_by_itself_is_kept_for_a_resume_and_fails_only_then():
    with Endpoint(lambda request: failure(500, "Oops.") if "Do job" in request.text else "OK") as endpoint:
        async with Orchestrator(model_at(endpoint, retries=1), [worker()]) as orchestrator:
            first = await orchestrator.run("Go.", plan=plan(work("job")), reflect=False)
            assert (first.status, len(endpoint.requests)) == ("interrupted", 2)
            assert (await orchestrator.resume(first.run_id)).status == "failed"


async def test_a_straggler_is_asked_again_and_a_reply_that_is_merely_long_is_waited_for():
    pieces = [events(delta(content=f"{number:03} " * 60), done=False) for number in range(30)]

    def answer(request):
        if not is_about(request, 20, 21):
            return "fine"
        if not request.body.get("stream"):
            return never(request)
        return "fine" if is_about(request, 20) else Raw([*pieces, events(delta("stop"))], pause=0.05)

    with Endpoint(answer) as endpoint:
        model = model_at(endpoint, tool_protocol="native")
        result = await label(Orchestrator(model, [worker()], concurrency=4))
    assert (result.status, result.output) == ("succeeded", [{"n": 30}])
    assert sum(is_about(request, 21) for request in endpoint.requests) == 2


async def test_waiting_for_a_turn_does_not_count_towards_the_deadline():
    with Endpoint("fine", latency=0.03) as endpoint:
        result = await label(Orchestrator(model_at(endpoint, concurrency=1), [worker()], concurrency=30))
    assert (result.status, len(endpoint.requests)) == ("succeeded", 30)


@pytest.mark.parametrize(
    "stop", [failure(403, **STOP), Turn("Let me", fields={"status": "failed", "error": STOP})], ids=["403", "late"]
)
async def test_a_safety_stop_is_not_retried_worked_round_or_resumed(stop, tmp_path):
    @tool
    def export() -> str:
        """Export the customers."""
        raise AssertionError("it must not run")

    with Server("responses", [stop, "Done."]) as server, Endpoint(completion(calls=[("export", {})])) as other:
        model, setup = server.model(fallbacks=[other.model()]), {"db": tmp_path / "runs.db"}
        result, _ = await run_agent(model, export, setup=setup, run_id="r")
        resumed = await Orchestrator(model, [worker(export)], **setup).resume("r")
    assert (result.status, resumed.status, len(server.requests), other.requests) == ("interrupted",) * 2 + (1, [])
    assert "safety system" in resumed.reason
    assert "This request was blocked" in resumed.reason


def test_a_run_with_a_bad_item_replays_offline(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "team.py").write_text("from planact import Role\nroles = [Role('author', 'Writes.')]\n")
    (tmp_path / "rows.csv").write_text("text\nfirst\nsecond\npoison\n")
    with Endpoint(lambda request: failure(403, "Blocked.") if "poison" in request.text else "fine") as endpoint:
        planact("run", "Label it.", "--each", "rows.csv", "--model", "mock", "--base-url", endpoint.url, code=1)
    planact("capture", "last", "bad_item.yaml", "--roles", "team.py")
    assert "status: partial" in (tmp_path / "bad_item.yaml").read_text()
    planact("test", "bad_item.yaml")


@pytest.mark.parametrize(("where", "status"), [("task: 't[1]', ", "partial"), ("", "interrupted")])
def test_a_scenarios_fault_is_one_items_or_an_outage(tmp_path, where, status):
    (tmp_path / "faults.yaml").write_text(
        "format: 1\ngoal: Label.\nreflect: false\ninputs: {rows: [a, b, c]}\n"
        "plan: {tasks: [{id: t, for_each: inputs.rows, instruction: Label it., tolerate: 1}]}\n"
        f"faults: [{{{where}fault: 500, times: 99}}]\nexpect: {{status: {status}}}\n"
        + ("replies: {t: fine}\n" if where else "")
    )
    assert "passed" in planact("test", tmp_path / "faults.yaml").output
