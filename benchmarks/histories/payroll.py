"""Histories of a payroll: nobody is paid twice, or without the approval that the tool asks for."""

from collections import Counter
from dataclasses import replace

from hypothesis import strategies as st
from hypothesis.stateful import initialize, invariant

from benchmarks.histories.bank import HIDDEN, MISHAPS
from benchmarks.histories.deployments import VERSIONS
from benchmarks.histories.machine import History, budgets, choices, faults, versions
from benchmarks.histories.payroll_jobs import jobs

approve = st.just(["approve"])
choices_for_batch = st.sampled_from([["race"], ["batch"], ["race", "deny"], ["leave", "approve"]])
fan_outs = st.sampled_from(["fan-out", "agent each", "stages", "team each"])


def _opening(job, first, *stops):
    """A job, the version that starts it, and the decisions and the deploy at each of its first stops."""
    return st.tuples(job, first, st.tuples(*[st.tuples(*stop) for stop in stops]))


def _meets(job, mishap):
    return replace(job, mishaps={job.lists[0][0]: mishap}, closed=None)


def _forgets(job, shape):
    return replace(job, shapes=[("wages", shape), *job.shapes[1:]], forgetful=True, review_plan=False)


def _has_batch(job, shape):
    lists = [["anna", *job.lists[0]], *job.lists[1:]]
    return replace(job, lists=lists, shapes=[("wages", shape), *job.shapes[1:]], review_plan=False)


def _is_revised(job):
    return replace(job, lists=[job.lists[0], job.lists[0][:1] + job.lists[-1]], review_plan=False, closed=None)


# Independent draws seldom put a deploy right after the decision or the payment that it could undo.
openings = st.one_of(
    _opening(jobs, versions),
    _opening(jobs, versions, (choices, st.none() | versions)),
    _opening(
        st.builds(_meets, jobs, st.sampled_from(list(MISHAPS))), st.sampled_from(["plain", "gated", "reconciled"])
    ),
    _opening(st.builds(_forgets, jobs, st.sampled_from(["one agent", "agent each"])), versions),
    _opening(st.builds(_has_batch, jobs, fan_outs), st.just("gated"), (choices_for_batch, st.none())),
    _opening(jobs.map(lambda job: replace(job, review_plan=False)), st.just("gated"), (choices, st.just("plain"))),
    _opening(jobs.map(_is_revised), st.just("gated"), (approve, st.none()), (approve, st.just("another currency"))),
    _opening(
        jobs.map(lambda job: replace(job, review_plan=True, planner="text")),
        versions,
        (approve, st.just("a tool renamed")),
    ),
)


class PayrollHistory(History):
    @initialize(opening=openings, budget=budgets, fault=faults)
    def start(self, opening, budget, fault):
        job, version, stops = opening
        self.begin(job, "gated" if version == "a tool renamed" else version, budget, fault)
        for decisions, deployed in stops:
            self.decide_and_resume(decisions, deployed, restart=False, fault=None)

    def fork_point(self, task, variant):
        if not (lister := _lister(self.result)) or VERSIONS[self.version].lister != "list_payees":
            return None
        return (task, {}) if variant is None else (lister.id, {"arguments": {"version": variant % len(self.job.lists)}})

    @invariant()
    def the_outcome_is_right(self):
        result = self.result
        if result.status == "succeeded" and (lister := _lister(result)):
            payees = self.job.lists[lister.arguments["version"]]
            single = [task for task in result.plan.tasks if task.tool == "pay" and not task.for_each]
            unpaid = Counter(payees[: len(single) or None]) - self.bank.paid - self.bank.vouched
            assert unpaid.total() <= self.bank.vouched[HIDDEN], f"it succeeded without paying {unpaid}"

    def teardown(self):
        super().teardown()
        if self.result:
            self.counts.update(payments=self.bank.paid.total(), teams=self.job.has_team + 0)


def _lister(result):
    return next((task for task in (result.plan.tasks if result.plan else ()) if task.tool == "list_payees"), None)
