"""What a coordinator is asked to do: a run's job, or the task of a team."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Literal

from planact.core.budget import Limits
from planact.core.data.field_types import Arguments, Name, RecordOf, Structure
from planact.core.data.files import File, by_name, files_in
from planact.planner.plan import Plan


@dataclass(frozen=True, kw_only=True)
class Brief:
    goal: str
    inputs: Arguments = field(default_factory=dict)
    plan: Annotated[Plan | None, RecordOf(Plan, has_references=True)] = None
    """The user's own."""
    output: Structure | None = None
    """The answer's JSON Schema."""
    reflect: bool | Literal["always"] = True
    review_plan: bool = False
    limits: Limits = field(default_factory=Limits)
    versions: dict[Name, int] = field(default_factory=dict)
    """In a fork: the version at which each task starts."""

    @cached_property
    def files(self) -> dict[str, File]:
        """Those that the inputs refer to, without their bytes."""
        return by_name(files_in(self.inputs))
