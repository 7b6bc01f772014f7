"""Everything that can be known to be wrong with a plan before anything is spent."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from functools import lru_cache, partial
from itertools import islice

import networkx

from planact.core.errors import unknown
from planact.core.workspace import ARTIFACT_NAME
from planact.planner.plan import Plan, Task, paths_of, shape_of
from planact.planner.references import INPUTS, ITEM, paths_in, root
from planact.planner.team import Roster
from planact.roles.tools.workspace_tools import RESERVED_NAMES

_ID = re.compile(r"\w[\w:-]{0,199}")
_MAX_PROBLEMS = 30


def problems_of(plan: Plan, roster: Roster, inputs: Collection[str], max_tasks: int) -> list[str]:
    if not plan.tasks:
        return ["the plan has no tasks"]
    if len(plan.tasks) > max_tasks:
        return [f"the plan has {len(plan.tasks):,} tasks and the limit is {max_tasks:,}; merge some, or use for_each"]
    return list(islice(_problems(plan, roster, inputs), _MAX_PROBLEMS))


def _problems(plan: Plan, roster: Roster, inputs: Collection[str]) -> Iterator[str]:
    graph = plan.graph()
    for name, uses in Counter(task.id for task in plan.tasks).items():
        if uses > 1:
            yield f"the id {name!r} is used by {uses} tasks; give each its own"
    if not networkx.is_directed_acyclic_graph(graph):
        for knot in sorted(map(sorted, networkx.strongly_connected_components(graph))):
            if len(knot) > 1 or graph.has_edge(knot[0], knot[0]):
                cycle = [edge[0] for edge in networkx.find_cycle(graph.subgraph(knot), knot[0])]
                yield f"these tasks wait for each other in a cycle: {' -> '.join([*cycle, cycle[0]])}"
    ancestry = _Ancestry(graph)
    for task in plan.tasks:
        for problem in (*_naming(task, graph), *_assignment(task, roster), *_references(task, ancestry, inputs)):
            yield f"task {task.id!r}: {problem}"


def _naming(task: Task, graph: "networkx.DiGraph[str]") -> Iterator[str]:
    if not _ID.fullmatch(task.id) or task.id in (INPUTS, ITEM):
        yield f"an id has up to 200 letters, digits, underscores, dashes or colons, and is not {INPUTS!r} or {ITEM!r}"
    yield from (f"waits for an {unknown('task', name, graph)}" for name in task.after if name not in graph)
    for name in task.writes:
        if not ARTIFACT_NAME.fullmatch(name):
            yield f"{name!r} cannot name an artifact; use letters, digits, spaces, dots, dashes or underscores"
    if shape := shape_of(task):
        try:
            shape.check_schema()
        except ValueError as error:
            yield f"its output is not a valid JSON Schema: {error}"


def _assignment(task: Task, roster: Roster) -> Iterator[str]:
    if task.tool is not None:
        yield from _direct_call(task, roster)
    elif task.role is None:
        yield "give it a role and an instruction, or a tool and arguments"
    elif task.role not in roster.specialists:
        yield unknown("specialist", task.role, roster.specialists)
    else:
        if not task.instruction.strip():
            yield "give it an instruction"
        if task.arguments:
            yield "arguments are for a direct tool call; name the tool, or put them in the instruction"
        tools = roster.specialists[task.role].tools
        for name in task.must_call:
            if name not in tools and name not in RESERVED_NAMES:
                yield f"must_call, for {task.role}: {unknown('tool', name, tools)}"


def _direct_call(task: Task, roster: Roster) -> Iterator[str]:
    try:
        tool = roster.tool_for(task)
    except LookupError as error:
        yield str(error)
        return
    yield from (f"it must call {name}, not only {tool.name}" for name in task.must_call if name != tool.name)
    schema = tool.parameters.schema
    missing = [name for name in schema.get("required", ()) if name not in task.arguments]
    strays = [name for name in task.arguments if name not in schema.get("properties", {})]
    yield from (f"{tool.name} needs the argument {name!r}" for name in missing)
    if schema.get("additionalProperties") is False:
        yield from (f"{tool.name}: {unknown('argument', name, schema.get('properties', {}))}" for name in strays)
    if not missing and not strays and not any(paths_in(task.arguments)):
        try:
            tool.parameters.bind(task.arguments)
        except ValueError as error:
            yield f"invalid arguments for {tool.name}: {error}"


class _Ancestry:
    def __init__(self, graph: "networkx.DiGraph[str]") -> None:
        self.graph = graph
        self._asked: Counter[str] = Counter()
        self._descendants = lru_cache(maxsize=32)(partial(networkx.descendants, graph))

    def precedes(self, source: str, task: str) -> bool:
        """One search for a task that many refer to; a short one each time for the others."""
        self._asked[source] += 1
        if self._asked[source] > 8:
            return task in self._descendants(source)
        return source != task and networkx.has_path(self.graph, source, task)


def _references(task: Task, ancestry: _Ancestry, inputs: Collection[str]) -> Iterator[str]:
    graph = ancestry.graph
    in_instruction = [path for path in paths_in(task.instruction) if root(path) in graph or root(path) == INPUTS]
    for path in dict.fromkeys([*paths_of(task), *in_instruction]):
        source = root(path)
        if source == ITEM:
            if task.for_each in (None, path):
                yield f"${{{path}}} only has a meaning in a task with for_each"
        elif source == INPUTS:
            if (name := root(path.strip()[len(INPUTS) + 1 :])) and name not in inputs:
                yield f"${{{path}}}: {unknown('input', name, inputs)}"
        elif source not in graph:
            yield f"${{{path}}}: {unknown('task', source, graph)} (write $${{ for a literal ${{)"
        elif source not in task.after and not ancestry.precedes(source, task.id):
            yield f"${{{path}}} refers to a task that it does not wait for; add {source!r} to its `after`"
