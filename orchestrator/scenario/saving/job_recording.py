"""What a saved job's test needs of its run: each kept task's last attempt, as if that had been its first."""

import re
from collections.abc import Iterator

from planact.core.data.json import Json, JsonObject, as_text, dumps
from planact.core.journal import keys, request_keys
from planact.core.journal.keys import WorkKind
from planact.core.journal.steps import Kind
from planact.core.llm.messages import GAVE_UP
from planact.engine.run.stored_run import StoredRun
from planact.planner.nodes import Item, TaskState
from planact.planner.plan import TaskKind, kind_of
from planact.scenario.replay.recording import Exchange, Recording, ToolResult, recording_of
from planact.scenario.replay.secrets import without_secrets
from planact.scenario.saving.job_plan import JobPlan
from planact.testing import accept


class JobRecording:
    """It is only a draft, with the old prompts. One replay of the job then gives the recording that is kept."""

    def __init__(self, stored: StoredRun, job: JobPlan) -> None:
        self._stored, self._job = stored, job
        self._states = [state for node in job.nodes for state in node.items or (node,)]
        self._scopes: dict[str, str] = {}
        """The job's scope for each of the run's."""
        for state in self._states:
            if state.id not in job.calls_made_direct and kind_of(state.task) is not TaskKind.MAP:
                self._scopes |= self._renamed(state)

    def recording(self) -> Recording:
        run = recording_of(self._stored.history)
        results = self._unrecorded_results() | run.results
        draft = Recording(
            format=run.format,
            models=run.models,
            replies={new: each for key, each in run.replies.items() if (new := self._key(key))},
            results={new: each for key, each in results.items() if (new := self._key(key))},
            known={new: each for scope, each in run.known.items() if (new := self._key(scope))},
        )
        for name, call in self._job.calls_made_direct.items():
            draft.results[keys.direct_call(keys.task(name, 1))] = results[call]
        for state in self._states:
            self._add_outcome(draft, state)
        if self._job.needs_a_writer:
            review = keys.turn(keys.numbered(WorkKind.REVIEW, 1), 1)
            draft.replies[review] = _said(dumps(accept(self._stored.ending.output)))
        return draft

    def decisions(self) -> list[JsonObject]:
        """What people answered, refused or changed, and last an approval of all the rest."""
        return [*self._decisions(), {"choice": "approve"}]

    def _renamed(self, state: TaskState) -> dict[str, str]:
        old, new = state.kept if isinstance(state, Item) and state.kept else state.scope, keys.task(state.id, 1)
        prefix = re.compile(rf"(?<=/){re.escape(keys.inside(old))}")
        inner = self._stored.history.with_teamwork([old]) if state.task.role else ()
        return {scope: prefix.sub(lambda _: keys.inside(new), scope, count=1) for scope in inner} | {old: new}

    def _key(self, key: str) -> str | None:
        scope = keys.scope_of(key)
        return self._scopes[scope] + key[len(scope) :] if scope in self._scopes else None

    def _unrecorded_results(self) -> dict[str, ToolResult]:
        """A write that an earlier attempt had made was not made again, and in the job there is no earlier attempt."""
        return {
            step.key: ToolResult(tool=step.data["tool"], arguments="", returns=without_secrets(step.data["data"]))
            for step in self._stored.history.of_kind(Kind.TOOL)
            if step.data.get("reused")
        }

    def _add_outcome(self, draft: Recording, state: TaskState) -> None:
        """For a map step, whose packs and parts need not be replayed, and for a task that a fork gave its result."""
        scope, kind = keys.task(state.id, 1), kind_of(state.task)
        turn, call = keys.turn(scope, 1), keys.direct_call(scope)
        if state.status == "failed" and kind is TaskKind.MAP:
            draft.replies[turn] = _said(f"{GAVE_UP} {state.error}")
        elif state.status != "succeeded" or state.inner or turn in draft.replies or call in draft.results:
            return
        elif kind is TaskKind.MAP:
            draft.known[scope] = {"output": without_secrets(state.output)}
        elif kind is TaskKind.SPECIALIST:
            draft.replies[turn] = _said(as_text(state.output))
        elif kind is TaskKind.CALL:
            draft.results[call] = ToolResult(
                tool=state.task.worker, arguments="", returns=without_secrets(state.output)
            )

    def _decisions(self) -> Iterator[JsonObject]:
        history = self._stored.history
        for request in sorted(history.of_kind(Kind.REQUEST), key=lambda step: keys.in_order(step.key)):
            step, key = history.find(Kind.DECISION, request_keys.decision(request.key)), self._key(request.key)
            if not (step and key) or request.data["kind"] not in ("approval", "question"):
                continue
            decided: JsonObject = dict(step.data)
            details: dict[str, Json] = {"edit": decided.get("arguments"), "reason": decided.get("reason") or None}
            details = {name: value for name, value in details.items() if value is not None}
            details |= {"value": decided["value"]} if "value" in decided else {}
            if details or decided["choice"] != "approve":
                which = {"task": keys.parse(key).task, "tool": request.data.get("tool")}
                yield {"choice": decided["choice"]} | {name: each for name, each in which.items() if each} | details


def _said(text: str) -> Exchange:
    return Exchange(reply={"text": without_secrets(text)}, usd=0)
