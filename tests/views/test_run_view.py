"""What the views work out from a journal."""

import json
import random
from itertools import combinations

import pytest

from planact import Budget, Orchestrator, Role, Task
from planact.core.journal.clock import Clock
from planact.core.journal.steps import Kind, Step
from planact.core.llm.serialization import to_record
from planact.engine.run.journal import History
from planact.engine.run.stored_run import StoredRun
from planact.testing import FunctionModel, ScriptedModel, call
from planact.views.html.graph_layout import CARD, draw
from planact.views.html.report import render_report
from planact.views.state.diagnosis import diagnose
from planact.views.state.run_view import RunView
from planact.views.state.sources import artifacts_of, sources_of
from planact.views.state.timeline import Timeline, critical_path
from planact.views.state.transcript import request_of
from support.jobs import direct, plan, work
from support.sample_runs import FAILED, REVISED, TEAM, direct_calls, echo, load, scripted


async def test_a_revision_says_what_it_changed_and_why(db):
    first, second = RunView(await scripted(db, REVISED)).versions
    assert first.tasks["east"].task.instruction == "Do east."
    assert second.changes == {"west": "kept", "east": "changed", "sum": "run again", "check": "added"}
    assert second.edits == {"east": {"instruction": ("Do east.", "Look the East up.")}}
    assert [work.title for work in second.removed] == ["aside"]
    assert second.revised_by.reason == "The figure for the East is a guess."


async def test_the_root_cause_is_the_failed_task_and_the_call_behind_it(db):
    diagnosis = diagnose(RunView(await scripted(db, FAILED)))
    assert diagnosis.cause == "Task lost failed: I found no figures."
    assert diagnosis.evidence.data["error"] == "There is no such region."
    assert (diagnosis.repair, diagnosis.blocked) == ("The region does not exist.", 1)


async def test_the_root_cause_in_a_fan_out_is_the_item(db):
    each = direct("each", "sales", "list", for_each="list", region="${item}")
    stored = await direct_calls(db, direct("list", "echo", value=["West", "Atlantis"]), each)
    assert diagnose(RunView(stored)).cause == "Task each[1] (Atlantis) failed: There is no such region."


async def test_the_critical_path_follows_what_each_task_waited_longest_for(db):
    stored = await direct_calls(
        db,
        direct("list", "echo", value=[1, 2]),
        direct("quick", "echo"),
        direct("each", "echo", "list", for_each="list"),
        direct("last", "echo", "quick", "each"),
    )
    spans = {"list": (0, 1), "quick": (0, 4), "each[0]": (1, 5), "each[1]": (1, 2), "each": (9, 9), "last": (5, 6)}
    for step in stored.history.steps:
        start, end = spans.get(step.scope.removeprefix("task/").removesuffix("@1"), (0, 10))
        step.at = start if step.kind in (Kind.OPEN, Kind.START) else end
    run = RunView(stored)
    assert [work.title for work in critical_path(run)] == ["list", "each[0]", "last"]
    assert Timeline(run).peak == 3


@pytest.mark.parametrize("script", [REVISED, FAILED], ids=["revised", "failed"])
async def test_a_view_that_takes_steps_one_by_one_is_the_view_of_the_steps_so_far(db, script):
    def facts(run):
        units = {w.scope: (w.status, w.seconds, w.usage, {other.scope for other in w.needs}) for w in run.work}
        return units, [(version.plan, version.changes) for version in run.versions], run.tally, run.usage

    whole = await scripted(db, script)
    followed = RunView(StoredRun(whole.record, whole.job, History()))
    for length, step in enumerate(whole.history.steps, 1):
        followed.add([step])
        loaded = RunView(StoredRun(whole.record, whole.job, History(whole.history.steps[:length])))
        assert facts(followed) == facts(loaded)


def test_the_clock_stops_while_no_process_drives_the_run():
    times = [(Kind.OPEN, 100), (Kind.END, 103), (Kind.DECISION, 5_000), (Kind.OPEN, 9_000), (Kind.END, 9_002)]
    clock = Clock([Step("key", kind, {}, at) for kind, at in times])
    assert (clock.total, clock(5_000), clock(9_001)) == (5, 3, 4)


async def test_each_request_is_rebuilt_exactly_even_across_compaction(db):
    def respond(request):
        if request.role == "summariser":
            return "Notes."
        return call("echo", value=f"{request.turn} " + "word " * 150) if request.turn < 12 else "Done."

    model = FunctionModel(respond, context_window=3_000)
    role = Role("worker", "Works.", tools=[echo], max_steps=12)
    result = await Orchestrator(model, [role], db=db).run("Go.", plan=plan(work("job")), reflect=False)
    history = (await load(db, result.run_id)).history
    assert {request.role for request in model.requests} == {"worker", "summariser"}
    for request in model.requests:
        rebuilt = request_of(history, history.get(request.key))
        assert rebuilt["messages"] == [to_record(message) for message in request.messages]
        assert rebuilt.get("tools", []) == [to_record(spec) for spec in request.tools]


