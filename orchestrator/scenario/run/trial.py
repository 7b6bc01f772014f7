"""Testing a scenario once: run it in a database of its own, and judge what happened."""

import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from planact.api.orchestrator import Orchestrator, runtime_of, variant
from planact.api.run_options import launch_of
from planact.core.errors import ConfigError, PlanactError
from planact.core.journal.keys import in_order
from planact.core.journal.status import Status
from planact.core.llm.messages import Usage
from planact.core.llm.model import Model
from planact.engine.run.stored_run import StoredRun
from planact.scenario.expect.check_result import Checks
from planact.scenario.expect.problems import ScenarioProblem
from planact.scenario.file.inputs import Data
from planact.scenario.file.load import Scenario
from planact.scenario.replay import drift
from planact.scenario.replay.recorded_files import save_files
from planact.scenario.replay.recording import Recording, recording_of
from planact.scenario.replay.user_words import words_of
from planact.scenario.run.build import options_of, orchestrator_of
from planact.scenario.run.compare import Variant, achievements, adapted
from planact.scenario.run.harness import Harness, Mode
from planact.scenario.run.runner import Ended, ScenarioRunner


@dataclass(frozen=True)
class Trial:
    scenario: Scenario
    mode: Mode = Mode.OFFLINE
    model: Model | None = None
    """Replaces the default model of a live run."""
    seed: int | None = None
    repetition: int | None = None
    variant: Variant | None = None
    orchestrator: Orchestrator | None = None
    """The one that the scenario names, if it is at hand and need not be loaded."""

    @property
    def name(self) -> str:
        seed, repetition = self.seed is not None and f"seed {self.seed}", self.repetition and f"run {self.repetition}"
        marks = [self.variant, seed, repetition]
        return self.scenario.name + (f" ({', '.join(str(mark) for mark in marks if mark)})" if any(marks) else "")


@dataclass(frozen=True)
class Verdict:
    trial: Trial
    problems: list[ScenarioProblem] = field(default_factory=list)
    error: str | None = None
    """Why the scenario could not be tested at all."""
    usage: Usage = field(default_factory=Usage)
    seconds: float = 0
    stored: StoredRun | None = None
    """The run, if it did not pass."""
    note: str = ""

    @property
    def passed(self) -> bool:
        return not self.problems and self.error is None

    def explanation(self) -> str:
        return self.error or "\n".join(map(str, self.problems))


async def judge(trial: Trial) -> Verdict:
    started = time.monotonic()
    try:
        if gone := _columns_gone(trial.scenario):
            return Verdict(trial, gone)
        harness = Harness(trial.scenario.as_test, trial.mode, trial.seed)
        ended, problems, note = await _judged(trial, harness)
    except PlanactError as error:
        return Verdict(trial, error=str(error))
    except Exception as error:  # a scenario's own code, or an option of the wrong type, must not end the others
        return Verdict(trial, error="".join(traceback.format_exception(error, limit=-2, chain=False)).strip())
    stored = ended.stored if problems else None
    return Verdict(trial, problems, None, ended.result.usage, time.monotonic() - started, stored, note)


def _columns_gone(scenario: Scenario) -> list[ScenarioProblem]:
    """The test runs on its own copy, so the job's present data is looked at too, if it is on this machine."""
    problems: dict[str, ScenarioProblem] = {}
    for data in (Data.of_job(scenario), Data.of_test(scenario)) if scenario.spec.columns else ():
        for name, problem in data.missing_columns():
            problems[problem] = ScenarioProblem(scenario.where("columns", name), problem)
    return list(problems.values())


