"""One round of the coordinator: it reads the last round's results, and then answers or starts more tasks.

All its rounds are one conversation. A round ends as soon as it has started tasks, so it holds no slot while they run.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Protocol

from planact.core.budget import Limits
from planact.core.data.json import Json, JsonObject, dumps
from planact.core.journal import keys
from planact.core.journal.rows import CallOutcome, ModelRow, ResultRow, RoundOutcome, ToolRow
from planact.core.journal.steps import Kind, Step
from planact.core.llm.messages import Message, ModelRequest, Reply, ToolCall
from planact.core.llm.serialization import reply_from
from planact.planner.coordinator.new_tasks import NewTasks, PlanSoFar
from planact.planner.coordinator.offer import Offer
from planact.planner.coordinator.text_plan import attempted_plan, plan_from
from planact.planner.plan import record_of
from planact.planner.validation import problems_of, refuse
from planact.roles.agent.loop import Agent, AgentInput, AgentLoop
from planact.roles.agent.loop_detection import LoopDetector
from planact.roles.tools.execution import call_tool
from planact.roles.tools.workspace_tools import READING_TOOLS
from planact.roles.work_context import Failure, WorkContext

_ROUNDS_WATCHED = 6  # enough to see a loop of two alternating calls
_NO_MORE_PLANS = "Go on without a plan: call the other tools yourself, or answer with what you have."

Room = Callable[[int], int]
"""Given a number of results, how many tokens each may take."""


class Progress(Protocol):
    """The run so far."""

    rounds: Sequence[tuple[str, ResultRow]]
    so_far: PlanSoFar
    has_more_to_read: bool
    """Whether what it has reported leaves anything to be read from the workspace."""

    def result_of_call(self, task: str, room: int) -> ToolRow: ...

    def results_of(self, tasks: Sequence[str], room: Room) -> JsonObject: ...

    def news(self, room: Room) -> list[str]:
        """What else has happened since the last round."""


class Round(AgentLoop):
    def __init__(
        self, unit: WorkContext, agent: Agent, agent_input: AgentInput, offer: Offer, progress: Progress, limits: Limits
    ) -> None:
        """`agent_input.accept` checks an answer."""
        offered = [offer.loader] if offer.loader else offer.tools.values()
        tools = {tool.name: tool for tool in (*offered, offer.plan_tool)}
        super().__init__(unit, replace(agent, tools=tools), agent_input)
        self._offer, self._progress, self._limits = offer, progress, limits
        self.tried_a_text_plan = False

    async def begin(self) -> int:
        journal, rounds = self.unit.journal, self._progress.rounds
        if not rounds:
            first = await super().begin()
            self._hear_news()
            return first
        asked = [Kind.MODEL.among(journal.within(scope)) for scope, _ in rounds]
        turns = [[step for step in each if not keys.is_summary(step.key)] for each in asked]
        steps = [step for each in turns for step in each]
        await self.conversation.resume(steps)
        self._offer_again(steps)
        for (_, row), each in list(zip(rounds, turns, strict=True))[-_ROUNDS_WATCHED:-1]:
            calls = reply_from(each[-1].data["reply"]).calls
            if calls and all("effect" in call for call in row["calls"]):
                self.loops.observe(calls, self._results(calls, row), self.tools)
        if calls := reply_from(steps[-1].data["reply"]).calls:
            self._load(calls)
            await self.observe(calls, self._results(calls, rounds[-1][1]))
        self._hear_news()
        if self._progress.has_more_to_read:
            self.offer(READING_TOOLS)
        return (keys.turn_number(steps[-1].key) or 0) + 1

    async def accept(self, answer: Json) -> RoundOutcome:
        asked_for = (self._offer.output or {}).get("properties", {})
        if (draft := attempted_plan(answer)) is None or (draft.keys() <= asked_for.keys()):
            outcome = RoundOutcome(answer=await super().accept(answer))
            return outcome | {"gap": self.gap} if self.gap else outcome
        if self._progress.rounds:
            (new := self._new_tasks()).add_plan(draft)
            return _started(new, [])
        self.tried_a_text_plan = True
        plan = plan_from(draft)
        refuse(problems_of(plan, self._offer.roster, self.unit.view.inputs, self._limits.planned_tasks))
        return {"plan": record_of(plan)}

    async def act(self, reply: Reply, turn: int) -> RoundOutcome | None:
        """Calls of the workspace's tools and questions are made here, and so are those that are refused."""
        self._load(reply.calls)
        new, calls, outcomes = self._new_tasks(), list(reply.calls), list[CallOutcome]()
        for position, call in enumerate(calls):
            key = keys.call(keys.turn(self.unit.scope, turn), position + 1)
            try:
                outcomes.append(self._as_tasks(call, key, new) or {"at": key})
            except ValueError as problem:
                calls[position] = replace(call, error=str(problem))
                outcomes.append({"at": key})
        if all("at" in outcome for outcome in outcomes):
            await super().act(replace(reply, calls=tuple(calls)), turn)
            return None
        room = self.conversation.room_for_results(len(calls))
        for call, outcome in zip(calls, outcomes, strict=True):
            if "at" in outcome:
                await call_tool(self.unit, self.tools, call, outcome["at"], role=self.agent.name, room=room)
        return _started(new, outcomes)

    async def observe(self, calls: Sequence[ToolCall], results: Sequence[Step[ToolRow]]) -> None:
        """A model that gets nowhere with plans may still do the job as a plain agent."""
        try:
            await super().observe(calls, results)
        except Failure:
            plan = self._offer.plan_tool.name
            if not (self._offer.has_every_tool and plan in self.tools and any(call.name == plan for call in calls)):
                raise
            self.withdraw(plan)
            self.loops = LoopDetector()
            self.conversation.add(Message("user", _NO_MORE_PLANS))

    def request(self, key: str, turn: int, last: bool, messages: Sequence[Message]) -> ModelRequest:
        request = super().request(key, turn, last, messages)
        return replace(request, native_tools_only=True) if turn == 1 else request

    def _hear_news(self) -> None:
        for text in self._progress.news(self.conversation.room_for_results):
            self.conversation.add(Message("user", text))

    def _as_tasks(self, call: ToolCall, key: str, new: NewTasks) -> CallOutcome | None:
        offer = self._offer
        if call.error or self.unit.journal.get(key):
            return None
        if call.name == offer.plan_tool.name:
            return {"tasks": new.add_plan({"tasks": []} | call.arguments)}
        if call.name in offer.tools:
            return {"tasks": new.add_call(call), "effect": offer.tools[call.name].effect}
        return None

    def _results(self, calls: Sequence[ToolCall], row: ResultRow) -> list[Step[ToolRow]]:
        def room(results: int) -> int:
            return self.conversation.room_for_results(results * len(calls))

        def result(call: ToolCall, outcome: CallOutcome) -> ToolRow:
            if step := self.unit.journal.find(Kind.TOOL, outcome.get("at", "")):
                return step.data
            if "at" in outcome:
                return {"tool": call.name, "ok": False, "error": "Not made: the user wrote first."}
            if "denied" in row:
                return {"tool": call.name, "ok": False, "error": f"The user turned this down: {row['denied']}"}
            if "effect" in outcome:
                return self._progress.result_of_call(outcome["tasks"][0], room(1))
            return {"tool": call.name, "ok": True, "data": self._progress.results_of(outcome["tasks"], room)}

        return [Step(call.id, Kind.TOOL, result(call, each)) for call, each in zip(calls, row["calls"], strict=True)]

    def _offer_again(self, steps: Sequence[Step[ModelRow]]) -> None:
        """In the same order, so that the start of the request stays the same."""
        known = self._offer.tools | {tool.name: tool for tool in READING_TOOLS}
        last = [spec["name"] for spec in next(filter(None, (step.data.get("tools") for step in reversed(steps))))]
        self.offer([known[name] for name in last if name in known])
        if self._offer.plan_tool.name not in last:
            self.withdraw(self._offer.plan_tool.name)

    def _load(self, calls: Sequence[ToolCall]) -> None:
        """Offer the tools that were asked for, or called unasked."""
        if loader := self._offer.loader:
            asked = dumps([call.arguments if call.name == loader.name else call.name for call in calls])
            self.offer([tool for name, tool in self._offer.tools.items() if dumps(name) in asked])

    def _new_tasks(self) -> NewTasks:
        return NewTasks(self._offer, self._progress.so_far, self.unit.view.inputs, self._limits)


def _started(new: NewTasks, calls: list[CallOutcome]) -> RoundOutcome:
    outcome = RoundOutcome(plan=record_of(new.about.model_copy(update={"tasks": [*new.tasks.values()]})), calls=calls)
    return outcome | {"remove": new.remove} if new.remove else outcome
