"""Rewrites for format 3, which brought the guard against outside text. What was made before it ends as it did."""

from planact.core.data.json import Json, JsonObject
from planact.migrations.migration import OldRun, Today


def in_run(run: OldRun) -> None:
    run.job["trusted"] = True


def in_recording(recording: JsonObject, _: Today) -> None:
    recording["trusted"] = True


def in_scenario(scenario: JsonObject) -> None:
    """A script of format 1 has no decisions for the guard's requests. Its live runs are guarded like any other."""
    if scenario.get("format", 1) == 1 and "replies" in scenario and not _is_about_the_guard(scenario):
        scenario["trusted"] = "offline"


def _is_about_the_guard(scenario: JsonObject) -> bool:
    """A file need not name its format. One that no earlier release could have passed is of today's."""
    tools = scenario.get("tools")
    tools = list(tools.values()) if isinstance(tools, dict) else []
    roles, decisions = _as_list(scenario.get("roles")), _as_list(scenario.get("decisions"))
    parts = [scenario, *tools, *decisions, *(role.get("options") for role in roles if isinstance(role, dict))]
    if any(_has(part, "trusted", "harmless", "always") for part in parts):
        return True
    names = [name for role in roles if isinstance(role, dict) for name in _as_list(role.get("tools"))]
    has_own_code = any(":" in str(name) for name in names) or "orchestrator" in scenario
    has_own_code |= any(not isinstance(part, dict) or "use" in part for part in (*tools, *roles))
    could_ask = has_own_code or any(_has(tool, "approval") for tool in tools)
    could_ask |= _has(scenario, "review_plan", "questions", "faults")
    expect = scenario.get("expect")
    return not could_ask and (bool(decisions) or (isinstance(expect, dict) and expect.get("status") == "waiting"))


def _has(part: Json, *names: str) -> bool:
    return isinstance(part, dict) and any(name in part for name in names)


def _as_list(value: Json) -> list[Json]:
    return value if isinstance(value, list) else [] if value is None else [value]
