"""Reading a fan-out's list into its items, and what is said of them afterwards. `planner/nodes.py` has the FanOut."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Sequence

from planact.core.data.json import Json, as_text, digest
from planact.core.data.tables import is_table
from planact.core.redaction import MARK, has_placeholder
from planact.planner import references
from planact.planner.graph import Graph
from planact.planner.nodes import FanOut, Item, Node, Retries, TaskState, release
from planact.planner.plan import listed_items, sources_besides_list

_NAMED = 10


def expand(fan: FanOut, graph: Graph, limit: int, recorded: int | None) -> list[TaskState]:
    """Read the list. Returns the items and the later stages that wait for nothing more. Raises Unresolved.

    `recorded` is how many items it had in an earlier process, which counts if redaction has since hidden the list.
    """
    node, values = fan.node, _values(fan, graph, limit, recorded)
    versions, retries = graph.versions.next_of_items(node.id, len(values)), Retries(node.retries.scopes)
    fan.items = fan.at_work = [
        Item(fan=fan, index=index, held_value=value, version=version, retries=retries)
        for index, (value, version) in enumerate(zip(values, versions, strict=True))
    ]
    fan.unsettled = fan.round_size = len(values)
    fan.read = {other.id: other.scope for other in shared_sources(graph, node)}
    if fan.earlier and _may_keep_items_of(fan, fan.earlier):
        _keep_items_of(fan, fan.earlier)
        graph.keepers |= {item.kept: item for item in fan.items if item.kept}
    fan.earlier = None
    if fan.upstream and fan.upstream.fan:
        fan.upstream.fan.stages.append(fan)
    ready = [item for item in fan.items if not (item.upstream and not item.upstream.settled)]
    stages = release(later for later in node.dependents if later.fan and later.fan.flows_from(node))
    return [*(ready if values else [node]), *stages]


def _values(fan: FanOut, graph: Graph, limit: int, recorded: int | None) -> list[Json]:
    path = fan.node.task.for_each or ""
    if fan.upstream and fan.upstream.items is not None:
        values: Json = [None] * len(fan.upstream.items)  # each is known once its upstream item has ended
    elif (values := listed_items(fan.node.task)) is None:
        fan.list_path = _list_path(fan, graph)
        fan.list_types = graph.types_at(fan.list_path, fan.node)
        values = references.records(references.follow(fan.list_path, graph.lookup(fan.node)), path)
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


def _list_path(fan: FanOut, graph: Graph) -> str:
    """A query's `rows` are lists. A task that names their columns, as `${item.name}`, means the query's records."""
    task, path = fan.node.task, graph.brief.path_of_table(fan.node.task.for_each or "")
    used = references.paths_in([task.arguments, task.instruction, task.sql])
    by_name = path.endswith(".rows") and any(re.match(r"\s*item\.[^\d*-]", each) for each in used)
    table = path.removesuffix(".rows")
    return table if by_name and is_table(references.follow(table, graph.lookup(fan.node))) else path


def _may_keep_items_of(fan: FanOut, earlier: FanOut) -> bool:
    """A fan-out with failed items is rewritten for their sake. One with none is rewritten to get other results."""
    same, read = ["tool", "output", "choose_from", "must_call", "writes"], fan.read
    if any(item.status == "failed" for item in earlier.items or ()):
        read = {name: scope for name, scope in read.items() if name in earlier.read}
    else:
        same += ["role", "instruction", "arguments", "done_when"]
    is_same_task = all(getattr(earlier.each, name) == getattr(fan.each, name) for name in same)
    return is_same_task and read.items() <= earlier.read.items()


def _keep_items_of(fan: FanOut, earlier: FanOut) -> None:
    """By value and not by place, since the list may have changed. Equal items are counted, not merged."""
    finished: defaultdict[str, deque[Item]] = defaultdict(deque)
    for item in earlier.items or ():
        if item.status == "succeeded" and (item.upstream or not has_placeholder(item.value)):
            finished[_identity(item)].append(item)
    for item in fan.items or ():
        if same := finished.get(_identity(item)):
            old = same.popleft()
            item.kept, item.inner = old.kept or old.scope, old.inner
            item.held, item.types = old.held, old.types


def shared_sources(graph: Graph, node: Node) -> list[Node]:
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
