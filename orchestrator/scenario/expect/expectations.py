"""The `expect` section, as it is written. check_result.py checks a run against it."""

import re
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from planact.core.data.json import JsonObject
from planact.scenario.file.base_model import Amount, Count, FileSection, Several, Text

RunStatus = Literal["succeeded", "partial", "failed", "waiting", "over_budget", "interrupted", "cancelled"]


class _Demanding(FileSection):
    @model_validator(mode="after")
    def _not_empty(self) -> Self:
        if not any(value != {} or name == "equals" for name, value in self.given().items() if name != "path"):
            raise ValueError("this expects nothing; give one of: " + ", ".join(type(self).model_fields))
        return self


class Match(_Demanding):
    """Tests of one value. A bare value stands for `equals`."""

    shorthand = ("equals",)

    path: Text | None = None
    """Test this part of the value, such as `rows[0].total` or `rows.*.name`."""
    equals: Any = None
    contains: Several[Text] = Field(default_factory=list)
    """Text that must all occur. A value that is not text is searched as JSON."""
    not_contains: Several[Text] = Field(default_factory=list)
    matches: Text | None = None
    """A regular expression, found anywhere."""
    near: float | None = None
    """The value, or some number in its text, is this one, give or take `within`."""
    within: Amount | None = None
    check: Text | None = None
    """Your own function, as `file.py:name`."""

    @field_validator("matches")
    @classmethod
    def _compiles(cls, pattern: str) -> str:
        try:
            re.compile(pattern)
        except re.error as error:
            raise ValueError(f"this is not a regular expression: {error}") from None
        return pattern

    @model_validator(mode="after")
    def _paired(self) -> Self:
        if self.has("near") != self.has("within"):
            raise ValueError("near and within go together, as in {near: 9.5, within: 0.1}")
        return self


class Range(_Demanding):
    """A bare number is exact."""

    shorthand = ("min", "max")

    min: Count = 0
    max: Count | None = None

    def holds(self, number: int) -> bool:
        return self.min <= number and (self.max is None or number <= self.max)

    def __str__(self) -> str:
        if self.max is None:
            return f"at least {self.min}"
        return str(self.min) if self.min == self.max else f"{self.min} to {self.max}"


class CallPattern(FileSection):
    """Calls that got past the guards and reached the tool. A bare name stands for `tool`."""

    shorthand = ("tool",)

    tool: Text
    arguments: JsonObject = Field(default_factory=dict, alias="with")
    """Arguments that the call has, among others."""
    task: Text | None = None


class Called(CallPattern):
    times: Range | None = None
    """By default, at least once."""


class TaskExpectation(_Demanding):
    """A bare word stands for `status`."""

    shorthand = ("status",)

    status: Literal["succeeded", "failed", "skipped", "cancelled", "pending", "waiting"] | None = None
    output: Several[Match] = Field(default_factory=list)
    error: Several[Match] = Field(default_factory=list)


class PlanShape(_Demanding):
    equals: JsonObject | None = None
    """The whole plan. `planact run --plan` takes it from here too."""
    size: Range | None = None
    depends: dict[str, Several[Text]] = Field(default_factory=dict)
    """Each task waits for these, directly or not."""
    independent: dict[str, Several[Text]] = Field(default_factory=dict)
    """Each task neither waits for these nor is waited for by them."""


class Ceilings(_Demanding):
    tokens: Count | None = None
    usd: Amount | None = None
    model_calls: Count | None = None
    tool_calls: Count | None = None
    steps: Count | None = None
    """Model turns in any one task."""


class Expect(_Demanding):
    status: Several[RunStatus] = ["succeeded"]  # noqa: RUF012, since pydantic copies it
    """Any one of them will do."""
    reason: Several[Match] = Field(default_factory=list)
    output: Several[Match] = Field(default_factory=list)
    tasks: dict[str, TaskExpectation] = Field(default_factory=dict)
    plan: PlanShape | None = None
    """As it stood at the end."""
    called: Several[Called] = Field(default_factory=list)
    not_called: Several[CallPattern] = Field(default_factory=list)
    order: list[CallPattern] = Field(default_factory=list, min_length=2)
    """The first call that fits each entry comes after the first that fits the one before."""
    revisions: Range | None = None
    repairs: Range | None = None
    doubts: Range | None = None
    artifacts: dict[str, Several[Match]] = Field(default_factory=dict)
    at_most: Ceilings | None = None
