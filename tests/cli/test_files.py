"""Files from the command line, and through a capture into a scenario."""

import json
import shutil
from pathlib import Path

import pytest

from support.command import planact
from support.files import png

TEAM = '''
from planact import File, Orchestrator, Role, tool
from planact.testing import ScriptedModel, call

@tool(harmless=True)
def flip(image: File) -> dict:
    """Flip an image. Args: image: Which."""
    return {"flipped": File(image.data + b"!", "../flipped.png")}

model = ScriptedModel({"a": [call("flip", image="shot.png"), call("flip", image="flipped.png"), "Done."]})
team = Orchestrator(model, [Role("artist", "Flips.", tools=[flip])])
'''


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("artists.py").write_text(TEAM)
    Path("shot.png").write_bytes(png())
    Path("plan.json").write_text(json.dumps({"tasks": [{"id": "a", "role": "artist", "instruction": "Flip it."}]}))
    return planact("run", "Go.", "-r", "artists.py:team", "--plan", "plan.json", "--no-reflect", "--file", "shot.png")


def test_a_runs_files_are_listed_and_saved(run):
    assert "To save its files (flipped-1.png, flipped.png): planact files" in run.stderr
    assert planact("files", "last").stdout.splitlines()[1] == f"flipped.png\timage/png\t{len(png()) + 2}"
    planact("files", "last", "-o", "out")
    planact("files", "last", "shot.png", "-o", "out")
    saved = {path.name: path.read_bytes().removeprefix(png()) for path in Path("out").iterdir()}
    assert saved == {"shot.png": b"", "flipped-1.png": b"!", "flipped.png": b"!!"}
    assert "did you mean 'shot.png'" in planact("files", "last", "shop.png", code=2).stderr
    assert "No such file" in planact("run", "Go.", "-r", "artists.py:team", "--file", "gone.png", code=2).stderr


def test_a_captured_run_replays_with_its_files_and_says_when_one_is_missing(run):
    assert "It replays, and passes." in planact("capture", "last", "cases/flip.yaml").stderr
    Path("shot.png").unlink()
    shutil.rmtree(".planact")
    planact("test", "cases/flip.yaml")
    next(Path("cases/flip.files").glob("*/flipped.png")).write_bytes(b"changed")
    assert "flipped.png is missing or has changed" in planact("test", "cases/flip.yaml", code=1).output


def test_a_scenario_gives_files_to_its_run_and_its_stubs(run):
    Path("by-hand.yaml").write_text(
        "goal: Go.\norchestrator: artists.py:team\nfiles: shot.png\nreflect: false\n"
        "plan:\n  - {id: a, tool: flip, arguments: {image: shot.png}}\n"
        "tools:\n  flip:\n    stubs: [{returns: {$file: plan.json}}]\n"
        "expect:\n  status: succeeded\n  output: {path: media_type, equals: application/json}\n"
    )
    planact("test", "by-hand.yaml")
