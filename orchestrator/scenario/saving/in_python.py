"""Saved jobs for programs: `save_job` and `load_job`."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from planact.api.orchestrator import Orchestrator, runtime_of
from planact.core.budget import Budget, Limits
from planact.core.data.json import JsonObject
from planact.core.errors import ConfigError, expect
from planact.engine.run.stored_run import StoredRun
from planact.scenario.file.inputs import Data
from planact.scenario.file.load import load_one
from planact.scenario.file.team_paths import reference_from
from planact.scenario.run.build import job_options
from planact.scenario.saving.save import SavedJob, Setup, needs_a_team, write_job


async def save_job(
    orchestrator: Orchestrator,
    run_id: str,
    path: str | os.PathLike[str],
    *,
    defined_at: str | None = None,
    test: bool = True,
) -> SavedJob:
    """Keep a run's plan as a job, which `planact run` and `load_job` do again on new data, with no planning.

    Args:
        path: The YAML file to write.
        defined_at: Where the orchestrator is defined, as "app.py:orchestrator". Roles, tools and guards need that.
        test: Keep the run's data and answers too, so that `planact test` replays the job.
    """
    expect("save_job", orchestrator, Orchestrator, "the run's Orchestrator first")
    expect("`path`", path, str | os.PathLike, "the name of a file, such as 'job.yaml'")
    expect("`defined_at`", defined_at, str | None, "text, such as 'app.py:orchestrator'")
    target, config = Path(path).expanduser(), runtime_of(orchestrator).config
    async with runtime_of(orchestrator).open() as host:
        stored = await StoredRun.load(host.engine.store, run_id)
        files = await stored.read_files(host.engine.store, given=True)
    team: JsonObject = {}
    if defined_at:
        team["orchestrator"] = reference_from(target.parent, defined_at, Path.cwd())
    elif await stored.derive(needs_a_team):
        raise ConfigError(
            "The job needs this orchestrator's roles, tools or guards. Say where `planact run` can import it, as in "
            "save_job(…, defined_at='app.py:orchestrator')."
        )
    elif isinstance(model := config.map_model or config.model, str):
        team["model"] = model
    return await write_job(stored, files, target, Setup(team=team, orchestrator=orchestrator), test=test)


def load_job(path: str | os.PathLike[str], inputs: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """The arguments with which a job's file runs: `orchestrator.run(**load_job("job.yaml"))`.

    `inputs` take the place of the file's own. Where it has a table or a file, give one, or its path.
    """
    expect("load_job", path, str | os.PathLike, "the path of a job's file")
    expect("`inputs`", inputs, Mapping | None, "a dict, such as {'tickets': 'today.csv'}")
    scenario = load_one(Path(path).expanduser())
    spec, options = scenario.spec, job_options(Data.of_job(scenario).with_inputs(inputs or {}))
    if spec.budget:
        options["budget"] = Budget(**spec.budget.given())
    if spec.limits:
        options["limits"] = Limits(**spec.limits.given())
    return {"goal": spec.goal, **options}
