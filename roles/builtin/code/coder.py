"""The coder's role and its tool."""

import math
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Literal, Unpack

import anyio.to_thread

from planact.core.data.files import by_name, files_in, is_reference
from planact.core.data.json import JsonObject
from planact.core.documents.reading import document_of, format_of
from planact.core.errors import ConfigError, ToolError, Unreadable, unknown
from planact.roles.builtin.code.bubblewrap import Bubblewrap
from planact.roles.builtin.code.monty import Monty
from planact.roles.builtin.code.sandbox import MAX_AT_ONCE, Sandbox
from planact.roles.builtin.common.role_options import RoleOptions, check_options, check_positive, customised
from planact.roles.role import Role
from planact.roles.tools.context import ToolContext
from planact.roles.tools.file_text import text_in
from planact.roles.tools.tool import OpenToolset, Toolset, tool

_SANDBOXES: dict[str, type[Sandbox]] = {"monty": Monty, "bubblewrap": Bubblewrap}
_ERROR_CHARACTERS = 1500
_INSTRUCTIONS = """\
For a calculation that no other tool does, use run_python rather than your head. Do not retype data: name the \
artifacts that hold it, such as output:TASK for an earlier task's result. If the code fails, fix it and run it again."""


def coder(
    *,
    sandbox: Literal["monty", "bubblewrap"] = "monty",
    timeout: float = 10,
    memory_mb: int = 512,
    **options: Unpack[RoleOptions],
) -> Role:
    """A specialist that computes by writing Python. `timeout` and `memory_mb` limit one program."""
    check_options(coder, options)
    check_positive("coder", timeout=timeout, memory_mb=memory_mb)
    if sandbox not in _SANDBOXES:
        raise ConfigError(f"coder() never runs code without a sandbox: {unknown('sandbox', str(sandbox), _SANDBOXES)}")
    role = Role(
        "coder",
        "Calculates, and reshapes earlier tasks' results and files, by running Python in a sandbox with no network.",
        instructions=_INSTRUCTIONS,
        tools=[_Python(_SANDBOXES[sandbox](timeout, math.ceil(memory_mb)))],
    )
    return customised(role, options)


async def _text(context: ToolContext, reference: JsonObject) -> str:
    """A sandbox with no folder gets a file as its text, and a PDF or a Word file as the text that it shows."""
    file = await context.workspace.file(reference)
    try:
        if format_of(file) in ("text", "html"):
            return await anyio.to_thread.run_sync(text_in, file)
        if not (document := await document_of(file)).is_all_scans:
            return document.text
    except Unreadable as error:
        if format_of(file) != "text":
            raise ToolError(f"{error} Only coder(sandbox='bubblewrap') can read its bytes.") from None
    raise ToolError(f"{file.name} is not text, so only coder(sandbox='bubblewrap') can read it.")


class _Python(Toolset):
    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox

    @asynccontextmanager
    async def open(self) -> AsyncIterator[OpenToolset]:
        sandbox = self._sandbox

        async def run_python(
            code: str, context: ToolContext, artifacts: Sequence[str] = (), save_as: str | None = None
        ) -> JsonObject:
            """Run a program. Returns its last expression as result, and what it printed. Nothing carries over.

            Args:
                code: Python source. End it with an expression made of lists, dicts, text and numbers.
                artifacts: Names of workspace artifacts to load; the code reads each as artifacts["NAME"].
                save_as: A name under which to keep the result as an artifact, for later calls and tasks.
            """
            values, files = {name: context.workspace.read(name) for name in artifacts}, []
            if sandbox.has_folder:
                files = [await context.workspace.file(file) for file in by_name(files_in(values)).values()]
            else:
                values |= {name: await _text(context, value) for name, value in values.items() if is_reference(value)}
            outcome = await execute(code, {"artifacts": values}, files)
            if outcome.error is not None:
                printed = f"\nPrinted before that:\n{outcome.printed[-_ERROR_CHARACTERS:]}" if outcome.printed else ""
                raise ToolError(outcome.error[-_ERROR_CHARACTERS:] + printed)
            if save_as:
                await context.workspace.write(save_as, outcome.result)
            extras = {"printed": outcome.printed, "files": outcome.files}
            return {"result": outcome.result} | {name: value for name, value in extras.items() if value}

        async with sandbox.open() as execute:
            # The sandbox's own deadline comes first, because it has the better message.
            seconds = 2 * sandbox.seconds + 30
            # A program has nothing but the artifacts that it loads, and their marks go to its result.
            runner = tool(
                run_python, effect="idempotent", trusted=True, harmless=True, timeout=seconds, concurrency=MAX_AT_ONCE
            )
            limits = f"{sandbox.seconds:g} s and {sandbox.megabytes} MB a program"
            yield OpenToolset([runner], f"The sandbox runs {sandbox.abilities}. It allows {limits}.")
