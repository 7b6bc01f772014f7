"""How a unit of work ends. Each outcome is the row of a `result` step, and its `type` says which it is.

| work                 | outcomes                             |
|----------------------|--------------------------------------|
| a task               | `Done`, `NotDone`                    |
| a plan's own answer  | `Done`, `NotDone`                    |
| the coordinator      | `Changed`, `Answered`, `NotDone`     |
| a map step's wave    | `Wave`                               |
| its sample and check | `Sampled`, `Checked`                 |
| a map step's pack    | `Packed`                             |
| a repair             | `Repaired`, `NotDone`                |
| a review             | `Reviewed`, `NotDone`                |
| a user's message     | `Delivered`                          |
"""

from typing import Annotated, Literal, NotRequired, Protocol, TypedDict, get_args, get_type_hints

from planact.core.data.field_types import Name, RecordOf, TypeNames
from planact.core.data.json import Json, JsonObject
from planact.core.journal.rows import EffectKind, PlanRecord


class _ChangeFields(TypedDict, total=False):
    """A `PlanChange`, as redaction reads it."""

    tasks: list[Annotated[JsonObject, RecordOf("Task")]]
    remove: list[Name]
    answer: Json
    intent: str
    assumptions: list[str]


ChangeRecord = Annotated[JsonObject, RecordOf(_ChangeFields, has_references=True)]


class _Succeeded(TypedDict):
    status: Literal["succeeded"]


class Done(_Succeeded):
    type: Literal["done"]
    output: NotRequired[Json]
    output_at: NotRequired[Name]
    """In place of `output`: the tool step that holds it."""
    types: NotRequired[TypeNames]
    """Those of the output, where its JSON and the task's schema do not tell them."""
    notes: NotRequired[list[str]]
    """Of a query: what may have made a figure wrong."""
    gap: NotRequired[str]
    """What the agent says is left undone."""
    reused: NotRequired[bool]
    """Of a map step: the answer is that of an earlier run."""
    review: NotRequired[bool]
    """Of a plan's own answer: the critic is to see it."""
    derived: NotRequired[bool]
    """It took no work, as when a fan-out gathers its items."""


class NotDone(TypedDict):
    type: Literal["not done"]
    status: Literal["failed", "skipped", "restarted"]
    error: NotRequired[str]
    output: NotRequired[Json]
    """The work so far."""
    final: NotRequired[bool]
    """No repair is tried, as when a person or a policy said no."""
    review: NotRequired[bool]
    """Of the coordinator: the critic may still get an answer out of the results."""
    derived: NotRequired[bool]
    """It took no work, as when a task is skipped."""


class CallOutcome(TypedDict, total=False):
    """What became of one call of the coordinator's."""

    tasks: list[Name]
    effect: EffectKind
    """Set if it called a tool itself, and so has one task."""
    at: Name
    """In place of `tasks`: the tool step of a call that was made, or refused, at once."""


class Changed(_Succeeded):
    type: Literal["change"]
    change: ChangeRecord
    calls: NotRequired[list[CallOutcome]]
    """The calls that asked for it, if the coordinator is to see what comes of them."""
    denied: NotRequired[str]
    """A person's reason for refusing the change, which may be empty."""
    edited: NotRequired[list[Name]]
    """The tasks that a person changed."""
    after_break: NotRequired[bool]
    """Its history was shortened in this round, or an answer sent back, so a call that it repeats may not be meant."""


class Answered(_Succeeded):
    type: Literal["answer"]
    answer: Json
    gap: NotRequired[str]
    review: NotRequired[bool]
    """The critic comes next."""


class Repaired(_Succeeded):
    type: Literal["repair"]
    action: Name
    diagnosis: str
    lesson: str
    change: NotRequired[ChangeRecord]
    """Its last task replaces the one that failed, and any others run first. Left out when the repair gives up."""


