"""Roles for MCP servers, declared in Python or in the usual `mcpServers` JSON file."""

import json
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

from pydantic import AliasChoices, BaseModel, Field, ValidationError

from planact.core.errors import ConfigError, require
from planact.core.shape import explain
from planact.core.values import Json
from planact.roles.builtin import encodings
from planact.roles.builtin.options import RoleOptions, check_positive, customised
from planact.roles.role import Role

_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}")


def mcp_server(
    server: str | Sequence[str | os.PathLike[str]],
    *,
    env: Mapping[str, str] | None = None,
    cwd: str | os.PathLike[str] | None = None,
    headers: Mapping[str, str] | None = None,
    sse: bool = False,
    only: Sequence[str] = ("*",),
    exclude: Sequence[str] = (),
    read: Sequence[str] = (),
    approval: Sequence[str] = (),
    timeout: float = 60,
    start_timeout: float = 60,
    **options: Unpack[RoleOptions],
) -> Role:
    """A specialist with the tools of an MCP server, given as a URL or as the command that starts it.

    `only`, `exclude`, `read` and `approval` list tools by name, with `*` as a wildcard. Every tool counts as writing
    unless it is under `read`, whatever the server says of it.
    """
    require("mcp", "mcp", "An MCP server")
    from planact.roles.builtin.mcp.connection import Address
    from planact.roles.builtin.mcp.tools import ServerTools

    check_positive("mcp_server", timeout=timeout, start_timeout=start_timeout)
    if not all(isinstance(names, list | tuple | set) for names in (only, exclude, read, approval)):
        raise ConfigError("mcp_server(): only, exclude, read and approval are lists of names, such as ['get_*'].")
    if isinstance(server, str) and server.startswith(("http://", "https://")):
        address = Address(url=server, headers=headers or {}, sse=sse)
    elif command := shlex.split(server) if isinstance(server, str) else [os.fspath(part) for part in server]:
        address = Address(command=command, env=env or {}, cwd=None if cwd is None else os.fspath(cwd))
    else:
        raise ConfigError("mcp_server() needs a URL or a command.")
    name = options.get("name", "mcp")
    tools = ServerTools(name, address, only, exclude, read, approval, timeout, start_timeout)
    return customised(Role(name, f"Uses the tools of the {name} server.", tools=[tools]), options)


class _Entry(BaseModel):
    """Other programs keep their own keys in the same file, so unknown ones are ignored."""

    command: str | None = None
    args: list[str | int | float] = []
    env: dict[str, str | int | float] = {}
    cwd: str | None = None
    url: str | None = Field(None, validation_alias=AliasChoices("url", "serverUrl", "httpUrl"))
    headers: dict[str, str] = {}
    type: str | None = None
    description: str | None = None
    only: list[str] = ["*"]
    exclude: list[str] = Field([], validation_alias=AliasChoices("exclude", "disabledTools", "excludeTools"))
    read: list[str] = []
    approval: list[str] = []


def mcp_servers(path: str | os.PathLike[str], **options: Any) -> list[Role]:
    """One specialist for each server in an `mcpServers` JSON file. `options` go to each `mcp_server`."""
    try:
        data = Path(path).expanduser().read_bytes()
        document = json.loads(data.decode(encodings.detect([data])))
    except (OSError, ValueError) as error:
        raise ConfigError(f"{os.fspath(path)} cannot be read as JSON: {error}.") from error
    servers = document.get("mcpServers", document.get("servers")) if isinstance(document, dict) else None
    if not isinstance(servers, dict):
        raise ConfigError(f'{os.fspath(path)} has no "mcpServers" object.')
    roles = []
    for name, settings in servers.items():
        if isinstance(settings, dict) and settings.get("disabled") is True:
            continue
        try:
            roles.append(_role(name, _Entry.model_validate(_expanded(settings)), options))
        except (ValueError, ConfigError) as error:
            problem = explain(error) if isinstance(error, ValidationError) else error
            raise ConfigError(f"{os.fspath(path)}, server {name!r}: {problem}") from None
    return roles


def _role(name: str, entry: _Entry, options: Mapping[str, Any]) -> Role:
    if bool(entry.command) == bool(entry.url):
        raise ValueError('give either "command" or "url".')
    if entry.url and not entry.url.startswith(("http://", "https://")):
        raise ValueError('"url" starts with http:// or https://.')
    settings = entry.model_dump(include={"cwd", "headers", "description", "only", "exclude", "read", "approval"})
    stated = {key: settings[key] for key in settings.keys() & entry.model_fields_set if settings[key] is not None}
    stated |= {
        "name": re.sub(r"[^\w .-]+", "-", name).strip("-. ")[:64],
        "env": {**options.get("env", {}), **{key: str(value) for key, value in entry.env.items()}},
        "sse": entry.type == "sse",
    }
    for guard in ("exclude", "approval"):  # a file can add to the caller's guards, never lift them
        stated[guard] = [*options.get(guard, ()), *stated.get(guard, ())]
    return mcp_server(entry.url or [str(part) for part in (entry.command, *entry.args)], **{**options, **stated})


def _expanded(value: Json) -> Json:
    """With `${NAME}` and `${NAME:-default}` taken from the environment."""
    if isinstance(value, dict):
        return {key: _expanded(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_expanded(inner) for inner in value]
    return _VARIABLE.sub(_variable, value) if isinstance(value, str) else value


def _variable(reference: re.Match[str]) -> str:
    if (value := os.environ.get(reference[1], reference[2])) is None:
        raise ValueError(f"set the environment variable {reference[1]}.")
    return value
