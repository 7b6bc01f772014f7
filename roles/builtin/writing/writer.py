"""The writer's role and its file tools."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated, Unpack

from anyio.to_thread import run_sync
from pydantic import Field

from planact.core.data.json import JsonObject
from planact.core.errors import ConfigError, ToolError
from planact.roles.builtin.common.decoding import decode
from planact.roles.builtin.common.role_options import RoleOptions, check_options, customised, path_of
from planact.roles.builtin.writing import tables
from planact.roles.builtin.writing.folder import Folder
from planact.roles.role import Role
from planact.roles.tools.context import ToolContext
from planact.roles.tools.paging import Offset, page
from planact.roles.tools.tool import OpenToolset, Toolset, tool

Overwrite = Annotated[bool, Field(description="Replace the file if it exists. Otherwise that is an error.")]

_INSTRUCTIONS = """\
Write the finished piece for its reader, in the language of the goal, with the answer first. Use only the earlier \
tasks' results: copy figures and [source: …] citations exactly, add no facts, and say what is missing or uncertain."""
_FILE_INSTRUCTIONS = """ Save a file only if the task asks for one, and then name it in your answer. To save a table \
that an artifact holds, give write_table the artifact's name rather than retyping it."""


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
        f"{description}, and saves documents and tables (CSV, xlsx) as files.",
        instructions=_INSTRUCTIONS + _FILE_INSTRUCTIONS,
        tools=[_Files(Folder(root))],
    )
    return customised(role, options)


class _Files(Toolset):
    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    @asynccontextmanager
    async def open(self) -> AsyncIterator[OpenToolset]:
        reading = [tool(each, effect="read") for each in (self.list_files, self.read_file)]
        yield OpenToolset(
            [*reading, *(tool(each, effect="idempotent") for each in (self.write_file, self.write_table))]
        )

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

    def write_file(self, path: str, content: str, overwrite: Overwrite = False) -> JsonObject:
        """Save text as a UTF-8 file in the output folder. For a table, use write_table.

        Args:
            path: Relative to the folder, such as "report.md". Subfolders are created.
            content: The file's whole text.
        """
        if Path(path).suffix.lower() in (*tables.SUFFIXES, ".xls"):
            raise ToolError(f"Use write_table for a table; it writes {', '.join(tables.SUFFIXES)}.")
        self._folder.write(path, content.encode(errors="replace"), overwrite=overwrite)
        return {"saved": path, "characters": len(content)}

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
            artifact: The name of a workspace artifact that holds a query's result or a list of objects.
            rows: The header, then each row, all of one length. Formulas are saved as plain text.
        """
        if (suffix := Path(path).suffix.lower()) not in tables.SUFFIXES:
            raise ToolError(f"A table's path ends in one of {', '.join(tables.SUFFIXES)}.")
        if bool(artifact) == bool(rows):
            raise ToolError("Give either artifact or rows, and not both.")
        table = context.workspace.read(artifact) if artifact else rows

        def save() -> int:
            grid = tables.grid_of(table)
            self._folder.write(path, tables.encoded(grid, suffix), overwrite=overwrite)
            return len(grid) - 1

        saved = {"saved": path, "rows": await run_sync(save)}
        return saved | {"truncated": True} if isinstance(table, dict) and table.get("truncated") else saved
