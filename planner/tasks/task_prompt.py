"""What a task is shown. A page depends only on the job and on results that are final, never on timing."""

from itertools import islice
from weakref import WeakKeyDictionary

from planact.core.data.json import Json, JsonObject, dumps
from planact.core.data.schema import Shape, for_prompt
from planact.core.llm.prompt_layout import Prompt
from planact.core.llm.tokens import fits, preview
from planact.core.tables.types import unit_of
from planact.core.workspace import output_name
from planact.planner import references
from planact.planner.fan_out.fan_out import shared_sources, tolerated
from planact.planner.graph import Graph
from planact.planner.history import PlanHistory
from planact.planner.nodes import Item, Node, TaskState
from planact.planner.pages import add_assumptions, goal_page, remind
from planact.planner.results import fits_whole, is_tabular, summary
from planact.planner.tasks.assignment import inputs_split_up, instruction_of
from planact.roles.work_context import WorkContext

_ANCESTORS_SHOWN = 50  # beyond the task's own dependencies; the rest are in the workspace
_SOURCE_TOKENS = 300
_TABLE_TOKENS = 16_000

_shared: WeakKeyDictionary[Node, tuple[JsonObject, JsonObject]] = WeakKeyDictionary()


def task_page(history: PlanHistory, node: TaskState, unit: WorkContext, shape: Shape | None) -> Prompt:
    task = node.task
    instruction = instruction_of(history.graph, node, "({}, above)")
    is_whole_job = instruction.strip() == history.brief.goal.strip()
    page = context_page(history, node, unit, as_said=is_whole_job)
    page.text("Your task", None if is_whole_job else instruction)
    page.text("It is done when", task.done_when)
    page.text("You must call", ", ".join(task.must_call))
    page.text("You must write these artifacts", ", ".join(task.writes))
    page.text("An earlier attempt failed. The lesson", node.retries.lesson)
    return page.text("Reply with JSON only, fitting this schema", for_prompt(shape.schema) if shape else None)


def context_page(history: PlanHistory, node: TaskState, unit: WorkContext, *, as_said: bool = False) -> Prompt:
    """The goal and what led up to a task, for the task itself and for its repair."""
    inputs, results = _shared_by_items(history, node.parent) if node.parent else _given(history, node)
    page = remind(goal_page(history.goal, inputs, as_said=as_said), unit.journal)
    add_assumptions(page, history.graph.adopted)
    page.data("Results of earlier tasks", results)
    page.text("Artifacts that you can read", ", ".join(sorted({entry.name for entry in unit.view.inherited()})[:100]))
    page.data("Your item", line_of(node) | {"item": node.value} if isinstance(node, Item) else {})
    page.text("Its units", _units_of_item(history.graph, node))
    return page.data("Side effects so far, not to be repeated", unit.earlier().for_prompt(unit.task))


def _units_of_item(graph: Graph, node: TaskState) -> str:
    """A table holds 9.50 where its file had 9,50 €."""
    types = graph.types_at(references.ITEM, node)
    units = {name: unit_of(own) for name, own in types.items()} if isinstance(types, dict) else {}
    return " ".join(f"`{name}` is in {unit}." for name, unit in units.items() if unit)


def line_of(item: Item) -> JsonObject:
    """What an item was made from in earlier stages."""
    return {f"item of {stage.parent.task.id}": _glimpse(stage.value) for stage in item.line()}


def large_tables(graph: Graph, node: TaskState) -> list[Node]:
    """The earlier results that a task is not shown whole, and can query instead."""
    sources = shared_sources(graph, node.parent) if node.parent else _nearest_ancestors(graph, node)
    return [source for source in sources if is_tabular(source) and not fits_whole(source, _TABLE_TOKENS)]


def _given(history: PlanHistory, node: TaskState) -> tuple[JsonObject, JsonObject]:
    """The inputs and the earlier results."""
    ancestors = _nearest_ancestors(history.graph, node)
    return history.brief.inputs, {output_name(ancestor.task.id): _result(ancestor) for ancestor in ancestors}


def _shared_by_items(history: PlanHistory, node: Node) -> tuple[JsonObject, JsonObject]:
    """Each item has its own part of the lists that led to it. Showing them all the whole would cost its square."""
    if node not in _shared:
        graph, ancestors = history.graph, _nearest_ancestors(history.graph, node)
        own_list, wanted, line = (
            node.task.for_each or "",
            shared_sources(graph, node),
            list(node.fan.line() if node.fan else ()),
        )
        results: JsonObject = {}
        for ancestor in ancestors:
            is_list = is_tabular(ancestor) and ancestor not in wanted
            if is_list or ancestor.task.id == references.root(own_list):
                results |= {} if ancestor in line else {output_name(ancestor.task.id): _glimpse(ancestor.output)}
            else:
                results[output_name(ancestor.task.id)] = _result(ancestor)
        used_up = inputs_split_up(graph, node)
        inputs = {name: _glimpse(value) if name in used_up else value for name, value in history.brief.inputs.items()}
        _shared[node] = inputs, results
    return _shared[node]


def _nearest_ancestors(graph: Graph, node: TaskState) -> list[Node]:
    return list(islice(graph.ancestors(node), len(node.task.after) + _ANCESTORS_SHOWN))


def _result(node: Node) -> Json:
    if node.status == "skipped":
        return "(skipped: its condition did not hold)"
    if node.notes:
        return {"warnings": list(node.notes), "result": summary(node, _TABLE_TOKENS)}
    whole = not is_tabular(node) or (fits_whole(node, _TABLE_TOKENS) and not tolerated(node))
    return node.output if whole else summary(node, _TABLE_TOKENS)


def _glimpse(value: Json) -> Json:
    if fits(dumps(value), _SOURCE_TOKENS):
        return value
    start, extent = preview(value, _SOURCE_TOKENS)
    return {f"the {extent}; other tasks handle the rest" if isinstance(value, list | dict) else f"the {extent}": start}
