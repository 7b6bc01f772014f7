"""What the coordinator is told and offered. It depends on the team alone, so that providers can cache it."""

import re
from collections.abc import Container
from dataclasses import dataclass
from functools import cached_property, lru_cache

from planact.core.data.json import JsonObject, dumps, loads
from planact.core.data.schema import closed_object
from planact.core.llm.messages import ToolCall
from planact.core.llm.prompt_layout import prompt
from planact.core.llm.tokens import head
from planact.planner import schema
from planact.planner.plan import Task
from planact.planner.team import Roster, signature
from planact.roles.agent.prepared_role import CONDUCT, PreparedRole
from planact.roles.role import Role
from planact.roles.tools.tool import Tool

PLAN = "plan"

_RULES = f"{prompt(__file__, 'coordinator')} {CONDUCT}"
_SPECIALISTS = prompt(__file__, "specialists")
_PLAN_RULES = prompt(__file__, "plan_tool").format(tasks=schema.FORMAT)
_FEW_TOOLS = 20
_MOST_TOOLS = 100  # OpenAI takes 128, and the workspace's own tools come on top
_TOOL_TOKENS = 16_000
_WINDOW_SHARE = 0.25
_SENTENCE_TOKENS = 80

HAND_OVER = {"planact": "hand over"}
"""As the `vendor` of a scripted call of `plan`: the critic, and not the coordinator, is to look at its results."""


@dataclass(frozen=True, eq=False)
class Offer:
    roster: Roster
    output: JsonObject | None
    """The answer's JSON Schema."""
    window: int

    @cached_property
    def own_role(self) -> PreparedRole | None:
        return own_role_in(self.roster, self.output)

    @cached_property
    def tools(self) -> dict[str, Tool]:
        """The team's tools that it may call itself. A role's writes stay behind that role's instructions."""
        roster = self.roster
        return {
            name: each
            for name, each in roster.direct_tools.items()
            if self.own_role or each.effect == "read" or name in roster.loose_tools
        }

    @cached_property
    def has_every_tool(self) -> bool:
        return not any(map(self._kept_by, self.roster.specialists.values()))

    @cached_property
    def plan_tool(self) -> Tool:
        parameters = schema.change_schema(self.roster, must_call=not self.has_every_tool)
        # Its function is never run: the call itself is the plan.
        return Tool.from_schema(_free(PLAN, self.roster.direct_tools), _PLAN_RULES, parameters, dict, effect="read")

    @cached_property
    def loader(self) -> Tool | None:
        """Where the tools' schemas would crowd the prompt, it is given a list of them, and asks for what it needs."""
        room = min(_TOOL_TOKENS, self.window * _WINDOW_SHARE)
        size = sum(each.spec.tokens for each in self.tools.values())
        if len(self.tools) <= _FEW_TOOLS or (len(self.tools) <= _MOST_TOOLS and size <= room):
            return None
        names = {"type": "array", "items": {"type": "string"}, "description": "Their exact names."}
        name, about = _free("load_tools", self.roster.direct_tools), "Make some of the listed tools ready to call."
        return Tool.from_schema(name, about, closed_object({"names": names}), dict, effect="read")

    def loaded(self, call: ToolCall) -> str:
        """The result of a call of the loader."""
        names = call.arguments.get("names")
        are_listed = isinstance(names, list) and all(str(name) in self.tools for name in names)
        return "They are ready." if are_listed else "Only the listed ones are ready."

    @cached_property
    def system(self) -> str:
        """It reads like one agent's prompt. Under headings, or cast as a leader, a small model acts out the team."""
        specialists = self.roster.specialists.values()
        if own := self.own_role:
            parts = [f"You are {own.role.name!r}. {own.role.description}", _RULES, own.role.instructions, own.notes]
        else:
            parts = [f"You are a helpful assistant. {_RULES}", *map(self._about_tools_of, specialists)]
            if specialists:
                heading = _SPECIALISTS.format(plan=self.plan_tool.name)
                parts.append("\n".join([heading, *map(self._introduction, specialists)]))
        parts.append(self.roster.instructions)
        if self.loader:
            lines = [f"{name}: {_first_sentence(each.description)}" for name, each in self.tools.items()]
            parts.append("\n".join([f"`{self.loader.name}` gives you any of these tools:", *lines]))
        return "\n\n".join(filter(None, parts))

    def keeper_of(self, task: Task) -> str | None:
        return keeper_of(self.roster, self.own_role, task)

    def _about_tools_of(self, specialist: PreparedRole) -> str:
        """A role's rules go with the tools that it shares."""
        shared = [name for name, each in specialist.tools.items() if self.tools.get(name) is each]
        rules = specialist.role.instructions
        lines = [f"When you use {', '.join(shared)}: {rules}" if shared and rules else "", specialist.notes]
        return "\n".join(filter(None, lines))

    def _introduction(self, specialist: PreparedRole) -> str:
        role, kept = specialist.role, self._kept_by(specialist)
        lines = [f"- {role.name}: {self.roster.introduction(role.name)}"]
        if specialist.shape:
            lines.append(f"It always returns: {dumps(specialist.shape.schema)}")
        # Told that only the role can, a model has it type out every call of what should be a fan-out.
        who = (
            "Only it can call" if _has_rules(role) or role.name in self.roster.teams else "It, or a tool task, can call"
        )
        if len(kept) > _FEW_TOOLS:
            lines.append(f"{who}: {', '.join(each.name for each in kept)}")
        else:
            lines += [f"{who} {signature(each)}" for each in kept]
        return "\n  ".join(lines)

    def _kept_by(self, specialist: PreparedRole) -> list[Tool]:
        return [each for name, each in specialist.tools.items() if self.tools.get(name) is not each]


@lru_cache(maxsize=32)
def offer_for(roster: Roster, output: str, window: int) -> Offer:
    """Shared by the runs of one team whose answers have this JSON Schema."""
    return Offer(roster, loads(output), window)


def own_role_in(roster: Roster, output: JsonObject | None) -> PreparedRole | None:
    """In a team of one the coordinator is that role, unless the role's model or type of result is another."""
    roles = list(roster.specialists.values())
    if len(roles) != 1 or roster.teams or (only := roles[0]).role.model is not None:
        return None
    return only if only.shape is None or only.shape.schema == output else None


def keeper_of(roster: Roster, own_role: PreparedRole | None, task: Task) -> str | None:
    """The role whose rules a direct call would bypass, if there is one."""
    owner = roster.specialists.get(roster.role_for(task) or "")
    if owner is None or owner is own_role or not _has_rules(owner.role):
        return None
    found = owner.tools.get(task.tool or "")
    return owner.role.name if found and found.effect != "read" else None


def hands_over(call: ToolCall) -> bool:
    return call.vendor == HAND_OVER


def _first_sentence(description: str) -> str:
    return head(re.split(r"(?<=[.!?])\s+(?=[A-Z])|(?<=[。！？])", " ".join(description.split()))[0], _SENTENCE_TOKENS)


def _has_rules(role: Role) -> bool:
    return bool(role.instructions or role.validators)


def _free(name: str, taken: Container[str]) -> str:
    """The user's tools keep their names."""
    return _free(f"{name}_tasks" if name == PLAN else f"{name}_", taken) if name in taken else name
