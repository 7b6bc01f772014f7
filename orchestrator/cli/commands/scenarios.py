"""The commands around scenario files: test and capture."""

import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from planact.cli.common import DbOption, Exit, JsonOption, ModelOption, RunArgument, execute, existing_store, load_run
from planact.cli.destinations import Reading, check_destination
from planact.cli.team_options import BaseUrlOption, RolesOption
from planact.cli.terminal.streams import reserving_stdout, say
from planact.core.errors import ConfigError

if TYPE_CHECKING:
    from planact.core.llm.model import Model
    from planact.scenario.run.harness import Mode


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
