"""The commands that drive and decide runs, against a loopback endpoint. Signals and pipes take real processes."""

import json
import os
import pty
import re
import shlex
import signal
import subprocess
import sys
import time

import pytest

from planact import Orchestrator
from planact.api.imports import load_object
from support.command import planact
from support.endpoint import Endpoint, completion, failure
from support.jobs import direct, plan, work

TEAM = '''
import logging, os, pathlib, time
from planact import Role, tool

@tool(approval=True)
def remind(text: str):
    """Set a reminder. Args: text: What to say."""
    with open("reminders", "a") as file:
        file.write(text + "\\n")
    return "set"

@tool(effect="read")
def hold():
    """Wait to be let go."""
    with open("holding", "a") as file:
        file.write("x")
    logging.getLogger("planact").warning("Holding.")
    while not pathlib.Path("go").exists():
        time.sleep(0.02)
    return "let go"

@tool(effect="read")
def noisy():
    """Make a noise."""
    print("from Python\\n", end="")  # in one write, or a line of progress may come before its end
    os.system("echo from a program")
    return "é 😀"

worker = Role("worker", "Does the work.", tools=[remind, hold, noisy])
'''
OWN_ORCHESTRATORS = """
from planact import Orchestrator, Temporal
from planact.testing import ScriptedModel

local = Orchestrator(ScriptedModel({}))
remote = Orchestrator(db="shared.db", temporal=Temporal("127.0.0.1:1"))
"""
PLANACT = [sys.executable, "-m", "planact"]
OWN_PLAN = ["run", "Go.", "--roles", "team.py", "--plan", "plan.json", "--no-reflect", "--run-id", "job-7"]


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "team.py").write_text(TEAM, encoding="utf-8")
    return tmp_path


@pytest.fixture
def endpoint(monkeypatch):
    with Endpoint(model) as endpoint:
        monkeypatch.setenv("PLANACT_BASE_URL", endpoint.url)
        yield endpoint


def in_a_process(*arguments, **streams):
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    return subprocess.run([*PLANACT, *arguments], encoding="utf-8", **streams)


def offered(verb, outcome):
    return shlex.split(re.search(f"planact ({verb} .*)", outcome.stderr)[1])


def holding(project, *arguments, count=1):
    process = subprocess.Popen([*PLANACT, *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    while not (project / "holding").exists() or len((project / "holding").read_text()) < count:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.02)
    return process


def model(request):
    if request.body["model"] == "gone":
        return failure(404, "There is no such model.")
    if "plan" in request.tools:
        planned = completion(calls=[("plan", json.loads(plan(work("a")).to_json()))])
        return "Set. \x1b[2J[bold]" if request.results else planned
    if "You review" in request.text:
        return json.dumps({"verdict": "accept", "answer": "Set."})
    return "Done." if request.results else completion(calls=[("remind", {"text": "umbrella"})])


def test_a_run_that_needs_a_person_prints_the_commands_that_carry_it_on(project, endpoint, monkeypatch):
    monkeypatch.setenv("PLANACT_MODEL", "mock")
    waiting = in_a_process("run", "Remind me.", "--roles", "team.py", "--db", "my runs.db")
    assert (waiting.returncode, waiting.stdout) == (3, "")
    planact(*offered("approve", waiting))
    done = planact(*offered("resume", waiting))
    assert done.stdout == "Set. \\x1b[2J[bold]\n"
    times = [float(seconds) for seconds in re.findall(r"^\[ *([\d.]+)s\]", done.stderr, re.MULTILINE)]
    assert times == sorted(times)  # the wait for the decision is not counted
    forked = json.loads(planact("fork", "last", "a", "--result", "Given.", "--json", "--db", "my runs.db").stdout)
    assert (forked["tasks"]["a"]["output"], forked["usage"]["model_calls"]) == ("Given.", 1)
    assert (project / "reminders").read_text() == "umbrella\n"


def test_the_resume_that_is_offered_keeps_the_model_that_replaced_a_broken_one(endpoint):
    planact("run", "Remind me.", "--roles", "team.py", "--model", "gone", code=3)
    waiting = planact("resume", "last", "--model", "mock", code=3)
    planact(*offered("approve", waiting))
    planact(*offered("resume", waiting))


def test_a_fork_remembers_its_own_flags_and_a_resume_can_replace_its_model(project, endpoint):
    (project / "plan.json").write_text(plan(work("a")).to_json())
    planact(*OWN_PLAN, "--model", "mock", code=3)
    (project / "team.py").rename("other.py")
    with Endpoint(model) as second:
        planact("fork", "last", "a", "--roles", "other.py", "--model", "gone", "--base-url", second.url, code=3)
        assert "Allow this call" in planact("resume", "last", "--model", "better", code=3).stderr
    assert [request.body["model"] for request in second.requests] == ["gone", "better"]


def test_a_resume_keeps_to_the_concurrency_that_the_run_was_given(project):
    (project / "plan.json").write_text(plan(work("a"), work("b"), work("c")).to_json())
    with Endpoint("Done.", latency=0.05) as slow:
        flags = ["--model", "mock", "--base-url", slow.url, "--concurrency", "1"]
        stopped = planact(*OWN_PLAN, *flags, "--budget-model-calls", "0", code=3)
        planact(*offered("resume", stopped)[:-1], "9")
    assert (len(slow.requests), slow.peak) == (3, 1)


def test_a_run_from_python_is_carried_on_with_the_roles_that_are_named(project, endpoint, monkeypatch):
    monkeypatch.setenv("PLANACT_DB", "runs.db")
    result = Orchestrator("mock", [load_object("team.py:worker")]).run_sync("Remind me.")
    planact("approve", "last", result.pending[0].id)
    assert "started from Python: name its Orchestrator or roles" in planact("resume", "last", code=2).stderr
    planact("resume", "last", "--roles", "team.py", "--model", "mock")


def test_flags_settle_what_a_data_file_leaves_open_and_a_fork_remembers_them(project):
    (project / "sales.csv").write_text("day\tcity\tsum\n01/02/2026\tŁódź\t1,234\n", encoding="cp1250")
    (project / "plan.json").write_text(plan(direct("a", "sql_query", sql="SELECT * FROM sales")).to_json())
    job = [*OWN_PLAN, "--data", "sales.csv"]
    planact(*job, code=2)
    first = planact(*job, "--month-first", "--decimal", ",", "--encoding", "cp1250").stdout
    assert json.loads(first)["rows"] == [["2026-01-02", "Łódź", 1.234]]
    assert planact("fork", "last", "a").stdout == first


def test_stdout_holds_valid_json_whatever_tools_print_and_whatever_the_locale(project, monkeypatch):
    (project / "plan.json").write_text(plan(direct("a", "noisy")).to_json())
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    finished = in_a_process(*OWN_PLAN, "--json")
    assert json.loads(finished.stdout)["output"] == "é 😀"
    assert {"from Python", "from a program"} <= set(finished.stderr.splitlines())


@pytest.mark.parametrize("arguments", [["fork", "last", "a"], ["show", "last"], ["trace", "last"]], ids=" ".join)
def test_a_reader_that_has_gone_changes_no_exit_code(project, arguments):
    (project / "plan.json").write_text(plan(direct("a", "hold")).to_json())
    (project / "go").touch()
    planact(*OWN_PLAN)
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "wb") as pipe:
        assert in_a_process(*arguments, stdout=pipe, stderr=pipe).returncode == 0


