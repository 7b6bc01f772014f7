"""Using a specialist's tools through real runs."""

import sqlite3
from contextlib import asynccontextmanager, closing
from threading import Event

from planact import Orchestrator, Plan, Task
from planact.core.tables.notes import Note
from planact.core.tables.reading.reader import Conventions
from planact.roles.builtin.data.loading import load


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
async def tools_of(*roles, db=":memory:", **options):
    async with Orchestrator(roles=list(roles), db=db, **options) as orchestrator:
        yield Tools(orchestrator)


def first_table(path):
    """The records of a file's first table as the analyst loads it, and its notes."""
    with closing(sqlite3.connect(":memory:")) as connection:
        first, *others = load(connection, path, Conventions(), Event())
        connection.row_factory = sqlite3.Row
        more = [f"another table: {other['title']}" for other in others if not other["title"].endswith("totals")]
        notes = [Note(*note) for note in first["notes"]]
        return [dict(row) for row in connection.execute("SELECT * FROM t0")], [*map(str, notes), *more]


async def notes_of(role):
    """What the role's toolsets tell the model."""
    async with role.tools[0].open() as kit:
        return kit.notes
