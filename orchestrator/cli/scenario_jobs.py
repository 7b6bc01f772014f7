"""`planact run FILE`: a scenario as a job. It is kept in the database like any other, and nothing is checked."""

import asyncio
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from planact.api.orchestrator import Orchestrator
from planact.api.run_options import RunOptions, launch_of
from planact.cli.common import Exit
from planact.cli.drive_run import until_stuck
from planact.cli.team_flags import Team
from planact.cli.terminal.progress import watch
from planact.cli.terminal.run_outcome import command, report
from planact.cli.terminal.streams import say
from planact.core.budget import ceilings
from planact.core.errors import ConfigError
from planact.engine.config import Setup
from planact.engine.run.active_run import Launch
from planact.engine.run.result import Result
from planact.scenario.file.load import load
from planact.scenario.run.build import options_of, orchestrator_of
from planact.scenario.run.harness import Mode, Stage
from planact.scenario.run.runner import Performance


async def run_file(path: Path, team: Team, flags: Setup, given: RunOptions, *, as_json: bool, verbose: bool) -> Exit:
    """`flags` and `given` are what the command line says. They add to the file, or override it."""
    # The run keeps whether it was live, so that a resume never goes from one kind of reply to the other.
    team = replace(team, scenario=str(path), model=team.model or os.environ.get("PLANACT_MODEL") or None)
    stage, orchestrator = staged(team, flags)
    scenario, setup = stage.scenario, orchestrator._setup
    if not stage.mode.live:
        say(_notice(stage))
    options: Any = options_of(scenario) | {name: value for name, value in given.items() if value and name != "reflect"}
    options["inputs"] = scenario.spec.inputs | dict(given["inputs"] or {})
    options["reflect"] &= given["reflect"]
    if budget := given["budget"]:
        options["budget"] = replace(setup.budget, **ceilings(budget))

    async def attend(orchestrator: Orchestrator, launch: Launch) -> Result:
        if not scenario.spec.decisions:
            return await until_stuck(orchestrator, launch, verbose)
        async with orchestrator._launched(launch) as run:
            await watch(run, verbose=verbose, on_request=None)
            return await run.result()

    launch, db = launch_of(setup, scenario.spec.goal, options, origin=team.to_record()), os.fspath(setup.db)
    try:
        ended = await Performance(stage, orchestrator, attend).run(launch)
    except asyncio.CancelledError:
        say(f"\nInterrupted. To carry on: {command('resume', launch.run_id, db)}")
        raise
    return report(ended.result, db, as_json=as_json)


def staged(team: Team, flags: Setup) -> tuple[Stage, Orchestrator]:
    here = Path() if Path(team.folder) == Path.cwd() else Path(team.folder)
    scenario = load(here / str(team.scenario), limit=1)[0]
    if scenario.case_id is not None:
        raise ConfigError(f"{scenario.path} has cases, so it is many jobs: run them with `planact test`.")
    offline = not team.model and (scenario.spec.replies or scenario.spec.recording or scenario.recording.exists())
    stage = Stage(scenario, Mode.OFFLINE if offline else Mode.LIVE)
    own = orchestrator_of(scenario, live=stage.mode.live)
    setup, defaults = own._setup, Orchestrator()._setup
    adjusted = own._variant(
        model=flags.model if team.model else setup.model,
        roles=(*setup.roles, *flags.roles),
        db=flags.db,
        concurrency=setup.concurrency if flags.concurrency == defaults.concurrency else flags.concurrency,
        limits=setup.limits if flags.limits == defaults.limits else replace(setup.limits, steps=flags.limits.steps),
        memory=setup.memory or flags.memory,
        listeners=(*setup.listeners, *flags.listeners),
    )
    return stage, stage.set_up(adjusted)


def _notice(stage: Stage) -> str:
    if stage.recorded:
        return f"No model is set, so its replies and the tools' results are replayed from {stage.scenario.recording}."
    stubbed = [name for name, tool in stage.scenario.spec.tools.items() if tool.stubs]
    rest = f"So are the results of {', '.join(stubbed)}." if stubbed else "The scheduler, tools and database are real."
    return f"No model is set, so its replies are scripted, in {stage.scenario.path}. {rest}"
