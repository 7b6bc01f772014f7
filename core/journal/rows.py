"""What each kind of step holds. This is the stored format, so a field may be added and never changed.

A field's type also says what redaction may do to it: see `core/data/field_types.py`.
"""

from typing import Annotated, Literal, NotRequired, Required, TypedDict

from planact.core.data.field_types import Arguments, Name, RecordOf, Structure, TypeNames
from planact.core.data.json import Json, JsonObject
from planact.core.llm.messages import Message, Reply, ToolSpec

PlanRecord = Annotated[JsonObject, RecordOf("Plan", has_references=True)]

RequestKind = Literal["approval", "question", "unknown_outcome", "plan", "sample"]
Choice = Literal["approve", "deny", "answer"]
EffectKind = Literal["read", "idempotent", "write"]


# The run.


class OpenRow(TypedDict):
    budget: Structure
    restart: NotRequired[bool]


class DoubtRow(TypedDict):
    task: Name | None
    field: Name | None
    value: Json
    why: str


class EndRow(TypedDict):
    status: Name
    reason: str
    output: NotRequired[Json]
    outputs_of: NotRequired[list[Name]]
    """In place of `output`: the tasks whose outputs, by id, are the run's."""
    doubts: NotRequired[list[DoubtRow]]
    store_fault: NotRequired[bool]
    """The store failed, and this was written once it worked again."""


class CancelRow(TypedDict):
    pass


class ForecastRow(TypedDict):
    """What a whole fan-out is likely to cost, and how many seconds it has yet to run."""

    done: int
    items: int
    tokens: int
    usd: float | None
    model_calls: int
    seconds: float


class BatchRow(TypedDict):
    """Requests for a provider's batch queue."""

    token: Name
    began: float
    model: Name
    scopes: list[Name]
    """Of the units of work whose first requests it holds."""
    live: list[Name]
    """Of those that were passed over, since they cannot go in a batch."""
    cap: int | None
    """On each reply, in tokens."""


class NoteRow(TypedDict):
    text: str
    forecast: NotRequired[ForecastRow]
    warning: NotRequired[bool]
    known: NotRequired[Json]
    part_tokens: NotRequired[int]
    file: NotRequired[str]
    """The document whose text may differ from what its author saw."""
    batch: NotRequired[BatchRow]
    batch_id: NotRequired[Name]
    call: NotRequired[Name]
    """The call that takes an earlier write as its own, or that found out what became of one."""
    made: NotRequired[bool]
    result: NotRequired[Json]
    """Of a write whose outcome was unknown: whether it took effect, and if so what it gave."""
    items: NotRequired[int]
    """Of a task that has begun: the length of its list, or 0."""


class Recalled(TypedDict):
    id: Name
    kind: Name
    source: Name | None
    content: Json
    read: NotRequired[list[Name]]
    """The sources of the outside text behind it."""


class RecallRow(TypedDict):
    memories: list[Recalled]
    files: NotRequired[list[Json]]
    """References to those that were attached earlier in the conversation."""


class ArtifactRow(TypedDict):
    name: Name
    version: int
    content: Json
    scope: Name
    """The writer's."""
    origin: Name
    files: NotRequired[list[Json]]
    """References to the files in `content`."""


# Model requests.


class Labels(TypedDict):
    role: Name
    model: Name


class HoldRow(Labels, total=False):
    """Either reserves `usage`, or frees the earlier `hold`."""

    usage: Structure
    hold: Name
    queued: bool
    """It is for a batch at a provider, and so outlasts the process."""


class Charge(Labels):
    usage: Structure
    started: NotRequired[float]
    hold: NotRequired[Name]
    """The reservation that this settles."""
    inherited: NotRequired[bool]
    """In a fork: the source run paid for this."""


class AttemptRow(Charge):
    error: str
    fault: NotRequired[Name]
    provider: NotRequired[Name]


class InPart(TypedDict):
    """Something of which a model was shown only the start."""

    name: Name
    """Under which it can be read. It is empty if the rest was never fetched."""
    tool: NotRequired[Name]
    """Whose result it is."""


