"""The live board, in a real terminal."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from support.jobs import direct, plan, work
from support.sample_runs import layered

TEAM_FILE = '''
import asyncio, pathlib
from planact import Budget, Orchestrator, Role, tool
from planact.testing import ScriptedModel, accept, call, revise
from support.jobs import plan, work
from support.sample_runs import HOSTILE, echo, send

@tool(effect="read")
async def hold(until: str):
    """Wait for a file. Args: until: Its name."""
    while not pathlib.Path(until).exists():
        await asyncio.sleep(0.02)

class Streaming(ScriptedModel):
    async def complete(self, request):
        assert request.on_text or request.task is None
        reply = await super().complete(request)
        if request.key.startswith("review/2"):
            request.on_text(reply.text[:-10])
            await hold.function("finish")
        return reply

script = {
    "plan": plan(work("slow"), work("odd"), work("last", "slow")),
    "slow": [call("hold", until="go"), call("send", text="Hello"), "Done."],
    "odd": HOSTILE[HOSTILE.index("[bold"):],
    "last": "Done.",
    "review@1": revise("One more thing.", work("more"), evidence=["last"]),
    "more": "Done.",
    "review@2": accept("The answer arrives word by word."),
}
worker = Role("worker", "Works.", tools=[hold, echo, send])
team = Orchestrator(Streaming(script), [worker], budget=Budget(tokens=90_000))
'''


class Terminal:
    def __init__(self, folder):
        self._folder = folder

    def tmux(self, *arguments, check=True):
        environment = os.environ | {"LC_ALL": "C.UTF-8", "PYTHONPATH": str(Path(__file__).parents[1])}
        for name in ("NO_COLOR", "COLUMNS", "LINES"):
            environment.pop(name, None)
        command = ["tmux", "-u", "-f", os.devnull, "-S", "tmux.sock", *arguments]
        return subprocess.run(
            command, cwd=self._folder, env=environment, check=check, capture_output=True
        ).stdout.decode()

    def run(self, columns, arguments, variables=""):
        planact = f"{variables} {shlex.quote(sys.executable)} -m planact run Go. -r team.py:team {arguments}"
        self.tmux("new", "-d", "-x", str(columns), "-y", "24", "sh", "-c", f"trap : INT; {planact}; sleep 100")

    def showing(self, *patterns):
        deadline = time.monotonic() + 90
        while True:
            screen = self.tmux("capture-pane", "-p")
            if all(re.search(pattern, screen) for pattern in patterns):
                return screen
            assert time.monotonic() < deadline, screen
            time.sleep(0.1)


@pytest.fixture
def terminal(tmp_path):
    if not shutil.which("tmux"):
        pytest.skip("tmux is not on PATH")
    (tmp_path / "team.py").write_text(TEAM_FILE)
    yield (terminal := Terminal(tmp_path))
    terminal.tmux("kill-server", check=False)


@pytest.mark.parametrize("columns", [80, 200])
def test_the_board_shows_tasks_budget_revisions_and_the_answer_and_makes_way_for_a_question(
    terminal, tmp_path, columns
):
    terminal.run(columns, "")
    terminal.showing(
        r'slow +worker .* tok +hold\(until="go"\)\n✓ odd +worker .*\[bold red\]loud.*\n· last +worker +after slow\n',
        r"1/3 tasks · 1 running",
        r"of 90,000 tokens",
    )
    assert "\x1b[32m" in terminal.tmux("capture-pane", "-p", "-e")
    (tmp_path / "go").touch()
    assert "1/3 tasks" not in terminal.showing(r"\[y\]es")
    terminal.tmux("send-keys", "y", "Enter")
    terminal.showing("revise: One more thing.", "✓ more", "plan 2", "│ The answer arrives word")
    (tmp_path / "finish").touch()
    end = terminal.showing(r"\nThe answer arrives word by word.\nRun \w+: succeeded")
    assert (end.count("━"), end.count("4/4 tasks"), end.count("The answer arrives")) == (20, 1, 1)  # one board is left


def test_a_thousand_tasks_fit_a_narrow_window_without_colour(terminal, tmp_path):
    (tmp_path / "plan.json").write_text(plan(*layered(999, 100), direct("slow", "hold", until="go")).to_json())
    terminal.run(40, "--plan plan.json --no-reflect", "NO_COLOR=1")
    terminal.showing(r"slow .* hold\(", r"999/1,000 tasks · 1 running")
    assert terminal.tmux("display", "-p", "#{history_size}") == "0\n"
    assert not re.search(r"\x1b\[3[0-8]", terminal.tmux("capture-pane", "-p", "-e"))


def test_a_plans_first_reply_streams_and_ctrl_c_gives_the_terminal_back(terminal, tmp_path):
    (tmp_path / "plan.json").write_text(plan(work("slow")).to_json())
    terminal.run(80, "--plan plan.json --no-reflect")
    terminal.showing(r"slow .* hold\(")
    assert terminal.tmux("display", "-p", "#{cursor_flag}") == "0\n"
    terminal.tmux("send-keys", "C-c")
    terminal.showing("To carry on: planact resume")
    assert terminal.tmux("display", "-p", "#{cursor_flag}") == "1\n"
