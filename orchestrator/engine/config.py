"""An Orchestrator's configuration, and the checks that it gets at start-up."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from planact.core.budget import Budget, Limits
from planact.core.errors import ConfigError, expect, expect_function
from planact.core.llm.model import Model
from planact.core.redaction import Redact
from planact.engine.events.listeners import ListenerQueue
from planact.engine.run.waiting_runs import WaitingRuns
from planact.engine.run_deps import DepsFor
from planact.engine.temporal_config import Temporal
from planact.roles.role import Role, Validator, expect_model
from planact.roles.team import check_roles
from planact.roles.tools.invoker import Intercept, Invoker
from planact.roles.tools.tool import Tool, Toolset
from planact.roles.work_context import Hook

if TYPE_CHECKING:
    from planact.memory.settings import Memory


@dataclass(frozen=True, kw_only=True)
class Config:
    model: Model | str | None
    coordinator_model: Model | str | None
    critic_model: Model | str | None
    map_model: Model | str | None
    roles: Sequence[Role]
    tools: Sequence[Tool | Toolset]
    db: str | os.PathLike[str]
    concurrency: int
    budget: Budget
    limits: Limits
    validators: Sequence[Validator]
    policy: Hook | None
    result_filter: Hook | None
    redact: Redact
    deps: Any
    deps_for: DepsFor | None = None
    trusted: bool = False
    memory: "Memory | None" = None
    listeners: Sequence[ListenerQueue] = ()
    temporal: Temporal | None = None
    intercept: Intercept | None = None
    awaits_message: Callable[[str], bool] = lambda key: False
    """For scenarios: whether the run stops for a message before this step. `keys.END` stands for its end."""
    waiting_runs: WaitingRuns = field(default_factory=WaitingRuns)
    invoker: Invoker = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "invoker", Invoker(self.intercept))
        for name in ("model", "coordinator_model", "critic_model", "map_model"):
            expect_model(f"`{name}`", getattr(self, name))
        expect("`db`", self.db, str | os.PathLike, "a SQLite file's path or a postgresql:// URL")
        expect_budget(self.budget)
        expect("`limits`", self.limits, Limits, "a Limits, as in Limits(revisions=1)")
        expect("`redact`", self.redact, Redact, "a Redact, as in Redact(values=[…])")
        expect("`trusted`", self.trusted, bool, "True or False")
        if self.policy is not None:
            expect_function("`policy`", self.policy, "(context, arguments)")
        if self.result_filter is not None:
            expect_function("`result_filter`", self.result_filter, "(context, result)")
        if self.deps_for is not None:
            expect_function("`deps_for`", self.deps_for, "(run)")
            if self.deps is not None:
                raise ConfigError("Give `deps` or `deps_for`, not both; `deps_for` can hand out shared objects too.")
        check_roles(self.roles)
        if self.memory is not None and not hasattr(self.memory, "embedder"):
            raise ConfigError(f"`memory` takes a Memory, not {self.memory!r}: write memory=Memory().")
        if not isinstance(self.temporal, Temporal | None):
            raise ConfigError("`temporal` takes a Temporal: write temporal=Temporal('HOST:PORT').")
        if not isinstance(self.concurrency, int) or self.concurrency < 1:
            raise ConfigError(f"concurrency must be a whole number of 1 or more, not {self.concurrency!r}.")


def expect_budget(budget: object) -> None:
    expect("`budget`", budget, Budget | None, "a Budget, as in Budget(tokens=…)")
