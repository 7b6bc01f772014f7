"""What a run's models did not see of what they were given: the rest of something long, or parts of a document."""

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import PurePath

from planact.core.data.json import JsonObject, dumps
from planact.core.journal import keys
from planact.core.journal.keys import WorkKind
from planact.core.journal.rows import InPart, ModelRow
from planact.core.journal.steps import Kind, Step, Steps
from planact.planner import references
from planact.planner.history import PlanHistory
from planact.planner.nodes import Node, TaskState
from planact.planner.plan import TaskKind, kind_of, record_of
from planact.planner.team import Roster
from planact.reflection.doubts import Doubt
from planact.reflection.tracing.figures import figures_in
from planact.reflection.verdict import Verdict

_PAGING = ("read_artifact", "read_document")
_SEARCHING = ("search_artifacts", "search_documents", "query_results")
_WARNING = ("read_artifact", "read_document", "fetch_page")
_ONLY_NAMES = "input:files"
_ASKS_A_COUNT = re.compile(r"(?i)\b(?:how many|number of|count)\b")


def notices(journal: Steps) -> list[Doubt]:
    """Why the text of a document that was read may differ from what its author saw."""
    found = [(note.data["file"], note.data["text"]) for note in journal.of_kind(Kind.NOTE) if "file" in note.data]
    results = (step.data.get("data") for step in journal.of_kind(Kind.TOOL) if step.data["tool"] in _WARNING)
    found += [
        (result["source"], f"{result['source']}: {result['warning']}.")
        for result in results
        if isinstance(result, dict) and {"source", "warning"} <= result.keys()
    ]
    whys = sorted({(name, text.removeprefix(f"{name}: ")) for name, text in found})
    return [Doubt(value=name, why=why[0].upper() + why[1:]) for name, why in whys]


