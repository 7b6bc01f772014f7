"""The plan as it is being carried out: a node for each task, and for each item of a fan-out."""

import math
from collections import deque
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import networkx

from planact.core.data.json import Json, JsonObject
from planact.core.journal import keys
from planact.core.journal.rows import EffectKind
from planact.planner.plan import Plan, Task, sources_besides_list
from planact.planner.references import INPUTS, ITEM, ITEM_LINE, SEPARATORS, Lookup


@dataclass(frozen=True)
class Place:
    """Where a graph is among the teams. By default it is the run's own."""

    prefix: str = ""
    """Of the names of its work."""
    teams: tuple[str, ...] = ()
    """Their roles' names, the outermost first."""


@dataclass(eq=False, slots=True, weakref_slot=True)
class Node:
    task: Task
    version: int
    order: tuple[float, ...]
    """Its place in the plan, whenever it was added."""
    place: Place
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
    upstream: "Node | None" = None
    """Of a stage: the fan-out that it goes over. Of a stage's item: the item that it is made from."""
    kept: str | None = None
    """Of an item that a revision did not redo: the scope that did it."""
    fan: "FanOutState | None" = None
    source: str = ""
    """The scope of the round or the review that put it in the graph."""
    direct: EffectKind | None = None
    """Of a tool that the coordinator called itself: its effect."""
    sees: Sequence["Node"] | None = None
    """Set if a round started it: the tasks of earlier rounds, whose results are in its workspace."""
    gap: str | None = None
    """What its agent left undone."""
    inner: "Graph | None" = None
    """Of a team's task that has begun: the team's own tasks."""

    @property
    def name(self) -> str:
        """Its id, after those of the teams' tasks that it is inside."""
        return self.place.prefix + self.task.id

    @property
    def scope(self) -> str:
        return keys.task(self.name, self.version)

    def line(self) -> Iterator["Node"]:
        """All that is upstream, nearest first."""
        node = self
        while node.upstream:
            yield (node := node.upstream)

    def fields_of_line(self) -> JsonObject:
        """Of this item and of those upstream, the nearest winning."""
        items = [node.item for node in (self, *self.line())]
        fields = {name: value for item in reversed(items) if isinstance(item, dict) for name, value in item.items()}
        return {"first_item": items[-1]} | fields


@dataclass(eq=False, slots=True)
class FanOutState:
    """What a task with `for_each` has besides. fan_out.py has its rules."""

    replaces: Node | None = None
    """The earlier version, whose finished items may be kept."""
    flows: bool = False
    """Whether each item starts as soon as its upstream item has ended."""
    read: dict[str, str] = field(default_factory=dict)
    """The scope of each task whose whole result its items were given."""
    wave: list[Node] = field(default_factory=list)
    """The items at work: all of them, then those that a repair sent round again."""
    unrepaired: list[Node] = field(default_factory=list)


