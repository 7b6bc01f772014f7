"""`save_job` and `load_job`, with writes, approvals, repairs, forks, teams and secrets."""

import asyncio
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from planact import Budget, ConfigError, File, Orchestrator, Plan, Table, Task, load_job, save_job
from planact.api.imports import load_object
from planact.testing import FunctionModel, ScriptedModel, call, plan

APP = '''
from planact import File, Orchestrator, Redact, Role, Team, ToolError, tool

paid = []

@tool(effect="read")
def price(name: str, token: str = "") -> int:
    """A price. Args: name: The product. token: The shop's key."""
    if name != "kettle":
        raise ToolError("unknown product")
    return 40

@tool(effect="read")
def size(file: File) -> int:
    """A file's size. Args: file: Which."""
    return len(file.data)

@tool(approval=True)
def refund(order: int, dollars: int) -> str:
    """Pay back. Args: order: Its number. dollars: How much."""
    paid.append((order, dollars))
    return "paid"

def shop(model=None, **options):
    roles = [Role("clerk", "Knows prices.", tools=[price])]
    roles.append(Team("desk", "Helps.", roles=[Role("junior", "Looks up.", tools=[price]), Role("senior", "Checks.")]))
    redact = Redact(fields=["token", "card"], values=["hunter2-hunter2"])
    return Orchestrator(model, roles, tools=[price, size, refund], redact=redact, **options)

orchestrator = shop("unused")
'''
TOPIC = {"type": "object", "properties": {"topic": {"enum": ["late", "lost"]}}, "required": ["topic"]}
REFUNDS = Task(
    id="refunds",
    tool="refund",
    for_each="inputs.orders",
    arguments={"order": "${item.order}", "dollars": 5},
    tolerate=1,
)


@pytest.fixture
def app(planact, write):
    return load_object(str(write("app.py", APP)))


@pytest.fixture
def save(planact):
    """Saves a run, and tests the file as CI would."""

    async def save(orchestrator, result):
        saved = await save_job(orchestrator, result.run_id, "job.yaml", defined_at="app.py:orchestrator")
        assert saved.test_problem is None
        tested = await asyncio.to_thread(planact, "test", "job.yaml")
        assert tested.exit_code == 0, tested.output
        return saved

    return save


async def test_the_plan_of_a_run_that_succeeded_succeeds_again(app):
    look = Task(id="p", tool="price", arguments={"name": "kettle"})
    shop = app.shop(ScriptedModel({"coordinator": [call("price", name="ketle"), plan(look, answer="${p} dollars")]}))
    first = await shop.run("Price.")
    again = await shop.run("Price.", plan=Plan.from_json(first.plan.to_json()), reflect=False)
    assert (first.tasks["price_1"].status, again.status, again.output) == ("failed", "succeeded", "40 dollars")


async def test_what_people_decided_holds_in_the_test_and_a_new_run_asks_again(app, save, planact, db):
    async with app.shop(ScriptedModel({"coordinator": [plan(REFUNDS, answer="${refunds}")]}), db=db) as shop:
        run = await shop.run("Refund them.", inputs={"orders": Table([{"order": n} for n in (11, 12, 13)])})
        await shop.deny(run.run_id, run.pending[0].id, "Too late.")
        await shop.approve(run.run_id, run.pending[1].id, {"order": 12, "dollars": 3})
        await shop.approve(run.run_id, run.pending[2].id)
        saved = await save(shop, await shop.resume(run.run_id))
        assert sorted(app.paid) == [(12, 3), (13, 5)]
        assert any("Every run of the job writes again" in note for note in saved.notes)

        Path("orders.csv").write_text("order\n21\n")
        run = await shop.run(**load_job("job.yaml", {"orders": "orders.csv"}))
        assert [request.arguments for request in run.pending] == [{"order": 21, "dollars": 5}]
    Path("app.py").write_text(APP)
    app.orchestrator = app.shop(ScriptedModel({}))
    assert (await asyncio.to_thread(planact, "run", "job.yaml")).exit_code == 3
    assert len(app.paid) == 2