async def test_an_artifact_knows_the_calls_that_wrote_and_read_it(db):
    [artifact] = artifacts_of(RunView(await scripted(db, REVISED)))
    assert (artifact.name, artifact.writer) == ("west.md", "task/west@1/turn/2/tool/1")
    assert [step.scope for step in artifact.readers] == ["task/sum@1", "task/sum@2"]


@pytest.mark.parametrize(
    ("answer", "found"),
    [
        ("It made $12,345.68, or 12346.", {"$12,345.68": True, "12346": True}),
        ("Down 18.5%, or 18%, not 19%.", {"18.5%": True, "18%": True, "19%": False}),
        ("共有1,200家", {"1,200": True}),
        ("In 2 shops, on 2026-10-06 at 12:30, with v1.20 and B12.", {}),
        ("12,345.67 and 77", {"12,345.67": False, "77": False}),
    ],
)
async def test_figures_are_matched_to_tool_results_by_value(db, answer, found):
    value = {"rows": [[12345.678, -0.1849, True]], "text": "All 1200 shops", "huge": 1e300}
    sources = sources_of(RunView(await direct_calls(db, direct("a", "echo", value=value))), answer)
    assert {figure: bool(steps) for figure, steps in sources.items()} == found


async def test_a_figure_that_sql_worked_out_leads_to_its_query(db):
    stored = await direct_calls(db, direct("a", "echo", value=[40, 2]), Task(id="b", sql="SELECT sum(value) FROM a"))
    assert [step.key for step in sources_of(RunView(stored), "It is 42.")["42"]] == ["task/b@1"]


@pytest.mark.parametrize("script", [REVISED, FAILED], ids=["revised", "failed"])
async def test_a_run_cut_off_at_any_step_still_has_a_report(db, script):
    whole = await scripted(db, script)
    for length in range(0, len(whole.history.steps), 2):
        stored = StoredRun(whole.record, whole.job, History(whole.history.steps[:length]))
        run = RunView(stored)
        assert sum(work.usage.total_tokens for work in run.work) == run.result.usage.total_tokens
        assert "Why it stopped" in render_report(stored)


async def test_forks_splits_refused_plans_and_spent_budgets_have_reports(db):
    split = {
        "action": "split",
        "diagnosis": "Too much.",
        "tasks": [{"id": "half", "role": "worker", "instruction": "Go"}],
    }
    model = ScriptedModel(
        REVISED | {"aside@1": "FAILED: no", "repair:aside": split, "aside:half": "Half.", "closing": {}}
    )
    async with Orchestrator(model, TEAM, db=db) as orchestrator:
        await orchestrator.run("Go.", run_id="split")
        assert "aside:half" in await orchestrator.report("split")
        await orchestrator.fork("split", "check", result="Fine.", new_run_id="fork")
        assert "reused" in await orchestrator.report("fork")
        await orchestrator.run("Go.", run_id="poor", budget=Budget(model_calls=5))
        assert "planact resume poor" in await orchestrator.report("poor")
        asked = await orchestrator.run("Go.", run_id="asked", review_plan=True)
        assert f"planact approve asked {asked.pending[0].id}" in await orchestrator.report("asked")
        await orchestrator.cancel("asked")
        assert "The run was cancelled." in await orchestrator.report("asked")


def assert_well_drawn(tasks):
    picture = draw(tuple((task.id, tuple(task.after)) for task in tasks))
    links = sorted((before, task.id) for task in tasks for before in task.after)
    assert sorted((edge.source, edge.target) for edge in picture.edges) == links
    assert any(all(picture.centres[a][axis] < picture.centres[b][axis] for a, b in links) for axis in (0, 1))
    width, height = (7, 7) if picture.dots else CARD
    for (x1, y1), (x2, y2) in combinations(picture.centres.values(), 2):
        assert abs(x1 - x2) >= width or abs(y1 - y2) >= height
    assert all(0 < x < picture.width and 0 < y < picture.height for x, y in picture.centres.values())


def test_any_plan_is_drawn_with_all_edges_pointing_one_way_and_no_tasks_overlapping():
    rng = random.Random(7)
    for _ in range(80):
        density, count = rng.choice([0, 0.05, 0.2, 0.6]), rng.choice([1, 2, 3, 5, 8, 13, 25, 60])
        after = [[f"t{m}" for m in range(n) if rng.random() < density] for n in range(count)]
        tasks = [work(f"t{n}", *after[n]) for n in range(count)]
        assert_well_drawn(rng.sample(tasks, count))


@pytest.mark.parametrize("name", ["epigenomics", "montage"])
def test_real_workflows_are_drawn(public_data, name):
    rows = map(json.loads, (public_data / "task_graphs" / f"{name}.jsonl").read_text().splitlines())
    assert_well_drawn([work(row["id"], *row["after"]) for row in rows])


def test_a_message_to_a_waiting_run_does_not_move_its_clock():
    times = [(Kind.OPEN, 100), (Kind.END, 103), (Kind.MESSAGE, 5_000), (Kind.OPEN, 9_000), (Kind.END, 9_002)]
    assert Clock([Step("key", kind, {}, at) for kind, at in times]).total == 5
