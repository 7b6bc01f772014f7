"""What waits for a person in a run, as the cards of the inbox."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from planact.core.data.json import JsonObject
from planact.core.journal import keys
from planact.core.journal.keys import WorkKind
from planact.core.journal.rows import RequestRow
from planact.core.journal.steps import Kind, Step
from planact.engine.events.event import clip
from planact.engine.run.batches import fan_out_of
from planact.planner.plan import Plan
from planact.planner.team import Roster
from planact.service.console.argument_form import Field, fields_of
from planact.views.html.graph import Graph, graph_of
from planact.views.state.run_view import RunView
from planact.views.state.work_view import WorkView

PAST_TENSE = {"approve": "approved", "deny": "denied", "answer": "answered"}
_ROWS = 1_000


@dataclass(frozen=True)
class Card:
    """One request, or all the waiting approvals of one fan-out."""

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

    @property
    def remark(self) -> str:
        """The request's message, unless the heading says as much."""
        return "" if self.first["message"] == f"Allow this call of {self.first.get('tool')}?" else self.first["message"]

    @property
    def argument_names(self) -> list[str]:
        return list(dict.fromkeys(name for request in self.shown for name in request.data.get("arguments", {})))

    @property
    def asker(self) -> str:
        return keys.parse(self.id).title if self.is_batch else self.work.label if self.work.task else self.work.doer

    def singly(self) -> Iterator["Card"]:
        """A card for each request."""
        return (replace(self, id=request.data["id"], requests=[request]) for request in self.requests)

    @property
    def work(self) -> WorkView:
        return self.run.at(self.requests[0].scope)

    @property
    def fields(self) -> list[Field]:
        """For editing the call. A call that is to be made again keeps its arguments."""
        is_repeat = self.requests[0].key == keys.repeat_request(self.first.get("call", ""))
        editable = self.first["kind"] == "approval" and not is_repeat
        return fields_of(self._schema(), self.first.get("arguments", {})) if editable else []

    @property
    def graph(self) -> Graph:
        """Of the plan under review."""
        tasks = Plan.model_validate(self.first["arguments"]).tasks
        return graph_of({t.id: WorkView(t.id, WorkKind.TASK, lambda _: "pending", task=t) for t in tasks})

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
        nodes = [run.at(scope).node for scope in (request.scope, *keys.teams_around(request.key))]
        fan_outs = [node.parent.scope for node in nodes if node and node.parent and fan_out_of(request)]
        groups[fan_outs[-1] if fan_outs else request.data["id"]].append(request)
    return [Card(name, group, run, roster) for name, group in groups.items()]


def decisions_of(run: RunView) -> list[str]:
    """Who decided what, a line for each decision or batch."""
    lines: dict[tuple[str, str, str], int] = defaultdict(int)
    asked = {step.data["id"]: step.data for step in run.history.of_kind(Kind.REQUEST)}
    for step in run.history.of_kind(Kind.DECISION):
        decision, request = step.data, asked[step.data["id"]]
        verb = "edited and approved" if "arguments" in decision else PAST_TENSE[decision["choice"]]
        what = {"plan": "the plan", "question": f"“{clip(request['message'], 80)}”"}.get(request["kind"])
        said = clip(decision.get("reason", decision.get("value", "")), 200)
        lines[f"{decision.get('by') or 'Someone'} {verb}", what or request.get("tool", ""), said] += 1
    return [
        f"{who} {f'{count:,} calls of ' if count > 1 else ''}{what}{f': {said}' if said else '.'}"
        for (who, what, said), count in lines.items()
    ]
