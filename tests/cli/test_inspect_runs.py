"""runs, show, report and trace; and progress where there is no terminal."""

import asyncio
import json
import logging
import shlex
import sys
from pathlib import Path

import pytest

from planact import Orchestrator
from planact.cli.app import app
from support import command
from support.endpoint import Endpoint, completion
from support.jobs import direct, plan, work
from support.sample_runs import FAILED, HOSTILE, REVISED, TEAM, layered, scripted

TEAM_FILE = """
from planact import Orchestrator, Redact
from planact.testing import ScriptedModel
from support import sample_runs

revised = Orchestrator(ScriptedModel(sample_runs.REVISED), sample_runs.TEAM)
hostile = Orchestrator(ScriptedModel(sample_runs.HOSTILE_RUN), sample_runs.TEAM)
discreet = Orchestrator(tools=[sample_runs.send], redact=Redact(values=["sesame"]))
"""
OWN_PLAN = "run Go. -r team.py:revised --plan plan.json --no-reflect"


@pytest.fixture
def db(tmp_path):
    return str(tmp_path / "runs.db")


@pytest.fixture(autouse=True)
def project(clean_environment, tmp_path, monkeypatch, db):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PLANACT_DB", db)
    Path("team.py").write_text(TEAM_FILE)


def planact(line, code=0):
    return command.planact(*shlex.split(line), code=code)


def store(db, script, run_id, goal="How are sales?"):
    return asyncio.run(scripted(db, script, goal, run_id=run_id)).result()


def test_the_library_is_silent_again_after_a_command(db, capsys):
    store(db, REVISED, "good")
    roles = logging.getLogger("planact.roles")
    level = roles.level
    planact("runs")
    roles.warning("Only the application's own handlers get this.")
    assert (roles.level, capsys.readouterr().err) == (level, "")


def test_output_never_overwrites_the_databases_log(db):
    store(db, REVISED, "good")
    assert "is the database of runs" in planact(f"trace good -o {db}-wal", 2).stderr


def test_a_name_that_starts_with_a_tilde_and_is_nobodys_home_is_an_ordinary_name(db):
    store(db, REVISED, "good")
    planact("trace good -o ~draft.jsonl")
    assert Path("~draft.jsonl").read_text().startswith('{"trace_id":"good"')
    assert "There is no database" in planact("runs --db ~draft.db", 2).stderr


def test_runs_lists_the_newest_first_with_what_each_cost(db):
    good, bad = store(db, REVISED, "good"), store(db, FAILED, "bad")
    _, first, second = planact("runs").stdout.splitlines()
    assert first.split()[:2] == ["bad", "partial"]
    assert f"{good.usage.total_tokens:,}" in second
    [listed] = json.loads(planact("runs --status partial --json").stdout)
    assert (listed["run_id"], listed["usage"]["total_tokens"]) == ("bad", bad.usage.total_tokens)
    assert "did you mean 'failed'" in planact("runs --status faild", 2).stderr


def test_a_failed_run_leads_with_its_cause_and_the_command_that_it_offers_works(db):
    store(db, FAILED, "job")
    lines = [line.strip() for line in planact("show last").stdout.splitlines() if line]
    assert lines[1:4] == [
        "Root cause",
        "Task lost failed: I found no figures.",
        "Before that, sales failed: There is no such region.",
    ]
    offered = next(line.partition(": planact ")[2] for line in lines if line.startswith("Read its transcript"))
    transcript = planact(offered).stdout
    assert transcript.count('sales(region="Atlantis")') == 2
    assert "Perhaps a slip." in transcript


def test_show_gives_a_steps_request_as_the_endpoint_got_it_and_the_raw_reply(db):
    with Endpoint([completion(calls=[("sales", {"region": "West"})]), completion("Fell.", mood="calm")]) as endpoint:
        Orchestrator(endpoint.model(), TEAM, db=db).run_sync("Go.", plan=plan(work("a")), reflect=False, run_id="job")
    step, got = json.loads(planact("show jo task/a@1/turn/2 --json").stdout), endpoint.requests[1]
    assert [(m["role"], m.get("content")) for m in step["request"]["messages"]] == [
        (m["role"], m["content"] or None) for m in got.messages
    ]
    assert [tool["name"] for tool in step["request"]["tools"]] == got.tools
    assert step["request"]["options"] == {k: v for k, v in got.body.items() if k not in ("messages", "tools")}
    assert step["raw_reply"]["choices"][0]["message"]["mood"] == "calm"
    assert '"mood": "calm"' in planact("show job task/a@1/turn/2").stdout


