"""What a task is asked to do and is given for it. It depends only on the job and on results that are final."""

from planact.core.data.json import JsonObject, as_text
from planact.planner import references
from planact.planner.brief import Brief
from planact.planner.fan_out.fan_out import shared_sources
from planact.planner.graph import Graph
from planact.planner.history import PlanHistory
from planact.planner.nodes import Item, Node, TaskState
from planact.planner.plan import lists_read
from planact.planner.types import types_of

_INLINE_CHARACTERS = 400


def instruction_of(graph: Graph, state: TaskState, elsewhere: str) -> str:
    """With short values filled in. `elsewhere` says where to find the others, whose path replaces its `{}`."""
    lookup, instruction = graph.lookup(state), state.task.instruction

    def value(path: str) -> str:
        try:
            text = as_text(references.follow(path, lookup))
        except references.Unresolved:
            return elsewhere.format(path)
        # The prompt has only a glimpse of the items of earlier stages, so a field of theirs is filled in at any length.
        return text if len(text) <= _INLINE_CHARACTERS or is_from_line(path, state) else elsewhere.format(path)

    roots = {references.root(path) for path in references.paths_in(instruction)}
    known = {name for name in roots if name in graph.nodes or name == references.INPUTS}
    return references.rewrite(instruction, known | ({references.ITEM} if state.parent else set()), value)


def is_from_line(path: str, state: TaskState) -> bool:
    """Whether a reference is to a field that the item lacks, and an item of an earlier stage has."""
    first, *rest = references.SEPARATORS.split(path.strip())
    if not (isinstance(state, Item) and first == references.ITEM and rest):
        return False
    own = state.value if isinstance(state.value, dict) else ()
    return rest[0] not in own and rest[0] in state.fields_of_line()


def inputs_split_up(graph: Graph, fan_out: Node) -> set[str]:
    """The inputs from which a fan-out's items were made. Giving each item the whole would cost its square."""
    tasks = [node.task for node in (fan_out, *graph.ancestors(fan_out))]
    paths = [graph.brief.path_of_table(path) for task in tasks for path in lists_read(task)]
    return {references.root(path[len("inputs.") :]) for path in paths if references.root(path) == references.INPUTS}


def brief_of_team(outer: PlanHistory, state: TaskState) -> Brief:
    """The task is the team's goal. What it waits for, and its item, are added to the inputs."""
    graph, brief, task = outer.graph, outer.brief, state.task
    left_out = inputs_split_up(graph, state.parent) if state.parent else set()
    left_out -= {
        references.root(path.strip().removeprefix("inputs.")) for path in references.paths_in(task.instruction)
    }
    inputs: JsonObject = {name: value for name, value in brief.inputs.items() if name not in left_out}
    input_types = {name: types for name, types in brief.input_types.items() if name in inputs}
    given = {source.id: (source.output, types_of(source)) for source in shared_sources(graph, state.top)}
    if isinstance(state, Item):
        given[references.ITEM] = state.value, graph.types_at(references.ITEM, state)
    for name, (value, types) in given.items():
        while name in inputs:
            name += "_"
        inputs[name], input_types[name] = value, types
    parts = [
        instruction_of(graph, state, "({}, in the inputs)"),
        state.parent and f"Do this for the input `{next(reversed(inputs))}` alone.",
        task.done_when and f"It is done when: {task.done_when}",
        state.retries.lesson and f"An earlier attempt failed. The lesson: {state.retries.lesson}",
        task.instruction != outer.goal and f"It is one part of this larger job, whose rest others do: {outer.goal}",
    ]
    return Brief(
        goal="\n\n".join(part for part in parts if isinstance(part, str) and part),
        inputs=inputs,
        input_types=input_types,
        tables={name: table for name, table in brief.tables.items() if name not in left_out and name not in inputs},
        output=task.output,
        reflect=brief.reflect,
        review_plan=brief.review_plan,
        batch_api=brief.batch_api,
        checks_queries=brief.checks_queries,
        sample=brief.sample,
        limits=brief.limits,
    )
