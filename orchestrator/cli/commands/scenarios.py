"""The commands around scenario files: test, capture and save."""

import logging
import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from planact.cli.common import (
    DbOption,
    Exit,
    JsonOption,
    ModelOption,
    RunArgument,
    execute,
    existing_store,
    expanded,
    load_run,
)
from planact.cli.destinations import Reading, check_destination
from planact.cli.team_options import BaseUrlOption, RolesOption
from planact.cli.terminal.streams import reserving_stdout, say
from planact.core.errors import ConfigError

if TYPE_CHECKING:
    from planact.core.llm.model import Model
    from planact.scenario.run.harness import Mode

_FROM_PYTHON = "That run was started from Python: name its Orchestrator or roles with --roles FILE.py:NAME."


def test(
    paths: Annotated[
        list[Path] | None, typer.Argument(metavar="PATH...", help="Files or folders. [default: scenarios]")
    ] = None,
    only: Annotated[
        list[str] | None, typer.Option("--only", "-k", metavar="TEXT", help="Only scenarios with this in their name.")
    ] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Only the first cases of each file.")] = None,
    shuffle: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Run each N times, with steps ending in other orders.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="The first order's seed. [default: 1]")] = None,
    record: Annotated[bool, typer.Option("--record", help="Ask the model, and write the recordings anew.")] = False,
    record_changed: Annotated[
        bool, typer.Option("--record-changed", help="Ask the model only where a prompt is new or has changed.")
    ] = False,
    accept_prompts: Annotated[
        bool, typer.Option("--accept-prompts", help="Put changed prompts in the recordings, and keep the replies.")
    ] = False,
    live: Annotated[bool, typer.Option("--live", help="Ask the model, run the tools, and report pass rates.")] = False,
    repeat: Annotated[int | None, typer.Option(min=1, help="Live runs of each case.")] = None,
    threshold: Annotated[
        float | None, typer.Option(min=0, max=1, help="The share of each file's live runs that must pass.")
    ] = None,
    compare: Annotated[
        bool, typer.Option("--compare", help="Also try a single agent, and the plan without reflection.")
    ] = False,
    model: ModelOption = None,
    base_url: BaseUrlOption = None,
    jobs: Annotated[int, typer.Option("--jobs", "-j", min=1, help="Scenarios at once.")] = 8,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the results as JUnit XML.")] = None,
    report_dir: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Write an HTML report of each run that fails.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Test scenario files, offline unless told otherwise. Exits 0 if all pass, 1 if not, 2 if one cannot be tested."""

    async def command() -> int:
        from planact.cli.terminal.test_output import TestOutput
        from planact.scenario.run.ci_reports import write_junit
        from planact.scenario.run.suite import Selection, collect, judge_all

        mode = _mode(live=live, record=record, record_changed=record_changed, accept_prompts=accept_prompts)
        if not live and (repeat or threshold is not None or compare):
            raise ConfigError("--repeat, --threshold and --compare measure a real model: add --live.")
        if not mode.live and (model or base_url):
            raise ConfigError("A model is asked only with --live, --record or --record-changed: add one.")
        if shuffle and (record or record_changed or accept_prompts):
            raise ConfigError("A recording is written once: leave out --shuffle.")
        for name in ("planact.roles", "planact.tools"):  # each run would repeat their notices
            logging.getLogger(name).setLevel(logging.ERROR)
        first = 1 if seed is None else seed
        selection = Selection(
            mode=mode,
            model=_model(model, base_url),
            only=only or (),
            limit=limit,
            seeds=range(first, first + shuffle) if shuffle else [seed],
            repeat=repeat,
            compare=compare,
        )
        if junit:
            scenario_files = [path for path in paths or () if not path.is_dir()]
            check_destination(junit, Reading(scenario_files))
        suite = collect(paths or [Path("scenarios")], selection)
        announcer = TestOutput(suite, report_dir, as_json=as_json)
        verdicts = await judge_all(suite.trials, jobs, announcer.announce)
        code = announcer.conclude(verdicts, threshold)
        if junit:
            write_junit(junit, verdicts, suite.unreadable)
        return code

    with reserving_stdout():
        execute(command())


def capture(
    run: RunArgument,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The scenario to write, such as scenarios/refund.yaml.")],
    roles: RolesOption = None,
    db: DbOption = None,
) -> None:
    """Turn a stored run into a scenario and its recording, and check that it replays."""

    async def command() -> int:
        from planact.cli.team_spec import TeamSpec
        from planact.models.http.endpoint import OFFLINE
        from planact.scenario.file.load import load
        from planact.scenario.replay.capture import add_toolsets, capture, stopped_short
        from planact.scenario.run.trial import Trial, judge

        stored = await load_run(run, db)
        async with existing_store(db) as store:
            files = await stored.read_files(store, given=True)
        if not (stored.job.origin or roles):
            raise ConfigError(_FROM_PYTHON)
        OFFLINE.set(True)  # the user's module is about to be imported, and its model needs no key
        team = TeamSpec.of_run(stored.job, roles=roles)
        recording = capture(stored, team.in_scenario(file.parent), file, files)
        say(f"Wrote {file} and {recording}" + (f", with its files in {file.with_suffix('.files')}." if files else "."))
        if stored.job.validators:
            say("The run had validators of its own: name them in the scenario, under `validators`.")
        if stopped_short(stored):
            say(f"The run was stopped before its end. Record the rest: planact test {file} --record-changed")
        await add_toolsets(scenario := load(file)[0])
        verdict = await judge(Trial(scenario))
        say("It replays, and passes." if verdict.passed else f"It does not pass yet:\n{verdict.explanation()}")
        return Exit.SUCCEEDED if verdict.passed else Exit.DID_NOT

    execute(command())


def save(
    run: RunArgument,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The job to write, such as job.yaml.")],
    out: Annotated[
        Path | None, typer.Option("--out", "-o", metavar="FILE", help="Where each run of the job saves its table.")
    ] = None,
    with_test: Annotated[
        bool, typer.Option("--test/--no-test", help="Keep the run's data and answers too, for `planact test`.")
    ] = True,
    roles: RolesOption = None,
    db: DbOption = None,
) -> None:
    """Keep a run's plan as a job, which `planact run FILE` does again on new data, with no planning."""

    async def command() -> int:
        from planact.cli.saved_table import check_table_destination
        from planact.cli.team_spec import TeamSpec
        from planact.models.http.endpoint import OFFLINE
        from planact.scenario.saving.save import needs_a_team, write_job
        from planact.views.formatting import plural

        stored, path = await load_run(run, db), expanded(file)
        check_table_destination(out, Reading.of_run(stored), db)
        if not (stored.job.origin or roles) and needs_a_team(stored):
            raise ConfigError(_FROM_PYTHON)
        async with existing_store(db) as store:
            files = await stored.read_files(store, given=True)
        OFFLINE.set(True)  # the user's module is about to be imported, and its model needs no key
        setup = TeamSpec.of_run(stored.job, roles=roles).for_saving(path.parent, out)
        saved = await write_job(stored, files, path, setup, test=with_test)
        say(f"Wrote {file}, with a plan of {plural(len(saved.plan.tasks), 'task')}.")
        for note in saved.notes:
            say(f"Note: {note}")
        if saved.test_problem:
            say(f"Its test does not pass yet:\n{saved.test_problem}")
        elif with_test:
            copies = f"{path.stem}.recording.json" + f" and {path.stem}.files" * path.with_suffix(".files").exists()
            say(f"It replays, and passes. The test has the run's data in {copies}: look before you commit that.")
        say(f"To do the job again: planact run {shlex.quote(str(file))}")
        return Exit.DID_NOT if saved.test_problem else Exit.SUCCEEDED

    execute(command())


def _mode(**flags: bool) -> "Mode":
    from planact.scenario.run.harness import Mode

    if len(chosen := [name for name, given in flags.items() if given]) > 1:
        raise ConfigError(f"Choose one of {' and '.join('--' + name.replace('_', '-') for name in chosen)}.")
    return Mode[chosen[0].upper()] if chosen else Mode.OFFLINE


def _model(name: str | None, base_url: str | None) -> "Model | None":
    """None leaves each scenario its own."""
    if not (name or base_url):
        return None
    if not (name := name or os.environ.get("PLANACT_MODEL")):
        raise ConfigError("--base-url needs a model's name: give --model, or set PLANACT_MODEL.")
    from planact.models.resolve import resolve_model

    return resolve_model(name, base_url=base_url)
