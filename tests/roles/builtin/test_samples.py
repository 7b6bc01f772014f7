import json
import subprocess
import sys
from pathlib import Path

from support.endpoint import Endpoint, completion

SAMPLES = Path(__file__).parents[3] / "samples"
GOAL = "Which region fell most last quarter, and what do the meeting notes say about why?"
CHANGE = (
    "SELECT region, round(sum(iif(date >= '2026-07', revenue, -revenue)), 2) AS change "
    "FROM sales GROUP BY region ORDER BY change LIMIT 1"
)
PLAN = {
    "tasks": [
        {"id": "fall", "role": "analyst", "instruction": "Find the region that fell most."},
        {"id": "why", "role": "researcher", "instruction": "Find out why it fell.", "after": ["fall"]},
    ]
}


def scripted(request):
    """Every fact in these replies is copied from what the tools returned."""
    found = json.loads(request.results[0])["data"] if request.results else None
    if "plan" in request.tools:
        return "The West." if found else completion(calls=[("plan", PLAN)])
    if "sql_query" in request.tools:
        return (
            "{} changed by {}.".format(*found["rows"][0])
            if found
            else completion(calls=[("sql_query", {"sql": CHANGE})])
        )
    if not found:
        return completion(calls=[("search_documents", {"query": "why West fell"})])
    return f"{found[0]['text']} [source: {found[0]['source']}]"


def test_the_command_answers_from_the_sample_files(tmp_path):
    with Endpoint(scripted) as endpoint:
        files = ["--data", SAMPLES / "sales.csv", "--docs", SAMPLES / "notes"]
        command = [Path(sys.executable).with_name("planact"), "run", GOAL, *files, "--model", "mock", "--json"]
        done = subprocess.run([*command, "--base-url", endpoint.url], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    tasks = json.loads(done.stdout)["tasks"]
    assert tasks["fall"]["output"].startswith("West changed by -")
    assert "late warehouse move" in tasks["why"]["output"]
    assert tasks["why"]["output"].endswith("[source: 2026-10-06-quarter-review.md]")
    planning = endpoint.requests[0].text
    assert "sales(date TEXT, region TEXT" in planning
    assert "sales: date runs from 2026-" in planning
    assert "2026-08-18-operations.md" in planning
    assert not any(str(SAMPLES) in request.text for request in endpoint.requests)
