"""Why a scenario did not pass."""

from dataclasses import dataclass

from planact.core.data.json import Json, dumps
from planact.core.journal.steps import scope_of, task_of

_SHOWN_CHARACTERS = 600


@dataclass(frozen=True)
class ScenarioProblem:
    where: str
    """A file, with the line if there is one."""
    what: str
    details: tuple[str, ...] = ()

    def __str__(self) -> str:
        return "\n  ".join([f"{self.where}: {self.what}", *self.details])


def against(expected: str, actual: str) -> tuple[str, str]:
    return f"expected: {expected}", f"actual:   {actual}"


def shown(value: Json) -> str:
    text = dumps(value)
    return text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}… ({len(text):,} characters)"


def step_name(key: str) -> str:
    """`task/sky@2/turn/3` as a person would say it: "task sky (attempt 2), turn 3"."""
    scope = scope_of(key)
    unit, _, instance = scope.partition("/")
    if task := task_of(scope):
        version = instance.rpartition("@")[2]
        name = f"{'task' if unit == 'task' else 'the repair of'} {task}" + f" (attempt {version})" * (version != "1")
    else:
        name = "the closing answer" if unit == "closing" else f"{unit} {instance}"
    rest = key.split("/")[2:]
    return ", ".join([name, *(" ".join(rest[start : start + 2]) for start in range(0, len(rest), 2))])
