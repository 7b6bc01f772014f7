"""What a migration is made of. It sees stored data as plain JSON, since today's classes may no longer fit that."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from planact.core.data.json import JsonObject
from planact.roles.role import Role


@dataclass(frozen=True, kw_only=True)
class PerDatabase:
    """A statement that SQLite and PostgreSQL spell differently, or that only one of them needs."""

    sqlite: str | None = None
    postgres: str | None = None


@dataclass
class OldStep:
    key: str
    kind: str
    data: JsonObject
    at: float


@dataclass
class OldRun:
    """A stored run, which a rewrite changes in place. It may edit, add, remove and reorder the steps."""

    id: str
    caller: str | None
    status: str
    job: JsonObject
    steps: list[OldStep]
    columns: dict[str, object] = field(default_factory=dict)
    """New values for other columns of the run's row."""

    def of_kind(self, kind: str) -> list[OldStep]:
        return [step for step in self.steps if step.kind == kind]


class Today(Protocol):
    """The scenario that a recording belongs to, as it now stands. Asking for any of this imports the user's code."""

    @property
    def roles(self) -> Sequence[Role]: ...

    @property
    def tools(self) -> Sequence[object]:
        """The tools and toolsets of no role."""

    @property
    def words(self) -> Mapping[str, str]:
        """The user's own words, as a new recording would keep them."""


@dataclass(frozen=True, kw_only=True)
class Migration:
    """What one format changed. Every function changes its argument in place, and they run in the order given."""

    statements: Sequence[str | PerDatabase] = ()
    """SQL, which runs before `runs`. For the types that the two databases spell differently, see `database.TYPES`."""
    runs: Sequence[Callable[[OldRun], None]] = ()
    recordings: Sequence[Callable[[JsonObject, Today], None]] = ()
    scenarios: Sequence[Callable[[JsonObject], None]] = ()
    """A scenario need not name its format, so these see every file, and must leave today's spelling alone."""
