"""How each task of a plan stands, and each item of a fan-out."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter
from typing import ClassVar, Literal

from planact.core.data.deferred import Deferred, deferred_list, deferred_size, loaded
from planact.core.data.json import Json, JsonObject
from planact.core.journal import keys
from planact.core.journal.outcomes import Checked, Sampled
from planact.core.journal.rows import EffectKind
from planact.planner import references
from planact.planner.fan_out.waves import Waves
from planact.planner.plan import Task, sources_besides_list

_OF_THE_WHOLE = {"for_each": None, "tolerate": 0, "sample": None, "agreement": None}
_FEW = 4
"""Up to this many failed items get a repair each. More share one."""


@dataclass(frozen=True)
class Place:
    """Where a graph is among the teams. By default it is the run's own."""

    prefix: str = ""
    """Of the names of its work."""
    teams: tuple[str, ...] = ()
    """Their roles' names, the outermost first."""


@dataclass(frozen=True)
class Origin:
    """The change that put a task in the graph."""

    scope: str
    """Of the round or the review that made the change."""
    number: int
    is_round: bool = False
    """Whether the coordinator sees what comes of it. Such a task has the results of earlier rounds in its workspace."""


@dataclass(frozen=True)
class Retries:
    """What came before the present attempt at a task."""

    scopes: tuple[str, ...] = ()
    repairs: int = 0
    lesson: str = ""


@dataclass(eq=False, slots=True, kw_only=True)
class _Attempt:
    version: int
    status: Literal["pending", "succeeded", "failed", "skipped"] = "pending"
    settled: bool = False
    """A failed task is not settled while a repair may still revive it."""
    held: Json = None
    """Its output, or the Deferred that reads it."""
    types: Json = None
    """Those that were recorded with its output."""
    notes: Sequence[str] = ()
    """Of a query: what may have made a figure wrong."""
    error: str | None = None
    """For a skipped task, set only if a failure blocked it."""
    gap: str | None = None
    """What its agent left undone."""
    reused: bool = False
    """Whether its answer is that of an earlier run, or of an identical item."""
    retries: Retries = Retries()
    inner: "Nodes | None" = None
    """Of a team's task that has begun: the team's own tasks."""

    @property
    def output(self) -> Json:
        """A large one is read anew each time, so keep it only while it is used."""
        return loaded(self.held)

    @output.setter
    def output(self, value: Json) -> None:
        self.held = value


@dataclass(eq=False, slots=True, weakref_slot=True, kw_only=True)
class Node(_Attempt):
    """A task of the plan."""

    task: Task
    place: Place
    origin: Origin
    order: tuple[float, ...]
    """Sorts it into its place in the plan, whenever it was added."""
    rank: float = 0
    """The length of the longest path from here to the end."""
    blockers: int = 0
    dependents: list["Node"] = field(default_factory=list)
    """The tasks that have it in their `after`."""
    direct: EffectKind | None = None
    """Of a tool that the coordinator called itself: its effect."""
    fan: "FanOut | None" = None

    parent: ClassVar[None] = None

    @property
    def id(self) -> str:
        return self.task.id

    @property
    def name(self) -> str:
        """Its id, after those of the teams' tasks that it is inside."""
        return self.place.prefix + self.task.id

    @property
    def scope(self) -> str:
        return keys.task(self.place.prefix + self.task.id, self.version)

    @property
    def items(self) -> "list[Item] | None":
        """Of a fan-out that has read its list."""
        return self.fan.items if self.fan else None

    @property
    def top(self) -> "Node":
        return self


