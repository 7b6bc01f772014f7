"""From a card's form to a decision."""

from collections.abc import Mapping

from fastapi import HTTPException

from planact.api.orchestrator import Orchestrator, runtime_of
from planact.core.data.json import JsonObject
from planact.core.data.typed_text import json_or_text
from planact.core.errors import ConfigError, ConflictError
from planact.core.journal.steps import Kind
from planact.service.console.argument_form import edited_arguments
from planact.service.console.context import may_reword
from planact.service.console.followed_runs import FollowedRun
from planact.service.console.plan_form import edited_plan
from planact.service.console.request_cards import PAST_TENSE, Card, cards_of
from planact.service.viewer import Viewer
from planact.views.state.run_view import RunView


async def decide(orchestrator: Orchestrator, run: FollowedRun, who: Viewer, given: Mapping[str, str]) -> None:
    """`given` holds the `choice`, a field `request:ID` for each request that it is for, and the form's other fields."""
    chosen = {name.removeprefix("request:") for name in given if name.startswith("request:")}
    if not chosen:
        raise ConfigError("Tick the calls that this decision is for.")
    async with runtime_of(orchestrator).open() as host:
        cards = await run.read(lambda view: cards_of(view, host.engine.roster))
    if not (card := next((card for card in cards if chosen <= card.ids), None)):
        raise ConflictError(await run.read(lambda view: _too_late(view, chosen, who)))
    if not who.may_decide(card.first["kind"]):
        raise HTTPException(403, "Only a member of staff may decide this.")
    if len(chosen) == 1:
        card = next(single for single in card.singly() if single.id in chosen)
    run_id, choice = run.view.stored.record.id, given.get("choice")
    for request in sorted(chosen):
        if choice == "deny":
            await orchestrator.deny(run_id, request, given.get("reason", ""), by=who.name)
        elif choice == "answer":
            text = given.get("value", "")
            value = text if card.first["kind"] == "question" else json_or_text(text)
            await orchestrator.answer(run_id, request, value, by=who.name)
        elif choice == "approve":
            await orchestrator.approve(run_id, request, _edit(card, who, given), by=who.name)
        else:
            raise ConfigError("The choice must be approve, deny or answer.")


def _edit(card: Card, who: Viewer, given: Mapping[str, str]) -> JsonObject | None:
    """None if nothing was changed."""
    asked = card.first.get("arguments", {})
    if card.first["kind"] == "plan":
        edited = edited_plan(asked, given, is_staff=who.is_staff) if may_reword(who, card.run.job) else asked
    else:
        edited = asked if card.is_batch else edited_arguments(card.fields, asked, given)
    return None if edited == asked else edited


def _too_late(run: RunView, chosen: set[str], who: Viewer) -> str:
    for step in run.history.of_kind(Kind.DECISION):
        if step.data["id"] in chosen:
            by = step.data.get("by") if who.sees_all else None
            what = "this" if len(chosen) == 1 else "some of these"
            return f"{by or 'Someone'} has already {PAST_TENSE[step.data['choice']]} {what}, so nothing was changed."
    return "The run no longer asks this, so nothing was changed."
