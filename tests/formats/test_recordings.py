"""Each release's scenarios replay from their recordings, whatever planact's own prompts have become.

The files in these folders were made by the releases, with scripted replies, and are never regenerated.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
SCENARIOS = {"1": 1, "first_release": 7, "second_release": 20}


def contents(folder):
    files = [path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts]
    return {path: path.read_bytes() for path in files}


def outcomes(folder, *flags):
    command = [sys.executable, "-m", "planact", "test", ".", "--json", *flags]
    finished = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert finished.stdout, finished.stderr
    return [run["why"] or run["outcome"] for run in json.loads(finished.stdout)["runs"]]


@pytest.mark.parametrize("name", SCENARIOS)
def test_every_recording_replays_as_it_stands(tmp_path, name):
    folder = shutil.copytree(HERE / name, tmp_path / name)
    before = contents(folder)
    assert outcomes(folder) == ["pass"] * SCENARIOS[name]
    assert contents(folder) == before


@pytest.mark.parametrize("name", ["first_release", "second_release"])
def test_every_recording_can_be_written_again_with_todays_prompts(tmp_path, name):
    folder = shutil.copytree(HERE / name, tmp_path / name)
    assert outcomes(folder, "--accept-prompts") == ["pass"] * SCENARIOS[name]
    assert outcomes(folder) == ["pass"] * SCENARIOS[name]
