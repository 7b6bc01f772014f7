"""How a run stands."""

from enum import StrEnum


class Status(StrEnum):
    SUCCEEDED = "succeeded"
    PARTIAL = "partial"
    FAILED = "failed"
    CANCELLED = "cancelled"
    WAITING = "waiting"
    OVER_BUDGET = "over_budget"
    INTERRUPTED = "interrupted"
    RUNNING = "running"

    @property
    def resumable(self) -> bool:
        return self in (Status.WAITING, Status.OVER_BUDGET, Status.INTERRUPTED)


FINAL_STATUSES = tuple(status.value for status in Status if not status.resumable and status is not Status.RUNNING)
