"""What the work of one plan draws on: the team, the models, the checks of the answer and the journal."""

import uuid
from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import cached_property, partial

from cachetools import LRUCache

from planact.core.data.files import files_in
from planact.core.data.json import Json, JsonObject, dumps, jsonable
from planact.core.data.schema import Shape
from planact.core.journal import keys
from planact.core.journal.rows import NoteRow, StartRow
from planact.core.journal.steps import Kind
from planact.core.llm.model import Model
from planact.core.redaction import Redact, has_placeholder
from planact.core.stops import Interrupted
from planact.core.workspace import View
from planact.engine.engine import Engine
from planact.engine.job import JobCode
from planact.engine.run.journal import RunJournal
from planact.engine.run_deps import RunInfo, built
from planact.engine.schedule.scheduler import Scheduler
from planact.planner.coordinator.coordinator import Coordinator
from planact.planner.coordinator.offer import keeper_of, offer_for, own_role_in
from planact.planner.graph import Graph
from planact.planner.history import PlanHistory
from planact.planner.nodes import Item, TaskState, outputs_by_scope
from planact.planner.outside.exposure import Exposure
from planact.planner.plan import record_of, shape_of
from planact.planner.results import records_of_artifact
from planact.planner.tasks.attachments import files_shown
from planact.planner.tasks.earlier_work import is_spoken_for
from planact.reflection.answer import AnswerChecks
from planact.reflection.backing import Backing
from planact.reflection.review import Critic
from planact.roles.agent.earlier_calls import calls_before_break
from planact.roles.agent.second_asking import Objection
from planact.roles.tools.approvals import Approvals
from planact.roles.tools.context import Call
from planact.roles.tools.effects import EarlierEffects
from planact.roles.tools.marks import JournalMarks
from planact.roles.tools.outside_guard import OutsideGuard
from planact.roles.work_context import Gateway, RunContext, WorkContext