class Sent(TypedDict, total=False):
    """What a request added to its conversation. The other fields are there only when they change."""

    sent: Required[list[Annotated[JsonObject, RecordOf(Message)]]]
    reset: bool
    """`sent` is the whole history."""
    cut: bool
    """Earlier results were dropped from it with no summary."""
    in_part: list[InPart]
    setup: dict[Name, Name]
    window: int
    schema: Structure | None
    max_output_tokens: int
    tools: list[Annotated[JsonObject, RecordOf(ToolSpec)]]


class ModelRow(Sent, Charge):
    reply: Annotated[JsonObject, RecordOf(Reply)]


# Tool calls.


class CallRow(TypedDict):
    tool: Name
    arguments: Arguments
    effect: EffectKind
    digest: NotRequired[Name]
    given: NotRequired[Name]
    """A write's two fingerprints: see `roles/tools/identity.py`."""
    repeatable: NotRequired[bool]


class Returned(TypedDict, total=False):
    data: Json
    types: TypeNames
    """Those of `data`, where its JSON does not tell them."""
    note: str
    """For the model."""
    reused: bool
    """An earlier attempt's result stands in."""
    withheld: bool
    """The result filter refused it, or it has no JSON form, and `data` says so."""


class ToolRow(Returned, total=False):
    tool: Required[Name]
    ok: Required[bool]
    artifact: Name
    """Where a result that is too large for the model can be read."""
    error: str
    refused: bool
    unknown: bool
    """The call may have taken effect."""
    reads: list[tuple[Name, int]]
    files: list[Json]
    """References to the files in `data` that the call made or fetched."""
    outside: list[str]
    """The fields of `data` that hold outside text. The empty path stands for all of it."""
    read: list[Name]
    """The sources of the outside text that the result was made from, as when it is read from the workspace."""


class KnownCall(TypedDict):
    """A call, with what it takes to know it again."""

    call: Name
    tool: Name
    arguments: Arguments
    digest: Name
    given: Name


class Effect(KnownCall):
    """A writing call, and what came of it."""

    task: Name | None
    repeatable: NotRequired[bool]
    status: Literal["done", "failed", "unknown"]
    result: NotRequired[Json]
    raised: NotRequired[bool]
    """Its outcome is unknown although the model was given an error, which invites another try."""
    run: NotRequired[Name]
    """In a fork: the run that made the call."""
    holder: NotRequired[Name]
    """In a fork: the call, in work that the fork keeps, that had taken this write as its own."""


class ForkRow(TypedDict):
    source: Name
    task: Name
    effects: list[Effect]
    refused: NotRequired[list[KnownCall]]
    """The calls that a person refused in the source."""
    origins: NotRequired[dict[Name, Name]]
    """By task: the same for those that were written together."""
    read: NotRequired[list[Name]]
    """The sources of the outside text behind the plan and the writes that it takes over."""


# People.


class Asked(TypedDict, total=False):
    tool: Name
    arguments: Arguments
    """The call's, or the plan under review."""
    message: Required[str]
    call: Name
    given: Name
    """A fingerprint of what is shown, taken before redaction."""
    read: list[Name]
    """The sources of the outside text that came before it."""
    quoted: list[Name]
    """The arguments whose values stand in outside text."""
    can_allow: bool
    """That text is the only reason to ask, so a person may allow the tool for the rest of the run."""
    hint: str
    """For the programmer, on a run's first such request."""
    reply: Name
    """The same for all the calls of one reply that come after outside text."""


class RequestRow(Asked):
    id: Name
    kind: RequestKind


class Decided(TypedDict, total=False):
    arguments: Arguments
    """An edit."""
    reason: str
    value: Json
    by: Name
    always_in: Name
    """The id of the run for the rest of which outside text is no reason to ask about this tool."""


class DecisionRow(Decided):
    id: Name
    choice: Choice


class AboutPlan(RequestRow, DecisionRow):
    """How redaction reads a request for the approval of a plan, and its decision."""

    arguments: PlanRecord  # type: ignore[misc]


class ChatMessage(TypedDict):
    """Of a job's `history`."""

    role: Name
    content: str


class MessageRow(TypedDict):
    text: str
    by: NotRequired[Name]
    id: NotRequired[Name]
    """The sender's own, so that a retry is known."""


# Units of work. `outcomes.py` has the rows that end them.


class StartRow(TypedDict, total=False):
    role: Name | None
    tool: Name
    team: bool
    """The role is a team, whose own work comes next."""
    read: list[Name]
    """The sources of the outside text that it is given."""
