"""An orchestrator's rules in code. They are never stored, so a run keeps their names, to notice when one is missing."""

from collections.abc import Iterable

from planact.core.errors import ConfigError
from planact.core.redaction import Redact
from planact.engine.config import Config


def guards_of(config: Config) -> dict[str, list[str]]:
    """For each argument that is set, the names of its functions or fields."""
    functions = {"policy": [config.policy], "result_filter": [config.result_filter], "validators": config.validators}
    guards = {
        argument: sorted(getattr(function, "__name__", type(function).__name__) for function in given)
        for argument, given in functions.items()
        if any(function is not None for function in given)
    }
    return guards | ({"redact": sorted(config.redact.fields)} if config.redact != Redact() else {})


def expect_guards(config: Config, began_with: Iterable[str]) -> None:
    if missing := sorted(set(began_with) - guards_of(config).keys()):
        raise ConfigError(
            f"This run began with {' and '.join(f'`{name}`' for name in missing)}, which this orchestrator lacks. "
            "Carry it on with the application's own orchestrator, or give this one the same arguments."
        )
