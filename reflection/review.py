"""Review: when nothing else can run, accept the work and write the answer, revise the plan, or give up."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from string import Template

from planact.core.data.json import Json, JsonObject, as_text, digest, dumps
from planact.core.data.schema import closed_object, for_prompt
from planact.core.errors import unknown
from planact.core.journal import keys
from planact.core.journal.keys import WorkKind
from planact.core.journal.outcomes import Answered, Reviewed
from planact.core.llm.model import Model
from planact.core.llm.prompt_layout import Prompt, prompt
from planact.core.stops import OverBudget
from planact.core.workspace import output_name
from planact.planner import schema
from planact.planner.approval import put_to_a_person
from planact.planner.change import PlanChange, Rules, checked
from planact.planner.history import PlanHistory
from planact.planner.nodes import outputs_by_scope
from planact.planner.pages import add_assumptions, goal_page, remind, team_section
from planact.planner.plan import Task, record_of
from planact.planner.validation import refuse
from planact.reflection.answer import AnswerChecks
from planact.reflection.critic_pages import add_results, calls_behind
from planact.reflection.verdict import Verdict
from planact.roles.agent.loop import Agent, AgentInput, FollowUp, run_agent
from planact.roles.agent.second_asking import Objection, Objector
from planact.roles.tools.tool import Tool
from planact.roles.tools.workspace_tools import READING_TOOLS
from planact.roles.work_context import WorkContext

_INSTRUCTIONS = Template(prompt(__file__, "review"))
_PATCH = Template(prompt(__file__, "patch"))
_REVISE = '- "revise": only for a specific error or gap that more work by the team ({team}) can fix.\n'
_KEEP = '- "keep": the draft answer is right and complete as it stands. Leave `answer` null.\n'
_LARGEST_CLOSING_PAGE = 16_000
_SMALLEST_CLOSING_PAGE = 250


@dataclass(frozen=True)
class Critic:
    history: PlanHistory
    verdict: Verdict
    model: Model
    checks: AnswerChecks
    keeper_of: Callable[[Task], str | None]
    """Names the role whose rules a direct call would bypass."""
    objector: Objector | None

    async def review(self, unit: WorkContext) -> Reviewed:
        history, draft = self.history, await self._draft()
        calls, cut = calls_behind(unit, history.graph.nodes.values())
        page = self._page(unit).data("The calls behind the results", calls).data("The draft answer", self._shown(draft))
        rules = history.rules(self.checks.roster) if history.may_revise else None
        if rules and history.rounds:  # what the coordinator may not call, the critic may not call for it
            rules = replace(rules, keeper_of=self.keeper_of)
        review = _Review(unit, self.checks, partial(self.checks.check, own_words=bool(history.rounds)), draft, rules)
        tools = READING_TOOLS if cut or unit.view.files() else ()
        outcome = await review.run(self.model, page, tools, objector=self._objection)

        if draft and "gap" in draft and outcome["verdict"] == "accept":
            outcome["gap"] = draft["gap"]
        if "change" in outcome:
            if history.brief.review_plan:
                put_to_a_person(history, unit.journal, unit.scope, outcome)
            revised = history.change_in(outcome["change"]).applied_to(history.graph.plan())
            outcome["plan"] = record_of(revised)
            if history.has_been(revised):  # this is recorded, since redaction could later make two plans look alike
                outcome["repeats"] = True
        return outcome

    async def close(self, unit: WorkContext) -> Reviewed:
        """A partial answer in one call, from as much of the results as the rest of the budget can pay for."""
        unit = replace(unit, run=replace(unit.run, questions=False))
        page = self._page(unit)
        page.text("The budget has run out", "Answer briefly from the results so far, and say what is missing.")
        page.limit = _LARGEST_CLOSING_PAGE
        while True:
            try:
                return await _Review(unit, self.checks, self.checks.parse).run(self.model, page, max_steps=1)
            except OverBudget:  # refused before anything was sent
                page.limit = page.limit * 2 // 3
                if page.limit < _SMALLEST_CLOSING_PAGE:
                    raise

    async def _objection(self, outcome: Reviewed) -> Objection | None:
        return await self.objector(outcome["answer"]) if self.objector and outcome["verdict"] == "accept" else None

    def _page(self, unit: WorkContext) -> Prompt:
        history, refused = self.history, self.verdict.refused_answer
        page = remind(goal_page(history.goal, history.brief.inputs), unit.journal)
        add_assumptions(page, history.graph.adopted).text("The plan's own answer did not do", refused)
        return add_results(page, unit, history.graph, self.verdict.reviews)

    async def _draft(self) -> Answered | None:
        """The coordinator's answer until a revision outdates it, or else the result of the plan's one last task."""
        if (draft := self.verdict.draft) and not self.verdict.reviews:
            return draft if draft["type"] == "answer" else None
        last = self.history.graph.last()
        if len(last) == 1 and last[0].status == "succeeded" and not (last[0].task.tool or last[0].fan):
            with suppress(ValueError):
                if self.checks.output or isinstance(last[0].output, str):
                    return Answered(type="answer", status="succeeded", answer=await self.checks.parse(last[0].output))
        return None

    def _shown(self, draft: Answered | None) -> JsonObject:
        given = None if self.verdict.reviews else self.verdict.draft
        if given and given["type"] == "not done":
            return {"none could be accepted": given["error"]}
        if draft is None:
            return {}
        return {"draft": draft["answer"] if given else f"({output_name(self.history.graph.last()[0].id)}, above)"}


def closing_scope(history: PlanHistory) -> str | None:
    """Of the writing of a partial answer. It is named for the results that it rests on, so that it is paid for once."""
    finished = sorted(outputs_by_scope(history.graph.nodes.values())) if history.brief.reflect else []
    return keys.numbered(WorkKind.CLOSING, digest(finished, 8)) if finished else None


@dataclass
class _Review:
    """One conversation. Most reviews accept, so the rules for writing tasks follow only the verdict "revise"."""

    unit: WorkContext
    checks: AnswerChecks
    check: Callable[[Json], Awaitable[Json]]
    """For an answer that it accepts."""
    draft: Answered | None = None
    """An answer that it can keep as it stands."""
    rules: Rules | None = None
    """None if it may not revise."""
    _decision: Reviewed | None = None

    @property
    def _verdicts(self) -> list[str]:
        return [*(["keep"] if self.draft else []), "accept", *(["revise"] if self.rules else []), "give_up"]

    async def run(
        self,
        model: Model,
        page: Prompt,
        tools: Sequence[Tool] = (),
        max_steps: int = 10,
        objector: Objector | None = None,
    ) -> Reviewed:
        roster, answer = self.checks.roster, self.checks.output.schema if self.checks.output else None
        revise = _REVISE.format(team=", ".join([*roster.specialists, *roster.loose_tools])) if self.rules else ""
        system = _INSTRUCTIONS.substitute(keep=_KEEP if self.draft else "", revise=revise)
        page.text("`answer` must fit this JSON Schema", for_prompt(answer) if answer else None)
        reply_schema = _verdict_schema(self._verdicts, answer)
        given = AgentInput(page, self._accept, reply_schema, tools, streams="answer", objector=objector)
        outcome: Reviewed = await run_agent(self.unit, Agent("critic", system, model, max_steps=max_steps), given)
        return outcome

    async def _accept(self, reply: Json, _: object) -> Reviewed:
        if not isinstance(reply, dict):
            raise ValueError("it must be one JSON object")
        is_first = self._decision is None
        if self._decision is None or "verdict" in reply:
            self._decision = await self._decided(reply)
        if self._decision["verdict"] != "revise" or self.rules is None:
            return self._decision
        if is_first and not reply.keys() & {"evidence", "tasks", "remove"}:
            text = _PATCH.substitute(tasks=schema.FORMAT, team=team_section(self.rules.roster))
            raise FollowUp(text, _patch_schema(self.rules))
        self._decision["change"] = record_of(_revision(reply, self.rules))
        self._decision["evidence"] = reply["evidence"]
        return self._decision

    async def _decided(self, reply: JsonObject) -> Reviewed:
        verdict, answer = reply.get("verdict"), reply.get("answer")
        if verdict not in (*self._verdicts, "revise"):  # a revision past the limit ends the run; it is not argued with
            raise ValueError(f"`verdict` must be one of {dumps(self._verdicts)}")
        if answer is not None and self.checks.output is None:
            answer = as_text(answer).strip() or None
        if verdict == "keep" and self.draft:
            verdict, answer = "accept", await self.check(self.draft["answer"])
            if isinstance(answer, str):
                self.unit.run.gateway.tell(keys.result(self.unit.scope), answer)
        elif verdict == "accept":
            if answer is None and not await self._may_be_none():
                raise ValueError("accepting needs an `answer`")
            answer = await self.check(answer)
        elif answer is not None:
            try:
                answer = await self.checks.parse(answer)
            except ValueError:
                answer = None  # a draft of the wrong type is no reason to lose the verdict
        assessment = str(reply.get("assessment") or "")
        return Reviewed(type="review", status="succeeded", verdict=verdict, assessment=assessment, answer=answer)

    async def _may_be_none(self) -> bool:
        with suppress(ValueError):
            return self.checks.output is not None and await self.checks.parse(None) is None
        return False


def _revision(reply: JsonObject, rules: Rules) -> PlanChange:
    """Raises ValueError."""
    evidence, known = reply.get("evidence"), {task.id: task for task in rules.plan.tasks}
    if not evidence or not isinstance(evidence, list):
        raise ValueError("a revision must list, in `evidence`, the ids of the tasks that show the problem")
    cited = [keys.without_item(str(name).removeprefix("output:")) for name in evidence]
    refuse([unknown("task", name, known) for name in cited if name not in known])
    given = schema.change_in({"tasks": reply.get("tasks"), "remove": reply.get("remove")})
    change = checked(given.model_copy(update={"answer": rules.plan.answer, "review": True}), rules)
    # Trying a task again as it stands is a repair's job, and that has been done.
    return change.model_copy(update={"tasks": [task for task in change.tasks if known.get(task.id) != task]})


def _verdict_schema(verdicts: list[str], answer: JsonObject | None) -> JsonObject:
    answer = dict(answer or {"type": "string"})
    definitions = {"$defs": answer.pop("$defs")} if "$defs" in answer else {}
    fields = {"assessment": schema.text(600), "verdict": schema.choice(verdicts), "answer": schema.optional(answer)}
    return closed_object(fields) | definitions


def _patch_schema(rules: Rules) -> JsonObject:
    ids = schema.several(schema.text(60), 20)
    tasks = schema.tasks_schema(rules.roster, rules.brief.limits.planned_tasks)
    return closed_object({"evidence": ids, "tasks": tasks, "remove": ids})
