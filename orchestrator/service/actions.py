"""What people can do to runs. The routes, the console, AG-UI and MCP all act through these methods.

Each checks that the person may do it, does it, and has the run carried on in the background.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace

from planact.api.orchestrator import Orchestrator, runtime_of
from planact.api.run_options import RunOptions, fork_launch, prepared_launch
from planact.core.budget import Budget
from planact.core.data.json import JsonObject, jsonable
from planact.core.errors import ConfigError, ConflictError, PlanactError
from planact.core.journal.rows import RequestRow
from planact.core.journal.status import Status
from planact.core.journal.steps import Kind
from planact.engine.job import Job
from planact.engine.run.active_run import Launch
from planact.engine.run.decisions import NewDecision, decide
from planact.engine.run.receipts import Receipt
from planact.engine.run.result import Result
from planact.engine.run.stored_run import StoredRun
from planact.engine.run.turns import sources_behind
from planact.service import bodies
from planact.service.runs import Runs
from planact.service.viewer import Forbidden, Viewer
from planact.stores.store import RunRecord

_NO_WORDS = "(The user attached files, and wrote nothing.)"


class CannotGoOn(PlanactError):
    """A decision was recorded, but this process lacks the code that carries its run on."""


@dataclass(frozen=True)
class Actions:
    runs: Runs
    streams: bool = False
    """Whether a run keeps its streamed text for a client that is about to watch it."""
    edits_plans: bool = False
    """Whether an approval may change a plan. A plan names tools, so only the console's own form may do that."""
    orchestrator_of: Callable[[RunRecord], Awaitable[Orchestrator]] | None = None
    """For a database that holds the runs of several teams. It raises ConfigError if a run's code is not known."""

    async def start(
        self, goal: str, options: RunOptions, *, after: RunRecord | None = None, origin: JsonObject | None = None
    ) -> str:
        """The id of a new run, or of the one that these options started before. `after` is a run that it follows up."""
        orchestrator = await self._team(after) if after else self.runs.orchestrator
        goal = _NO_WORDS if options.get("files") and not goal.strip() else goal
        config = runtime_of(orchestrator).config
        launch = await prepared_launch(config, goal, self.runs.options | options, origin=origin)
        async with runtime_of(orchestrator).open() as host:
            if after and launch.job and options.get("history"):
                launch = replace(
                    launch, job=_after_answer(launch.job, await StoredRun.load(host.engine.store, after.id))
                )
            may_exist = options.get("run_id") is not None
            await host.background.submit(replace(launch, streams=self.streams), may_exist=may_exist)
        return launch.run_id

    async def decide(self, run_id: str, who: Viewer, decisions: Sequence[bodies.Decision]) -> Receipt:
        """All the decisions are recorded together, or none is."""
        run = await self.runs.visible(run_id, who)
        await self._expect_allowed(run, who, decisions)
        given = [_new(each, who, run.id) for each in decisions]
        try:
            orchestrator, problem = await self._team(run), None
        except ConfigError as error:  # deciding needs none of the run's code
            orchestrator, problem = self.runs.orchestrator, error
        try:
            async with runtime_of(orchestrator).open() as host:
                receipt = await decide(host.engine, run.id, given, has_job=False)
        except ConflictError:
            # This may be a retry, of a request whose server died between recording the decision and acting on it.
            result = await orchestrator.result(run.id)
            if result.status is Status.WAITING and not result.pending and not problem:
                await self._resubmit(orchestrator, Launch(run.id))
            raise
        if problem:
            raise CannotGoOn(f"{receipt} That is recorded, but the run cannot go on here. {problem}")
        await self._resubmit(orchestrator, Launch(run.id))
        return receipt

    async def send(self, run_id: str, who: Viewer, text: str, message_id: str | None = None) -> None:
        orchestrator = await self._team(await self.runs.visible(run_id, who))
        await orchestrator.send(run_id, text, by=who.name, message_id=message_id)
        await self._resubmit(orchestrator, Launch(run_id))

    async def resume(self, run_id: str, who: Viewer, budget: Budget | None = None, *, restart: bool = False) -> None:
        orchestrator = await self._team(await self.runs.visible(run_id, who))
        await self._resubmit(orchestrator, Launch(run_id, budget=budget, restart=restart))

    async def catch_up(self, run_id: str, who: Viewer) -> None:
        """Carry a run on if someone has decided or written since it stopped, as with `planact approve`."""
        orchestrator = await self._team(await self.runs.visible(run_id, who))
        async with runtime_of(orchestrator).open() as host:
            if await host.background.has_news(run_id):
                await self._resubmit(orchestrator, Launch(run_id))

    async def cancel(self, run_id: str, who: Viewer) -> Result:
        return await self.runs.orchestrator.cancel((await self.runs.visible(run_id, who)).id)

    async def fork(self, run_id: str, who: Viewer, task: str, changes: JsonObject, new_run_id: str | None) -> str:
        """The id of the fork, which has its source's budget."""
        orchestrator = await self._team(await self.runs.visible(run_id, who))
        async with runtime_of(orchestrator).open() as host:
            source = await StoredRun.load(host.engine.store, run_id)
            if not who.may_reword(source.job) or (changes.keys() - {"instruction"} and not who.is_staff):
                raise Forbidden("Only a member of staff may fork this run in that way.")
            launch = await fork_launch(host, run_id, task, changes, None, new_run_id)
            await host.background.submit(replace(launch, budget=source.budget), may_exist=True)
        return launch.run_id

    async def _team(self, run: RunRecord) -> Orchestrator:
        return await self.orchestrator_of(run) if self.orchestrator_of else self.runs.orchestrator

    async def _resubmit(self, orchestrator: Orchestrator, launch: Launch) -> None:
        async with runtime_of(orchestrator).open() as host:
            await host.background.resubmit(replace(launch, streams=self.streams))

    async def _expect_allowed(self, run: RunRecord, who: Viewer, decisions: Sequence[bodies.Decision]) -> None:
        edited = [each for each in decisions if isinstance(each, bodies.Approval) and each.arguments is not None]
        if who.may_approve and not edited:
            return
        async with runtime_of(self.runs.orchestrator).open() as host:
            steps = await host.engine.store.steps_of_kind(run.number, [Kind.REQUEST])
        requests: list[RequestRow] = [step.data for step in Kind.REQUEST.among(steps)]
        kinds = {request["id"]: request["kind"] for request in requests}
        for each in decisions:
            who.expect_may_decide(kinds.get(each.request_id, ""))
        if not self.edits_plans and any(kinds.get(each.request_id) == "plan" for each in edited):
            raise ConfigError("A plan names tools, so a request cannot edit it: deny it, and say what to change.")


def _after_answer(job: Job, earlier: StoredRun) -> Job:
    """An answer that is brought in as the chat so far has lost its marks, so it is marked as an input would be."""
    if job.trusted or not sources_behind(earlier.history, earlier.job):
        return job
    return replace(job, outside=job.outside | {"(the earlier answer)": [""]})


def _new(decision: bodies.Decision, who: Viewer, run_id: str) -> NewDecision:
    details: JsonObject = {"by": who.name}
    if isinstance(decision, bodies.Answer):
        return NewDecision(decision.request_id, "answer", jsonable(details | {"value": decision.value}))
    if isinstance(decision, bodies.Denial):
        details["reason"] = decision.reason
    else:
        details |= {} if decision.arguments is None else {"arguments": decision.arguments}
        details |= {"always_in": run_id} if decision.always else {}
    return NewDecision(decision.request_id, decision.choice, jsonable(details), decision.leave_out)
