"""The plans and the writes that were refused and never made good. A run that ends after one has not succeeded.

The coordinator's own calls are tasks, so `ending.py` counts those that fail. These are the ones that only the journal
shows: a call that was refused before it became a task, a write inside a specialist's task, and a failed write after
which nothing new was written.
"""

import re
from collections.abc import Iterator
from functools import cached_property

from planact.core.data.deferred import loaded
from planact.core.data.json import Json, JsonObject, as_text
from planact.core.journal import keys
from planact.core.journal.keys import WorkKind
from planact.core.journal.rows import ToolRow
from planact.core.journal.steps import Kind, Step, Steps
from planact.planner.coordinator.new_tasks import NOTHING_NEW
from planact.planner.coordinator.offer import PLAN
from planact.planner.history import PlanHistory
from planact.planner.nodes import Node
from planact.planner.team import Roster
from planact.reflection.doubts import Doubt
from planact.roles.tools.effects import effects_of
from planact.roles.tools.workspace_tools import RESERVED_NAMES, STAYS_IN_THE_RUN

_ADMITS = re.compile(
    r"(?i)\b(?:not|no|never|cannot|unable|denied|refused|declined|rejected|blocked|failed|already|nicht|pas)\b"
    r"|n['’]t\b|[未没不拒]"
)


def unmade(journal: Steps, history: PlanHistory, roster: Roster, answer: Json) -> str | None:
    """A sentence on the first such refusal. What came before the user's latest message no longer counts."""
    if not history.denials and all(step.data["ok"] for step in journal.of_kind(Kind.TOOL)):
        return None
    return next(_Refusals(journal, history, roster).sentences(answer), None)


def replaced_writes(journal: Steps) -> Iterator[Doubt]:
    """Code cannot tell a corrected call from one about something else, as when one payee fails and the next is paid."""
    if all(step.data["ok"] for step in journal.of_kind(Kind.TOOL)):
        return
    effects = [effect for effect in effects_of(journal, lambda _: True) if effect["tool"] not in STAYS_IN_THE_RUN]
    made = {(effect["tool"], effect["digest"]) for effect in effects if effect["status"] == "done"}
    tools = {tool for tool, _ in made}
    failed = {(effect["tool"], effect["digest"]): effect for effect in effects if effect["status"] == "failed"}
    for call, effect in failed.items():
        if call not in made and (tool := effect["tool"]) in tools:
            yield Doubt(task=effect["task"], why=f"A call of {tool} failed, and only other calls of it took effect.")


