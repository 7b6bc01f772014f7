"""The writer's role and its file tools."""

import os
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Unpack

from anyio.to_thread import run_sync
from pydantic import Field

from planact.core.data.decoding import decode
from planact.core.data.files import files_in
from planact.core.data.json import Json, JsonObject, as_text, jsonable
from planact.core.data.tables import is_table, warnings_of
from planact.core.errors import ConfigError, ToolError
from planact.core.tables.table import Table
from planact.core.tables.writing.formats import SUFFIXES
from planact.core.workspace import output_name
from planact.roles.builtin.common.role_options import RoleOptions, check_options, customised, path_of
from planact.roles.builtin.writing import charts
from planact.roles.builtin.writing.folder import Folder
from planact.roles.role import Role
from planact.roles.tools.context import ToolContext
from planact.roles.tools.paging import Offset, page
from planact.roles.tools.tool import OpenToolset, Toolset, tool

Overwrite = Annotated[bool, Field(description="Replace the file if it exists. Otherwise that is an error.")]

_BINARY = re.compile(
    r"\.(?:pdf|docx?|pptx?|xls[mb]|od[tsp]|epub|png|jpe?g|gif|webp|bmp|ico|tiff?|heic|avif|mp[34]|wav|mov|zip|t?gz|tar|7z"
    r"|parquet|sqlite3?|db|exe)"
)
_INSTRUCTIONS = """\
Write a finished piece for its reader, in the language of the goal, with the answer first. Copy figures and \
[source: …] citations exactly."""
_FILE_INSTRUCTIONS = """ Save a file only if you are asked for one, and then name it in your answer. To save what an \
artifact holds, give the tool its name rather than retyping it."""


def writer(folder: str | os.PathLike[str] | None = None, **options: Unpack[RoleOptions]) -> Role:
    """A specialist that turns results into the deliverable. It can save files in `folder`, and only there."""
    check_options(writer, options)
    description = "Turns earlier tasks' results into the finished text"
    if folder is None:
        return customised(Role("writer", f"{description}.", instructions=_INSTRUCTIONS), options)
    root = path_of("writer", folder).resolve()
    if not next(path for path in (root, *root.parents) if path.exists()).is_dir():
        raise ConfigError(f"writer() needs a folder, and a file is in the way of {os.fspath(folder)}.")
    role = Role(
        "writer",
        f"{description}, and saves documents, tables (CSV, xlsx) and charts as files.",
        instructions=_INSTRUCTIONS + _FILE_INSTRUCTIONS,
        tools=[_Files(Folder(root))],
    )
    return customised(role, options)


