import json
import re
import sqlite3
import subprocess
import sys
from importlib.metadata import entry_points
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support.endpoint import Endpoint

HELLO = """
goal: Greet.
reflect: false
roles: writer
plan: [{id: a, role: writer, instruction: Greet.}]
replies: {a: Hello.}
expect: {output: Hello.}
"""
WRONG = HELLO.replace("{a: Hello.}", '{a: "<b>\\e[31m"}')


def test_the_shipped_scenarios_pass_in_shuffled_orders(planact, project):
    done = planact("test", project / "scenarios", "--shuffle", 3)
    assert done.exit_code == 0, done.stdout
    assert all(path.name in done.stdout for path in project.glob("scenarios/*.yaml"))


def test_the_demo_says_that_it_is_scripted_and_its_figures_come_from_its_queries(planact, project):
    done = planact("run", project / "scenarios/demo.yaml", "--db", "runs.db")
    assert done.exit_code == 0 and "scripted" in done.stderr

    database = sqlite3.connect("runs.db")
    results = " ".join(data for (data,) in database.execute("SELECT data FROM steps WHERE kind = 'tool'"))
    database.close()
    figures = {float(text.replace(",", "")) for text in re.findall(r"\b\d[\d,.]*\d", done.stdout)}
    assert len(figures) > 10 and figures <= set(map(float, re.findall(r"\d+(?:\.\d+)?", results)))


def test_the_manuals_example_passes(check, project):
    manual = (project / "docs/scenarios.md").read_text(encoding="utf-8")
    assert check(manual.split("```yaml\n")[1].partition("```")[0]).exit_code == 0


def test_with_a_model_set_a_file_runs_live_but_is_still_tested_offline(planact, write, monkeypatch):
    write("s.yaml", HELLO)
    with Endpoint("Good day.") as endpoint:
        monkeypatch.setenv("PLANACT_MODEL", "mock")
        monkeypatch.setenv("PLANACT_BASE_URL", endpoint.url)
        assert planact("test", "s.yaml").exit_code == 0 and not endpoint.requests
        done = planact("run", "s.yaml", "--input", "name=Ada")
    assert (done.exit_code, done.stdout) == (0, "Good day.\n") and "scripted" not in done.stderr
    assert "Ada" in endpoint.requests[0].text


def test_a_run_of_a_file_is_stored_and_can_be_resumed(planact, project):
    assert planact("run", project / "scenarios/demo.yaml", "--budget-model-calls", 0).exit_code == 3
    done = planact("resume", "last", "--budget-model-calls", 50)
    assert done.exit_code == 0 and "West" in done.stdout


def test_a_run_of_a_file_goes_through_its_crash_and_decisions(planact, project):
    done = planact("run", project / "scenarios/crash.yaml")
    assert (done.exit_code, done.stdout) == (0, "Paid. The receipt is R-501.\n")


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["run", "scenarios/absent.yaml"], "Cannot read scenarios/absent.yaml"),
        (["test"], "There is no file or folder scenarios"),
        (["test", "empty"], "No scenario was found"),
        (["test", "s.yaml", "-k", "other"], "No scenario was found"),
        (["test", "s.yaml", "--compare"], "add --live"),
        (["test", "s.yaml", "--model", "x"], "only with --live"),
        (["test", "s.yaml", "--live", "--record"], "Choose one of --live and --record"),
        (["test", "s.yaml", "--live"], "No model is set"),
    ],
)
def test_wrong_usage_exits_with_2(planact, write, arguments, said):
    write("s.yaml", HELLO)
    write("empty/compose.yaml", "services: {}")
    done = planact(*arguments)
    assert done.exit_code == 2 and said in done.output


def test_ci_gets_junit_and_a_report_of_each_failure(planact, write):
    write("scenarios/good.yaml", HELLO)
    write("scenarios/deep/wrong.yml", WRONG)
    write("scenarios/typo.yaml", HELLO.replace("goal", "gaol"))
    done = planact("test", "--junit", "out/junit.xml", "--report-dir", "out")
    assert done.exit_code == 2 and "1 passed, 1 failed, 1 not tested" in done.stdout and "\x1b" not in done.stdout
    cases = {case.get("classname"): case for case in ElementTree.parse("out/junit.xml").iter("testcase")}
    assert {name: [child.tag for child in case] for name, case in cases.items()} == {
        "good": [],
        "wrong": ["failure"],
        "typo": ["error"],
    }
    [page] = Path("out").glob("*.html")
    assert page.name in done.stdout and "Greet." in page.read_text(encoding="utf-8")
    assert planact("test", "-k", "GOOD").exit_code == 0
    assert planact("test", "-k", "wrong").exit_code == 1


def run_pytest(folder):
    (folder / "pytest.ini").touch()  # or pytest would take a parent folder's settings
    [plugin] = entry_points(group="pytest11", name="planact")
    script = f"import json, sys, pytest; pytest.main(['-q', '-p', '{plugin.value}']); print(json.dumps([*sys.modules]))"
    environment = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PATH": ""}
    done = subprocess.run([sys.executable, "-c", script], cwd=folder, env=environment, capture_output=True, text=True)
    *report, modules = done.stdout.splitlines()
    return "\n".join(report), json.loads(modules)


def test_pytest_collects_the_same_files(write, tmp_path):
    write("good.yaml", HELLO)
    write("wrong.yaml", WRONG)
    report, _ = run_pytest(tmp_path)
    assert "1 failed, 1 passed" in report and "wrong.yaml:6: expect.output" in report


def test_pytest_claims_and_loads_nothing_in_a_project_without_scenarios(write, tmp_path):
    write("playbook.yaml", "roles: [web]\ntasks:\n  - expect: {goal: x}")
    write("match.json", '{"goal": 1}')
    report, modules = run_pytest(tmp_path)
    assert "no tests ran" in report
    assert not {"pydantic", "ruamel.yaml", "planact.api"} & set(modules)
