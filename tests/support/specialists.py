"""Using a specialist's tools through real runs."""

from contextlib import asynccontextmanager

from planact import Orchestrator, Plan, Task


class Tools:
    def __init__(self, orchestrator):
        self.orchestrator = orchestrator

    async def attempt(self, tool, arguments, **options):
        plan = Plan(tasks=[Task(id="call", tool=tool, arguments=arguments)])
        result = await self.orchestrator.run("Call the tool.", plan=plan, reflect=False, **options)
        return result.tasks["call"]

    async def call(self, tool, /, **arguments):
        task = await self.attempt(tool, arguments)
        assert task.status == "succeeded", task.error
        return task.output

    async def error(self, tool, /, **arguments):
        task = await self.attempt(tool, arguments)
        assert task.status == "failed", task.output
        return task.error

    async def rows(self, sql):
        return (await self.call("sql_query", sql=sql))["rows"]


@asynccontextmanager
async def tools_of(*roles, **options):
    async with Orchestrator(roles=list(roles), db=":memory:", **options) as orchestrator:
        yield Tools(orchestrator)


async def notes_of(role):
    """What the role's toolsets tell the model."""
    async with role.tools[0].open() as kit:
        return kit.notes
