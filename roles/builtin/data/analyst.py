"""The analyst: its role, its two tools, and what it is told about the data."""

import os
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event
from typing import Literal, Unpack

from planact.core.data.json import JsonObject
from planact.core.errors import ConfigError
from planact.core.llm.tokens import fits, leading
from planact.roles.builtin.common.role_options import RoleOptions, check_options, check_positive, customised
from planact.roles.builtin.common.stoppable_thread import stoppable
from planact.roles.builtin.data.database import Database, Table, is_bare_name, quoted
from planact.roles.builtin.data.loading import Conventions
from planact.roles.builtin.data.sources import Source, find, gather
from planact.roles.role import Role
from planact.roles.tools.tool import OpenToolset, Tool, Toolset, tool

_NOTES_TOKENS = 2000
_REMARKS_TOKENS = 600
_SAMPLE_ROWS = 3
_SAMPLE_CHARACTERS = 200
_INSTRUCTIONS = """\
Answer from the data with sql_query; never guess a figure. Let SQL do the arithmetic, and aggregate rather than \
fetch raw rows. Before you filter on a value or a period, check how it is spelled and what range the data covers. \
Dividing integers truncates: multiply by 1.0. Report the figures with their units and period, and say so if a \
result was truncated or empty."""


def analyst(
    *sources: str | os.PathLike[str],
    max_rows: int = 100_000,
    timeout: float = 30,
    encoding: str | None = None,
    decimal: Literal[".", ","] | None = None,
    day_first: bool | None = None,
    **options: Unpack[RoleOptions],
) -> Role:
    """A specialist that answers with read-only SQL over SQLite, CSV, TSV and xlsx files, or folders of them.

    `max_rows` and `timeout` limit one query. `encoding`, `decimal` and `day_first` settle what a file leaves open.
    """
    check_options(analyst, options)
    check_positive("analyst", max_rows=max_rows, timeout=timeout)
    if decimal not in (None, ".", ","):
        raise ConfigError(f"analyst(): decimal is '.' or ',', not {decimal!r}.")
    if day_first not in (None, True, False):
        raise ConfigError(f"analyst(): day_first is True or False, not {day_first!r}.")
    try:
        "".encode(encoding or "utf-8")
    except LookupError:
        raise ConfigError(f"analyst(): there is no encoding called {encoding!r}.") from None
    role = Role(
        "analyst",
        "Answers questions about the user's tables with read-only SQL: figures, rankings, trends and joins.",
        instructions=_INSTRUCTIONS,
        tools=[_Data(find(sources), Conventions(encoding, decimal, day_first), max_rows, timeout)],
    )
    return customised(role, options)


class _Data(Toolset):
    def __init__(self, sources: Sequence[Source], conventions: Conventions, max_rows: int, timeout: float) -> None:
        self._sources = sources
        self._conventions = conventions
        self._max_rows = max_rows
        self._timeout = timeout

    @asynccontextmanager
    async def open(self) -> AsyncIterator[OpenToolset]:
        with TemporaryDirectory(prefix="planact-data-", ignore_cleanup_errors=True) as scratch:
            yield await stoppable(partial(self._prepare, Path(scratch, "files.sqlite")))

    def _prepare(self, scratch: Path, stop: Event) -> OpenToolset:
        files, remarks = gather(self._sources, scratch, self._conventions, stop)
        database = Database(files, seconds=self._timeout, max_rows=self._max_rows)
        database.discover()
        shown = leading(remarks, _REMARKS_TOKENS)
        if len(shown) < len(remarks):
            shown.append(f"describe_table gives {len(remarks) - len(shown):,} more such notes")
        notes = [_listing(list(database.tables.values())), *(f"- {remark}" for remark in shown)]
        return OpenToolset(self._tools(database, remarks), "\n".join(notes))

    def _tools(self, database: Database, remarks: Sequence[str]) -> list[Tool]:
        async def sql_query(sql: str) -> JsonObject:
            """Run a read-only query. Returns columns and rows, with truncated=true if the row limit cut them short.

            Args:
                sql: One SQLite SELECT or WITH statement. Put 'text' in single quotes, "odd names" in double quotes.
            """
            return await stoppable(partial(database.query, sql))

        async def describe_table(table: str) -> JsonObject:
            """A table's columns, keys, row count and first rows, which show how its values are spelled.

            Args:
                table: The name of a table or view, in any case.
            """
            found = database.table(table)
            count = await sql_query(f"SELECT count(*) FROM {found.sql_name}")
            sample = await sql_query(f"SELECT * FROM {found.sql_name} LIMIT {_SAMPLE_ROWS}")
            rows = [[_shortened(cell) for cell in row] for row in sample["rows"]]
            described = {"columns": found.columns, "row_count": count["rows"][0][0], "first_rows": rows}
            notes = [remark for remark in remarks if remark.startswith(f"{found.name.rpartition('.')[2]}: ")]
            return described | {"notes": notes} if notes else described

        # The query's own deadline comes first, because it has the better message.
        return [tool(each, effect="read", timeout=2 * self._timeout + 10) for each in (sql_query, describe_table)]


def _shortened(cell: object) -> object:
    return cell[:_SAMPLE_CHARACTERS] + "…" if isinstance(cell, str) and len(cell) > _SAMPLE_CHARACTERS else cell


def _listing(tables: Sequence[Table]) -> str:
    """The schema in as much detail as fits: with types and keys, with column names, or as table names alone."""
    typed = [[f"{_written(name)} {kind}".strip() for name, kind in table.columns.items()] for table in tables]
    named = [[_written(name) for name in table.columns] for table in tables]
    names = [table.name if _needs_no_quotes(table) else table.sql_name for table in tables]
    for detail in (typed, named):
        text = "\n".join(f"{name}({', '.join(columns)})" for name, columns in zip(names, detail, strict=True))
        if fits(text, _NOTES_TOKENS):
            return f"SQLite tables:\n{text}"
    shown = leading(names, _NOTES_TOKENS)
    more = f", and {len(names) - len(shown):,} more (see PRAGMA table_list)" if len(shown) < len(names) else ""
    return f"SQLite tables (describe_table gives their columns): {', '.join(shown)}{more}"


def _written(name: str) -> str:
    return name if is_bare_name(name) else quoted(name)


def _needs_no_quotes(table: Table) -> bool:
    parts = table.name.split(".")
    return all(map(is_bare_name, parts)) and table.sql_name == ".".join(map(quoted, parts))
