"""How each task of a plan stands, and each item of a fan-out."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, Literal

from planact.core.data.deferred import loaded
from planact.core.data.json import Json, JsonObject
from planact.core.journal import keys
from planact.core.journal.rows import EffectKind
from planact.planner.plan import Task

if TYPE_CHECKING:
    from planact.planner.fan_out.fan_out import FanOut
    from planact.planner.graph import Graph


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
    retries: Retries = Retries()
    inner: "Graph | None" = None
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