async def test_a_write_keeps_its_place_after_the_rounds_before_it_and_is_said_to_be_unconditional(app, save):
    rounds = [call("price", name="kettle"), call("refund", order=7, dollars=40), "I paid 40 dollars back."]
    async with app.shop(ScriptedModel({"coordinator": rounds})) as shop:
        run = await shop.run("Refund order 7, a kettle.")
        await shop.approve(run.run_id, run.pending[0].id)
        saved = await save(shop, await shop.resume(run.run_id))
    assert (saved.plan.tasks[1].after, app.paid) == (["price_1"], [(7, 40)])
    assert "has '40', which the coordinator read in the result of 'price_1'" in saved.notes[0]
    assert "write ${price_1} in its place" in saved.notes[0] and "add a `when`" in saved.notes[1]


@pytest.mark.parametrize("role", ["clerk", "desk"])
async def test_a_task_that_was_repaired_or_redone_is_kept_as_it_ended(app, save, role):
    ask = Task(id="ask", role=role, instruction="Price the toaster.")
    name = "ask" if role == "clerk" else "ask.coordinator"
    second = "ask@2" if role == "clerk" else "ask~2.coordinator"
    script = {
        "coordinator": [plan(ask), plan(ask.model_copy(update={"instruction": "Price the kettle."}), answer="${ask}")],
        name: ["There is none."],
        second: [call("price", name="kettle"), "It costs 40."],
    }
    async with app.shop(ScriptedModel(script)) as shop:
        saved = await save(shop, result := await shop.run("Price it."))
    assert (result.revisions, saved.plan.tasks[0].instruction) == (1, "Price the kettle.")
    assert YAML(typ="safe").load(Path("job.yaml"))["expect"]["output"] == {"equals": "It costs 40."}


async def test_a_fork_is_saved_with_its_change(app, save):
    tasks = [Task(id="p", tool="price", arguments={"name": "kettle"}), Task(id="twice", sql="SELECT 2 * ${p} AS n")]
    async with app.shop(ScriptedModel({"coordinator": [plan(*tasks, answer="${twice}")]})) as shop:
        first = await shop.run("Price two.")
        await save(shop, await shop.fork(first.run_id, "twice", instruction="SELECT 3 * ${p} AS n"))
        assert (await shop.run(**load_job("job.yaml"))).output == [{"n": 120}]


async def test_a_file_that_a_model_named_becomes_a_parameter(app, save):
    script = {"coordinator": [plan(Task(id="n", tool="size", arguments={"file": "a.txt"}), answer="${n}")]}
    async with app.shop(ScriptedModel(script)) as shop:
        await save(shop, await shop.run("Weigh it.", files=[File(b"abc", "a.txt")]))
        assert (await shop.run(**load_job("job.yaml"))).output == 3
        assert (await shop.run(**load_job("job.yaml") | {"files": [File(b"abcde", "b.txt")]})).output == 5


async def test_no_secret_reaches_any_file_and_a_run_must_be_given_them_again(app, save, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "sk-from-the-environment")
    secrets = ("tok-123456789", "4111-1111-1111", "hunter2-hunter2", "sk-from-the-environment", "pa55word")
    tasks = [
        Task(id="p", tool="price", arguments={"name": "kettle", "token": "${inputs.token}"}),
        Task(id="n", sql="SELECT count(*) AS n FROM inputs.cards"),
    ]
    inputs = {"token": secrets[0], "url": f"postgresql://app:{secrets[4]}@db/shop"}
    files = [
        File(f"name,card\nAnn,{secrets[1]}\n".encode(), "cards.csv"),
        File(" ".join(secrets[2:4]).encode(), "a.txt"),
    ]
    async with app.shop(ScriptedModel({"coordinator": [plan(*tasks, answer={"p": "${p}", "n": "${n}"})]})) as shop:
        saved = await save(shop, await shop.run("Price and count.", inputs=inputs, files=files))
    written = b"".join(path.read_bytes() for path in Path().glob("job*/**/*") if path.is_file())
    written += b"".join(path.read_bytes() for path in Path().glob("job.*") if path.is_file())
    assert b"Ann" in written and [secret for secret in secrets if secret.encode() in written] == []
    assert sum("A secret was kept out" in note for note in saved.notes) == 4
    with pytest.raises(ConfigError, match="a secret was kept out of the input 'token'"):
        load_job("job.yaml")


