"""The orchestrator of a scenario that the command runs as a job."""

from dataclasses import replace
from pathlib import Path

from planact.api.orchestrator import Orchestrator, runtime_of, variant
from planact.core.errors import ConfigError
from planact.engine.config import Config
from planact.scenario.file.load import load
from planact.scenario.run.build import orchestrator_of
from planact.scenario.run.harness import Harness, Mode


def scenario_team(path: Path, flags: Config, *, has_model: bool) -> tuple[Harness, Orchestrator]:
    scenario = load(path, limit=1)[0]
    if scenario.case_id is not None:
        raise ConfigError(f"{scenario.path} has cases, so it is many jobs: run them with `planact test`.")
    offline = not has_model and (scenario.spec.replies or scenario.spec.recording or scenario.recording.exists())
    harness = Harness(scenario, Mode.OFFLINE if offline else Mode.LIVE)
    own = orchestrator_of(scenario, live=harness.mode.live)
    config, defaults = runtime_of(own).config, runtime_of(Orchestrator()).config
    adjusted = variant(
        own,
        model=flags.model if has_model else config.model,
        roles=(*config.roles, *flags.roles),
        db=flags.db,
        concurrency=config.concurrency if flags.concurrency == defaults.concurrency else flags.concurrency,
        limits=config.limits if flags.limits == defaults.limits else replace(config.limits, steps=flags.limits.steps),
        memory=config.memory or flags.memory,
        listeners=(*config.listeners, *flags.listeners),
    )
    return harness, harness.set_up(adjusted)
