"""Which earlier writes a task may take as its own. Identical calls that one plan holds twice are both meant."""

from contextlib import suppress

from planact.core.journal import keys
from planact.core.journal.steps import Kind, Steps
from planact.engine.schedule.graph import Node
from planact.engine.schedule.scheduler import Scheduler
from planact.planner import references
from planact.planner.plan import Task


def is_spoken_for(
    scheduler: Scheduler, journal: Steps, node: Node | None, holder: str, *, ended: bool, latest: bool
) -> bool:
    """Whether the write that the call `holder` made, or took as its own, is no answer to the same call from `node`.

    `ended` says whether the holder's work was over before `node` began, and `latest` that no later attempt at
    its task has used the tool.
    """
    if node is None:
        return not ended
    # The holder's work, or the team's task that it is inside, as this plan knows it.
    own = (
        each for each in (keys.scope_of(holder), *keys.teams_around(holder)) if scheduler.owner_of(each) is scheduler
    )
    if (scope := next(own, None)) is None:
        assert scheduler.outer is not None
        return is_spoken_for(scheduler.outer[0], journal, scheduler.outer[1], holder, ended=ended, latest=latest)
    name = keys.parse(scope).own_name if keys.parse(scope).task else ""
    if not ended:
        return not name.startswith(f"{node.task.id}:")  # what a repair split off a task is still that task's work
    graph = scheduler.graph
    keeper = graph.keepers.get(scope)
    other = keeper if keeper and keeper.kept and graph.nodes.get(keeper.task.id) is keeper else graph.nodes.get(name)
    if other is None or other is node:
        return False
    siblings = node.parent is not None and other.parent is node.parent
    if scope not in (other.scope, other.kept):  # replaced, though its successor may be about to make the call
        may_call = latest and other.status == "pending" and not other.kept
        return may_call and siblings and _are_alike(scheduler, node, other)
    # A task that was written later may well be meant to do the other's work.
    mine, theirs = (origin_of(scheduler, journal, (each.parent or each).task) for each in (node, other))
    return siblings or (mine is not None and mine == theirs)


def origin_of(scheduler: Scheduler, journal: Steps, task: Task) -> str | None:
    """The same for tasks that were written together, in one plan or round. None for one that a repair wrote."""
    versions = scheduler.written.get(task.id, [])
    position = next((position for position, (_, version) in enumerate(versions) if version == task), None)
    if position is None:
        return None
    if (
        position == 0
        and not scheduler.outer
        and (fork := journal.find(Kind.FORK, keys.FORK))
        and task.id in fork.data.get("origins", ())
    ):
        return f"{fork.data['origins'][task.id]} of {fork.data['source']}"
    return versions[position][0]


def _are_alike(scheduler: Scheduler, one: Node, other: Node) -> bool:
    if one.task.tool:
        with suppress(references.Unresolved):
            mine, theirs = (references.resolve(n.task.arguments, scheduler.graph.lookup(n)) for n in (one, other))
            return bool(mine == theirs)
    return bool(one.item == other.item)
