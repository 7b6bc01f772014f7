"""Roles for MCP servers, declared in Python or in the usual `mcpServers` JSON file."""

import json
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack
from urllib.parse import urlsplit

from pydantic import ValidationError

from planact.core.data.decoding import decode
from planact.core.data.json import Json, JsonObject
from planact.core.data.schema import explain
from planact.core.errors import ConfigError, repeated, require
from planact.roles.builtin.common.role_options import RoleOptions, check_options, check_positive, customised
from planact.roles.builtin.mcp.entries import Entry, Switch, refuse_guards_outside_entries, with_known_guards
from planact.roles.role import Role

_SECONDS = 60
_VARIABLE = re.compile(r"\$\{(?:env:|(?P<asked>input:))?(?P<name>\w[\w-]*)(?::-(?P<default>[^}]*))?\}")
_STRING = r'("(?:[^"\\\n]|\\.)*+")'
# Editors allow both in these files.
_COMMENT = re.compile(rf"{_STRING}|//.*|/\*(?s:.*?)(?:\*/|\Z)")
_CLOSING_COMMA = re.compile(rf"{_STRING}|,(?=\s*[}}\]])")


def mcp_server(
    server: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    *,
    env: Mapping[str, str] | None = None,
    cwd: str | os.PathLike[str] | None = None,
    headers: Mapping[str, str] | None = None,
    sse: bool = False,
    only: Sequence[str] = ("*",),
    exclude: Sequence[str] = (),
    read: Sequence[str] = (),
    approval: Sequence[str] = (),
    trusted: bool | Sequence[str] = (),
    harmless: bool | Sequence[str] = (),
    timeout: float = _SECONDS,
    start_timeout: float = _SECONDS,
    **options: Unpack[RoleOptions],
) -> Role:
    """A specialist with the tools of an MCP server, given as a URL or as the command that starts it.

    `only`, `exclude`, `read` and `approval` list tools by name, with `*` as a wildcard. Every tool counts as writing
    unless it is under `read`, whatever the server says of it. `trusted` and `harmless` are such lists too, or True for
    all its tools.
    """
    require("mcp", "mcp", "An MCP server")
    from planact.roles.builtin.mcp.connection import ServerAddress
    from planact.roles.builtin.mcp.tools import ServerTools

    check_options(mcp_server, options)
    check_positive("mcp_server", timeout=timeout, start_timeout=start_timeout)
    trusted, harmless = _as_names(trusted), _as_names(harmless)
    if not all(isinstance(names, list | tuple | set) for names in (only, exclude, read, approval, trusted, harmless)):
        raise ConfigError(
            "mcp_server(): only, exclude, read, approval, trusted and harmless are lists of names, such as ['get_*']."
        )
    if isinstance(server, str) and server.startswith(("http://", "https://")):
        address = ServerAddress(url=server, headers=headers or {}, sse=sse)
    else:
        address = ServerAddress(command=_command(server), env=env or {}, cwd=None if cwd is None else os.fspath(cwd))
    name = options.get("name", "mcp")
    tools = ServerTools(name, address, only, exclude, read, approval, trusted, harmless, timeout, start_timeout)
    return customised(Role(name, f"Uses the tools of the {name} server.", tools=[tools]), options)


def _as_names(given: bool | Sequence[str]) -> Sequence[str]:
    return ["*"] * given if isinstance(given, bool) else given


def _command(server: object) -> list[str]:
    try:
        parts = shlex.split(server) if isinstance(server, str) else server
    except ValueError:
        raise ConfigError("mcp_server(): the command has an unpaired quote; give it as a list.") from None
    if isinstance(parts, os.PathLike):
        return [os.fspath(parts)]
    if not isinstance(parts, list | tuple) or not parts:
        raise ConfigError("mcp_server() needs a URL or a command.")
    return [str(part) for part in parts]


