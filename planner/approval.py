"""A person's say over a change of the plan, with `review_plan=True`. They see and edit the whole plan."""

from planact.core.journal.outcomes import Changed, Reviewed
from planact.core.journal.steps import Journal
from planact.planner.change import PlanChange
from planact.planner.history import PlanHistory
from planact.planner.plan import Plan, record_of
from planact.roles.human_requests import ask_about_plan
from planact.roles.tools.marks import JournalMarks


def put_to_a_person(history: PlanHistory, journal: Journal, scope: str, outcome: Changed | Reviewed) -> None:
    """Add their denial or their edit to the outcome. Raises Waiting until they have decided."""
    change, before = PlanChange.model_validate(outcome["change"]), history.graph.plan()
    proposed = change.applied_to(before)
    decision = ask_about_plan(journal, scope, record_of(proposed), sorted(JournalMarks(journal).read_in(scope)))
    if decision["choice"] == "deny":
        outcome["denied"] = decision.get("reason", "")
    elif "arguments" in decision:
        whole, shown = Plan.model_validate(decision["arguments"]), {task.id: task for task in proposed.tasks}
        outcome["change"] = record_of(change.as_edited(before, whole))
        if outcome["type"] == "change":
            outcome["edited"] = [task.id for task in whole.tasks if shown.get(task.id) != task]
