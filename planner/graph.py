"""The plan as it is being carried out: a node for each task, and what each still waits for."""

import math
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count
from operator import attrgetter

from planact.core.data.json import Json
from planact.planner.brief import Brief
from planact.planner.change import PlanChange
from planact.planner.nodes import FanOut, Item, Node, Nodes, Origin, Place, TaskState, has_results, release
from planact.planner.plan import Plan, Task
from planact.planner.references import INPUTS, ITEM, ITEM_LINE, Lookup
from planact.planner.types import types_at_path
from planact.planner.versions import Versions

_ITEM_ID = re.compile(r"(.+)\[(0|[1-9][0-9]{0,8})\]")


class Graph(Nodes):
    def __init__(self, brief: Brief, place: Place) -> None:
        self.brief = brief
        self.place = place
        super().__init__()
        self.adopted = Plan(tasks=[])
        """As the latest change left it, before any repair."""
        self.retired: set[str] = set()
        """The scopes that a repair or a revision has replaced."""
        self.keepers: dict[str, Item] = {}
        """By the scope of an item that a revision did not redo: the latest item to keep its work."""
        self.withdrawn: dict[str, Node] = {}
        """The tasks that a user's message took out of the plan, until they are planned again."""
        self.versions = Versions(brief.versions)
        self._positions = count()

    @property
    def size(self) -> int:
        """The number of its tasks and their items."""
        return len(self.nodes) + sum(len(node.items or ()) for node in self.nodes.values() if node.fan)

    def find(self, name: str) -> TaskState | None:
        """A task by its id, or an item by one such as `shops[3]`."""
        if not (parts := _ITEM_ID.fullmatch(name)):
            return self.nodes.get(name)
        items = node.items if (node := self.nodes.get(parts[1])) else None
        return items[int(parts[2])] if items and int(parts[2]) < len(items) else None

    def at(self, name: str) -> TaskState:
        """The same, for an id that is known to be there."""
        found = self.find(name)
        assert found is not None, name
        return found

    def plan(self) -> Plan:
        return self.adopted.model_copy(update={"tasks": [node.task for node in self.nodes.values()]})

    def apply(self, change: PlanChange, origin: Origin) -> list[Node]:
        """Returns the nodes to run: the change's own tasks, and all that comes after one that it replaces."""
        listed = {task.id: task for task in change.tasks}
        removed = [self.nodes[name] for name in change.remove if name in self.nodes and name not in listed]
        replaced = self._with_descendants(self.nodes[name] for name in listed if name in self.nodes)
        redone = {node.id: node.task for node in replaced if node not in removed}
        self._retire([*removed, *replaced])
        for node in removed:
            del self.nodes[node.id]
        fresh = [self._add(task, origin) for task in (redone | listed).values()]
        if redone:
            fresh.sort(key=attrgetter("order"))
        self._link(fresh)
        self._rank(fresh)
        about = {
            "intent": change.intent or self.adopted.intent,
            "assumptions": change.assumptions or self.adopted.assumptions,
        }
        tasks = [node.task for node in self.nodes.values()]
        self.adopted = self.adopted.model_copy(update={"tasks": tasks, "answer": change.answer, **about})
        return fresh

    def withdraw_unfinished(self) -> None:
        """A failed task that was waiting for its repair stays, as failed."""
        pending = [node for node in self.nodes.values() if node.status == "pending"]
        self._retire(pending)
        for node in pending:
            self.withdrawn[node.id] = self.nodes.pop(node.id)
        for node in self.nodes.values():
            node.settled = True
        self.adopted = self.plan().model_copy(update={"answer": None})

    def retry(self, state: TaskState, task: Task, added: Sequence[Task] = ()) -> list[TaskState]:
        """Give a task or an item a new version, after any added tasks. Returns what is ready to run."""
        self.retired.add(state.scope)
        state.retries = replace(state.retries, scopes=(*state.retries.scopes, state.scope))
        state.status, state.output, state.error, state.inner = "pending", None, None, None
        state.types, state.notes = None, ()
        if isinstance(state, Item):
            state.settled_by = None
            state.repaired_task, state.version = task, self.versions.next_of_item(state.parent.id, state.index)
            return [state]
        state.task, state.version = task, self.versions.next(task.id)
        parts = [self._add(part, state.origin) for part in added]
        for index, part in enumerate(parts):
            part.order = (*state.order[:-1], state.version, index, math.inf)
            part.rank, part.retries = state.rank + part.task.estimate, replace(state.retries, lesson="")
            part.dependents.append(state)
        if parts:
            self.nodes = {node.id: node for node in sorted(self.nodes.values(), key=attrgetter("order"))}
        self._link(parts)
        state.blockers = len(parts)
        return [node for node in (*parts, state) if not node.blockers]

    def settle(self, node: Node) -> list[Node]:
        """Returns the nodes that no longer wait for anything."""
        node.settled = True
        return release(later for later in node.dependents if not (later.fan and later.fan.flows_from(node)))

    def awaited(self, state: TaskState) -> list[TaskState]:
        """What must have ended for it to start. An item's fan-out has already seen to all but its upstream item."""
        if isinstance(state, Item):
            return [state.upstream] if state.upstream else []
        return [other for other in self.before(state) if not (state.fan and state.fan.flows_from(other))]

    def before(self, state: TaskState) -> list[Node]:
        return [self.nodes[name] for name in dict.fromkeys(state.task.after)]

    def ancestors(self, state: TaskState) -> Iterator[Node]:
        """Nearest first, in an order that only the plan decides."""
        queue = deque(self.before(state))
        seen = set(queue)
        while queue:
            yield (ancestor := queue.popleft())
            unseen = [other for other in self.before(ancestor) if other not in seen]
            seen.update(unseen)
            queue += unseen

    def visible_to(self, state: TaskState) -> list[TaskState]:
        """In order: its ancestors and, in a round, the tasks of earlier rounds.

        An item that starts as soon as its upstream item has ended sees only its own line of the earlier stages.
        """
        line = {item.parent: item for item in state.line()} if isinstance(state, Item) and state.fan.flows else {}
        origin = state.top.origin
        earlier = (
            {node for node in self.nodes.values() if node.origin.number < origin.number} if origin.is_round else set()
        )
        nodes = sorted(earlier.union(self.ancestors(state)), key=attrgetter("order"))
        return [node if node in earlier else line.get(node, node) for node in nodes]

    def affected_by(self, state: TaskState) -> set[TaskState]:
        """Itself, and all that would have to run again after it."""
        later = self._with_descendants([state.top])
        affected: set[TaskState] = {state, *later}
        names = {node.id for node in later if node is not state.top}
        for node in later:
            if node.fan and node is not state.parent:
                spared = isinstance(state, Item) and node.fan.flows_only_from(state.parent, names)
                affected.update(item for item in node.items or () if not spared or state in list(item.line()))
        return affected

    def lookup(self, state: TaskState) -> Lookup:
        def find(name: str) -> Json:
            if name == ITEM:
                return state.value if isinstance(state, Item) else None
            if name == ITEM_LINE:
                return state.fields_of_line() if isinstance(state, Item) else {}
            return self.brief.named_inputs if name == INPUTS else self.nodes[name].held

        return find

    def types_at(self, path: str, state: TaskState) -> Json:
        """The types of what a task's reference names."""
        return types_at_path(path, state, self.nodes, self.brief.named_input_types)

    def last(self, *, among_succeeded: bool = False) -> list[Node]:
        """The tasks that no other waits for."""
        nodes = [node for node in self.nodes.values() if not among_succeeded or has_results(node)]
        awaited = {name for node in nodes for name in node.task.after}
        return [node for node in nodes if node.id not in awaited]

    def _add(self, task: Task, origin: Origin) -> Node:
        old = self.nodes.get(task.id)
        order = old.order if old else (next(self._positions), math.inf)
        node = Node(task=task, version=self.versions.next(task.id), place=self.place, origin=origin, order=order)
        old = self.withdrawn.pop(task.id, old)
        if task.for_each:
            node.fan = FanOut(node, old.fan if old else None)
        self.nodes[task.id] = node
        return node

    def _link(self, fresh: list[Node]) -> None:
        fans = [node.fan for node in fresh if node.fan]
        for fan in fans:
            fan.find_upstream(self.nodes)
        for node in fresh:
            for other in self.before(node):
                other.dependents.append(node)
            node.blockers = sum(not other.settled for other in self.awaited(node))

    def _rank(self, fresh: list[Node]) -> None:
        if any(node.dependents for node in fresh):
            import networkx

            graph: networkx.DiGraph[Node] = networkx.DiGraph()
            graph.add_nodes_from(fresh)
            graph.add_edges_from((node, later) for node in fresh for later in node.dependents)
            fresh = list(networkx.topological_sort(graph))
        for node in reversed(fresh):
            node.rank = node.task.estimate + max((later.rank for later in node.dependents), default=0)

    def _retire(self, nodes: list[Node]) -> None:
        gone = set(nodes)
        for node in nodes:
            self.retired.add(node.scope)
            self.retired.update(scope for item in node.items or () for scope in (item.scope, item.kept) if scope)
        for node in self.nodes.values() if gone else ():
            node.dependents = [later for later in node.dependents if later not in gone]

    @staticmethod
    def _with_descendants(nodes: Iterable[Node]) -> list[Node]:
        found = list(nodes)
        seen = set(found)
        for node in found:
            unseen = [later for later in node.dependents if later not in seen]
            seen.update(unseen)
            found += unseen
        return found
