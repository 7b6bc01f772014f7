"""What every kind of work draws on: the job, the graph, the team, the models and the checks of the answer."""

import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from operator import attrgetter

from planact.core.data.json import Json, dumps, jsonable
from planact.core.data.schema import Shape
from planact.core.journal import keys
from planact.core.journal.rows import NoteRow
from planact.core.journal.steps import Kind
from planact.core.llm.model import Model
from planact.core.redaction import Redact, has_placeholder
from planact.core.stops import Interrupted
from planact.core.workspace import View
from planact.engine.engine import Engine
from planact.engine.job import JobCode
from planact.engine.run.journal import RunJournal
from planact.engine.run_deps import RunInfo, built
from planact.engine.schedule.graph import Node, outputs_by_scope
from planact.engine.schedule.scheduler import Scheduler
from planact.engine.work.earlier_work import is_spoken_for
from planact.planner.coordinator.offer import Offer, offer_for
from planact.planner.plan import shape_of
from planact.reflection.checks import as_checks_of_answer, check_output, checks_of_answers
from planact.roles.agent.compaction import forgotten
from planact.roles.tools.approvals import Approvals
from planact.roles.tools.context import Call
from planact.roles.tools.effects import EarlierEffects
from planact.roles.work_context import Gateway, RunContext, WorkContext


