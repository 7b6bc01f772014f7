"""The parts that the prompts of the coordinator, the specialists and the critic share."""

from collections.abc import Sequence

from planact.core.data.json import JsonObject, dumps
from planact.core.journal.rows import PlanOutcome
from planact.core.llm.prompt_layout import Prompt, prompt
from planact.planner.plan import Plan
from planact.planner.team import Roster

TASK_FORMAT = prompt(__file__, "tasks")


def team_section(roster: Roster) -> str:
    return f"# The team\n{roster.description}"


def goal_page(goal: str, inputs: JsonObject, *, as_said: bool = False) -> Prompt:
    """Whoever has the whole job gets the goal `as_said`, like any user's message. A small model imitates headings."""
    page = Prompt(goal) if as_said else Prompt().text("Goal", goal)
    return page.data("Inputs", {f"input:{name}": value for name, value in inputs.items()})


def add_denials(page: Prompt, denials: Sequence[PlanOutcome]) -> Prompt:
    for denial in denials:
        tasks = dumps(denial["plan"]["tasks"])
        page.text("The user turned down an earlier plan", f"{tasks}\nReason: {denial['denied']}")
    return page


def add_assumptions(page: Prompt, plan: Plan) -> Prompt:
    return page.text("The planner assumed", "\n".join(f"- {line}" for line in plan.assumptions))
