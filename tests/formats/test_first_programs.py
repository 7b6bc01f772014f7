"""Programs that script a model as the releases' manuals show. They keep working, and are never edited to pass.

They check what a program can rely on, and never the wording of planact's own prompts.
"""

import pytest
from pydantic import BaseModel

from planact import Orchestrator, Plan, Role, Task, ToolError, tool
from planact.testing import FunctionModel, ScriptedModel, accept, call, revise

PLANNING, REVIEW = ("coordinator", None, 1), ("critic", None, 1)
LOOK = Task(id="look", role="clerk", instruction="Find the price of tea.")
LOOKING = [call("price", item="tea"), "12 cents."]


class Quote(BaseModel):
    item: str
    cents: int


@tool(effect="read")
def price(item: str) -> int:
    """What an item costs. Args: item: Its name."""
    if item not in ("tea", "milk"):
        raise ToolError(f"The shop has no {item}.")
    return {"tea": 12, "milk": 7}[item]


clerk = Role("clerk", "Knows the shop.", instructions="Prices are in cents.", tools=[price])
poet = Role("poet", "Writes slogans.")
teams = pytest.mark.parametrize("team", [[clerk], [clerk, poet]], ids=["one role", "two roles"])


def asked(model):
    return [(request.role, request.task, request.turn) for request in model.requests]


def turns(task, *numbers, role="clerk"):
    return [(role, task, number) for number in numbers]


def outputs(result):
    return {name: task.output for name, task in result.tasks.items()}


FLAT = {"tasks": [{"id": "look", "role": "clerk", "instruction": "Find the price of tea."}]}
PLANS = {"Plan": Plan(tasks=[LOOK]), "tasks": FLAT}


@teams
@pytest.mark.parametrize("form", PLANS)
async def test_a_scripted_plan_runs_and_is_reviewed(form, team):
    model = ScriptedModel({"plan": PLANS[form], "look": LOOKING, "review": accept("Tea costs 12 cents.")})
    result = await Orchestrator(model, team).run("What does tea cost?")
    assert (result.status, result.output, result.revisions) == ("succeeded", "Tea costs 12 cents.", 0)
    assert (outputs(result), [task.id for task in result.plan.tasks]) == ({"look": "12 cents."}, ["look"])
    assert asked(model) == [PLANNING, *turns("look", 1, 2), REVIEW]
    calls = {role: usage.model_calls for role, usage in result.usage_by_role.items()}
    assert (result.usage.model_calls, calls) == (4, {"coordinator": 1, "clerk": 2, "critic": 1})


@teams
async def test_a_bad_plan_is_sent_back(team):
    first = {"tasks": [{"id": "look", "role": "butler", "instruction": "Look."}]}
    model = ScriptedModel({"plan": [first, FLAT], "look": LOOKING, "review": accept("12 cents.")})
    result = await Orchestrator(model, team).run("What does tea cost?")
    assert (result.status, result.output) == ("succeeded", "12 cents.")
    assert asked(model) == [PLANNING, ("coordinator", None, 2), *turns("look", 1, 2), REVIEW]


@teams
async def test_without_reflection_the_last_task_answers(team):
    model = ScriptedModel({"plan": FLAT, "look": LOOKING})
    result = await Orchestrator(model, team).run("What does tea cost?", reflect=False)
    assert (result.status, result.output, asked(model)) == ("succeeded", "12 cents.", [PLANNING, *turns("look", 1, 2)])


async def test_a_plan_of_the_callers_is_reviewed():
    model = ScriptedModel({"look": LOOKING, "review": accept("Tea costs 12 cents.")})
    result = await Orchestrator(model, [clerk]).run("What does tea cost?", plan=Plan(tasks=[LOOK]))
    assert (result.output, asked(model)) == ("Tea costs 12 cents.", [*turns("look", 1, 2), REVIEW])


