"""Checks in code, which come before any model's opinion. Each raises ValueError with what is wrong."""

import inspect
import logging
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from planact.core.data.json import Json, as_text, jsonable
from planact.core.data.schema import Shape
from planact.planner.plan import Task
from planact.roles.agent.prepared_role import PreparedRole
from planact.roles.role import Role, Validator
from planact.roles.tools.call_user_code import call
from planact.roles.tools.context import Call
from planact.roles.work_context import Failure, WorkContext

logger = logging.getLogger("planact.checks")


def check_claims(unit: WorkContext, task: Task, calls: Sequence[Call]) -> None:
    """Saying that something was done is not enough: the journal must show it."""
    called = {entry.tool for entry in calls if entry.ok}
    problems = [f"the task requires a successful call of {name}" for name in task.must_call if name not in called]
    if task.writes:
        written = {artifact.name for artifact in unit.view.writes() if artifact.scope == unit.scope}
        problems += [f"the task requires writing the artifact {name!r}" for name in task.writes if name not in written]
    if problems:
        raise ValueError("; ".join(problems) + ", and the record shows none")


async def check_output(
    value: Json, shape: Shape | None, validators: Sequence[Validator], calls: Sequence[Call]
) -> Json:
    """The output as it is recorded: coerced to its type, with defaults filled in."""
    typed = shape.parse(value) if shape else value
    problems = [problem for validator in validators if (problem := await _objection(validator, typed, calls))]
    if problems:
        raise ValueError("; ".join(problems))
    return _coerced(shape, typed, value) if shape else value


def checks_of_answers(role: Role) -> list[Validator]:
    """A validator of evidence has a form, `of_answer`, that applies to the run's answer whoever writes it."""
    return [validator.of_answer for validator in role.validators if hasattr(validator, "of_answer")]


def as_checks_of_answer(own: PreparedRole, calls: Sequence[Call]) -> list[Validator]:
    """A role's validators, for a coordinator that works as that role."""
    used = any(entry.tool in own.tools for entry in calls)
    checks = []
    for validator in own.role.validators:
        if hasattr(validator, "of_answer"):  # a greeting needs no sources
            checks += [validator] if used else []
        else:
            checks.append(validator if own.shape else partial(_as_text_to, validator))
    return checks


async def _as_text_to(validator: Validator, output: object, calls: Sequence[Call]) -> str | None:
    """The role gives text, and its validator expects that, whatever type the run's answer has."""
    return await _objection(validator, as_text(jsonable(output)), calls)


def _coerced(shape: Shape, typed: object, given: Json) -> Json:
    """The record is parsed again for the caller, so it stays as given if a second parse would change it."""
    coerced = jsonable(typed)
    with suppress(ValueError):
        if coerced == given or jsonable(shape.parse(coerced)) == coerced:
            return coerced
    return given


async def _objection(validator: Validator, output: object, calls: Sequence[Call]) -> str | None:
    name = getattr(validator, "__name__", "a validator")
    required = []
    with suppress(ValueError):  # a built-in, such as `bool`, has no signature
        required = [entry for entry in inspect.signature(validator).parameters.values() if entry.default is entry.empty]
    try:
        verdict = await call(validator, output, *([list(calls)] if len(required) > 1 else []))
    except (ValueError, AssertionError) as error:
        verdict = str(error) or False
    except Failure:
        raise
    except Exception as error:
        logger.exception("The validator %s failed", name)
        raise Failure(f"The validator {name} itself failed: {type(error).__name__}: {error}", final=True) from None
    return None if verdict is output else objection_in(verdict, f"it did not pass the check {name}")


def objection_in(verdict: object, if_false: str) -> str | None:
    """What a user's check has against a value. It may return a message, a list of them, or a truth value."""
    if isinstance(verdict, str | list | tuple):
        return (verdict if isinstance(verdict, str) else "; ".join(map(str, verdict))) or None
    return None if verdict is None or verdict else if_false
