"""The first release's recordings replay with no flag, and stay as they are.

The files in `first_release/` were made by the first release, with scripted replies, and are never regenerated.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path


def contents(folder):
    files = [path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts]
    return {path: path.read_bytes() for path in files}


def test_every_recording_replays_as_it_stands(tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "first_release", tmp_path / "first_release")
    before = contents(folder)
    command = [sys.executable, "-m", "planact", "test", ".", "--json"]
    finished = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    assert [run["outcome"] for run in json.loads(finished.stdout)["runs"]] == ["pass"] * 7
    assert contents(folder) == before
