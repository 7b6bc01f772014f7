"""Stored runs for the views to show."""

import asyncio

from planact import Orchestrator, Role, ToolError, testing, tool
from planact.core.llm.messages import Reply
from planact.engine.run.stored_run import StoredRun
from planact.stores import open_store
from planact.testing import ScriptedModel, accept, call, revise
from support.jobs import direct, plan, work

HOSTILE = (
    '</template></pre><script>window.owned=1</script><img src=x onerror="window.owned=1"> '
    "[bold red]loud[/bold red] [/nothing] \x1b[2J\x1b]0;title\x07 [link](javascript:window.owned=1) ![i](x.png) \u202e"
)


@tool(effect="read")
async def sales(region: str):
    """A region's sales.

    Args:
        region: Its name.
    """
    if region == "Atlantis":
        raise ToolError("There is no such region.")
    return {"region": region, "revenue": 12345.678, "change": -0.1849}


@tool(effect="read")
async def echo(value=None, seconds: float = 0):
    """Give a value back.

    Args:
        value: Anything.
        seconds: How long to take.
    """
    await asyncio.sleep(seconds)
    return value


@tool(approval=True)
def send(text: str):
    """Send a message.

    Args:
        text: What to say.
    """
    return "sent"


TEAM = [Role("worker", "Does the work.", tools=[sales, echo, send], workspace=True)]

# An entry `plan` hands its results to the critic, so that this run has a review although no task fails.
REVISED = {
    "plan": plan(work("west"), work("east"), work("aside"), work("sum", "west", "east")),
    "west": [
        Reply(calls=(call("sales", region="West"),), reasoning="The sales tool has it."),
        call("write_artifact", name="west.md", content="Down."),
        "The West fell.",
    ],
    "east@1": "I guess that it rose.",
    "east@2": [call("sales", region="East"), "The East fell too."],
    "aside": "Nothing to add.",
    "sum": [call("read_artifact", name="west.md"), "Summed."],
    "review@1": revise(
        "The figure for the East is a guess.",
        work("east", instruction="Look the East up."),
        work("check", "sum"),
        evidence=["east"],
        remove=["aside"],
    ),
    "check": "Checked.",
    "review@2": accept("The West made **$12,345.68**, down 18.5%, in 4,321 shops."),
}

FAILED = {
    "coordinator": [testing.plan(work("fine"), work("lost"), work("later", "lost")), "The figures are missing."],
    "fine": "Done.",
    "lost": [call("sales", region="Atlantis"), "FAILED: I found no figures."],
    "repair:lost@1": {"action": "retry", "diagnosis": "Perhaps a slip.", "lesson": "Try again."},
    "repair:lost@2": {"action": "give_up", "diagnosis": "The region does not exist."},
    "review": {"verdict": "give_up", "assessment": "Nothing can be done."},
}

HOSTILE_RUN = {
    "coordinator": [
        call("plan", tasks=[work("job", instruction=HOSTILE), work("bad")], intent=HOSTILE, assumptions=[HOSTILE]),
        HOSTILE,
    ],
    "job": [
        Reply(HOSTILE, (call("echo", value={HOSTILE: HOSTILE}), call(HOSTILE)), reasoning=HOSTILE),
        call("write_artifact", name="note", content=HOSTILE),
        HOSTILE,
    ],
    "bad": f"FAILED: {HOSTILE}",
    "repair:bad": {"action": "give_up", "diagnosis": HOSTILE},
    "review@1": revise(HOSTILE, work("job", instruction=f"{HOSTILE}!"), evidence=["job"]),
    "review@2": accept(HOSTILE),
}


async def load(db, run_id):
    async with open_store(db) as store:
        return await StoredRun.load(store, run_id)


async def scripted(db, script, goal="How are sales?", *, setup=None, **options):
    model = ScriptedModel(script, price=(1, 4))
    result = await Orchestrator(model, TEAM, db=db, **setup or {}).run(goal, **options)
    return await load(db, result.run_id)


async def direct_calls(db, *tasks, setup=None, **options):
    orchestrator = Orchestrator(tools=[sales, echo, send], db=db, **setup or {})
    result = await orchestrator.run("Go.", plan=plan(*tasks), reflect=False, **options)
    return await load(db, result.run_id)


def layered(count, width):
    return [direct(f"t{n}", "echo", *([f"t{n - width}"] if n >= width else []), value=n) for n in range(count)]
