"""Three ways to do one job under one budget, for finding out whether orchestration pays."""

from enum import StrEnum

from planact.api.orchestrator import Orchestrator, runtime_of, variant
from planact.api.run_options import RunOptions
from planact.engine.config import Config
from planact.planner.plan import Plan, Task
from planact.roles.role import Role
from planact.roles.team import with_members
from planact.scenario.expect.expectations import Expect
from planact.scenario.file.load import Scenario


class Variant(StrEnum):
    SINGLE = "single agent"
    PLAN = "plan only"
    REFLECT = "plan and reflection"


def achievements(scenario: Scenario, expect: Expect) -> Expect:
    """What every variant can be held to, since only some have a plan or can revise it."""
    called, not_called = ([c for c in calls if c.task is None] for calls in (expect.called, expect.not_called))
    if not (expect.output or called or expect.artifacts):
        needed = "`output`, `artifacts`, or a `called` that names no task"
        raise scenario.mistake(f"--compare needs an expectation of {needed}.", "expect")
    kept = expect.given("status", "output", "artifacts", "at_most")
    return Expect.model_construct(**kept, called=called, not_called=not_called)


def adapted(way: Variant, orchestrator: Orchestrator, options: RunOptions) -> tuple[Orchestrator, RunOptions]:
    options = options | {"reflect": way is Variant.REFLECT}
    if way is Variant.SINGLE:
        orchestrator = variant(orchestrator, roles=[_generalist(runtime_of(orchestrator).config)], tools=())
        options["plan"] = Plan(tasks=[Task(id="goal", role="agent", instruction="Achieve the goal, and answer it.")])
    return orchestrator, options


def _generalist(config: Config) -> Role:
    """It has all the team's tools and instructions, and as many turns as the longest plan would."""
    roles = list(with_members(config.roles))
    return Role(
        "agent",
        " ".join(role.description for role in roles),
        instructions="\n\n".join(filter(None, (role.instructions for role in roles))),
        tools=list(dict.fromkeys([*(tool for role in roles for tool in role.tools), *config.tools])),
        max_steps=max((role.max_steps for role in roles), default=10) * config.limits.planned_tasks,
    )
