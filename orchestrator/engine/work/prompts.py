"""What each unit of work is shown. A page depends only on the job and on results that are final, never on timing."""

from itertools import islice
from operator import attrgetter

from planact.core.data.json import Json, as_text, dumps
from planact.core.data.schema import Shape
from planact.core.journal.steps import Journal, Kind
from planact.core.llm.prompt_layout import Prompt
from planact.core.llm.tokens import fits, preview
from planact.core.workspace import output_name
from planact.engine.schedule.graph import Graph, Node
from planact.engine.schedule.scheduler import Scheduler
from planact.memory.prompt_section import remind
from planact.planner import references
from planact.planner.coordinator import goal_page
from planact.planner.plan import Task, record_of
from planact.roles.tools.effects import for_prompt
from planact.roles.work_context import WorkContext

_ANCESTORS_SHOWN = 50  # beyond the task's own dependencies; the rest are in the workspace
_OTHERS_EFFECTS = 30
_SOURCE_TOKENS = 300
_INLINE_CHARACTERS = 400
_EFFECTS = "Side effects so far"


def planning_page(scheduler: Scheduler, unit: WorkContext) -> Prompt:
    page = remind(goal_page(scheduler.job.goal, scheduler.job.inputs), unit.journal, planning=True)
    for denial in scheduler.denials:
        page.text(
            "The user turned down an earlier plan", f"{dumps(denial['plan']['tasks'])}\nReason: {denial['denied']}"
        )
    return page


def task_page(scheduler: Scheduler, node: Node, unit: WorkContext, shape: Shape | None) -> Prompt:
    task = node.task
    page = _context(scheduler, node, unit)
    page.text("Your task", _instruction(scheduler.graph, node))
    page.text("It is done when", task.done_when)
    page.text("You must call", ", ".join(task.must_call))
    page.text("You must write these artifacts", ", ".join(task.writes))
    page.text("An earlier attempt failed. The lesson", node.lesson)
    return page.text("Reply with JSON only, fitting this schema", dumps(shape.schema) if shape else None)


def repair_page(scheduler: Scheduler, node: Node, unit: WorkContext) -> Prompt:
    page = _context(scheduler, node, unit).text("The task that failed", dumps(_outline(node.task)))
    page.text("It had already been repaired, with this lesson", node.lesson)
    return page.data("The failure", {"error": node.error} | ({"work so far": node.output} if node.output else {}))


def review_page(scheduler: Scheduler, unit: WorkContext) -> Prompt:
    graph, job = scheduler.graph, scheduler.job
    nodes = [node for node in graph.in_order() if not node.parent]
    page = remind(goal_page(job.goal, job.inputs), unit.journal)
    _add_assumptions(page, graph)
    page.data("Tasks", {node.task.id: _outline(node.task) | _standing(node, unit.journal) for node in nodes})
    # The last tasks first: if not all fit, they hold the most.
    last = graph.last()
    shown = [node for node in dict.fromkeys([*last, *nodes]) if node.output is not None or node.status == "succeeded"]
    page.data("Results", {output_name(node.task.id): node.output for node in shown})
    page.data(
        "Artifacts",
        {entry.name: entry.content for entry in sorted(unit.view.writes(), key=attrgetter("name", "version"))},
    )
    earlier = {f"review {number}": review["assessment"] for number, review in enumerate(scheduler.reviews, 1)}
    return page.data("Why earlier reviews revised the plan", earlier).data(_EFFECTS, _effects(unit))


def _context(scheduler: Scheduler, node: Node, unit: WorkContext) -> Prompt:
    # Each item of a fan-out has its own part of the list. Showing them all the whole would cost its square.
    source, _, field = references.SEPARATORS.sub(".", (node.parent and node.parent.task.for_each) or "").partition(".")
    inputs = dict(scheduler.job.inputs)
    if source == references.INPUTS and (name := references.root(field)) in inputs:
        inputs[name] = _glimpse(inputs[name])
    page = remind(goal_page(scheduler.job.goal, inputs), unit.journal)
    _add_assumptions(page, scheduler.graph)
    results: dict[str, Json] = {}
    for ancestor in islice(scheduler.graph.ancestors(node), len(node.task.after) + _ANCESTORS_SHOWN):
        skipped = ancestor.status == "skipped"
        output = _glimpse(ancestor.output) if ancestor.task.id == source else ancestor.output
        results[output_name(ancestor.task.id)] = "(skipped: its condition did not hold)" if skipped else output
    page.data("Results of earlier tasks", results)
    page.text("Artifacts that you can read", ", ".join(sorted({entry.name for entry in unit.view.inherited()})[:100]))
    page.data("Your item", {"item": node.item} if node.parent else {})
    return page.data(f"{_EFFECTS}, not to be repeated", _effects(unit))


def _glimpse(value: Json) -> Json:
    if fits(dumps(value), _SOURCE_TOKENS):
        return value
    start, extent = preview(value, _SOURCE_TOKENS)
    return {f"the {extent}; other tasks handle the rest": start}


def _add_assumptions(page: Prompt, graph: Graph) -> None:
    page.text("The planner assumed", "\n".join(f"- {line}" for line in graph.adopted.assumptions))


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


def _outline(task: Task) -> dict[str, Json]:
    return {name: value for name, value in record_of(task).items() if name not in ("id", "estimate")}


def _standing(node: Node, journal: Journal) -> dict[str, Json]:
    """With the calls that back the result, so that a claim without evidence shows."""
    status = "skipped: its condition did not hold" if node.status == "skipped" and not node.error else node.status
    standing: dict[str, Json] = {"status": "unfinished" if status == "pending" else status}
    if node.error:
        standing["error"] = node.error
    if node.task.tool is None and node.children is None and node.status == "succeeded":
        steps = journal.within(node.scope)
        standing["tools used"] = sorted({s.data["tool"] for s in steps if s.kind is Kind.TOOL and s.data["ok"]})
    return standing


def _effects(unit: WorkContext) -> dict[str, Json]:
    """A task's own come first, and only a few of other tasks'."""
    effects = unit.earlier().all
    if unit.task is not None:
        others = [effect for effect in effects if effect["task"] != unit.task]
        effects = [effect for effect in effects if effect["task"] == unit.task] + others[:_OTHERS_EFFECTS]
    return for_prompt(effects)
