"""What a run was asked to do. With its steps, this is all that is needed to carry it on anywhere."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

from planact.core.budget import Budget, Limits, ceilings
from planact.core.data.field_types import Name, Structure
from planact.core.data.json import JsonObject, digest
from planact.core.data.schema import Shape
from planact.core.journal.rows import ChatMessage
from planact.core.llm.model import Model
from planact.core.redaction import Redactor
from planact.planner.brief import Brief
from planact.planner.plan import Plan, record_of
from planact.roles.role import Validator

_IDENTITY = ("goal", "inputs", "plan", "output", "reflect", "caller", "conversation", "forked_from", "change")
_LATER_IDENTITY = ("history", "instructions")  # only where set, so that older jobs keep their digests


@dataclass(frozen=True, kw_only=True)
class Job(Brief):
    questions: bool = False
    caller: Name | None = None
    conversation: Name | None = None
    history: list[ChatMessage] = field(default_factory=list)
    """The chat before the goal."""
    instructions: str = ""
    own_deps: bool = False
    """Whether it was given `deps`. They are never stored, so a resume must bring them again."""
    own_model: bool = False
    """Whether `model` names an object that was given, and so must not be taken for a provider's model."""
    budget: Budget = field(default_factory=Budget)
    """At the start. A resume may set another."""
    validators: int = 0
    """How many were given for this run alone. They are code, so a resume must bring them again."""
    forked_from: Name | None = None
    change: Name | None = None
    """In a fork: a fingerprint of what was changed."""
    model: Name | None = None
    """The model that replaces all others in this run."""
    origin: Structure | None = None
    """How the command set the run up, so that it can do so again."""
    service: Name | None = None
    """In a submitted run: the service whose processes pick it up when it is left."""
    redacted: bool = False
    """Whether the stored job lost a value to redaction."""
    learnt: list[Name] = field(default_factory=list)
    """Fingerprints of the values that redaction took out of named fields."""
    trusted: bool = False
    """Whether all its sources are, so that nothing is marked as outside text."""
    guards: list[Name] = field(default_factory=list)
    """Which of `policy`, `result_filter`, `validators` and `redact` its orchestrator had. A resume needs them too."""
    checked_types: dict[Name, Name] = field(default_factory=dict)
    """Where each output type with checks of its own is defined: by task, or under the empty name for the answer."""

    @property
    def size(self) -> int:
        """Its tasks and the rows of its inputs, by which the work of storing it and of taking it up grows."""
        rows = sum(len(value) for value in self.inputs.values() if isinstance(value, list))
        return rows + (len(self.plan.tasks) if self.plan else 0)

    def to_record(self) -> JsonObject:
        record = {entry.name: getattr(self, entry.name) for entry in fields(self)}
        record |= {
            "plan": self.plan and record_of(self.plan),
            "budget": ceilings(self.budget),
            "limits": vars(self.limits),
        }
        # Taken before redaction, so that the same job is still recognised.
        identity = [record[name] for name in _IDENTITY] + [record[name] for name in _LATER_IDENTITY if record[name]]
        return record | {"digest": digest(identity, 32)}

    def stored(self, redactor: Redactor) -> JsonObject:
        record = self.to_record()
        fingerprint = record.pop("digest")
        return redactor.record(record, Job) | {"digest": fingerprint}

    @classmethod
    def from_record(cls, record: JsonObject) -> "Job":
        values: JsonObject = {name: value for name, value in record.items() if name != "digest"}
        values["plan"] = record["plan"] and Plan.model_validate(record["plan"])
        values["budget"], values["limits"] = Budget(**record["budget"]), Limits(**record["limits"])
        return cls(**values)


@dataclass(frozen=True, eq=False)
class OwnDeps:
    """The host's objects, which planact never compares or copies."""

    value: Any


@dataclass(frozen=True)
class JobCode:
    """The parts of a job that are live objects, and so are never stored."""

    output: Shape | None = None
    validators: Sequence[Validator] | None = None
    model: Model | None = None
    plan: Plan | None = None
    """The user's, if its tasks have output types: the store keeps only their schemas."""
    deps: OwnDeps | None = None

    def typed(self, job: Job) -> Job:
        return replace(job, plan=self.plan) if self.plan else job
