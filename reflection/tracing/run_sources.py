"""What a run was given or found, read from its journal. What an agent merely said is not among it."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property, partial

from planact.core.data.deferred import Deferred
from planact.core.data.json import Json, JsonObject, loads
from planact.core.journal import keys
from planact.core.journal.rows import ModelRow, ToolRow
from planact.core.journal.spill import as_held
from planact.core.journal.steps import Kind, Step, Steps
from planact.core.redaction import has_placeholder
from planact.core.workspace import output_name
from planact.planner.fan_out.fan_out import causes
from planact.planner.history import PlanHistory
from planact.planner.nodes import Item, TaskState, has_results
from planact.planner.plan import TaskKind, kind_of
from planact.reflection.tracing.contents import Source
from planact.reflection.tracing.trace import Tracer
from planact.roles.tools.workspace_tools import RESERVED_NAMES

_ATTACHED_TEXT = re.compile(r"^# Attached files .*\n((?:.+\n?)+)", re.MULTILINE)
_CHART_TOOLS = ("chart_query", "write_chart")
_LONGEST_ARGUMENT = 60
MOST_ITEMS = 10_000
_FAR_ITEM = re.compile(r"\[\d{5,}\]")


class RunSources:
    def __init__(self, journal: Steps, history: PlanHistory, scopes: Collection[str] | None = None) -> None:
        """`history` is of the run's own plan. With `scopes`, only the work in those counts."""
        self._journal, self._history, self._scopes = journal, history, scopes

    @cached_property
    def all(self) -> list[Source]:
        return [*self.found, *self.given, *self._wording(), *self._said_before_redaction()]

    def tracer(self) -> Tracer:
        opened = self._journal.of_kind(Kind.OPEN)
        today = datetime.fromtimestamp(opened[0].at if opened else 0, UTC).date()
        return Tracer(self.all, self._history.goal, today)

    @cached_property
    def calls(self) -> list[tuple[Step[ToolRow], JsonObject, bool]]:
        """Each call that ran, the latest first, with its arguments and whether it only reads."""
        calls = []
        for step in reversed(self._journal.of_kind(Kind.TOOL)):
            if not self._counts(step.scope) or _only_echoes(step.data, self._too_long):
                continue
            if intent := self._journal.find(Kind.CALL, keys.intent(step.key, 1)):
                calls.append((step, intent.data["arguments"], intent.data["effect"] == "read"))
            elif step.data.get("reused"):
                calls.append((step, {}, False))
        return calls

    @cached_property
    def found(self) -> list[Source]:
        """The results of queries, of map steps over items, and of calls. A later attempt's come first."""
        sources = [
            Source(_result_of(state), state.scope, state.task.worker)
            for state in reversed(self._states)
            if self._gives_evidence(state)
        ]
        sources += [Source(list(state.notes), state.scope, "sql") for state in self._states if state.notes]
        for step, arguments, reads in self.calls:
            if step.data["ok"]:
                sources.append(
                    Source(as_held(step.data, "data"), step.key, step.data["tool"], _facts_in(arguments, reads))
                )
        for artifact in self._journal.of_kind(Kind.ARTIFACT):
            call = self._journal.find(Kind.TOOL, keys.call_of_origin(artifact.data["origin"]))
            if call and self._counts(call.scope) and call.data["tool"] not in RESERVED_NAMES:
                sources.append(Source(as_held(artifact.data, "content"), call.key, call.data["tool"]))
        return sources

    @cached_property
    def given(self) -> list[Source]:
        """The data that came with the job: inputs, attached text, earlier turns and memories."""
        recall = self._journal.find(Kind.RECALL, keys.RECALL)
        memories = recall.data["memories"] if recall else []
        values = [*self._history.brief.named_inputs.values(), *self._attached_texts(), *self._texts_of_steps()]
        values += [_standing(entry["content"]) for entry in memories if entry["kind"] in ("turn", "fact")]
        return [Source(value) for value in values]

    @cached_property
    def has_seen_pictures(self) -> bool:
        """Whether an agent was shown an image or a PDF, whose figures code cannot see. The run's own charts aside."""
        if not (self._history.brief.files or self._journal.with_files or self._journal.get(keys.RECALL)):
            return False
        charts = (step for step in self._journal.with_files if step.data.get("tool") in _CHART_TOOLS)
        drawn = {file["sha256"] for step in charts for file in step.data["files"]}
        messages = (message for step in self._turns for message in step.data["sent"])
        return any(file["sha256"] not in drawn for message in messages for file in message.get("files", ()))

    def _wording(self) -> Iterator[Source]:
        """The goal, instructions, schemas, queries, arguments and errors. A figure may repeat any of them."""
        yield Source(self._history.goal, is_wording=True)
        asked = [(_facts_in(arguments, reads), step.data.get("error")) for step, arguments, reads in self.calls]
        yield Source([[*arguments.values(), error] for arguments, error in asked], is_wording=True)
        decided = self._journal.of_kind(Kind.DECISION)
        yield Source([step.data.get("reason") for step in decided], is_wording=True)
        tasks = (state.task for state in self._states if not isinstance(state, Item))
        yield Source([[task.instruction, task.sql, task.when and task.when.value] for task in tasks], is_wording=True)
        recall = self._journal.find(Kind.RECALL, keys.RECALL)
        offers: list[Json] = [_standing(entry["content"]) for entry in recall.data["memories"]] if recall else []
        for row in (step.data for step in self._turns):
            offers += [message.get("content") for message in row["sent"][:1] if message["role"] == "system"]
            offers += [
                row.get("schema"),
                *(tool for tool in row.get("tools", ()) if tool["name"] not in RESERVED_NAMES),
            ]
        yield Source(offers, is_wording=True)

    def _said_before_redaction(self) -> Iterator[Source]:
        """An earlier process may have had a value of which this one has only a placeholder.

        So whatever a model said in that process counts as found, rather than be doubted for want of that value.
        """
        values = (source.value for source in (*self.found, *self.given, Source(self._history.goal)))
        lost_values = self._journal.redacted or getattr(self._history.brief, "redacted", False)
        if lost_values and any(map(has_placeholder, values)):
            opened = self._journal.of_kind(Kind.OPEN)[-1].at
            is_shared = getattr(self._journal, "shared", False)
            earlier = (step for step in self._journal.of_kind(Kind.MODEL) if is_shared or step.at < opened)
            yield Source([step.data["reply"].get("text") for step in earlier], is_wording=True)

    def _attached_texts(self) -> Iterator[Json]:
        """As the agents were shown them, a line for each file."""
        has_files = self._history.brief.files or self._journal.with_files or self._journal.get(keys.RECALL)
        pages = (step.data["sent"][1:2] for step in self._turns if step.data.get("reset")) if has_files else ()
        sections = (_ATTACHED_TEXT.search(page[0].get("content", "")) for page in pages if page)
        for line in dict.fromkeys(line for section in sections if section for line in section[1].split("\n")):
            with suppress(ValueError):
                yield loads(line[line.index(': "') + 2 :])

    def _texts_of_steps(self) -> Iterator[Deferred]:
        """The files that a map step with no items has read, whole or a part at a time."""
        if self._history.brief.files or self._journal.with_files or self._journal.get(keys.RECALL):
            for step in self._turns:
                if step.data["role"] == "map" and step.data.get("reset"):
                    yield Deferred(partial(_files_sent, step.data), 0)

    @cached_property
    def _turns(self) -> list[Step[ModelRow]]:
        """The agents' requests. A map step over items is no agent: its results are evidence, and its input is not."""
        steps = self._journal.of_kind(Kind.MODEL)
        return [s for s in steps if not (s.data["role"] == "map" and "[" in s.key) and self._counts(s.scope)]

    @cached_property
    def _states(self) -> list[TaskState]:
        states = self._history.graph.at_any_depth()
        return [s for s in states if not (isinstance(s, Item) and s.index >= MOST_ITEMS) and self._counts(s.scope)]

    @cached_property
    def _too_long(self) -> set[str]:
        """The artifacts of the fan-outs that are not read here to their ends. What an agent read of one counts."""
        fans = (node for node in self._history.graph.nodes.values() if len(node.items or ()) > MOST_ITEMS)
        return {output_name(node.id) for node in fans if kind_of(node.task) is not TaskKind.SPECIALIST}

    def _gives_evidence(self, state: TaskState) -> bool:
        """A result that no work produced was given by a person, in a fork."""
        if not has_results(state):
            return False
        if state.items is not None:
            return kind_of(state.task) is not TaskKind.SPECIALIST or bool(self.calls)
        if isinstance(state, Item) and (state.kept or kind_of(state.task) in (TaskKind.MAP, TaskKind.SQL)):
            return False
        return kind_of(state.task) is TaskKind.SQL or not self._journal.get(keys.start(state.scope))

    def _counts(self, scope: str) -> bool:
        """No agent has read the items far down a fan-out, and reading them all could take minutes."""
        return scope in self._scopes if self._scopes is not None else not _FAR_ITEM.search(scope)


