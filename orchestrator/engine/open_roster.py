"""Opening the roles' toolsets at start-up, and checking the tools that they give."""

import logging
from collections.abc import Iterable
from contextlib import AsyncExitStack

from planact.core.errors import ConfigError, repeated
from planact.engine.config import Config
from planact.planner.team import Roster
from planact.roles.agent.prepared_role import PreparedRole
from planact.roles.role import Role
from planact.roles.team import Team
from planact.roles.tools.tool import OpenToolset, Tool, Toolset
from planact.roles.tools.workspace_tools import RESERVED_NAMES

logger = logging.getLogger("planact.tools")

_MANY_TOOLS = 8


async def open_roster(config: Config, stack: AsyncExitStack) -> Roster:
    kits: dict[Toolset, OpenToolset] = {}

    async def gather(owner: str, entries: Iterable[object]) -> tuple[dict[str, Tool], str]:
        tools: list[Tool] = []
        notes = []
        for entry in entries:
            if isinstance(entry, Toolset):
                if entry not in kits:
                    kits[entry] = await stack.enter_async_context(entry.open())
                tools += kits[entry].tools
                notes.append(kits[entry].notes)
            elif isinstance(entry, Tool):
                tools.append(entry)
        _check_tools(owner, tools)
        return {tool.name: tool for tool in tools}, "\n".join(filter(None, notes))

    async def roster(owner: str, roles: Iterable[Role], loose: Iterable[object], instructions: str = "") -> Roster:
        specialists, teams = {}, {}
        for role in roles:
            if isinstance(role, Team):
                teams[role.name] = await roster(f"Team {role.name!r}", role.roles, role.tools, role.instructions)
                specialists[role.name] = PreparedRole(role, {})
                continue
            specialists[role.name] = PreparedRole(role, *await gather(f"Role {role.name!r}", role.tools))
            if (tools := len(specialists[role.name].tools)) > _MANY_TOOLS:
                logger.warning(
                    "Role %r has %d tools. Models choose better among %d or fewer.", role.name, tools, _MANY_TOOLS
                )
        return Roster(specialists, (await gather(owner, loose))[0], teams, instructions)

    return await roster("The orchestrator", config.roles, config.tools)


def _check_tools(owner: str, tools: list[Tool]) -> None:
    if twice := repeated(tool.name for tool in tools):
        raise ConfigError(f"{owner} has two tools called {twice!r}; rename one with @tool(name=…).")
    for tool in tools:
        if tool.name in RESERVED_NAMES:
            raise ConfigError(f"{owner}: the tool name {tool.name!r} is planact's own; rename it with @tool(name=…).")
        parameters = tool.parameters.schema.get("properties", {})
        bare = [
            name for name, schema in parameters.items() if not (isinstance(schema, dict) and schema.get("description"))
        ]
        if not tool.description:
            logger.warning("Tool %r has no description. Models choose tools by it: add a docstring.", tool.name)
        elif bare:
            logger.warning("Tool %r does not describe %s: add an Args section.", tool.name, ", ".join(bare))
