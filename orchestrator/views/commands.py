"""The commands that the terminal and the report suggest. Words in capitals are for the user to fill in."""

import re
import shlex

from planact.core.journal.status import Status
from planact.engine.job import Job
from planact.engine.run.result import Result

IN_MEMORY = ":memory:"

_ANSWER, _APPROVE, _DENY = ("answer", "VALUE"), ("approve",), ("deny", "--reason", "TEXT")
_DECISIONS = {"question": (_ANSWER, _DENY), "unknown_outcome": (_ANSWER, _APPROVE, _DENY)}


def command(verb: str, run_id: str, db: str | None, *arguments: str) -> str:
    """`db` is None for the database that the command finds by itself. A URL may hold a password, so is never shown."""
    where = [] if db is None else ["--db", "URL" if "://" in db else db]
    return shlex.join(["planact", verb, run_id, *arguments, *where])


def decision_commands(run_id: str, db: str | None, request_id: str, kind: str) -> list[str]:
    """One for each way to settle a request."""
    return [command(verb, run_id, db, request_id, *rest) for verb, *rest in _DECISIONS.get(kind, (_APPROVE, _DENY))]


def team_flags(job: Job) -> list[str]:
    """A run that was started from Python does not know where its code is."""
    return [] if job.origin else ["--roles", "FILE.py:NAME"]


def resume_flags(result: Result) -> list[str]:
    """Without these, a resume would stop where the run did."""
    if result.status is Status.OVER_BUDGET:
        unit = re.search(r"budget of (?:about )?\S+ (tokens|dollars|seconds|model calls)", result.reason)
        return ["--budget-" + (unit[1] if unit else "tokens").replace("dollars", "usd").replace(" ", "-"), "N"]
    return ["--restart"] if "--restart" in result.reason else []