class _Files(Toolset):
    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    @asynccontextmanager
    async def open(self) -> AsyncIterator[OpenToolset]:
        reading = [
            tool(each, effect="read", harmless=True, trusted=["warning", "error"])
            for each in (self.list_files, self.read_file)
        ]
        writing = [
            tool(each, effect="idempotent", harmless=self._replaces_nothing, trusted=True)
            for each in (self.write_file, self.write_table, self.write_chart)
        ]
        yield OpenToolset([*reading, *writing])

    def _replaces_nothing(self, arguments: JsonObject) -> bool:
        return not arguments.get("overwrite") or not self._folder.has(str(arguments.get("path")))

    def list_files(self) -> list[str]:
        """The paths of all files in the output folder."""
        return self._folder.names()

    def read_file(self, path: str, context: ToolContext, offset: Offset = 0) -> JsonObject:
        """Read one page of a text file in the output folder. The result has next_offset if more follows.

        Args:
            path: Relative to the folder, as list_files gives it.
        """
        try:
            text, notice = decode(self._folder.read(path))
        except ValueError:
            raise ToolError(f"{path!r} is not text in a known encoding.") from None
        return page(text[offset:], offset, len(text), context.room) | ({"warning": notice} if notice else {})

    async def write_file(
        self,
        path: str,
        context: ToolContext,
        content: str | None = None,
        artifact: str | None = None,
        overwrite: Overwrite = False,
    ) -> JsonObject:
        """Save text, or a copy of a file, in the output folder. Give either content or artifact.

        Args:
            path: Relative to the folder, such as "report.md". Subfolders are created.
            content: The file's whole text.
            artifact: The name of a workspace artifact or file to save as it is.
        """
        if bool(content) if artifact else content is None:
            raise ToolError("Give either content or artifact, and not both.")
        value, suffix = context.workspace.read(artifact) if artifact else content, Path(path).suffix.lower()
        if files := list(files_in(value)):
            if len(files) > 1:
                raise ToolError(f"{artifact!r} holds several files. Name one: {', '.join(f.name for f in files)}.")
            if (own := Path(files[0].name).suffix.lower()) != suffix:
                raise ToolError(f"{files[0].name} is copied and not converted, so its path must end in {own!r}.")
            data = (await context.workspace.file(files[0])).data
            size = {"bytes": len(data)}
        elif suffix in (*SUFFIXES, ".xls"):
            raise ToolError(f"Use write_table for a table; it writes {', '.join(SUFFIXES)}.")
        elif _BINARY.fullmatch(suffix):
            raise ToolError(f"Text saved as {suffix} would not open. Save it as .md, .html or .txt, and say so.")
        else:
            data, size = as_text(value).encode(errors="replace"), {"characters": len(as_text(value))}
        return await self._save(path, data, overwrite, context) | size

    async def write_chart(
        self,
        path: str,
        artifact: str,
        kind: charts.Kind,
        title: str,
        context: ToolContext,
        overwrite: Overwrite = False,
    ) -> JsonObject:
        """Draw a table as a chart, and save it in the output folder.

        Args:
            path: Relative to the folder, ending in .png or .svg.
            artifact: The name of a workspace artifact that holds a query's result or a list of objects.
            title: What the chart shows.
        """
        content = context.workspace.read(artifact)

        def draw() -> JsonObject:
            table = _table_in(content)
            rows = ([_plotted(row[name]) for name in table.columns] for row in table.rows)
            return charts.draw([table.columns, *rows], kind, title, path, warnings_of(content))

        chart = await run_sync(draw)
        return await self._save(path, chart["file"].data, overwrite, context) | chart

    async def write_table(
        self,
        path: str,
        context: ToolContext,
        artifact: str | None = None,
        rows: list[list[str | int | float | bool | None]] | None = None,
        overwrite: Overwrite = False,
    ) -> JsonObject:
        """Save a table in the output folder. Give either artifact or rows.

        Args:
            path: Relative to the folder, ending in .csv, .tsv or .xlsx.
            artifact: What holds the rows: "output:ID" for an earlier task's result, or any artifact's name.
            rows: The header, then each row, all of one length. Formulas are saved as plain text.
        """
        if (suffix := Path(path).suffix.lower()) not in SUFFIXES:
            raise ToolError(f"A table's path ends in one of {', '.join(SUFFIXES)}.")
        if bool(artifact) == bool(rows):
            raise ToolError("Give either artifact or rows, and not both.")
        table, content = await _table_at(artifact, context) if artifact else (_table_in(rows), None)
        try:
            data = await run_sync(table.encoded, suffix)
        except ValueError as error:
            raise ToolError(f"The table cannot be saved: {error}.") from None
        except ConfigError as error:
            raise ToolError(f"{error} Write a .csv file instead.") from None
        result = content if isinstance(content, dict) else {}
        doubts = {key: result[key] for key in ("truncated", "warnings") if key in result}
        return await self._save(path, data, overwrite, context) | {"rows": len(table)} | doubts

    async def _save(self, path: str, data: bytes, overwrite: bool, context: ToolContext) -> JsonObject:
        kept = await run_sync(partial(self._folder.write, path, data, overwrite=overwrite, run=context.run_id))
        return {"saved": path} | ({"earlier_file_kept_as": kept} if kept else {})


async def _table_at(artifact: str, context: ToolContext) -> tuple[Table, Json]:
    """With the artifact's content. A fan-out's table also has its items' columns."""
    if artifact not in (names := context.workspace.names()) and output_name(artifact) in names:
        artifact = output_name(artifact)
    content = context.workspace.read(artifact)
    is_records = isinstance(content, list) and not any(isinstance(row, list) for row in content)
    records = context.workspace.records(artifact) if is_records or is_table(content) else None
    return await run_sync(partial(Table.from_records, records) if records else partial(_table_in, content)), content


def _table_in(content: Json) -> Table:
    """A query's result, a list of objects, or a list of lists whose first is the header."""
    if isinstance(content, dict) and "result" in content:  # The coder's results have this form.
        content = content["result"]
    if isinstance(content, dict) and isinstance(content.get("rows"), list) and "columns" in content:
        content = [content["columns"], *content["rows"]]
    if isinstance(content, list) and content and all(isinstance(row, list) for row in content):
        for number, row in enumerate(content):
            if len(row) != len(content[0]):
                raise ToolError(f"Row {number} has {len(row)} values for {len(content[0])} columns.")
        content = {"columns": content[0], "rows": content[1:]}
    if not is_table(content) and not (
        isinstance(content, list) and all(isinstance(row, dict | None) for row in content)
    ):
        raise ToolError('That is not a table. It must be {"columns", "rows"}, a list of objects or a list of lists.')
    return Table.from_json(content)


def _plotted(value: Any) -> Json:
    return float(value) if isinstance(value, Decimal) else jsonable(value)
