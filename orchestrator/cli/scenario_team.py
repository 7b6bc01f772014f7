"""The orchestrator of a scenario that the command runs as a job."""

from dataclasses import replace

from planact.api.orchestrator import Orchestrator, runtime_of, variant
from planact.engine.config import Config
from planact.scenario.file.load import Scenario
from planact.scenario.run.build import orchestrator_of
from planact.scenario.run.harness import Harness, Mode


def replays_without_a_model(scenario: Scenario) -> bool:
    """A saved job never does, since it would then pass the answers of its test off as today's."""
    spec = scenario.spec
    return spec.test is None and bool(spec.replies or spec.recording or scenario.recording.exists())


def scenario_team(scenario: Scenario, flags: Config, *, has_model: bool) -> tuple[Harness, Orchestrator]:
    harness = Harness(scenario, Mode.OFFLINE if replays_without_a_model(scenario) and not has_model else Mode.JOB)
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
