"""Every Python, shell and YAML block in the manual runs offline. support/manual.py says how."""

import json
import re
import shlex
import shutil
import subprocess
import sys

import jsonschema
import pytest
from ruamel.yaml import YAML

import planact
from support import command
from support.endpoint import Endpoint, completion
from support.manual import MYAPP, PAGES, ROOT, SHELL, example_with, examples_of, scripted_reply


@pytest.fixture
def endpoint(monkeypatch):
    with Endpoint(scripted_reply) as endpoint:
        monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
        yield endpoint


@pytest.fixture
def python(tmp_path, monkeypatch, endpoint):
    for name in ("samples", "scenarios"):
        shutil.copytree(ROOT / name, tmp_path / name)
    (tmp_path / "myapp.py").write_text(MYAPP, "utf-8")
    (tmp_path / "notes").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PLANACT_MODEL", "mock")
    monkeypatch.setenv("PYTHON", sys.executable)
    monkeypatch.setenv("DEEPSEEK_API_KEY", "unused")
    monkeypatch.setenv("TAVILY_API_KEY", "unused")
    monkeypatch.setenv("DATABASE_URL", "postgresql:///unused")

    def run(code, name="example.py"):
        (tmp_path / name).write_text(code, "utf-8")
        return output_of([sys.executable, name], code)

    return run


def output_of(arguments, code):
    finished = subprocess.run(arguments, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert finished.returncode == 0, f"{code}\n{finished.stdout}{finished.stderr}"
    return finished.stdout


def check_scenario(path):
    """A whole scenario passes, and a part of one fits the schema."""
    scenario = YAML(typ="safe").load(path)
    schema = json.loads((ROOT / "orchestrator/scenario/schema.json").read_text("utf-8"))
    jsonschema.validate({"goal": "Any.", "expect": {"status": "succeeded"}} | scenario, schema)
    if {"goal", "replies", "expect"} <= scenario.keys():
        output_of([sys.executable, "-m", "planact", "test", path], path.read_text("utf-8"))


def check_flags(code):
    for line in re.findall(r"^(?:\w+=\S+ )*planact ([^|>&\n]*)", code.replace("\\\n", ""), re.M):
        command.planact(*shlex.split(line, comments=True), "--help")


@pytest.mark.parametrize("page", [page for page in PAGES if examples_of(page)], ids=lambda page: page.stem)
def test_the_examples_of_a_page_run_and_print_what_it_says(page, python, tmp_path):
    for example in examples_of(page):
        if example.language == "yaml":
            (path := tmp_path / (example.file_name or "example.yaml")).write_text(example.code, "utf-8")
            check_scenario(path)
        elif example.language == "sh" and not example.runs:
            check_flags(example.code)
        else:
            if example.language == "sh":
                printed = output_of(["bash", "-c", SHELL + example.code], example.code)
            else:
                printed = python(example.code, example.file_name or "example.py")
            assert example.accepts(printed), f"{example.code}\nprinted:\n{printed}"


def test_the_readmes_program_gives_its_answer_and_keeps_the_run(python):
    assert python(example_with("now, or tomorrow in another process")) == "succeeded The reminder is set.\n"
    assert "remind" in python("import sys, planact.cli; sys.argv[1:] = ['show', 'last']; planact.cli.main()")


def test_the_fastapi_example_gives_tools_the_caller_and_the_pool(python, endpoint):
    client = """
from fastapi.testclient import TestClient

with TestClient(app) as client:
    print(client.post("/agents/runs?wait=true", json={"goal": "Remind me if it rains."}).json()["output"])
"""
    assert python(example_with("FastAPI(lifespan") + client) == "The reminder is set.\n"
    (result,) = next(request.results for request in endpoint.requests if request.results)
    assert json.loads(result) == {"ok": True, "data": "7 sees rain through the pool"}


SUPPORT_CLIENT = """
import base64
from fastapi.testclient import TestClient
from backend import app

def as_(user, path, body=None):
    reply = client.request("POST" if body else "GET", f"/support{path}", json=body, headers={"X-User": user})
    return reply.json() if reply.is_success else reply.status_code

with TestClient(app) as client:
"""
BEFORE_THE_RESTART = """
    note = {"name": "damage.txt", "data": base64.b64encode(b"The lid is cracked.").decode()}
    run = as_("ann", "/runs?wait=true", {"goal": "Refund 5000 cents.", "files": [note]})
    as_("bob", "/runs?wait=true", {"goal": "Refund 100 cents."})
    path, approval = f"/runs/{run['run_id']}", {"request_id": run["pending"][0]["id"], "choice": "approve"}
    assert as_("ann", f"{path}/decisions", approval) == as_("ann", f"{path}/report") == 403
    assert as_("bob", path) == 404
    assert as_("ann", f"{path}/messages?wait=true", {"text": "Actually, only 2000 cents."})["status"] == "waiting"
    assert as_("dana", f"{path}/decisions", approval) == 409
"""
AFTER_THE_RESTART = """
    requests = {request["caller"]: request for request in as_("dana", "/requests")["requests"]}
    assert as_("ann", "/requests")["requests"] == [] and requests.keys() == {"ann", "bob"}
    path = f"/runs/{requests['ann']['run_id']}"
    as_("dana", f"{path}/decisions?wait=true", {"request_id": requests["ann"]["id"], "choice": "approve"})
    print(as_("ann", path)["output"], [file["$file"] for file in as_("ann", f"{path}/files")])
"""


def test_the_support_backend_pays_one_refund_after_a_change_of_mind_and_a_restart(python, tmp_path, monkeypatch):
    def clerk(request):
        if any("refunded" in result for result in request.results):
            return "It is on its way."
        if not request.results:
            return completion(calls=[("my_orders", {})])
        order, cents = json.loads(request.results[0])["data"][0]["order"], re.findall(r"(\d+) cents", request.text)[-1]
        return completion(calls=[("refund", {"order": order, "cents": int(cents)})])

    backend = example_with('prefix="/support"')
    assert len(backend.splitlines()) < 80
    (tmp_path / "backend.py").write_text(backend, "utf-8")
    with Endpoint(clerk) as endpoint:
        monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
        python(SUPPORT_CLIENT + BEFORE_THE_RESTART)
        assert python(SUPPORT_CLIENT + AFTER_THE_RESTART) == "It is on its way. ['damage.txt']\n"
    assert (tmp_path / "refunds.txt").read_text() == "ann 1 2000\n"
    assert all(("5000 cents" in each.text) == ("The lid is cracked." in each.text) for each in endpoint.requests)


def test_the_celery_example_repeats_nothing_when_delivered_twice(python, endpoint):
    deliveries = """
for _ in range(2):
    print(research.apply(["Remind me if it rains.", 7], task_id="job-1").get()["output"])
"""
    task = example_with("shared_task").replace("/var/lib/myapp/", "")
    assert python(task + deliveries) == "The reminder is set.\n" * 2
    assert [len(request.results) for request in endpoint.requests if "tools" in request.body] == [0, 1, 2]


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
