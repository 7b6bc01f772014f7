"""What a task is shown. A page depends only on the job and on results that are final, never on timing."""

from itertools import islice
from weakref import WeakKeyDictionary

from planact.core.data.json import Json, JsonObject, dumps
from planact.core.data.schema import Shape, for_prompt
from planact.core.llm.prompt_layout import Prompt
from planact.core.llm.tokens import fits, preview
from planact.core.workspace import output_name
from planact.engine.schedule.assignment import inputs_split_up, instruction_of
from planact.engine.schedule.fan_out import shared_sources, tolerated
from planact.engine.schedule.graph import Graph, Node
from planact.engine.schedule.scheduler import Scheduler
from planact.engine.schedule.tables import is_tabular, summary
from planact.memory.prompt_section import remind
from planact.planner import references
from planact.planner.pages import add_assumptions, goal_page
from planact.roles.work_context import WorkContext

_ANCESTORS_SHOWN = 50  # beyond the task's own dependencies; the rest are in the workspace
_SOURCE_TOKENS = 300
_TABLE_TOKENS = 16_000

_shared: WeakKeyDictionary[Node, tuple[JsonObject, JsonObject]] = WeakKeyDictionary()


def task_page(scheduler: Scheduler, node: Node, unit: WorkContext, shape: Shape | None) -> Prompt:
    task = node.task
    instruction = instruction_of(scheduler.graph, node, "({}, above)")
    is_whole_job = instruction.strip() == scheduler.job.goal.strip()
    page = context_page(scheduler, node, unit, as_said=is_whole_job)
    page.text("Your task", None if is_whole_job else instruction)
    page.text("It is done when", task.done_when)
    page.text("You must call", ", ".join(task.must_call))
    page.text("You must write these artifacts", ", ".join(task.writes))
    page.text("An earlier attempt failed. The lesson", node.lesson)
    return page.text("Reply with JSON only, fitting this schema", for_prompt(shape.schema) if shape else None)


def context_page(scheduler: Scheduler, node: Node, unit: WorkContext, *, as_said: bool = False) -> Prompt:
    """The goal and what led up to a task, for the task itself and for its repair."""
    inputs, results = _shared_by_items(scheduler, node.parent) if node.parent else _given(scheduler, node)
    page = remind(goal_page(scheduler.goal, inputs, as_said=as_said), unit.journal)
    add_assumptions(page, scheduler.graph.adopted)
    page.data("Results of earlier tasks", results)
    page.text("Artifacts that you can read", ", ".join(sorted({entry.name for entry in unit.view.inherited()})[:100]))
    page.data("Your item", line_of(node) | {"item": node.item} if node.parent else {})
    return page.data("Side effects so far, not to be repeated", unit.earlier().for_prompt(unit.task))


def line_of(item: Node) -> JsonObject:
    """What an item was made from in earlier stages."""
    return {f"item of {stage.parent.task.id}": _glimpse(stage.item) for stage in item.line() if stage.parent}


def large_tables(graph: Graph, node: Node) -> list[Node]:
    """The earlier results that a task is not shown whole, and can query instead."""
    sources = shared_sources(graph, node.parent) if node.parent else _nearest_ancestors(graph, node)
    return [source for source in sources if is_tabular(source) and not fits(dumps(source.output), _TABLE_TOKENS)]


def _given(scheduler: Scheduler, node: Node) -> tuple[JsonObject, JsonObject]:
    """The inputs and the earlier results."""
    ancestors = _nearest_ancestors(scheduler.graph, node)
    return scheduler.job.inputs, {output_name(ancestor.task.id): _result(ancestor) for ancestor in ancestors}


def _shared_by_items(scheduler: Scheduler, node: Node) -> tuple[JsonObject, JsonObject]:
    """Each item has its own part of the lists that led to it. Showing them all the whole would cost its square."""
    if node not in _shared:
        graph, ancestors = scheduler.graph, _nearest_ancestors(scheduler.graph, node)
        own_list, wanted, line = node.task.for_each or "", shared_sources(graph, node), list(node.line())
        results: JsonObject = {}
        for ancestor in ancestors:
            is_list = is_tabular(ancestor) and ancestor not in wanted
            if is_list or ancestor.task.id == references.root(own_list):
                results |= {} if ancestor in line else {output_name(ancestor.task.id): _glimpse(ancestor.output)}
            else:
                results[output_name(ancestor.task.id)] = _result(ancestor)
        used_up = inputs_split_up(graph, node)
        inputs = {name: _glimpse(value) if name in used_up else value for name, value in scheduler.job.inputs.items()}
        _shared[node] = inputs, results
    return _shared[node]


def _nearest_ancestors(graph: Graph, node: Node) -> list[Node]:
    return list(islice(graph.ancestors(node), len(node.task.after) + _ANCESTORS_SHOWN))


def _result(node: Node) -> Json:
    if node.status == "skipped":
        return "(skipped: its condition did not hold)"
    whole = not is_tabular(node) or (fits(dumps(node.output), _TABLE_TOKENS) and not tolerated(node))
    return node.output if whole else summary(node, _TABLE_TOKENS)


def _glimpse(value: Json) -> Json:
    if fits(dumps(value), _SOURCE_TOKENS):
        return value
    start, extent = preview(value, _SOURCE_TOKENS)
    return {f"the {extent}; other tasks handle the rest" if isinstance(value, list | dict) else f"the {extent}": start}
