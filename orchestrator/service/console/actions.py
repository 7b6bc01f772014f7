"""What the console's forms do. Each answers with where to go next, or with something to tell the person."""

import uuid
from dataclasses import replace
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException
from pydantic import BaseModel

from planact.api.orchestrator import Orchestrator, runtime_of
from planact.api.run_options import RunOptions, fork_launch, launch_of
from planact.core.budget import Budget, ceilings
from planact.core.data.json import JsonObject, as_text, digest
from planact.core.data.typed_text import json_or_text
from planact.core.errors import ConfigError, ConflictError
from planact.core.journal import keys
from planact.engine.job import Job
from planact.engine.run.active_run import Launch
from planact.planner.plan import record_of
from planact.service.bodies import RunBudget, Upload
from planact.service.console.argument_form import parse_json
from planact.service.console.context import Console, may_reword
from planact.service.console.deciding import decide
from planact.service.console.overview import Overviews
from planact.service.console.plan_form import task_changes
from planact.service.viewer import Viewer
from planact.stores.store import RunRecord


class Form(BaseModel):
    fields: dict[str, str]
    files: list[Upload] = []
    key: str = ""
    """The same when a form is sent again because its answer was lost, so that no run starts twice."""

    def run_id(self, who: Viewer) -> str | None:
        return digest([who.caller, self.key], 16) if self.key else None


def add_actions(routes: APIRouter, console: Console, overviews: Overviews) -> None:
    viewer, visible = Depends(console.access.viewer), Depends(console.access.run)
    metered: dict[str, Any] = {"dependencies": [Depends(console.access.metered)], "response_model": None}

    async def job_of(record: RunRecord) -> Job:
        return (await console.followed.get(record)).view.job

    async def under_way(orchestrator: Orchestrator, run_id: str, who: Viewer) -> None:
        (await console.followed.get(await console.runs.visible(run_id, who))).listen(orchestrator)
        overviews.forget()

    async def submit(orchestrator: Orchestrator, launch: Launch, who: Viewer) -> JsonObject:
        async with runtime_of(orchestrator).open() as host:
            await host.background.submit(launch, may_exist=True)
        await under_way(orchestrator, launch.run_id, who)
        return {"go": f"runs/{launch.run_id}"}

    def budget_in(form: Form, base: Budget) -> Budget:
        asked = {name: text for name in RunBudget.model_fields if (text := form.fields.get(name, "").strip())}
        try:
            limits = RunBudget(**ceilings(base) | {name: parse_json(text, name) for name, text in asked.items()})
        except ValueError:
            raise ConfigError("A budget takes numbers of 0 or more, and whole ones for tokens and calls.") from None
        return limits.within(Budget() if console.local else console.runs.ceiling)

    def options_in(form: Form, who: Viewer) -> RunOptions:
        return {
            **console.options,
            "files": [upload.to_file() for upload in form.files],
            "budget": budget_in(form, console.runs.ceiling),
            "review_plan": console.options.get("review_plan", False) or "review_plan" in form.fields,
            "caller": None if console.local else who.caller,
            "run_id": form.run_id(who),
            "conversation": form.run_id(who) or uuid.uuid4().hex,
        }

    @routes.post("/runs", **metered)
    async def start(form: Form, who: Annotated[Viewer, viewer]) -> JsonObject:
        config, origin = runtime_of(console.orchestrator).config, console.local.origin if console.local else None
        launch = launch_of(config, form.fields.get("text", ""), options_in(form, who), origin=origin)
        return await submit(console.orchestrator, launch, who)

    @routes.post("/runs/{run_id}/follow-up", **metered)
    async def follow_up(form: Form, run: Annotated[RunRecord, visible], who: Annotated[Viewer, viewer]) -> JsonObject:
        followed = await console.followed.get(run)
        if not console.may_follow_up(who, job := followed.view.job):
            raise HTTPException(403, "Only the person who started a run can follow it up.")
        options = options_in(form, who) | {"caller": job.caller}
        if job.conversation is not None and not job.forked_from:
            options["conversation"] = job.conversation
        else:  # the run is in no conversation, so one begins with what it said
            answer = as_text(await followed.read(lambda view: who.answer(view.result)) or "")
            options["history"] = [{"role": "user", "content": job.goal}, {"role": "assistant", "content": answer}]
        orchestrator = await console.orchestrator_of(job)
        launch = launch_of(runtime_of(orchestrator).config, form.fields.get("text", ""), options, origin=job.origin)
        return await submit(orchestrator, launch, who)

    @routes.post("/runs/{run_id}/decision", **metered)
    async def decision(form: Form, run: Annotated[RunRecord, visible], who: Annotated[Viewer, viewer]) -> JsonObject:
        followed = await console.followed.get(run)
        try:
            orchestrator, problem = await console.orchestrator_of(followed.view.job), None
        except ConfigError as error:  # deciding needs none of the run's code
            orchestrator, problem = console.orchestrator, error
        await decide(orchestrator, followed, who, form.fields)
        overviews.forget()
        if problem:
            return {"notice": f"Your decision is recorded, but the run cannot go on here. {problem}"}
        await orchestrator.resubmit(run.id)
        await under_way(orchestrator, run.id, who)
        return {}

    @routes.post("/runs/{run_id}/message", **metered)
    async def message(form: Form, run: Annotated[RunRecord, visible], who: Annotated[Viewer, viewer]) -> JsonObject:
        orchestrator = await console.orchestrator_of(await job_of(run))
        await orchestrator.send(run.id, form.fields.get("text", ""), by=who.name, message_id=form.run_id(who))
        await orchestrator.resubmit(run.id)
        await under_way(orchestrator, run.id, who)
        return {}

    @routes.post("/runs/{run_id}/resume", **metered)
    async def resume(form: Form, run: Annotated[RunRecord, visible], who: Annotated[Viewer, viewer]) -> JsonObject:
        stored = (await console.followed.get(run)).view.stored
        orchestrator = await console.orchestrator_of(stored.job)
        budget = budget_in(form, stored.budget) if form.fields.keys() & RunBudget.model_fields else None
        await orchestrator.resubmit(run.id, budget, restart="restart" in form.fields)
        await under_way(orchestrator, run.id, who)
        return {}

    @routes.post("/runs/{run_id}/cancel", **metered)
    async def cancel(_: Form, run: Annotated[RunRecord, visible]) -> JsonObject:
        result = await console.orchestrator.cancel(run.id)
        overviews.forget()
        return {} if result.status == "cancelled" else {"notice": f"The run had already ended: {result.status}."}

    @routes.post("/runs/{run_id}/fork", **metered)
    async def fork(
        form: Form, run: Annotated[RunRecord, Depends(console.access.whole_run)], who: Annotated[Viewer, viewer]
    ) -> JsonObject:
        view = (await console.followed.get(run)).view
        work = view.known(form.fields.get("scope", ""))
        if not (work and work.task):
            raise ConflictError("This run has no such task. Reload the page.")
        changes = task_changes(record_of(work.task), form.fields, is_staff=who.is_staff)
        if result := form.fields.get("result", "").strip():
            changes = {"result": json_or_text(result)}
        if not may_reword(who, view.job) or ("result" in changes and not who.is_staff):
            raise HTTPException(403, "Only a member of staff may fork this run in that way.")
        orchestrator = await console.orchestrator_of(view.job)
        async with runtime_of(orchestrator).open() as host:
            launch = await fork_launch(host, run.id, keys.task_of(work.scope) or "", changes, None, form.run_id(who))
        return await submit(orchestrator, replace(launch, budget=view.stored.budget), who)
