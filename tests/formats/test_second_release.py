"""What the second release stored opens whole, and its unfinished runs end just as that release ended them.

`second_release/make.py` says how the files were made. `outcomes.json` holds what the release itself did with each run.
"""

import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from planact import Memory, Orchestrator
from planact.stores import open_store
from planact.testing import ScriptedModel
from support.old_scripts import in_todays_words
from support.services import execute, postgres_database

FOLDER = Path(__file__).parent / "second_release"
OUTCOMES = json.loads((FOLDER / "outcomes.json").read_text("utf-8"))
SHOP = runpy.run_path(str(FOLDER / "shop.py"))
JOBS, asked, finish, summary = map(runpy.run_path(str(FOLDER / "jobs.py")).get, ("JOBS", "asked", "finish", "summary"))


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def stored(request, tmp_path_factory):
    """One copy for all the tests that use it, each of which carries on a run of its own."""
    if request.param == "sqlite":
        yield shutil.copy(FOLDER / "stopped.db", tmp_path_factory.mktemp("second_release"))
    else:
        with postgres_database() as url:
            execute(url, (FOLDER / "stopped.sql").read_text("utf-8"))
            yield url


@pytest.fixture
def fresh(tmp_path):
    return shutil.copy(FOLDER / "stopped.db", tmp_path)


def opened(name, db, **options):
    """The model with a job's replies, and the orchestrator that the job was started with."""
    SHOP["writes"].clear()
    model = ScriptedModel(in_todays_words(JOBS[name].replies))
    return model, Orchestrator(model, db=db, **SHOP["SETUPS"][JOBS[name].setup], **options)


def assert_did_only_what_was_left(run_id, result, model):
    expected = OUTCOMES[run_id]
    assert summary(result) == expected["result"], result.reason
    assert (asked(model), sorted(SHOP["writes"])) == (expected["asked"], expected["writes"])


@pytest.mark.parametrize("run_id", OUTCOMES)
async def test_a_run_opens_and_does_only_what_is_left(stored, run_id):
    expected = OUTCOMES[run_id]
    model, orchestrator = opened(expected["job"], stored)
    async with orchestrator:
        before = await orchestrator.result(run_id)
        assert before.status == expected["stopped"]
        assert [[request.kind, request.id] for request in before.pending] == expected["pending"]
        assert_did_only_what_was_left(run_id, await finish(orchestrator, run_id), model)
        assert run_id in await orchestrator.report(run_id)


@pytest.mark.parametrize("run_id", ["round", "map-step", "stage", "split", "files"])
async def test_the_same_job_under_the_same_id_is_carried_on(fresh, run_id):
    job = JOBS[OUTCOMES[run_id]["job"]]
    model, orchestrator = opened(OUTCOMES[run_id]["job"], fresh)
    assert_did_only_what_was_left(run_id, await orchestrator.run(job.goal, run_id=run_id, **job.options), model)


async def test_a_finished_run_can_be_forked_and_repeats_no_write(fresh):
    _, orchestrator = opened("fork", fresh)
    result = await orchestrator.fork("source", "buy", instruction="Buy the tea and the milk.")
    assert (result.status, result.output, SHOP["writes"]) == ("succeeded", "Both are bought.", ["pay milk"])


async def test_a_submitted_run_is_picked_up_by_a_service(fresh):
    model, orchestrator = opened("kept", fresh)
    async with orchestrator.serving():
        assert_did_only_what_was_left("submitted", await orchestrator.wait("submitted"), model)


async def test_memories_and_turns_are_recalled(stored):
    model = ScriptedModel({"coordinator": "Green tea."})
    async with Orchestrator(model, db=stored, memory=Memory()) as orchestrator:
        kinds = {entry.kind for entry in await orchestrator.memories(caller="ann")}
        await orchestrator.run("Which tea does Ann like?", caller="ann", conversation="errands")
    assert kinds == {"preference", "fact", "turn", "plan", "lesson"}
    for remembered in ("Always keep the receipt.", "Ann drinks green tea.", "Tea and milk are bought."):
        assert remembered in str(model.requests[0].messages)
    assert "Prices are in cents." not in str(model.requests[0].messages)


async def test_a_run_of_the_command_is_resumed_with_its_stored_flags(tmp_path):
    folder = shutil.copytree(FOLDER, tmp_path / "shop")
    async with open_store(folder / "stopped.db") as store:
        await store.query("""UPDATE runs SET job = replace(job, '"folder":"."', ?)""", [f'"folder":"{folder}"'])

    def command(*arguments):
        line = [sys.executable, "-m", "planact", *arguments, "--db", "stopped.db"]
        return subprocess.run(line, cwd=folder, capture_output=True, text=True, stdin=subprocess.DEVNULL)

    assert command("approve", "command", "rffd4c4b6d").returncode == 0
    finished = command("resume", "command", "--json")
    assert finished.returncode == 0, finished.stderr
    assert json.loads(finished.stdout)["output"]["rows"] == [["tea"]]