@dataclass(eq=False, slots=True, kw_only=True)
class Item(_Attempt):
    """One row of a fan-out. There may be a million, so it holds only what differs from row to row."""

    fan: "FanOut"
    index: int
    held_value: Json
    kept: str | None = None
    """Of an item that a revision did not redo: the scope that did it."""
    repaired_task: Task | None = None
    settled_by: str | None = None
    """Of an item that had no work of its own: the scope of the wave, the pack or the identical item that settled it."""

    items: ClassVar[None] = None
    direct: ClassVar[None] = None

    @property
    def value(self) -> Json:
        return loaded(self.held_value)

    @property
    def parent(self) -> Node:
        return self.fan.node

    @property
    def top(self) -> Node:
        """The task of the plan that it is, or is an item of."""
        return self.fan.node

    @property
    def id(self) -> str:
        return keys.item(self.fan.node.task.id, self.index)

    @property
    def name(self) -> str:
        return self.place.prefix + self.id

    @property
    def scope(self) -> str:
        return keys.task(self.name, self.version)

    @property
    def place(self) -> Place:
        return self.fan.node.place

    @property
    def task(self) -> Task:
        """What is done for it. This has the fan-out's id."""
        return self.repaired_task or self.fan.each

    @property
    def upstream(self) -> "Item | None":
        """In a stage: the item that it is made from."""
        earlier = self.fan.upstream and self.fan.upstream.items
        return earlier[self.index] if earlier else None

    def line(self) -> Iterator["Item"]:
        """The items that it was made from in all earlier stages, nearest first."""
        item = self.upstream
        while item:
            yield item
            item = item.upstream

    def fields_of_line(self) -> JsonObject:
        """Of this item and of those upstream, the nearest winning."""
        values = [item.value for item in (self, *self.line())]
        fields = {name: cell for value in reversed(values) if isinstance(value, dict) for name, cell in value.items()}
        return {"first_item": values[-1]} | fields


TaskState = Node | Item


class FanOut:
    """A task with `for_each` owns its items: which of them are asked together, when they are repaired, and how it ends.

    A fan-out over a fan-out is a *stage*: its item n has item n of the earlier one as its `upstream`, and waits for
    that alone. An item and those upstream of it form a *line*. Nothing here depends on the order of outcomes.
    """

    def __init__(self, node: Node, earlier: "FanOut | None") -> None:
        """`earlier` is the version that it replaces, whose finished items may be kept."""
        self.node = node
        self.each = node.task.model_copy(update=_OF_THE_WHOLE)
        """What is done for one item."""
        self.items: list[Item] | None = None
        """None until its list has been read."""
        self.unsettled = 0
        self.at_work: list[Item] = []
        """Those that are being done one by one: at first all, or a wave's, and later those that a repair sent round."""
        self.round_size = 0
        """How many items could fail before the next repairs."""
        self.waves: Waves[Item] | None = None
        """Of a map step, unless it is a small stage."""
        self.sample_size: int | None = None
        """Of a map step: how many of its items a person is to see first."""
        self.sampled: Sampled | None = None
        self.checked: Checked | None = None
        self.upstream: Node | None = None
        """Of a stage: the fan-out that it goes over."""
        self.list_path = ""
        """Where its items came from, once it has read its list."""
        self.list_types: Json = None
        self.stages: list[FanOut] = []
        self.earlier: FanOut | None = earlier.earlier if earlier and earlier.items is None else earlier
        self.read: dict[str, str] = {}
        """The scope of each task whose whole result its items were given."""
        self._unrepaired: list[Item] = []

    @property
    def needs_sample(self) -> bool:
        return bool(self.sample_size or self.node.task.agreement) and self.sampled is None

    def reword(self, instruction: str) -> None:
        """For the items that are still to be asked."""
        self.node.task = self.node.task.model_copy(update={"instruction": instruction})
        self.each = self.node.task.model_copy(update=_OF_THE_WHOLE)

    def find_upstream(self, nodes: Mapping[str, Node]) -> None:
        first, *rest = references.SEPARATORS.split(self.node.task.for_each or "")
        if rest[:1] in ([], ["*"]) and first in nodes and nodes[first].fan:
            self.upstream = nodes[first]

    def line(self) -> Iterator[Node]:
        """The earlier stages, nearest first."""
        node = self.upstream
        while node and node.fan:
            yield node
            node = node.fan.upstream

    @cached_property
    def flows(self) -> bool:
        """Whether each item starts as soon as its upstream item has ended. Not if it needs an earlier stage whole."""
        earlier = {stage.id for stage in self.line()}
        return bool(earlier) and earlier.isdisjoint(sources_besides_list(self.node.task))

    def flows_from(self, other: Node) -> bool:
        """If so, this stage waits only until `other` has its items, and not until they end."""
        return self.flows and other.items is not None and other in self.line()

    def flows_only_from(self, source: Node, changed: set[str]) -> bool:
        """Whether a change to one item of `source` reaches just that item's line here, and not the `changed` tasks'."""
        others = set(self.node.task.after) - {stage.id for stage in self.line()}
        if not (self.flows and self.upstream and self.upstream.fan and changed.isdisjoint(others)):
            return False
        return self.upstream is source or self.upstream.fan.flows_only_from(source, changed)

    def take_value_from_upstream(self, item: Item) -> None:
        """A stage's item is the upstream item's result, or the part of it that a path such as `pages.*.text` names."""
        if upstream := item.upstream:
            path = re.sub(r"[.\[]\*\]?", "", self.node.task.for_each or "", count=1)
            held = upstream.held

            def value() -> Json:
                return references.follow(path, lambda _: loaded(held))

            item.held_value = value()
            if size := deferred_size(held):
                item.held_value = Deferred(value, size)

    def settle(self, item: Item) -> list[TaskState]:
        """Returns what no longer waits for anything: the next items in its line, and at last the fan-out itself."""
        item.settled = True
        self.unsettled -= 1
        return [*([] if self.unsettled else [self.node]), *self.downstream_of(item)]

    def downstream_of(self, item: Item) -> list[Item]:
        return [stage.items[item.index] for stage in self.stages if stage.items]

    def gather(self) -> str | None:
        """All its items have ended. Returns why it has failed, or None if it tolerates what is missing."""
        items = self.items or []
        outputs = [item.held if item.status == "succeeded" else None for item in items]
        self.node.held = deferred_list(outputs)
        failed = [item for item in items if item.status == "failed"]
        if len(failed) > self.node.task.tolerate:
            return f"{len(failed):,} of {len(items):,} items failed. {failed[0].id}: {failed[0].error}"
        if self.upstream and self.upstream.error:
            blocked = sum(item.status == "skipped" and bool(item.error) for item in items)
            return f"{blocked:,} of {len(items):,} items could not start, since task {self.upstream.id!r} failed."
        return None

    def wait_for_repair(self, item: Item) -> bool:
        """Whether a failed item waits to see how the others end, since many failures share one repair."""
        if waits := self.round_size > _FEW:
            self._unrepaired.append(item)
        return waits

    def next_repairs(self, is_repaired: Callable[[Item], bool]) -> list[list[Item]]:
        """Once no item is at work any more: the failed items that wait, grouped by who shares a repair."""
        if not self._unrepaired or len(self._unrepaired) < self.unsettled:
            return []
        self.at_work, self._unrepaired = sorted(self._unrepaired, key=attrgetter("index")), []
        self.round_size = len(self.at_work)
        # A shared repair is recorded under its first item. An item with a record of its own shares none.
        if len(self.at_work) <= _FEW or any(map(is_repaired, self.at_work[1:])):
            return [[item] for item in self.at_work]
        return [self.at_work]


