"""Redaction takes values out of the store. It changes no structure, and nothing that a task has decided."""

from dataclasses import replace

import pytest

from planact import Condition, Orchestrator, Redact, Task, tool
from planact.api.orchestrator import runtime_of
from planact.engine.run.journal import History
from planact.engine.run.stored_run import StoredRun
from planact.testing import ScriptedModel, accept, revise
from planact.views.state.run_view import RunView
from support.jobs import direct, plan, statuses

CLOSE = tool(lambda: "closed", name="close", approval=True)
USERS = tool(lambda: {"emails": ["anna@a.test", "bert@a.test"], "tier": "gold"}, name="users", effect="read")
GOLD = Condition(ref="who.tier", value="gold")


@pytest.fixture
def greeted():
    return []


@pytest.fixture
def team(tmp_path, greeted):
    def team(redact, model=None, **options):
        greet = tool(lambda to: greeted.append(to) or {"to": to}, name="greet", **options)
        return Orchestrator(model, tools=[USERS, greet, CLOSE], db=tmp_path / "runs.db", redact=redact or Redact())

    return team


async def approve_and_resume(orchestrator, waiting):
    for request in waiting.pending:
        await orchestrator.approve(waiting.run_id, request.id)
    return await orchestrator.resume(waiting.run_id)


@pytest.mark.parametrize(
    "redact",
    [Redact(fields=["emails", "tier", "id", "to"]), Redact(values=["emails", "gold", "greet", "item", "anna"])],
    ids=["fields", "values"],
)
async def test_finished_fan_outs_stages_and_conditions_stay_as_they_ended(team, greeted, redact):
    job = plan(
        direct("who", "users"),
        direct("greet", "greet", for_each="who.emails", when=GOLD, to="${item}"),
        direct("again", "greet", for_each="greet.*.to", to="Dear ${item}"),
        direct("never", "greet", "who", when=Condition(ref="who.tier", op="!=", value="gold"), to="nobody"),
        direct("close", "close", "again", "who", when=GOLD),
    )
    waiting = await team(redact).run("Go.", plan=job, reflect=False)
    assert statuses(await team(redact).result(waiting.run_id)) == statuses(waiting)
    result = await approve_and_resume(team(redact), waiting)
    assert (result.status, statuses(result)) == ("succeeded", statuses(waiting) | {"close": "succeeded"})
    assert len(greeted) == 4


async def test_a_live_view_follows_a_fan_out_over_a_redacted_list(team):
    job = plan(direct("who", "users"), direct("greet", "greet", for_each="who.emails", to="${item}"))
    async with team(Redact(fields=["emails"])) as orchestrator:
        await orchestrator.run("Go.", plan=job, reflect=False, run_id="r")
        async with runtime_of(orchestrator).open() as runtime:
            stored = await StoredRun.load(runtime.engine.store, "r")
    view = RunView(replace(stored, history=History()))
    for step in stored.history.steps:
        view.add([step])
    assert statuses(view.result) == dict.fromkeys(["who", "greet[0]", "greet[1]", "greet"], "succeeded")


async def test_a_revision_that_changes_only_a_secret_is_still_a_revision_after_a_resume(team, greeted, tmp_path):
    def greeting(name):
        return Task(id="greet", tool="greet", arguments={"to": "${item}"}, for_each=[name])

    model = ScriptedModel(
        {"review@1": revise("Wrong person.", greeting("bert"), evidence=["greet"]), "review": accept("Done.")}
    )
    redact = Redact(values=["anna", "bert"])
    result = await team(redact, model).run("Go.", plan=plan(greeting("anna")))
    stored = await team(redact, model).result(result.run_id)
    assert (stored.revisions, statuses(stored), greeted) == (1, statuses(result), ["anna", "bert"])
    assert not any(b"anna" in path.read_bytes() for path in tmp_path.iterdir())


@pytest.mark.parametrize("effect", ["write", "read"])
async def test_no_tool_gets_a_placeholder_where_the_models_key_occurred_in_the_data(team, greeted, effect):
    class Keyed(ScriptedModel):
        secrets = ("anna",)

    job = plan(
        direct("who", "users"),
        direct("close", "close", "who"),
        direct("greet", "greet", "close", to="${who.emails[0]}"),
    )
    waiting = await team(None, Keyed({})).run("Go.", plan=job, reflect=False)
    result = await approve_and_resume(team(None, effect=effect), waiting)
    assert (greeted, "was not stored" in result.tasks["greet"].error) == ([], True)


async def test_text_that_only_looks_like_a_placeholder_is_ordinary_data(team, greeted):
    await team(None).run("Go.", plan=plan(direct("greet", "greet", to="Mr [redacted]")), reflect=False)
    assert greeted == ["Mr [redacted]"]
