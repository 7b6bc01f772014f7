import jsonschema
import pytest
from pydantic import BaseModel

from planact import Orchestrator, tool
from planact.testing import ScriptedModel, accept, call
from support.jobs import plan, requests_of, said, statuses, work, worker


@tool(effect="read")
def weather(city: str) -> dict:
    """Today's weather in a city.

    Args:
        city: The city's name.
    """
    return {"city": city, "rain": True}


def slot(name, after, work, flow=None):
    return {"id": name, "after": after, "work": work, "flow": flow}


def specialist(instruction, **fields):
    defaults = {"done_when": "", "must_call": [], "writes": None, "returns": None}
    return {"role": "worker", "instruction": instruction} | defaults | fields


def draft(first, *others):
    slots = {f"t{number}": None for number in range(2, 11)} | {f"t{n}": task for n, task in enumerate(others, 2)}
    return {"intent": "Stay dry.", "assumptions": ["Today is meant."], "t1": {"flow": None} | first} | slots


async def test_a_job_that_needs_one_tool_call_costs_four_model_calls():
    model = ScriptedModel(
        {
            "plan": draft({"id": "look up", "work": specialist("Find the weather.")}),
            "look_up": [call("weather", city="Tianjin"), "Rain."],
            "review": accept("It rains."),
        }
    )
    result = await Orchestrator(model, [worker(weather)]).run("Does it rain in Tianjin?")
    assert (result.status, result.output, result.usage.model_calls) == ("succeeded", "It rains.", 4)
    assert (result.plan.intent, result.plan.assumptions) == ("Stay dry.", ["Today is meant."])
    assert list(model.requests[0].schema["properties"])[:3] == ["intent", "assumptions", "t1"]


async def test_slots_become_named_tasks_with_references_conditions_and_fan_outs():
    written = draft(
        {"id": "places", "work": specialist("List the cities.", returns=[{"name": "cities", "type": "strings"}])},
        slot("sky", ["t1"], {"tool": "weather", "arguments": {"city": "${item}"}}, {"for_each": "cities"}),
        None,
        slot("sky", ["t2", "t3"], specialist("Warn ${t2.0.city}."), {"when": "0.rain", "op": "true", "value": None}),
    )
    model = ScriptedModel({"plan": written, "places": {"cities": ["Oslo"]}, "sky_t4": "Warned."})
    result = await Orchestrator(model, [worker(weather)]).run("Warn wet cities.", reflect=False)
    jsonschema.validate(written, model.requests[0].schema)
    assert statuses(result) == dict.fromkeys(["places", "sky[0]", "sky", "sky_t4"], "succeeded")
    assert "Warn Oslo." in said(model.requests[-1])


@pytest.mark.parametrize(
    "second",
    [
        slot("b", ["t2"], specialist("Wait for myself.")),
        slot("b", ["t3"], specialist("Wait for a later one.")),
        slot("b", [], specialist("Be somebody else.", role="nobody")),
        slot("b", [], {"tool": "nothing", "arguments": {}}),
        slot("b", [], {"tool": "weather", "arguments": {}}),
    ],
)
async def test_the_schema_cannot_express_an_invalid_plan(second):
    model = ScriptedModel({"plan": []})
    await Orchestrator(model, [worker(weather)]).run("Go.")
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(draft({"id": "a", "work": specialist("Do the thing.")}, second), model.requests[0].schema)


async def test_all_of_a_plans_errors_go_back_in_one_message():
    broken = plan(work("a", "b"), work("b", "a", role="workr"))
    model = ScriptedModel({"plan": [broken, plan(work("a"))], "a": "Done."})
    result = await Orchestrator(model, [worker()]).run("Go.", reflect=False)
    feedback = requests_of(model, "plan")[1].messages[-1].content
    assert "a -> b -> a" in feedback
    assert "did you mean 'worker'" in feedback
    assert result.output == "Done."


@pytest.mark.parametrize("reply", ["I cannot plan.", {"tasks": [{"id": "a", "output": "exit()"}]}, {"t1": {"work": 3}}])
async def test_mending_a_plan_is_bounded(reply):
    result = await Orchestrator(ScriptedModel({"plan": [reply] * 9}), [worker()]).run("Go.")
    assert (result.status, result.usage.model_calls, result.plan) == ("failed", 3, None)
    assert "could not write a valid plan" in result.reason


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
