"""What comes next once nothing else can run, and when a run has ended.

| the tasks came from                      | next                                                 |
|------------------------------------------|------------------------------------------------------|
| a plan with an `answer`, and none failed | that answer is put together, with no model           |
| a round of the coordinator               | its next round                                       |
| the user's plan, or a revision           | the critic's review, or with `reflect=False` the end |
"""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from planact.core.data.json import Json, JsonObject
from planact.core.journal.keys import WorkKind
from planact.core.journal.outcomes import Answered, Changed, Done, NotDone, Outcome, Record, Reviewed
from planact.planner import references
from planact.planner.history import PlanHistory
from planact.planner.nodes import Node, TaskState, has_results
from planact.planner.plan import TaskKind, kind_of
from planact.reflection.ending import Ending, fell_short, unresolved, with_answer, without_review, work_so_far
from planact.reflection.tracing.run_sources import MOST_ITEMS

_PLANS_DENIED = 3


class Words(NamedTuple):
    """A part of a run's answer that a model wrote."""

    task: str | None
    """The task or the item whose result it is."""
    value: Json


class Verdict:
    """It does no I/O. A user's message starts a new one."""

    def __init__(self, history: PlanHistory) -> None:
        self._history, self._brief, self._graph = history, history.brief, history.graph
        self.ending: Ending | None = None
        self.plans_answer: Done | NotDone | None = None
        """What came of the current plan's `answer`."""
        self.draft: Answered | NotDone | None = None
        """The answer that the critic is to see, or why there is none."""
        self.reviews: list[Reviewed | NotDone] = []

    @property
    def last_tasks_answer(self) -> bool:
        """Whether the run's output is simply what its last tasks gave, which nobody has checked yet."""
        by_reference = self.plans_answer is not None and self.plans_answer["type"] == "done"
        return not (self._brief.reflect or self._history.rounds or self.draft or by_reference)

    @property
    def has_answer(self) -> bool:
        """Whether anyone has given one, be it good or not."""
        return self.last_tasks_answer or bool(self.plans_answer) or any("answer" in row for row in self._answers)

    @property
    def refused_answer(self) -> str | None:
        """Why the plan's own answer did not do."""
        outcome = self.plans_answer
        return outcome["error"] if outcome and outcome["type"] == "not done" else None

    def is_answered_by(self, node: Node) -> bool:
        """Whether this task's result is to be the answer, as it is."""
        if (answer := self._graph.adopted.answer) is not None:
            return bool(answer == f"${{{node.id}}}")
        return self.last_tasks_answer and not node.dependents and self._last_tasks == [node]

    def next_work(self) -> WorkKind | None:
        """None if the run has ended instead."""
        if self._can_answer():
            return WorkKind.ANSWER
        if not (self._history.hands_over or self.draft or self.reviews):
            return WorkKind.PLAN
        if self._brief.reflect:
            return WorkKind.REVIEW
        self.ending = without_review(self._graph, self.refused_answer)
        return None

    def add_change(self, outcome: Changed) -> bool:
        """Whether the coordinator is to try again, since a person denied its change and said why."""
        if "denied" not in outcome:
            self.plans_answer = None
            return False
        may_plan = self._brief.plan is None or bool(self._history.messages)
        if outcome["denied"] and may_plan and len(self._history.denials) < _PLANS_DENIED:
            return True
        self.ending = Ending("cancelled", f"A person denied the plan. {outcome['denied']}".strip(), self.best_answer())
        return False

    def add_plans_answer(self, outcome: Done | NotDone) -> None:
        self.plans_answer = outcome
        if outcome["type"] == "done" and outcome.get("review"):
            self.draft = Answered(type="answer", status="succeeded", answer=outcome["output"])
        elif outcome["type"] == "done":
            self.ending = with_answer(self._graph, outcome["output"])

    def add_coordinators_answer(self, outcome: Answered | NotDone) -> None:
        self.draft = outcome
        if outcome.get("review"):
            return
        if outcome["type"] == "answer":
            self.ending = with_answer(self._graph, outcome["answer"], gap=outcome.get("gap"))
        else:
            self.ending = fell_short(
                self._graph, f"The coordinator gave no answer. {outcome['error']}", self.best_answer()
            )

    def add_review(self, outcome: Reviewed | NotDone) -> JsonObject | None:
        """Returns the change that is to be made, unless the run has ended."""
        self.reviews.append(outcome)
        if outcome["type"] == "not done":
            why = f"The review gave no acceptable answer. {outcome['error']}"
        elif outcome["verdict"] == "accept":
            reason = outcome["assessment"] or "The review accepted the work."
            self.ending = with_answer(self._graph, outcome["answer"], gap=outcome.get("gap"), reason=reason)
            return None
        elif outcome["verdict"] == "give_up":
            why = f"The review gave up. {outcome['assessment']}"
        elif "change" not in outcome:
            why = f"The limit on revisions was reached. {outcome['assessment']}"
        elif "denied" in outcome:
            why = f"A person denied the revised plan. {outcome['denied']}"
        elif outcome.get("repeats"):
            why = f"The revision repeated an earlier plan. {outcome['assessment']}"
        else:
            self.plans_answer = None
            return outcome["change"]
        self.ending = fell_short(self._graph, why, self.best_answer())
        return None

    def best_answer(self, closing: Outcome | None = None) -> Json:
        """The latest answer written, or else the results so far, unless they would pose as a typed answer."""
        for row in reversed([*self._answers, *([closing] if closing else [])]):
            if (answer := row.get("answer")) is not None:
                return answer
        return None if self._brief.output is not None else work_so_far(self._graph)

    def words_in(self, output: Json) -> list[Words]:
        """What agents wrote of the run's output. What a tool, a query or a fan-out's map step gave is left out."""
        by_reference = self.plans_answer is not None and self.plans_answer["type"] == "done"
        if by_reference and self.plans_answer and self.plans_answer.get("output") == output:
            template = self._graph.adopted.answer
            named = (self._graph.nodes.get(references.root(path)) for path in references.paths_in(template))
            around = [] if self._brief.plan else [Words(None, _without_references(template))]
            return [*around, *(words for node in dict.fromkeys(named) if node for words in _written_by(node))]
        if any(row.get("answer") == output for row in self._answers):
            return [Words(None, output)] if output is not None else []
        last = self._graph.last(among_succeeded=True) if self.last_tasks_answer else []
        return [words for node in last for words in _written_by(node)]

    @property
    def _answers(self) -> list[Outcome]:
        return [*([self.draft] if self.draft else []), *self.reviews]

    @cached_property
    def _last_tasks(self) -> list[Node]:
        """For a run with no review, whose plan is never revised."""
        return self._graph.last()

    def _can_answer(self) -> bool:
        """Whether the plan names its own answer, and no task has failed."""
        if self.plans_answer is not None or (answer := self._graph.adopted.answer) is None:
            return False
        named = (self._graph.nodes.get(references.root(path)) for path in references.paths_in(answer))
        return not unresolved(self._graph) and not any(node.error for node in named if node)


def _written_by(node: Node) -> Iterator[Words]:
    kind = kind_of(node.task)
    if kind is TaskKind.SPECIALIST or (kind is TaskKind.MAP and node.items is None):
        states: list[TaskState] = [node] if node.items is None else [*node.items[:MOST_ITEMS]]
        yield from (Words(state.name, state.output) for state in states if state.status == "succeeded")


def _without_references(template: Json) -> Json:
    return re.sub(r"\$\{[^{}]+\}", "…", template) if isinstance(template, str) else None


def shows_trouble(history: PlanHistory, record: Record) -> bool:
    """Whether an answer given now needs a second opinion. A person's or a policy's refusal is no fault."""
    troubled = [node for node in history.graph.nodes.values() if node.error or node.gap]
    if not troubled or any(node.gap for node in troubled):
        return bool(troubled)
    is_stuck = bool(history.rounds) and not any(map(has_results, history.latest))
    failed = [*unresolved(history.graph), *(node for node in history.latest if is_stuck and node.status == "failed")]
    return any(not (outcome and outcome.get("final")) for outcome in (record.outcome(node.scope) for node in failed))
