"""An MCP server's tools as planact's."""

import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import anyio
from mcp import MCPError, SessionNotFoundError, types

from planact.core.data.json import Json, JsonObject, as_text, loads
from planact.core.errors import ConfigError, CutShort, ToolError, unknown
from planact.core.llm.tokens import head
from planact.roles.builtin.mcp.connection import Connection, ServerAddress, Unreachable, cause_of
from planact.roles.tools.tool import OpenToolset, Tool, Toolset

logger = logging.getLogger("planact.roles")

_NOTES_TOKENS = 300
_ERROR_CHARACTERS = 2000
_MAX_PAGES = 100


@dataclass(frozen=True, eq=False)
class ServerTools(Toolset):
    name: str
    address: ServerAddress
    only: Sequence[str]
    exclude: Sequence[str]
    read: Sequence[str]
    approval: Sequence[str]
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
            yield OpenToolset([self._tool(connection, entry) for entry in self._chosen(listed)], notes)
        finally:
            await connection.close()

    def _chosen(self, listed: Sequence[types.Tool]) -> list[types.Tool]:
        names = [entry.name for entry in listed]
        # A misspelt name under `exclude` or `approval` would silently leave a tool unguarded.
        for pattern in (*self.only, *self.exclude, *self.read, *self.approval):
            if pattern != "*" and not any(fnmatchcase(name, pattern) for name in names):
                raise ConfigError(f"The MCP server {self.name!r}: {unknown('tool', pattern, names)}")
        chosen = [entry for entry in listed if _among(entry, self.only) and not _among(entry, self.exclude)]
        return sorted(chosen, key=lambda entry: entry.name)

    def _tool(self, connection: Connection, entry: types.Tool) -> Tool:
        reads = _among(entry, self.read)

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
                return _data(await client.call_tool(entry.name, arguments))
            except SessionNotFoundError:
                connection.drop(client)
                raise
            except MCPError as error:
                if error.code != types.CONNECTION_CLOSED:
                    raise ToolError(f"The MCP server {self.name!r} answered: {cause_of(error)}") from error
                connection.drop(client)
                doubt = "" if reads else " The call may or may not have taken effect: check before repeating it."
                kind = ToolError if reads else CutShort
                raise kind(f"The MCP server {self.name!r} stopped before it answered.{doubt}") from error

        try:
            return Tool.from_schema(
                entry.name,
                (entry.description or entry.title or "").strip(),
                entry.input_schema,
                call,
                effect="read" if reads else "write",
                approval=_among(entry, self.approval),
                timeout=self.timeout,
            )
        except ConfigError as error:
            raise ConfigError(f"The MCP server {self.name!r}: {error} Leave it out with `exclude`.") from error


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


def _data(result: types.CallToolResult) -> Json:
    text = "\n".join(map(_text, result.content))
    if result.is_error:
        raise ToolError((text or as_text(result.structured_content or "The tool failed."))[:_ERROR_CHARACTERS])
    if (structured := result.structured_content) is not None:
        # Servers wrap a value that is not an object as {"result": …}.
        return structured["result"] if isinstance(structured, dict) and list(structured) == ["result"] else structured
    if text.startswith(("{", "[")):
        with suppress(ValueError):
            return loads(text)
    return text


def _text(block: types.ContentBlock) -> str:
    if isinstance(block, types.TextContent):
        return block.text
    if isinstance(block, types.ResourceLink):
        return f"(a link to {block.uri})"
    if isinstance(block, types.EmbeddedResource):
        return str(getattr(block.resource, "text", f"(binary data at {block.resource.uri}, left out)"))
    return f"({block.mime_type} data, left out)"
