"""What becomes of an answer that is not backed: it goes back once, and then it is doubted or is no success."""

import json
from pathlib import Path

import pytest

from planact import Budget, File, Orchestrator, Plan, Redact, Role, Task, ToolError, tool
from planact.roles import analyst, researcher, writer
from planact.testing import FunctionModel, ScriptedModel, accept, call, keep, plan
from support.jobs import requests_of, work

SAMPLES = Path(__file__).parents[2] / "samples"
QUERY = "SELECT sum(units) FROM sales WHERE product = 'Kettle'"


@tool(effect="read")
def balance(account: str = "main") -> dict:
    """An account's balance."""
    return {"balance": 8412.5, "iban": "DE44500105175407324931"}


@tool(approval=True)
def pay(amount: float) -> str:
    """Pay the supplier."""
    if amount > 5000:
        raise ToolError("There is not enough money.")
    return "paid"


async def ask(replies, goal="What is my balance?", *, roles=(), setup=None, **options):
    model = ScriptedModel(replies if isinstance(replies, dict) else {"coordinator": replies})
    team = Orchestrator(model, roles, tools=() if roles else [balance, pay], **setup or {})
    return await team.run(goal, **options), model


def values(result):
    return [doubt.value for doubt in result.doubts]


async def test_a_wrong_figure_goes_back_by_name_and_the_corrected_answer_has_no_doubt():
    result, model = await ask([call("balance"), "It is 8,421.50.", "It is 8,412.50."])
    assert (result.status, result.output, result.doubts) == ("succeeded", "It is 8,412.50.", [])
    assert "8,421.50" in model.requests[-1].messages[-1].content


async def test_an_answer_that_goes_back_has_its_tools_again_after_it_twice_missed_its_form():
    form = {"type": "object", "properties": {"euros": {"type": "number"}}, "required": ["euros"]}
    replies = ["A lot.", "A lot.", '{"euros": 9000}', call("balance"), "Less.", '{"euros": 8412.5}']
    result, model = await ask(replies, output=form)
    assert [bool(request.tools) for request in model.requests] == [True, True, False, True, True, True]
    assert (result.status, result.output, result.doubts) == ("succeeded", {"euros": 8412.5}, [])


@pytest.mark.parametrize(
    ("payees", "status", "doubted"),
    [
        (["cleo", "anna"], "succeeded", ["pay_1"]),
        (["anna", "cleo"], "partial", []),
        (["bert", "bert"], "succeeded", []),
    ],
)
async def test_a_write_that_failed_is_not_hidden_by_one_for_somebody_else(payees, status, doubted):
    busy = {"bert"}

    @tool
    def pay(name: str) -> str:
        """Pay someone. Args: name: Who."""
        if name == "cleo" or name in busy:
            busy.discard(name)
            raise ToolError("The bank said no.")
        return "paid"

    model = ScriptedModel({"coordinator": [*(call("pay", name=name) for name in payees), "Paid."], "review": keep()})
    result = await Orchestrator(model, tools=[pay]).run("Pay them.")
    assert (result.status, [doubt.task for doubt in result.doubts]) == (status, doubted)


async def test_a_write_that_failed_is_not_made_good_by_an_effect_that_is_only_reused():
    @tool
    def pay(name: str) -> str:
        """Pay someone. Args: name: Who."""
        if name == "cleo":
            raise ToolError("The account is closed.")
        return "paid"

    replies = iter(
        [
            call("balance"),
            call("pay", name="anna"),
            "Paid.",
            call("pay", name="cleo"),
            call("pay", name="anna"),
            "Paid.",
        ]
    )
    async with Orchestrator(FunctionModel(lambda _: next(replies)), tools=[balance, pay]) as team:
        first = await team.run("Pay them.")
        forked = await team.fork(first.run_id, "balance_1", arguments={"account": "other"})
    assert (first.status, forked.status, "The account is closed" in forked.reason) == ("succeeded", "partial", True)


