"""The run's answer: the checks that it must pass, and putting it together from a plan's `answer` with no model."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from planact.core.data.deferred import deferred_list, deferred_size, loaded
from planact.core.data.json import Json, as_text
from planact.core.data.schema import Shape
from planact.core.data.tables import as_markdown
from planact.core.journal.outcomes import Done, done
from planact.planner import references
from planact.planner.graph import Graph
from planact.planner.history import PlanHistory
from planact.planner.team import Roster
from planact.reflection.checks import as_checks_of_answer, check_output, checks_of_answers
from planact.reflection.ending import Ending
from planact.roles.agent.prepared_role import PreparedRole
from planact.roles.role import Validator
from planact.roles.tools.context import Call
from planact.roles.work_context import Failure


@dataclass(frozen=True)
class AnswerChecks:
    """Each method returns the answer as it is recorded, or raises ValueError."""

    output: Shape | None
    """The answer's type."""
    validators: Sequence[Validator]
    roster: Roster
    own_role: PreparedRole | None
    """In a team of one, the coordinator works as this role."""
    calls: Callable[[], list[Call]]
    """All that the plan's tasks have made."""

    async def parse(self, value: Json) -> Json:
        """Only its type."""
        return await check_output(value, self.output, (), ())

    async def check(self, value: Json, *, own_words: bool = False) -> Json:
        """In a team of one, an answer in the coordinator's `own_words` is that role's result too."""
        roles = [specialist.role for specialist in self.roster.specialists.values()]
        validators = [*self.validators, *dict.fromkeys(check for role in roles for check in checks_of_answers(role))]
        own = self.own_role if own_words else None
        calls = self.calls() if validators or (own and own.role.validators) else []
        if own:
            validators += as_checks_of_answer(own, calls)
        return await check_output(value, self.output, validators, calls)


async def plans_answer(history: PlanHistory, checks: AnswerChecks) -> Done:
    """Raises Failure."""
    graph, brief = history.graph, history.brief

    def lookup(name: str) -> Json:
        if name == references.INPUTS:
            return brief.named_inputs
        node = graph.nodes[name]
        if node.items is not None and checks.output:  # its type has no room for the gaps, which the reason names
            return deferred_list([item.held for item in node.items if item.status == "succeeded"])
        return node.held

    try:
        answer = references.records(references.resolve(graph.adopted.answer, lookup, _in_text), "The answer")
        # Whoever gave neither a plan nor a type expects text. A team's table stays one, for the tasks after it.
        if checks.output is None and brief.plan is None and not history.outer:
            answer = _in_text(answer).strip()
        return done(await checks.check(answer))
    except ValueError as error:
        raise Failure(f"The plan's answer was not accepted: {error}") from None


async def last_tasks_answer(ending: Ending, graph: Graph, checks: AnswerChecks) -> Ending:
    """With no critic to correct it, an output that fails the run's checks can only be called what it is."""
    of_roles = any(checks_of_answers(specialist.role) for specialist in checks.roster.specialists.values())
    if deferred_size(ending.output) and not (checks.output or checks.validators or of_roles):  # Nothing reads it.
        return ending
    if ending.status == "succeeded":
        try:
            return replace(ending, output=await checks.check(loaded(ending.output)))
        except (ValueError, Failure) as error:
            return Ending("partial", f"The output was not accepted: {error}", None if checks.output else ending.output)
    if checks.output is None:
        return ending
    # If the answer was to be one fan-out's list, what succeeded of it is of the answer's type.
    last = graph.last()
    items = last[0].items or () if len(last) == 1 else ()
    if finished := [item.output for item in items if item.status == "succeeded"]:
        with suppress(ValueError):
            return replace(ending, output=await checks.parse(finished))
    return replace(ending, output=None)


def _in_text(value: Json) -> str:
    """A table is shown whole."""
    value = references.records(value, "The answer")
    if not isinstance(value, list):
        return as_text(value)
    if not value:
        return "(none)"
    if not any(isinstance(entry, dict) for entry in value):
        return "\n" + "".join(f"- {as_text(entry)}\n" for entry in value)
    return f"\n\n{as_markdown([entry or {} for entry in value])}\n\n"
