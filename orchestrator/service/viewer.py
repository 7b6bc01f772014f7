"""A person who uses the service, and a run as they are shown it.

The restricted view is built from lists of what may be shown, so that a new field stays hidden until it is added here.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from planact.core.data.files import File, files_in
from planact.core.data.json import JsonObject, as_text, dumps, jsonable
from planact.core.errors import PlanactError
from planact.core.journal import keys
from planact.core.journal.status import FINAL_STATUSES, Status
from planact.core.journal.steps import Kind
from planact.engine.events.event import Event
from planact.engine.job import Job
from planact.engine.run.result import Request, Result, result_record
from planact.engine.run.stored_run import StoredRun
from planact.reflection.doubts import Doubt

_PROGRESS = ("open", "start", "result", "request", "decision", "message", "cancel", "end")
_PROGRESS_FIELDS = ("run_id", "seq", "kind", "at", "task", "request_id", "status")
WITH_STAFF = "This is waiting for a member of staff."


class Forbidden(PlanactError):
    """This person may not do that, and a member of staff may."""


@dataclass(frozen=True)
class Viewer:
    caller: str
    """The name under which they start runs."""
    approver: str | None = None
    """Their name as a member of staff, who may see and decide every caller's runs."""
    may_approve: bool = False
    sees_all: bool = False
    """False if they see only a run's answer, its progress and its files."""

    @property
    def name(self) -> str:
        return self.approver or self.caller

    @property
    def is_staff(self) -> bool:
        return self.approver is not None

    def may_decide(self, kind: str) -> bool:
        return self.may_approve or kind == "question"

    def expect_may_decide(self, kind: str) -> None:
        if not self.may_decide(kind):
            raise Forbidden("Only a member of staff may decide this. You may answer your runs' questions.")

    def may_reword(self, job: Job) -> bool:
        """Whether they may change instructions and drop tasks, which asks no more of a team than a goal could.

        Only staff may change a call's arguments, a query, a result, or a plan that the server's own code gave.
        """
        return self.is_staff or (self.may_approve and job.plan is None)

    def result(self, result: Result, files: Mapping[str, File]) -> JsonObject:
        if self.sees_all:
            return result_record(result)
        return {
            "run_id": result.run_id,
            "status": result.status.value,
            "output": self.answer(result),
            "tasks": {name: {"status": task.status.value} for name, task in result.tasks.items()},
            "pending": [self.request(request) for request in result.pending],
            "files": files,
            **self.beside_answer(result),
        }

    def beside_answer(self, result: Result) -> JsonObject:
        """Its doubts and its writes. A restricted view has only the name and the status of each write."""
        effects = [
            vars(each) if self.sees_all else {"tool": each.tool, "status": each.status} for each in result.effects
        ]
        return {"doubts": jsonable(self.doubts(result)), "effects": jsonable(effects)}

    def doubts(self, result: Result) -> list[Doubt]:
        """A restricted view has only those about the answer that it is shown."""
        if self.sees_all or not result.doubts:
            return result.doubts
        shown = self.answer(result)
        text = "" if shown is None else as_text(shown)
        return [each for each in result.doubts if text and (each.value is None or as_text(each.value) in text)]

    def files(self, files: Mapping[str, File], run: StoredRun) -> dict[str, File]:
        """Those of a run's files that they may have.

        A file that a reading tool looked up is that tool's result, so a restricted view has it only if the answer
        names it.
        """
        looked_up = set() if self.sees_all or not files else _looked_up(run)
        if not looked_up:
            return dict(files)
        has_ended = run.ending.status in FINAL_STATUSES
        answer = as_text(self.answer(run.result())) if has_ended else ""
        return {name: file for name, file in files.items() if file.sha256 not in looked_up or file.name in answer}

    def answer(self, result: Result) -> object:
        """A run that falls short without an answer gives its tasks' raw results as its output. Those are left out."""
        output, tasks = jsonable(result.output), result.tasks
        if result.status is Status.SUCCEEDED:
            return output
        sources = [f"${{{name}}}" for name, task in tasks.items() if jsonable(task.output) == output]
        # A result does not say whether a validator refused what the plan names, so a restricted view leaves it out.
        if self.sees_all and result.status is Status.PARTIAL and result.plan and result.plan.answer in sources:
            return output
        return None if sources or (isinstance(output, dict) and output.keys() <= tasks.keys()) else output

    def request(self, request: Request) -> JsonObject:
        if self.sees_all:
            return dict(vars(request))
        message = request.message if request.kind == "question" else WITH_STAFF
        return {"id": request.id, "kind": request.kind, "message": message, "task": request.task}

    def event(self, event: Event) -> str | None:
        """As JSON, or None if it is not for them.

        A restricted view has no streamed text: until a reply is whole, nothing tells an answer from a remark.
        """
        if self.sees_all:
            return event.to_json()
        if event.kind not in _PROGRESS:
            return None
        return dumps({name: value for name in _PROGRESS_FIELDS if (value := getattr(event, name)) is not None})


def _looked_up(run: StoredRun) -> set[str]:
    """The digests of the files that reading tools returned, but for the user's own."""
    reads = {keys.call_of(step.key) for step in run.history.of_kind(Kind.CALL) if step.data["effect"] == "read"}
    files = files_in([step.data["files"] for step in run.history.with_files if step.key in reads])
    return {file.sha256 for file in files} - {file.sha256 for file in run.job.files.values()}
