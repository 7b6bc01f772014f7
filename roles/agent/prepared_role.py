"""Making a Role ready to work."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from planact.core.data.json import JsonObject, digest
from planact.core.data.schema import Shape
from planact.core.llm.prompt_layout import prompt
from planact.roles.role import Role
from planact.roles.tools.tool import Tool

_CONDUCT = prompt(__file__, "specialist")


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
        fingerprints = {
            "the text of the role's instructions": digest([role.description, role.instructions], 8),
            "the output type": digest(self.shape and self.shape.schema, 8),
        }
        for name, tool in self.tools.items():
            fingerprints[f"the tool {name}"] = digest([tool.first_spec.description, tool.first_spec.parameters], 8)
        return fingerprints
