"""Output types with checks of their own, such as a pydantic validator, which their stored JSON Schema does not hold.

A job keeps where each was defined. A process that carries the run on looks for it among the modules that it has loaded
already, and never imports one. If it is not there, the run is refused rather than left unchecked.
"""

import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, get_args, get_origin

from pydantic import TypeAdapter

from planact.core.data.json import Json, JsonObject
from planact.core.data.schema import Shape
from planact.core.errors import ConfigError
from planact.engine.job import Job, JobCode
from planact.planner.plan import Plan, Task, record_of, shape_of

_ANSWER = ""
_LIST = "list of "
_LIBRARIES = {"pydantic", "pydantic_core", "planact", *sys.stdlib_module_names}


class _Found(Shape):
    def restore(self, value: Json) -> Json:
        """A caller who did not pass the type expects plain JSON."""
        return value


def checked_types(output: Shape | None, plan: Plan | None) -> dict[str, str]:
    shapes = {_ANSWER: output} | {task.id: shape_of(task) for task in (plan.tasks if plan else ()) if task.output}
    return {name: _address(shape.source) for name, shape in shapes.items() if shape and _has_checks(shape)}


def with_checked_types(job: Job, code: JobCode, validators: Sequence[object]) -> JobCode:
    """The code with each of those types that the caller did not give. Raises ConfigError.

    The answer's type may also come from the orchestrator's `validators`, as in `validators=[Quote.model_validate]`.
    """
    if code.output is None and (address := job.checked_types.get(_ANSWER)):
        cure = "pass it again as output=…, or load the module that defines it"
        owners = [getattr(validator, "__self__", None) for validator in validators]
        code = replace(code, output=_find(address, job.output, cure, owners))
    if code.plan is None and job.plan and job.checked_types.keys() - {_ANSWER}:
        tasks = [_typed(task, job.checked_types.get(task.id)) for task in job.plan.tasks]
        code = replace(code, plan=job.plan.model_copy(update={"tasks": tasks}))
    return code


def _typed(task: Task, address: str | None) -> Task:
    if address is None or (stored := shape_of(task)) is None:
        return task
    cure = "load the module that defines it, or carry on with run(), the same plan and the same run_id"
    found = _find(address, stored.schema, cure)
    typed = Task.model_validate(record_of(task) | {"output": found.source})
    typed.output.shape = found
    return typed


def _address(source: Any) -> str:
    """Such as `app.py:Quote`. The module's own name would depend on how the file was started or imported."""
    if get_origin(source) is list:
        return _LIST + _address(get_args(source)[0])
    if not isinstance(source, type):
        return repr(source)[:100]
    return f"{_file_name(sys.modules.get(source.__module__))}:{source.__qualname__}"


def _find(address: str, schema: JsonObject | None, cure: str, at_hand: Sequence[object] = ()) -> Shape:
    for source in (*(each for each in at_hand if _address(each) == address), *_types_at(address)):
        if (shape := _Found(source)).schema == schema:
            return shape
    raise ConfigError(
        f"This run's output type ({address}) has checks of its own, and this process does not have it as it was: "
        f"{cure}."
    )


def _types_at(address: str) -> list[Any]:
    if address.startswith(_LIST):
        return [list[each] for each in _types_at(address.removeprefix(_LIST))]  # type: ignore[valid-type]
    file, _, name = address.partition(":")
    modules = [module for module in list(sys.modules.values()) if _file_name(module) == file]
    found: list[object] = [*modules]
    for part in name.split("."):
        found = [getattr(holder, part, None) for holder in found]
    return [each for each in found if isinstance(each, type)]


def _file_name(module: object) -> str:
    attributes = getattr(module, "__dict__", {})  # some modules import more when they are asked for an attribute
    file = attributes.get("__file__")
    return str(file).replace("\\", "/").rpartition("/")[2] if file else str(attributes.get("__name__"))


@lru_cache(maxsize=256)
def _has_checks(shape: Shape) -> bool:
    return not isinstance(shape.source, dict) and _runs_users_code(TypeAdapter(shape.source).core_schema)


def _runs_users_code(schema: object) -> bool:
    if isinstance(schema, list | tuple):
        return any(map(_runs_users_code, schema))
    if not isinstance(schema, dict):
        return False
    if schema.get("post_init") or schema.get("custom_init"):
        return True
    if callable(function := schema.get("function")):
        return (getattr(function, "__module__", None) or "builtins").partition(".")[0] not in _LIBRARIES
    return any(_runs_users_code(part) for name, part in schema.items() if name != "serialization")
