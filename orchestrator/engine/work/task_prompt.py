"""What a task is shown. A page depends only on the job and on results that are final, never on timing."""

from itertools import islice

from planact.core.data.json import Json, as_text, dumps
from planact.core.data.schema import Shape
from planact.core.llm.prompt_layout import Prompt
from planact.core.llm.tokens import fits, preview
from planact.core.workspace import output_name
from planact.engine.schedule.graph import Graph, Node
from planact.engine.schedule.scheduler import Scheduler
from planact.memory.prompt_section import remind
from planact.planner import references
from planact.planner.coordinator import add_assumptions, goal_page
from planact.roles.work_context import WorkContext

_ANCESTORS_SHOWN = 50  # beyond the task's own dependencies; the rest are in the workspace
_SOURCE_TOKENS = 300
_INLINE_CHARACTERS = 400


def task_page(scheduler: Scheduler, node: Node, unit: WorkContext, shape: Shape | None) -> Prompt:
    task = node.task
    page = context_page(scheduler, node, unit)
    page.text("Your task", _instruction(scheduler.graph, node))
    page.text("It is done when", task.done_when)
    page.text("You must call", ", ".join(task.must_call))
    page.text("You must write these artifacts", ", ".join(task.writes))
    page.text("An earlier attempt failed. The lesson", node.lesson)
    return page.text("Reply with JSON only, fitting this schema", dumps(shape.schema) if shape else None)


def context_page(scheduler: Scheduler, node: Node, unit: WorkContext) -> Prompt:
    """The goal and what led up to a task, for the task itself and for its repair."""
    # Each item of a fan-out has its own part of the list. Showing them all the whole would cost its square.
    source, _, field = references.SEPARATORS.sub(".", (node.parent and node.parent.task.for_each) or "").partition(".")
    inputs = dict(scheduler.job.inputs)
    if source == references.INPUTS and (name := references.root(field)) in inputs:
        inputs[name] = _glimpse(inputs[name])
    page = remind(goal_page(scheduler.job.goal, inputs), unit.journal)
    add_assumptions(page, scheduler.graph.adopted)
    results: dict[str, Json] = {}
    for ancestor in islice(scheduler.graph.ancestors(node), len(node.task.after) + _ANCESTORS_SHOWN):
        skipped = ancestor.status == "skipped"
        output = _glimpse(ancestor.output) if ancestor.task.id == source else ancestor.output
        results[output_name(ancestor.task.id)] = "(skipped: its condition did not hold)" if skipped else output
    page.data("Results of earlier tasks", results)
    page.text("Artifacts that you can read", ", ".join(sorted({entry.name for entry in unit.view.inherited()})[:100]))
    page.data("Your item", {"item": node.item} if node.parent else {})
    return page.data("Side effects so far, not to be repeated", unit.earlier().for_prompt(unit.task))


def _glimpse(value: Json) -> Json:
    if fits(dumps(value), _SOURCE_TOKENS):
        return value
    start, extent = preview(value, _SOURCE_TOKENS)
    return {f"the {extent}; other tasks handle the rest": start}


def _instruction(graph: Graph, node: Node) -> str:
    lookup = graph.lookup(node)

    def value(path: str) -> str:
        try:
            text = as_text(references.follow(path, lookup))
        except references.Unresolved:
            text = None
        # What is long, or is not there, is left to the results shown above.
        return text if text is not None and len(text) <= _INLINE_CHARACTERS else f"({path}, above)"

    roots = {references.root(path) for path in references.paths_in(node.task.instruction)}
    known = {name for name in roots if name in graph.nodes or name == references.INPUTS}
    return references.rewrite(node.task.instruction, known | ({references.ITEM} if node.parent else set()), value)
