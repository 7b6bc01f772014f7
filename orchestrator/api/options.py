"""From the arguments of `run` to a Launch."""

import re
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, TypedDict

from planact.api.host import Host
from planact.core.budget import Budget
from planact.core.errors import ConfigError, unknown
from planact.core.model import Model
from planact.core.shape import Shape
from planact.core.values import JsonObject, digest, jsonable
from planact.engine.forks import fork_of
from planact.engine.job import Job, JobCode
from planact.engine.live import Launch
from planact.engine.setup import Setup
from planact.engine.stored import StoredRun
from planact.planner.plan import Plan
from planact.roles.role import Validator

_GOAL_CHARACTERS = 1_000_000


class RunOptions(TypedDict, total=False):
    inputs: Mapping[str, Any] | None
    """Data that every task sees, and that references reach as `${inputs.name}`."""
    plan: Plan | None
    output: Any
    """The answer's type: anything pydantic can validate, or a JSON Schema."""
    validators: Sequence[Validator]
    reflect: bool
    review_plan: bool
    """Have a person approve the plan, and each revision, before it runs."""
    questions: bool
    """Let agents ask the user."""
    budget: Budget | None
    run_id: str | None
    caller: str | None
    """Who asks. Policies and tools see it, and each caller has a memory of their own."""
    conversation: str | None
    """Runs of one caller that share this name see the goals and results of those before. It needs `memory`."""


def launch_of(setup: Setup, goal: str, options: RunOptions, *, origin: JsonObject | None = None) -> Launch:
    for name in options.keys() - RunOptions.__optional_keys__:
        raise ConfigError(unknown("option", name, RunOptions.__optional_keys__))
    plan, inputs = options.get("plan"), options.get("inputs") or {}
    if not isinstance(goal, str) or not (goal.strip() or plan):
        raise ConfigError("The goal is empty: say in words what the run should achieve.")
    if len(goal) > _GOAL_CHARACTERS:
        raise ConfigError(f"The goal is longer than {_GOAL_CHARACTERS:,} characters: pass the bulk of it as inputs.")
    if not isinstance(inputs, Mapping):
        raise ConfigError("`inputs` maps names to values: write inputs={'name': …}.")
    if not isinstance(plan, Plan | None):
        raise ConfigError("`plan` takes a Plan: write Plan(tasks=[…]) or Plan.from_json(…).")
    if not isinstance(budget := options.get("budget"), Budget | None):
        raise ConfigError("`budget` takes a Budget: write Budget(tokens=…).")
    if options.get("conversation") is not None and setup.memory is None:
        raise ConfigError("A conversation is kept in memory, which is off: write Orchestrator(memory=Memory()).")
    output, validators = shape_for(options.get("output")), options.get("validators") or None
    job = Job(
        goal=jsonable(goal),
        inputs=jsonable(dict(inputs)),
        plan=plan,
        output=output.schema if output else None,
        reflect=options.get("reflect", True),
        review_plan=options.get("review_plan", False),
        questions=options.get("questions", False),
        caller=options.get("caller"),
        conversation=options.get("conversation"),
        budget=budget or setup.budget,
        limits=setup.limits,
        validators=len(validators or ()),
        origin=origin,
    )
    code = JobCode(output, validators, plan=plan if plan and any(task.output for task in plan.tasks) else None)
    return Launch(run_id_from(options.get("run_id")), job, code, budget)


async def fork_launch(
    host: Host,
    source: str,
    task: str,
    changes: JsonObject,
    model: Model | str | None,
    run_id: str | None,
    given: JobCode | None = None,
) -> Launch:
    if isinstance(model, Model) and host.link:
        raise ConfigError("A model object cannot reach the workers: give the fork a model's name.")
    stored = await StoredRun.load(host.engine.store, source)
    model = model or stored.job.model
    code = host.code_of(source, replace(given or JobCode(), model=model if isinstance(model, Model) else None))
    if stored.job.validators and code.validators is None:
        raise ConfigError("This run was started with validators: pass them to fork(), or validators=[] to go without.")
    job, inherited = fork_of(replace(stored, job=code.typed(stored.job)), task, jsonable(changes))
    code = replace(code, plan=code.plan and job.plan)
    if isinstance(model, str) and not (code.model and code.model.name == model):
        code = replace(code, model=host.engine.model_named(model))
    name = model.name if isinstance(model, Model) else model
    # The change is part of the job, so that another fork under the same id is told from this one.
    job = replace(
        job, model=name, validators=len(code.validators or ()), change=digest([task, jsonable(changes), name])
    )
    return Launch(run_id_from(run_id), job, code, inherited=inherited)


def run_id_from(given: str | None) -> str:
    if given is None:
        return uuid.uuid4().hex[:16]
    if not isinstance(given, str) or not re.fullmatch(r"\w[\w.:@+=-]{0,199}", given):
        raise ConfigError(f"{given!r} cannot be a run_id: use up to 200 letters, digits and the marks _ . : @ + = -")
    return given


def shape_for(output: Any) -> Shape | None:
    if output is None or output is str:
        return None
    if isinstance(output, type):
        return _shape_of_class(output)
    shape = Shape(output)
    try:
        shape.check_schema()
    except ValueError as error:
        raise ConfigError(f"`output` is not a valid JSON Schema: {error}.") from None
    return shape


_shape_of_class = lru_cache(maxsize=256)(Shape)
