"""Scenarios that script a user's messages, and captured runs that had messages or teams."""

import asyncio

import pytest

from planact import Orchestrator, Plan, Task, Team
from planact.api.orchestrator import runtime_of
from planact.engine.run.stored_run import StoredRun
from planact.scenario.file.load import load
from planact.scenario.replay.capture import capture
from planact.scenario.run.trial import Trial, judge
from planact.testing import FunctionModel, ScriptedModel, call
from support.command import planact
from support.shop import Shop, obey
from support.waiting import until

TEAM = "from support.shop import Shop\nroles = Shop().roles\n"
SCRIPT = """
goal: Refund 50.
tools:
  refund: {description: Pay back., parameters: {cents: integer}, approval: true, stubs: {returns: ok}}
replies:
  coordinator: [{call: refund, with: {cents: 50}}, {call: refund, with: {cents: 20}}, Refunded 20.]
messages: [Only 20.]
decisions: {choice: approve}
expect:
  status: succeeded
  called: {tool: refund, with: {cents: 20}}
  not_called: {tool: refund, with: {cents: 50}}
"""


async def replays(orchestrator, run_id, folder, team=TEAM):
    async with runtime_of(orchestrator).open() as host:
        stored = await StoredRun.load(host.engine.store, run_id)
    (folder / "crew.py").write_text(team)
    capture(stored, {"roles": ["crew.py:roles"]}, folder / "run.yaml")
    verdicts = [await judge(Trial(load(folder / "run.yaml")[0], seed=seed)) for seed in range(3)]
    assert [verdict.explanation() for verdict in verdicts] == [""] * 3


async def test_a_scripted_message_comes_before_a_decision(tmp_path):
    (tmp_path / "s.yaml").write_text(SCRIPT)
    assert (await judge(Trial(load(tmp_path / "s.yaml")[0]))).explanation() == ""


async def test_a_message_to_a_waiting_run_is_sent_by_the_command_and_replays(tmp_path):
    shop = Shop(db=tmp_path / "runs.db")
    async with shop.orchestrator as o:
        await o.run("refund 50", run_id="r")
        await asyncio.to_thread(planact, "send", "r", "No, refund 20", "--db", tmp_path / "runs.db")
        await o.approve("r", (await o.resume("r")).pending[0].id)
        assert ((await o.resume("r")).output, shop.paid) == ("Done: refunded 20", [20])
        await replays(o, "r", tmp_path)


async def test_a_message_during_a_call_replays(tmp_path):
    shop = Shop()
    async with shop.orchestrator as o, o.start("look 0", run_id="r") as run:
        await until(lambda: shop.looked)
        await o.send("r", "credit 5")
        shop.gate.set()
        assert (await run.result()).output == "Done: credited 5"
        await replays(o, "r", tmp_path)


@pytest.mark.parametrize("turn", [1, 2])
async def test_a_message_during_the_coordinators_turn_replays(tmp_path, turn):
    async def respond(request):
        if request.turn == turn:
            await o.send("r", "credit 5")
        return obey(request)

    async with Orchestrator(FunctionModel(respond), Shop().roles) as o:
        assert (await o.run("look 1", run_id="r")).output == "Done: credited 5"
        await replays(o, "r", tmp_path)


async def test_a_run_with_teams_and_their_approvals_replays(tmp_path):
    model = ScriptedModel({"pay.coordinator": [call("refund", cents=5), "Paid."]})
    given = Plan(tasks=[Task(id="pay", role="desk", instruction="Pay.", for_each="[1, 2]")], answer="${pay}")
    async with Orchestrator(model, [Team("desk", "Pays.", roles=Shop().roles)]) as o:
        await o.approve("r", (await o.run("Pay.", plan=given, run_id="r")).pending[0].batch)
        assert (await o.resume("r")).output == ["Paid.", "Paid."]
        await replays(o, "r", tmp_path, f"{TEAM}import planact\nroles = [planact.Team('desk', 'Pays.', roles=roles)]")


async def test_a_captured_run_keeps_the_chat_that_came_before_it(tmp_path):
    chat = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Welcome"}]
    async with Shop().orchestrator as o:
        await replays(o, (await o.run("look 7", history=chat)).run_id, tmp_path)
    assert load(tmp_path / "run.yaml")[0].spec.history == chat