class Reviewed(_Succeeded):
    type: Literal["review"]
    verdict: Name
    assessment: str
    answer: Json
    gap: NotRequired[str]
    """What the coordinator said is left undone, which no review can take back."""
    evidence: NotRequired[list[Name]]
    change: NotRequired[ChangeRecord]
    plan: NotRequired[PlanRecord]
    """The whole plan after the change, for listeners."""
    denied: NotRequired[str]
    repeats: NotRequired[bool]
    """The change leads back to a plan that has been tried, so it is not made."""


class FromOutside(TypedDict):
    """All that a map step takes from outside its run, so that a replay can be given the same."""

    items: int
    known: list[tuple[int, Json]]
    """The answers of earlier runs, by the item's index."""
    same: list[tuple[int, int]]
    """Each item that is identical to an earlier one, with that one."""
    pack: int | None
    """The size of pack that is known to suit."""
    slots: int
    queued: bool
    """Whether its requests go through the provider's batch queue."""


class Wave(_Succeeded):
    """The items of a map step that are asked next, by their indexes."""

    type: Literal["wave"]
    recalled: NotRequired[FromOutside]
    alone: NotRequired[list[int]]
    packs: NotRequired[list[list[int]]]
    trial: NotRequired[int]
    """The packs, of this size, are only compared with single answers."""
    bulk: NotRequired[bool]
    """It has all the items that were left."""


class Packed(_Succeeded):
    type: Literal["pack"]
    answers: list[tuple[int, Json]]
    """By the item's index. Some may be missing."""


class Audit(TypedDict):
    """On how many of a sample's rows a stronger model agreed."""

    agreed: int
    rows: int
    escalated: NotRequired[bool]
    """That was too few, so the stronger model does the step."""


class Sampled(_Succeeded):
    """What came of a map step's samples, which are taken before its waves."""

    type: Literal["sample"]
    answers: list[tuple[int, Json]]
    """By the item's index: those that stand."""
    corrected: NotRequired[list[int]]
    """The items whose answers a person gave."""
    instruction: NotRequired[str]
    """For the other items, if it has changed."""
    rewritten: NotRequired[bool]
    """The critic changed it."""
    audit: NotRequired[Audit]
    denied: NotRequired[str]
    """A person's reason for stopping the step, which may be empty."""


class PlaceRow(TypedDict):
    path: Name
    file: str | None
    page: int | None
    before: str
    text: str
    after: str


class Checked(_Succeeded):
    """What the check of a map step's rows found. Each list is by the item's index, in order."""

    type: Literal["check"]
    extracted: list[Name]
    """The fields whose values are copied out of the items."""
    doubted: list[tuple[int, list[Name]]]
    """The paths of the values that were not found."""
    places: list[tuple[int, list[PlaceRow]]]
    """Of the values that were found in files."""
    revised: list[tuple[int, Json]]
    """The results that a second asking put right."""
    audit: NotRequired[Audit]


class Delivered(_Succeeded):
    type: Literal["message"]
    message: str
    withdrawn: list[Name]
    """The scopes that were still due. None of them ever gets a result."""


Outcome = Done | NotDone | Changed | Answered | Repaired | Reviewed | Wave | Packed | Sampled | Checked | Delivered

BY_TYPE: dict[str, type] = {get_args(get_type_hints(row)["type"])[0]: row for row in get_args(Outcome)}


def done(output: Json, gap: str | None = None) -> Done:
    outcome = Done(type="done", status="succeeded", output=output)
    if gap:
        outcome["gap"] = gap
    return outcome


def failed(error: str) -> NotDone:
    return NotDone(type="not done", status="failed", error=error)


class Record(Protocol):
    """What the journal says of a unit of work, by its scope."""

    def outcome(self, scope: str) -> Outcome | None: ...

    def held_output(self, scope: str) -> Json:
        """What stands for a task's output, if that is kept out of memory. Otherwise None."""

    def begun(self, scope: str) -> int | None:
        """If a task is on record as having passed its condition: how many items it has."""

    def is_delegated(self, scope: str) -> bool:
        """Whether a task is on record as having gone to a team."""

    def was_started(self, scope: str) -> bool: ...

    def was_due(self, scope: str) -> bool:
        """Whether the work has begun, has ended, or was withdrawn by a message."""

    def was_skipped(self, scope: str) -> bool: ...