class Graph:
    def __init__(
        self, inputs: JsonObject, first_versions: Mapping[str, int], place: Place, *, item_by_item: bool = True
    ) -> None:
        self.place = place
        self.nodes: dict[str, Node] = {}
        self.keepers: dict[str, Node] = {}
        """By the scope of an item that a revision did not redo: the latest item to keep its work."""
        self.retired: set[str] = set()
        """The scopes that a repair or a revision has replaced."""
        self.withdrawn: dict[str, Node] = {}
        """The tasks that a user's message took out of the plan, until they are planned again."""
        self.versions = {name: version - 1 for name, version in first_versions.items()}
        self._inputs, self._item_by_item = inputs, item_by_item
        self.adopted = Plan(tasks=[])
        """As it was adopted, before any repair."""

    def in_order(self) -> list[Node]:
        return sorted(self.nodes.values(), key=lambda node: node.order)

    def at_any_depth(self) -> Iterator[Node]:
        """In order, with each team's tasks after its own."""
        for node in self.in_order():
            yield node
            yield from node.inner.at_any_depth() if node.inner else ()

    def scopes(self) -> frozenset[str]:
        """Of every attempt at every task so far."""
        return frozenset(self.retired.union(self.keepers, (node.scope for node in self.nodes.values())))

    def plan(self) -> Plan:
        return self.adopted.model_copy(update={"tasks": [node.task for node in self.in_order() if not node.parent]})

    def adopt(self, plan: Plan, again: Container[str] = ()) -> list[Node]:
        """Switch to a plan. Returns the new nodes.

        A task is kept if it is unchanged along with all before it, unless it is to run `again`.
        """
        before, self.nodes, self.adopted = self.nodes, {}, plan
        positions = {task.id: position for position, task in enumerate(plan.tasks)}
        fresh = []
        for name in networkx.topological_sort(plan.graph()):
            task, order = plan.tasks[positions[name]], (positions[name], math.inf)
            old = before.get(name)
            same = old and old.task == task and name not in again
            if old and same and all(self.nodes[other] is before[other] for other in task.after):
                old.order, old.dependents, self.nodes[name] = order, [], old
                for index, child in enumerate(old.children or ()):
                    child.order, self.nodes[child.task.id] = (positions[name], index), child
            else:
                fresh.append(self._add(task, order, self.withdrawn.pop(name, old)))
        replaced = [node for name, node in before.items() if self.nodes.get(name) is not node]
        self.retired |= {scope for node in replaced for scope in (node.scope, node.kept) if scope}
        for node in fresh:
            self._link(node)
        for node in reversed(fresh):
            node.rank = node.task.estimate + max((later.rank for later in node.dependents), default=0)
        return fresh

    def withdraw_unfinished(self) -> None:
        """A failed task that was waiting for its repair stays, as failed."""
        tasks = [node for node in self.in_order() if not node.parent]
        self.withdrawn |= {node.task.id: node for node in tasks if node.status == "pending"}
        ended = [node for node in tasks if node.status != "pending"]
        for node in ended:
            node.settled = True
        self.adopt(self.adopted.model_copy(update={"tasks": [node.task for node in ended], "answer": None}))

    def retry(self, node: Node, task: Task, added: list[Task]) -> list[Node]:
        """Give a task a new version, after any added tasks. Returns the nodes to run."""
        self.retired.add(node.scope)
        node.attempts += (node.scope,)
        node.task, node.version = task, self._next_version(task.id)
        node.status, node.output, node.error, node.inner = "pending", None, None, None
        extra = [
            self._add(entry, (*node.order[:-1], node.version, index, math.inf)) for index, entry in enumerate(added)
        ]
        for entry in extra:
            entry.rank, entry.repairs, entry.attempts = node.rank + entry.task.estimate, node.repairs, node.attempts
            entry.source, entry.sees = node.source, node.sees
        for entry in (*extra, node):
            self._link(entry)
        return [*extra, node]

    def fan_out(self, node: Node, items: list[Json]) -> list[Node]:
        """Returns the nodes that no longer wait for anything: its items, and the stages that follow it."""
        node.children, node.blockers = [], len(items)
        upstream = node.upstream and node.upstream.children
        for index, item in enumerate(items):
            task = node.task.model_copy(update={"id": keys.item(node.task.id, index), "for_each": None, "tolerate": 0})
            child = self._add(task, (*node.order[:-1], index))
            child.parent, child.item, child.rank, child.dependents = node, item, node.rank, [node]
            child.attempts = node.attempts
            if upstream:
                # Later stages go first, so that whole lines finish early and every stage's cost is soon known.
                child.upstream, child.rank = upstream[index], upstream[index].rank + 1e-6
                if not upstream[index].settled:
                    child.blockers = 1
                    upstream[index].dependents.append(child)
            node.children.append(child)
        unblocked = [child for child in node.children if not child.blockers] if items else [node]
        for stage in [later for later in node.dependents if _flows_from(later, node)]:
            stage.blockers -= 1
            unblocked += [] if stage.blockers else [stage]
        return unblocked

    def settle(self, node: Node) -> list[Node]:
        """Returns the nodes that no longer wait for anything."""
        node.settled = True
        waiting = [later for later in node.dependents if not _flows_from(later, node)]
        for later in waiting:
            later.blockers -= 1
        return [later for later in waiting if not later.blockers]

    def awaited(self, node: Node) -> list[Node]:
        """What must have ended for it to start. For an item, its fan-out has already seen to all but one."""
        if node.parent:
            return [node.upstream] if node.upstream else []
        return [other for other in self.before(node) if not _flows_from(node, other)]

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

    def visible_to(self, node: Node) -> Iterator[Node]:
        """Its ancestors, but of the stages that it flows from only its own line."""
        flows = node.parent and node.parent.fan and node.parent.fan.flows
        line = {item.parent: item for item in node.line()} if flows else {}
        return (line.get(ancestor, ancestor) for ancestor in self.ancestors(node))

    def descendants(self, node: Node) -> set[str]:
        """The ids of all that would have to run again after this node."""
        top = node.parent or node
        later = networkx.descendants(self.plan().graph(), top.task.id)
        owners = [self.nodes[name] for name in later] + ([] if node.parent else [node])
        items = [item for owner in owners for item in owner.children or ()]
        return later | {top.task.id} | {item.task.id for item in items if not _in_another_line(item, node, later)}

    def lookup(self, node: Node) -> Lookup:
        def find(name: str) -> Json:
            if name in (ITEM, ITEM_LINE):
                return node.item if name == ITEM else node.fields_of_line()
            return self._inputs if name == INPUTS else self.nodes[name].output

        return find

    def last(self, *, among_succeeded: bool = False) -> list[Node]:
        """The tasks that no other waits for."""
        nodes = [node for node in self.in_order() if not node.parent and (has_results(node) or not among_succeeded)]
        awaited = {name for node in nodes for name in node.task.after}
        return [node for node in nodes if node.task.id not in awaited]

    def _add(self, task: Task, order: tuple[float, ...], old: Node | None = None) -> Node:
        node = self.nodes[task.id] = Node(task, self._next_version(task.id), order, self.place)
        if task.for_each:
            node.fan = FanOutState()
            if old and old.fan and self._item_by_item:
                node.fan.replaces = old.fan.replaces if old.children is None else old
        return node

    def _link(self, node: Node) -> None:
        if node.fan and self._item_by_item:
            first, *rest = SEPARATORS.split(node.task.for_each or "")
            if rest[:1] in ([], ["*"]) and first in self.nodes and self.nodes[first].fan:
                node.upstream = self.nodes[first]
                node.fan.flows = {stage.task.id for stage in node.line()}.isdisjoint(sources_besides_list(node.task))
        unsettled = [other for other in self.awaited(node) if not other.settled]
        node.blockers = len(unsettled)
        for other in unsettled:
            other.dependents.append(node)

    def _next_version(self, name: str) -> int:
        self.versions[name] = self.versions.get(name, 0) + 1
        return self.versions[name]


