"""Which submitted runs a service may pick up, when it was given no name."""

from collections.abc import Iterable

from planact.core.data.json import digest
from planact.engine.config import Config
from planact.engine.guards import guards_of
from planact.roles.team import with_members
from planact.roles.tools.tool import Tool

_DERIVED = "team-"
_ANY_UNNAMED = "unnamed"  # in a run from a release that gave every unnamed service the same name


def derived_name(config: Config) -> str:
    """It stays the same while only instructions, models and the bodies of functions change."""
    roles = {role.name: _tool_names(role.tools) for role in with_members(config.roles)}
    return _DERIVED + digest([roles, _tool_names(config.tools), guards_of(config)], 12)


def may_pick_up(service: str, submitted_to: str | None) -> bool:
    if submitted_to == _ANY_UNNAMED:
        return is_derived(service) or service == "default"
    return submitted_to == service


def is_derived(service: str | None) -> bool:
    return service is not None and service.startswith(_DERIVED)


def _tool_names(entries: Iterable[object]) -> list[str]:
    """A toolset's tools may change while it runs, so they are left out."""
    return sorted(entry.name + "?" * bool(entry.approval) for entry in entries if isinstance(entry, Tool))
