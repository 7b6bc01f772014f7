"""What the checks could not back."""

from dataclasses import dataclass
from typing import Any, Self

from planact.core.journal.rows import DoubtRow


@dataclass(frozen=True, kw_only=True)
class Doubt:
    """A value that was not found in what the run was given or found. It may still be right."""

    task: str | None = None
    """The task or the item whose result holds it. None for the words of the run's answer."""
    field: str | None = None
    """Where it is in a typed result, as in `lines.0.total`."""
    value: Any = None
    """As it was written. None if the doubt is about the whole answer."""
    why: str

    def __str__(self) -> str:
        place = ", ".join(filter(None, (self.task, self.field)))
        said = self.why if self.value is None else f"{self.value}: {self.why}"
        return f"{place}: {said}" if place else said

    def to_record(self) -> DoubtRow:
        return DoubtRow(task=self.task, field=self.field, value=self.value, why=self.why)

    @classmethod
    def from_record(cls, record: DoubtRow) -> Self:
        return cls(**record)
