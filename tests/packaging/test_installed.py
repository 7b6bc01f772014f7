"""planact as a user gets it: installed outside the checkout, beside files named like its own folders."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
LAYERS = {"orchestrator": "planact"} | {name: f"planact/{name}" for name in ("reflection", "planner", "roles", "core")}
PIP = [sys.executable, "-m", "pip", "--quiet"]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index"]

JOB = """
import planact, planner, roles
from planact.testing import ScriptedModel, accept, call

model = ScriptedModel({"plan": planner.PLAN, "a": [call("double", n=21), "42"], "review": accept("It is 42.")})
print(planact.__file__, planact.Orchestrator(model, [roles.worker], db="runs.db").run_sync("Double 21.").output)
"""


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")
    for layer in LAYERS:
        shutil.copytree(ROOT / layer, folder / layer, ignore=shutil.ignore_patterns("__pycache__", ".*"))
    for name in ("pyproject.toml", "setup.py", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([*PIP, "wheel", *OFFLINE, "--wheel-dir", folder, repository], check=True)
    return next(folder.glob("*.whl"))


@pytest.fixture
def git_url(repository):
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for command in (["init", "-q"], ["add", *LAYERS, "*.*", "LICENSE"], ["commit", "-qm", "Test"]):
        subprocess.run([*git, *command], cwd=repository, check=True)
    return f"git+{repository.as_uri()}"


def test_the_wheel_holds_every_source_file_in_one_package(repository, wheel):
    expected = {
        f"{package}/{path.relative_to(repository / layer).as_posix()}"
        for layer, package in LAYERS.items()
        for path in (repository / layer).rglob("*")
        if path.is_file()
    }
    assert {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info" not in name} == expected


@pytest.mark.parametrize("source", ["wheel", "git_url"])
def test_it_runs_a_job_beside_the_users_own_roles_and_planner_and_exits(source, request, tmp_path):
    site = tmp_path / "site"
    subprocess.run(
        [*PIP, "install", *OFFLINE, "--no-compile", "--target", site, request.getfixturevalue(source)], check=True
    )
    (tmp_path / "roles.py").write_text(
        "from planact import Role\ndef double(n: int): return n * 2\nworker = Role('worker', 'Works.', tools=[double])"
    )
    (tmp_path / "planner.py").write_text("PLAN = {'tasks': [{'id': 'a', 'role': 'worker', 'instruction': 'Go.'}]}")
    (tmp_path / "job.py").write_text(JOB)
    environment = os.environ | {"PYTHONPATH": str(site)}
    printed = subprocess.check_output([sys.executable, "job.py"], cwd=tmp_path, env=environment, text=True, timeout=60)
    assert printed == f"{site / 'planact' / '__init__.py'} It is 42.\n"


def test_importing_planact_and_asking_for_help_load_nothing_heavy():
    program = "import sys, planact, planact.cli.app; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert not loaded & {
        "openai",
        "networkx",
        "aiosqlite",
        "jsonschema",
        "jinja2",
        "genai_prices",
        "fastapi",
        "aiohttp",
    }
