"""Which tasks of a run belong in its job: those that led to the answer, and those that made a write."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import date

from planact.core.data.json import Json, as_text
from planact.core.data.tables import as_records
from planact.core.journal import keys
from planact.core.journal.steps import Kind, Step
from planact.core.workspace import output_name
from planact.engine.run.final_plan import tries_that_failed
from planact.engine.run.stored_run import StoredRun
from planact.planner import references
from planact.planner.nodes import Item, Node, TaskState, has_results
from planact.planner.plan import Task, sources_of
from planact.reflection.tracing.contents import Source
from planact.reflection.tracing.figures import passages_in
from planact.reflection.tracing.trace import Tracer
from planact.roles.tools.workspace_tools import STAYS_IN_THE_RUN
from planact.scenario.saving.values import has_phrase, scalars_in

_ONLY_FOR_LOOKING = ("describe_table", "list_files")
_FIRST_ROWS = re.compile(r"(?is)(?!.*\border\s+by\b).*\blimit\s+\d+\s*;?\s*")


class Work:
    """What each task of a stored run did."""

    def __init__(self, stored: StoredRun) -> None:
        self.stored, self.graph = stored, stored.scheduler.graph
        tries = set(tries_that_failed(self.graph))
        self.nodes = [node for node in self.graph.nodes.values() if node not in tries]
        """In the plan's order, without the coordinator's tries that failed."""
        self._writers = {
            step.data["name"]: self._node_of(step.data["scope"]) for step in stored.history.of_kind(Kind.ARTIFACT)
        }
        self._writers |= {output_name(node.id): node for node in self.nodes}

    def steps(self, node: Node) -> Iterator[Step]:
        """Of its last attempt, with those of its items and of its team."""
        states = (node, *(node.items or ()))
        scopes = [state.kept if isinstance(state, Item) and state.kept else state.scope for state in states]
        for scope in self.stored.history.with_teamwork(scopes):
            yield from self.stored.history.within(scope)

    def writes(self, node: Node) -> list[str]:
        """The writing tools that it called. An earlier attempt may have made the call in its stead."""
        steps = list(self.steps(node))
        tools = [step.data["tool"] for step in Kind.CALL.among(steps) if step.data["effect"] != "read"]
        tools += [step.data["tool"] for step in Kind.TOOL.among(steps) if step.data.get("reused")]
        return [tool for tool in dict.fromkeys(tools) if tool not in STAYS_IN_THE_RUN]

    def read_from_workspace(self, node: Node) -> list[Node]:
        """The tasks whose results or artifacts it read. In a later round it need not have named them."""
        names = (name for step in Kind.TOOL.among(self.steps(node)) for name, _ in step.data.get("reads", ()))
        writers = (self._writers.get(name) for name in names)
        return [each for each in dict.fromkeys(writers) if each and each.origin.number < node.origin.number]

    def with_sources(self, nodes: Iterable[Node]) -> list[Node]:
        """These and all that they need, in the plan's order."""
        found, waiting, known = set[Node](), list(nodes), {node.id: node for node in self.nodes}
        while waiting:
            if (node := waiting.pop()) not in found:
                found.add(node)
                waiting += [known[name] for name in (*node.task.after, *sources_of(node.task)) if name in known]
                waiting += self.read_from_workspace(node)
        return [node for node in self.nodes if node in found]

    def _node_of(self, scope: str) -> Node | None:
        return self.graph.nodes.get(re.split(r"[\[.~]", keys.task_of(scope) or "")[0])


def plans_answer(work: Work) -> Json:
    """The plan's own `answer`, unless a model wrote another in its place."""
    verdict, answer = work.stored.scheduler.plan.verdict, work.graph.adopted.answer
    if verdict.plans_answer and verdict.plans_answer["type"] == "done":
        return answer
    # Where a task failed, that is why the answer was not put together.
    named = [work.graph.nodes.get(references.root(path)) for path in references.paths_in(answer)]
    return answer if verdict.plans_answer is None and all(node in work.nodes for node in named if node) else None


def needed(work: Work) -> list[Node]:
    """A task of the user's own plan is always needed."""
    own = {task.id for task in work.stored.job.plan.tasks} if work.stored.job.plan else set()
    wanted = [node for node in work.nodes if node.id in own or work.writes(node) or _had_nothing_to_do(node)]
    if (answer := plans_answer(work)) is not None:
        named = {references.root(path) for path in references.paths_in(answer)}
        return work.with_sources([*wanted, *(node for node in work.nodes if node.id in named)])
    kept = [node for node in work.nodes if node in wanted or has_results(node)]
    for node in [node for node in kept if node not in wanted]:
        others = [other for other in kept if other is not node]
        if others and _only_looked(node, others, work) and node not in work.with_sources(others):
            kept = others
    return work.with_sources(kept)


def _had_nothing_to_do(node: Node) -> bool:
    """Its condition did not hold or its list was empty, so on another day it may well write."""
    states: Sequence[TaskState] = [node] if node.items is None else node.items
    is_idle = all(each.status == "skipped" and not each.error for each in states)
    return is_idle and bool(node.task.tool or node.task.role)


def _only_looked(node: Node, others: list[Node], work: Work) -> bool:
    """For an answer in words. A task is kept unless it is a query, or a call that was made again, that gave nothing."""
    task = node.task
    if task.tool in _ONLY_FOR_LOOKING:
        return True
    query = _query_of(task)
    if query and _FIRST_ROWS.fullmatch(query) and others[-1].fan:
        return True
    later = [other for other in others if other.origin.number > node.origin.number]
    is_outdated = bool(later) if query else any(task.tool and other.task.tool == task.tool for other in later)
    return is_outdated and not node.fan and not _adds_to_the_answer(node, others, work)


def _query_of(task: Task) -> str | None:
    return task.sql or (as_text(task.arguments.get("sql")) if task.tool == "sql_query" else None)


def _adds_to_the_answer(node: Node, others: list[Node], work: Work) -> bool:
    """Whether the answer has a figure or a name that only this task accounts for."""
    answer, goal = work.stored.ending.output, work.stored.scheduler.history.goal
    own, rest = _source(node), [_source(other) for other in others]
    elsewhere = "\n".join(source.text for source in rest)
    names = (value for _, value in scalars_in(own.value) if isinstance(value, str) and len(value) > 2)
    if any(has_phrase(as_text(answer), name) and not has_phrase(elsewhere, name) for name in names):
        return True
    passages, day = list(passages_in(answer)), date.fromtimestamp(work.stored.record.created)
    return len(Tracer([*rest, own], goal, day).trace(passages)) > len(Tracer(rest, goal, day).trace(passages))


def _source(node: Node) -> Source:
    return Source([as_records(node.output), None if _query_of(node.task) else node.task.arguments], node.scope)
