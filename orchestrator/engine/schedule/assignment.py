"""What a task is asked to do and is given for it. It depends only on the job and on results that are final."""

from dataclasses import replace

from planact.core.data.json import JsonObject, as_text
from planact.engine.job import Job
from planact.engine.schedule.fan_out import shared_sources
from planact.engine.schedule.graph import Graph, Node
from planact.planner import references
from planact.planner.sql_text import table_paths

_INLINE_CHARACTERS = 400


def instruction_of(graph: Graph, node: Node, elsewhere: str) -> str:
    """With short values filled in. `elsewhere` says where to find the others, whose path replaces its `{}`."""
    lookup = graph.lookup(node)

    def value(path: str) -> str:
        try:
            text = as_text(references.follow(path, lookup))
        except references.Unresolved:
            return elsewhere.format(path)
        # What comes from an item's line is shown nowhere else in full.
        return text if len(text) <= _INLINE_CHARACTERS or is_from_line(path, node) else elsewhere.format(path)

    roots = {references.root(path) for path in references.paths_in(node.task.instruction)}
    known = {name for name in roots if name in graph.nodes or name == references.INPUTS}
    return references.rewrite(node.task.instruction, known | ({references.ITEM} if node.parent else set()), value)


def is_from_line(path: str, node: Node) -> bool:
    """Whether a reference is to a field that the item lacks, and an item upstream has."""
    first, *rest = references.SEPARATORS.split(path.strip())
    own = node.item if isinstance(node.item, dict) else ()
    return first == references.ITEM and bool(rest) and rest[0] not in own and rest[0] in node.fields_of_line()


def inputs_split_up(graph: Graph, fan_out: Node) -> set[str]:
    """The inputs from which a fan-out's items were made. Giving each item the whole would cost its square."""
    tasks = [node.task for node in (fan_out, *graph.ancestors(fan_out))]
    paths = [path for task in tasks for path in ([task.for_each] if task.for_each else table_paths(task.sql or ""))]
    return {references.root(path[len("inputs.") :]) for path in paths if references.root(path) == references.INPUTS}


def job_of_team(outer: Job, outer_goal: str, graph: Graph, node: Node) -> Job:
    """The task is the team's goal. What it waits for, and its item, are added to the inputs."""
    task, left_out = node.task, inputs_split_up(graph, node.parent) if node.parent else set()
    left_out -= {
        references.root(path.strip().removeprefix("inputs.")) for path in references.paths_in(task.instruction)
    }
    inputs: JsonObject = {name: value for name, value in outer.inputs.items() if name not in left_out}
    given = {source.task.id: source.output for source in shared_sources(graph, node.parent or node)}
    for name, value in (given | ({references.ITEM: node.item} if node.parent else {})).items():
        while name in inputs:
            name += "_"
        inputs[name] = value
    instruction = instruction_of(graph, node, "({}, in the inputs)")
    goal = [
        instruction,
        node.parent and f"Do this for the input `{next(reversed(inputs))}` alone.",
        task.done_when and f"It is done when: {task.done_when}",
        node.lesson and f"An earlier attempt failed. The lesson: {node.lesson}",
        task.instruction != outer_goal and f"It is one part of this larger job, whose rest others do: {outer_goal}",
    ]
    text = "\n\n".join(part for part in goal if isinstance(part, str) and part)
    return replace(outer, goal=text, inputs=inputs, plan=None, output=task.output, versions={})
