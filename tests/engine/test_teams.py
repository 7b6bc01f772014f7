"""A team as a role of another: one graph, one journal, one budget and one set of approvals."""

import asyncio

import pytest
from pydantic import BaseModel

from planact import Budget, ConfigError, Orchestrator, Plan, PlanError, Role, Task, Team, ToolContext, tool
from planact.testing import FunctionModel, ScriptedModel, call, plan
from support.command import planact
from support.wide import each_square, squares


def maths(calls=None, *, team=None, **options):
    roles = [Role("squarer", "Squares.", tools=[squares(calls, **options)]), Role("poet", "Writes.")]
    return Team("maths", "Does sums.", roles=roles, **team or {})


def asking(name="sums", instruction="Square 3.", **fields):
    return Task(id=name, role="maths", instruction=instruction, **fields)


def by_squarer(number):
    return plan(Task(id="one", tool="square", arguments={"number": number}), answer="${one}")


async def run(script, team, *tasks, answer=None, **options):
    model = ScriptedModel(script) if isinstance(script, dict) else FunctionModel(script)
    tasks = list(tasks or [asking()])
    given = Plan(tasks=tasks, answer=answer or f"${{{tasks[-1].id}}}")
    return await Orchestrator(model, [team]).run("Go.", plan=given, **options), model.requests


async def test_a_team_plans_its_own_tasks_and_its_table_is_one_for_the_outer_plan():
    outer = [
        Task(id="some", sql="SELECT value AS n FROM inputs.numbers WHERE value > 1"),
        asking(instruction="Square each of ${some}."),
        Task(id="total", sql="SELECT sum(square) AS total FROM sums"),
    ]
    inner = [each_square("inputs.some.*.n", name="some"), Task(id="rows", sql="SELECT square FROM some")]
    model = ScriptedModel(
        {"coordinator": [plan(*outer, answer="${total.0.total}")], "sums.coordinator": [plan(*inner, answer="${rows}")]}
    )
    team = maths(team={"instructions": "Mind the signs."})
    result = await Orchestrator(model, [team], concurrency=1).run("Add up.", inputs={"numbers": [1, 2, 3]})
    assert (result.status, result.output, result.usage.model_calls) == ("succeeded", "13", 2)
    assert list(result.tasks) == ["some", "sums", "sums.some[0]", "sums.some[1]", "sums.some", "sums.rows", "total"]
    assert result.tasks["sums"].usage.model_calls == 1
    top, own = ([tool.name for tool in request.tools] + [request.messages[0].content] for request in model.requests)
    assert (top[:-1], own[:-1]) == (["plan"], ["square", "plan"])
    assert "Mind the signs." in own[-1] and "Mind the signs." not in top[-1]


async def test_an_approval_two_teams_down_surfaces_and_survives_a_restart(db):
    calls = []
    office = Team("office", "Does everything.", roles=[maths(calls, effect="write", approval=True)])
    script = {"work.coordinator": [plan(asking(), answer="${sums}")], "work.sums.coordinator": [by_squarer(3)]}
    model, given = ScriptedModel(script), Plan(tasks=[Task(id="work", role="office", instruction="Go.")])
    waiting = await Orchestrator(model, [office], db=db).run("Go.", plan=given, reflect=False)
    (request,) = waiting.pending
    assert (request.task, {task.status for task in waiting.tasks.values()}) == ("work.sums.one", {"waiting"})
    async with Orchestrator(model, [office], db=db) as orchestrator:
        with pytest.raises(ConfigError, match="do not fit"):
            await orchestrator.approve(waiting.run_id, request.id, {"number": "many"})
        await orchestrator.approve(waiting.run_id, request.id, {"number": 4})
        done = await orchestrator.resume(waiting.run_id)
    assert (done.output, calls, len(model.requests)) == ({"square": 16, "odd": False}, [4], 2)


