"""The whole machinery against llama.cpp and a tiny model: valid plans and true statuses, never good answers."""

import pytest

from planact import Budget, Orchestrator, Role, tool
from planact.models.resolve import resolve_model
from support.jobs import plan, work

pytestmark = pytest.mark.timeout(600)

GOALS = [
    "What is the weather in Paris?",
    "Compare the weather in Oslo and Lima.",
    "If it rains in Tianjin, write me a note about umbrellas.",
    "Write a haiku about autumn.",
    "Find the weather in Rome, Cairo and Tokyo, then write a summary.",
    "Is it warmer in Madrid than in Berlin?",
    "天津今天天气怎么样？",
    "Plan a picnic in London and write the invitation.",
]


@pytest.fixture
def model(local_spec):
    model = resolve_model(local_spec)
    model.max_output_tokens = 300  # or it may ramble for minutes
    return model


@pytest.fixture
def cities():
    return []


@pytest.fixture
def roles(cities):
    @tool(effect="read")
    def weather(city: str) -> dict:
        """Today's weather in a city.

        Args:
            city: The city's name.
        """
        cities.append(city)
        return {"sky": "rain", "celsius": 9}

    return [Role("forecaster", "Looks up the weather.", tools=[weather], max_steps=3), Role("author", "Writes texts.")]


async def test_every_goal_gets_a_valid_plan_or_an_answer(model, roles):
    async with Orchestrator(model, roles) as orchestrator:
        # One at a time, since requests that the server batches are rounded differently.
        results = [await orchestrator.run(goal, review_plan=True) for goal in GOALS]
    planned = [result for result in results if [request.kind for request in result.pending] == ["plan"]]
    # The coordinator may answer by itself, as it should for the haiku.
    assert [result.reason for result in results if result not in planned and result.status != "succeeded"] == []
    assert len(planned) >= 4


async def test_a_specialist_really_calls_its_tool(model, roles, cities):
    task = work("sky", role="forecaster", instruction="What is the weather in Paris?")
    await Orchestrator(model, roles).run("What is the weather in Paris?", plan=plan(task), reflect=False)
    assert cities[:1] == ["Paris"]


async def test_a_whole_job_ends_in_a_result_with_a_true_status(model, roles):
    result = await Orchestrator(model, roles).run(GOALS[0], budget=Budget(model_calls=8))
    print(result)
    assert result.reason
    assert result.status in ("succeeded", "partial", "failed", "over_budget")
    assert result.status != "succeeded" or all(task.status != "failed" for task in result.tasks.values())
