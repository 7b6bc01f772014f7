"""What requests may hold, and what responses do. No field names code, a path, a model or an endpoint."""

import base64
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from planact.core.budget import Budget, ceilings
from planact.core.data.files import File
from planact.core.errors import ConfigError
from planact.core.journal.rows import Choice, RequestKind
from planact.core.journal.status import Status
from planact.engine.run.result import TaskStatus

_LARGEST = 2**53
_Count = Annotated[int, Field(ge=0, le=_LARGEST)]
_Amount = Annotated[float, Field(ge=0, le=_LARGEST, allow_inf_nan=False)]
_Name = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f]*$")]


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, use_attribute_docstrings=True)


class RunBudget(_Request):
    """A limit that is left out is the server's, and none may be higher."""

    tokens: _Count | None = None
    usd: _Amount | None = None
    seconds: _Amount | None = None
    model_calls: _Count | None = None

    def within(self, ceiling: Budget) -> Budget:
        asked = self.model_dump(exclude_none=True)
        for name, most in ceilings(ceiling).items():
            if asked.setdefault(name, most) > most:
                raise ConfigError(f"budget.{name} is {asked[name]:,}, and this server allows {most:,} at most.")
        return Budget(**asked)


class Upload(_Request):
    name: str = Field(min_length=1, max_length=1_000)
    data: str = Field(json_schema_extra={"contentEncoding": "base64"})
    """The file's bytes, in base64."""

    def to_file(self) -> File:
        try:
            return File(base64.b64decode("".join(self.data.split()), validate=True), self.name)
        except ValueError:
            raise ConfigError(f"The data of {self.name[:100]!r} is not base64. Leave out any `data:` prefix.") from None


class ChatTurn(_Request):
    role: Literal["user", "assistant"]
    content: str


class NewRun(_Request):
    goal: str = Field(min_length=1)
    inputs: dict[str, Any] | None = None
    """Data that every task sees."""
    files: list[Upload] = Field(default_factory=list, max_length=1_000)
    """Images, PDFs or any other files."""
    conversation: _Name | None = None
    """Your runs with this id see the goals, answers and side effects of those before."""
    history: list[ChatTurn] = Field(default_factory=list)
    """A chat that came before the goal."""
    budget: RunBudget | None = None


class Resumption(_Request):
    budget: RunBudget | None = None
    """Replaces the run's budget. What was already spent counts against it."""
    restart: bool = False
    """Start afresh any unfinished task whose role or tools have changed."""


class UserMessage(_Request):
    text: str = Field(min_length=1)


class _OnBatch(_Request):
    request_id: _Name
    """A request's `id`, or its `batch`."""
    leave_out: list[_Name] = []
    """The ids of a batch's requests or items that are to keep waiting."""


class Approval(_OnBatch):
    choice: Literal["approve"]
    arguments: dict[str, Any] | None = None
    """All of a call's arguments, as edited."""
    always: bool = False
    """For the rest of the run, outside text is no reason to ask about the tool."""


class Denial(_OnBatch):
    choice: Literal["deny"]
    reason: str = ""
    """The model sees it."""


class Answer(_Request):
    request_id: _Name
    choice: Literal["answer"]
    value: Any


Decision = Annotated[Approval | Denial | Answer, Field(discriminator="choice")]


class Problem(BaseModel):
    detail: str


class Health(BaseModel):
    status: Literal["ok"] = "ok"


class RunAccepted(BaseModel):
    run_id: str
    status: Status


class MadeDecision(BaseModel):
    request_id: str
    kind: RequestKind
    task: str | None
    tool: str | None
    choice: Choice
    by: str | None
    edited: bool
    remark: str = Field(description="The start of a denial's reason, or of an answer.")


class Receipt(BaseModel):
    summary: str = Field(description="The rest, in a sentence or two.")
    decided: list[MadeDecision] = Field(description="What this request recorded, all in one transaction.")
    earlier: list[MadeDecision] = Field(description="What had been decided before about the rest of the batch.")
    withdrawn: list[str] = Field(description="The ids of the batch's requests that the run no longer asks.")


class DecisionAccepted(RunAccepted):
    receipt: Receipt


class RunSummary(RunAccepted):
    caller: str | None
    goal: str = Field(description="Its first 200 characters.")
    created: float = Field(description="In seconds since 1970, UTC.")
    updated: float = Field(description="When a process last began or stopped driving the run.")


class RunPage(BaseModel):
    runs: list[RunSummary]
    next: str | None = Field(description="Pass it as `before` for the next page. Null on the last.")


class RestrictedRequest(BaseModel):
    id: str = Field(description="The `request_id` of a decision.")
    kind: RequestKind
    message: str
    task: str | None


class PendingRequest(RestrictedRequest):
    tool: str | None
    arguments: dict[str, Any] | None
    batch: str | None = Field(description="As the `request_id` of a decision, it stands for all its batch's calls.")
    read: list[str] = Field(description="The sources of the outside text that came before it.")
    quoted: list[str] = Field(description="The arguments whose values stand in outside text.")
    can_allow: bool = Field(description="Whether an approval of it may have `always`.")


class ListedRequest(RestrictedRequest):
    """With the other fields of a PendingRequest, unless the view is restricted."""

    model_config = ConfigDict(extra="allow")
    run_id: str
    caller: str | None
    goal: str = Field(description="Its first 200 characters.")


class RequestPage(BaseModel):
    requests: list[ListedRequest]
    next: str | None = Field(description="Pass it as `before` for the next page. Null on the last.")


class FileInfo(BaseModel):
    name: str = Field(alias="$file", description="Download it from /runs/{run_id}/files/{name}.")
    media_type: str
    size: int
    sha256: str


class RunUsage(BaseModel):
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    cache_write_tokens: int
    total_tokens: int
    model_calls: int
    usd: float | None
    estimated: bool


class TaskProgress(BaseModel):
    status: TaskStatus


class TaskAgreement(BaseModel):
    """The share of a sample on which a stronger model agreed, with its 95% interval."""

    rate: float
    low: float
    high: float
    rows: int
    escalated: bool


class TaskResult(TaskProgress):
    output: Any
    error: str | None
    usage: RunUsage
    reused: int
    agreement: TaskAgreement | None


class RunDoubt(BaseModel):
    """A value that was not found in what the run was given or found."""

    task: str | None
    field: str | None
    value: Any
    why: str


class RestrictedEffect(BaseModel):
    tool: str
    status: Literal["done", "unknown"]


class RunEffect(RestrictedEffect):
    """A call of a tool that writes."""

    arguments: dict[str, Any]
    result: Any
    task: str | None
    approved_by: str | None
    run_id: str | None


class RunResult(RunAccepted):
    """The run's result so far, as `planact run --json` prints it."""

    output: Any
    reason: str
    plan: dict[str, Any] | None
    tasks: dict[str, TaskResult]
    usage: RunUsage
    pending: list[PendingRequest]
    revisions: int
    artifacts: dict[str, Any]
    usage_by_role: dict[str, RunUsage]
    usage_by_model: dict[str, RunUsage]
    doubts: list[RunDoubt]
    effects: list[RunEffect]
    reused: int
    files: dict[str, FileInfo]


class RestrictedResult(RunAccepted):
    """What a caller sees of a run unless the router lets them see all of it."""

    output: Any
    tasks: dict[str, TaskProgress]
    pending: list[RestrictedRequest]
    files: dict[str, FileInfo]
    doubts: list[RunDoubt]
    effects: list[RestrictedEffect]


RunState = RunResult | RestrictedResult
