"""What waits for a person in a run, as the cards of the inbox."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import networkx

from planact.core.data.json import Json, JsonObject
from planact.core.journal import keys, request_keys
from planact.core.journal.keys import WorkKind
from planact.core.journal.rows import RequestRow
from planact.core.journal.steps import Kind, Step
from planact.engine.run.batches import fan_out_of
from planact.engine.run.decisions import lost_arguments
from planact.engine.run.each_row_table import is_for_each_row
from planact.engine.run.receipts import decisions_on, sentences
from planact.planner.nodes import Node
from planact.planner.plan import Plan
from planact.planner.team import Roster
from planact.service.console.argument_form import Field, fields_of
from planact.service.console.sample_form import SampleRow, sample_rows
from planact.service.viewer import Viewer
from planact.views.html.graph import Graph, graph_of
from planact.views.html.wording import with_rows
from planact.views.state.run_view import RunView
from planact.views.state.work_view import WorkView

_ROWS = 1_000
_OTHER_PLANS = 2  # how often the coordinator tries again after a denial
_IDENTIFIER = re.compile(r"(^|_)(id|no|number|order|code|year|zip|phone|account|version)$", re.IGNORECASE)


@dataclass(frozen=True)
class Card:
    """One request, or all the waiting approvals of one fan-out or one reply."""

    id: str
    requests: list[Step[RequestRow]]
    run: RunView
    roster: Roster

    @property
    def first(self) -> RequestRow:
        return self.requests[0].data

    @property
    def is_batch(self) -> bool:
        return self.id != self.first["id"]

    @property
    def ids(self) -> set[str]:
        return {request.data["id"] for request in self.requests}

    @property
    def shown(self) -> list[Step[RequestRow]]:
        return self.requests[:_ROWS]

    @staticmethod
    def remark_of(request: RequestRow) -> str:
        """A request's message, unless the heading says as much."""
        return "" if request["message"] == f"Allow this call of {request.get('tool')}?" else request["message"]

    @property
    def allowable(self) -> list[RequestRow]:
        """A request for each tool that may be allowed for the rest of the run."""
        rows = (request.data for request in self.requests)
        return list({row["tool"]: row for row in rows if "can_allow" in row}.values())

    @property
    def hint(self) -> str:
        return next((request.data["hint"] for request in self.requests if "hint" in request.data), "")

    @property
    def argument_names(self) -> list[str]:
        return list(dict.fromkeys(name for request in self.shown for name in request.data.get("arguments", {})))

    @property
    def asker(self) -> str:
        if self.first["kind"] == "sample":
            return "" if is_for_each_row(self.run.job) else self.map_step.name
        if self.is_batch:
            return keys.parse(self.id).title
        return with_rows(self.work.label) if self.work.task else self.work.doer

    def singly(self) -> Iterator["Card"]:
        """A card for each request."""
        return (replace(self, id=request.data["id"], requests=[request]) for request in self.requests)

    @property
    def work(self) -> WorkView:
        return self.run.at(self.requests[0].scope)

    @property
    def fields(self) -> list[Field]:
        """For editing the call. A call that is to be made again keeps its arguments."""
        is_repeat = self.requests[0].key == request_keys.repeat_request(self.first.get("call", ""))
        editable = self.first["kind"] == "approval" and not is_repeat
        return fields_of(self._schema(), self.first.get("arguments", {})) if editable else []

    @property
    def map_step(self) -> Node:
        """The one of which this is a sample."""
        assert isinstance(self.work.node, Node)
        return self.work.node

    @property
    def sample_rows(self) -> list[SampleRow]:
        return sample_rows(self.first["arguments"], self.map_step)

    @property
    def forecast(self) -> str:
        """Of a sample: its message, without the question that the buttons ask and the counts that the card has."""
        return re.sub(r"Go on with all [\d,]+ items\? Forecast for .*? items:", "Forecast:", self.first["message"])

    @property
    def doubt(self) -> str:
        """Of an unknown outcome: what happened, without the choices, which the buttons name in their own words."""
        return self.first["message"].rpartition(" If it did")[0] or self.first["message"]

    @property
    def lost_arguments(self) -> list[str]:
        """If there are any, the call cannot be made."""
        return lost_arguments(self.run.stored, self.requests[0])

    @property
    def totals(self) -> list[str]:
        """The arguments of a batch that are numbers in every call, and so can be added up."""
        calls = [request.data.get("arguments", {}) for request in self.shown]
        amounts = (name for name in self.argument_names if not _IDENTIFIER.search(name))
        return [name for name in amounts if all(_is_amount(call.get(name)) for call in calls)]

    @cached_property
    def finished_tasks(self) -> dict[str, WorkView]:
        """The tasks of the plan under review that are done, and that keep their results if it runs as it is."""
        plan, known = Plan.model_validate(self.first["arguments"]), self.run.planned
        same = {
            task.id: work
            for task in plan.tasks
            if (work := known.get(task.id)) and work.status == "succeeded" and work.task == task
        }
        waits = plan.graph()
        redone = {later for task in plan.tasks if task.id not in same for later in networkx.descendants(waits, task.id)}
        return {name: work for name, work in same.items() if name not in redone}

    @property
    def repeated_tasks(self) -> list[str]:
        """The tasks that are done, and that the plan under review would run again."""
        done = {name for name, work in self.run.planned.items() if work.status == "succeeded"}
        names = (task["id"] for task in self.first["arguments"]["tasks"])
        return [name for name in names if name in done and name not in self.finished_tasks]

    @property
    def may_ask_for_another_plan(self) -> bool:
        """If not, denying a plan ends the run. That is so for the program's own, the critic's, and a third."""
        history, job = self.run.history, self.run.job
        if self.first["kind"] != "plan" or self.work.kind is not WorkKind.PLAN:
            return False
        denied = [step for step in history.of_kind(Kind.DECISION) if request_keys.is_about_plan(step.key)]
        denials = sum(step.data["choice"] == "deny" for step in denied)
        return (job.plan is None or bool(history.of_kind(Kind.MESSAGE))) and denials < _OTHER_PLANS

    @property
    def graph(self) -> Graph:
        """Of the plan under review."""
        tasks = Plan.model_validate(self.first["arguments"]).tasks
        pending = {task.id: WorkView(task.id, WorkKind.TASK, lambda _: "pending", attempted=task) for task in tasks}
        return graph_of(pending | self.finished_tasks)

    def _schema(self) -> JsonObject:
        """From the tool, or if this process lacks it, from what the model was shown."""
        name, node = self.first.get("tool"), self.work.node
        with suppress(LookupError):
            if node:
                roster = self.roster.inside(node.place.teams)
                return roster.tool_for(node.task.model_copy(update={"tool": name})).parameters.schema
        offered = (spec for step in Kind.MODEL.among(self.work.steps) for spec in step.data.get("tools", ()))
        return next((spec.get("parameters", {}) for spec in offered if spec["name"] == name), {})


