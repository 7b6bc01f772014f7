"""The command, in real processes, against a loopback endpoint."""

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

from support.endpoint import Endpoint, completion
from support.jobs import direct, plan, work

TEAM = '''
import pathlib, time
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
    while not pathlib.Path("go").exists():
        time.sleep(0.02)
    return "let go"

worker = Role("worker", "Does the work.", tools=[remind, hold])
'''
PLANACT = [sys.executable, "-m", "planact"]
OWN_PLAN = ["run", "Go.", "--roles", "team.py", "--plan", "plan.json", "--no-reflect", "--run-id", "job-7"]


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "team.py").write_text(TEAM)
    return tmp_path


def planact(*arguments):
    return subprocess.run([*PLANACT, *arguments], capture_output=True, text=True, stdin=subprocess.DEVNULL)


def holding(project, *arguments, count=1):
    # Where the tests run as a background job, a child would inherit an ignored SIGINT.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = subprocess.Popen([*PLANACT, *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    signal.signal(signal.SIGINT, before)
    while not (project / "holding").exists() or len((project / "holding").read_text()) < count:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.02)
    return process


def model(request):
    if "You plan work" in request.text:
        return plan(work("a")).to_json()
    if "You review" in request.text:
        return json.dumps({"verdict": "accept", "answer": "Set. \x1b[2J[bold]"})
    return "Done." if request.results else completion(calls=[("remind", {"text": "umbrella"})])


def test_a_run_that_needs_a_person_prints_the_commands_that_carry_it_on(project, monkeypatch):
    with Endpoint(model) as endpoint:
        monkeypatch.setenv("PLANACT_MODEL", "mock")
        monkeypatch.setenv("PLANACT_BASE_URL", endpoint.url)
        waiting = planact("run", "Remind me.", "--roles", "team.py", "--db", "my runs.db")
        assert (waiting.returncode, waiting.stdout) == (3, "")
        approve, resume = (
            shlex.split(re.search(f"planact ({verb} .*)", waiting.stderr)[1]) for verb in ("approve", "resume")
        )
        assert planact(*approve).returncode == 0
        done = planact(*resume)
        assert (done.returncode, done.stdout) == (0, "Set. \\x1b[2J[bold]\n")
        forked = json.loads(planact("fork", "last", "a", "--result", "Given.", "--json", "--db", "my runs.db").stdout)
    assert (forked["status"], forked["tasks"]["a"]["output"], forked["usage"]["model_calls"]) == (
        "succeeded",
        "Given.",
        1,
    )
    assert (project / "reminders").read_text() == "umbrella\n"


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
    rival = planact("resume", "job-7")
    assert (rival.returncode, "another process" in rival.stderr) == (2, True)
    (project / "go").touch()
    assert (third.communicate()[0], third.returncode) == ("let go\n", 0)
    assert (project / "holding").read_text() == "xxx"


def test_a_run_can_be_cancelled_and_deleted_from_another_process(project):
    (project / "plan.json").write_text(plan(direct("a", "remind", text="x")).to_json())
    assert planact(*OWN_PLAN).returncode == 3
    assert "cancelled" in planact("cancel", "last").stderr
    assert planact("resume", "last").returncode == 1
    assert planact("delete", "--older-than", "0").stderr == "Deleted 1 run.\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "Go.", "--roles", "team.py"], "No model is set"),
        (["run", "Go.", "--roles", "team.py", "--model", "gpt-5-mini"], "OPENAI_API_KEY"),
        (["run", "Go.", "--roles", "broken.py"], "broken.py, line 2: Tool 'print'"),
        (["resume", "last", "--db", "typo.db"], "no database at typo.db"),
    ],
)
def test_a_mistake_is_one_sentence_and_exit_2(project, arguments, message):
    (project / "broken.py").write_text("from planact import tool\ntool(lambda: 1, name='print', effect='safe')\n")
    finished = planact(*arguments)
    assert (finished.returncode, finished.stderr.count("\n")) == (2, 1)
    assert message in finished.stderr
