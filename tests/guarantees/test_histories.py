"""A short, seeded run of the state machine in benchmarks/histories, and histories that are too rare for it to meet."""

import importlib
from collections import Counter
from pathlib import Path

import pytest

HISTORIES = 150
APPROVE = ["approve"]


@pytest.fixture
def machine(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    return importlib.import_module("benchmarks.histories.machine")


@pytest.fixture
def history(machine, tmp_path):
    from benchmarks.histories.payroll import PayrollHistory

    with machine.Deployments(tmp_path / "runs.db") as deployments:
        yield PayrollHistory(deployments, Counter())


def job(lists, *shapes, **fields):
    from benchmarks.histories.payroll_jobs import Job

    usual = dict.fromkeys(["stumbles", "repairs", "writers", "review_plan"], False)
    usual |= {"closed": None, "mishaps": {}, "planner": "rounds", "seed": 0}
    return Job(lists=lists, shapes=[("wages", shape) for shape in shapes], **usual | fields)


def test_random_histories_break_no_guarantee(machine, tmp_path):
    from benchmarks.histories.payroll import PayrollHistory

    counts = machine.explore(PayrollHistory, tmp_path / "runs.db", HISTORIES)
    met = ["payments", "revisions", "forks", "deploys", "replays", "faults: crash", "decisions: unknown_outcome"]
    met += ["teams", "messages", "decisions: stale", "exceptions after an effect"]
    assert [name for name in met if not counts[name]] == []


def test_random_histories_give_no_row_another_rows_answer(machine, tmp_path):
    from benchmarks.histories.labels import LabelHistory

    counts = machine.explore(LabelHistory, tmp_path / "runs.db", 12)
    assert [name for name in ("packs", "reused answers") if not counts[name]] == []


@pytest.mark.parametrize("lost", ["before", "after"])
def test_a_batch_whose_creation_went_unconfirmed_is_submitted_once(machine, tmp_path, lost):
    from benchmarks.histories.labels import Job, LabelHistory

    with machine.Deployments(tmp_path / "runs.db") as deployments:
        history = LabelHistory(deployments, Counter())
        history.start(Job(list(range(8)), [], 2, False, "none", "chat", True, 0), None, None, lost)
        history.teardown()
    assert history.counts["batches"] == 1


@pytest.mark.parametrize("planner", ["caller", "calls"])
def test_payments_that_a_summary_leaves_out_are_not_made_again(history, planner):
    payroll = job([["bert", "bert", "cleo"]], "one agent", planner=planner, forgetful=True)
    history.start((payroll, "plain", []), None, None)
    history.teardown()
    assert history.counts["summaries"]
    assert (history.result.status, history.bank.paid) == ("succeeded", {"bert": 2, "cleo": 1})


@pytest.mark.parametrize(("choices", "met"), [(["race"], "raced"), (["race", "deny"], "raced"), (["batch"], "batch")])
def test_each_call_of_a_batch_gets_one_decision(history, choices, met):
    history.start((job([["anna", "bert", "cleo"]], "fan-out"), "gated", [(choices, None)]), None, None)
    history.approve_late(0, as_batch=True, fault=None)
    history.teardown()
    assert history.counts[f"decisions: {met}"]
    assert history.counts["decisions: stale"]


def test_a_denied_call_does_not_hide_an_unknown_outcome_from_the_next(history):
    payroll = job([["bert"], ["bert"]], "fan-out", "one agent", mishaps={"bert": "failover"}, planner="text")
    history.start((payroll, "gated", [(APPROVE, None), (["deny"], None), (APPROVE, None)]), None, None)
    assert ([each.kind for each in history.result.pending], history.bank.paid) == (["unknown_outcome"], {"bert": 1})


def test_an_item_that_kept_its_twins_result_is_not_paid_again_in_a_fork(history):
    payroll = job([["bert", "dave", "bert"]], "agent each", seed=1)
    history.start((payroll, "gated", [(["batch"], "plain")]), None, None)
    history.send_a_message(None, None)
    history.fork(0, None, None, None)
    assert (history.result.status, history.bank.paid) == ("succeeded", {"bert": 2, "dave": 1})


def test_an_item_that_is_planned_again_meets_its_twins_unknown_outcome(history):
    payroll = job([["bert", "bert"]], "agent each", mishaps={"bert": "timeout"})
    history.start((payroll, "plain", []), None, None)
    history.send_a_message(None, None)
    assert ([each.kind for each in history.result.pending], history.bank.paid) == (["unknown_outcome"], {"bert": 2})


def test_a_replay_gives_an_earlier_write_to_the_same_one_of_two_identical_calls(history):
    payroll = job([["cleo"], ["bert", "cleo", "cleo"]], "one agent", "stages", stumbles=True, seed=7)
    history.start((payroll, "gated", []), None, None)
    history.teardown()
    assert history.counts["replays"] == 1


def test_a_team_takes_over_the_writes_of_the_agent_that_had_its_item(history):
    lists = [["dave", "dave"], ["bert"], ["anna", "dave", "dave"]]
    payroll = job(lists, "agent each", "team each", "team each", stumbles=True, planner="text")
    history.start((payroll, "plain", []), None, None)
    assert history.bank.paid == {"dave": 2, "bert": 1, "anna": 1}


@pytest.mark.parametrize("shape", ["agent each", "team each"])
def test_a_fork_does_not_give_the_write_of_a_repaired_item_to_its_unpaid_twin(history, shape):
    payroll = job([["anna", "bert", "anna"]], shape, stumbles=True, repairs=True, seed=7)
    history.start((payroll, "gated", [(["leave", "approve", "approve"], "plain")]), None, None)
    history.fork(2, None, "plain", None)
    assert (history.result.status, history.bank.paid) == ("succeeded", {"anna": 2, "bert": 1})
