"""Performing one unit of work: the same function in the driving process and on a worker far away."""

from dataclasses import replace
from functools import cached_property, lru_cache, partial

from planact.core.data.json import Json, JsonObject, digest
from planact.core.data.schema import Shape
from planact.core.journal.steps import Kind
from planact.core.llm.messages import ToolCall
from planact.core.llm.model import Model
from planact.core.stops import Interrupted, OverBudget
from planact.core.workspace import View
from planact.engine.events.event_feed import EventFeed
from planact.engine.job import JobCode
from planact.engine.run.journal import RunJournal, result_key
from planact.engine.runtime import Engine
from planact.engine.schedule.graph import Node, outputs_by_scope
from planact.engine.schedule.scheduler import Scheduler, Work
from planact.engine.work import prompts
from planact.engine.work.budget_ledger import Ledger, budget_in_force
from planact.engine.work.model_calls import ModelGateway
from planact.planner import references
from planact.planner.coordinator import write_plan
from planact.planner.plan import Plan, Task, record_of, shape_of
from planact.planner.validation import problems_of
from planact.reflection.checks import check_claims, check_output
from planact.reflection.repair import repair
from planact.reflection.review import AnswerRules, Reviser, review
from planact.roles.agent.conversation import CodeChanged
from planact.roles.agent.loop import Agent, AgentInput, run_agent
from planact.roles.human_requests import ask_person
from planact.roles.tools.context import Call
from planact.roles.tools.effects import EarlierEffects
from planact.roles.tools.execution import call_tool
from planact.roles.tools.workspace_tools import READING_TOOLS, write_artifact
from planact.roles.work_context import Failure, RunContext, WorkContext

_DIRECT_CALL_ROOM = 8_000
_LARGEST_CLOSING_PAGE = 16_000
_SMALLEST_CLOSING_PAGE = 250


