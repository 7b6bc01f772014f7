"""The coordinator of one plan. Each unit of its work is a round, which ends in an answer or in a change of the plan."""

from collections.abc import Awaitable, Callable

from planact.core.data.json import Json, JsonObject, dumps
from planact.core.data.schema import for_prompt
from planact.core.journal.outcomes import Answered, Changed, NotDone, failed
from planact.core.llm.model import Model
from planact.core.llm.prompt_layout import Prompt
from planact.core.offload import sized
from planact.planner.approval import put_to_a_person
from planact.planner.coordinator.offer import Offer
from planact.planner.coordinator.report import RoundReport
from planact.planner.coordinator.round import Round
from planact.planner.history import PlanHistory
from planact.planner.nodes import has_results
from planact.planner.outside.inputs import InputMarks
from planact.planner.pages import coordinators_inputs, goal_page, remind
from planact.planner.tasks.attachments import attach_for_coordinator
from planact.roles.agent.earlier_calls import last_break
from planact.roles.agent.loop import Agent, AgentInput
from planact.roles.agent.second_asking import Objector
from planact.roles.tools.workspace_tools import READING_TOOLS
from planact.roles.work_context import Failure, WorkContext

_SHOWN_FIRST = "The user approves your calls before they run, so put all that you can in one plan."


class Coordinator:
    def __init__(
        self,
        history: PlanHistory,
        offer: Offer,
        model: Model,
        check_answer: Callable[[Json], Awaitable[Json]],
        objector: Objector,
        marks: InputMarks | None,
        *,
        others_may_see: bool,
    ) -> None:
        """`others_may_see` says whether a tool or another model might look at an image that this model cannot."""
        self._history, self._brief, self._offer, self._model = history, history.brief, offer, model
        self._check_answer, self._others_may_see = check_answer, others_may_see
        self._objector = objector
        self._marks = marks
        self._last_round: Round | None = None

    async def take_round(
        self, unit: WorkContext, *, reviewed: bool, refused_answer: str | None
    ) -> Changed | Answered | NotDone:
        """`reviewed` says that the critic will see an answer, and `refused_answer` why the plan's own did not do."""
        brief, own, output = self._brief, self._offer.own_role, self._offer.output
        agent = Agent(
            "coordinator",
            self._offer.system,
            self._model,
            max_steps=brief.limits.rounds * (1 + len(self._history.messages)),
            temperature=own.role.temperature if own else None,
        )
        report = RoundReport(self._history, unit, refused_answer)
        has_hidden_text = self._marks is not None and self._marks.hidden
        given = AgentInput(
            await self._first_page(unit),
            lambda answer, _: self._check_answer(answer),
            output,
            READING_TOOLS if report.has_files_to_open or has_hidden_text else (),
            streams=not (reviewed or output),
            objector=lambda outcome: self._objector(outcome["answer"]),
        )
        loop = Round(unit, agent, given, self._offer, report)
        if self._last_round:
            loop.follow(self._last_round)
        self._last_round = None  # a round that stops halfway leaves nothing to go on from
        try:
            outcome: Changed | Answered = await loop.run()
        except Failure as failure:
            may_help = any(map(has_results, self._history.graph.nodes.values())) and not (loop.gave_up or failure.final)
            return failed(str(failure)) | {"review": bool(brief.reflect) and may_help}
        if outcome["type"] == "answer":
            if reviewed:
                outcome["review"] = True
            return outcome
        if refused_answer or last_break(unit.journal, unit.scope):
            outcome["after_break"] = True
        if brief.review_plan:
            put_to_a_person(self._history, unit.journal, unit.scope, outcome)
        self._last_round = loop
        return outcome

    async def _first_page(self, unit: WorkContext) -> Prompt:
        history, brief = self._history, self._brief
        inputs, previewed = await sized(sum(map(_length, brief.named_inputs.values())), self._inputs_shown)
        page = remind(goal_page(history.goal, inputs, as_said=True), unit.journal, planning=True)
        for denial in (denial for denial in history.denials if "calls" not in denial):
            tasks = dumps(denial["change"].get("tasks", []))
            page.text("The user turned down an earlier plan", f"{tasks}\nReason: {denial['denied']}")
        if unit.view.files():
            await attach_for_coordinator(
                page, unit, self._model, others_may_see=self._others_may_see, previewed=previewed
            )
        page.text("Note", self._marks.advice if self._marks else None)
        page.text("Note", _SHOWN_FIRST if brief.review_plan else None)
        if output := self._offer.output:
            page.text("Give your final answer as JSON only, fitting this schema", for_prompt(output))
        return page

    def _inputs_shown(self) -> tuple[JsonObject, set[str]]:
        """With the digests of the files that are not to be attached."""
        brief, hidden = self._marks.for_coordinator() if self._marks else (self._brief, set())
        inputs, previewed = coordinators_inputs(brief)
        return inputs, previewed | hidden


def _length(value: Json) -> int:
    return len(value) if isinstance(value, list) else 0