async def test_an_answer_goes_back_only_once_and_its_doubt_is_stored(db):
    model = FunctionModel(lambda request: call("balance") if request.turn == 1 else "It is 8,421.50.")
    result = await Orchestrator(model, tools=[balance], db=db).run("What is my balance?")
    assert (result.status, result.usage.model_calls, values(result)) == ("succeeded", 3, ["8,421.50"])
    assert (await Orchestrator(db=db).result(result.run_id)).doubts == result.doubts


async def test_a_model_that_calls_a_tool_between_its_answers_is_not_told_the_same_again():
    result, _ = await ask([call("balance"), "It is 77.", call("balance", account="b"), "It is 77.", "Never asked."])
    assert (result.output, values(result)) == ("It is 77.", ["77"])


async def test_a_script_with_no_further_reply_stands_by_its_answer():
    result, model = await ask([call("balance"), "It is 77."])
    assert (result.status, result.usage.model_calls, len(model.requests), values(result)) == ("succeeded", 2, 2, ["77"])


@pytest.mark.parametrize("options", [{"budget": Budget(model_calls=2)}, {"reflect": False}], ids=["budget", "reflect"])
async def test_an_answer_that_cannot_go_back_stands_with_its_doubt(options):
    result, _ = await ask([call("balance"), "It is 77.", "It is 8,412.50."], **options)
    assert (result.status, result.output, values(result)) == ("succeeded", "It is 77.", ["77"])


@pytest.mark.parametrize("then", [[], ["FAILED: I cannot."], ["", "", ""]], ids=["no reply", "gives up", "empty"])
async def test_the_first_answer_stands_if_nothing_comes_of_sending_it_back(then):
    replies = [call("balance"), "It is 77.", *then]
    result = await Orchestrator(FunctionModel(lambda _: replies.pop(0)), tools=[balance]).run("What is my balance?")
    assert (result.status, result.output, values(result)) == ("succeeded", "It is 77.", ["77"])


@pytest.mark.parametrize(
    ("goal", "answer"),
    [
        ("hello", "Hello! I can check your balance or pay a supplier."),
        ("What is the capital of France?", "The capital of France is Paris."),
        ("What is 17 times 23?", "17 × 23 = 391"),
        ("How tall is Everest?", "From my own knowledge, it is 8,849 metres."),
        ("What is the balance?", "Which account do you mean?"),
        ("What can you do with my balance?", "I can look your balance up for you."),
        ("Pay the supplier when I say so.", "I will check the amount once you tell me."),
    ],
)
async def test_what_needs_no_data_takes_one_call(goal, answer):
    result = await Orchestrator(FunctionModel(lambda _: answer), tools=[balance, pay]).run(goal)
    assert (result.status, result.usage.model_calls, result.doubts) == ("succeeded", 1, [])


async def test_a_team_with_no_tools_is_left_alone():
    result = await Orchestrator(FunctionModel(lambda _: "It is 8,849 metres.")).run("How tall is Everest?")
    assert (result.status, result.usage.model_calls, result.doubts) == ("succeeded", 1, [])


@pytest.mark.parametrize(
    "answer",
    [
        "We sold 4,812 kettles.",
        "The West sold the most kettles.",
        "According to your notes, nobody knows.",
        f"```sql\n{QUERY}\n```",
        f"I ran {QUERY} and it gave a good many.",
        f'sql_query(sql="{QUERY.lower()}")',
        json.dumps({"name": "describe_table", "arguments": {"table": "sales"}}),
        json.dumps({"tasks": [{"id": "a", "role": "analyst", "instruction": "Count."}]}),
        "Sure. Let me check that.",
    ],
)
async def test_an_answer_that_rests_on_nothing_goes_back_and_is_no_success(answer):
    team = Orchestrator(FunctionModel(lambda _: answer), [analyst(SAMPLES / "sales.csv")])
    result = await team.run("Which region sold the most kettles?")
    assert (result.status, result.output, result.usage.model_calls) == ("failed", answer, 2)
    assert "rests on nothing" in result.reason and result.doubts[0].why == result.reason


