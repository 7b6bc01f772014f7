"""The classes of values that planact hands to your code, for its annotations, and those that a `Model` gives back."""

from planact.api.background.watching import RunSummary
from planact.core.llm.faults import Fault, ModelError
from planact.core.llm.messages import Message, ModelRequest, Reply, ToolCall
from planact.core.tables.marks import Place
from planact.core.workspace import Artifact, Workspace
from planact.engine.run.receipts import Decision, Receipt
from planact.engine.run.result import Request, TaskResult, TaskStatus
from planact.engine.run.writes import Effect
from planact.engine.run_deps import RunInfo
from planact.memory.storage import MemoryEntry
from planact.reflection.doubts import Doubt
from planact.reflection.rows.agreement import Agreement
from planact.roles.tools.context import Call
from planact.scenario.saving.save import SavedJob

__all__ = [
    "Agreement",
    "Artifact",
    "Call",
    "Decision",
    "Doubt",
    "Effect",
    "Fault",
    "MemoryEntry",
    "Message",
    "ModelError",
    "ModelRequest",
    "Place",
    "Receipt",
    "Reply",
    "Request",
    "RunInfo",
    "RunSummary",
    "SavedJob",
    "TaskResult",
    "TaskStatus",
    "ToolCall",
    "Workspace",
]
