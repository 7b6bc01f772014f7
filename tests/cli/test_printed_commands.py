"""Every command that the terminal or the report suggests works as printed, once its capitals are filled in."""

import html
import re
import shlex
import shutil

import pytest

from planact.cli.common import Exit
from support.command import planact

TEAM_FILE = """
from planact import Budget, Orchestrator
from planact.testing import ScriptedModel, accept, call
from support.jobs import direct, plan, work
from support.sample_runs import FAILED, TEAM

script = FAILED | {"ask": [call("ask_user", question="Which?"), "Done."], "review": accept("Done.")}
team = Orchestrator(ScriptedModel(script), TEAM, db="my runs.db")
each = direct("each", "sales", "list", for_each="list", region="${item}")
JOBS = {
    "waiting": {"plan": plan(direct("mail", "send", text="Hi"), work("ask")), "questions": True},
    "over_budget": {"plan": plan(work("fine")), "budget": Budget(model_calls=0)},
    "failed": {"plan": plan(work("lost")), "reflect": False},
    "partial": {"plan": plan(direct("list", "echo", value=["West", "Atlantis"]), each), "reflect": False},
}
"""
FILLED_IN = {"FILE.py:NAME": "team.py:team", "N": "100", "TEXT": "Try again.", "VALUE": "This one."}


def commands_in(text):
    lines = re.findall(r"(?:^ +|: +|<code class=\"command\">)planact ([^<\n]+)", text, re.MULTILINE)
    return {tuple(shlex.split(html.unescape(line))) for line in lines}


@pytest.mark.parametrize(
    ("status", "verbs"),
    [
        ("waiting", {"approve", "deny", "answer", "resume"}),
        ("over_budget", {"resume"}),
        ("failed", {"fork"}),
        ("partial", {"fork"}),
    ],
)
def test_the_commands_for_a_run_that_was_started_from_python_work(status, verbs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "team.py").write_text(TEAM_FILE)
    exec(TEAM_FILE, program := {})
    result = program["team"].run_sync("Go.", run_id="job", **program["JOBS"][status])
    assert result.status == status
    in_report = commands_in(planact("report", "job", "-o", "-", "--db", "my runs.db").stdout)
    in_terminal = commands_in(planact("show", "job", "--db", "my runs.db").stdout)
    assert verbs <= {words[0] for words in in_report} & {words[0] for words in in_terminal}

    shutil.copy("my runs.db", "untouched.db")
    filled_in = FILLED_IN | {"TASK": next(iter(result.tasks))}
    for words in sorted(in_report | in_terminal):
        shutil.copy("untouched.db", "my runs.db")
        outcome = planact(*(filled_in.get(word, word) for word in words), code=None)
        assert outcome.exit_code != Exit.USAGE, (words, outcome.output)
