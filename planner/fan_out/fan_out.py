"""A fan-out owns its items: what they are, which of them a revision keeps, when they are repaired, and how it ends.

A fan-out over a fan-out is a *stage*: its item n has item n of the earlier one as its `upstream`, and waits for that
alone. An item and those upstream of it form a *line*. Nothing here depends on the order of outcomes.
"""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from operator import attrgetter
from typing import TYPE_CHECKING

from planact.core.data.deferred import Deferred, deferred_size, loaded
from planact.core.data.json import Json, as_text, digest
from planact.core.data.tables import is_table
from planact.core.redaction import MARK, has_placeholder
from planact.planner import references
from planact.planner.nodes import Item, Node, Retries, TaskState, release
from planact.planner.plan import listed_items, sources_besides_list

if TYPE_CHECKING:
    from planact.planner.graph import Graph

FEW = 4
"""Up to this many failed items get a repair each. More share one."""
_NAMED = 10


class FanOut:
    def __init__(self, node: Node, earlier: "FanOut | None") -> None:
        """`earlier` is the version that it replaces, whose finished items may be kept."""
        self.node = node
        self.each = node.task.model_copy(update={"for_each": None, "tolerate": 0})
        """What is done for one item."""
        self.items: list[Item] | None = None
        """None until its list has been read."""
        self.unsettled = 0
        self.at_work: list[Item] = []
        """All the items, and later those that a repair has sent round again."""
        self.upstream: Node | None = None
        """Of a stage: the fan-out that it goes over."""
        self.list_path = ""
        """Where its items came from, once it has read its list."""
        self.list_types: Json = None
        self._stages: list[FanOut] = []
        self._earlier: FanOut | None = earlier._earlier if earlier and earlier.items is None else earlier
        self._read: dict[str, str] = {}
        """The scope of each task whose whole result its items were given."""
        self._unrepaired: list[Item] = []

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

    def expand(self, graph: "Graph", limit: int, recorded: int | None) -> list[TaskState]:
        """Read the list. Returns the items and the later stages that wait for nothing more. Raises Unresolved.

        `recorded` is how many items it had in an earlier process, which counts if redaction has since hidden the list.
        """
        node, values = self.node, self._values(graph, limit, recorded)
        versions, retries = graph.versions.next_of_items(node.id, len(values)), Retries(node.retries.scopes)
        self.items = self.at_work = [
            Item(fan=self, index=index, held_value=value, version=version, retries=retries)
            for index, (value, version) in enumerate(zip(values, versions, strict=True))
        ]
        self.unsettled = len(values)
        self._read = {other.id: other.scope for other in shared_sources(graph, node)}
        if self._earlier and self._may_keep_items_of(self._earlier):
            self._keep_items_of(self._earlier)
            graph.keepers |= {item.kept: item for item in self.items if item.kept}
        self._earlier = None
        if self.upstream and self.upstream.fan:
            self.upstream.fan._stages.append(self)
        ready = [item for item in self.items if not (item.upstream and not item.upstream.settled)]
        stages = release(later for later in node.dependents if later.fan and later.fan.flows_from(node))
        return [*(ready if values else [node]), *stages]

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
        return [stage.items[item.index] for stage in self._stages if stage.items]

    def gather(self) -> str | None:
        """All its items have ended. Returns why it has failed, or None if it tolerates what is missing."""
        items = self.items or []
        outputs = [item.held if item.status == "succeeded" else None for item in items]
        size = sum(map(deferred_size, outputs))
        self.node.held = Deferred(lambda: list(map(loaded, outputs)), size) if size else outputs
        failed = [item for item in items if item.status == "failed"]
        if len(failed) > self.node.task.tolerate:
            return f"{len(failed):,} of {len(items):,} items failed. {failed[0].id}: {failed[0].error}"
        if self.upstream and self.upstream.error:
            blocked = sum(item.status == "skipped" and bool(item.error) for item in items)
            return f"{blocked:,} of {len(items):,} items could not start, since task {self.upstream.id!r} failed."
        return None

    def wait_for_repair(self, item: Item) -> bool:
        """Whether a failed item waits to see how the others end, since many failures share one repair."""
        if waits := len(self.at_work) > FEW:
            self._unrepaired.append(item)
        return waits

    def next_repairs(self, is_repaired: Callable[[Item], bool]) -> list[list[Item]]:
        """Once no item is at work any more: the failed items that wait, grouped by who shares a repair."""
        if not self._unrepaired or len(self._unrepaired) < self.unsettled:
            return []
        self.at_work, self._unrepaired = sorted(self._unrepaired, key=attrgetter("index")), []
        # A shared repair is recorded under its first item. An item with a record of its own shares none.
        if len(self.at_work) <= FEW or any(map(is_repaired, self.at_work[1:])):
            return [[item] for item in self.at_work]
        return [self.at_work]

    def _values(self, graph: "Graph", limit: int, recorded: int | None) -> list[Json]:
        path = self.node.task.for_each or ""
        if self.upstream and self.upstream.items is not None:
            values: Json = [None] * len(self.upstream.items)  # each is known once its upstream item has ended
        elif (values := listed_items(self.node.task)) is None:
            self.list_path = self._list_path(graph)
            self.list_types = graph.types_at(self.list_path, self.node)
            values = references.records(references.follow(self.list_path, graph.lookup(self.node)), path)
        if values == MARK:
            if recorded is None:
                raise references.Unresolved(f"The list {path} was redacted before it was stored.")
            values = [MARK] * recorded
        if not isinstance(values, list):
            lists = [name for name in values if isinstance(values[name], list)] if isinstance(values, dict) else []
            cure = f"; did you mean {path}.{lists[0]}?" if lists else ""
            raise references.Unresolved(f"for_each needs a list, and {path} is {as_text(values)[:80]!r}{cure}")
        if len(values) > limit:
            raise references.Unresolved(
                f"{path[:80]} has {len(values):,} items, and the fan-out limit is {limit:,}; "
                "narrow the list, or raise Limits(fan_out=…)"
            )
        return values

    def _list_path(self, graph: "Graph") -> str:
        """A query's `rows` are lists. A task that names their columns, as `${item.name}`, means the query's records."""
        task, path = self.node.task, graph.brief.path_of_table(self.node.task.for_each or "")
        used = references.paths_in([task.arguments, task.instruction, task.sql])
        by_name = path.endswith(".rows") and any(re.match(r"\s*item\.[^\d*-]", each) for each in used)
        table = path.removesuffix(".rows")
        return table if by_name and is_table(references.follow(table, graph.lookup(self.node))) else path

    def _may_keep_items_of(self, earlier: "FanOut") -> bool:
        """A fan-out with failed items is rewritten for their sake. One with none is rewritten to get other results."""
        same, read = ["tool", "output", "must_call", "writes"], self._read
        if any(item.status == "failed" for item in earlier.items or ()):
            read = {name: scope for name, scope in read.items() if name in earlier._read}
        else:
            same += ["role", "instruction", "arguments", "done_when"]
        is_same_task = all(getattr(earlier.each, name) == getattr(self.each, name) for name in same)
        return is_same_task and read.items() <= earlier._read.items()

    def _keep_items_of(self, earlier: "FanOut") -> None:
        """By value and not by place, since the list may have changed. Equal items are counted, not merged."""
        finished: defaultdict[str, deque[Item]] = defaultdict(deque)
        for item in earlier.items or ():
            if item.status == "succeeded" and (item.upstream or not has_placeholder(item.value)):
                finished[_identity(item)].append(item)
        for item in self.items or ():
            if same := finished.get(_identity(item)):
                old = same.popleft()
                item.kept, item.inner = old.kept or old.scope, old.inner
                item.held, item.types = old.held, old.types


