"""One unit of work as people see it: a round of the coordinator, an attempt at a task, a repair or a review."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from planact.core.data.json import Json, JsonObject, as_text
from planact.core.journal import keys, request_keys
from planact.core.journal.keys import WorkKind
from planact.core.journal.steps import Kind, Step
from planact.core.llm.messages import Usage
from planact.engine.events.event import clip, event_of
from planact.planner import references
from planact.planner.nodes import Item, Node, TaskState
from planact.planner.plan import Task, record_of
from planact.reflection.rows.agreement import Agreement
from planact.reflection.rows.extractions import Cell
from planact.reflection.rows.findings import agreement_of, cells_of_item
from planact.views import formatting
from planact.views.state.transcript import entries

_OVER = ("succeeded", "failed", "denied", "skipped", "withdrawn", "cancelled")
_SHOWN_ELSEWHERE = ("id", "role", "tool", "estimate")


@dataclass(eq=False, slots=True)
class WorkView:
    scope: str
    kind: WorkKind | None
    standing: Callable[["WorkView"], str]
    """Gives the status of work with no outcome, which depends on how the whole run stands."""
    steps: list[Step] = field(default_factory=list)
    outcome: JsonObject = field(default_factory=dict)
    start: float | None = None
    """On the run's own clock. None if it did no work in this run."""
    end: float = 0
    """Of its latest step."""
    usage: Usage = field(default_factory=Usage)
    text: str = ""
    """The reply that is arriving."""
    node: TaskState | None = None
    source: str = ""
    """The scope of the round or the review that asked for the task."""
    attempted: Task | None = None
    """The task as it stood for this attempt."""
    needs: Sequence["WorkView"] = ()
    items: Sequence["WorkView"] = ()
    """Of a fan-out."""
    waves: list["WorkView"] = field(default_factory=list)
    """Of a map step: its waves, and the packs that answered several items at once."""
    failures: Sequence[tuple["WorkView", "WorkView"]] = ()
    """Each earlier attempt that failed, with its repair."""
    replaced: "WorkView | None" = None
    """The attempt at this task that a revision or a message took out of the plan."""
    teamwork: dict["WorkView", None] = field(default_factory=dict)
    """Of a team's task: the team's rounds, tasks and reviews, in the order in which they came."""

    @property
    def task(self) -> Task | None:
        """For an item, it has the item's id."""
        if self.attempted and isinstance(self.node, Item):
            return self.attempted.model_copy(update={"id": self.node.id})
        return self.attempted

    @property
    def status(self) -> str:
        """As the result has it, except that work which a person refused is `denied`, and not `failed`."""
        status = self.outcome.get("status") or self.standing(self)
        return "denied" if status == "failed" and self._was_denied else status

    @property
    def _was_denied(self) -> bool:
        if self.items:
            return self.tally["denied"] > 0 and not self.tally["failed"]
        decisions = Kind.DECISION.among(self.steps)
        is_refusal = (
            bool(decisions) and decisions[-1].data["choice"] == "deny" and request_keys.digest_in(decisions[-1].key)
        )
        return bool(is_refusal and self.outcome.get("final"))

    @property
    def writes(self) -> Counter[str]:
        """By tool: how many calls that change something it has made, with those of its items and its team."""
        parts = [*self.items, *(work for work in self.teamwork if not (work.node and work.node.parent))]
        writing = {keys.call_of(step.key) for step in Kind.CALL.among(self.steps) if step.data["effect"] != "read"}
        own = Counter(s.data["tool"] for s in Kind.TOOL.among(self.steps) if s.key in writing and s.data["ok"])
        return sum((part.writes for part in parts), own)

    @property
    def got_so_far(self) -> str:
        """For work that has left the plan: what it had done, which stands."""
        done = []
        if self.items:
            done.append(f"finished {self.tally['succeeded']:,} of {formatting.plural(len(self.items), 'row')}")
        done += [f"made {formatting.plural(count, 'call')} of {tool}" for tool, count in self.writes.items()]
        if done:
            return f"It had {' and '.join(done)}."
        return "It had written nothing." if self.steps else "It had not begun."

    @property
    def title(self) -> str:
        return formatting.title(self.scope)

    @property
    def label(self) -> str:
        """The title, and for an item of a fan-out its value."""
        return self.title if self.item is None else f"{self.title} · {formatting.cell(self.item, 60)}"

    @property
    def item(self) -> Json:
        return self.node.value if isinstance(self.node, Item) else None

    @property
    def index(self) -> int:
        """Of an item in its fan-out."""
        return self.node.index if isinstance(self.node, Item) else 0

    @property
    def assignment(self) -> JsonObject:
        """What the task was asked to do, with an item's value in place of `${item}`."""
        given = record_of(self.task) if self.task else {}
        asked = {name: value for name, value in given.items() if name not in _SHOWN_ELSEWHERE}
        return asked if self.item is None else {"item": self.item} | _with_item(asked, self.item)

    @property
    def awaited(self) -> list["WorkView"]:
        """What it comes after, but for its own items and earlier attempts."""
        own = keys.task_of(self.scope)
        return (
            []
            if self.items
            else [work for work in self.needs if keys.task_of(work.scope) != own and work not in self.teamwork]
        )

    @property
    def forecast(self) -> str:
        """The latest, while a fan-out has items to go."""
        forecasts = [step.data["forecast"] for step in Kind.NOTE.among(self.steps) if "forecast" in step.data]
        return formatting.forecast(forecasts[-1]) if forecasts and self.status not in _OVER else ""

    @property
    def doubted_rows(self) -> set[int]:
        """Of a map step: the positions of the items with a value that was not found in them."""
        checked = self.node.fan.checked if isinstance(self.node, Node) and self.node.fan else None
        return {index for index, _ in checked["doubted"]} if checked else set()

    @property
    def values(self) -> list[Cell]:
        """Of an item of a map step: what was extracted from it, with the doubted values first."""
        cells = cells_of_item(self.node) if isinstance(self.node, Item) and self.node.scope == self.scope else []
        return sorted(cells, key=lambda cell: cell.place is not None)

    @property
    def provenance(self) -> str:
        """Of an item: where its result came from, unless that is its own request to a model."""
        if not isinstance(self.node, Item):
            return ""
        if (sampled := self.node.fan.sampled) and self.index in sampled.get("corrected", ()):
            return "corrected by a person"
        return "reused" if self.node.reused else ""

    @property
    def agreement(self) -> Agreement | None:
        return agreement_of(self.node) if self.node and self.items else None

    @property
    def items_ended(self) -> int:
        return sum(item.outcome.get("status") not in (None, "withdrawn") for item in self.items)

    @property
    def was_repaired(self) -> bool:
        return bool(self.failures) and self.status == "succeeded"

    @property
    def tally(self) -> Counter[str]:
        """How many items have each status."""
        return Counter(item.status for item in self.items)

    @property
    def usage_with_items(self) -> Usage:
        attempts = (work for item in self.items for work in (item, *(w for pair in item.failures for w in pair)))
        inner = (work for work in self.teamwork if not (work.node and work.node.parent))
        parts = (
            work.usage_with_items if work.teamwork or work.items else work.usage
            for work in (*attempts, *inner, *self.waves)
        )
        return sum((usage for usage in parts if usage.model_calls), self.usage)

    @property
    def doer(self) -> str:
        return (self.kind and self.kind.role) or (formatting.doer(self.task) if self.task else "")

    @property
    def decision(self) -> str:
        """What a review or a repair decided, which says more than that it succeeded in deciding."""
        return str(self.outcome.get("verdict") or self.outcome.get("action", "")).replace("_", " ")

    @property
    def reason(self) -> str:
        """Why a review or a round decided as it did, in the model's words."""
        replies = (step.data["reply"].get("text", "") for step in reversed(Kind.MODEL.among(self.steps)))
        return str(self.outcome.get("assessment") or (next(replies, "") if "calls" in self.outcome else ""))

    @property
    def output(self) -> Json:
        if isinstance(self.node, Item) and self.node.scope == self.scope and self.node.status == "succeeded":
            return self.node.output  # A check may have had it answered again since its outcome.
        return [item.output for item in self.items] if self.items else self.outcome.get("output")

    @property
    def summary(self) -> str:
        outcome = {"status": self.status, "output": self.output if self.items else ""} | self.outcome
        return event_of("", Step(self.scope, Kind.RESULT, outcome)).summary

    @property
    def activity(self) -> str:
        """What it is doing right now, or else how it ended."""
        if self.items:
            done = self.items_ended
            return " · ".join(
                filter(None, [f"{done:,} of {formatting.plural(len(self.items), 'item')}", self.forecast])
            )
        if self.outcome and self.start is None and not self.outcome.get("error"):
            return "its condition did not hold" if self.status == "skipped" else "reused"
        if self.outcome:
            return self.summary
        if busy := [work for work in self.teamwork if work.steps and not work.outcome]:
            return f"{busy[-1].title}: {busy[-1].activity}"
        if not self.steps:
            awaited = [other.task.id for other in self.needs if other.task and not other.outcome]
            return f"after {', '.join(awaited[:20])}" if awaited else "queued"
        if self.text and self.doer != "critic":
            return "writing: " + clip(self.text[-60:], 60)
        shown = list(entries(self.steps))
        if calls := [entry.summary for entry in shown if entry.step.kind is Kind.CALL]:
            return ", ".join(calls)
        if shown and shown[-1].step.kind in (Kind.REQUEST, Kind.DECISION, Kind.ATTEMPT, Kind.NOTE):
            return ("trying again: " if shown[-1].step.kind is Kind.ATTEMPT else "") + shown[-1].summary
        return "thinking"

    @property
    def seconds(self) -> float | None:
        starts = [work.start for work in (self, *self.items) if work.start is not None]
        return max(work.end for work in (self, *self.items)) - min(starts) if starts else None


def _with_item(value: Json, item: Json) -> Json:
    def looked_up(path: str) -> str:
        with suppress(references.Unresolved):
            return as_text(references.follow(path, lambda _: item))
        return f"${{{path}}}"

    if isinstance(value, dict):
        return {name: _with_item(entry, item) for name, entry in value.items()}
    if isinstance(value, list):
        return [_with_item(entry, item) for entry in value]
    return references.rewrite(value, [references.ITEM], looked_up) if isinstance(value, str) else value
