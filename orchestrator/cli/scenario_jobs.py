"""`planact run FILE`: a scenario as a job. It is kept in the database like any other, and `expect` is not checked."""

import asyncio
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from planact.api.orchestrator import Orchestrator, runtime_of
from planact.api.run_options import RunOptions, launch_of
from planact.cli.common import Exit
from planact.cli.destinations import Reading, paths_read_by
from planact.cli.drive_run import conclude, until_stuck
from planact.cli.given_data import GivenData
from planact.cli.saved_table import check_table_destination
from planact.cli.scenario_team import replays_without_a_model, scenario_team
from planact.cli.team_spec import TeamSpec
from planact.cli.terminal.progress import watch
from planact.cli.terminal.run_outcome import command
from planact.cli.terminal.streams import say
from planact.core.budget import ceilings
from planact.core.data.typed_text import json_or_text
from planact.core.errors import ConfigError, unknown
from planact.engine.config import Config
from planact.engine.run.active_run import Launch
from planact.engine.run.each_row_table import ROWS
from planact.engine.run.result import Result
from planact.planner.plan import Plan
from planact.scenario.file.inputs import Data
from planact.scenario.file.load import load_one
from planact.scenario.run.build import job_options, orchestrator_of
from planact.scenario.run.harness import Harness
from planact.scenario.run.runner import ScenarioRunner
from planact.scenario.saving.used_columns import inputs_read


async def run_file(
    path: Path, team: TeamSpec, flags: Config, given: RunOptions, new: GivenData, *, as_json: bool, verbose: bool
) -> Exit:
    """`flags`, `given` and `new` are what the command line says. They add to the file, or override it."""
    scenario = load_one(team.path(str(path)))
    # The run keeps whether it was live, so that a resume never goes from one kind of reply to the other.
    model = team.model or (os.environ.get("PLANACT_MODEL") if replays_without_a_model(scenario) else None)
    harness, orchestrator = scenario_team(scenario, flags, has_model=bool(model))
    config, data = runtime_of(orchestrator).config, _with_new(Data.of_job(scenario), new)
    own_roles = runtime_of(orchestrator_of(scenario, live=harness.mode.live)).config.roles
    reads = [str(each.absolute()) for each in (*data.paths, *paths_read_by(own_roles))]
    team = replace(team, scenario=str(path), model=model or None, reads=[*team.reads, *reads], paths={})
    out = new.out or (scenario.folder / Path(scenario.spec.out).expanduser() if scenario.spec.out else None)
    db = os.fspath(config.db)
    check_table_destination(out, Reading(team.sources), db)
    if not harness.mode.live:
        say(_notice(harness))

    options: Any = job_options(data, live=harness.mode.live)
    options |= {name: value for name, value in given.items() if value and name != "reflect"}
    options["reflect"] = given["reflect"] and options["reflect"]
    if budget := given["budget"]:
        options["budget"] = replace(config.budget, **ceilings(budget))
    if scenario.spec.test:
        _expect_used(new, options["plan"], options["reflect"], data)

    async def attend(orchestrator: Orchestrator, launch: Launch) -> Result:
        if not scenario.spec.decisions:
            return await until_stuck(orchestrator, launch, verbose)
        async with runtime_of(orchestrator).launched(launch) as run:
            await watch(run, verbose=verbose, on_request=None)
            return await run.result()

    launch = launch_of(config, scenario.spec.goal, options, origin=team.as_origin())
    again = ["-o", str(out)] if out else []
    try:
        ended = await ScenarioRunner(harness, orchestrator, attend).run(launch)
    except asyncio.CancelledError:
        say(f"\nInterrupted. To carry on: {command('resume', launch.run_id, db, *again)}")
        raise
    return conclude(ended.stored.job, ended.result, db, as_json=as_json, flags=again, out=out)


def _with_new(data: Data, new: GivenData) -> Data:
    tables = data.tables
    if new.each and ROWS not in tables and len(tables) != 1:
        cure = f"name one of {', '.join(tables)}, as in --input {tables[0]}=FILE" if tables else "it has none"
        raise ConfigError(f"--each gives a job's one table new rows: {cure}.")
    values = {name: json_or_text(text) for name, text in new.inputs.items()}
    values |= {ROWS if ROWS in tables else tables[0]: new.each} if new.each else {}
    data = data.with_files(new.files) if new.files else data
    return data.with_inputs(values, new.how_to_read)


def _expect_used(new: GivenData, plan: Plan | None, reflect: object, data: Data) -> None:
    """An input that nothing reads would leave a saved job on its old data, with no sign of that."""
    if plan is None:
        return
    read, own = inputs_read(plan), data.scenario.spec.inputs
    for name in new.inputs.keys() - read:
        if name not in own:
            raise ConfigError(f"{data.scenario.path}: {unknown('input', name, own)}")
        if not reflect and not any(task.role and not task.tool for task in plan.tasks):
            raise ConfigError(f"No task of the job refers to ${{inputs.{name}}}, so --input would change nothing.")


def _notice(harness: Harness) -> str:
    if harness.recorded:
        return f"No model is set, so its replies and the tools' results are replayed from {harness.scenario.recording}."
    stubbed = [name for name, tool in harness.scenario.spec.tools.items() if tool.stubs]
    rest = f"So are the results of {', '.join(stubbed)}." if stubbed else "The scheduler, tools and database are real."
    return f"No model is set, so its replies are scripted, in {harness.scenario.path}. {rest}"
