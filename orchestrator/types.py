"""The classes of values that planact hands to your code, for its annotations. Only planact makes them."""

from planact.api.background.watching import RunSummary
from planact.core.workspace import Artifact, Workspace
from planact.engine.run.result import Request, TaskResult, TaskStatus
from planact.memory.storage import MemoryEntry
from planact.roles.tools.context import Call

__all__ = ["Artifact", "Call", "MemoryEntry", "Request", "RunSummary", "TaskResult", "TaskStatus", "Workspace"]
