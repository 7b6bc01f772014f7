"""What can happen to a run, and what must hold afterwards."""

import asyncio
import sys
import tempfile
import uuid
from collections import Counter
from contextlib import suppress
from pathlib import Path

from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from benchmarks.histories.bank import Bank
from benchmarks.histories.deployments import VERSIONS, Deployments, Fault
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


class History(RuleBasedStateMachine):
    """A subclass draws a job and gives it to `begin`. It also has the invariant `the_outcome_is_right`."""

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

    def prepare(self):
        """Do what comes before the run, and give the run's options."""
        return self.job.options()

    def fork_point(self, task, variant):
        """The task to fork from and the change to it, or None if there can be no fork."""
        return task, {}

    # What can happen.

    def begin(self, job, version, budget, fault):
        self.job, self.version, self.run_id, self.budget = job, version, uuid.uuid4().hex, budget
        self.bank = self.deployments.bank = Bank(job)
        self.people = People(self.bank, self.counts)
        options = self.prepare()
        self.drive(self.orchestrator.run(job.goal, run_id=self.run_id, budget=budget, **options), fault)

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

    @rule(task=st.integers(0, 3), variant=st.none() | st.integers(0, 2), version=st.none() | versions, fault=faults)
    def fork(self, task, variant, version, fault):
        """The source is not carried on, so the ledger is that of one line of runs."""
        tasks = [name for name in self.result.tasks if "." not in name]
        # Until the coordinator has answered a message, only a critic could complete the plan, and this one never does.
        if not tasks or self.bank.unread or any(map(self._is_withdrawn, tasks)):
            return
        self.deploy(version)
        if not (point := self.fork_point(tasks[task % len(tasks)], variant)) or self.budget:  # It would have its own.
            return
        (task, change), fork_id = point, uuid.uuid4().hex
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
            assert live.pending or live.status != "waiting" or "batch queue" in live.reason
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
    def nothing_went_wrong_inside(self):
        assert "Unexpected" not in self.result.reason, self.result.reason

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
            self.nothing_went_wrong_inside()
            self.the_outcome_is_right()
        raise AssertionError(f"the run does not end: {self.result.reason}")

    async def check_replay(self):
        stored = await StoredRun.load(await self.deployments.store(self.version), self.run_id)
        with tempfile.TemporaryDirectory() as folder:
            files = await stored.read_files(await self.deployments.store(self.version), given=True)
            capture(stored, self.job.in_scenario(self.version), path := Path(folder, "run.yaml"), files)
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
        self.counts.update(revisions=self.result.revisions)


def _standing(result, teams):
    tasks = {name: task.status for name, task in result.tasks.items() if teams or "." not in name}
    return result.status, tasks, [request.id for request in result.pending], result.revisions


def explore(machine, db, histories, first_seed=0, *, shrink=False):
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
        run_state_machine_as_test(seed(first_seed)(lambda: machine(deployments, counts)), settings=options)
    return counts
