"""Why a request to a model failed."""

from enum import StrEnum

from planact.core.llm.messages import Reply


class Fault(StrEnum):
    RATE_LIMITED = "rate_limited"  # retried patiently
    UNAVAILABLE = "unavailable"  # a 5xx, a timeout, a dropped connection, a garbled body: retried a few times
    ADAPTED = "adapted"  # the adapter learned what the endpoint wants: asked again at once
    OVERFLOW = "overflow"  # the prompt is too long: compacted, then asked again
    ACCESS = "access"  # a bad key, no quota, no such model, a wrong setting: the run is interrupted
    REJECTED = "rejected"  # this request will never be served: the task fails
    UNSERVED = "unserved"  # planact's finding that a request keeps failing while others succeed: the task fails
    STOPPED = "stopped"  # the provider's safety system ended the conversation: nothing may go on with it


REQUESTS_FAULTS = (Fault.OVERFLOW, Fault.REJECTED, Fault.UNSERVED, Fault.STOPPED)
"""Those that belong to one request, so that neither a retry nor another model is tried."""


class ModelError(Exception):
    """One request failed. The message carries the server's own words."""

    def __init__(
        self,
        fault: Fault,
        message: str,
        *,
        retry_after: float | None = None,
        window: int | None = None,
        billed: Reply | None = None,
        may_be_the_request: bool | None = None,
    ) -> None:
        super().__init__(message)
        self.fault = fault
        self.retry_after = retry_after
        self.window = window
        """For an overflow: the context window, if the server named it."""
        self.billed = billed
        """Set when the endpoint may have charged. Counts that it lacks are charged at what was reserved."""
        self.may_be_the_request = fault is Fault.UNAVAILABLE if may_be_the_request is None else may_be_the_request
        """Whether something in this request may be the cause, as with a 500 or a 403, so that others could succeed."""

    @property
    def final(self) -> bool:
        """Whether it is of no use to put the task in other words and try again."""
        return self.fault in (Fault.UNSERVED, Fault.STOPPED)