def shared_sources(graph: "Graph", node: Node) -> list[Node]:
    """The tasks whose whole results a task is meant to see. Of a fan-out, each item sees only its part of the list."""
    own_list = {
        references.root(node.task.for_each or ""),
        *(stage.id for stage in (node.fan.line() if node.fan else ())),
    }
    names = dict.fromkeys(
        [*(name for name in node.task.after if name not in own_list), *sources_besides_list(node.task)]
    )
    return [graph.nodes[name] for name in names if name in graph.nodes]


def tolerated(node: TaskState) -> str | None:
    """What is missing from a fan-out that succeeded within its `tolerate`."""
    items = node.items or [] if node.status == "succeeded" else []
    if not (failed := [item for item in items if item.status == "failed"]):
        return None
    named = ", ".join(f"{item.id} ({as_text(item.value)[:40]})" for item in failed[:_NAMED])
    more = f" and {len(failed) - _NAMED:,} more" if len(failed) > _NAMED else ""
    first = (failed[0].error or "").rstrip(".")
    return f"{len(failed):,} of the {len(items):,} items of {node.id!r} failed: {named}{more}. The first: {first}."


def causes(failed: Sequence[Item]) -> list[tuple[Item, int]]:
    """An example of each kind of error, with its count, the commonest first."""
    examples: dict[str, Item] = {}
    counts: Counter[str] = Counter()
    for item in failed:
        cause = re.sub(r"""\d+|'[^']*'|"[^"]*\"""", "", (item.error or "").replace(as_text(item.value), ""))
        examples.setdefault(cause, item)
        counts[cause] += 1
    return [(examples[cause], number) for cause, number in counts.most_common()]


def _identity(item: Item) -> str:
    upstream = item.upstream
    return (upstream.kept or upstream.scope) if upstream else digest(item.value)