def mcp_servers(
    path: str | os.PathLike[str],
    *,
    timeout: float = _SECONDS,
    start_timeout: float = _SECONDS,
    **options: Unpack[RoleOptions],
) -> list[Role]:
    """One specialist for each server in an `mcpServers` JSON file. The other arguments go to each `mcp_server`."""
    check_options(mcp_servers, options)
    if "name" in options:
        raise ConfigError("mcp_servers() takes no name: each role has its server's.")
    shared = {"timeout": timeout, "start_timeout": start_timeout, **options}
    try:
        data = Path(path).expanduser().read_bytes()
        document = json.loads(_strict_json(decode(data).text), object_pairs_hook=_without_repeats)
    except (OSError, ValueError) as error:
        raise ConfigError(f"{os.fspath(path)} cannot be read as JSON: {error}.") from error
    servers = document.get("mcpServers", document.get("servers")) if isinstance(document, dict) else None
    if not isinstance(servers, dict):
        raise ConfigError(f'{os.fspath(path)} has no "mcpServers" object.')
    try:
        refuse_guards_outside_entries(document)
    except ValueError as error:
        raise ConfigError(f"{os.fspath(path)}: {error}.") from None
    roles = []
    for name, settings in servers.items():
        try:
            if not Switch.model_validate(settings).is_off:
                roles.append(_role(name, Entry.model_validate(with_known_guards(_expanded(settings))), shared))
        except (ValueError, ConfigError) as error:
            problem = explain(error) if isinstance(error, ValidationError) else error
            raise ConfigError(f"{os.fspath(path)}, server {name!r}: {problem}") from None
    return roles


def _without_repeats(pairs: list[tuple[str, Json]]) -> JsonObject:
    """Of two lists called `approval`, JSON would keep only the second."""
    if twice := repeated(key for key, _ in pairs):
        raise ValueError(f'"{twice}" is given twice in one object')
    return dict(pairs)


def _strict_json(text: str) -> str:
    """With spaces for comments and closing commas, so that an error still has the right line and column."""
    for lenience in (_COMMENT, _CLOSING_COMMA):
        text = lenience.sub(lambda found: found[1] or re.sub(".", " ", found[0]), text)
    return text


def _role(name: str, entry: Entry, options: Mapping[str, Any]) -> Role:
    if bool(entry.command) == bool(entry.url):
        raise ValueError('give either "command" or "url".')
    if entry.url and not entry.url.startswith(("http://", "https://")):
        raise ValueError('"url" starts with http:// or https://.')
    lists = {"only", "exclude", "read", "approval", "trusted", "harmless"}
    settings = entry.model_dump(include={"cwd", "headers", "description", *lists})
    stated = {key: value for key, value in settings.items() if value not in (None, "")}
    stated |= {
        "name": re.sub(r"[^\w .-]+", "-", name).strip("-. ")[:64],
        "env": {key: str(value) for key, value in entry.env.items()},
        "sse": entry.type.lower() == "sse" if entry.type else urlsplit(entry.url or "").path.endswith("/sse"),
    }
    return mcp_server(entry.url or [str(part) for part in (entry.command, *entry.args)], **{**options, **stated})


def _expanded(value: Json) -> Json:
    """With `${NAME}` and `${NAME:-default}` taken from the environment, and without the keys that are null."""
    if isinstance(value, dict):
        return {key: _expanded(inner) for key, inner in value.items() if inner is not None}
    if isinstance(value, list):
        return [_expanded(inner) for inner in value]
    return _VARIABLE.sub(_variable, value) if isinstance(value, str) else value


def _variable(reference: re.Match[str]) -> str:
    name, default = reference["name"], reference["default"]
    if reference["asked"]:
        raise ValueError(f"{reference[0]} is for an editor to fill in; write ${{NAME}} for an environment variable.")
    if default is not None:
        return os.environ.get(name) or default
    if name not in os.environ:
        raise ValueError(f"set the environment variable {name}.")
    return os.environ[name]