class Nodes:
    """The tasks of one plan."""

    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}
        """In the plan's order."""

    def with_items(self) -> Iterator[TaskState]:
        """In order, with each fan-out after its items."""
        for node in self.nodes.values():
            yield from node.items or ()
            yield node

    def at_any_depth(self) -> Iterator[TaskState]:
        """The same, with each team's tasks after its own."""
        for state in self.with_items():
            yield state
            if state.inner:
                yield from state.inner.at_any_depth()


def has_results(node: TaskState) -> bool:
    """Whether it succeeded, or is a failed fan-out of which some items did."""
    items = node.items or () if node.status == "failed" else ()
    return node.status == "succeeded" or any(item.status == "succeeded" for item in items)


def outputs_by_scope(nodes: Iterable[TaskState]) -> dict[str, Json]:
    """What succeeded, a fan-out's items and a team's own tasks included. A large output is a Deferred."""
    done: list[TaskState] = [
        each for node in nodes for each in (node, *(node.items or ())) if each.status == "succeeded"
    ]
    inner = [each for entry in done if entry.inner for each in entry.inner.at_any_depth() if each.status == "succeeded"]
    kept = {each.kept: each.held for each in (*inner, *done) if isinstance(each, Item) and each.kept}
    return kept | {each.scope: each.held for each in (*inner, *done)}


def release(waiting: Iterable[Node]) -> list[Node]:
    """One thing that these wait for is out of the way. Returns those that wait for nothing else."""
    ready = []
    for node in waiting:
        node.blockers -= 1
        if not node.blockers:
            ready.append(node)
    return ready
