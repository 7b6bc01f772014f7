"""What the console's forms do. Each answers with where to go next, or with something to tell the person."""

import uuid
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Depends
from pydantic import BaseModel

from planact.api.orchestrator import runtime_of
from planact.api.run_options import RunOptions
from planact.core.budget import Budget, ceilings
from planact.core.data.json import JsonObject, as_text, digest
from planact.core.data.typed_text import json_or_text
from planact.core.errors import ConfigError, ConflictError
from planact.core.journal import keys
from planact.core.journal.status import Status
from planact.core.offload import sized
from planact.planner.plan import record_of
from planact.service.actions import CannotGoOn
from planact.service.bodies import RunBudget, Upload
from planact.service.console.argument_form import parse_json
from planact.service.console.context import Console
from planact.service.console.conversation import conversation_after
from planact.service.console.deciding import decisions_in
from planact.service.console.overview import Overviews
from planact.service.console.plan_form import task_changes
from planact.service.console.row_by_row import attached_files, row_by_row
from planact.service.viewer import Forbidden, Viewer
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
    actions, opened = console.actions, runtime_of(console.orchestrator).open

    async def under_way(run_id: str, who: Viewer) -> None:
        """Listen before the page asks, so that none of the run's streamed text is missed."""
        run = await console.runs.visible(run_id, who)
        (await console.followed.get(run)).listen(await console.orchestrator_of(run))
        overviews.forget()

    async def go_to(run_id: str, who: Viewer) -> JsonObject:
        await under_way(run_id, who)
        return {"go": f"runs/{run_id}"}

    def budget_in(form: Form, base: Budget) -> Budget:
        asked = {name: text for name in RunBudget.model_fields if (text := form.fields.get(name, "").strip())}
        try:
            limits = RunBudget(**ceilings(base) | {name: parse_json(text, name) for name, text in asked.items()})
        except ValueError:
            raise ConfigError("A budget takes numbers of 0 or more, and whole ones for tokens and calls.") from None
        return limits.within(console.ceiling)

    def options_in(form: Form, who: Viewer) -> RunOptions:
        run_id = form.run_id(who) or uuid.uuid4().hex[:16]
        return {
            "files": attached_files(form.files),
            "budget": budget_in(form, console.budget),
            "review_plan": console.runs.options.get("review_plan", False) or "review_plan" in form.fields,
            "caller": None if console.local else who.caller,
            "run_id": run_id,
            "conversation": run_id,
        }

    def new_run(form: Form, who: Viewer) -> tuple[RunOptions, list[str]]:
        """With what the person should know of how their file was read."""
        if "each" not in form.fields:
            return options_in(form, who), []
        if not console.may_run_row_by_row(who):
            raise Forbidden("A job cannot be run row by row here.")
        options = options_in(form.model_copy(update={"files": []}), who)
        return row_by_row(form.fields, form.files, runtime_of(console.orchestrator).config, options)

    @routes.post("/runs", **metered)
    async def start(form: Form, who: Annotated[Viewer, viewer]) -> JsonObject:
        origin = console.local.origin if console.local else None
        options, notes = await sized(sum(len(file.data) for file in form.files) // 100, partial(new_run, form, who))
        going = await go_to(await actions.start(form.fields.get("text", ""), options, origin=origin), who)
        return going | ({"notice": " ".join(notes)} if notes else {})

    @routes.post("/runs/{run_id}/follow-up", **metered)
    async def follow_up(form: Form, run: Annotated[RunRecord, visible], who: Annotated[Viewer, viewer]) -> JsonObject:
        followed = await console.followed.get(run)
        if not console.may_follow_up(who, job := followed.view.job):
            raise Forbidden("Only the person who started a run can follow it up.")
        options = options_in(form, who) | {"caller": job.caller, "conversation": conversation_after(run, job)}
        if options["conversation"] != job.conversation:  # the run is in none, so one begins with what it said
            answer = as_text(await followed.read(lambda view: who.answer(view.result)) or "")
            options["history"] = [{"role": "user", "content": job.goal}, {"role": "assistant", "content": answer}]
            async with opened() as host:
                attached = [await host.engine.store.read_file(run.number, file) for file in job.files.values()]
            options["files"] = [*attached, *(options["files"] or ())]
        return await go_to(await actions.start(form.fields.get("text", ""), options, after=run, origin=job.origin), who)

    @routes.post("/runs/{run_id}/decision", **metered)
    async def decision(form: Form, run: Annotated[RunRecord, visible], who: Annotated[Viewer, viewer]) -> JsonObject:
        followed, roster = await console.followed.get(run), await console.roster()
        decisions = await followed.read(lambda view: decisions_in(form.fields, view, roster, who))
        try:
            receipt = await actions.decide(run.id, who, decisions)
        except CannotGoOn as error:
            return {"notice": str(error)}
        finally:
            overviews.forget()
        if "instruction" in form.fields and not (receipt.earlier or receipt.withdrawn):
            return await go_to(run.id, who)  # A sample's card would fill the window, and hide the work that follows.
        await under_way(run.id, who)
        return {"notice": str(receipt)} if receipt.earlier or receipt.withdrawn else {"done": str(receipt)}

    @routes.post("/runs/{run_id}/message", **metered)
    async def message(form: Form, run_id: str, who: Annotated[Viewer, viewer]) -> JsonObject:
        await actions.send(run_id, who, form.fields.get("text", ""), form.run_id(who))
        await under_way(run_id, who)
        return {}

    @routes.post("/runs/{run_id}/resume", **metered)
    async def resume(form: Form, run: Annotated[RunRecord, visible], who: Annotated[Viewer, viewer]) -> JsonObject:
        before = (await console.followed.get(run)).view.stored.budget
        budget = budget_in(form, before) if form.fields.keys() & RunBudget.model_fields else None
        raised = ceilings(budget or before)
        if run.status == Status.OVER_BUDGET and all(raised[name] <= most for name, most in ceilings(before).items()):
            raise ConfigError("With this budget the run would stop where it did. Raise the limit that it reached.")
        await actions.resume(run.id, who, budget, restart="restart" in form.fields)
        await under_way(run.id, who)
        return {}

    @routes.post("/runs/{run_id}/cancel", **metered)
    async def cancel(_: Form, run_id: str, who: Annotated[Viewer, viewer]) -> JsonObject:
        result = await actions.cancel(run_id, who)
        overviews.forget()
        return {} if result.status == "cancelled" else {"notice": f"The run had already ended: {result.status}."}

    @routes.post("/runs/{run_id}/fork", **metered)
    async def fork(
        form: Form, run: Annotated[RunRecord, Depends(console.access.whole_run)], who: Annotated[Viewer, viewer]
    ) -> JsonObject:
        work = (await console.followed.get(run)).view.known(form.fields.get("scope", ""))
        if not (work and work.task):
            raise ConflictError("This run has no such task. Reload the page.")
        changes = task_changes(record_of(work.task), form.fields, is_staff=who.is_staff)
        if result := form.fields.get("result", "").strip():
            changes = {"result": json_or_text(result)}
        task = keys.task_of(work.scope) or ""
        return await go_to(await actions.fork(run.id, who, task, changes, form.run_id(who)), who)
