"""Why a unit of work stops without a result. Nothing is recorded as its outcome: a resume takes it up again."""

from typing import ClassVar

from planact.core.journal.status import Status


class Halt(Exception):
    status: ClassVar[Status]


class Waiting(Halt):
    """For a person."""

    status = Status.WAITING


class OverBudget(Halt):
    status = Status.OVER_BUDGET


class Interrupted(Halt):
    """An outage, a bad key, changed code, a failed write or a lost lease."""

    status = Status.INTERRUPTED


class Outage(Interrupted):
    """No model could be reached."""
