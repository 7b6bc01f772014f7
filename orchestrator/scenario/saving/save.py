"""Writing a run as a job, and replaying that once, so that it is known to work and has its test."""

import asyncio
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from planact.api.orchestrator import Orchestrator, runtime_of
from planact.core.budget import Limits, ceilings
from planact.core.data.files import File, files_in
from planact.core.data.json import Json, JsonObject, dumps, jsonable
from planact.core.errors import ConfigError
from planact.core.journal.status import Status
from planact.core.journal.steps import Kind
from planact.core.redaction import Redact
from planact.engine.run.stored_run import StoredRun
from planact.planner.plan import Plan, Task, record_of, sources_of
from planact.scenario.file.load import load
from planact.scenario.file.writing import expect_new_scenario, write_scenario
from planact.scenario.file.yaml_source import FORMAT
from planact.scenario.replay.recorded_files import save_files
from planact.scenario.replay.secrets import STAND_IN, without_secrets
from planact.scenario.run.harness import Harness, Mode
from planact.scenario.run.trial import Trial, judge, record, run_trial
from planact.scenario.saving.job_data import JobData, Sources
from planact.scenario.saving.job_plan import JobPlan, job_plan
from planact.scenario.saving.job_recording import JobRecording
from planact.scenario.saving.used_columns import used_columns

_LONGEST_OUTPUT = 1_500
_FIRST_FIELDS = ("id", "role", "tool", "sql", "for_each", "instruction", "arguments")


@dataclass(frozen=True, kw_only=True)
class SavedJob:
    path: Path
    plan: Plan
    notes: list[str]
    """What to check before the job runs unattended. They also stand at the top of its file."""
    test_problem: str | None = None
    """Why its test does not pass yet."""


@dataclass(frozen=True, kw_only=True)
class Setup:
    """What a stored run does not say about itself."""

    team: JsonObject
    """The scenario's `orchestrator`, `roles`, `tools` and `model`, as far as it has them."""
    sources: Sources = field(default_factory=Sources)
    orchestrator: Orchestrator | None = None
    """To replay with, in place of loading the team."""
    redact: Redact | None = None
    notes: Sequence[str] = ()


def needs_a_team(stored: StoredRun) -> bool:
    """Whether the job cannot do without the code of its run. Guards count, since it must not run with none."""
    return any(task.tool or task.role for task in _checked_plan(stored).plan.tasks) or bool(stored.job.guards)


async def write_job(stored: StoredRun, files: Sequence[File], path: Path, setup: Setup, *, test: bool) -> SavedJob:
    """`files` are all the run's, with their bytes. If it raises, nothing is left behind."""
    recording, home = expect_new_scenario(path), path.with_suffix(".files")
    if home.exists():
        raise ConfigError(f"{home} exists; choose another name, or remove it first.")
    try:
        # In a task of its own, since a replay marks its context as offline.
        return await asyncio.create_task(_Saving(stored, files, path, setup, recording).save(test=test))
    except BaseException:
        for written in (path, recording):
            written.unlink(missing_ok=True)
        shutil.rmtree(home, ignore_errors=True)
        raise


def _checked_plan(stored: StoredRun) -> JobPlan:
    name, status = stored.record.id, stored.ending.status
    if status not in (Status.SUCCEEDED, Status.PARTIAL):
        cure = "finish it first" if Status(status).resumable or status == Status.RUNNING else "save one that succeeded"
        raise ConfigError(f"Run {name!r} is {status.replace('_', ' ')}, so its plan is not known to work: {cure}.")
    if not any(node.status == "succeeded" for node in stored.scheduler.graph.with_items()):
        raise ConfigError(f"Run {name!r} was answered with no task, so it has no plan to save.")
    return job_plan(stored)


