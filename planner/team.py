"""Who and what a plan may name."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from planact.core.data.json import Json, dumps
from planact.core.errors import unknown
from planact.planner.plan import Task
from planact.roles.agent.prepared_role import PreparedRole
from planact.roles.tools.tool import Tool


@dataclass(frozen=True, eq=False)
class Roster:
    specialists: Mapping[str, PreparedRole]
    loose_tools: Mapping[str, Tool]
    """Those of no role, for direct calls only."""
    teams: Mapping[str, "Roster"] = field(default_factory=dict)
    """Of each specialist that is a team."""
    instructions: str = ""
    """A team's, for its coordinator."""

    def inside(self, teams: Iterable[str]) -> "Roster":
        """The roster of a nested team, given the names that lead to it. It is empty if there is no such team."""
        roster = self
        for name in teams:
            roster = roster.teams.get(name) or Roster({}, {})
        return roster

    def every_tool(self) -> Iterator[Tool]:
        """With those of its teams."""
        yield from self.loose_tools.values()
        for specialist in self.specialists.values():
            yield from specialist.tools.values()
        for team in self.teams.values():
            yield from team.every_tool()

    def all_tools(self) -> Iterator[Tool]:
        """With those of its teams."""
        yield from self.loose_tools.values()
        for specialist in self.specialists.values():
            yield from specialist.tools.values()
        for team in self.teams.values():
            yield from team.all_tools()

    def introduction(self, name: str) -> str:
        """A specialist's description, and a team's members."""
        members = ", ".join(self.teams[name].specialists) if name in self.teams else ""
        return self.specialists[name].role.description + (f" It is a team of {members}." if members else "")

    @cached_property
    def _owners(self) -> dict[str, dict[Tool, str | None]]:
        owners: dict[str, dict[Tool, str | None]] = {name: {tool: None} for name, tool in self.loose_tools.items()}
        for role, specialist in self.specialists.items():
            for name, tool in specialist.tools.items():
                if name not in self.loose_tools:
                    owners.setdefault(name, {}).setdefault(tool, role)
        return owners

    @cached_property
    def direct_tools(self) -> dict[str, Tool]:
        """The tools that a name alone identifies."""
        return {name: next(iter(tools)) for name, tools in self._owners.items() if len(tools) == 1}

    def role_for(self, task: Task) -> str | None:
        """For a direct call that names no role: the one whose tool it is."""
        return task.role or next(iter(self._owners.get(task.tool or "", {}).values()), None)

    def tool_for(self, task: Task) -> Tool:
        """Raises LookupError with the cure."""
        name = task.tool or ""
        if task.role is not None and task.role not in self.specialists:
            raise LookupError(unknown("specialist", task.role, self.specialists))
        tools = self.direct_tools if task.role is None else self.specialists[task.role].tools
        if name in tools:
            return tools[name]
        if task.role is None and name in self._owners:
            roles = " or ".join(map(repr, self._owners[name].values()))
            raise LookupError(f"several specialists have a tool {name!r}; set the role to {roles}")
        raise LookupError(unknown("tool", name, tools))

    def is_direct_write(self, task: Task) -> bool:
        """Whether it calls a tool that does more than read. A tool that the team no longer has may have."""
        try:
            return task.tool is not None and self.tool_for(task).effect != "read"
        except LookupError:
            return True

    def required_calls(self, task: Task) -> list[str]:
        """The tools without which a task is not done, however it is rewritten. Another source can replace a read."""
        return [task.tool] if task.tool and self.is_direct_write(task) else task.must_call

    @cached_property
    def description(self) -> str:
        lines = []
        for name, specialist in self.specialists.items():
            lines.append(f"- {name}: {self.introduction(name)}")
            if shape := specialist.shape:
                lines.append(f"  always returns: {dumps(shape.schema)}")
            lines += [f"  tool {signature(tool)}" for tool in specialist.tools.values()]
            lines += [f"  {line}" for line in specialist.notes.splitlines()]
        lines += [f"- tool of no specialist, {signature(tool)}" for tool in self.loose_tools.values()]
        return "\n".join(filter(None, [*lines, self.instructions]))


def signature(tool: Tool) -> str:
    schema = tool.parameters.schema
    parameters = [
        f"{name}{'' if name in schema.get('required', ()) else '?'}: {_type_name(inner)}"
        for name, inner in schema.get("properties", {}).items()
    ]
    returns = f" -> {_outline(tool.parameters.returns)}" if tool.parameters.returns else ""
    return f"{tool.name}({', '.join(parameters)}){returns}: {' '.join(tool.description.split())}"


def _type_name(schema: Json) -> str:
    if not isinstance(schema, dict):
        return "any"
    if "enum" in schema:
        return "|".join(map(dumps, schema["enum"][:12]))
    if "anyOf" in schema:
        return "|".join(map(_type_name, schema["anyOf"]))
    if schema.get("type") == "array":
        return f"[{_type_name(schema.get('items'))}]"
    return str(schema.get("type", "object" if "$ref" in schema else "any"))


def _outline(schema: Json) -> str:
    """A result's field names, which references and conditions need."""
    if fields := schema.get("properties"):
        return "{" + ", ".join(f"{name}: {_type_name(inner)}" for name, inner in fields.items()) + "}"
    return _type_name(schema)
