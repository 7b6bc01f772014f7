"""From the arguments of `run` to a Launch."""

import re
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from operator import length_hint
from typing import Any, Literal, TypedDict

from planact.api.chat_history import checked_history
from planact.api.loop_runtime import LoopRuntime
from planact.core.budget import Budget, Limits
from planact.core.data.files import File, files_in
from planact.core.data.json import JsonObject, digest, jsonable
from planact.core.data.schema import Shape, checked_shape
from planact.core.data.values import Converted, to_json
from planact.core.errors import ConfigError, PlanError, expect, unknown
from planact.core.llm.model import Model
from planact.core.offload import sized
from planact.engine.checked_types import checked_types
from planact.engine.config import Config
from planact.engine.guards import guards_of
from planact.engine.job import Job, JobCode, OwnDeps
from planact.engine.run.active_run import Launch
from planact.engine.run.forks import fork_of
from planact.engine.run.journal import History
from planact.engine.run.stored_run import StoredRun
from planact.engine.schedule.scheduler import Scheduler
from planact.planner.attached import attached_tables
from planact.planner.outside.inputs import outside_in
from planact.planner.plan import Plan
from planact.planner.validation import problems_of
from planact.roles.role import Validator, as_validators, expect_model

_GOAL_CHARACTERS = 1_000_000


class UntypedOptions(TypedDict, total=False):
    """All but `output`, which decides the type of the result."""

    inputs: Mapping[str, Any] | None
    """Data that every task sees, and that references reach as `${inputs.name}`."""
    files: Sequence[File] | None
    """Images, PDFs or any other files. They become the input `files`."""
    plan: Plan | None
    validators: Sequence[Validator]
    reflect: bool | Literal["always"]
    """False turns repairs and the critic off. "always" has the critic see every answer."""
    review_plan: bool
    """Have a person approve the plan, and each revision, before it runs."""
    batch_api: bool
    """Send map steps through the provider's half-price queue."""
    sample: int | None
    """Have a person look at so many random items of each larger map step, before the rest are paid for."""
    questions: bool
    """Let agents ask the user."""
    budget: Budget | None
    run_id: str | None
    caller: str | None
    """Who asks. Policies and tools see it, and each caller has a memory of their own."""
    conversation: str | None
    """Runs of one caller that share this name see those before: their goals, answers and side effects."""
    history: Sequence[Mapping[str, Any]] | None
    """A chat that came before the goal, as `{"role": "user", "content": "…"}` and the like."""
    deps: Any
    """The host's objects for this run alone, in place of the orchestrator's. They are never stored."""
    model: Model | str | None
    """In place of every model of the orchestrator and its roles."""
    instructions: str | None
    """For every agent of this run, after its own."""
    limits: Limits | None


class RunOptions(UntypedOptions, total=False):
    output: Any
    """The answer's type: anything pydantic can validate, or a JSON Schema."""


