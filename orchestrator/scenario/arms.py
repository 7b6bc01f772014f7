"""Three ways to do one job under one budget, for finding out whether orchestration pays."""

from enum import StrEnum

from planact.api.options import RunOptions
from planact.api.orchestrator import Orchestrator
from planact.engine.setup import Setup
from planact.planner.plan import Plan, Task
from planact.roles.role import Role
from planact.scenario.expectations import Expect
from planact.scenario.scenario import Scenario


class Arm(StrEnum):
    SINGLE = "single agent"
    PLAN = "plan only"
    REFLECT = "plan and reflection"


def adapted(
    arm: Arm, scenario: Scenario, orchestrator: Orchestrator, options: RunOptions, expect: Expect
) -> tuple[Orchestrator, RunOptions, Expect]:
    """Every arm is judged on what was achieved, since only some have a plan or can revise it."""
    if not (expect.output or expect.called or expect.artifacts):
        raise scenario.mistake("--compare needs an expectation of `output`, `called` or `artifacts`.", "expect")
    called, not_called = ([c for c in calls if c.task is None] for calls in (expect.called, expect.not_called))
    dropped: dict[str, object] = {
        "tasks": {},
        "reason": [],
        "order": [],
        "plan": None,
        "revisions": None,
        "repairs": None,
    }
    expect = expect.model_copy(update=dropped | {"called": called, "not_called": not_called})
    options = options | {"reflect": arm is Arm.REFLECT}
    if arm is Arm.SINGLE:
        orchestrator = orchestrator._variant(roles=[_generalist(orchestrator._setup)], tools=())
        options["plan"] = Plan(tasks=[Task(id="goal", role="agent", instruction="Achieve the goal, and answer it.")])
    return orchestrator, options, expect


def _generalist(setup: Setup) -> Role:
    """It has all the team's tools and instructions, and as many turns as the longest plan would."""
    roles = setup.roles
    return Role(
        "agent",
        " ".join(role.description for role in roles),
        instructions="\n\n".join(filter(None, (role.instructions for role in roles))),
        tools=list(dict.fromkeys([*(tool for role in roles for tool in role.tools), *setup.tools])),
        max_steps=max((role.max_steps for role in roles), default=10) * setup.limits.planned_tasks,
    )