def cards_of(run: RunView, roster: Roster) -> list[Card]:
    groups: defaultdict[str, list[Step[RequestRow]]] = defaultdict(list)
    for request in run.requests:
        groups[_card_id(run, request)].append(request)
    return [Card(name, group, run, roster) for name, group in groups.items()]


def what_became_of(run: RunView, card_id: str, who: Viewer) -> str:
    """For a card that has left the page: who decided what, or why it no longer waits."""
    asked = [step for step in run.history.of_kind(Kind.REQUEST) if card_id in (step.data["id"], _card_id(run, step))]
    asked = [step for step in asked if who.sees_all or who.may_decide(step.data["kind"])]
    if not {step.key for step in run.requests}.isdisjoint(step.key for step in asked):
        return "This still waits. Reload the page to see it."
    return " ".join(sentences(decisions_on(run.history, asked))) or "This no longer waits: the run has moved on."


def _card_id(run: RunView, request: Step[RequestRow]) -> str:
    """The scope of the outermost fan-out whose batch the request is in, its reply, or else its own id."""
    nodes = [run.at(scope).node for scope in (request.scope, *keys.teams_around(request.key))]
    fan_outs = [node.parent.scope for node in nodes if node and node.parent and fan_out_of(request)]
    if fan_outs:
        return fan_outs[-1]
    reply = request.data.get("reply")
    others = (step for step in run.history.of_kind(Kind.REQUEST) if step is not request)
    return reply if reply and any(step.data.get("reply") == reply for step in others) else request.data["id"]


def _is_amount(value: Json) -> bool:
    """A Decimal is stored as text."""
    return type(value) in (int, float) or (isinstance(value, str) and bool(re.fullmatch(r"-?\d+\.\d+", value)))