def test_on_a_terminal_it_asks_at_once_while_other_branches_work(project):
    (project / "plan.json").write_text(plan(direct("a", "remind", text="umbrella"), direct("b", "hold")).to_json())
    ours, theirs = pty.openpty()
    process = subprocess.Popen([*PLANACT, *OWN_PLAN], stdin=theirs, stderr=theirs, stdout=subprocess.DEVNULL)
    os.close(theirs)
    for prompt, typed in ((b"[e]dit", b"e\n"), (b"on one line", b'{"text": "coat"}\n'), (b"succeeded (", b"")):
        screen = b""
        while prompt not in screen:
            screen += os.read(ours, 65_536)
        os.write(ours, typed)
        if b"coat" in typed:
            (project / "go").touch()
    assert process.wait() == 0
    os.close(ours)
    assert (project / "reminders").read_text() == "coat\n"


def test_ctrl_c_then_a_kill_leave_a_run_that_exactly_one_process_takes_over(project):
    (project / "plan.json").write_text(plan(direct("a", "hold")).to_json())
    first = holding(project, *OWN_PLAN)
    first.send_signal(signal.SIGINT)
    assert "planact resume job-7" in first.communicate()[1]
    assert first.returncode == 130

    second = holding(project, "resume", "job", count=2)
    second.kill()
    second.communicate()
    third = holding(project, "resume", "last", count=3)
    assert "another process" in planact("resume", "job-7", code=2).stderr
    (project / "go").touch()
    assert (third.communicate()[0], third.returncode) == ("let go\n", 0)
    assert (project / "holding").read_text() == "xxx"


def test_a_run_can_be_cancelled_and_deleted_but_not_by_the_start_of_a_name(project):
    (project / "plan.json").write_text(plan(direct("a", "remind", text="x")).to_json())
    planact(*OWN_PLAN, code=3)
    for verb in ("cancel", "delete"):
        assert "If you mean 'job-7'" in planact(verb, "job", code=2).stderr
    assert "cancelled" in planact("cancel", "last").stderr
    planact("resume", "last", code=1)
    assert planact("delete", "--older-than", "0").stderr == "Deleted 1 run.\n"
    generated = json.loads(planact(*OWN_PLAN[:-2], "--json", code=3).stdout)["run_id"]
    assert planact("delete", generated[:4]).stderr == "Deleted 1 run.\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "Go.", "--roles", "team.py"], "No model is set"),
        (["run", "Go.", "--roles", "team.py", "--model", "gpt-5-mini"], "OPENAI_API_KEY"),
        (["run", "Go.", "--roles", "broken.py"], "broken.py, line 2: Tool 'print'"),
        (["resume", "last", "--db", "typo.db"], "no database at typo.db"),
        (["run", "Go.", "--roles", "team.py", "--run-id", "last"], "stands for the newest run"),
        (["run", "Go.", "--roles", "team.py", "--day-first"], "how to read --data"),
        (["run", "Go.", "--docs", "notes", "--docs", "mail"], "--docs can be given once"),
        (["run", "Go.", "--roles", "own.py:local", "--base-url", "http://127.0.0.1:1"], "an endpoint of its own"),
        (["run", "Go.", "--roles", "own.py:remote", "--trace", "trace.jsonl"], "use `planact trace RUN`"),
    ],
)
def test_a_mistake_is_one_sentence_and_exit_2(project, arguments, message):
    (project / "broken.py").write_text("from planact import tool\ntool(lambda: 1, name='print', effect='safe')\n")
    (project / "own.py").write_text(OWN_ORCHESTRATORS)
    finished = planact(*arguments, code=2)
    assert finished.stderr.count("\n") == 1
    assert message in finished.stderr
