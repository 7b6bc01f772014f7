"""The first release's scenarios replay from their recordings, whatever planact's own prompts have become.

The files in `first_release/` were made by the first release, with scripted replies, and are never regenerated.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path


def test_every_recording_replays_once_the_prompts_are_accepted(tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "first_release", tmp_path / "first_release")
    command = [sys.executable, "-m", "planact", "test", ".", "--accept-prompts", "--json"]
    finished = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    assert [run["outcome"] for run in json.loads(finished.stdout)["runs"]] == ["pass"] * 7
