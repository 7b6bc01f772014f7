"""Every ```python block in the docs is a whole program that runs offline. Fragments are fenced as ```py."""

import ast
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import planact
from support.endpoint import Endpoint, completion

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    return [
        pytest.param(code, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, code in enumerate(re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.S | re.M))
    ]


def python(folder, *arguments):
    finished = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


@pytest.mark.parametrize("code", blocks("python"))
def test_an_example_runs(code, tmp_path):
    (tmp_path / "example.py").write_text(code, "utf-8")
    python(tmp_path, "example.py")


def test_the_readmes_program_runs_against_an_endpoint(tmp_path, monkeypatch):
    replies = [
        json.dumps({"tasks": [{"id": "a", "role": "assistant", "instruction": "Check, then remind."}]}),
        completion(calls=[("weather", {"city": "Tianjin"})]),
        completion(calls=[("remind", {"text": "Umbrella!"})]),
        "Done.",
        json.dumps({"verdict": "accept", "answer": "The reminder is set."}),
    ]
    with Endpoint(replies) as endpoint:
        monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
        (code,) = blocks("py")[0].values
        assert python(tmp_path, "-c", code) == "succeeded The reminder is set.\n"
    assert "remind" in python(tmp_path, "-m", "planact", "show", "last")


@pytest.mark.parametrize("code", blocks("py"))
def test_a_fragment_compiles_and_imports_only_names_that_exist(code):
    compile(code, "fragment", "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    for statement in re.findall(r"^from planact\S* import [\w, ]+", code, re.M):
        exec(statement, {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    prose = re.sub(r"^```.*?^```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.S | re.M)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("name", planact.__all__)
def test_every_public_name_exists_and_is_documented(name):
    assert getattr(planact, name)
    assert re.search(rf"`{name}\b", (ROOT / "docs" / "api.md").read_text("utf-8"))
