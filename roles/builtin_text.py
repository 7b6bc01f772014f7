"""Telling planact's own wording in a role from the user's. Only a change in the user's is a change of their code."""

from dataclasses import dataclass

from planact.roles.role import Role
from planact.roles.tools.tool import Tool

_OWN_MODULES = ("planact.roles.builtin.", "planact.memory.")
_RELAYED = "planact.roles.builtin.mcp."  # a server's tools are described by the server


@dataclass(frozen=True, eq=False, kw_only=True)
class BuiltInRole(Role):
    built_in_description: str
    built_in_instructions: str


def users_description(role: Role) -> str:
    return "" if isinstance(role, BuiltInRole) and role.description == role.built_in_description else role.description


def users_instructions(role: Role) -> str:
    own = role.built_in_instructions if isinstance(role, BuiltInRole) else ""
    return (role.instructions or "").removeprefix(own).strip()


def is_built_in(tool: Tool) -> bool:
    module = getattr(tool.function, "__module__", None) or ""
    return module.startswith(_OWN_MODULES) and not module.startswith(_RELAYED)
