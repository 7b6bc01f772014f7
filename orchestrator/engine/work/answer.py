"""A plan's `answer`: the run's output is put together from results, and checked, with no model call."""

from planact.core.data.json import Json, as_text
from planact.core.data.tables import as_markdown
from planact.core.journal.rows import TaskOutcome
from planact.engine.work.environment import Environment
from planact.planner import references
from planact.roles.work_context import Failure


async def perform_answer(env: Environment, _: str) -> TaskOutcome:
    graph, job = env.graph, env.job

    def lookup(name: str) -> Json:
        if name == references.INPUTS:
            return job.inputs
        node = graph.nodes[name]
        if node.children is not None and env.output:  # its type has no room for the gaps, which the reason names
            return [item.output for item in node.children if item.status == "succeeded"]
        return node.output

    try:
        answer = references.records(references.resolve(graph.adopted.answer, lookup, _in_text), "The answer")
        # Whoever gave neither a plan nor a type expects text. A team's table stays one, for the tasks after it.
        if job.output is None and job.plan is None and not env.scheduler.outer:
            answer = _in_text(answer).strip()
        outcome = TaskOutcome(output=await env.check_answer(answer))
    except ValueError as error:
        raise Failure(f"The plan's answer was not accepted: {error}") from None
    return outcome | {"review": True} if env.review_is_asked_for and not env.scheduler.reviews else outcome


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
