"""What an open Orchestrator holds: the store, the models' connections, the tools, the slots."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from functools import partial

import anyio

from planact.core.budget import Budget
from planact.core.errors import ConfigError, PlanError
from planact.core.llm.messages import Usage
from planact.core.llm.model import Model
from planact.core.llm.model_names import EXAMPLE
from planact.core.redaction import Redactor
from planact.engine.config import Config
from planact.engine.guards import expect_guards
from planact.engine.job import Job
from planact.engine.open_roster import open_roster
from planact.engine.own_secret import own_secret
from planact.planner.plan import Plan, Task, TaskKind, kind_of
from planact.planner.team import Roster
from planact.planner.validation import problems_of
from planact.roles.role import Role
from planact.roles.team import Team, with_members
from planact.stores import open_store
from planact.stores.sqlite_connection import InMemory
from planact.stores.store import Store


class Engine:
    def __init__(self, config: Config, store: Store, roster: Roster, models: dict[Model | str, Model]) -> None:
        self.config, self.store, self.roster = config, store, roster
        # First come, first served, and a run queues for one slot at a time: so runs take turns, whatever their size.
        self.slots = anyio.Semaphore(config.concurrency, fast_acquire=True)
        self.deciding = asyncio.Lock()
        self._models = models

    @classmethod
    @asynccontextmanager
    async def open(cls, config: Config, in_memory: InMemory | None = None) -> AsyncIterator["Engine"]:
        choices = [config.model, config.coordinator_model, config.critic_model, config.map_model]
        choices += [role.model for role in with_members(config.roles)]
        models = {choice: resolve(choice) for choice in dict.fromkeys(choices) if choice is not None}
        async with AsyncExitStack() as stack:
            roster = await open_roster(config, stack)
            store = await stack.enter_async_context(open_store(config.db, in_memory))
            for model in with_fallbacks(*models.values()):
                await stack.enter_async_context(model.connect())
            yield cls(config, store, roster, models)

    def model_for(self, choice: Model | str | None, override: Model | None = None) -> Model:
        if override is not None:
            return override
        if (choice := choice or self.config.model) is None:
            raise ConfigError(
                f"No model is set: give model=… or --model, or set PLANACT_MODEL, to a name such as {EXAMPLE}, "
                "ollama:qwen3 or local."
            )
        return self._models[choice]

    def model_named(self, name: str) -> Model:
        return self.own_model(name) or resolve(name)

    def own_model(self, name: str) -> Model | None:
        return next((model for model in self._models.values() if model.name == name), None)

    def smallest_window(self, override: Model | None) -> int:
        models = [override] if override else self._models.values()
        return min((model.context_window for model in models), default=Model.context_window)

    def secrets(self, override: Model | None = None) -> list[str]:
        """The models' keys."""
        models = with_fallbacks(*self._models.values(), *([override] if override else []))
        return [secret for model in models for secret in model.secrets]

    def redactor(self, override: Model | None = None) -> Redactor:
        rules = self.config.redact
        return Redactor(replace(rules, values=[*rules.values, *self.secrets(override)]), [Plan, Task], own_secret)

    async def redactor_of(self, run: int) -> Redactor:
        """For what is posted to a run from outside. It knows the values that the run has learnt."""
        redactor = self.redactor()
        if self.config.redact.fields:
            redactor.recall(await self.store.records_with("learnt", run))
        return redactor

    async def check(self, job: Job, budget: Budget, override: Model | None, *, is_new: bool = False) -> None:
        """Refuse, before anything is spent, a job that this orchestrator cannot do."""
        config, roster = self.config, self.roster
        expect_guards(config, job.guards)
        if job.plan is not None:
            check = partial(problems_of, job.plan, roster, job, checks_queries=is_new)
            large = len(job.plan.tasks) > 2_000
            if problems := await asyncio.to_thread(check) if large else check():
                raise PlanError(problems)
        choices = [config.coordinator_model] * (job.plan is None) + [config.critic_model] * bool(job.reflect)
        if choices or job.plan is None:
            choices += _models_of(config.roles, config.coordinator_model)
        else:
            names = {task.role for task in job.plan.tasks if task.tool is None}
            choices += _models_of([role for role in config.roles if role.name in names], config.coordinator_model)
        if config.map_model or (job.plan and TaskKind.MAP in map(kind_of, job.plan.tasks)):
            choices.append(config.map_model)
        if (
            job.batch_api
            and (model := self.model_for(config.map_model, override)).batches is None
            and not model.is_scripted
        ):
            raise ConfigError(
                f"batch_api needs a model of OpenAI or Anthropic for the map steps, and {model.name} has no batch "
                "queue. Give another map_model, or leave batch_api out."
            )
        for model in with_fallbacks(*(self.model_for(choice, override) for choice in choices)):
            if budget.usd is not None and (problem := missing_price(model)):
                raise ConfigError(problem)


def _models_of(roles: Iterable[Role], coordinator: Model | str | None) -> Iterator[Model | str | None]:
    """A team that names no model has that of the coordinator above it."""
    for role in roles:
        if isinstance(role, Team):
            yield role.model or coordinator
            yield from _models_of(role.roles, role.model or coordinator)
        else:
            yield role.model


def missing_price(model: Model) -> str | None:
    """Why the model cannot work under a budget in dollars, if it cannot."""
    if model.cost(Usage(1, 1)) is not None:
        return None
    return (
        f"A budget in dollars needs a price, and none is known for {model.name}: give the model a price=…, "
        "or budget in tokens."
    )


def resolve(choice: Model | str) -> Model:
    if isinstance(choice, Model):
        return choice
    from planact.models.resolve import resolve_model

    return resolve_model(choice)


def with_fallbacks(*models: Model) -> list[Model]:
    return list(dict.fromkeys(entry for model in models for entry in (model, *model.fallbacks)))