async def test_a_team_for_each_item_sees_its_own_item_and_their_calls_are_one_batch():
    calls, numbers = [], list(range(7000, 7030))
    model = ScriptedModel({"sums.coordinator": [by_squarer("${inputs.item}")]})
    given = Plan(tasks=[asking(instruction="Square it.", for_each="inputs.numbers")], answer="${sums.*.square}")
    async with Orchestrator(model, [maths(calls, effect="write", approval=True)]) as orchestrator:
        waiting = await orchestrator.run("Go.", plan=given, inputs={"numbers": numbers})
        (batch,) = {request.batch for request in waiting.pending}
        await orchestrator.approve(waiting.run_id, batch)
        done = await orchestrator.resume(waiting.run_id)
    assert (done.output, sorted(calls)) == ([number**2 for number in numbers], numbers)
    assert {sum(str(n) in request.messages[1].content for n in numbers) for request in model.requests} == {1}


async def test_teams_share_the_budget_and_their_cost_is_forecast():
    task = asking(for_each="inputs.numbers")
    options = {"inputs": {"numbers": list(range(300))}, "budget": Budget(model_calls=200)}
    result, requests = await run({"sums.coordinator": [call("square", number=2), "Four."]}, maths(), task, **options)
    assert (result.status, "Forecast for sums" in result.reason, len(requests) < 100) == ("over_budget", True, True)


async def test_teams_that_all_fail_stop_the_fan_out_early():
    task, inputs = asking(for_each="inputs.numbers"), {"numbers": list(range(60))}
    result, requests = await run(lambda _: "FAILED: no key", maths(), task, inputs=inputs, reflect=False)
    assert (len(requests) <= 24, result.tasks["sums[50]"].error[:9]) == (True, "Not tried")


async def test_a_second_attempt_by_a_team_does_not_repeat_its_write():
    calls = []
    write = plan(Task(id="one", tool="square", arguments={"number": 3}))
    script = {
        "sums.coordinator": [write, "FAILED: lost the thread"],
        "repair:sums": {"action": "retry", "lesson": "Keep calm."},
        "sums~2.coordinator": [plan(Task(id="other", tool="square", arguments={"number": 3}), answer="${other}")],
    }
    result, requests = await run(script, maths(calls, effect="write"))
    assert (result.status, result.output["square"], calls) == ("succeeded", 9, [3])
    assert "Keep calm." in requests[-1].messages[1].content


async def test_a_team_that_falls_short_makes_the_run_partial():
    result, _ = await run({"sums.coordinator": ["Nine.\nPARTIAL: it is not checked"]}, maths(), reflect=False)
    assert (result.status, "Nine." in result.output, "not checked" in result.reason) == ("partial", True, True)


async def test_its_answer_has_its_type_and_passes_its_validators_on_its_own_model():
    class Sum(BaseModel):
        total: int

    own = ScriptedModel({"sums.coordinator": [call("square", number=3), {"total": 8}, {"total": 9}]})
    checked = {"output": Sum, "model": own, "validators": [lambda out, calls: out.total == calls[0].result["square"]]}
    result, requests = await run({}, maths(team=checked))
    assert (result.output, requests) == (Sum(total=9), [])


async def test_artifacts_pass_in_and_out_and_tools_see_only_the_runs_inputs():
    @tool
    async def pass_on(source: str, target: str, context: ToolContext) -> list:
        """Copy an artifact."""
        await context.workspace.write(target, context.workspace.read(source))
        return list(context.inputs)

    def step(source, target, **fields):
        return Task(id=target, tool="pass_on", arguments={"source": source, "target": target}, **fields)

    model = ScriptedModel(
        {"sums.coordinator": [plan(step("a", "b"), step("output:b", "d", after=["b"]), answer="${b}")]}
    )
    tasks = [step("input:word", "a"), asking(after=["a"]), step("b", "c", after=["sums"])]
    orchestrator = Orchestrator(model, [Team("maths", "Copies.", tools=[pass_on])], tools=[pass_on])
    result = await orchestrator.run("Go.", plan=Plan(tasks=tasks, answer="${sums}"), inputs={"word": "hi"})
    assert (result.output, result.artifacts) == (["word"], {"a": "hi", "b": "hi", "c": "hi", "d": ["word"]})


