"""Finding the scenarios under some paths, and testing them at once."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path

from planact.core.errors import ConfigError
from planact.core.llm.model import Model
from planact.engine.engine import with_fallbacks
from planact.scenario.discovery import files_under, is_scenario
from planact.scenario.file.load import Scenario, load
from planact.scenario.run.compare import Variant
from planact.scenario.run.harness import Mode
from planact.scenario.run.trial import Trial, Verdict, judge


@dataclass(frozen=True, kw_only=True)
class Selection:
    """Which trials to make of each scenario."""

    mode: Mode = Mode.OFFLINE
    model: Model | None = None
    only: Sequence[str] = ()
    limit: int | None = None
    seeds: Sequence[int | None] = (None,)
    repeat: int | None = None
    compare: bool = False

    def wants(self, name: str) -> bool:
        return not self.only or any(text.casefold() in name.casefold() for text in self.only)

    def trials(self, scenario: Scenario) -> list[Trial]:
        arms: Sequence[Variant | None] = list(Variant) if self.compare else [None]
        arms = [arm for arm in arms if self.wants(Trial(scenario, variant=arm).name)]
        if arms and scenario.spec.replies and self.mode in (Mode.RECORD, Mode.RECORD_CHANGED):
            return [Trial(scenario)]  # its replies are in the file
        repeat = (self.repeat or scenario.spec.repeat) if self.mode is Mode.LIVE else 1
        return [
            Trial(scenario, self.mode, self.model, seed, repetition if repeat > 1 else None, variant)
            for seed in self.seeds
            for repetition in range(1, repeat + 1)
            for variant in arms
        ]


@dataclass
class Suite:
    trials: list[Trial] = field(default_factory=list)
    unreadable: dict[Path, str] = field(default_factory=dict)
    passed_over: list[Path] = field(default_factory=list)
    """YAML files that are no scenarios."""


def collect(paths: Sequence[Path], selection: Selection) -> Suite:
    suite, files = Suite(), dict[Path, Path]()
    for path in paths:
        if not path.exists():
            raise ConfigError(f"There is no file or folder {path}.")
        for file in files_under(path) if path.is_dir() else [path]:
            if file is path or is_scenario(file):
                files.setdefault(file.resolve(), file)
            elif file.suffix.lower() in (".yaml", ".yml"):
                suite.passed_over.append(file)
    for file in files.values():
        try:
            scenarios = load(file, limit=selection.limit)
        except ConfigError as error:
            if selection.wants(file.as_posix()) or any(text.partition("[")[0] in str(file) for text in selection.only):
                suite.unreadable[file] = str(error)
            continue
        suite.trials += [trial for each in scenarios for trial in selection.trials(each)]
    return suite


async def judge_all(trials: Sequence[Trial], jobs: int, on_verdict: Callable[[Verdict], None]) -> list[Verdict]:
    """In the order of the trials, whatever the order in which they end."""
    verdicts: dict[int, Verdict] = {}
    waiting = iter(enumerate(trials))

    async def work() -> None:
        for number, trial in waiting:
            verdicts[number] = await judge(trial)
            on_verdict(verdicts[number])

    async with AsyncExitStack() as stack:
        # Held open throughout, so that a local model is loaded once.
        for model in with_fallbacks(*(trial.model for trial in trials if trial.model)):
            await stack.enter_async_context(model.connect())
        async with asyncio.TaskGroup() as group:
            for _ in range(min(jobs, len(trials))):
                group.create_task(work())
    return [verdicts[number] for number in range(len(trials))]
