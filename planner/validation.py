"""Everything that can be known to be wrong with a plan before anything is spent."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import islice

import networkx

from planact.core.errors import unknown
from planact.core.workspace import ARTIFACT_NAME
from planact.planner.ancestry import Ancestry
from planact.planner.brief import Brief
from planact.planner.plan import Plan, Task, TaskKind, kind_of, paths_of, shape_of, tables_read
from planact.planner.references import INPUTS, ITEM, paths_in, root
from planact.planner.team import Roster
from planact.roles.tools.workspace_tools import RESERVED_NAMES

_ID = re.compile(r"\w[\w:-]{0,199}")
_MAX_PROBLEMS = 30


def refuse(problems: list[str]) -> None:
    if problems:
        raise ValueError("the plan has these problems:\n" + "\n".join(f"- {problem}" for problem in problems))


def problems_of(
    plan: Plan, roster: Roster, brief: Brief, *, among: Collection[str] | None = None, checks_queries: bool = True
) -> list[str]:
    """`among` names the tasks that have yet to run. The team may have changed since the others did.

    The queries of a run that is under way are not checked again, since a wrong one may have been replaced by now.
    """
    max_tasks = brief.limits.tasks
    if not plan.tasks:
        return ["the plan has no tasks"]
    if len(plan.tasks) > max_tasks:
        return [f"the plan has {len(plan.tasks):,} tasks and the limit is {max_tasks:,}; merge some, or use for_each"]
    problems = list(islice(_problems(plan, roster, brief.named_inputs, among), _MAX_PROBLEMS))
    if problems or not (checks_queries and brief.checks_queries) or not any(task.sql for task in plan.tasks):
        return problems
    from planact.planner.queries import problems_of_queries

    return list(islice(problems_of_queries(plan, brief, among), _MAX_PROBLEMS))


def _problems(plan: Plan, roster: Roster, inputs: Collection[str], among: Collection[str] | None) -> Iterator[str]:
    graph = plan.graph()
    for name, uses in Counter(task.id for task in plan.tasks).items():
        if uses > 1:
            yield f"the id {name!r} is used by {uses} tasks; give each its own"
    if not networkx.is_directed_acyclic_graph(graph):
        for knot in sorted(map(sorted, networkx.strongly_connected_components(graph))):
            if len(knot) > 1 or graph.has_edge(knot[0], knot[0]):
                cycle = [edge[0] for edge in networkx.find_cycle(graph.subgraph(knot), knot[0])]
                yield f"these tasks wait for each other in a cycle: {' -> '.join([*cycle, cycle[0]])}"
    ancestry = Ancestry(graph)
    for task in plan.tasks:
        assignment = _assignment(task, roster) if among is None or task.id in among else ()
        for problem in (*_naming(task, graph), *assignment, *_references(task, ancestry, inputs)):
            yield f"task {task.id!r}: {problem}"
    if plan.answer is not None and not any(paths_in(plan.answer)):
        yield f'answer: it must refer to a result, as in "${{{plan.tasks[-1].id}}}"'
    for path in paths_in(plan.answer):
        yield from (f"answer: {problem}" for problem in _unknown_source(path, graph, inputs))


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
    if task.tolerate and not task.for_each:
        yield "tolerate counts the failed items of a fan-out, so it needs for_each"
    if kind_of(task) is not TaskKind.MAP and (task.pack or task.choose_from or not task.reuse):
        yield "pack, reuse and choose_from are for a map step, which has an instruction and no role, tool or sql"
    if (task.sample or task.agreement) and not (kind_of(task) is TaskKind.MAP and task.for_each):
        yield "sample and agreement are for a map step with for_each, which has an instruction and no role, tool or sql"
    if task.choose_from and task.output:
        yield "with choose_from the result is one of those rows, so it takes no `output`"
    match kind_of(task):
        case TaskKind.SQL:
            if not (task.sql or "").strip():
                yield "its sql is empty"
            if task.for_each:
                yield "a sql task reads whole tables, so it takes no for_each; use a JOIN or GROUP BY"
            yield from _unused(task, "a sql task", "role", "tool", "arguments", "must_call", "writes")
        case TaskKind.CALL:
            yield from _direct_call(task, roster)
        case TaskKind.MAP:
            if not task.instruction.strip():
                yield "give it a role and an instruction, or a tool and arguments, or sql"
            yield from _unused(task, "a task with no role or tool", "arguments", "must_call", "writes")
        case TaskKind.SPECIALIST:
            yield from _specialists_task(task, task.role or "", roster)


def _specialists_task(task: Task, role: str, roster: Roster) -> Iterator[str]:
    if role not in roster.specialists:
        yield unknown("specialist", role, roster.specialists)
        return
    if not task.instruction.strip():
        yield "give it an instruction"
    if task.arguments:
        yield "arguments are for a direct tool call; name the tool, or put them in the instruction"
    if role in roster.teams:
        yield from _unused(task, "a team's task", "must_call", "writes")
        return
    tools = roster.specialists[role].tools
    for name in task.must_call:
        if name not in tools and name not in RESERVED_NAMES:
            yield f"must_call, for {role}: {unknown('tool', name, tools)}"


def _unused(task: Task, kind: str, *fields: str) -> Iterator[str]:
    yield from (f"{kind} takes no `{name}`" for name in fields if getattr(task, name))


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


def _references(task: Task, ancestry: Ancestry, inputs: Collection[str]) -> Iterator[str]:
    graph = ancestry.graph
    in_instruction = [path for path in paths_in(task.instruction) if root(path) in graph or root(path) == INPUTS]
    tables = [path for path in tables_read(task.sql) if root(path) == INPUTS]
    for path in dict.fromkeys([*paths_of(task), *in_instruction, *tables]):
        source = root(path)
        if source == ITEM:
            if task.for_each in (None, path):
                yield f"${{{path}}} only has a meaning in a task with for_each"
        elif source not in graph:
            yield from _unknown_source(path, graph, inputs)
        elif source not in task.after and not ancestry.precedes(source, task.id):
            yield f"${{{path}}} refers to a task that it does not wait for; add {source!r} to its `after`"


def _unknown_source(path: str, tasks: Collection[str], inputs: Collection[str]) -> Iterator[str]:
    if (source := root(path)) == INPUTS:
        if (name := root(path.strip()[len(INPUTS) + 1 :])) and name not in inputs:
            yield f"${{{path}}}: {unknown('input', name, inputs)}"
    elif source not in tasks:
        yield f"${{{path}}}: {unknown('task', source, tasks)} (write $${{ for a literal ${{)"