async def test_a_model_that_wrote_its_query_as_text_succeeds_once_it_runs_it():
    replies = [f"```sql\n{QUERY}\n```\nThat gives 3,150.", call("sql_query", sql=QUERY), f"2,900, by `{QUERY}`."]
    result, _ = await ask(replies, "How many kettles did we sell?", roles=[analyst(SAMPLES / "sales.csv")])
    assert (result.status, result.doubts) == ("succeeded", [])


async def test_a_draft_with_made_up_figures_is_only_doubted_unless_it_is_about_the_data():
    for goal, status in (("Write a slogan.", "succeeded"), ("Write a line on my balance.", "failed")):
        result, _ = await ask(["Now 250% better!"], goal)
        assert (result.status, values(result)[-1]) == (status, "250%")


async def test_a_user_who_asks_for_a_query_gets_it_as_text():
    result, _ = await ask([QUERY, "Never asked."], "Write SQL for the units.", roles=[analyst(SAMPLES / "sales.csv")])
    assert (result.status, result.output) == ("succeeded", QUERY)


async def test_an_answer_from_documents_that_were_never_opened_is_no_success(tmp_path):
    roles = [researcher(SAMPLES / "notes", cache_dir=tmp_path)]
    result, _ = await ask(["The warehouse move was to blame."], "What do my notes say about the West?", roles=roles)
    assert result.status == "failed"


async def test_a_look_up_that_failed_may_be_reported_but_not_made_up_for():
    @tool(effect="read")
    def balance():
        """The balance."""
        raise ToolError("The bank is closed.")

    for answer, status in (("I could not get your balance: the bank is closed.", "succeeded"), ("It is 77.", "failed")):
        model = ScriptedModel({"coordinator": [call("balance"), answer], "review": keep()})
        assert (await Orchestrator(model, tools=[balance]).run("What is my balance?")).status == status


async def test_a_follow_up_rests_on_the_earlier_turn_but_cannot_add_to_it(db):
    chat = {"conversation": "chat", "setup": {"db": db}}
    await ask([call("balance"), "It is 8,412.50."], **chat)
    assert (await ask(["Your balance was 8,412.50."], "What was my balance again?", **chat))[0].status == "succeeded"
    for goal in ("And last month?", "Are you sure?"):
        assert (await ask(["It was 7,150.20."], goal, **chat))[0].status == "failed"


async def test_an_attached_text_backs_figures_and_a_picture_cannot_be_checked():
    result, _ = await ask(["It is for 1,877.20, not 77.77."], "Sum?", inputs={"bill": File(b"Due: 1877.20", "b.txt")})
    assert (result.status, values(result)) == ("succeeded", ["77.77"])
    picture = File(Path(__file__).parents[2] / "docs/images/report.png")
    result, _ = await ask(["It is for 77.77."], "Sum?", inputs={"bill": picture})
    assert (result.status, result.doubts) == ("succeeded", [])


CLERK = Role("clerk", "Keeps the books.", instructions="Be exact.", tools=[balance, pay])
TEAM = [CLERK, Role("poet", "Writes verse.")]


@pytest.mark.parametrize("task", [work("a", role="clerk"), Task(id="a", instruction="Say the balance.")])
async def test_what_another_agent_only_said_backs_nothing(task):
    result, _ = await ask({"coordinator": [plan(task), "It is 4,812."], "a": "It is 4,812."}, roles=TEAM)
    assert (result.status, values(result)) == ("partial", [None, "4,812"])


async def test_a_report_that_the_model_wrote_itself_backs_nothing(tmp_path):
    replies = [
        call("write_file", path="r.md", content="# Report\n\n" + "Revenue was 4,812. " * 9),
        "Revenue was 4,812.",
    ]
    assert values((await ask(replies, "Report.", roles=[writer(tmp_path)]))[0]) == ["4,812"]


