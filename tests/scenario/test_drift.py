"""A replay fails for a change in the user's words, and never for one in planact's."""

import shutil
from pathlib import Path

import pytest

from planact.roles.agent import prepared_role
from planact.roles.builtin.data import analyst


@pytest.fixture(params=["first release", "accepted"])
def folder(request, planact, project):
    shutil.copytree(project / "tests/formats/first_release", "old")
    if request.param == "accepted":
        assert planact("test", "old", "--accept-prompts").exit_code == 0
        assert '"words"' in Path("old/plan.recording.json").read_text()
    return Path(shutil.move("old", "kept"))  # a new path, so that its code is imported afresh


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_planacts_own_wording_is_no_drift(planact, folder, monkeypatch):
    monkeypatch.setattr(prepared_role, "_CONDUCT", "Work well.\n\nBe brief.")
    monkeypatch.setattr(analyst, "_INSTRUCTIONS", "Use SQL.")
    done = planact("test", folder)
    assert done.exit_code == 0, done.stdout


def test_each_change_in_the_users_words_is_shown_once(planact, folder):
    edit(folder / "shop.py", "Keep every receipt.", "")
    edit(folder / "shop.py", "What an item costs.", "What an item costs. In cents.")
    edit(folder / "shop.py", "cents: The amount.", "cents: The sum.")
    edit(folder / "shop.py", "Looks after guests.", "Greets guests.")
    edit(folder / "plan.yaml", "goal: Buy tea.", "goal: Buy green tea.")
    edit(folder / "specialists.yaml", "sales.csv}", "sales.csv, instructions: Use euros.}")
    done = planact("test", folder)
    assert done.exit_code == 1 and "the instructions of clerk: the same change as in kept/" in done.stdout
    changed = [line.strip() for line in done.stdout.splitlines() if line.strip().startswith(("- ", "+ "))]
    assert sorted(changed) == [
        "+ Buy green tea.",
        "+ Greets guests.",
        "+ Use euros.",
        "+ What an item costs. In cents.",
        "+ cents: integer The sum.",
        "- Buy tea.",
        "- Keep every receipt.",
        "- Looks after guests.",
        "- What an item costs.",
        "- cents: integer The amount.",
    ]


def test_a_changed_result_of_the_users_tool_is_drift(planact, folder):
    edit(folder / "plan.yaml", "expect:", "tools: {price: {stubs: {returns: 13}}}\nexpect:")
    assert "the result of price changed in task cost" in planact("test", folder / "plan.yaml").stdout


def test_a_replay_that_fails_is_not_accepted(planact, folder):
    before = (folder / "plan.recording.json").read_text()
    edit(folder / "shop.py", "cents: int,", "amount: int,")
    assert planact("test", folder / "plan.yaml", "--accept-prompts").exit_code == 1
    assert (folder / "plan.recording.json").read_text() == before