async def prepared_launch(
    config: Config, goal: str, options: RunOptions, *, origin: JsonObject | None = None
) -> Launch:
    """`launch_of`, off the event loop if there are tables to parse or many rows to convert."""
    inputs, files = options.get("inputs"), options.get("files")
    values = [*inputs.values()] if isinstance(inputs, Mapping) else []
    values += files if isinstance(files, list | tuple) else ()
    size = sum(each.size // 20 if isinstance(each, File) else length_hint(each) for each in values)
    return await sized(size, lambda: launch_of(config, goal, options, origin=origin))


def launch_of(config: Config, goal: str, options: RunOptions, *, origin: JsonObject | None = None) -> Launch:
    for name in options.keys() - RunOptions.__optional_keys__:
        raise ConfigError(unknown("option", name, RunOptions.__optional_keys__))
    plan, inputs = options.get("plan"), options.get("inputs") or {}
    expect("The goal", goal, str, "a string")
    if not (goal.strip() or plan):
        raise ConfigError("The goal is empty: say in words what the run should achieve.")
    if len(goal) > _GOAL_CHARACTERS:
        raise ConfigError(f"The goal is longer than {_GOAL_CHARACTERS:,} characters: pass the bulk of it as inputs.")
    if not isinstance(inputs, Mapping):
        raise ConfigError("`inputs` maps names to values: write inputs={'name': …}.")
    if not isinstance(plan, Plan | None):
        raise ConfigError("`plan` takes a Plan: write Plan(tasks=[…]) or Plan.from_json(…).")
    if options.get("reflect") != "always":
        expect("`reflect`", options.get("reflect", True), bool, 'True, False or "always"')
    for name in ("review_plan", "questions", "batch_api"):
        expect(f"`{name}`", options.get(name, False), bool, "True or False")
    if (sample := options.get("sample")) is not None and (type(sample) is not int or not 1 <= sample <= 1_000):
        raise ConfigError(f"`sample` takes a number of items from 1 to 1,000, not {sample!r}.")
    for name in ("caller", "conversation"):
        expect_name(name, options.get(name))
    given_inputs = _inputs_with(inputs, options.get("files"))
    expect("`instructions`", options.get("instructions"), str | None, "a string")
    expect("`limits`", options.get("limits"), Limits | None, "a Limits, as in Limits(revisions=1)")
    model, budget = options.get("model"), options.get("budget")
    given = code_from(options.get("output"), options.get("validators") or None, options.get("deps"), model)
    tables = attached_tables(given_inputs.files, given_inputs.value, plan)
    job = Job(
        goal=jsonable(goal),
        inputs=given_inputs.value,
        input_types=given_inputs.types or {},
        tables=tables,
        outside={} if config.trusted else outside_in(given_inputs.value, tables),
        trusted=config.trusted,
        plan=plan,
        output=given.output.schema if given.output else None,
        reflect=options.get("reflect", True),
        review_plan=options.get("review_plan", False),
        batch_api=options.get("batch_api", False),
        sample=sample,
        questions=options.get("questions", False),
        caller=options.get("caller"),
        conversation=options.get("conversation"),
        budget=budget or config.budget,
        history=checked_history(options.get("history")),
        instructions=jsonable(options.get("instructions") or ""),
        own_deps=given.deps is not None,
        model=model.name if isinstance(model, Model) else model,
        own_model=isinstance(model, Model),
        limits=options.get("limits") or config.limits,
        validators=len(given.validators or ()),
        origin=origin,
        guards=list(guards_of(config)),
        checked_types=checked_types(given.output, plan),
    )
    code = replace(given, plan=plan if plan and any(task.output for task in plan.tasks) else None)
    return Launch(run_id_from(options.get("run_id")), job, code, budget, files=given_inputs.files)


def _inputs_with(inputs: Mapping[str, Any], files: Sequence[File] | None) -> Converted:
    if files:
        expect("`files`", files, list | tuple, "a list, such as [File('shot.png')]")
        for file in files:
            expect("`files`", file, File, "File objects, such as File('shot.png')")
        if "files" in inputs:
            raise ConfigError("`files` becomes the input called 'files', and `inputs` has one already: rename that.")
    try:
        converted = to_json({**inputs, "files": files} if files else dict(inputs))
    except ValueError as error:
        raise ConfigError(f"`inputs` has no JSON form: {error}.") from None
    at_hand = {file.sha256 for file in converted.files if file.loaded}
    for file in files_in(converted.value):
        if file.sha256 not in at_hand and not file.problem:
            raise ConfigError(f"`inputs` has only a reference to {file.name!r}: give the file itself.")
    return converted


async def fork_launch(
    host: LoopRuntime,
    source: str,
    task: str,
    changes: JsonObject,
    model: Model | str | None,
    run_id: str | None,
    given: JobCode | None = None,
) -> Launch:
    expect("`task`", task, str, "a task's id")
    expect("`instruction`", changes.get("instruction", ""), str, "a string")
    expect("`arguments`", changes.get("arguments", {}), Mapping, "a dict")
    expect_model("`model`", model)
    if isinstance(model, Model) and host.link:
        raise ConfigError("A model object cannot reach the workers: give the fork a model's name.")
    stored = await StoredRun.load(host.engine.store, source)
    own_model = stored.job.own_model and model is None
    model = model or stored.job.model
    code = host.code_of(source, replace(given or JobCode(), model=model if isinstance(model, Model) else None))
    if stored.job.validators and code.validators is None:
        raise ConfigError("This run was started with validators: pass them to fork(), or validators=[] to go without.")
    try:
        converted = to_json(changes)
        changes, new_files = converted.value, converted.files
    except ValueError as error:
        raise ConfigError(f"The fork's change has no JSON form: {error}.") from None
    job, inherited = fork_of(replace(stored, job=code.typed(stored.job)), task, changes)
    if job.plan is None:  # otherwise its plan is checked like any other
        history = History(inherited)
        plan = Scheduler(job, history).graph.plan()
        if problems := problems_of(plan, host.engine.roster, job, among=[task]):
            raise PlanError(problems)
    code = replace(code, plan=code.plan and job.plan)
    if isinstance(model, str) and not (code.model and code.model.name == model):
        code = replace(code, model=None if own_model else host.engine.model_named(model))
    name = model.name if isinstance(model, Model) else model
    job = replace(job, own_model=own_model, own_deps=job.own_deps or code.deps is not None)
    # The change is part of the job, so that another fork under the same id is told from this one.
    job = replace(job, model=name, validators=len(code.validators or ()), change=digest([task, changes, name]))
    files = [file for file in new_files if file.loaded]
    files += files_in([job.inputs, changes, [step.data for step in inherited]])
    return Launch(run_id_from(run_id), job, code, inherited=inherited, files=files, files_from=stored.record.number)


def code_from(
    output: Any, validators: Sequence[Validator] | None, deps: Any = None, model: Model | str | None = None
) -> JobCode:
    expect_model("`model`", model)
    return JobCode(
        shape_for(output),
        None if validators is None else as_validators(validators),
        model if isinstance(model, Model) else None,
        deps=None if deps is None else OwnDeps(deps),
    )


def expect_name(argument: str, name: object) -> None:
    expect(f"`{argument}`", name, str | None, "a string, such as str(user.id)")


def run_id_from(given: str | None) -> str:
    if given is None:
        return uuid.uuid4().hex[:16]
    if not isinstance(given, str) or not re.fullmatch(r"\w[\w.:@+=-]{0,199}", given):
        raise ConfigError(f"{given!r} cannot be a run_id: use up to 200 letters, digits and the marks _ . : @ + = -")
    return given


def shape_for(output: Any) -> Shape | None:
    if output is None or output is str:
        return None
    return _shape_of_class(output) if isinstance(output, type) else checked_shape("`output`", output)


_shape_of_class = lru_cache(maxsize=256)(Shape)