class _Refusals:
    def __init__(self, journal: Steps, history: PlanHistory, roster: Roster) -> None:
        self._journal, self._history = journal, history
        tools = list(roster.every_tool())
        self._known = {tool.name for tool in tools} | RESERVED_NAMES
        self._writing = {tool.name for tool in tools if tool.effect != "read"} - STAYS_IN_THE_RUN
        self._finished_ids = {node.id for node in history.graph.nodes.values() if node.status == "succeeded"}
        self._first_round = history.messages[-1].round if history.messages else 0

    def sentences(self, answer: Json) -> Iterator[str]:
        rounds = self._history.rounds
        if rounds and (reason := rounds[-1][1].get("denied")) is not None and self._is_recent(rounds[-1][0]):
            yield f"A person turned the last plan down. {reason}".strip()
        failed = [step for step in self._journal.of_kind(Kind.TOOL) if not step.data["ok"]]
        for step in sorted(failed, key=lambda step: keys.in_order(step.key)):
            scope, row = keys.parse(step.key), step.data
            if scope.kind is WorkKind.PLAN and not scope.team and self._is_recent(step.scope) and self._stands(step):
                what = "A plan" if self._is_plan(row) else f"A call of {row['tool']}"
                yield f"{what} was refused, and never made good: {row['error'].rstrip('.')}."
            elif self._is_unmade_write(step, answer) or self._is_followed_by_no_write(step):
                yield f"Task {scope.name!r} did not make its call of {row['tool']}: {row['error'].rstrip('.')}."

    def _is_unmade_write(self, refused: Step[ToolRow], answer: Json) -> bool:
        """In a specialist's task that succeeded all the same. A later turn may make it good, or a later task."""
        row, node = refused.data, self._finished.get(refused.scope)
        if node is None or row["tool"] not in self._writing or row.get("unknown"):
            return False
        made = self._made_by_tool.get(row["tool"], {})
        in_same_task = made.get(refused.scope, 0)
        if in_same_task > (keys.turn_number(refused.key) or 0):
            return False
        if self._latest_change.get(row["tool"], 0) > node.origin.number:
            return False
        # A person's or a policy's no is not a fault, so there it is enough that the answer does not hide it.
        return not ((row.get("refused") or in_same_task) and _ADMITS.search(as_text(loaded(answer))))

    def _is_followed_by_no_write(self, failed: Step[ToolRow]) -> bool:
        """For the coordinator's own write. A later call that only reused an earlier effect has not made it good."""
        node = self._history.graph.nodes.get(keys.task_of(failed.key) or "")
        if node is None or node.direct in (None, "read") or (node.status, node.scope) != ("failed", failed.scope):
            return False
        if failed.data.get("unknown") or not self._is_recent(node.origin.scope):
            return False
        return self._latest_new_write.get(failed.data["tool"], 0) <= node.origin.number

    @cached_property
    def _latest_new_write(self) -> dict[str, int]:
        """For each tool: the number of the last change of the plan whose tasks really called it."""
        latest: dict[str, int] = {}
        for step in self._journal.of_kind(Kind.TOOL):
            if step.data["ok"] and not step.data.get("reused") and (node := self._finished.get(step.scope)):
                latest[step.data["tool"]] = max(latest.get(step.data["tool"], 0), node.origin.number)
        return latest

    @cached_property
    def _finished(self) -> dict[str, Node]:
        """By the scope of each piece of work that succeeded: the task of the run's own plan that it is part of."""
        return {
            state.scope: top.top
            for top in self._history.graph.with_items()
            if _round_of(top.top.origin.scope) >= self._first_round
            for state in (top, *(top.inner.at_any_depth() if top.inner else ()))
            if state.status == "succeeded"
        }

    @cached_property
    def _made_by_tool(self) -> dict[str, dict[str, int]]:
        """For each tool that writes: the scopes that called it with success, and the last turn in which each did."""
        made: dict[str, dict[str, int]] = {}
        for step in self._journal.of_kind(Kind.TOOL):
            if step.data["ok"] and step.data["tool"] in self._writing:
                made.setdefault(step.data["tool"], {})[step.scope] = keys.turn_number(step.key) or 1
        return made

    @cached_property
    def _latest_change(self) -> dict[str, int]:
        """For each of those tools: the number of the last change of the plan whose tasks called it."""
        return {
            tool: max((self._finished[scope].origin.number for scope in made if scope in self._finished), default=0)
            for tool, made in self._made_by_tool.items()
        }

    def _is_recent(self, round_scope: str) -> bool:
        return int(keys.parse(round_scope).own_name) >= self._first_round

    def _is_plan(self, row: ToolRow) -> bool:
        return row["tool"].startswith(PLAN) and row["tool"] not in self._known

    def _stands(self, refused: Step[ToolRow]) -> bool:
        """For a call of the coordinator's. It may do the work in another way, but a write must lead to a write."""
        row, number = refused.data, int(keys.parse(refused.key).own_name)
        if self._is_plan(row):
            tasks = self._tasks_of(refused)
            writes = any(str(task.get("tool")) in self._writing for task in tasks)
            is_done = bool(tasks) and all(str(task.get("id")) in self._finished_ids for task in tasks)
            if NOTHING_NEW in row["error"] or (is_done and not writes):
                return False
        else:
            writes = row["tool"] in self._writing
            if row["tool"] in self._known and not writes:
                return False
        later = {scope for scope, node in self._finished.items() if _round_of(node.origin.scope) >= number}
        return not any(later & made.keys() for made in self._made_by_tool.values()) if writes else not later

    def _tasks_of(self, refused: Step[ToolRow]) -> list[JsonObject]:
        turn, position = keys.place_of_call(refused.key) or ("", 0)
        step = self._journal.find(Kind.MODEL, turn)
        tasks = step.data["reply"]["calls"][position - 1].get("arguments", {}).get("tasks") if step else None
        return [task for task in tasks if isinstance(task, dict)] if isinstance(tasks, list) else []


def _round_of(scope: str) -> float:
    """A revision comes after every round, and the user's own plan before them."""
    parts = keys.parse(scope)
    return int(parts.own_name) if parts.kind is WorkKind.PLAN else float("inf") if parts.kind else 0