class Executor:
    def __init__(
        self, engine: Engine, run_id: str, scheduler: Scheduler, code: JobCode, journal: RunJournal, feed: EventFeed
    ) -> None:
        """The scheduler is only read, and only in parts that can no longer change."""
        job, config = scheduler.job, engine.config
        self.run_id, self.journal, self.scheduler = run_id, journal, scheduler
        self.ledger = Ledger(journal, budget_in_force(journal, job.budget))
        self._engine, self._job, self._graph, self._code = engine, job, scheduler.graph, code
        self._run = RunContext(
            run_id=run_id,
            caller=job.caller,
            inputs=job.inputs,
            deps=config.deps,
            journal=journal,
            gateway=ModelGateway(journal, self.ledger, feed, keeps_reserve=job.reflect),
            invoker=config.invoker,
            policy=config.policy,
            result_filter=config.result_filter,
            questions=job.questions,
            redacts=bool(config.redact.values or config.redact.fields),
        )
        self._effects = lru_cache(maxsize=4)(partial(EarlierEffects, journal))

    async def perform(self, work: Work) -> None:
        """Append the work's result, or raise a Halt."""
        if self.journal.get(result_key(work.scope)):
            return
        if self.journal.get(start := f"{work.scope}/start") is None:
            task = work.node.task if work.node and work.kind == "task" else None
            self.journal.append(start, Kind.START, {"tool": task.tool} if task and task.tool else {"role": _role(work)})
        try:
            outcome = {"status": "succeeded"} | await self._outcome(work)
        except Failure as failure:
            outcome = {"status": "failed", "error": str(failure)}
            outcome |= {"output": failure.work} if failure.work else {}
            outcome |= {"final": True} if failure.final else {}
        except CodeChanged:
            if not self.journal.of_kind(Kind.OPEN)[-1].data.get("restart"):
                raise
            outcome = {"status": "restarted"}
        self.journal.append(result_key(work.scope), Kind.RESULT, outcome)

    async def check_answer(self, value: Json) -> Json:
        """The run's own checks: its output type, then its validators. Raises ValueError."""
        validators = [*self._engine.config.validators, *(self._code.validators or ())]
        return await check_output(value, self._output, validators, self._all_calls() if validators else [])

    async def _outcome(self, work: Work) -> JsonObject:
        if (node := work.node) is None:
            return await {"plan": self._plan, "review": self._review, "closing": self._close}[work.kind](work)
        earlier = self.scheduler.reviewed_scopes
        attempts = (*node.attempts, node.scope) if work.kind == "repair" else node.attempts
        unit = self._unit(work, node, earlier.union(attempts) if attempts else earlier)
        if work.kind == "repair":
            return await self._repair(unit, node)
        return await (self._call(unit, node) if node.task.tool else self._delegate(unit, node))

    async def _call(self, unit: WorkContext, node: Node) -> JsonObject:
        task = node.task
        try:
            tool = self._engine.roster.tool_for(task)
            call = ToolCall(tool.name, references.resolve(task.arguments, self._graph.lookup(node)))
        except LookupError as error:
            raise Interrupted(f"Task {task.id!r} cannot run here: {error}. Resume with the run's own tools.") from None
        except references.Unresolved as error:
            raise Failure(str(error)) from None
        step = await call_tool(
            unit,
            {tool.name: tool},
            call,
            f"{unit.scope}/tool",
            role=self._engine.roster.role_for(task),
            room=_DIRECT_CALL_ROOM,
        )
        if not step.data["ok"]:
            raise Failure(step.data["error"], final=step.data.get("refused", False))
        if step.data.get("withheld"):
            raise Failure(step.data["data"], final=True)
        try:
            check_claims(unit, task, [Call(tool.name, call.arguments, True, step.data["data"])])
            await check_output(step.data["data"], shape_of(task), (), ())
        except ValueError as error:
            raise Failure(f"The tool's result was not accepted: {error}") from None
        return {"output_at": step.key}

    async def _delegate(self, unit: WorkContext, node: Node) -> JsonObject:
        task = node.task
        if (specialist := self._engine.roster.specialists.get(task.role or "")) is None:
            raise Interrupted(f"Task {task.id!r} needs the role {task.role!r}. Resume with the run's own roles.")
        role = specialist.role
        shape = shape_of(task) or specialist.shape or self._share_of_answer(node)
        asks_for_json = shape is not None and shape.schema != {"type": "string"}

        async def accept(answer: Json, calls: list[Call]) -> Json:
            check_claims(unit, task, calls)
            return await check_output(answer, shape, role.validators, calls)

        writes = role.workspace or task.writes or write_artifact.name in task.must_call
        reads = writes or unit.view.inherited() or any(tool.name in task.must_call for tool in READING_TOOLS)
        agent_input = AgentInput(
            prompts.task_page(self.scheduler, node, unit, shape if asks_for_json else None),
            accept,
            shape.schema if shape and asks_for_json else None,
            [*(READING_TOOLS if reads else ()), *([write_artifact] if writes else ())],
            streams=True,
        )
        steps = self._job.limits.steps or role.max_steps
        model = self._model(role.model)
        agent = Agent(role.name, specialist.system, model, specialist.tools, steps, role.temperature, specialist.setup)
        return {"output": await run_agent(unit, agent, agent_input)}

    async def _plan(self, work: Work) -> JsonObject:
        job, unit = self._job, self._unit(work, None, frozenset())
        plan = job.plan or await write_plan(
            unit,
            self._model(self._engine.config.coordinator_model),
            self._engine.roster,
            job.limits,
            prompts.planning_page(self.scheduler, unit),
            reviewed=job.reflect,
            output=job.output,
        )
        return self._cleared(unit, record_of(plan))

    async def _repair(self, unit: WorkContext, node: Node) -> JsonObject:
        job, roster = self._job, self._engine.roster

        def problems_with(replacement: Task, added: list[Task]) -> list[str]:
            if node.parent:
                template = node.parent.task
                replacement = replacement.model_copy(update={"id": template.id, "for_each": template.for_each})
            tasks = [*(ancestor.task for ancestor in self._graph.ancestors(node)), *added, replacement]
            taken = [f"the id {task.id!r} is taken" for task in added if task.id in self._graph.nodes]
            return taken or problems_of(Plan(tasks=tasks), roster, job.inputs, job.limits.tasks)

        page = prompts.repair_page(self.scheduler, node, unit)
        model, may_split = self._critic(), node.parent is None
        return await repair(
            unit, model, roster, job.limits, node.task, page, may_split=may_split, problems_with=problems_with
        )

    async def _review(self, work: Work) -> JsonObject:
        unit, job = self._whole_run(work), self._job
        page = prompts.review_page(self.scheduler, unit)
        reviser = None
        if self.scheduler.may_revise:
            undone = {name for name, node in self._graph.nodes.items() if node.error}
            reviser = Reviser(self._graph.plan(), self._engine.roster, job.limits, job.plan, undone)
        outcome = await review(
            unit, self._critic(), page, AnswerRules(job.output, self._parse, self.check_answer), reviser
        )
        return outcome | self._cleared(unit, outcome["plan"]) if "plan" in outcome else outcome

    async def _close(self, work: Work) -> JsonObject:
        """A partial answer in one call, from as much of the results as the rest of the budget can pay for."""
        unit = self._whole_run(work)
        unit = replace(unit, run=replace(unit.run, questions=False))
        page = prompts.review_page(self.scheduler, unit)
        page.text("The budget has run out", "Answer briefly from the results so far, and say what is missing.")
        page.limit, answer = _LARGEST_CLOSING_PAGE, AnswerRules(self._job.output, self._parse, self._parse)
        while True:
            try:
                return await review(unit, self._critic(), page, answer, None, max_steps=1)
            except OverBudget:  # refused before anything was sent
                page.limit = page.limit * 2 // 3
                if page.limit < _SMALLEST_CLOSING_PAGE:
                    raise

    async def _parse(self, answer: Json) -> Json:
        return await check_output(answer, self._output, (), ())

    def _whole_run(self, work: Work) -> WorkContext:
        return self._unit(work, None, self._graph.scopes())

    def _critic(self) -> Model:
        return self._model(self._engine.config.critic_model)

    def _cleared(self, unit: WorkContext, plan: JsonObject) -> JsonObject:
        """The plan, once a person has seen it if the job asks for that."""
        if not self._job.review_plan:
            return {"plan": plan}
        details = {"arguments": plan, "message": "Run this plan?"}
        decision = ask_person(self.journal, f"{unit.scope}/approval", "plan", details)
        if decision["choice"] == "deny":
            return {"plan": plan, "denied": decision.get("reason", "")}
        return {"plan": decision.get("arguments", plan)}

    def _unit(self, work: Work, node: Node | None, earlier: frozenset[str]) -> WorkContext:
        graph = self._graph

        def visible() -> dict[str, Json]:
            return outputs_by_scope(graph.ancestors(node) if node else graph.in_order())

        view = View(self.journal, work.scope, self._job.inputs, visible, graph.retired)
        return WorkContext(self._run, work.scope, node.task.id if node else None, view, partial(self._effects, earlier))

    def _model(self, choice: Model | str | None) -> Model:
        return self._engine.model_for(choice, self._code.model)

    def _share_of_answer(self, node: Node) -> Shape | None:
        """With no review, the one last task gives the answer, and so must have its type."""
        top = node.parent or node
        if self._job.reflect or self._output is None or top.dependents or self._last != [top]:
            return None
        schema = self._output.schema
        if node.parent is None:
            return self._output
        return Shape(schema["items"] | {"$defs": schema.get("$defs", {})}) if "items" in schema else None

    @cached_property
    def _last(self) -> list[Node]:
        return self._graph.last()

    def _all_calls(self) -> list[Call]:
        calls = []
        for step in sorted(self.journal.of_kind(Kind.CALL), key=lambda step: step.key):
            result = self.journal.get(step.key.rpartition("/call/")[0])
            if result and step.scope not in self._graph.retired:
                data = result.data
                calls.append(
                    Call(data["tool"], step.data["arguments"], data["ok"], data.get("data", data.get("error")))
                )
        return calls

    @cached_property
    def _output(self) -> Shape | None:
        return self._code.output or (Shape(self._job.output) if self._job.output else None)


def closing_work(scheduler: Scheduler) -> Work | None:
    """Writing a partial answer. It is named for the results it rests on, so that it is paid for once."""
    finished = sorted(outputs_by_scope(scheduler.graph.in_order()))
    return Work("closing", f"closing/{digest(finished, 8)}") if finished and scheduler.job.reflect else None


def _role(work: Work) -> str | None:
    if work.kind == "task" and work.node:
        return work.node.task.role
    return "coordinator" if work.kind == "plan" else "critic"
