"""What the picture of a run holds: its tasks, and the turns of the coordinator and the critic between them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from planact.views.html.graph_layout import Drawing, draw
from planact.views.state.work_view import WorkView


@dataclass(frozen=True)
class Graph:
    nodes: dict[str, WorkView]
    """By the names that the drawing has for them."""
    drawing: Drawing | None


def graph_of(tasks: Mapping[str, WorkView], turns: Sequence[WorkView] = ()) -> Graph:
    """A turn comes before the tasks that it started, and after those that the turn before it did."""
    after: dict[str, tuple[str, ...]] = {}
    started: defaultdict[str | None, list[str]] = defaultdict(list)
    shown = {turn.scope for turn in turns}
    for name, work in tasks.items():
        awaited = tuple(other for other in (work.task.after if work.task else ()) if other in tasks)
        is_first = work.source in shown and all(tasks[other].source != work.source for other in awaited)
        after[name] = (*awaited, work.source) if is_first else awaited
        started[work.source if work.source in shown else None].append(name)
    previous = None
    for turn in turns:
        awaited_by_others = {other for name in started[previous] for other in after[name]}
        last = tuple(name for name in started[previous] if name not in awaited_by_others)
        after[turn.scope], previous = last or ((previous,) if previous else ()), turn.scope
    nodes = {**tasks, **{turn.scope: turn for turn in turns}}
    return Graph(nodes, draw(tuple(after.items()), frozenset(shown)))