class Environment:
    def __init__(
        self, engine: Engine, run_id: str, scheduler: Scheduler, code: JobCode, journal: RunJournal, gateway: Gateway
    ) -> None:
        """The scheduler is only read, and only in parts that can no longer change."""
        self.scheduler, self.job, self.graph = scheduler, scheduler.job, scheduler.graph
        self.config, self.roster, self.journal = engine.config, engine.roster, journal
        self.coordinator_model, self._validators = self.config.coordinator_model, self.config.validators
        self._engine, self._code = engine, code
        self._run = RunContext(
            run_id=run_id,
            caller=self.job.caller,
            inputs=self.job.inputs,
            deps=code.deps.value if code.deps else self.config.deps,
            instructions=self.job.instructions,
            journal=journal,
            gateway=gateway,
            invoker=self.config.invoker,
            policy=self.config.policy,
            result_filter=self.config.result_filter,
            questions=self.job.questions,
            approvals=Approvals(journal),
            awaits_message=self.config.awaits_message,
            redacts=lambda: journal.redacted or self._began_with_placeholders,
        )
        self._effects = lru_cache(maxsize=4)(self._earlier_effects)
        self._outer: tuple[Environment, Node] | None = None
        self._teams: dict[str, Environment] = {}

    def of_team(self, node: Node) -> "Environment":
        """The team's own plan, roles and checks. The journal, the budget and the guards stay the run's."""
        if node.scope in self._teams:
            return self._teams[node.scope]
        name, scheduler = node.task.role or "", self.scheduler.team_of(node.scope)
        if scheduler is None or name not in self.roster.teams:
            raise Interrupted(f"Task {node.name!r} needs the team {name!r}. Resume with the run's own roles.")
        specialist = self.roster.specialists[name]
        shape = shape_of(node.task) or specialist.shape or self.share_of_answer(node)
        shape = None if shape and shape.schema == {"type": "string"} else shape
        code, run = JobCode(shape, model=self._code.model), self._run
        env = self._teams[node.scope] = Environment(
            self._engine, run.run_id, scheduler, code, self.journal, run.gateway
        )
        env.job, env.roster = replace(env.job, output=shape.schema if shape else None), self.roster.teams[name]
        env.coordinator_model = specialist.role.model or self.coordinator_model
        env._outer, env._validators = (self, node), specialist.role.validators
        return env

    def of_work(self, scope: str) -> "Environment":
        """Asked of the run's own environment."""
        outer = self.scheduler.owner_of(scope).outer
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

    def _warn(self, text: str) -> None:
        self.journal.append(keys.deps_warning(uuid.uuid4().hex), Kind.NOTE, NoteRow(text=text, warning=True))

    def context(self, scope: str, node: Node | None = None) -> WorkContext:
        """Work on a task sees what led to that task. Other work sees the whole run."""
        job, visible, earlier = self.job, partial(self._visible, node), self._earlier_scopes(scope, node)
        view = View(self.journal, scope, job.inputs, visible, self.scheduler.is_retired, job.files, node and node.item)
        spoken_for = partial(is_spoken_for, self.scheduler, self.journal, node)
        task = keys.task_of(scope)
        return WorkContext(
            self._of_run(),
            scope,
            task,
            view,
            lambda: self._effects(earlier, forgotten(self.journal, scope)),
            spoken_for,
        )

    def _earlier_effects(self, scopes: frozenset[str], calls: frozenset[str]) -> EarlierEffects:
        ended = set(self.journal.with_teamwork(scopes))
        return EarlierEffects(self.journal, lambda call: call in calls or keys.scope_of(call) in ended)

    def _of_run(self) -> RunContext:
        return self._outer[0]._of_run() if self._outer else self._run

    def _visible(self, node: Node | None) -> dict[str, Json]:
        nodes = {*self.graph.visible_to(node), *(node.sees or ())} if node else self.graph.nodes.values()
        own = outputs_by_scope(sorted(nodes, key=attrgetter("order")))
        return self._outer[0]._visible(self._outer[1]) | own if self._outer else own

    def _earlier_scopes(self, scope: str, node: Node | None) -> frozenset[str]:
        earlier = self.scheduler.earlier_scopes(node) if node else self.graph.scopes()
        if node and (attempts := node.attempts if scope == node.scope else (*node.attempts, node.scope)):
            earlier = earlier.union(attempts)
        if self._outer:
            outer, task = self._outer
            earlier |= outer._earlier_scopes(task.scope, task)
        return earlier

    def model(self, choice: Model | str | None) -> Model:
        return self._engine.model_for(choice, self._code.model)

    @cached_property
    def output(self) -> Shape | None:
        """The answer's type."""
        return self._code.output or (Shape(self.job.output) if self.job.output else None)

    @cached_property
    def offer(self) -> Offer:
        return offer_for(self.roster, dumps(self.job.output))

    @property
    def review_is_asked_for(self) -> bool:
        """Whether the critic sees even an answer with nothing against it."""
        return self.job.reflect == "always" or (bool(self.job.reflect) and self.config.critic_model is not None)

    def share_of_answer(self, node: Node) -> Shape | None:
        """A task whose result is the answer, with no model to convert it, must have the answer's type."""
        if self.output is None or not self._gives_answer(node.parent or node):
            return None
        if node.parent is None:
            return self.output
        schema = self.output.schema
        return Shape(schema["items"] | {"$defs": schema.get("$defs", {})}) if "items" in schema else None

    def _gives_answer(self, node: Node) -> bool:
        if (answer := self.graph.adopted.answer) is not None:
            return bool(answer == f"${{{node.task.id}}}")
        return self.scheduler.last_tasks_answer and not node.dependents and self._last_tasks == [node]

    @cached_property
    def _last_tasks(self) -> list[Node]:
        """For a run with no review, whose plan is never revised."""
        return self.graph.last()

    async def parse_answer(self, value: Json) -> Json:
        """Raises ValueError if it is not of the answer's type."""
        return await check_output(value, self.output, (), ())

    async def check_answer(self, value: Json, *, own_words: bool = False) -> Json:
        """The run's own checks: its output type, then its validators. Raises ValueError.

        In a team of one, an answer in the coordinator's `own_words` is that role's result too.
        """
        validators = [*self._validators, *(self._code.validators or ())]
        roles = [specialist.role for specialist in self.roster.specialists.values()]
        validators += dict.fromkeys(check for role in roles for check in checks_of_answers(role))
        own = self.offer.own_role if own_words else None
        calls = self._all_calls() if validators or (own and own.role.validators) else []
        validators += as_checks_of_answer(own, calls) if own else []
        return await check_output(value, self.output, validators, calls)

    @cached_property
    def _began_with_placeholders(self) -> bool:
        """Memories and a conversation's history can bring them in from other runs."""
        if self.config.redact != Redact() or self.job.redacted:
            return True
        if self.job.redacted is None and self._engine.secrets(self._code.model):  # the first release marked no record
            return True
        return any(has_placeholder(step.data) for step in self.journal.of_kind(Kind.RECALL))

    def _all_calls(self) -> list[Call]:
        """Each once, however often it was tried. They are copies, which a validator may change."""
        made = self.journal.of_kind(Kind.CALL)
        if self._outer:
            scopes = self.journal.with_teamwork([self._outer[1].scope])
            made = [step for scope in scopes for step in Kind.CALL.among(self.journal.within(scope))]
        intents = {keys.call_of(step.key): step.data for step in made}
        calls = []
        for key in sorted(intents):
            if (result := self.journal.find(Kind.TOOL, key)) and not self.scheduler.is_retired(result.scope):
                row = result.data
                arguments, value = jsonable([intents[key]["arguments"], row.get("error", row.get("data"))])
                calls.append(Call(row["tool"], arguments, row["ok"], value))
        return calls
