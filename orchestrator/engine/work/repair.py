"""Repairing a failed task: what the critic is shown, and the check that its repair fits the plan."""

from planact.core.journal import keys
from planact.core.journal.rows import RepairOutcome
from planact.engine.schedule.fan_out import causes
from planact.engine.schedule.graph import Node
from planact.engine.work.environment import Environment
from planact.engine.work.task_prompt import context_page
from planact.planner.plan import Plan, Task
from planact.planner.validation import problems_of
from planact.reflection.evidence import add_failure
from planact.reflection.repair import repair

_CAUSES = 8


async def perform_repair(env: Environment, node: Node, others: tuple[Node, ...]) -> RepairOutcome:
    """What is decided for `node` goes for the `others` too, which are items of the same fan-out."""
    job, unit = env.job, env.context(keys.repair_of(node.scope), node)

    def problems_with(replacement: Task, added: list[Task]) -> list[str]:
        if node.parent:
            template = node.parent.task
            replacement = replacement.model_copy(update={"id": template.id, "for_each": template.for_each})
        tasks = [*(ancestor.task for ancestor in env.graph.ancestors(node)), *added, replacement]
        taken = [f"the id {task.id!r} is taken" for task in added if task.id in env.graph.nodes]
        return taken or problems_of(Plan(tasks=tasks), env.roster, job.inputs, job.limits.tasks)

    page, model = add_failure(context_page(env.scheduler, node, unit), node), env.model(env.config.critic_model)
    if others:
        examples = {f"{n:,} items, such as {item.task.id}": item.error for item, n in causes([node, *others])[:_CAUSES]}
        page.data(f"Your decision goes for all {len(others) + 1:,} failed items. Their errors", examples)
    # New arguments would make a write that the person who approved the plan never saw.
    tool = env.roster.direct_tools.get(node.task.tool or "")
    may = {"may_split": not node.parent, "may_correct": not job.review_plan or bool(tool and tool.effect == "read")}
    return await repair(unit, model, env.roster, job.limits, node.task, page, problems_with=problems_with, **may)