class Environment:
    def __init__(
        self, engine: Engine, run_id: str, scheduler: Scheduler, code: JobCode, journal: RunJournal, gateway: Gateway
    ) -> None:
        """This is the run's own. The scheduler is only read, and only in parts that can no longer change."""
        job, config = scheduler.job, engine.config
        self.config, self.journal, self.job = config, journal, job
        self.plan, self.roster = scheduler.plan, engine.roster
        self._engine, self._scheduler, self._code = engine, scheduler, code
        self._coordinator_model = config.coordinator_model
        self._output = code.output or (Shape(job.output) if job.output else None)
        self._validators = [*config.validators, *(code.validators or ())]
        self._outer: tuple[Environment, TaskState] | None = None
        self._teams: dict[str, Environment] = {}
        self._effects: LRUCache[Hashable, EarlierEffects] = LRUCache(4)
        self._marks = JournalMarks(journal)
        guard = None if job.trusted or config.trusted else OutsideGuard(run_id, journal, self._marks, self._given)
        self._run = RunContext(
            run_id=run_id,
            caller=job.caller,
            inputs=job.inputs,
            deps=code.deps.value if code.deps else config.deps,
            instructions=job.instructions,
            journal=journal,
            gateway=gateway,
            invoker=config.invoker,
            policy=config.policy,
            result_filter=config.result_filter,
            questions=job.questions,
            approvals=Approvals(journal, guard),
            guard=guard,
            awaits_message=config.awaits_message,
            redacts=lambda: journal.redacted or self._began_with_placeholders,
        )

    @property
    def history(self) -> PlanHistory:
        return self.plan.history

    @property
    def graph(self) -> Graph:
        return self.plan.graph

    def of_team(self, task: TaskState) -> "Environment":
        """The team's own plan, roles and checks. The journal, the budget and the guards stay the run's."""
        if task.scope in self._teams:
            return self._teams[task.scope]
        name, plan = task.task.role or "", self._scheduler.team_of(task.scope)
        if plan is None or name not in self.roster.teams:
            raise Interrupted(f"Task {task.name!r} needs the team {name!r}. Resume with the run's own roles.")
        specialist, run = self.roster.specialists[name], self._run
        shape = shape_of(task.task) or specialist.shape or self.share_of_answer(task)
        env = Environment(self._engine, run.run_id, self._scheduler, self._code, self.journal, run.gateway)
        env.plan, env.roster, env._outer = plan, self.roster.teams[name], (self, task)
        env._output = None if shape and shape.schema == {"type": "string"} else shape
        env._coordinator_model = specialist.role.model or self._coordinator_model
        env._marks = self._marks
        env._validators = list(specialist.role.validators)
        self._teams[task.scope] = env
        return env

    def of_work(self, scope: str) -> "Environment":
        """Asked of the run's own environment."""
        outer = self._scheduler.owner_of(scope).outer
        return self.of_work(outer[1].scope).of_team(outer[1]) if outer else self

    @asynccontextmanager
    async def with_deps(self) -> AsyncIterator[None]:
        """Hold what `deps_for` builds, unless the run was given its own. Raises Interrupted."""
        if self.config.deps_for is None or self._code.deps:
            yield
            return
        job, without = self.job, self._run
        run = RunInfo(
            run_id=without.run_id, caller=job.caller, inputs=jsonable(job.inputs), conversation=job.conversation
        )
        async with built(self.config.deps_for, run, self._warn) as deps:
            self._run = replace(without, deps=deps)
            try:
                yield
            finally:
                self._run = without

    def context(self, scope: str, task: TaskState | None = None) -> WorkContext:
        """Work on a task sees what led to that task. Other work sees the whole run."""
        brief, item = self.plan.brief, task.value if isinstance(task, Item) else None
        visible = partial(self._visible, task)
        tables = partial(records_of_artifact, self.graph)
        view = View(self.journal, scope, brief.inputs, visible, self._scheduler.is_retired, brief.files, item, tables)
        earlier = partial(self._earlier_effects, scope, task)
        spoken_for = partial(is_spoken_for, self.history, self.journal, task)
        sources_in, reply = self.exposure.in_artifact, task.top.origin.scope if task and task.direct else None
        return WorkContext(self._of_run(), scope, keys.task_of(scope), view, earlier, spoken_for, sources_in, reply)

    def start(self, scope: str, task: TaskState | None, row: StartRow) -> None:
        """Record that a unit of work begins, and what outside text it is given."""
        if self.journal.get(keys.start(scope)):
            return
        if self._of_run().guard and (read := self.exposure.at_start(scope, task, partial(self.context, scope, task))):
            row["read"] = sorted(read)
        self.journal.append(keys.start(scope), Kind.START, row)

    @cached_property
    def exposure(self) -> Exposure:
        outer = self._outer[0].exposure if self._outer else None
        return Exposure(self.history, self.journal, self._marks, self.roster, outer)

    def model(self, choice: Model | str | None) -> Model:
        return self._engine.model_for(choice, self._code.model)

    def model_named(self, name: str) -> Model:
        own = self._code.model
        return own if own and own.name == name else self._engine.model_named(name)

    @cached_property
    def checks(self) -> AnswerChecks:
        own_role = own_role_in(self.roster, self._output.schema if self._output else None)
        return AnswerChecks(self._output, self._validators, self.roster, own_role, self._all_calls)

    @cached_property
    def backing(self) -> Backing:
        return Backing(self.journal, self.history, self.roster)

    async def objection_to(self, answer: Json, task: TaskState | None = None) -> Objection | None:
        """`task` is one whose result is to be the answer. A team's answer is traced when the run's repeats it."""
        if self._outer:
            return None
        scopes = {*self.journal.with_teamwork([task.scope, *self._visible(task)])} if task else None
        return await self.backing.objection_to(answer, scopes)

    @cached_property
    def coordinator(self) -> Coordinator:
        model = self.model(self._coordinator_model)
        offer = offer_for(self.roster, dumps(self._output and self._output.schema), model.context_window)
        other_models = any(role.model for role in self.config.roles) or self._coordinator_model or self.roster.teams
        may_see = bool(other_models) or any(tool.parameters.takes_files for tool in self.roster.direct_tools.values())
        check = partial(self.checks.check, own_words=True)
        inputs = self.exposure.inputs if self._of_run().guard else None
        return Coordinator(self.history, offer, model, check, self.objection_to, inputs, others_may_see=may_see)

    @property
    def critic(self) -> Critic:
        keeper = partial(keeper_of, self.roster, self.checks.own_role)
        return Critic(
            self.history,
            self.plan.verdict,
            self.model(self.config.critic_model),
            self.checks,
            keeper,
            self.objection_to,
        )

    @property
    def review_is_asked_for(self) -> bool:
        """Whether the critic sees even an answer with nothing against it."""
        return self.job.reflect == "always" or (bool(self.job.reflect) and self.config.critic_model is not None)

    def share_of_answer(self, task: TaskState) -> Shape | None:
        """A task whose result is the answer, with no model to convert it, must have the answer's type."""
        if self._output is None or not self.plan.verdict.is_answered_by(task.top):
            return None
        if task.parent is None:
            return self._output
        schema = self._output.schema
        return Shape(schema["items"] | {"$defs": schema.get("$defs", {})}) if "items" in schema else None

    def _warn(self, text: str) -> None:
        self.journal.append(keys.deps_warning(uuid.uuid4().hex), Kind.NOTE, NoteRow(text=text, warning=True))

    def _given(self) -> JsonObject:
        """All that the user gave the run."""
        job = self.job
        texts = [job.goal, job.instructions, job.history, job.plan and not job.forked_from and record_of(job.plan)]
        return {"inputs": job.named_inputs, "texts": texts}

    def _of_run(self) -> RunContext:
        return self._outer[0]._of_run() if self._outer else self._run

    def _visible(self, task: TaskState | None) -> dict[str, Json]:
        own = outputs_by_scope(self.graph.visible_to(task) if task else self.graph.nodes.values())
        return self._outer[0]._visible(self._outer[1]) | own if self._outer else own

    def _earlier_effects(self, scope: str, task: TaskState | None) -> EarlierEffects:
        """The tasks of one change mostly have the same, so they are worked out once for all of them."""
        attempts = () if task is None else (*task.retries.scopes, *([] if scope == task.scope else [task.scope]))
        calls = calls_before_break(self.journal, scope)
        key = (self.history.changes, bool(task.direct) if task else scope, attempts, calls)
        if key not in self._effects:

            def has_ended(call: str) -> bool:
                scopes = (keys.scope_of(call), *keys.teams_around(call))
                return call in calls or any(each in attempts or self._came_before(each, task) for each in scopes)

            self._effects[key] = EarlierEffects(self.journal, has_ended)
        return self._effects[key]

    def _came_before(self, scope: str, task: TaskState | None) -> bool:
        if self.history.came_before(scope, task):
            return True
        if self._outer is None:
            return False
        outer, teams_task = self._outer
        return scope in teams_task.retries.scopes or outer._came_before(scope, teams_task)

    @cached_property
    def _began_with_placeholders(self) -> bool:
        """Memories and a conversation's history can bring them in from other runs."""
        if self.config.redact != Redact() or self.job.redacted:
            return True
        return any(has_placeholder(step.data) for step in self.journal.of_kind(Kind.RECALL))

    def _all_calls(self) -> list[Call]:
        """Each once, however often it was tried. They are copies, which a validator may change."""
        made = self.journal.of_kind(Kind.CALL)
        if self._outer:
            scopes = self.journal.with_teamwork([self._outer[1].scope])
            made = [step for scope in scopes for step in Kind.CALL.among(self.journal.within(scope))]
        intents = {keys.call_of(step.key): step.data for step in made}
        calls, shown = [], files_shown(self.graph) if self.journal.with_files else set()
        for key in sorted(intents):
            if (result := self.journal.find(Kind.TOOL, key)) and not self._scheduler.is_retired(result.scope):
                row = result.data
                arguments, value = jsonable([intents[key]["arguments"], row.get("error", row.get("data"))])
                read = frozenset(file.path for file in files_in(row.get("files")) if file.path and file in shown)
                calls.append(Call(row["tool"], arguments, row["ok"], value, read))
        return calls
