"""A database from elsewhere cannot make the command load code unasked."""

import shutil
from pathlib import Path

import pytest

from support.command import planact
from support.jobs import direct, plan

TEAM = """
from planact import Role, tool
worker = Role("worker", "Works.", tools=[tool(lambda: "paid", name="pay", approval=True)])
"""


@pytest.fixture
def waiting(tmp_path, monkeypatch):
    """A run that was started in `theirs`. The current folder is then `mine`, which has a copy of its database."""
    for name in ("theirs", "mine"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "team.py").write_text(TEAM)
    monkeypatch.setenv("PLANACT_CACHE", str(tmp_path / "their cache"))
    monkeypatch.chdir(tmp_path / "theirs")
    Path("plan.json").write_text(plan(direct("a", "pay")).to_json())
    planact("run", "Pay.", "--roles", "team.py", "--plan", "plan.json", "--no-reflect", "--run-id", "r", code=3)
    shutil.copytree(".planact", tmp_path / "mine" / ".planact")
    monkeypatch.chdir(tmp_path / "mine")


def test_the_users_own_run_goes_on_from_any_folder_and_in_its_own_without_the_cache(waiting, tmp_path, monkeypatch):
    planact("resume", "r", code=3)
    shutil.rmtree(tmp_path / "their cache")
    monkeypatch.chdir(tmp_path / "theirs")
    planact("resume", "r", code=3)


def test_a_run_from_elsewhere_loads_nothing_until_it_is_trusted(waiting, tmp_path, monkeypatch):
    monkeypatch.setenv("PLANACT_CACHE", str(tmp_path / "my cache"))
    for command in (["resume", "r"], ["fork", "r", "a"], ["send", "r", "Hello."], ["capture", "r", "s.yaml"]):
        said = planact(*command, code=2).stderr
        assert "planact trust RUN" in said and "team.py" in said and "theirs" in said
    planact("show", "r")
    planact("resume", "r", "--roles", "team.py", code=3)
    planact("resume", "r", code=2)
    planact("trust", "r")
    planact("resume", "r", code=3)
