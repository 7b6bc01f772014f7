"""From a card's form to a decision."""

from collections.abc import Mapping

from planact.core.data.json import JsonObject
from planact.core.data.typed_text import json_or_text
from planact.core.errors import ConfigError
from planact.planner.team import Roster
from planact.service import bodies
from planact.service.console.argument_form import edited_arguments
from planact.service.console.plan_form import edited_plan
from planact.service.console.request_cards import Card
from planact.service.console.sample_form import edited_sample
from planact.service.viewer import Viewer
from planact.views.state.run_view import RunView

_LONGEST_ID = 200


def decisions_in(given: Mapping[str, str], run: RunView, roster: Roster, who: Viewer) -> list[bodies.Decision]:
    """`given` holds the `choice`, a field `request:ID` for each request that it is for, and the form's other fields."""
    chosen = [name.removeprefix("request:") for name in given if name.startswith("request:")]
    if not chosen or not all(name.isalnum() and len(name) < _LONGEST_ID for name in chosen):
        raise ConfigError("Tick the calls that this decision is for.")
    # A request that no longer waits has no card. Its decision is still passed on, to learn who was quicker.
    waiting = [step for step in run.requests if [step.data["id"]] == chosen]
    card = Card(chosen[0], waiting, run, roster) if waiting else None
    if card:
        who.expect_may_decide(card.first["kind"])
    match given.get("choice"):
        case "approve" | "again":
            edit = _edit(card, who, given) if card else None
            always = "always" in given
            return [
                bodies.Approval(request_id=name, choice="approve", arguments=edit, always=always) for name in chosen
            ]
        case "deny":
            reason = given.get("reason", "").strip()
            if card and card.may_ask_for_another_plan and not reason:
                raise ConfigError("Say what the next plan should do differently. To end the run instead, cancel it.")
            return [bodies.Denial(request_id=name, choice="deny", reason=reason) for name in chosen]
        case "answer":
            if not (text := given.get("value", "")).strip():
                raise ConfigError("The answer is empty.")
            value = json_or_text(text) if card and card.first["kind"] != "question" else text
            return [bodies.Answer(request_id=name, choice="answer", value=value) for name in chosen]
    raise ConfigError("The choice must be approve, deny or answer.")


def _edit(card: Card, who: Viewer, given: Mapping[str, str]) -> JsonObject | None:
    """None if nothing was changed."""
    asked = card.first.get("arguments", {})
    if card.first["kind"] == "sample":
        return edited_sample(asked, card.map_step, given)
    if card.first["kind"] != "plan":
        edited = edited_arguments(card.fields, asked, given)
    elif who.may_reword(card.run.job):
        edited = edited_plan(asked, given, card.finished_tasks, is_staff=who.is_staff)
    else:
        edited = asked
    return None if edited == asked else edited
