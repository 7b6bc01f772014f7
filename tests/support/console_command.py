"""`planact ui` in a process of its own."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def planact_ui(folder, *flags, token=""):
    """Gives the address that it prints."""
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1]), "PLANACT_TOKEN": token}
    command = [sys.executable, "-m", "planact", "ui", "--no-open", "--port", "0", *flags]
    with subprocess.Popen(command, cwd=folder, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            line = process.stderr.readline()
            assert line.startswith("The console is at "), line
            yield line.split()[-1]
        finally:
            process.kill()
