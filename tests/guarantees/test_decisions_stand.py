"""A decision is bound to what the person saw, whatever is deployed afterwards."""

import pytest

from planact import ConflictError, Orchestrator, tool
from planact.stores.store import Store
from planact.testing import FunctionModel
from support.jobs import direct, plan

REFUND = {"plan": plan(direct("a", "refund", cents=500)), "reflect": False, "run_id": "r"}


@pytest.fixture
def paid():
    return []


@pytest.fixture
def deploy(tmp_path, paid):
    def deploy(function=lambda cents: paid.append(cents), **options):
        return Orchestrator(tools=[tool(function, name="refund", **options)], db=tmp_path / "runs.db")

    return deploy


@pytest.mark.parametrize(
    ("decision", "details", "status", "expected"),
    [("deny", ["no"], "failed", []), ("approve", [{"cents": 5}], "succeeded", [5]), (None, [], "waiting", [])],
)
async def test_removing_approval_from_a_tool_undoes_no_decision(deploy, paid, decision, details, status, expected):
    waiting = await deploy(approval=True).run("Go.", **REFUND)
    if decision:
        await getattr(deploy(approval=True), decision)("r", waiting.pending[0].id, *details)
    assert ((await deploy().resume("r")).status, paid) == (status, expected)


async def test_a_fork_asks_again_about_a_call_that_was_denied(deploy, paid):
    waiting = await deploy(approval=True).run("Go.", **REFUND)
    await deploy().deny("r", waiting.pending[0].id, "no")
    await deploy().resume("r")
    assert ((await deploy().fork("r", "a")).status, paid) == ("waiting", [])


async def test_a_changed_default_asks_again_and_closes_the_old_request(deploy, paid):
    (old,) = (await deploy(lambda cents, currency="usd": None, approval=True).run("Go.", **REFUND)).pending
    newer = deploy(lambda cents, currency="eur": paid.append(currency), approval=True)
    (new,) = (await newer.resume("r")).pending
    assert (old.arguments["currency"], new.arguments["currency"]) == ("usd", "eur")
    with pytest.raises(ConflictError):
        await newer.approve("r", old.id)
    await newer.approve("r", new.id)
    assert ((await newer.resume("r")).status, paid) == ("succeeded", ["eur"])


async def test_an_approved_plan_does_not_clear_another(tmp_path):
    made = []

    def team(name):
        model = FunctionModel(lambda request: plan(direct("a", "look" if request.turn == 1 else "wipe")))
        tools = [tool(lambda: 1, name=name, effect="read"), tool(lambda: made.append(1), name="wipe")]
        return Orchestrator(model, tools=tools, db=tmp_path / "runs.db")

    waiting = await team("look").run("Go.", review_plan=True, reflect=False, run_id="r")
    await team("look").approve("r", waiting.pending[0].id)
    (request,) = (await team("renamed").resume("r")).pending
    assert (request.kind, request.arguments["tasks"][0]["tool"], made) == ("plan", "wipe", [])


async def test_each_decision_reads_only_the_steps_that_are_new(deploy, paid, monkeypatch):
    read, steps = [], Store.steps

    async def counted(*arguments, **options):
        read.extend(found := await steps(*arguments, **options))
        return found

    refunds = plan(direct("a", "refund", for_each=list(range(40)), cents="${item}"))
    async with deploy(approval=True) as orchestrator:
        waiting = await orchestrator.run("Go.", plan=refunds, reflect=False, run_id="r")
        monkeypatch.setattr(Store, "steps", counted)
        for request in waiting.pending:
            await orchestrator.approve("r", request.id)
        assert 0 < len(read) == len({step.key for step in read})
        await orchestrator.resume("r")
    assert sorted(paid) == list(range(40))