async def test_a_specialist_whose_result_is_the_answer_is_the_one_that_it_goes_back_to():
    script = {
        "coordinator": plan(work("a", role="clerk"), answer="${a}"),
        "a": [call("balance"), "It is 8,421.", "It is 8,124."],
    }
    result, model = await ask(script, roles=TEAM)
    assert [(doubt.task, doubt.value) for doubt in result.doubts] == [("a", "8,124")]
    assert len(requests_of(model, "task/a")) == 3


async def test_the_critics_answer_is_checked_like_any_other():
    script = {"a": [call("balance"), "It is 77."], "review": [keep(), accept("It is 8,412.50.")]}
    result, _ = await ask(script, roles=TEAM, plan=Plan(tasks=[work("a", role="clerk")]))
    assert (result.output, result.doubts) == ("It is 8,412.50.", [])


BAD_PLAN = plan(Task(id="save", tool="pay", arguments={"sum": 5}))


@pytest.mark.parametrize(
    "refused",
    [
        [plan(Task(id="save", tool="no_such_tool"))],
        [call("save_file")],
        [call("pay", sum=5)],
        [BAD_PLAN, call("balance")],
    ],
    ids=["plan", "unknown tool", "invalid write", "a look-up is no write"],
)
async def test_an_answer_after_a_refusal_is_no_success(refused):
    result, _ = await ask([*refused, "I have paid it."], "Pay.")
    assert result.status in ("failed", "partial") and "never made good" in result.reason
    assert (result.output, result.effects) == ("I have paid it.", [])


async def test_a_refused_plan_is_made_good_by_doing_the_work():
    model = ScriptedModel({"coordinator": [BAD_PLAN, call("pay", amount=5), "I have paid it."]})
    result = await Orchestrator(model, tools=[tool(lambda amount: "paid", name="pay")]).run("Pay.")
    assert result.status == "succeeded"


async def decided(db, script, choice, **options):
    async with Orchestrator(ScriptedModel(script), TEAM, db=db) as team:
        result = await team.run("Pay.", **options)
        await getattr(team, choice)(result.run_id, result.pending[0].id, *["No."] * (choice == "deny"), by="ann")
        return await team.resume(result.run_id)


@pytest.mark.parametrize(("amount", "choice"), [(5, "deny"), (9000, "approve")], ids=["denied", "failed"])
async def test_a_specialist_cannot_succeed_by_claiming_a_write_that_was_not_made(db, amount, choice):
    script = {"coordinator": [plan(work("a", role="clerk")), "Paid."], "a": [call("pay", amount=amount), "Paid."]}
    result = await decided(db, script, choice)
    assert (result.status, result.effects) == ("partial", []) and "did not make its call of pay" in result.reason


async def test_an_answer_after_a_plan_that_a_person_turned_down_is_no_success(db):
    result = await decided(db, {"coordinator": [plan(work("a", role="clerk")), "Paid."]}, "deny", review_plan=True)
    assert (result.status, result.reason) == ("failed", "A person turned the last plan down. No.")


async def test_a_redacted_value_causes_no_doubt_after_a_resume(db):
    script = {
        "coordinator": [plan(work("a", role="clerk"), work("b", "a", role="clerk")), "You had about 8,400. I paid."],
        "a": [call("balance"), "About 8,400."],
        "b": [call("pay", amount=5), "Paid."],
    }

    def team():
        return Orchestrator(ScriptedModel(script), TEAM, db=db, redact=Redact(fields=["balance"]))

    waiting = await team().run("Pay.")
    await team().approve(waiting.run_id, waiting.pending[0].id)
    result = await team().resume(waiting.run_id)
    assert (result.status, result.doubts) == ("succeeded", [])

    script["coordinator"][1] = "You had 77.77. I paid."
    waiting = await team().run("Pay.")
    await team().approve(waiting.run_id, waiting.pending[0].id)
    assert values(await team().resume(waiting.run_id)) == ["77.77"]
