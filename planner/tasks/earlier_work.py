"""Which earlier writes a task may take as its own, in place of making the same call again.

Take a plan that pays Ann in two tasks, of which one succeeds and one fails. Both payments are meant, so when a revision
redoes the failed task, the first payment is *spoken for* and the second is made. If the revision instead adds a new
task that pays Ann, that task may well be meant to do the first one's work, and it takes that payment as its own.
"""

from contextlib import suppress

from planact.core.journal import keys
from planact.core.journal.steps import Kind, Steps
from planact.planner import references
from planact.planner.graph import Graph
from planact.planner.history import PlanHistory
from planact.planner.nodes import Item, TaskState
from planact.planner.plan import Task


def is_spoken_for(
    history: PlanHistory, journal: Steps, state: TaskState | None, holder: str, *, ended: bool, latest: bool
) -> bool:
    """Whether the write that belongs to the call `holder` stays with it, so that the task `state` cannot take it.

    `ended` says whether the holder's work was over before this task began, and `latest` that no later attempt at the
    holder's task has used the tool.
    """
    if state is None:
        return not ended
    graph = history.graph
    # The holder's work as this plan knows it, which may be the task of a team that the holder is inside.
    around = map(keys.parse, (holder, *keys.teams_around(holder)))
    if (work := next((each for each in around if each.name == graph.place.prefix + each.own_name), None)) is None:
        assert history.outer is not None
        return is_spoken_for(history.outer[0], journal, history.outer[1], holder, ended=ended, latest=latest)
    scope, name = str(work), work.own_name if work.task else ""
    if not ended:
        return not name.startswith(f"{state.id}:")  # what a repair split off a task is still that task's work

    keeper = graph.keepers.get(scope)
    other = keeper if keeper and keeper.kept and graph.find(keeper.id) is keeper else graph.find(name)
    if other is None or other is state:
        return False
    siblings = state.parent is not None and other.parent is state.parent
    kept = other.kept if isinstance(other, Item) else None
    if scope not in (other.scope, kept):  # the holder was replaced, though its successor may be about to make the call
        return latest and other.status == "pending" and not kept and siblings and _are_alike(graph, state, other)
    mine, theirs = (origin_of(history, journal, each.top.task) for each in (state, other))
    return siblings or (mine is not None and mine == theirs)


def origin_of(history: PlanHistory, journal: Steps, task: Task) -> str | None:
    """The same for tasks that were written together, in one plan or round. None for one that a repair wrote."""
    versions = history.written.get(task.id, [])
    position = next((position for position, (_, version) in enumerate(versions) if version == task), None)
    if position is None:
        return None
    fork = journal.find(Kind.FORK, keys.FORK)
    if fork and position == 0 and not history.outer and task.id in fork.data.get("origins", ()):
        return f"{fork.data['origins'][task.id]} of {fork.data['source']}"
    return versions[position][0]


def _are_alike(graph: Graph, one: TaskState, other: TaskState) -> bool:
    if one.task.tool:
        with suppress(references.Unresolved):
            mine, theirs = (references.resolve(each.task.arguments, graph.lookup(each)) for each in (one, other))
            return bool(mine == theirs)
    return bool(graph.lookup(one)(references.ITEM) == graph.lookup(other)(references.ITEM))
