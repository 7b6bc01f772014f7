"""The first release's recordings replay with no flag, and stay as they are.

The files in `first_release/` and `1/` were made by the first release, with scripted replies, and are never regenerated.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


def contents(folder):
    files = [path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts]
    return {path: path.read_bytes() for path in files}


@pytest.mark.parametrize(("name", "scenarios"), [("first_release", 7), ("1", 1)])
def test_every_recording_replays_as_it_stands(tmp_path, name, scenarios):
    folder = shutil.copytree(Path(__file__).parent / name, tmp_path / name)
    before = contents(folder)
    command = [sys.executable, "-m", "planact", "test", ".", "--json"]
    finished = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    assert [run["outcome"] for run in json.loads(finished.stdout)["runs"]] == ["pass"] * scenarios
    assert contents(folder) == before
