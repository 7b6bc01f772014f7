"""The rules of a fan-out: what its items are, which of them a revision keeps, when they are repaired, and how it ends.

A fan-out over a fan-out is a *stage*: its item n has item n of the earlier one as its `upstream`, and waits for that
alone. An item and those upstream of it form a *line*. Nothing here depends on the order of outcomes.
"""

import re
from collections import Counter, defaultdict, deque

from planact.core.data.json import Json, as_text, digest
from planact.core.data.tables import is_table
from planact.core.redaction import MARK, has_placeholder
from planact.engine.schedule.graph import FanOutState, Graph, Node
from planact.planner import references
from planact.planner.plan import listed_items, sources_besides_list

FEW = 4
"""Up to this many failed items get a repair each. More share one."""
_NAMED = 10


def expand(graph: Graph, node: Node, state: FanOutState, limit: int, recorded: int | None) -> list[Node]:
    """Give a fan-out its items. Returns the nodes that no longer wait for anything. Raises Unresolved.

    `recorded` is how many it had in an earlier process, which counts if the list has since been lost to redaction.
    """
    path = node.task.for_each or ""
    if node.upstream and node.upstream.children is not None:
        items: Json = [None] * len(node.upstream.children)  # each is known once its upstream item has ended
    elif (items := listed_items(node.task)) is None:
        items = references.records(references.follow(_list_path(graph, node), graph.lookup(node)), path)
    if items == MARK:
        if recorded is None:
            raise references.Unresolved(f"The list {path} was redacted before it was stored.")
        items = [MARK] * recorded
    if not isinstance(items, list):
        lists = [name for name in items if isinstance(items[name], list)] if isinstance(items, dict) else []
        cure = f"; did you mean {path}.{lists[0]}?" if lists else ""
        raise references.Unresolved(f"for_each needs a list, and {path} is {as_text(items)[:80]!r}{cure}")
    if len(items) > limit:
        raise references.Unresolved(
            f"{path[:80]} has {len(items):,} items, and the fan-out limit is {limit:,}; "
            "narrow the list, or raise Limits(fan_out=…)"
        )
    unblocked = graph.fan_out(node, items)
    state.wave = node.children or []
    state.read = {other.task.id: other.scope for other in shared_sources(graph, node)}
    if (old := state.replaces) and old.fan and _may_keep_items(old, node, old.fan.read, state.read):
        _match_items(old, node)
        graph.keepers |= {item.kept: item for item in node.children or () if item.kept}
    state.replaces = None
    return unblocked


def _list_path(graph: Graph, node: Node) -> str:
    """A query's `rows` are lists. A task that names their columns, as `${item.name}`, means the query's records."""
    path = node.task.for_each or ""
    used = references.paths_in([node.task.arguments, node.task.instruction, node.task.sql])
    by_name = path.endswith(".rows") and any(re.match(r"\s*item\.[^\d*-]", each) for each in used)
    table = path.removesuffix(".rows")
    return table if by_name and is_table(references.follow(table, graph.lookup(node))) else path


def item_from(upstream: Node, path: str) -> Json:
    """A stage's item: the upstream item's result, or the part of it that a path such as `pages.*.text` names."""
    return references.follow(re.sub(r"[.\[]\*\]?", "", path, count=1), lambda _: upstream.output)


def shared_sources(graph: Graph, node: Node) -> list[Node]:
    """The tasks whose whole results every item of a fan-out is meant to see."""
    named = sources_besides_list(node.task)
    own_list = {references.root(node.task.for_each or ""), *(stage.task.id for stage in node.line())}
    names = dict.fromkeys([*(name for name in node.task.after if name not in own_list), *named])
    return [graph.nodes[name] for name in names if name in graph.nodes]


def error_of(node: Node) -> str | None:
    """Why a fan-out whose items have all ended has failed. None if it tolerates what is missing."""
    items = node.children or []
    failed = [item for item in items if item.status == "failed"]
    if len(failed) > node.task.tolerate:
        return f"{len(failed):,} of {len(items):,} items failed. {failed[0].task.id}: {failed[0].error}"
    if node.upstream and node.upstream.error:
        blocked = sum(item.status == "skipped" and bool(item.error) for item in items)
        return f"{blocked:,} of {len(items):,} items could not start, since task {node.upstream.task.id!r} failed."
    return None


def tolerated(node: Node) -> str | None:
    """What is missing from a fan-out that succeeded within its `tolerate`."""
    items = node.children or [] if node.status == "succeeded" else []
    if not (failed := [item for item in items if item.status == "failed"]):
        return None
    named = ", ".join(f"{item.task.id} ({as_text(item.item)[:40]})" for item in failed[:_NAMED])
    more = f" and {len(failed) - _NAMED:,} more" if len(failed) > _NAMED else ""
    first = (failed[0].error or "").rstrip(".")
    return f"{len(failed):,} of the {len(items):,} items of {node.task.id!r} failed: {named}{more}. The first: {first}."


def next_repairs(node: Node) -> list[list[Node]]:
    """Once no item is at work any more: the failed items that wait for a repair, grouped by who shares one."""
    if not (state := node.fan) or not state.unrepaired or len(state.unrepaired) < node.blockers:
        return []
    state.wave, state.unrepaired = sorted(state.unrepaired, key=lambda item: item.order), []
    return [state.wave] if len(state.wave) > FEW else [[item] for item in state.wave]


def causes(failed: list[Node]) -> list[tuple[Node, int]]:
    """An example of each kind of error, with its count, the commonest first."""
    examples: dict[str, Node] = {}
    counts: Counter[str] = Counter()
    for item in failed:
        cause = re.sub(r"""\d+|'[^']*'|"[^"]*\"""", "", (item.error or "").replace(as_text(item.item), ""))
        examples.setdefault(cause, item)
        counts[cause] += 1
    return [(examples[cause], number) for cause, number in counts.most_common()]


def _may_keep_items(old: Node, new: Node, read_then: dict[str, str], read_now: dict[str, str]) -> bool:
    """A fan-out with failed items is rewritten for their sake. One with none is rewritten to get other results."""
    same = ["tool", "output", "must_call", "writes"]
    if any(item.status == "failed" for item in old.children or ()):
        read_now = {name: scope for name, scope in read_now.items() if name in read_then}
    else:
        same += ["role", "instruction", "arguments", "done_when"]
    return read_now.items() <= read_then.items() and all(getattr(old.task, f) == getattr(new.task, f) for f in same)


def _match_items(old: Node, new: Node) -> None:
    """By value and not by place, since the list may have changed. Equal items are counted, not merged."""
    finished: defaultdict[str, deque[Node]] = defaultdict(deque)
    for item in old.children or ():
        if item.status == "succeeded" and (item.upstream or not has_placeholder(item.item)):
            finished[_identity(item)].append(item)
    for item in new.children or ():
        if same := finished.get(_identity(item)):
            earlier = same.popleft()
            item.kept, item.output, item.inner = earlier.kept or earlier.scope, earlier.output, earlier.inner


def _identity(item: Node) -> str:
    return (item.upstream.kept or item.upstream.scope) if item.upstream else digest(item.item)