async def test_the_coordinator_and_the_critic_have_models_of_their_own():
    async def review(request):
        return accept("Tea costs 12 cents.")

    worker, planner, critic = ScriptedModel({"look": LOOKING}), ScriptedModel({"plan": FLAT}), FunctionModel(review)
    result = await Orchestrator(worker, [clerk], coordinator_model=planner, critic_model=critic).run("Price tea.")
    assert (result.status, result.output) == ("succeeded", "Tea costs 12 cents.")
    assert (asked(planner), asked(worker), asked(critic)) == ([PLANNING], turns("look", 1, 2), [REVIEW])


@teams
async def test_a_failed_task_is_retried_with_a_lesson(team):
    model = ScriptedModel(
        {
            "plan": FLAT,
            "look@1": "FAILED: which tea?",
            "repair:look": {"diagnosis": "It was unsure.", "action": "retry", "lesson": "Any tea will do."},
            "look@2": LOOKING,
            "review": accept("12 cents."),
        }
    )
    result = await Orchestrator(model, team).run("What does tea cost?")
    assert (result.status, outputs(result), result.revisions) == ("succeeded", {"look": "12 cents."}, 0)
    assert asked(model) == [PLANNING, *turns("look", 1), ("critic", "look", 1), *turns("look", 1, 2), REVIEW]
    assert "Any tea will do." in str(model.requests[3].messages)


async def test_a_failed_call_is_reassigned():
    def respond(request):
        if request.role == "critic" and request.task:
            return {"diagnosis": "No such item.", "action": "reassign", "role": "clerk", "lesson": "Try tea."}
        return accept("12 cents.") if request.role == "critic" else LOOKING[request.turn - 1]

    model = FunctionModel(respond)
    chai = Plan(tasks=[Task(id="look", tool="price", arguments={"item": "chai"})])
    result = await Orchestrator(model, [clerk, poet]).run("What does chai cost?", plan=chai)
    assert (result.status, outputs(result), result.plan.tasks[0].role) == ("succeeded", {"look": "12 cents."}, "clerk")
    assert asked(model) == [("critic", "look", 1), *turns("look", 1, 2), REVIEW]


async def test_a_failed_task_is_split():
    part = {"id": "milk", "tool": "price", "arguments": {"item": "milk"}}
    model = ScriptedModel(
        {
            "plan": FLAT,
            "look@1": "FAILED: too much at once.",
            "repair:look": {"diagnosis": "Too big.", "action": "split", "tasks": [part]},
            "look@2": "12 cents.",
            "review": accept("12 cents."),
        }
    )
    result = await Orchestrator(model, [clerk]).run("What does tea cost?")
    assert (result.status, outputs(result)) == ("succeeded", {"look:milk": 7, "look": "12 cents."})
    assert result.usage.model_calls == 5


async def test_a_task_that_is_given_up_makes_the_run_partial():
    slogan = Task(id="slogan", role="poet", instruction="Write a slogan.")
    model = ScriptedModel(
        {
            "plan": Plan(tasks=[LOOK, slogan]),
            "look": LOOKING,
            "slogan": "FAILED: nothing rhymes.",
            "repair:slogan": {"diagnosis": "Hopeless.", "action": "give_up"},
            "review": accept("12 cents, and no slogan."),
        }
    )
    result = await Orchestrator(model, [clerk, poet]).run("Advertise tea.")
    assert (result.status, result.output, result.usage.model_calls) == ("partial", "12 cents, and no slogan.", 6)
    assert {name: task.status for name, task in result.tasks.items()} == {"look": "succeeded", "slogan": "failed"}


async def test_a_revision_reruns_only_what_it_changes():
    def slogan(instruction):
        return Task(id="slogan", role="poet", instruction=instruction, after=["look"])

    model = ScriptedModel(
        {
            "plan": Plan(tasks=[LOOK, slogan("Write a slogan.")]),
            "look": LOOKING,
            "slogan@1": "Drink tea.",
            "review@1": revise("The price is missing.", slogan("Write a slogan with the price."), evidence=["slogan"]),
            "slogan@2": "Tea for 12.",
            "review@2": accept("Tea for 12."),
        }
    )
    result = await Orchestrator(model, [clerk, poet]).run("Advertise tea.")
    assert (result.status, result.output, result.revisions) == ("succeeded", "Tea for 12.", 1)
    assert outputs(result) == {"look": "12 cents.", "slogan": "Tea for 12."}
    assert asked(model) == [PLANNING, *turns("look", 1, 2), *[("poet", "slogan", 1), REVIEW] * 2]


