"""The plan as it is being carried out: a node for each task, and for each item of a fan-out."""

import math
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal

import networkx

from planact.core.data.json import Json, JsonObject
from planact.core.journal import keys
from planact.planner.plan import Plan, Task
from planact.planner.references import INPUTS, ITEM, Lookup


@dataclass(eq=False, slots=True)
class Node:
    task: Task
    version: int
    order: tuple[float, ...]
    """Its place in the plan, whenever it was added."""
    rank: float = 0
    """The length of the longest path from here to the end."""
    status: Literal["pending", "succeeded", "failed", "skipped"] = "pending"
    settled: bool = False
    """A failed task is not settled while a repair may still revive it."""
    output: Json = None
    error: str | None = None
    """For a skipped task, set only if a failure blocked it."""
    blockers: int = 0
    dependents: list["Node"] = field(default_factory=list)
    parent: "Node | None" = None
    item: Json = None
    children: list["Node"] | None = None
    repairs: int = 0
    lesson: str = ""
    attempts: tuple[str, ...] = ()
    """The scopes of earlier attempts at this work."""

    @property
    def scope(self) -> str:
        return keys.task(self.task.id, self.version)


class Graph:
    def __init__(self, inputs: JsonObject, first_versions: Mapping[str, int]) -> None:
        self.nodes: dict[str, Node] = {}
        self.retired: set[str] = set()
        """The scopes that a repair or a revision has replaced."""
        self.versions = {name: version - 1 for name, version in first_versions.items()}
        self._inputs = inputs
        self.adopted = Plan(tasks=[])
        """As it was adopted, before any repair."""

    def in_order(self) -> list[Node]:
        return sorted(self.nodes.values(), key=lambda node: node.order)

    def scopes(self) -> frozenset[str]:
        """Of every attempt at every task so far."""
        return frozenset(self.retired | {node.scope for node in self.nodes.values()})

    def plan(self) -> Plan:
        return self.adopted.model_copy(update={"tasks": [node.task for node in self.in_order() if not node.parent]})

    def adopt(self, plan: Plan) -> list[Node]:
        """Switch to a plan, keeping each task that is unchanged along with all before it. Returns the new nodes."""
        before, self.nodes, self.adopted = self.nodes, {}, plan
        positions = {task.id: position for position, task in enumerate(plan.tasks)}
        fresh = []
        for name in networkx.topological_sort(plan.graph()):
            task, order = plan.tasks[positions[name]], (positions[name], math.inf)
            old = before.get(name)
            if old and old.task == task and all(self.nodes[other] is before[other] for other in task.after):
                old.order, old.dependents, self.nodes[name] = order, [], old
                for index, child in enumerate(old.children or ()):
                    child.order, self.nodes[child.task.id] = (positions[name], index), child
            else:
                fresh.append(self._add(task, order))
        self.retired |= {node.scope for name, node in before.items() if self.nodes.get(name) is not node}
        for node in fresh:
            self._link(node)
        for node in reversed(fresh):
            node.rank = node.task.estimate + max((later.rank for later in node.dependents), default=0)
        return fresh

    def retry(self, node: Node, task: Task, added: list[Task]) -> list[Node]:
        """Give a task a new version, after any added tasks. Returns the nodes to run."""
        self.retired.add(node.scope)
        node.attempts += (node.scope,)
        node.task, node.version = task, self._next_version(task.id)
        node.status, node.output, node.error = "pending", None, None
        extra = [
            self._add(entry, (*node.order[:-1], node.version, index, math.inf)) for index, entry in enumerate(added)
        ]
        for entry in extra:
            entry.rank, entry.repairs, entry.attempts = node.rank + entry.task.estimate, node.repairs, node.attempts
        for entry in (*extra, node):
            self._link(entry)
        return [*extra, node]

    def fan_out(self, node: Node, items: list[Json]) -> list[Node]:
        node.children, node.blockers = [], len(items)
        for index, item in enumerate(items):
            task = node.task.model_copy(update={"id": keys.item(node.task.id, index), "for_each": None})
            child = self._add(task, (*node.order[:-1], index))
            child.parent, child.item, child.rank, child.dependents = node, item, node.rank, [node]
            child.attempts = node.attempts
            node.children.append(child)
        return node.children

    def before(self, node: Node) -> list[Node]:
        return [self.nodes[name] for name in dict.fromkeys(node.task.after)]

    def ancestors(self, node: Node) -> Iterator[Node]:
        """Nearest first, in an order that only the plan decides."""
        queue = deque(self.before(node))
        seen = set(queue)
        while queue:
            yield (ancestor := queue.popleft())
            unseen = [other for other in self.before(ancestor) if other not in seen]
            seen.update(unseen)
            queue += unseen

    def descendants(self, node: Node) -> set[str]:
        """The ids of all that would have to run again after this node."""
        top = node.parent or node
        later = networkx.descendants(self.plan().graph(), top.task.id)
        owners = [self.nodes[name] for name in later] + ([] if node.parent else [node])
        return later | {top.task.id} | {child.task.id for owner in owners for child in owner.children or ()}

    def lookup(self, node: Node) -> Lookup:
        return lambda name: self._inputs if name == INPUTS else node.item if name == ITEM else self.nodes[name].output

    def last(self, *, among_succeeded: bool = False) -> list[Node]:
        """The tasks that no other waits for."""
        nodes = [
            node for node in self.in_order() if not node.parent and (node.status == "succeeded" or not among_succeeded)
        ]
        awaited = {name for node in nodes for name in node.task.after}
        return [node for node in nodes if node.task.id not in awaited]

    def _add(self, task: Task, order: tuple[float, ...]) -> Node:
        self.nodes[task.id] = Node(task, self._next_version(task.id), order)
        return self.nodes[task.id]

    def _link(self, node: Node) -> None:
        unsettled = [other for other in self.before(node) if not other.settled]
        node.blockers = len(unsettled)
        for other in unsettled:
            other.dependents.append(node)

    def _next_version(self, name: str) -> int:
        self.versions[name] = self.versions.get(name, 0) + 1
        return self.versions[name]


def outputs_by_scope(nodes: Iterator[Node] | list[Node]) -> dict[str, Json]:
    """What succeeded, a fan-out's items included."""
    return {
        entry.scope: entry.output
        for node in nodes
        for entry in (node, *(node.children or ()))
        if entry.status == "succeeded"
    }