async def run_trial(trial: Trial, harness: Harness) -> Ended:
    scenario = trial.scenario
    orchestrator = orchestrator_of(scenario, live=trial.mode.live, team=trial.orchestrator)
    options = options_of(scenario)
    if not trial.mode.live:  # A stage whose requests were queued did not flow, and so must not in its replay.
        options["batch_api"] = scenario.spec.batch_api
    if scenario.spec.test and (plan := options["plan"]):  # A saved job's recording has the rows, and no audit of them.
        tasks = [task.model_copy(update={"agreement": None}) for task in plan.tasks]
        options["plan"] = plan.model_copy(update={"tasks": tasks})
    if trial.variant:
        orchestrator, options = adapted(trial.variant, orchestrator, options)
    with _database(scenario) as db, scenario.at():
        model = trial.model or runtime_of(orchestrator).config.model
        # The user's listeners are for production's runs.
        orchestrator = harness.set_up(variant(orchestrator, db=db, model=model, listeners=()))
        launch = launch_of(runtime_of(orchestrator).config, scenario.spec.goal, options)
        return await ScenarioRunner(harness, orchestrator).run(launch)


async def _judged(trial: Trial, harness: Harness) -> tuple[Ended, list[ScenarioProblem], str]:
    scenario, mode = trial.scenario, trial.mode
    if (expect := scenario.spec.expect) is None:
        raise scenario.mistake("this scenario expects nothing; add `expect`, with at least a `status`.")
    if trial.variant:
        expect = achievements(scenario, expect)
    ended = await run_trial(trial, harness)
    if mode.live and ended.result.status is Status.INTERRUPTED and "interrupted" not in expect.status:
        # An outage says nothing about the agents, and is nothing to record.
        raise ConfigError(f"The run was interrupted. {ended.result.reason}")
    # If the run was stopped short, every expectation would only repeat that.
    unmet = [] if harness.problems else await Checks(scenario, ended.result, ended.stored.history).problems(expect)
    accepts = mode is Mode.ACCEPT_PROMPTS and harness.recorded and not (harness.problems or unmet)
    note = record(harness, ended) if accepts or mode in (Mode.RECORD, Mode.RECORD_CHANGED) else ""
    return ended, unmet + ([] if mode.live else _departures(harness, ended)), note


def record(harness: Harness, ended: Ended, recording: Recording | None = None) -> str:
    """Write the run's recording, or the given one, with what only the running code can tell."""
    words = {label: each.text for label, each in words_of(ended.config, ended.stored.job).items()}
    recording, job = recording or recording_of(ended.stored.history), ended.stored.job
    rules = {"trusted": job.trusted, "checks_queries": job.checks_queries}
    recording = recording.model_copy(update={"toolsets": harness.toolsets.listings, "words": words} | rules)
    save_files(harness.scenario.files_folder, ended.files)
    if recording == harness.recording:
        return ""
    recording.write(harness.scenario.recording)
    harness.recording = recording
    return f"wrote {harness.scenario.recording}"


def _departures(harness: Harness, ended: Ended) -> list[ScenarioProblem]:
    """Where the run left the script or the recording."""
    scenario, where = harness.scenario, str(harness.scenario.recording)
    history, recorded = ended.stored.history, harness.recording
    replayed, words = recording_of(history) if harness.recorded else recorded, words_of(ended.config, ended.stored.job)
    problems = drift.changes(recorded, replayed, history, words, where)
    if harness.problems:
        return problems + [harness.problems[key] for key in sorted(harness.problems, key=in_order)]
    problems += drift.unused(recorded, replayed, where) + harness.models.script.unused()
    unused = [("faults", number, "this fault never struck") for number in harness.faults.unused()]
    unused += [("decisions", number, "nobody asked for this") for number in ended.unused_decisions]
    return problems + [ScenarioProblem(scenario.where(part, number), what) for part, number, what in unused]


@contextmanager
def _database(scenario: Scenario) -> Iterator[str | Path]:
    if any(fault.fault == "crash" for fault in scenario.spec.faults):
        with TemporaryDirectory(prefix="planact-scenario-", ignore_cleanup_errors=True) as folder:
            yield Path(folder, "runs.db")
    else:
        yield ":memory:"
