"""The plan in a file, as `--plan` takes it: a scenario, or a plan by itself."""

from contextlib import suppress
from pathlib import Path

from planact.core.errors import ConfigError, PlanError
from planact.planner.plan import Plan
from planact.scenario.file.load import load, plan_in
from planact.scenario.file.yaml_source import read_document


def read_plan(path: Path) -> Plan:
    if path.suffix.lower() not in (".yaml", ".yml"):
        # A program may have written a plan that is larger than a scenario can be.
        with suppress(OSError):
            try:
                return Plan.from_json(data := path.read_bytes())
            except PlanError:
                if b'"goal"' not in data and not data.lstrip().startswith(b"["):
                    raise
    document = read_document(path)
    if document.child("goal") is None:
        return plan_in(path, document)
    scenario = load(path, limit=1)[0]
    if plan := scenario.plan():
        return plan
    if (captured := scenario.document.nearest(("expect", "plan", "equals"))).child("tasks"):
        return plan_in(path, captured)
    raise ConfigError(f"{path} has no `plan`. `planact save RUN FILE` writes a file that has one.")
