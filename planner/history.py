"""How a plan came to be as it is: the changes that were made to it, the denials, and the user's messages."""

from collections import defaultdict
from dataclasses import dataclass

from planact.core.data.json import JsonObject, digest
from planact.core.journal import keys
from planact.core.journal.outcomes import Changed
from planact.planner.brief import Brief
from planact.planner.change import PlanChange, Rules
from planact.planner.fan_out.fan_out import tolerated
from planact.planner.graph import Graph
from planact.planner.nodes import Node, Origin, Place, TaskState
from planact.planner.plan import Plan, Task, record_of
from planact.planner.team import Roster


@dataclass(frozen=True)
class UserMessage:
    """What the user wrote, and the number of the coordinator's round that it led to."""

    text: str
    withdrawn: list[str]
    """The scopes that were still due."""
    round: int


class PlanHistory:
    def __init__(self, brief: Brief, place: Place, outer: "tuple[PlanHistory, TaskState] | None" = None) -> None:
        """`outer` is for a team: its task, and the history of the plan that holds that task."""
        self.brief, self.outer = brief, outer
        self.graph = Graph(brief, place)
        self.versions: list[tuple[str, Plan]] = []
        """Each version of the plan, with the scope that began it. A round that only adds tasks makes no new one."""
        self.rounds: list[tuple[str, Changed]] = []
        """The coordinator's rounds that asked for tasks, with their scopes."""
        self.denials: list[Changed] = []
        self.messages: list[UserMessage] = []
        self.written: defaultdict[str, list[tuple[str, Task]]] = defaultdict(list)
        """By id: each form that a task was given, with the scope that gave it."""
        self.changes = 0
        """How many changes and messages there have been. Each comes when no task is at work."""
        self.latest: list[Node] = []
        """The tasks that the latest change started."""
        self.hands_over = False
        """Whether the latest change leaves its results to the critic."""
        self._due_since: dict[str, int] = {}
        self._remembered_from = 0

    @property
    def goal(self) -> str:
        """With what the user has written since."""
        return "\n\n".join([self.brief.goal, *(f"The user then wrote: {each.text}" for each in self.messages)])

    @property
    def may_revise(self) -> bool:
        return len(self.versions) <= self.brief.limits.revisions + len(self.messages)

    def rules(self, roster: Roster) -> Rules:
        """For the next change."""
        unfinished = {node.id for node in self.graph.nodes.values() if node.error or node.gap or tolerated(node)}
        return Rules(self.graph.plan(), roster, self.brief, unfinished, self.may_revise)

    def apply(self, scope: str, change: PlanChange, *, in_round: bool = False) -> list[Node]:
        """Returns the nodes to run."""
        only_adds = not change.remove and not any(task.id in self.graph.nodes for task in change.tasks)
        began = self.versions.pop()[0] if in_round and only_adds and self.versions else scope
        self.changes += 1
        self.latest = self.graph.apply(change, Origin(scope, self.changes, in_round))
        self.versions.append((began, self.graph.adopted))
        self.hands_over = change.review
        for node in self.latest:
            self.written[node.id].append((scope, node.task))
        return self.latest

    def add_round(self, scope: str, outcome: Changed) -> list[Node]:
        """The coordinator's change, or a person's denial of it. Returns the nodes to run."""
        if "calls" in outcome:
            self.rounds.append((scope, outcome))
        if outcome.get("after_break"):
            self._remembered_from = self.changes + 1
        if "denied" in outcome:
            self.denials.append(outcome)
            return []
        fresh = self.apply(scope, self.change_in(outcome["change"]), in_round="calls" in outcome)
        effects = {call["tasks"][0]: call["effect"] for call in outcome.get("calls", ()) if "effect" in call}
        for node in fresh:
            node.direct = effects.get(node.id)
        return fresh

    def add_message(self, message: UserMessage) -> None:
        self.graph.withdraw_unfinished()
        self.messages.append(message)
        self.changes += 1
        self._remembered_from = self.changes

    def change_in(self, record: JsonObject) -> PlanChange:
        """With the Python types that the user's own tasks have, of which the record keeps only the schema."""
        change = PlanChange.model_validate(record)
        own = {task.id: task.output for task in self.brief.plan.tasks if task.output} if self.brief.plan else {}
        if not own:
            return change
        tasks = [
            task.model_copy(update={"output": own[task.id]})
            if task.output and own.get(task.id) == task.output
            else task
            for task in change.tasks
        ]
        return change.model_copy(update={"tasks": tasks})

    def has_been(self, plan: Plan) -> bool:
        """Whether this is the plan as it stands, or as it stood before."""
        tried = [self.graph.plan(), *(version for _, version in self.versions)]
        return _substance(plan) in map(_substance, tried)

    def note_due(self, scope: str) -> None:
        self._due_since[scope] = self.changes

    def came_before(self, scope: str, state: TaskState | None) -> bool:
        """Whether a scope is an attempt whose writes this task must not repeat. With no task, any attempt counts.

        The coordinator may knowingly repeat a call that it saw succeed, unless a message, a summary or an answer
        that was sent back has come since.
        """
        if (since := self._due_since.get(scope)) is None or state is None:
            return since is not None
        if state.direct and since >= self._remembered_from:
            other = self.graph.nodes.get(keys.parse(scope).own_name)
            if other and other.scope == scope and other.direct and other.status == "succeeded":
                return False
        return since < self.changes


def _substance(plan: Plan) -> str:
    return digest({task.id: record_of(task) | {"after": sorted(task.after)} for task in plan.tasks})
