"""`planact run FILE`: a scenario as a job. It is kept in the database like any other, and nothing is checked."""

import asyncio
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from planact.api.orchestrator import Orchestrator, runtime_of
from planact.api.run_options import RunOptions, launch_of
from planact.cli.common import Exit
from planact.cli.drive_run import until_stuck
from planact.cli.scenario_team import scenario_team
from planact.cli.team_spec import TeamSpec
from planact.cli.terminal.progress import watch
from planact.cli.terminal.run_outcome import command, report
from planact.cli.terminal.streams import say
from planact.core.budget import ceilings
from planact.engine.config import Config
from planact.engine.run.active_run import Launch
from planact.engine.run.result import Result
from planact.scenario.run.build import options_of
from planact.scenario.run.harness import Harness
from planact.scenario.run.runner import ScenarioRunner


async def run_file(
    path: Path, team: TeamSpec, flags: Config, given: RunOptions, *, as_json: bool, verbose: bool
) -> Exit:
    """`flags` and `given` are what the command line says. They add to the file, or override it."""
    # The run keeps whether it was live, so that a resume never goes from one kind of reply to the other.
    team = replace(team, scenario=str(path), model=team.model or os.environ.get("PLANACT_MODEL") or None)
    harness, orchestrator = scenario_team(team.path(str(path)), flags, has_model=bool(team.model))
    scenario, config = harness.scenario, runtime_of(orchestrator).config
    if not harness.mode.live:
        say(_notice(harness))
    own = options_of(scenario)
    options: Any = own | {name: value for name, value in given.items() if value and name != "reflect"}
    options["inputs"] = dict(own["inputs"] or {}) | dict(given["inputs"] or {})
    options["reflect"] = given["reflect"] and options["reflect"]
    if budget := given["budget"]:
        options["budget"] = replace(config.budget, **ceilings(budget))

    async def attend(orchestrator: Orchestrator, launch: Launch) -> Result:
        if not scenario.spec.decisions:
            return await until_stuck(orchestrator, launch, verbose)
        async with runtime_of(orchestrator).launched(launch) as run:
            await watch(run, verbose=verbose, on_request=None)
            return await run.result()

    launch, db = launch_of(config, scenario.spec.goal, options, origin=team.as_origin()), os.fspath(config.db)
    try:
        ended = await ScenarioRunner(harness, orchestrator, attend).run(launch)
    except asyncio.CancelledError:
        say(f"\nInterrupted. To carry on: {command('resume', launch.run_id, db)}")
        raise
    return report(ended.result, db, as_json=as_json)


def _notice(harness: Harness) -> str:
    if harness.recorded:
        return f"No model is set, so its replies and the tools' results are replayed from {harness.scenario.recording}."
    stubbed = [name for name, tool in harness.scenario.spec.tools.items() if tool.stubs]
    rest = f"So are the results of {', '.join(stubbed)}." if stubbed else "The scheduler, tools and database are real."
    return f"No model is set, so its replies are scripted, in {harness.scenario.path}. {rest}"
