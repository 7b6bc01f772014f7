"""What can happen to a run, and what must hold afterwards."""

import asyncio
import sys
import tempfile
import uuid
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from benchmarks.histories.bank import HIDDEN, MISHAPS, Bank
from benchmarks.histories.deployments import VERSIONS, Deployments, Fault
from benchmarks.histories.jobs import jobs
from benchmarks.histories.people import People
from planact import Budget, PlanError, Redact
from planact.engine.run.stored_run import StoredRun
from planact.scenario.file.load import load
from planact.scenario.replay.capture import capture
from planact.scenario.run.trial import Trial, judge

FINAL = ("succeeded", "partial", "failed", "cancelled")
_MOST_RESUMES = 40

versions = st.sampled_from(list(VERSIONS))
faults = st.none() | st.tuples(
    st.sampled_from(["crash", "crash", "lost", "unconfirmed", "outage", "interrupt", "cancel", "message"]),
    st.integers(0, 24),
)
budgets = st.none() | st.none() | st.builds(Budget, model_calls=st.integers(1, 8)) | st.just(Budget(tokens=5_000))
choices = st.lists(
    st.sampled_from(["approve", "approve", "deny", "edit", "leave", "batch", "race"]), min_size=1, max_size=3
)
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


class History(RuleBasedStateMachine):
    def __init__(self, deployments, counts):
        super().__init__()
        self.deployments, self.counts = deployments, counts
        self.result = self.budget = None
        self.undisturbed = True
        """Whether nothing has happened that a replay leaves out."""
        self.finished = {}
        """The tasks seen to succeed under the current version of the plan."""

    @property
    def orchestrator(self):
        return self.deployments.run(self.deployments.get(self.version))

    # What can happen.

    @initialize(opening=openings, budget=budgets, fault=faults)
    def start(self, opening, budget, fault):
        job, version, stops = opening
        self.job, self.run_id, self.budget = job, uuid.uuid4().hex, budget
        self.version = "gated" if version == "a tool renamed" else version
        self.bank = self.deployments.bank = Bank(job)
        self.people = People(self.bank, self.counts)
        options = {
            "plan": job.plan() if job.planner == "caller" else None,
            "review_plan": job.review_plan,
            "budget": budget,
        }
        self.drive(self.orchestrator.run("Pay the staff.", run_id=self.run_id, **options), fault)
        for decisions, deployed in stops:
            self.decide_and_resume(decisions, deployed, restart=False, fault=None)

    @rule(choices=choices, version=st.none() | versions, restart=st.booleans(), fault=faults)
    def decide_and_resume(self, choices, version, restart, fault):
        """A deploy may come between the two."""
        self.decide(choices)
        self.deploy(version)
        self.resume(restart=restart, fault=fault)

    @rule(screen=st.integers(0, 5), as_batch=st.booleans(), fault=faults)
    def approve_late(self, screen, as_batch, fault):
        if self.people.screens:
            self.deployments.run(self.people.approve_late(self.orchestrator, self.result, screen, as_batch=as_batch))
        self.resume(fault=fault)

    @rule(version=st.none() | versions, fault=faults)
    def send_a_message(self, version, fault):
        if self.deployments.run(self.deployments.send(self.orchestrator, self.run_id)):
            self.bank.unread = True
            self.counts["messages"] += 1
            assert not self.deployments.run(self.orchestrator.result(self.run_id)).pending
            self.deploy(version)
            self.resume(fault=fault)
            self.result = self.deployments.run(self.orchestrator.result(self.run_id))

    @rule(task=st.integers(0, 3), list_=st.none() | st.integers(0, 2), version=st.none() | versions, fault=faults)
    def fork(self, task, list_, version, fault):
        """The source is not carried on, so the ledger is that of one line of runs."""
        tasks = [name for name in self.result.tasks if "." not in name]
        # Until the coordinator has answered a message, only a critic could complete the plan, and this one never does.
        if not (lister := _lister(self.result)) or self.bank.unread or any(map(self._is_withdrawn, tasks)):
            return
        self.deploy(version)
        change = {} if list_ is None else {"arguments": {"version": list_ % len(self.job.lists)}}
        task, fork_id = lister.id if change else tasks[task % len(tasks)], uuid.uuid4().hex
        if VERSIONS[self.version].lister != "list_payees" or self.budget:  # a fork would have a budget of its own
            return
        source, self.run_id, self.undisturbed, self.finished = self.run_id, fork_id, False, {}
        # A fork that is cut short before it has its history is refused, so faults wait until it is resumed.
        self.drive(self.orchestrator.fork(source, task, new_run_id=fork_id, **change))
        self.counts["forks"] += 1
        self.approve_late(0, as_batch=False, fault=fault)

    # How it happens.

    def _is_withdrawn(self, name):
        return "Withdrawn" in (self.result.tasks[name].error or "")

    def deploy(self, version):
        loses_redaction = version and VERSIONS[self.version].redact != Redact() == VERSIONS[version].redact
        if version not in (None, self.version) and not loses_redaction:  # that deploy would be refused
            self.version, self.undisturbed = version, False
            self.counts["deploys"] += self.result.status not in FINAL

    def decide(self, choices):
        servers = [self.orchestrator, self.deployments.run(self.deployments.get(self.version, server=2))]
        self.deployments.run(self.people.decide(servers, self.result, choices))

    def resume(self, *, restart=False, fault=None):
        budget = self.budget
        if self.result.status == "over_budget":
            budget = Budget(**{name: limit * 2 for name, limit in vars(budget).items() if limit})
        if self.result.status not in FINAL:
            try:
                self.drive(self.orchestrator.resume(self.run_id, budget, restart=restart), fault)
                self.budget = budget
            except PlanError:  # this team lacks a tool of the plan
                self.result = self.deployments.run(self.orchestrator.result(self.run_id))

    def drive(self, work, fault=None):
        self.deployments.run(self._drive(self.orchestrator, work, fault and Fault(*fault, self.run_id)))

    async def _drive(self, orchestrator, work, fault):
        caller, live = asyncio.ensure_future(work), None
        if fault:
            self.deployments.fault, fault.caller = fault, caller
        try:
            with suppress(asyncio.CancelledError):
                live = await caller
        finally:
            self.deployments.fault = None
        while self.deployments.pending:
            ended = await self.deployments.pending.pop()
            assert fault.kind == "message" or ended.status in FINAL
        struck = fault and fault.struck
        if struck:
            self.undisturbed = False
            self.counts[f"faults: {fault.kind}"] += 1
        async with asyncio.timeout(5):  # another process must see that the run has stopped
            other = await self.deployments.get("gated" if self.version == "plain" else "plain")
            while (stored := await other.result(self.run_id)).status == "running":
                await asyncio.sleep(0.005)
        if struck and fault.kind in ("lost", "outage"):
            assert "disk is full" in stored.reason
        if not struck:
            assert live.pending or live.status != "waiting"
            # Items are kept by value, so with their list redacted the store cannot say which team's tasks they kept.
            teams = not (live.revisions and VERSIONS[self.version].redacts)
            assert _standing(stored, teams) == _standing(live, teams), (stored.reason, live.reason)
        assert not self.bank.open_deps, "the deps of a run that has stopped were not released"
        self.check_finished_tasks(stored)
        self.result = stored
        self.people.look_at(stored)

    # What must hold.

    @invariant()
    def nothing_happened_twice_or_unapproved(self):
        assert not self.bank.violations, self.bank.violations

    @invariant()
    def the_budget_is_kept(self):
        if self.budget:
            assert self.bank.model_calls <= (self.budget.model_calls or self.bank.model_calls)
            assert self.bank.tokens <= (self.budget.tokens or self.bank.tokens)

    @invariant()
    def the_status_is_true(self):
        result = self.result
        assert "Unexpected" not in result.reason, result.reason
        if result.status == "succeeded" and (lister := _lister(result)):
            payees = self.job.lists[lister.arguments["version"]]
            single = [task for task in result.plan.tasks if task.tool == "pay" and not task.for_each]
            unpaid = Counter(payees[: len(single) or None]) - self.bank.paid - self.bank.vouched
            assert unpaid.total() <= self.bank.vouched[HIDDEN], f"it succeeded without paying {unpaid}"

    def check_finished_tasks(self, result):
        now = {name for name, task in result.tasks.items() if task.status == "succeeded" and "." not in name}
        if self.bank.was_steered:  # a fan-out that is planned again keeps its items by value, perhaps in other places
            self.finished = {n: {name for name in names if "[" not in name} for n, names in self.finished.items()}
        assert self.finished.get(result.revisions, set()) <= now
        assert result.revisions >= max(self.finished, default=0)
        self.finished[result.revisions] = now

    def finish(self):
        """Whatever has happened, a person who goes on deciding gets the run to its end."""
        self.deploy("gated" if self.version == "a tool renamed" else None)
        for _ in range(_MOST_RESUMES):
            if self.result.status in FINAL:
                return
            self.decide(["approve"])
            self.resume(restart=True)
            self.nothing_happened_twice_or_unapproved()
            self.the_budget_is_kept()
            self.the_status_is_true()
        raise AssertionError(f"the run does not end: {self.result.reason}")

    async def check_replay(self):
        stored = await StoredRun.load(await self.deployments.store(self.version), self.run_id)
        with tempfile.TemporaryDirectory() as folder:
            role = f"benchmarks.histories.deployments:{self.version.upper()}{'_WITH_TEAM' * self.job.has_team}"
            capture(stored, {"roles": [role]}, path := Path(folder, "run.yaml"))
            verdict = await judge(Trial(load(path)[0], seed=self.job.seed + 1))
        assert verdict.passed, verdict.explanation()
        self.counts["replays"] += 1

    def teardown(self):
        if self.result is None or sys.exception():
            return
        self.finish()
        can_replay = self.undisturbed and not (self.people.settled_an_outcome or self.budget)
        if can_replay and self.version in ("plain", "gated"):
            self.deployments.run(self.check_replay())
        self.counts.update(["histories", f"ended: {self.result.status}", *self.bank.met])
        self.counts.update(
            payments=self.bank.paid.total(), revisions=self.result.revisions, teams=self.job.has_team + 0
        )


def _lister(result):
    return next((task for task in (result.plan.tasks if result.plan else ()) if task.tool == "list_payees"), None)


def _standing(result, teams):
    tasks = {name: task.status for name, task in result.tasks.items() if teams or "." not in name}
    return result.status, tasks, [request.id for request in result.pending], result.revisions


def explore(db, histories, first_seed=0, *, shrink=False):
    """Raises if a history breaks a guarantee. Returns counts of what the histories held."""
    counts = Counter()
    options = settings(
        max_examples=histories,
        stateful_step_count=4,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
        phases=[Phase.generate, *[Phase.shrink] * shrink],
        report_multiple_bugs=False,
    )
    with Deployments(db) as deployments:
        run_state_machine_as_test(seed(first_seed)(lambda: History(deployments, counts)), settings=options)
    return counts
