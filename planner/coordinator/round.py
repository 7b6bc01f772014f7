"""One round of the coordinator: it reads the last round's results, and then answers or starts more tasks.

All its rounds are one conversation. A round ends as soon as it has started tasks, so it holds no slot while they run.
"""

from collections.abc import Sequence
from dataclasses import replace

from planact.core.data.json import Json, dumps
from planact.core.journal import keys
from planact.core.journal.outcomes import Answered, CallOutcome, Changed
from planact.core.journal.rows import ToolRow
from planact.core.journal.steps import Kind, Step
from planact.core.llm.messages import Message, Reply, ToolCall
from planact.core.llm.serialization import reply_from
from planact.planner.coordinator.new_tasks import NewTasks
from planact.planner.coordinator.offer import Offer, hands_over
from planact.planner.coordinator.report import RoundReport, RoundTaken, turns_in
from planact.planner.plan import record_of
from planact.roles.agent.loop import Agent, AgentInput, AgentLoop
from planact.roles.agent.loop_detection import LoopDetector, Sighting, sighting_of
from planact.roles.tools.execution import call_tool
from planact.roles.tools.workspace_tools import READING_TOOLS
from planact.roles.work_context import Failure, WorkContext

_ROUNDS_WATCHED = 6  # enough to see a loop of two alternating calls
_NO_MORE_PLANS = "Go on without a plan: call the other tools yourself, or answer with what you have."


class Round(AgentLoop):
    def __init__(
        self, unit: WorkContext, agent: Agent, agent_input: AgentInput, offer: Offer, report: RoundReport
    ) -> None:
        """`agent_input.accept` checks an answer."""
        offered = [offer.loader] if offer.loader else offer.tools.values()
        tools = {tool.name: tool for tool in (*offered, offer.plan_tool)}
        super().__init__(unit, replace(agent, tools=tools), agent_input)
        self._offer, self._report = offer, report
        self._earlier: Round | None = None
        self._watched: list[Sighting | None] = []
        """What each of the latest rounds saw, if it only called tools."""

    def follow(self, earlier: "Round") -> None:
        """Go on from the round before, which this process still has, without reading it back from the journal."""
        if self._report.rounds and self._report.rounds[-1].scope == earlier.unit.scope:
            self._earlier = earlier

    async def begin(self) -> int:
        if not (rounds := self._report.rounds):
            first = await super().begin()
            self._hear_news()
            return first
        if self._earlier:
            self.conversation.follow(self._earlier.conversation)
            self._watched, self._earlier = self._earlier._watched[1 - _ROUNDS_WATCHED :], None
        else:
            await self.conversation.resume(
                [step for each in rounds for step in turns_in(self.unit.journal, each.scope)]
            )
            self._watched = [self._sighting_of(each) for each in rounds[-_ROUNDS_WATCHED:-1]]
        self._offer_again(self.conversation.offered)
        for sighting in filter(None, self._watched):
            self.loops.note(sighting)

        last = turns_in(self.unit.journal, rounds[-1].scope)[-1]
        if calls := self.conversation.last_calls:
            self._load(calls)
            await self.observe(calls, self._results(calls, rounds[-1]))
        self._watched.append(self.loops.latest if calls and rounds[-1].only_called_tools else None)
        self._hear_news()
        if self._report.has_more_to_read:
            self.offer(READING_TOOLS)
        return (keys.turn_number(last.key) or 0) + 1

    async def accept(self, answer: Json) -> Answered:
        outcome = Answered(type="answer", status="succeeded", answer=await super().accept(answer))
        if self.gap:
            outcome["gap"] = self.gap
        return outcome

    async def act(self, reply: Reply, turn: int) -> Changed | None:
        """Calls of the workspace's tools and questions are made here, and so are those that are refused."""
        self._load(reply.calls)
        new, calls, outcomes = NewTasks(self._offer, self._report.history), list(reply.calls), list[CallOutcome]()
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
        change = new.change
        changed = Changed(type="change", status="succeeded", change=record_of(change))
        if not change.review:
            changed["calls"] = outcomes
        return changed

    async def observe(self, calls: Sequence[ToolCall], results: Sequence[Step[ToolRow]]) -> None:
        """A model that gets nowhere with plans may still do the job as a plain agent."""
        try:
            await super().observe(calls, results)
        except Failure:
            plan = self._offer.plan_tool.name
            planned = any(call.name == plan and not hands_over(call) for call in calls)
            if not (planned and self._offer.has_every_tool and plan in self.tools):
                raise
            self.withdraw(plan)
            self.loops = LoopDetector()
            self.conversation.add(Message("user", _NO_MORE_PLANS))

    def _hear_news(self) -> None:
        for text in self._report.news(self.conversation.room_for_results):
            self.conversation.add(Message("user", text))
        self.conversation.in_part += self._report.in_part

    def _as_tasks(self, call: ToolCall, key: str, new: NewTasks) -> CallOutcome | None:
        offer = self._offer
        if call.error or self.unit.journal.get(key):
            return None
        if call.name == offer.plan_tool.name or hands_over(call):
            return {"tasks": new.add_plan(call)}
        if call.name in offer.tools:
            return {"tasks": new.add_call(call), "effect": offer.tools[call.name].effect}
        if offer.loader and call.name == offer.loader.name:
            self.unit.journal.append(key, Kind.TOOL, ToolRow(tool=call.name, ok=True, data=offer.loaded(call)))
        return None

    def _sighting_of(self, taken: RoundTaken) -> Sighting | None:
        calls = reply_from(turns_in(self.unit.journal, taken.scope)[-1].data["reply"]).calls
        if not (calls and taken.only_called_tools):
            return None
        return sighting_of(calls, self._results(calls, taken), self._offer.tools)

    def _results(self, calls: Sequence[ToolCall], taken: RoundTaken) -> list[Step[ToolRow]]:
        def room(results: int) -> int:
            return self.conversation.room_for_results(results * len(calls))

        def result(call: ToolCall, outcome: CallOutcome) -> ToolRow:
            if step := self.unit.journal.find(Kind.TOOL, outcome.get("at", "")):
                return step.data
            if "at" in outcome:
                return {"tool": call.name, "ok": False, "error": "Not made: the user wrote first."}
            if taken.denied is not None:
                return {"tool": call.name, "ok": False, "error": f"The user turned this down: {taken.denied}"}
            if "effect" in outcome:
                return self._report.result_of_call(outcome["tasks"][0], room(1))
            return {"tool": call.name, "ok": True, "data": self._report.results_of(outcome["tasks"], room)}

        return [Step(call.id, Kind.TOOL, result(call, each)) for call, each in zip(calls, taken.calls, strict=True)]

    def _offer_again(self, last: Sequence[str]) -> None:
        """In the same order, so that the start of the request stays the same."""
        if more := [name for name in last if name not in self.tools]:
            known = self._offer.tools | {tool.name: tool for tool in READING_TOOLS}
            self.offer([known[name] for name in more if name in known])
        if last and self._offer.plan_tool.name not in last:
            self.withdraw(self._offer.plan_tool.name)

    def _load(self, calls: Sequence[ToolCall]) -> None:
        """Offer the tools that were asked for, or called unasked."""
        if loader := self._offer.loader:
            asked = dumps([call.arguments if call.name == loader.name else call.name for call in calls])
            self.offer([tool for name, tool in self._offer.tools.items() if dumps(name) in asked])
