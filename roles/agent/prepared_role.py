"""Making a Role ready to work."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from planact.core.data.json import JsonObject, digest
from planact.core.data.schema import Shape
from planact.core.llm.prompt_layout import prompt
from planact.roles.builtin_text import BuiltInRole, is_built_in, users_description, users_instructions
from planact.roles.role import Role
from planact.roles.tools.tool import Tool

CONDUCT = prompt(__file__, "conduct")
"""The rules of every agent, the coordinator included."""

_CONDUCT = f"{prompt(__file__, 'specialist')} {CONDUCT}"
BUILT_IN = "built in"
"""Stands for the fingerprint of a tool of planact's own, which an upgrade may add or reword."""


@dataclass(frozen=True, eq=False)
class PreparedRole:
    role: Role
    tools: Mapping[str, Tool]
    notes: str = ""
    """From its toolsets."""

    @cached_property
    def shape(self) -> Shape | None:
        return None if self.role.output is None else Shape(self.role.output)

    @cached_property
    def system(self) -> str:
        role = self.role
        parts = [f"You are the specialist {role.name!r}. {role.description}", _CONDUCT, role.instructions, self.notes]
        return "\n\n".join(filter(None, parts))

    @cached_property
    def setup(self) -> JsonObject:
        role = self.role
        text = digest([role.description, role.instructions], 8)
        if isinstance(role, BuiltInRole):
            text = f"{BUILT_IN} {digest([users_description(role), users_instructions(role)], 8)}"
        fingerprints = {
            "the text of the role's instructions": text,
            "the output type": digest(self.shape and self.shape.schema, 8),
        }
        for name, tool in self.tools.items():
            described = [tool.spec.description, tool.spec.parameters]
            fingerprints[f"the tool {name}"] = BUILT_IN if is_built_in(tool) else digest(described, 8)
        return fingerprints