@teams
async def test_a_typed_answer_is_sent_back_until_it_fits(team):
    answers = [accept({"item": "tea", "cents": "a dozen"}), accept(Quote(item="tea", cents=12))]
    model = ScriptedModel({"plan": FLAT, "look": LOOKING, "review": answers})
    result = await Orchestrator(model, team).run("Quote for tea.", output=Quote)
    assert (result.status, result.output) == ("succeeded", Quote(item="tea", cents=12))
    assert asked(model) == [PLANNING, *turns("look", 1, 2), REVIEW, ("critic", None, 2)]


async def test_a_lone_roles_type_and_validators_check_its_task_and_not_the_plan():
    def is_not_free(output):
        return None if output.cents else "nothing is free"

    quoter = Role("clerk", "Gives quotes.", output=Quote, validators=[is_not_free])
    quotes = [{"item": "tea", "cents": 0}, {"item": "tea", "cents": 12}]
    model = ScriptedModel({"plan": FLAT, "look": quotes, "review": accept("12 cents.")})
    result = await Orchestrator(model, [quoter]).run("Quote for tea.")
    assert (result.status, result.output) == ("succeeded", "12 cents.")
    assert asked(model) == [PLANNING, *turns("look", 1, 2), REVIEW]


async def test_a_plan_waits_for_a_person():
    model = ScriptedModel({"plan": FLAT, "look": LOOKING, "review": accept("12 cents.")})
    async with Orchestrator(model, [clerk]) as orchestrator:
        waiting = await orchestrator.run("What does tea cost?", review_plan=True)
        assert (waiting.status, [entry.kind for entry in waiting.pending]) == ("waiting", ["plan"])
        assert asked(model) == [PLANNING]
        await orchestrator.approve(waiting.run_id, waiting.pending[0].id)
        result = await orchestrator.resume(waiting.run_id)
    assert (result.output, asked(model)) == ("12 cents.", [PLANNING, *turns("look", 1, 2), REVIEW])


@tool(effect="read")
def plan(tasks: list[str]) -> str:
    """Put the day's chores in order. Args: tasks: The chores."""
    return ", then ".join(sorted(tasks))


@pytest.mark.parametrize("others", [[], [poet]], ids=["one role", "two roles"])
async def test_a_specialist_calls_a_tool_called_plan(others):
    model = ScriptedModel(
        {
            "plan": Plan(tasks=[Task(id="plan", role="maid", instruction="Order the chores.", must_call=["plan"])]),
            "task:plan": [call("plan", tasks=["sweep", "dust"]), "Dust first."],
            "review": accept("Dust, then sweep."),
        }
    )
    result = await Orchestrator(model, [Role("maid", "Keeps house.", tools=[plan]), *others]).run("Plan my day.")
    assert (result.status, result.output, outputs(result)) == (
        "succeeded",
        "Dust, then sweep.",
        {"plan": "Dust first."},
    )
    assert asked(model) == [PLANNING, *turns("plan", 1, 2, role="maid"), REVIEW]
    assert "dust, then sweep" in str(model.requests[2].messages)


async def test_a_task_calls_a_tool_called_plan_directly():
    chores = Plan(tasks=[Task(id="day", tool="plan", arguments={"tasks": ["sweep", "dust"]})])
    model = ScriptedModel({"plan": chores, "review": accept("Dust first.")})
    result = await Orchestrator(model, tools=[plan]).run("Plan my day.")
    assert (result.status, outputs(result), asked(model)) == (
        "succeeded",
        {"day": "dust, then sweep"},
        [PLANNING, REVIEW],
    )
