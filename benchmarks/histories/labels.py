"""Histories of a map step: no row ever gets another row's answer, and no batch is submitted twice.

The model is the tests' mock of the providers, on loopback. A row's right answer is a function of its number.
"""

import json
import re
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path

from hypothesis import strategies as st
from hypothesis.stateful import initialize, invariant, rule
from pydantic import BaseModel

from benchmarks.histories.machine import History, faults
from planact import Budget, Plan, Task

sys.path.append(str(Path(__file__).parents[2] / "tests"))

from support.batch_api import BatchServer

# What a model may make of the answers to a pack, by their ids.
MISTAKES = {
    "none": lambda answers: answers,
    "drops one": lambda answers: dict(list(answers.items())[1:]),
    "reorders them": lambda answers: dict(reversed(answers.items())),
    "invents an id": lambda answers: {"1": {"label": -1}} | answers,
    "counts from one": lambda answers: dict(enumerate(answers.values(), 1)),
    "gives a list": lambda answers: list(answers.values())[1:],
    "spoils one": lambda answers: answers | {next(iter(answers)): {"label": "many"}},
}


class Label(BaseModel):
    label: int


def label_of(number):
    return 7 * number + 1


class Provider(BatchServer):
    def __init__(self, api):
        super().__init__(api, self._answer_for)
        self.history = None

    def _answer_for(self, request):
        bank, content = self.history.bank, request.messages[-1]["content"]
        text = content if isinstance(content, str) else "\n".join(part["text"] for part in content)
        lines = re.findall(r'^(\w+): (?:.*"label":|.*Row )?(\d+)', text, re.MULTILINE)
        answers = {name: {"label": label_of(int(number))} for name, number in lines}
        bank.model_calls += 1
        self.requests.clear()
        if "item" in answers:
            return json.dumps(answers["item"])
        bank.met.append("packs")
        return json.dumps(MISTAKES[bank.job.mistake](answers))

    def _shown(self, batch):
        """Every batch comes by here as soon as it is made."""
        self.history.note_batch(batch)
        return super()._shown(batch)


@dataclass(frozen=True)
class Job:
    rows: list[int]
    earlier_rows: list[int]
    """Those of a run of the same caller that comes before."""
    pack: int | None
    has_stage: bool
    mistake: str
    api: str
    batch_api: bool
    seed: int
    provider: Provider | None = field(default=None, repr=False)

    goal = "Label the rows."
    window = 128_000
    review_plan = takes_messages = False
    mishaps = ()

    @property
    def team_key(self):
        return "labels", self.api

    def options(self):
        tasks = [Task(id="first", for_each="inputs.rows", instruction="Label it.", output=Label, pack=self.pack)]
        if self.has_stage:
            tasks.append(Task(id="second", for_each="first", instruction="Label it again.", output=Label, pack=2))
        inputs = {"rows": [f"Row {number}" for number in self.rows]}
        return {"plan": Plan(tasks=tasks), "inputs": inputs, "reflect": False, "batch_api": self.batch_api}

    def setup(self, version, model):
        return {"model": self.provider.model()}

    def in_scenario(self, version):
        return {}


_rows = st.lists(st.integers(0, 11), max_size=12)
_small_jobs = st.builds(
    Job,
    rows=_rows.map(lambda rows: [3, *rows]),
    earlier_rows=_rows,
    pack=st.sampled_from([None, 1, 2, 3, 5]),
    has_stage=st.booleans(),
    mistake=st.sampled_from(list(MISTAKES)),
    api=st.sampled_from(["chat", "messages"]),
    batch_api=st.booleans(),
    seed=st.integers(0, 9),
)
# Only a job of this size has trials for the size of its packs. It takes long, so it is drawn seldom.
jobs = st.builds(
    lambda job, draw: replace(job, rows=list(range(130)), pack=None, has_stage=False) if draw == 11 else job,
    _small_jobs,
    st.integers(0, 19),
)
lost_creates = st.sampled_from([None, None, "before", "after"])
budgets = st.none() | st.none() | st.builds(Budget, model_calls=st.integers(1, 8))


class LabelHistory(History):
    @initialize(job=jobs, budget=budgets, fault=faults, lost=lost_creates)
    def start(self, job, budget, fault, lost):
        self.provider = provider = self.deployments.shared(Provider, job.api)
        provider.history, provider.lose_next_create, self.batch_of = self, lost, {}
        provider.batches.clear()
        self.undisturbed = lost is None
        self.begin(replace(job, provider=provider), "plain", budget, fault)

    @rule(only=st.none() | st.integers(0, 2), lost=lost_creates, fault=faults)
    def end_the_batches(self, only, lost, fault):
        """With `only`, the other requests expire."""
        self.provider.finish(only=only)
        self.provider.lose_next_create = lost
        self.resume(fault=fault)

    def prepare(self):
        caller = {"caller": self.run_id}
        if self.job.earlier_rows:
            earlier = replace(self.job, rows=self.job.earlier_rows, batch_api=False)
            self.deployments.run(self.orchestrator.run(earlier.goal, **earlier.options(), **caller))
            self.bank.model_calls = 0
        return self.job.options() | caller

    def decide(self, choices):
        """Nobody is asked anything here: it is the provider that the run waits for."""
        self.provider.finish()

    def note_batch(self, batch):
        if batch.id not in self.batch_of.values():
            self.bank.met.append("batches")
            for name, body in batch.entries.items():
                first = self.batch_of.setdefault((self.run_id, name, json.dumps(body["messages"])), batch.id)
                self.bank.check(first == batch.id, f"a request of {first} was submitted again in {batch.id}")

    @invariant()
    def the_outcome_is_right(self):
        for index, number in enumerate(self.job.rows):
            right = {"first": label_of(number)} | ({"second": label_of(label_of(number))} if self.job.has_stage else {})
            for name, label in right.items():
                task = self.result.tasks.get(f"{name}[{index}]")
                if self.result.status == "succeeded" or (task and task.status == "succeeded"):
                    assert dict(task.output) == {"label": label}, f"{name}[{index}] has another row's answer"

    def teardown(self):
        super().teardown()
        if self.result and not sys.exception():
            assert self.result.status in ("succeeded", "cancelled"), self.result.reason
            self.counts["reused answers"] += self.result.reused
