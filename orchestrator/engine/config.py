"""An Orchestrator's configuration, and the checks that it gets at start-up."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from planact.core.budget import Budget, Limits
from planact.core.errors import ConfigError, expect, expect_function
from planact.core.llm.model import Model
from planact.core.redaction import Redact
from planact.engine.events.listeners import ListenerQueue
from planact.engine.temporal_config import Temporal
from planact.planner.team import Roster
from planact.roles.agent.prepared_role import PreparedRole
from planact.roles.role import Role, Validator, expect_model
from planact.roles.tools.invoker import Intercept, Invoker
from planact.roles.tools.tool import OpenToolset, Tool, Toolset
from planact.roles.tools.workspace_tools import RESERVED_NAMES
from planact.roles.work_context import Hook

if TYPE_CHECKING:
    from planact.engine.schedule.scheduler import Work
    from planact.engine.work.executor import Executor
    from planact.memory.settings import Memory

logger = logging.getLogger("planact.tools")

_MANY_TOOLS = 8
_BUDGET_VARIABLES = {"tokens": int, "usd": float, "seconds": float, "model_calls": int}


class Dispatch(Protocol):
    """Has one run's units of work performed elsewhere."""

    async def perform(self, executor: "Executor", work: "Work") -> None:
        """On return the work's result is in the journal; otherwise it raises a Halt. Cancelling only ends the wait."""

    async def settle(self, executor: "Executor") -> None:
        """Stop the work that is still out, and take in what it did."""


@dataclass(frozen=True, kw_only=True)
class Config:
    model: Model | str | None
    coordinator_model: Model | str | None
    critic_model: Model | str | None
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
    memory: "Memory | None" = None
    listeners: Sequence[ListenerQueue] = ()
    temporal: Temporal | None = None
    intercept: Intercept | None = None
    dispatch: Dispatch | None = None
    """None performs work in this process."""
    invoker: Invoker = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "invoker", Invoker(self.intercept))
        for name in ("model", "coordinator_model", "critic_model"):
            expect_model(f"`{name}`", getattr(self, name))
        expect("`db`", self.db, str | os.PathLike, "a SQLite file's path or a postgresql:// URL")
        expect_budget(self.budget)
        expect("`limits`", self.limits, Limits, "a Limits, as in Limits(revisions=1)")
        expect("`redact`", self.redact, Redact, "a Redact, as in Redact(values=[…])")
        if self.policy is not None:
            expect_function("`policy`", self.policy, "(context, arguments)")
        if self.result_filter is not None:
            expect_function("`result_filter`", self.result_filter, "(context, result)")
        for role in self.roles:
            if not isinstance(role, Role):
                raise ConfigError(f"`roles` takes Role objects, not {role!r}; call a built-in one, as in analyst(…).")
        if twice := _repeated(role.name for role in self.roles):
            raise ConfigError(f"Two roles are called {twice!r}; give each its own name.")
        if self.memory is not None and not hasattr(self.memory, "embedder"):
            raise ConfigError(f"`memory` takes a Memory, not {self.memory!r}: write memory=Memory().")
        if not isinstance(self.temporal, Temporal | None):
            raise ConfigError("`temporal` takes a Temporal: write temporal=Temporal('HOST:PORT').")
        if not isinstance(self.concurrency, int) or self.concurrency < 1:
            raise ConfigError(f"concurrency must be a whole number of 1 or more, not {self.concurrency!r}.")


def expect_budget(budget: object) -> None:
    expect("`budget`", budget, Budget | None, "a Budget, as in Budget(tokens=…)")


def budget_from_environment() -> Budget:
    given = {name: _number(f"PLANACT_BUDGET_{name.upper()}", kind) for name, kind in _BUDGET_VARIABLES.items()}
    return Budget(**given)


def limits_from_environment() -> Limits:
    return Limits(steps=_number("PLANACT_MAX_STEPS", int))


def _number(variable: str, kind: type) -> Any:
    if not (text := os.environ.get(variable, "").strip()):
        return None
    try:
        return kind(text)
    except ValueError:
        raise ConfigError(f"{variable} must be a {'whole ' if kind is int else ''}number, not {text!r}.") from None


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

    specialists = {}
    for role in config.roles:
        specialists[role.name] = PreparedRole(role, *await gather(f"Role {role.name!r}", role.tools))
        if (tools := len(specialists[role.name].tools)) > _MANY_TOOLS:
            logger.warning(
                "Role %r has %d tools. Models choose better among %d or fewer.", role.name, tools, _MANY_TOOLS
            )
    return Roster(specialists, (await gather("The orchestrator", config.tools))[0])


def _check_tools(owner: str, tools: list[Tool]) -> None:
    if twice := _repeated(tool.name for tool in tools):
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


def _repeated(names: Iterable[str]) -> str | None:
    return next((name for name, uses in Counter(names).items() if uses > 1), None)
