"""The benchmarks run and count their calls. Their figures are not judged here."""

import json
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def python(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], cwd=ROOT, capture_output=True, text=True)


def test_a_quick_run_without_peers_prints_its_tables(tmp_path, monkeypatch):
    (tmp_path / "task_graphs").mkdir()
    graph = [{"id": "first", "after": [], "seconds": 1}, {"id": "second", "after": ["first"], "seconds": 2}]
    (tmp_path / "task_graphs" / "pair.jsonl").write_text("\n".join(map(json.dumps, graph)))
    monkeypatch.setenv("PLANACT_TEST_DATA", str(tmp_path))

    workloads = ("crowd", "protocols", "tasks", "graphs", "planning")
    done = python("-m", "benchmarks", *workloads, "--quick", "--peers", "none")

    assert done.returncode == 0, done.stdout + done.stderr
    assert "| against the fastest of 0 peers |  | 0.50 | not measured |" in done.stdout
    assert "| Messages, 4 turns, streamed, against chat completions |" in done.stdout
    assert "| planact | fan-out |" in done.stdout
    assert "| pair (2 tasks), against the critical path |" in done.stdout
    assert "Skipped: set PLANACT_TEST_DATA" in done.stdout


def test_a_trial_that_makes_too_few_calls_is_an_error(tmp_path):
    program = f"""
from pathlib import Path
from benchmarks.harness import Bench
with Bench(Path({str(tmp_path)!r}), [], True, None) as bench, bench.endpoint(3, 0, expected=3):
    pass
"""
    assert "the mock got 0 calls, not 3" in python("-c", program).stderr
