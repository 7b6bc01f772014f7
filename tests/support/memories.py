"""A one-task team with memory, and ways to see what it was told."""

from planact import Memory, Orchestrator, Plan, Role, Task
from planact.testing import ScriptedModel, accept, plan

ONE_TASK = Plan(tasks=[Task(id="work", role="clerk", instruction="Do the work.")])
SCRIPT = {
    "coordinator": [plan(*ONE_TASK.tasks), "A draft."],
    "work": "The task's result.",
    "review": accept("The answer."),
}


def team(db, script=SCRIPT, *, tools=(), **options):
    model = ScriptedModel(script)
    options = {"memory": Memory(shared=True), "critic_model": model} | options  # so that every run has a review
    return Orchestrator(model, [Role("clerk", "Works.", tools=tools)], db=db, **options), model


def prompts(model):
    """The latest brief of each kind of work."""
    return {request.key.partition("/")[0]: request.messages[1].content for request in model.requests}


async def recalled(orchestrator, goal, **options):
    """What a run would be reminded of. It waits for its plan's approval, and so leaves nothing behind."""
    async with orchestrator.start(goal, **options | {"review_plan": True}) as run:
        [recall] = [event async for event in run if event.kind == "recall"]
    return [entry["content"] for entry in recall.data["memories"]]