def has_results(node: Node) -> bool:
    """Whether it succeeded, or is a failed fan-out of which some items did."""
    items = node.children or () if node.status == "failed" else ()
    return node.status == "succeeded" or any(item.status == "succeeded" for item in items)


def outputs_by_scope(nodes: Iterator[Node] | list[Node]) -> dict[str, Json]:
    """What succeeded, a fan-out's items and a team's own tasks included."""
    done = [entry for node in nodes for entry in (node, *(node.children or ())) if entry.status == "succeeded"]
    inner = [each for entry in done if entry.inner for each in entry.inner.at_any_depth()]
    done = [*(each for each in inner if each.status == "succeeded"), *done]
    return {entry.kept: entry.output for entry in done if entry.kept} | {entry.scope: entry.output for entry in done}


def _flows_from(stage: Node, other: Node) -> bool:
    """Then the stage waits only until `other` has its items, and not until they end."""
    return bool(stage.fan and stage.fan.flows and other.children is not None and other in stage.line())


def _in_another_line(item: Node, changed: Node, later: set[str]) -> bool:
    """Whether it flows from a sibling of the changed item, and waits for nothing else that changes."""
    for stage in (item, *item.line()):
        if changed.parent and stage.parent is changed.parent:
            return stage is not changed
        if not (owner := stage.parent) or not (owner.fan and owner.fan.flows):
            return False
        if not later.isdisjoint(set(owner.task.after) - {other.task.id for other in owner.line()}):
            return False
    return False
