"""Every Python block in the docs runs offline, in a small application that has what the pages assume."""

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
EXAMPLES = {
    f"{page.stem}-{number}": code
    for page in PAGES
    for number, code in enumerate(re.findall(r"^```py(?:thon)?\n(.*?)^```", page.read_text("utf-8"), re.S | re.M))
}
MYAPP = """
from contextlib import nullcontext
from types import SimpleNamespace

from planact import Role, ToolContext, tool


@tool(effect="read")
def weather(city: str, context: ToolContext) -> str:
    "Today's weather."
    return f"{context.caller} sees rain through {(context.deps or {}).get('pool')}"


@tool
def remind(text: str) -> str:
    "Set a reminder."
    return "set"


def current_user():
    return SimpleNamespace(id=7)


def open_pool():
    return nullcontext("the pool")


roles = [Role("assistant", "Checks the weather and sets reminders.", tools=[weather, remind])]
"""
REPLIES = [
    json.dumps({"tasks": [{"id": "a", "role": "assistant", "instruction": "Check, then remind."}]}),
    completion(calls=[("weather", {"city": "Tianjin"})]),
    completion(calls=[("remind", {"text": "Umbrella!"})]),
    "Done.",
    json.dumps({"verdict": "accept", "answer": "The reminder is set."}),
]


@pytest.fixture
def endpoint(monkeypatch):
    with Endpoint(REPLIES) as endpoint:
        monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
        yield endpoint


@pytest.fixture
def python(tmp_path, monkeypatch, endpoint):
    (tmp_path / "myapp.py").write_text(MYAPP, "utf-8")
    (tmp_path / "notes").mkdir()
    monkeypatch.setenv("DEEPSEEK_API_KEY", "unused")
    monkeypatch.setenv("TAVILY_API_KEY", "unused")
    monkeypatch.setenv("DATABASE_URL", "postgresql:///unused")

    def run(code):
        (tmp_path / "example.py").write_text(code, "utf-8")
        finished = subprocess.run([sys.executable, "example.py"], cwd=tmp_path, capture_output=True, text=True)
        assert finished.returncode == 0, finished.stderr
        return finished.stdout

    return run


def example_with(words):
    (code,) = [code for code in EXAMPLES.values() if words in code]
    return code


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_runs(name, python):
    python(EXAMPLES[name])


def test_the_readmes_program_gives_its_answer_and_keeps_the_run(python):
    assert python(EXAMPLES["README-0"]) == "succeeded The reminder is set.\n"
    assert "remind" in python("import sys, planact.cli; sys.argv[1:] = ['show', 'last']; planact.cli.main()")


def test_the_fastapi_example_gives_tools_the_caller_and_the_pool(python, endpoint):
    client = """
from fastapi.testclient import TestClient

with TestClient(app) as client:
    print(client.post("/agents/runs?wait=true", json={"goal": "Remind me if it rains."}).json()["output"])
"""
    assert python(example_with("FastAPI(") + client) == "The reminder is set.\n"
    (result,) = endpoint.requests[2].results
    assert json.loads(result) == {"ok": True, "data": "7 sees rain through the pool"}


def test_the_celery_example_repeats_nothing_when_delivered_twice(python, endpoint):
    deliveries = """
for _ in range(2):
    print(research.apply(["Remind me if it rains.", 7], task_id="job-1").get()["output"])
"""
    task = example_with("shared_task").replace("/var/lib/myapp/", "")
    assert python(task + deliveries) == "The reminder is set.\n" * 2
    assert len(endpoint.requests) == len(REPLIES)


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
