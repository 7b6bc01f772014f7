"""The parts that the prompts of the coordinator, the specialists and the critic share."""

from planact.core.data.json import JsonObject
from planact.core.journal import keys
from planact.core.journal.steps import Kind, Steps
from planact.core.llm.prompt_layout import Prompt
from planact.planner.plan import Plan
from planact.planner.team import Roster

_MEMORIES = {
    "preference": "The user's standing preferences, to honour unless the goal says otherwise",
    "turn": "Earlier in this conversation, oldest first",
    "fact": "Remembered facts, which may be out of date or beside the point",
    "lesson": "Lessons from similar goals",
    "plan": "Plans that succeeded on similar goals",
}
_FOR_PLANNING = ("lesson", "plan")


def team_section(roster: Roster) -> str:
    return f"# The team\n{roster.description}"


def goal_page(goal: str, inputs: JsonObject, *, as_said: bool = False) -> Prompt:
    """Whoever has the whole job gets the goal `as_said`, like any user's message. A small model imitates headings."""
    page = Prompt(goal) if as_said else Prompt().text("Goal", goal)
    return page.data("Inputs", {f"input:{name}": value for name, value in inputs.items()})


def add_assumptions(page: Prompt, plan: Plan) -> Prompt:
    return page.text("The planner assumed", "\n".join(f"- {line}" for line in plan.assumptions))


def remind(page: Prompt, steps: Steps, *, planning: bool = False) -> Prompt:
    """Add the memories that the run recalled. They come from its journal, so a resume or a replay sees the same."""
    if step := steps.find(Kind.RECALL, keys.RECALL):
        for kind, title in _MEMORIES.items():
            if planning or kind not in _FOR_PLANNING:
                contents = [entry["content"] for entry in step.data["memories"] if entry["kind"] == kind]
                page.data(title, {f"{kind} {number}": content for number, content in enumerate(contents, 1)})
    return page