def test_a_tasks_json_is_its_events_with_each_request_and_each_calls_arguments(db):
    store(db, REVISED, "job")
    steps = {step["key"]: step for step in json.loads(planact("show job west --json").stdout)}
    turn, called = steps["task/west@1/turn/1"], steps["task/west@1/turn/1/tool/1"]
    assert (turn["role"], turn["usage"]["total_tokens"] > 0, len(turn["request"]["messages"])) == ("worker", True, 2)
    assert (called["arguments"], called["status"]) == ({"region": "West"}, "succeeded")
    assert called["output"]["revenue"] == 12345.678
    assert not any("data" in step for step in steps.values())  # the stored layout is not promised


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
def test_a_full_disk_is_one_sentence(db, capsys, monkeypatch):
    store(db, REVISED, "job")
    with Path("/dev/full").open("w") as full, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", full)
        assert app(["trace", "job"], standalone_mode=False) == 2
    assert capsys.readouterr().err.startswith("error: Cannot write to stdout: No space")


def test_the_report_of_a_run_over_budget_offers_the_flag_that_raises_it():
    planact("run Go. -r team.py:revised --budget-model-calls 1 --run-id job", 3)
    assert "planact resume job --budget-model-calls N" in planact("report job -o -").stdout


def test_a_mistyped_task_or_step_gets_the_nearest_name(db):
    store(db, REVISED, "job")
    assert "did you mean 'west'" in planact("show job wset", 2).stderr
    assert "did you mean 'task/west@1/turn/1'" in planact("show job task/west/turn/1", 2).stderr
    assert planact("show job review").stdout.count("critic") == 2


def test_no_command_lets_text_act_on_the_terminal(db):
    outputs = [planact(f"run {shlex.quote(HOSTILE)} -r team.py:hostile -v --run-id job", 1).output]
    outputs += [planact(line).stdout for line in ("runs", "show job", "show job job", "show job task/job@1/turn/2")]
    for output in outputs:
        assert "[bold red]" in output
        assert not set("\x1b\x07\u202e") & set(output)


def test_report_and_trace_write_files_but_never_over_the_database(db):
    store(db, REVISED, "job")
    planact("report last")
    assert "The figure for the East is a guess." in Path("job.html").read_text(encoding="utf-8")
    assert planact("report job -o -").stdout.startswith("<!doctype html>")
    assert "Cannot write ." in planact("report job -o .", 2).stderr
    for line in ("report job -o", "trace job -o", "resume job --trace"):
        assert "is the database" in planact(f"{line} {shlex.quote(db)}", 2).stderr


def test_a_live_trace_goes_on_across_a_resume_and_matches_the_export():
    Path("plan.json").write_text(plan(direct("a", "send", text="Hello")).to_json())
    request = json.loads(planact(f"{OWN_PLAN} --json --trace live.jsonl", 3).stdout)["pending"][0]["id"]
    planact(f"approve last {request}")
    resumed = planact("resume last --trace live.jsonl")
    assert "needs" not in resumed.stderr  # what the first process said is not said again
    live, exported = (
        [json.loads(line)["step"] for line in text.splitlines()]
        for text in (Path("live.jsonl").read_text(), planact("trace last").stdout)
    )
    assert live == exported
    assert live[-1] == "run/end/2"


def test_plain_progress_tells_of_tasks_and_revisions_and_verbose_of_every_thought_call_and_result():
    plain, verbose = (planact(f"run Go. -r team.py:revised {flag}").stderr for flag in ("", "-v"))
    for line in ("west: succeeded in", "review: revise: The figure for the East is a guess."):
        assert line in plain
        assert line in verbose
    for line in ("west: thinks: The sales tool has it.", 'west: calls sales(region="West")', "west: sales gave {"):
        assert line in verbose
        assert line not in plain


def test_a_fork_does_not_tell_of_what_it_reuses_as_if_it_ran():
    Path("plan.json").write_text(plan(direct("kept", "echo", value=1), direct("again", "echo", "kept")).to_json())
    planact(f"{OWN_PLAN} --run-id job")
    told = planact("fork job again").stderr
    assert "Forked from run job at task again." in told
    assert "kept" not in told


def test_a_waiting_run_prints_its_request_redacted_and_stops_once():
    Path("plan.json").write_text(plan(direct("a", "send", text="Open sesame.")).to_json())
    told = planact(OWN_PLAN.replace("revised", "discreet"), 3).stderr
    assert 'send({"text":"Open [redacted]."})' in told
    assert "run/open/2" not in planact("trace last").stdout


def test_the_count_of_a_large_plan_goes_on_after_a_resume():
    Path("plan.json").write_text(plan(*layered(59, 10), direct("last", "send", text="Hello")).to_json())
    request = json.loads(planact(f"{OWN_PLAN} --json", 3).stdout)["pending"][0]["id"]
    planact(f"approve last {request}")
    assert "60 of 60 tasks ended" in planact("resume last").stderr


def test_plain_progress_of_a_large_plan_counts_tasks_and_names_only_failures():
    Path("plan.json").write_text(plan(*layered(299, 50), direct("bad", "sales", region="Atlantis")).to_json())
    lines = planact(OWN_PLAN, 1).stderr.splitlines()
    assert len(lines) < 20
    assert any(line.endswith("bad: failed: There is no such region.") for line in lines)
    assert any(line.endswith("300 of 300 tasks ended, 1 failed") for line in lines)
