"""A budget neither starves a model that reasons, nor is passed at a dearer service tier."""

import pytest

from planact import Budget, Orchestrator
from planact.core.llm.messages import Usage
from support.asking import request
from support.jobs import plan, work, worker
from support.protocols import Server, Turn


async def run_tasks(model, count, budget, concurrency=1):
    tasks = plan(*(work(f"t{number}") for number in range(count)))
    return await Orchestrator(model, [worker()], concurrency=concurrency).run(
        "Go.", plan=tasks, reflect=False, budget=budget
    )


@pytest.mark.parametrize(
    ("budget", "cut"),
    [(Budget(usd=1000), 0), (Budget(tokens=10**6), 0), (Budget(usd=1), 1), (Budget(tokens=160_000), 1)],
)
async def test_a_reply_gets_room_to_reason_and_what_was_needed_is_remembered(budget, cut):
    def answer(sent):
        cap = sent.body["max_output_tokens"]
        return Turn("42", usage=(100, 10_000, 0, 0)) if cap >= 10_000 else Turn(cut=True, usage=(100, cap, 0, 0))

    with Server("responses", answer) as server:
        result = await run_tasks(server.model("gpt-6.1-terra"), 10, budget)
    assert (result.status, result.usage.model_calls) == ("succeeded", 10 + cut)


async def test_a_project_that_defaults_to_priority_keeps_its_budget_from_the_first_request():
    def answer(sent):
        return Turn(
            "Done.", usage=(100, min(sent.body["max_output_tokens"], 4_000), 0, 0), fields={"service_tier": "priority"}
        )

    with Server("responses", answer, latency=0.05) as server:
        model = server.model("gpt-6.1-terra", max_output_tokens=4_000)
        result = await run_tasks(model, 30, Budget(usd=0.3), concurrency=16)
    bill = sum(2 * (100 * 1 + sent.body["max_output_tokens"] * 5) / 1e6 for sent in server.requests)
    assert 0.2 < bill <= 0.3
    assert (result.status, result.usage.usd) == ("over_budget", pytest.approx(bill))


@pytest.mark.parametrize(
    ("asked", "served", "factors"),
    [
        ("flex", ["flex", "default", "flex"], [0.5, 1, 0.5]),
        ("priority", ["priority", "default"], [2, 1]),
        ("auto", ["default", "priority"], [1, 2]),
    ],
)
async def test_each_reply_is_priced_at_the_tier_that_served_it(asked, served, factors):
    turns = [Turn("ok", usage=(1000, 200, 0, 0), fields={"service_tier": tier}) for tier in served]
    with Server("responses", turns) as server:
        model, costs = server.model("gpt-6.1-terra", extra_body={"service_tier": asked}), []
        for _ in served:
            costs.append((await model.complete(request())).usd or model.cost(Usage(1000, 200)))
    assert costs == pytest.approx([0.002 * factor for factor in factors])