class PartlyRead:
    """Each request says what it showed only in part. That is a doubt, unless the rest was read or passed on."""

    def __init__(self, journal: Steps, history: PlanHistory, verdict: Verdict, roster: Roster) -> None:
        self._journal, self._history, self._verdict = journal, history, verdict
        self._see_inputs = {tool.name for tool in roster.every_tool() if tool.parameters.context_name}

    def doubts(self) -> list[Doubt]:
        steps = [step for step in self._journal.of_kind(Kind.MODEL) if "in_part" in step.data]
        found = (doubt for step in sorted(steps, key=_place) for doubt in self._doubts_in(step))
        return list({(doubt.task, doubt.value, doubt.why): doubt for doubt in found}.values())

    def _doubts_in(self, step: Step[ModelRow]) -> Iterator[Doubt]:
        scope, state = keys.parse(step.key), self._succeeded.get(step.scope)
        if not (state or scope.kind is WorkKind.PLAN or self._wrote_the_answer(step.scope)):
            return
        if scope.team and str(scope.team) not in self._succeeded:
            return
        turns = self._turns_of(step.scope)
        calls = [call for turn in turns for call in turn.data["reply"].get("calls", ())]
        later = [call for turn in turns if _place(turn) >= _place(step) for call in turn.data["reply"].get("calls", ())]
        if any(call["name"] in _SEARCHING for call in calls):
            return
        asked = state.task.instruction if state else self._history.goal
        for part in step.data["in_part"]:
            if not self._matters(part) or self._went_on(part, later) or self._is_for_others(part, state):
                continue
            if _ASKS_A_COUNT.search(asked) and self._rows_in(part, step.scope) in _counts_in(turns[-1]):
                continue  # a preview says how many rows there are
            who = "Its agent" if state else f"The {scope.kind.role if scope.kind else 'agent'}"
            why = f"{who} was shown only part of this, and never read the rest."
            yield Doubt(task=keys.task_of(step.key), value=_title_of(part), why=why)

    def _matters(self, part: InPart) -> bool:
        """A page also cuts memories and the like. What a fan-out's writes gave is only their receipts."""
        kind, _, own = part["name"].rpartition(":")
        if "tool" in part:
            return True
        if kind == "output":
            return own not in self._fan_outs_that_wrote
        return part["name"] != _ONLY_NAMES and (kind == "input" or own == references.ITEM or own in self._files)

    def _went_on(self, part: InPart, later: list[JsonObject]) -> bool:
        """Whether it was paged to its end, asked for again in another way, or given to a tool or a task by name."""
        if part["name"] in self._read_to_the_end:
            return True
        if part["name"] == references.ITEM:  # it can only be read in the list that it came from
            return any(call["name"] in _PAGING for call in later)
        others = [call for call in later if call["name"] not in _PAGING]
        if part["name"].startswith("input:") and any(call["name"] in self._see_inputs for call in others):
            return True
        return any(call["name"] == part.get("tool") or _names(dumps(call.get("arguments")), part) for call in others)

    def _is_for_others(self, part: InPart, state: TaskState | None) -> bool:
        """Everyone is shown the inputs and earlier results. Those concern a specialist if its instruction says so."""
        if part["name"].startswith("result:") or part["name"] == references.ITEM:
            return False
        if state and _names(state.task.instruction, part):
            return False
        is_handed_on = state is None and "tool" not in part and not part["name"].startswith("output:")
        return (is_handed_on and self._has_agents) or part["name"] in self._used or _names(self._plan_as_text, part)

    def _rows_in(self, part: InPart, scope: str) -> int | None:
        kind, _, own = part["name"].rpartition(":")
        if kind == "input":
            value = self._history.brief.named_inputs.get(own)
        elif kind == "output" and (node := self._history.graph.nodes.get(own)):
            value = node.items or node.output
        else:
            results = (step.data for step in Kind.TOOL.among(self._journal.within(scope)))
            value = next((row["data"] for row in results if row.get("artifact") == part["name"]), None)
        lists = [each for each in (value.values() if isinstance(value, dict) else [value]) if isinstance(each, list)]
        return max(map(len, lists), default=None)

    def _wrote_the_answer(self, scope: str) -> bool:
        """The critic answers for what it read only if it did not just accept another's words."""
        review = self._journal.outcome(scope)
        if not review or review["type"] != "review" or review["verdict"] != "accept":
            return False
        drafts = [node.output for node in self._history.graph.last() if not node.fan]
        if (draft := self._verdict.draft) and draft["type"] == "answer":
            drafts.append(draft["answer"])
        return review["answer"] not in drafts

    def _turns_of(self, scope: str) -> list[Step[ModelRow]]:
        """All the rounds of a coordinator are one conversation."""
        own = keys.parse(scope)
        if own.kind is not WorkKind.PLAN:
            return list(Kind.MODEL.among(self._journal.within(scope)))
        return [step for step in self._rounds if keys.parse(step.key).team == own.team]

    @cached_property
    def _rounds(self) -> list[Step[ModelRow]]:
        return [step for step in self._journal.of_kind(Kind.MODEL) if step.key.startswith(f"{WorkKind.PLAN}/")]

    @cached_property
    def _succeeded(self) -> dict[str, TaskState]:
        """The specialists and the teams, by the scope that did their work."""
        states = (state for state in self._history.graph.at_any_depth() if state.task.role and not state.task.tool)
        return {getattr(state, "kept", None) or state.scope: state for state in states if state.status == "succeeded"}

    @cached_property
    def _nodes(self) -> list[Node]:
        return [state for state in self._history.graph.at_any_depth() if isinstance(state, Node)]

    @cached_property
    def _has_agents(self) -> bool:
        return any(kind_of(node.task) in (TaskKind.SPECIALIST, TaskKind.MAP) for node in self._nodes)

    @cached_property
    def _plan_as_text(self) -> str:
        """What takes data whole: the answer, each fan-out's list, and all but a specialist's task."""
        whole = [record_of(node.task) | {"id": ""} for node in self._nodes if kind_of(node.task) != TaskKind.SPECIALIST]
        lists = [node.task.for_each for node in self._nodes]
        return dumps([self._history.graph.adopted.answer, lists, [list(task.values()) for task in whole]])

    @cached_property
    def _fan_outs_that_wrote(self) -> set[str]:
        scopes = (keys.parse(step.key) for step in self._journal.writes)
        return {keys.without_item(scope.own_name) for scope in scopes if "[" in scope.own_name}

    @cached_property
    def _files(self) -> set[str]:
        made = (file["$file"] for step in self._journal.with_files for file in step.data["files"])
        return {*self._history.brief.files, *made}

    @cached_property
    def _used(self) -> set[str]:
        """The artifacts that a tool has searched, queried or worked on."""
        rows = (step.data for step in self._journal.of_kind(Kind.TOOL) if step.data["tool"] not in _PAGING)
        return {name for row in rows for name, _ in row.get("reads", ())}

    @cached_property
    def _read_to_the_end(self) -> set[str]:
        rows = [step.data for step in self._journal.of_kind(Kind.TOOL) if step.data["tool"] in _PAGING]
        last = [row for row in rows if isinstance(row.get("data"), dict) and "next_offset" not in row["data"]]
        return {row["reads"][0][0] if "reads" in row else row["data"].get("source") for row in last}


def _place(step: Step[ModelRow]) -> tuple[int, list[str]]:
    return keys.in_order(step.key)


def _counts_in(turn: Step[ModelRow]) -> set[float]:
    return {figure.value for figure in figures_in(turn.data["reply"].get("text", ""))}


def _names(text: str, part: InPart) -> bool:
    """Whether the text has its own name. A file's table goes by the file's name without the ending."""
    name = part["name"]
    if not name.startswith("result:"):
        name = PurePath(name.rpartition(":")[2]).stem
    return bool(name) and re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text) is not None


def _title_of(part: InPart) -> str:
    kind, _, own = part["name"].rpartition(":")
    if "tool" in part:
        return f"the result of {part['tool']}"
    return {"input": f"inputs.{own}", "output": f"the result of {own}"}.get(kind, own)
