"""A caller's mistake is named where it is made, before anything runs."""

import pickle
import uuid
from datetime import timedelta

import pytest
from pydantic import SecretStr

from planact import (
    Budget,
    ConfigError,
    OpenAIModel,
    Orchestrator,
    Plan,
    PlanError,
    Redact,
    Role,
    Task,
    Tool,
    tool,
)
from planact.testing import ScriptedModel
from support.jobs import direct, plan, run_tools, work, worker

one = tool(lambda: 1, name="one")
gate = tool(lambda: 1, name="gate", approval=True)
LOOP = []
LOOP.append(LOOP)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Orchestrator([worker()]), "`model` takes a name"),
        (lambda: Orchestrator(roles=None), "`roles` takes a list"),
        (lambda: Orchestrator(tools=None), "`tools` takes a list"),
        (lambda: Orchestrator(db=5), "`db` takes a SQLite file's path"),
        (lambda: Orchestrator(budget={"tokens": 5}), "`budget` takes a Budget"),
        (lambda: Orchestrator(limits={"tasks": 5}), "`limits` takes a Limits"),
        (lambda: Orchestrator(redact=["hunter22"]), "`redact` takes a Redact"),
        (lambda: Orchestrator(policy=lambda arguments: None), r"of \(context, arguments\), not of \(arguments\)"),
        (lambda: Orchestrator(result_filter="names"), "`result_filter` takes a function"),
        (lambda: Orchestrator(validators=len), "`validators` takes a list"),
        (lambda: Redact(values=[None]), "lists of strings, not None"),
        (lambda: Role("r", "Works.", instructions=["Be brief."]), "instructions takes a string"),
        (lambda: Role("r", "Works.", max_steps=None), "max_steps takes a whole number"),
        (lambda: Role("r", "Works.", validators=[lambda: None]), r"a function of \(output\)"),
        (lambda: Role("r", "Works.", output={"type": "text"}), "output is not a valid JSON Schema"),
        (lambda: tool(timout=5), "did you mean 'timeout'"),
        (lambda: tool(one, approval=True), "'one' is a tool already"),
        (lambda: tool(one.function, name="t", timeout=timedelta(seconds=5)), "timeout must be above 0"),
        (lambda: tool(one.function, name="t", effect="read", retries=1.5), "retries must be a whole number"),
        (lambda: tool(one.function, name="t", concurrency=0.5), "concurrency must be a whole number"),
        (lambda: tool(one.function, name="t", follows=[one]), "follows takes the names"),
        (lambda: tool(one.function, name="t", approval="never"), "approval, if not True or False"),
        (lambda: Tool.from_schema("t", "Works.", Task, print), "a JSON Schema as a dict"),
        (lambda: Plan.from_json({"tasks": []}), "takes JSON text"),
        (lambda: OpenAIModel("m", api_key=SecretStr("hunter22")), "api_key takes a plain string"),
    ],
)
def test_a_mistaken_declaration(make, message):
    with pytest.raises(ConfigError, match=message):
        make()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"caller": uuid.uuid4()}, "`caller` takes a string"),
        ({"questions": "no"}, "`questions` takes True or False"),
        ({"validators": len}, "`validators` takes a list"),
        ({"budget": 5}, "`budget` takes a Budget"),
        ({"inputs": {"loop": LOOP}}, "`inputs` has no JSON form"),
        ({"output": {"name": str}}, "use a pydantic model"),
    ],
)
async def test_a_mistaken_option(options, message):
    with pytest.raises(ConfigError, match=message):
        await run_tools([one], direct("a", "one"), **options)


async def test_a_mistake_leaves_a_waiting_run_as_it_was():
    async with Orchestrator(tools=[gate]) as orchestrator:
        result = await orchestrator.run("Go.", plan=plan(direct("a", "gate")), reflect=False)
        for attempt, message in [
            (orchestrator.resume(result), "such as result.run_id"),
            (orchestrator.result(result), "such as result.run_id"),
            (orchestrator.cancel(result), "such as result.run_id"),
            (orchestrator.resume(result.run_id, 5), "`budget` takes a Budget"),
            (orchestrator.approve(result.run_id, result.pending[0]), "`request_id` takes a string"),
            (orchestrator.fork(result.run_id, result.plan.tasks[0]), "`task` takes a task's id"),
            (orchestrator.fork(result.run_id, "a", budget=5), "`budget` takes a Budget"),
        ]:
            with pytest.raises(ConfigError, match=message):
                await attempt
        assert [run.status for run in await orchestrator.runs()] == ["waiting"]


def test_a_plans_error_names_the_field_and_survives_a_task_queue():
    with pytest.raises(PlanError, match=r"Plan\(tasks=…\)") as caught:
        Plan([direct("a", "one")])
    assert pickle.loads(pickle.dumps(caught.value)).problems == caught.value.problems


async def test_a_schema_that_points_nowhere_rejects_the_answer():
    result = await run_tools([one], direct("a", "one"), output={"$ref": "#/missing"})
    assert result.status == "partial"
    assert "the schema itself cannot be applied" in result.reason


async def test_a_built_in_can_be_a_validator():
    assert (await run_tools([one], direct("a", "one"), validators=[bool])).status == "succeeded"


async def test_a_budget_that_seems_to_have_room_says_what_it_keeps_back():
    orchestrator = Orchestrator(ScriptedModel({}), [worker()])
    result = await orchestrator.run("Go.", plan=plan(work("a")), budget=Budget(model_calls=1))
    assert "0 spent, and it could take 1 more, with 1 kept for the answer" in result.reason