class _Saving:
    def __init__(self, stored: StoredRun, files: Sequence[File], path: Path, setup: Setup, recording: Path) -> None:
        self._stored, self._files, self._path, self._setup, self._recording = stored, files, path, setup, recording
        self._redact = runtime_of(setup.orchestrator).config.redact if setup.orchestrator else setup.redact

    async def save(self, *, test: bool) -> SavedJob:
        stored, path = self._stored, self._path
        job = await stored.derive(_checked_plan)
        data = JobData(stored.job, path, self._files, self._redact)
        await stored.derive(lambda _: data.gather(job.plan, self._setup.sources, for_test=test))
        document = self._document(job, data)
        notes = without_secrets([*job.notes, *self._notes(job, data), *self._setup.notes], self._redact)
        usage = f"`planact run {path.name}` does this job again" + (", and `planact test` replays it." if test else ".")
        comments = [f"Saved from the run {stored.record.id}. {usage}", *notes]
        problem = await self._write_with_test(document, comments, job, data) if test else None
        if not test:
            write_scenario(path, document | {"test": {}}, comments)  # That section marks it as a job.
        return SavedJob(path=path, plan=job.plan, notes=notes, test_problem=problem)

    def _document(self, job: JobPlan, data: JobData) -> JsonObject:
        stored, given, defaults = self._stored, self._stored.job, asdict(Limits())
        limits = {name: limit for name, limit in asdict(given.limits).items() if limit != defaults[name]}
        plan = record_of(job.plan) | {"tasks": list(map(_readable, job.plan.tasks))}
        parts = {
            "inputs": data.inputs,
            "input_types": data.input_types,
            "files": data.files,
            "columns": used_columns(job.plan, given),
            "out": self._setup.sources.out,
            **self._setup.team,
            "plan": plan,
            "output": given.output,
            "batch_api": given.batch_api,
            "questions": given.questions,
            "caller": given.caller,
            "instructions": given.instructions,
            "history": given.history,
            "budget": ceilings(stored.budget),
            # The critic only writes the answer: a job that runs unattended keeps its plan.
            "limits": limits | ({"repairs": 0, "revisions": 0} if job.needs_a_writer else {}),
        }
        document = {"format": FORMAT, "goal": stored.scheduler.history.goal}
        document |= {name: part for name, part in parts.items() if part}
        return document | ({} if job.needs_a_writer else {"reflect": False})

    def _notes(self, job: JobPlan, data: JobData) -> Iterator[str]:
        given, home = self._stored.job, self._path.with_suffix(".files").name
        for name in dict.fromkeys(data.copied):
            flag = "--file PATH" if name == "files" else f"--input {name}=PATH"
            if name not in data.withheld:
                yield f"The job reads a copy of {name!r}, in {home}. Give it new data with {flag}, or name a path here."
        for name in dict.fromkeys(data.withheld):
            yield f"A secret was kept out of {name!r}, so give that to each run, with --input or --file."
        if STAND_IN in dumps(without_secrets([record_of(job.plan), given.goal])):
            yield f"The job has {STAND_IN} in place of a secret, and will not run so. Refer to an input there."
        if given.validators or given.checked_types:
            yield "The run had checks in Python, which a file cannot hold: name them under `validators`."
        if given.own_deps:
            yield "The run was given `deps`, which are never stored: give them to the orchestrator."

    async def _write_with_test(
        self, document: JsonObject, comments: list[str], job: JobPlan, data: JobData
    ) -> str | None:
        """Returns why the test does not pass, if it does not."""
        stored, path, team = self._stored, self._path, self._setup.orchestrator
        draft = await stored.derive(lambda _: JobRecording(stored, job))
        decisions, expect = draft.decisions(), self._expectations(job)

        def write() -> Trial:
            test = {name: part for name, part in (("inputs", data.test_inputs), ("decisions", decisions)) if part}
            write_scenario(path, document | {"test": test, "expect": expect}, comments)
            return Trial(load(path)[0], orchestrator=team)

        recording = await stored.derive(lambda _: draft.recording())
        made = set(files_in([result.files for result in recording.results.values()]))
        save_files(path.with_suffix(".files"), [file for file in self._files if file in made])
        recording.write(self._recording)
        trial = write()
        harness = Harness(trial.scenario.as_test, Mode.OFFLINE)
        try:
            ended = await run_trial(trial, harness)
        except ConfigError as error:
            return str(error)
        record(harness, ended, recording if harness.problems else None)
        if not harness.problems:
            decisions = [each for number, each in enumerate(decisions) if number not in ended.unused_decisions]
            expect |= _expected_output(jsonable(ended.result.output))
            if tools := sorted({step.data["tool"] for step in ended.stored.history.of_kind(Kind.CALL)}):
                expect["called"] = tools
        verdict = await judge(write())
        return None if verdict.passed else verdict.explanation()

    def _expectations(self, job: JobPlan) -> JsonObject:
        """As the kept tasks ended in the run. What made it partial may have been left out."""
        states = [state for node in job.nodes for state in (node, *(node.items or ()))]
        fell_short = any(state.status == "failed" or state.gap for state in states)
        tasks = {node.id: node.status for node in job.nodes}
        return {"status": (Status.PARTIAL if fell_short else Status.SUCCEEDED).value, "tasks": tasks}


def _expected_output(output: Json) -> JsonObject:
    """Of a long table only the first row, so that the file stays readable."""
    if output is not None and len(dumps(output)) <= _LONGEST_OUTPUT:
        return {"output": {"equals": output}}
    if isinstance(output, list) and output[0] is not None and len(dumps(output[0])) <= _LONGEST_OUTPUT:
        return {"output": {"path": "0", "equals": output[0]}}
    return {}


def _readable(task: Task) -> JsonObject:
    """With what it does first, and without the `after` that its references imply."""
    fields = record_of(task)
    fields["after"] = [name for name in task.after if name not in sources_of(task)]
    fields = {name: value for name, value in fields.items() if value != []}
    return {name: fields[name] for name in (*_FIRST_FIELDS, *fields) if name in fields}
