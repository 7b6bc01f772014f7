"""Why a scenario did not pass."""

from dataclasses import dataclass
from pathlib import Path

from planact.core.data.json import Json, dumps
from planact.core.journal import keys

_SHOWN_CHARACTERS = 600


@dataclass(frozen=True)
class ScenarioProblem:
    where: str
    """A file, with the line if there is one."""
    what: str
    details: tuple[str, ...] = ()
    is_drift: bool = False
    """A change in the user's words, which many scenarios may share."""

    def __str__(self) -> str:
        return "\n  ".join([f"{self.where}: {self.what}", *self.details])


def against(expected: str, actual: str) -> tuple[str, str]:
    return f"expected: {expected}", f"actual:   {actual}"


def shown(value: Json) -> str:
    text = dumps(value)
    return text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}… ({len(text):,} characters)"


def step_name(key: str) -> str:
    """`task/sky@2/turn/3` as a person would say it: "task sky (attempt 2), turn 3"."""
    scope, rest = keys.parse(key), keys.path_in_scope(key)
    name = f"task {scope.title}" if scope.kind is keys.WorkKind.TASK else scope.title
    return ", ".join([name, *(" ".join(rest[start : start + 2]) for start in range(0, len(rest), 2))])


def not_recorded(recording: Path, what: str, key: str) -> ScenarioProblem:
    cure = "Record it with --record-changed."
    return ScenarioProblem(str(recording), f"there is no recorded {what} {step_name(key)}", (cure,))
