"""Why a unit of work stops without a result. Nothing is recorded as its outcome: a resume takes it up again."""

from typing import ClassVar


class Halt(Exception):
    status: ClassVar[str]


class Waiting(Halt):
    """For a person."""

    status = "waiting"


class OverBudget(Halt):
    status = "over_budget"


class Interrupted(Halt):
    """An outage, a bad key, changed code, a failed write or a lost lease."""

    status = "interrupted"


class Outage(Interrupted):
    """No model could be reached."""
