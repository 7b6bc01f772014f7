"""An MCP server's tools as planact's."""

import logging
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import anyio
from mcp import MCPError, SessionNotFoundError, types

from planact.core.data.json import Json, JsonObject
from planact.core.errors import ConfigError, CutShort, ToolError, unknown
from planact.core.llm.tokens import head
from planact.roles.builtin.mcp.connection import Connection, Refused, ServerAddress, Unreachable, cause_of
from planact.roles.builtin.mcp.results import value_of
from planact.roles.tools.tool import OpenToolset, Tool, Toolset

logger = logging.getLogger("planact.roles")

_NOTES_TOKENS = 300
_MAX_PAGES = 100
_DOUBT = "The call may or may not have taken effect: check before repeating it."
_NO_REFUSAL = re.compile(
    r"Error executing tool \S+\Z|Traceback \(most|\b(Key|Index|Type|Attribute)Error\b|Cannot read propert|panic:"
    r"|timed out|time-?out\b|deadline exceeded|connection (was )?(reset|closed|aborted)|ECONNRESET|socket hang up"
    r"|internal (server )?error|bad gateway|\b(HTTP|status( code)?):? 5\d\d\b",
    re.IGNORECASE,
)
"""MCP has one flag for a tool that declined and for one that crashed or lost its own service's reply. These words show
the latter. The first are all that the Python SDK says of a crash."""


@dataclass(frozen=True, eq=False)
class ServerTools(Toolset):
    name: str
    address: ServerAddress
    only: Sequence[str]
    exclude: Sequence[str]
    read: Sequence[str]
    approval: Sequence[str]
    trusted: Sequence[str]
    harmless: Sequence[str]
    timeout: float
    start_timeout: float

    @asynccontextmanager
    async def open(self) -> AsyncIterator[OpenToolset]:
        logger.info("Connecting to the MCP server %s", self.name)
        connection = Connection(self.address, self.start_timeout)
        try:
            try:
                client = await connection.client()
                with anyio.fail_after(self.start_timeout):
                    listed = await _list_tools(client)
                notes = head(client.instructions or "", _NOTES_TOKENS)
            except Exception as error:  # whatever a foreign server makes the SDK raise
                raise ConfigError(f"The MCP server {self.name!r} cannot be used: {cause_of(error)}") from error
            tools = []
            for entry in self._chosen(listed):
                try:
                    tools.append(self._tool(connection, entry))
                except ConfigError as error:
                    logger.warning("A tool of the MCP server %r is left out. %s", self.name, error)
            yield OpenToolset(tools, notes)
        finally:
            await connection.close()

    def _chosen(self, listed: Sequence[types.Tool]) -> list[types.Tool]:
        names = [entry.name for entry in listed]
        # A misspelt name under `exclude` or `approval` would silently leave a tool unguarded.
        for pattern in (*self.only, *self.exclude, *self.read, *self.approval, *self.trusted, *self.harmless):
            if pattern != "*" and not any(fnmatchcase(name, pattern) for name in names):
                raise ConfigError(f"The MCP server {self.name!r}: {unknown('tool', pattern, names)}")
        chosen = [entry for entry in listed if _among(entry, self.only) and not _among(entry, self.exclude)]
        return sorted(chosen, key=lambda entry: entry.name)

    def _tool(self, connection: Connection, entry: types.Tool) -> Tool:
        reads = _among(entry, self.read)
        is_open_world = entry.annotations is not None and entry.annotations.open_world_hint

        async def call(**arguments: Json) -> Json:
            try:
                return await attempt(arguments)
            except SessionNotFoundError:  # the server turned the call away unread, so it is safe to send again
                return await attempt(arguments)

        async def attempt(arguments: JsonObject) -> Json:
            try:
                client = await connection.client()
            except Unreachable as error:
                raise ToolError(f"The MCP server {self.name!r} is down, so the call was not made.") from error
            try:
                result = await client.call_tool(entry.name, arguments)
            except Refused as error:
                raise ToolError(f"The MCP server {self.name!r} refused the call: {error}") from error
            except SessionNotFoundError:
                connection.drop(client)
                raise
            except Exception as error:  # a gateway's 504 may come after the work
                code = error.code if isinstance(error, MCPError) else None
                said = f"answered: {cause_of(error).rstrip('.')}"
                if code == types.CONNECTION_CLOSED:
                    connection.drop(client)
                    said = "stopped before it answered"
                if reads or code in (types.METHOD_NOT_FOUND, types.INVALID_PARAMS):
                    raise ToolError(f"The MCP server {self.name!r} {said}.") from error
                raise CutShort(f"The MCP server {self.name!r} {said}. {_DOUBT}") from error
            try:
                return value_of(result)
            except ToolError as error:
                if reads or not _NO_REFUSAL.search(str(error)):
                    raise
                raise CutShort(f"{str(error).rstrip('.')}. {_DOUBT}") from None

        return Tool.from_schema(
            entry.name,
            (entry.description or entry.title or "").strip(),
            entry.input_schema,
            call,
            effect="read" if reads else "write",
            approval=_among(entry, self.approval),
            trusted=True if _among(entry, self.trusted) else False if is_open_world else None,
            harmless=_among(entry, self.harmless),
            timeout=self.timeout,
        )


def _among(entry: types.Tool, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(entry.name, pattern) for pattern in patterns)


async def _list_tools(client: Any) -> list[types.Tool]:
    listed, cursor = [], None
    for _ in range(_MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        listed += page.tools
        if not (cursor := page.next_cursor):
            return listed
    raise ValueError("its list of tools does not end")
