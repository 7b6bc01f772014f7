import json
import sqlite3
from contextlib import closing

import pytest

from planact.scenario.run.pass_rates import wilson
from support.endpoint import Endpoint, completion, failure

SUMS = """
goal: Double ${case.n}.
cases: sums.csv
repeat: 2
threshold: 0.75
roles: [writer, {name: clerk, description: Doubles.}]
budget: {model_calls: 9}
expect:
  output: ${case.double}
  plan: {depends: {b: a}}
"""


def doubling(request):
    """Always says 4, except that a planned task gives up on twice 3 until a repair tells it how."""
    if "plan" in request.tools and not request.results:
        first, second = ({"id": name, "role": "clerk", "instruction": "Double."} for name in "ab")
        return completion(calls=[("plan", {"tasks": [first, second | {"after": ["a"]}], "answer": "${b}"})])
    if "diagnosis" in request.text:
        return json.dumps({"action": "retry", "lesson": "Add three to three."})
    if "plan" not in request.tools and "Double 3." in request.text and "Double.\n" in f"{request.text}\n":
        return "6" if "Add three" in request.text else "FAILED: too hard"
    return "4"


@pytest.fixture
def evaluate(planact, write):
    write("sums.csv", "n,double\n2,4\n3,6\n2,4\n5,10\n")
    write("s.yaml", SUMS)

    def evaluate(*flags, answer=doubling):
        with Endpoint(answer) as endpoint:
            return planact("test", "s.yaml", "--model", "mock", "--base-url", endpoint.url, *flags)

    return evaluate


def test_live_runs_give_a_pass_rate_that_a_threshold_judges(evaluate):
    done = evaluate("--live", "--json")
    [rate] = json.loads(done.stdout)["rates"]
    assert (done.exit_code, rate["passed"], rate["runs"], rate["usd"]) == (0, 6, 8, None)
    assert rate["interval"] == pytest.approx([0.3006, 0.9544], abs=1e-3)  # of four cases, not eight runs
    assert rate["tokens"] > 0
    stricter = evaluate("--live", "--repeat", 1, "--threshold", 0.8)
    assert stricter.exit_code == 1 and "3/4" in stricter.stdout and "below 80%" in stricter.stdout


def test_one_flag_compares_an_agent_a_plan_and_reflection(evaluate):
    done = evaluate("--live", "--compare", "--repeat", 1, "--json")
    rates = json.loads(done.stdout)["rates"]
    assert [(r["arm"], r["passed"]) for r in rates] == [
        ("single agent", 2),
        ("plan only", 2),
        ("plan and reflection", 3),
    ]
    assert rates[0]["tokens"] < rates[1]["tokens"] < rates[2]["tokens"]
    assert done.exit_code == 0


def test_one_arm_of_a_comparison_can_be_chosen(evaluate):
    done = evaluate("--live", "--compare", "--repeat", 1, "-k", "[2] (single", "--json")
    assert [run["name"] for run in json.loads(done.stdout)["runs"]] == ["s.yaml[2] (single agent)"]


def test_an_outage_is_neither_a_pass_nor_a_rate(evaluate):
    done = evaluate("--live", "--threshold", 0, "--limit", 1, "--json", answer=lambda _: failure(401, "bad key"))
    assert done.exit_code == 2 and json.loads(done.stdout)["rates"] == []


def test_each_case_has_its_own_recording_and_a_replay_gives_no_rate(planact, evaluate, tmp_path):
    assert evaluate("--record", "--limit", 2).exit_code == 0
    assert sorted(path.name for path in tmp_path.glob("*.json")) == ["s.1.recording.json", "s.2.recording.json"]
    done = planact("test", "s.yaml", "--limit", 2)
    assert done.exit_code == 0 and "%" not in done.stdout


@pytest.mark.parametrize(("share", "count", "interval"), [(0, 10, (0, 0.2775)), (81 / 263, 263, (0.2553, 0.3662))])
def test_the_interval_is_wilsons(share, count, interval):
    assert wilson(share, count) == pytest.approx(interval, abs=1e-4)


@pytest.mark.parametrize("name", ["chinook", "chinook-prose", "multihop", "multihop-lookups"])
def test_the_shipped_evaluations_accept_the_gold_answer_and_no_other(planact, project, public_data, name):
    with (public_data / name.partition("-")[0] / "questions.jsonl").open(encoding="utf-8") as cases:
        case = json.loads(cases.readline())
    if name.startswith("chinook"):
        with closing(sqlite3.connect(f"file:{public_data}/chinook/chinook.sqlite?mode=ro", uri=True)) as database:
            gold = {"rows": database.execute(case["query"]).fetchall()}
    else:
        gold = {"answer": case["answer"].upper() + "."}

    with Endpoint(json.dumps(gold)) as endpoint:
        flags = ["--live", "--limit", 3, "-k", "[1]", "-k", "[3]", "--json", "-m", "mock", "--base-url", endpoint.url]
        done = planact("test", project / f"benchmarks/evals/{name}.yaml", *flags)
    assert [run["outcome"] for run in json.loads(done.stdout)["runs"]] == ["pass", "fail"]


def test_a_comparison_needs_something_that_every_arm_can_achieve(evaluate, write):
    write("s.yaml", SUMS.replace("output: ${case.double}", "called: {tool: write_artifact, task: a}"))
    done = evaluate("--live", "--compare", "--limit", 1)
    assert done.exit_code == 2 and "--compare needs" in done.stdout


def test_a_role_can_leave_the_temperature_to_the_model(evaluate, write):
    write("s.yaml", SUMS.replace("Doubles.}", "Doubles., temperature: null}"))
    sent = []

    def answer(request):
        if (reply := doubling(request)) == "4":
            sent.append("temperature" in request.body)
        return reply

    assert evaluate("--live", "--limit", 1, "--repeat", 1, answer=answer).exit_code == 0
    assert sent == [False, False]
