"""A run's plan as it can be given to another run."""

from planact.planner.graph import Graph
from planact.planner.nodes import Node
from planact.planner.plan import Plan
from planact.reflection.ending import unresolved


def final_plan(graph: Graph) -> Plan:
    """In a user's plan, a failed try would count as a failure, and a write that was made good would be made twice."""
    plan, gone = graph.plan(), {node.id for node in tries_that_failed(graph)}
    if not gone:
        return plan
    kept = (task for task in plan.tasks if task.id not in gone)
    tasks = [task.model_copy(update={"after": [name for name in task.after if name not in gone]}) for task in kept]
    return plan.model_copy(update={"tasks": tasks})


def tries_that_failed(graph: Graph) -> list[Node]:
    """The coordinator's own calls and queries that failed without counting against the run, and those they held up."""
    counted, tries = set(unresolved(graph)), dict[str, Node]()
    for node in graph.nodes.values():
        was_held_up = node.direct and node.status == "skipped" and not tries.keys().isdisjoint(node.task.after)
        if (node.status == "failed" and node not in counted) or was_held_up:
            tries[node.id] = node
    return list(tries.values())
