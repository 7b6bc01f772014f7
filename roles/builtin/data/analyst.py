"""The analyst: its role and its tools."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event
from typing import Literal, Unpack

from anyio.to_thread import run_sync

from planact.core.data.json import JsonObject
from planact.core.data.sql import QueryLimits
from planact.core.data.tables import warnings_of
from planact.core.errors import ConfigError, ToolError
from planact.core.stoppable_thread import stoppable
from planact.core.tables.reading.reader import checked_conventions
from planact.roles.builtin.common.role_options import (
    RoleOptions,
    check_options,
    check_positive,
    customised,
    path_of,
)
from planact.roles.builtin.data.database import Database
from planact.roles.builtin.data.live_data import LiveData, Settings
from planact.roles.builtin.data.overview import overview, shortened
from planact.roles.builtin.data.sources import find
from planact.roles.builtin.writing import charts
from planact.roles.role import Role
from planact.roles.tools.tool import OpenToolset, Tool, Toolset, tool

_INSTRUCTIONS = """\
Get figures about the user's tables with sql_query, and let SQL do the arithmetic: aggregate rather than fetch rows, \
and multiply by 1.0 before you divide. Spell a value as the data does. If a result has warnings, correct the query or \
pass them on. Give figures with their units and period."""


def analyst(
    *sources: str | os.PathLike[str],
    max_rows: int = 100_000,
    timeout: float = 30,
    encoding: str | None = None,
    decimal: Literal[".", ","] | None = None,
    day_first: bool | None = None,
    cache_dir: str | os.PathLike[str] | None = None,
    **options: Unpack[RoleOptions],
) -> Role:
    """A specialist that answers with read-only SQL over databases, spreadsheets and data files, or folders of them.

    `max_rows` and `timeout` limit one query. `encoding`, `decimal` and `day_first` settle what a file leaves open.
    Loaded tables are kept in `cache_dir` until their file changes.
    """
    check_options(analyst, options)
    check_positive("analyst", max_rows=max_rows, timeout=timeout)
    conventions = checked_conventions("analyst()", encoding, decimal, day_first)
    cache = None if cache_dir is None else path_of("analyst", cache_dir)
    find(sources)  # A wrong path is reported at once.
    paths = [path_of("analyst", source) for source in sources]
    role = Role(
        "analyst",
        "Answers questions about the user's tables with read-only SQL: figures, rankings, trends, joins and charts.",
        instructions=_INSTRUCTIONS,
        tools=[_Data(Settings(paths, conventions, cache, QueryLimits(timeout, max_rows)))],
    )
    return customised(role, options)


class _Data(Toolset):
    def __init__(self, settings: Settings) -> None:
        self.paths_read = settings.paths
        self._settings = settings

    @asynccontextmanager
    async def open(self) -> AsyncIterator[OpenToolset]:
        with TemporaryDirectory(prefix="planact-data-", ignore_cleanup_errors=True) as scratch:
            yield await stoppable(partial(self._prepare, Path(scratch)))

    def _prepare(self, scratch: Path, stop: Event) -> OpenToolset:
        data = LiveData(self._settings, scratch)
        return OpenToolset(self._tools(data), overview(data.current(stop)))

    def _tools(self, data: LiveData) -> list[Tool]:
        async def current() -> Database:
            try:
                return await stoppable(data.current)
            except ConfigError as error:
                raise ToolError(str(error)) from None

        async def sql_query(sql: str) -> JsonObject:
            """Run a read-only query. Returns columns and rows, and warnings or truncated=true where they apply.

            Args:
                sql: One SQLite SELECT or WITH statement. Put 'text' in single quotes, "odd names" in double quotes.
            """
            return await stoppable(partial((await current()).query, sql))

        async def describe_table(table: str) -> JsonObject:
            """A table's columns, keys, row count and first rows, and notes on how its file was read.

            Args:
                table: The name of a table or view, in any case.
            """
            database = await current()
            found = database.table(table)
            count = await sql_query(f"SELECT count(*) FROM {found.sql_name}")
            sample = await sql_query(f"SELECT * FROM {found.sql_name} LIMIT 3")
            rows = [[shortened(cell, 200) for cell in row] for row in sample["rows"]]
            described = {"columns": found.columns, "row_count": count["rows"][0][0], "first_rows": rows}
            notes = [str(note) for note in database.notes if note.table == found.name.rpartition(".")[2]]
            return described | {"notes": notes} if notes else described

        async def chart_query(sql: str, kind: charts.Kind, title: str, name: str = "chart.png") -> JsonObject:
            """Draw a query's result as a chart, which the user gets as a file.

            Args:
                sql: As for sql_query.
                title: What the chart shows.
                name: Ends in .png or .svg.
            """
            table = await sql_query(sql)
            return await run_sync(
                charts.draw, [table["columns"], *table["rows"]], kind, title, name, warnings_of(table)
            )

        # The query's own deadline comes first, because it has the better message.
        seconds = 2 * self._settings.limits.seconds + 30
        own_words = ["warnings", "notes", "error"]
        return [
            tool(sql_query, effect="read", timeout=seconds, harmless=True, trusted=own_words),
            tool(describe_table, effect="read", timeout=seconds, harmless=True, trusted=own_words),
            tool(chart_query, effect="read", timeout=seconds, harmless=True, trusted=True),
        ]