def _result_of(state: TaskState) -> Json:
    """A fan-out's has a row for each item. A specialist's result is only its word, so that row has just its item."""
    if state.items is None:
        return state.held
    is_said = kind_of(state.task) is TaskKind.SPECIALIST

    def rows() -> Json:
        items = state.items or []
        read = [{"item": each.value, "result": None if is_said else each.output} for each in items[:MOST_ITEMS]]
        examples = causes([each for each in items if each.error])  # as the coordinator is told of them
        failed = [{"item": each.value, "error": each.error, "items": count} for each, count in examples]
        by_status = Counter(each.status for each in items)
        return {"items": read, "failed": failed, "in all": len(items), "by status": by_status}

    return Deferred(rows, 0)


def _files_sent(request: ModelRow) -> Json:
    """The values that follow them may be another agent's words."""
    texts = (message.get("content", "") for message in request["sent"] if message["role"] == "user")
    return [text.partition("\n\n# Given (data")[0] for text in texts if text.startswith("# The file ")]


def _standing(memory: Json) -> Json:
    """An earlier turn that failed may have made its answer up, so that answer backs nothing."""
    has_failed = isinstance(memory, dict) and memory.get("status") == "failed"
    return memory | {"answer": None} if has_failed else memory


def _only_echoes(row: ToolRow, evidence: Collection[str]) -> bool:
    """The workspace's tools repeat what was written, unless they read an input or a file, which is version 0."""
    if row["tool"] not in RESERVED_NAMES or row["tool"] == "ask_user":
        return False
    reads = row.get("reads", ())
    return not any(version == 0 or name.startswith("input:") or name in evidence for name, version in reads)


def _facts_in(arguments: JsonObject, reads: bool) -> JsonObject:
    """The long text of a write, such as a report, is the model's own words, and cannot back its figures."""
    if reads:
        return arguments
    return {
        name: each for name, each in arguments.items() if not isinstance(each, str) or len(each) <= _LONGEST_ARGUMENT
    }
