"""A short, seeded run of the state machine in benchmarks/histories."""

from pathlib import Path

HISTORIES = 150


def test_random_histories_break_no_guarantee(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    from benchmarks.histories.machine import explore

    counts = explore(tmp_path / "runs.db", HISTORIES)
    met = ["payments", "revisions", "forks", "deploys", "replays", "faults: crash", "decisions: unknown_outcome"]
    met += ["teams", "messages", "decisions: batch"]
    assert [name for name in met if not counts[name]] == []
