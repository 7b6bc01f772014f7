import logging
import sys
import textwrap
from functools import partial
from pathlib import Path

import pytest

from support import command


@pytest.fixture
def planact(tmp_path, monkeypatch):
    """The command, in an empty folder and in this process, whose logging and import path are put back afterwards."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(logging.getLogger("planact"), "handlers", [])
    levels = {name: logging.getLogger(name).level for name in ("planact.models", "planact.roles", "planact.tools")}
    yield partial(command.planact, code=None)
    for name, level in levels.items():
        logging.getLogger(name).setLevel(level)


@pytest.fixture
def write(tmp_path):
    def write(name, *parts):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(textwrap.dedent(part).lstrip("\n") for part in parts), encoding="utf-8")
        return path

    return write


@pytest.fixture
def check(planact, write):
    """Tests the scenario that the parts make up."""
    return lambda *parts: planact("test", write("s.yaml", *parts).name)


@pytest.fixture
def project():
    return Path(__file__).parents[2]
