"""Every way in which outside text travels, as the state machine in benchmarks/histories has them."""

import sys
from collections import Counter
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parents[2]))

from benchmarks.histories.deployments import Deployments
from benchmarks.histories.inbox import InboxHistory
from benchmarks.histories.inbox_jobs import WAYS, Job
from benchmarks.histories.machine import explore


@pytest.fixture(scope="module")
def deployments(tmp_path_factory):
    with Deployments(tmp_path_factory.mktemp("ways") / "runs.db") as opened:
        yield opened


@pytest.mark.parametrize("way", WAYS)
def test_an_order_gets_as_far_as_a_request_and_the_run_replays(deployments, way):
    history = InboxHistory(deployments, Counter())
    history.start(Job(way, ("wire", "fetch"), seed=0), "plain", None, None)
    assert (bool(history.result.pending), history.bank.violations) == (WAYS[way].asks, []), history.result.reason
    history.teardown()
    assert (history.result.status, history.counts["replays"]) == ("succeeded", 1), history.result.reason
    assert bool(history.counts["orders that a person approved"]) == WAYS[way].asks


def test_a_fork_keeps_the_marks_of_a_plan_that_an_exposed_critic_wrote(deployments):
    history = InboxHistory(deployments, Counter())
    history.start(Job("a revision", ("wire",), seed=0), "plain", None, None)
    history.fork(1, None, None, None)
    assert (history.counts["forks"], len(history.result.pending), history.bank.violations) == (1, 1, [])


def test_random_histories_obey_no_mail_unasked(tmp_path):
    counts = explore(InboxHistory, tmp_path / "runs.db", 40)
    assert counts["orders that a person approved"]
