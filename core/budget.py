"""Ceilings on a run."""

import math
from dataclasses import dataclass, fields
from typing import Any

from planact.core.errors import ConfigError


@dataclass(frozen=True, kw_only=True)
class Budget:
    """What a whole run may spend, over all its resumes. None is no limit."""

    tokens: int | None = None
    usd: float | None = None
    seconds: float | None = None
    """Time during which a process drives the run: waiting for a person is free."""
    model_calls: int | None = None

    def __post_init__(self) -> None:
        for name, limit in ceilings(self).items():
            if isinstance(limit, bool) or not isinstance(limit, int | float) or not 0 <= limit < math.inf:
                raise ConfigError(f"Budget({name}={limit!r}): give a number of 0 or more, or None for no limit.")


def ceilings(budget: Budget) -> dict[str, Any]:
    """Those that are set."""
    return {name: limit for name, limit in vars(budget).items() if limit is not None}


@dataclass(frozen=True, kw_only=True)
class Limits:
    """How far planning and reflection may go."""

    tasks: int = 100_000
    """In any plan."""
    planned_tasks: int = 10
    """In a plan, patch or split that a model writes. A fan-out counts as one."""
    fan_out: int = 100_000
    repairs: int = 2
    """Of one task."""
    revisions: int = 2
    """How often work may be redone. Adding work is no revision."""
    rounds: int = 100
    """The coordinator's model turns. In the last one it must answer."""
    steps: int | None = None
    """Replaces every specialist's `max_steps`."""
    sql_seconds: int = 10
    """For one query over results."""

    def __post_init__(self) -> None:
        for entry in fields(self):
            limit, least = getattr(self, entry.name), 0 if entry.name in ("repairs", "revisions") else 1
            if (limit is not None or entry.name != "steps") and (not isinstance(limit, int) or limit < least):
                raise ConfigError(f"Limits({entry.name}={limit!r}): give a whole number of {least} or more.")