async def test_a_fork_keeps_a_finished_team_or_replaces_its_result_and_a_teams_text_is_not_the_answer(db):
    calls, events = [], []
    script = {"sums.coordinator": [call("square", number=3), "Nine."], "say": "Said."}
    model, tasks = ScriptedModel(script), [asking(), Task(id="say", instruction="Say ${sums}.")]
    async with Orchestrator(model, [maths(calls)], db=db) as orchestrator:
        async with orchestrator.start("Go.", plan=Plan(tasks=tasks, answer="${say}"), run_id="r") as live:
            events += [event async for event in live]
        kept = await orchestrator.fork("r", "say", instruction="Shout ${sums}.")
        replaced = await orchestrator.fork("r", "sums", result="Ten.")
        with pytest.raises(ConfigError, match="fork from 'sums'"):
            await orchestrator.fork("r", "sums.square_1")
    assert (kept.status, kept.tasks["sums.square_1"].output["square"], calls) == ("succeeded", 9, [3])
    assert (replaced.tasks["sums"].output, len(model.requests)) == ("Ten.", 5)
    assert "Nine." not in "".join(event.text for event in events if event.task is None)


def test_the_views_show_a_teams_work_under_its_task(tmp_path):
    script = {"sums.coordinator": [by_squarer(3)]}
    orchestrator = Orchestrator(ScriptedModel(script), [maths()], db=tmp_path / "runs.db")
    orchestrator.run_sync("Go.", plan=Plan(tasks=[asking()], answer="${sums}"), run_id="r")
    page = asyncio.run(orchestrator.report("r"))
    assert "sums.one" in page and "round 1 of sums" in page
    shown = planact("show", "r", "--db", tmp_path / "runs.db").stdout
    assert shown.index("\nsums ") < shown.index("· round 1 of sums") < shown.index("· sums.one")


async def test_a_run_whose_team_has_become_a_role_stops_resumably(db):
    model, given = ScriptedModel({"sums.coordinator": [by_squarer(3)]}), Plan(tasks=[asking()], answer="${sums}")
    await Orchestrator(model, [maths()], db=db).run("Go.", plan=given, run_id="r", budget=Budget(model_calls=0))
    stopped = await Orchestrator(model, [Role("maths", "Sums.")], db=db).resume("r", Budget())
    assert (stopped.status, "team 'maths'" in stopped.reason) == ("interrupted", True)
    assert (await Orchestrator(model, [maths()], db=db).resume("r")).status == "succeeded"


async def test_mistakes_are_named():
    team = maths()
    with pytest.raises(PlanError, match="a team's task takes no `writes`"):
        await run({}, team, asking(writes=["x"]))
    with pytest.raises(ConfigError, match="nobody"):
        Team("empty", "Nothing.")
    with pytest.raises(ConfigError, match="5 deep"):
        for _ in range(5):
            team = Team("more", "More.", roles=[team])


async def test_a_team_needs_no_model_but_the_coordinators_and_a_budget_in_dollars_needs_its_price():
    team = Team("maths", "Does sums.", tools=[squares(None)])
    job = {"plan": Plan(tasks=[asking()]), "reflect": False}
    unpriced = ScriptedModel({"sums.coordinator": [by_squarer(3)]}, name="unpriced")
    orchestrator = Orchestrator(ScriptedModel({}, price=(1, 1)), [team], coordinator_model=unpriced)
    with pytest.raises(ConfigError, match="none is known for unpriced"):
        await orchestrator.run("Go.", budget=Budget(usd=1), **job)
    assert (await Orchestrator(roles=[team], coordinator_model=unpriced).run("Go.", **job)).status == "succeeded"