async def test_what_cannot_be_saved_says_why_and_leaves_nothing_behind(app):
    async with app.shop(ScriptedModel({"coordinator": ["Hello."]})) as shop:
        greeting = await shop.run("Hi.")
        waiting = await shop.run("Refund.", plan=Plan(tasks=[REFUNDS]), inputs={"orders": [{"order": 1}]})
        done = await shop.run("Add.", plan=Plan(tasks=[Task(id="n", sql="SELECT 1")]), reflect=False)
        for run, why in ((greeting, "no plan to save"), (waiting, "finish it first"), (done, "roles, tools or guards")):
            with pytest.raises(ConfigError, match=why):
                await save_job(shop, run.run_id, "job.yaml")
    assert list(Path().glob("job*")) == []


async def test_a_plan_of_queries_needs_no_team_and_without_its_test_is_one_file(planact):
    async with Orchestrator() as orchestrator:
        total = Plan(tasks=[Task(id="n", sql="SELECT sum(value) AS n FROM inputs.numbers")])
        run = await orchestrator.run("Add.", plan=total, inputs={"numbers": [1, 2]}, reflect=False)
        await save_job(orchestrator, run.run_id, "job.yaml", test=False)
    assert [path.name for path in Path().glob("job*")] == ["job.yaml"]
    assert '"n": 12' in (await asyncio.to_thread(planact, "run", "job.yaml", "--input", "numbers=[5, 7]")).stdout


async def test_a_samples_corrections_and_instruction_are_kept_and_nobody_is_asked_again(app, save):
    label = Task(id="label", for_each="inputs.notes", instruction="Label it.", sample=2, agreement=0.5, output=TOPIC)
    async with app.shop(FunctionModel(lambda request: {"topic": "late"}, price=(1, 1)), budget=Budget(usd=1)) as shop:
        notes = [f"Order {number} has not come." for number in range(100, 108)]
        run = await shop.run("Label them.", plan=Plan(tasks=[label]), inputs={"notes": notes}, reflect=False)
        rows = [{"index": run.pending[0].arguments["rows"][0]["index"], "result": {"topic": "lost"}}]
        await shop.approve(run.run_id, run.pending[0].id, {"instruction": "Name its topic.", "rows": rows})
        saved = await save(shop, await shop.resume(run.run_id))
        assert (await shop.run(**load_job("job.yaml"))).status == "succeeded"
    (task,) = saved.plan.tasks
    assert task.instruction.startswith("Name its topic.") and 'gives {"topic":"lost"}' in task.instruction
    assert (task.sample, task.agreement, saved.notes) == (None, 0.5, [])


@pytest.mark.parametrize("key", ["$table", "$file", "$json"])
async def test_an_input_that_looks_like_a_path_stays_data(planact, key):
    Path("private.csv").write_text("name\nAnn\n")
    async with Orchestrator() as orchestrator:
        echo = Plan(tasks=[Task(id="n", sql="SELECT 1 AS n")], answer={"n": "${n}", "given": "${inputs.given}"})
        run = await orchestrator.run("Echo.", plan=echo, inputs={"given": {key: "private.csv"}}, reflect=False)
        assert (await save_job(orchestrator, run.run_id, "job.yaml")).test_problem is None
        assert (await orchestrator.run(**load_job("job.yaml"))).output["given"] == {key: "private.csv"}
