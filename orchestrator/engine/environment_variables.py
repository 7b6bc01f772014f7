"""The budget and the limits that environment variables set."""

import os
from typing import Any

from planact.core.budget import Budget, Limits
from planact.core.errors import ConfigError

_BUDGET_VARIABLES = {"tokens": int, "usd": float, "seconds": float, "model_calls": int}


def budget_from_environment() -> Budget:
    given = {name: _number(f"PLANACT_BUDGET_{name.upper()}", kind) for name, kind in _BUDGET_VARIABLES.items()}
    return Budget(**given)


def limits_from_environment() -> Limits:
    return Limits(steps=_number("PLANACT_MAX_STEPS", int))


def _number(variable: str, kind: type) -> Any:
    if not (text := os.environ.get(variable, "").strip()):
        return None
    try:
        return kind(text)
    except ValueError:
        raise ConfigError(f"{variable} must be a {'whole ' if kind is int else ''}number, not {text!r}.") from None
