"""Declaring a team: a role that has a coordinator and roles of its own."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from planact.core.errors import ConfigError, expect, repeated
from planact.roles.role import Role

MOST_LEVELS = 5


@dataclass(frozen=True, eq=False, kw_only=True)
class Team(Role):
    """Goes wherever a Role does. It plans each task that it is given, within the run's own journal and budget.

    `instructions` and `model` are its coordinator's, `tools` are those of no role, and `output` and `validators` apply
    to its answer.
    """

    roles: Sequence[Role] = ()
    # Its members have these.
    max_steps: int = field(default=1, init=False, repr=False)
    temperature: float | None = field(default=None, init=False, repr=False)
    workspace: bool = field(default=False, init=False, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        owner = f"Team {self.name!r}"
        expect(f"{owner}: roles", self.roles, Iterable, "a list of Roles")
        object.__setattr__(self, "roles", tuple(self.roles))
        check_roles(self.roles)
        if not (self.roles or self.tools):
            raise ConfigError(f"{owner} has nobody to do its work: give it roles=[…].")
        if _levels([self]) > MOST_LEVELS:
            raise ConfigError(f"{owner}: teams may be nested {MOST_LEVELS} deep at most; merge two of the levels.")


def check_roles(roles: Sequence[Role]) -> None:
    for role in roles:
        if not isinstance(role, Role):
            raise ConfigError(f"`roles` takes Role objects, not {role!r}; call a built-in one, as in analyst(…).")
    if twice := repeated(role.name for role in roles):
        raise ConfigError(f"Two roles are called {twice!r}; give each its own name.")


def with_members(roles: Iterable[Role]) -> Iterator[Role]:
    """The roles, and those of their teams at any depth."""
    for role in roles:
        yield role
        yield from with_members(role.roles if isinstance(role, Team) else ())


def each_changed(roles: Iterable[Role], change: Callable[[Role], Role]) -> list[Role]:
    """With the members of teams changed too."""
    return [
        change(replace(role, roles=each_changed(role.roles, change)) if isinstance(role, Team) else role)
        for role in roles
    ]


def _levels(roles: Iterable[Role]) -> int:
    return max((1 + _levels(role.roles) for role in roles if isinstance(role, Team)), default=0)
