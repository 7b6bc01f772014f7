"""A script's entry `plan`: one whole plan, whose results go to the critic."""

import pytest
from pydantic import BaseModel

from planact import Orchestrator, tool
from planact.testing import ScriptedModel, accept, call
from support.jobs import plan, requests_of, work, worker


@tool(effect="read")
def weather(city: str) -> dict:
    """Today's weather in a city.

    Args:
        city: The city's name.
    """
    return {"city": city, "rain": True}


async def test_a_job_that_needs_one_tool_call_costs_four_model_calls():
    look_up = {"id": "look_up", "role": "worker", "instruction": "Find the weather."}
    model = ScriptedModel(
        {
            "plan": {"intent": "Stay dry.", "assumptions": ["Today is meant."], "tasks": [look_up]},
            "look_up": [call("weather", city="Tianjin"), "Rain."],
            "review": accept("It rains."),
        }
    )
    result = await Orchestrator(model, [worker(weather)]).run("Does it rain in Tianjin?")
    assert (result.status, result.output, result.usage.model_calls) == ("succeeded", "It rains.", 4)
    assert (result.plan.intent, result.plan.assumptions) == ("Stay dry.", ["Today is meant."])


async def test_all_of_a_plans_errors_go_back_in_one_message():
    broken = plan(work("a", "b"), work("b", "a", role="workr"))
    model = ScriptedModel({"plan": [broken, plan(work("a"))], "a": "Done."})
    result = await Orchestrator(model, [worker()]).run("Go.", reflect=False)
    feedback = requests_of(model, "plan")[1].messages[-1].content
    assert "a -> b -> a" in feedback
    assert "did you mean 'worker'" in feedback
    assert result.output == "Done."


@pytest.mark.parametrize("reply", ["I cannot plan.", {"tasks": [{"id": "a", "output": "exit()"}]}, {"tasks": []}])
async def test_mending_a_plan_is_bounded(reply):
    result = await Orchestrator(ScriptedModel({"plan": [reply] * 9}), [worker()]).run("Go.")
    assert (result.status, result.usage.model_calls, result.plan) == ("failed", 3, None)
    assert "The coordinator gave no answer." in result.reason


async def test_without_a_review_the_last_task_gives_the_typed_answer():
    class Report(BaseModel):
        total: int

    model = ScriptedModel({"plan": plan(work("a"), work("b", "a")), "a": "three", "b": {"total": 3}})
    result = await Orchestrator(model, [worker()]).run("Go.", reflect=False, output=Report)
    assert result.output == Report(total=3)


async def test_the_coordinator_the_critic_and_a_role_can_each_have_their_own_model():
    orchestrator = Orchestrator(
        roles=[worker(model=ScriptedModel({"a": "Done."}, name="hands"))],
        coordinator_model=ScriptedModel({"plan": plan(work("a"))}, name="head"),
        critic_model=ScriptedModel({"review": accept("Fine.")}, name="eyes"),
    )
    result = await orchestrator.run("Go.")
    assert {name: usage.model_calls for name, usage in result.usage_by_model.items()} == {
        "head": 1,
        "hands": 1,
        "eyes": 1,
    }
    assert set(result.usage_by_role) == {"coordinator", "worker", "critic"}
