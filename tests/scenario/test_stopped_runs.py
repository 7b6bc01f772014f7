"""A run that its budget stopped becomes a scenario that passes, whether or not it was resumed."""

import pytest

TEAM = """
    import asyncio, random
    from planact import Orchestrator, Role, Task, tool
    from planact.testing import FunctionModel, call, keep, plan

    @tool(effect="read")
    def parcels() -> list[int]:
        "The parcels."
        return list(range(60))

    async def respond(request):
        await asyncio.sleep(random.random() / 50)  # so that the items end in another order than in a replay
        if request.key.startswith("plan/1/") and "wide" in request.messages[1].content:
            labels = Task(id="labels", for_each="parcels", instruction="Label ${item}.")
            return plan(Task(id="parcels", tool="parcels"), labels)
        if request.key.startswith("plan/1/"):
            steps = [Task(id=f"t{n}", role="clerk", instruction="Count.", after=[f"t{n - 1}"][:n]) for n in range(4)]
            return plan(*steps)
        if request.key.startswith("review"):
            return keep()
        return call("parcels") if request.key.startswith("task/t") and request.turn == 1 else "Done."

    team = Orchestrator(FunctionModel(respond, price=(1, 4)), [Role("clerk", "Counts.", tools=[parcels])])
"""


@pytest.mark.parametrize("resumed", [False, True])
@pytest.mark.parametrize(
    ("goal", "unit", "small", "large"),
    [
        ("deep", "model-calls", 5, 100),
        ("deep", "tokens", 6_000, 900_000),
        ("wide", "model-calls", 40, 200),
        ("wide", "usd", 0.009, 9),
    ],
)
def test_its_scenario_passes(planact, write, goal, unit, small, large, resumed):
    write("stopped_team.py", TEAM)
    stopped = planact("run", goal, "--roles", "stopped_team.py:team", f"--budget-{unit}", small)
    assert "over budget" in stopped.stderr
    assert ("stopped early" in stopped.stderr) == (goal == "wide")
    if resumed:
        assert planact("resume", "last", f"--budget-{unit}", large).exit_code == 0
    captured = planact("capture", "last", "s.yaml")
    assert captured.exit_code == 0, captured.stderr
    for _ in range(3):
        tested = planact("test", "s.yaml")
        assert tested.exit_code == 0, tested.output
