"""What the page of one run shows."""

import re
import time
from collections.abc import Callable
from dataclasses import replace
from urllib.parse import quote

from pydantic import BaseModel, Field

from planact.core.budget import Budget, ceilings
from planact.core.data.json import loads
from planact.core.errors import PlanactError
from planact.core.journal import keys
from planact.core.journal.status import Status
from planact.core.journal.steps import Kind
from planact.engine.run.each_row_table import is_for_each_row
from planact.engine.run.result import files_of
from planact.planner.team import Roster
from planact.service.console.context import Console
from planact.service.console.conversation import Conversation
from planact.service.console.live_page import link
from planact.service.console.request_cards import cards_of
from planact.service.viewer import Viewer
from planact.views import formatting
from planact.views.commands import resume_flags
from planact.views.html import wording
from planact.views.html.answer import Figures
from planact.views.html.graph import graph_of
from planact.views.html.templating import records_in
from planact.views.state.diagnosis import diagnose
from planact.views.state.item_table import answering_task
from planact.views.state.run_view import RunView
from planact.views.state.sources import sources_of

_TRACED_STEPS = 3_000  # in a larger run, any figure would be found somewhere by chance
_TRACED_CHARACTERS = 20_000
_ROWS_SHOWN_LIVE = 2_000  # a larger table would be built anew for every step


class Shown(BaseModel):
    """What the address says about the panel."""

    open: str = ""
    """The scope of a unit of work, or the key of one of its steps."""
    find: str = ""
    status: str = ""
    sort: str = ""
    page: int = Field(default=0, ge=0)


def run_page(
    run: RunView,
    conversation: Conversation,
    shown: Shown,
    who: Viewer,
    console: Console,
    roster: Roster,
    rendered: Callable[..., str],
) -> str:
    record = run.stored.record
    status = Status(record.status)
    # A run that can go on has no answer yet, only work in progress, unless its budget made it write one.
    has_ended = status not in (Status.RUNNING, Status.WAITING, Status.INTERRUPTED)
    everyone = {
        "record": record,
        "job": run.job,
        "status": status,
        "done": wording.progress(run),
        "files": who.files(files_of(run.history, run.scheduler), replace(run.stored)).values(),
        "address_of": lambda file: f"{quote(record.id)}/files/{quote(file.sha256, safe='')}",
        "has_ended": has_ended,
        "doubts": who.doubts(run.result) if has_ended else [],
        "effects": run.result.effects if has_ended else [],
        "conversation": conversation,
        "messages": [step.data for step in run.history.of_kind(Kind.MESSAGE)],
        "may_follow_up": console.may_follow_up(who, run.job),
        "is_row_by_row": is_for_each_row(run.job),
    }
    cards = cards_of(run, roster)
    if not who.sees_all:
        return rendered(
            "run_restricted.html",
            **everyone,
            output=who.answer(run.result) if has_ended else None,
            writing="",  # until a reply is whole, nothing tells an answer from the coordinator's remarks
            cards=[card for card in cards if who.may_decide(card.first["kind"])],
            figures=Figures({}, link),
            answering=None,
            has_download=has_ended and bool(records_in(who.answer(run.result))),
        )
    output = run.result.output if has_ended else None
    is_traced = output is not None and len(run.history.steps) <= _TRACED_STEPS
    answering = answering_task(run)
    if answering and not has_ended and (cards or len(answering.items) > _ROWS_SHOWN_LIVE):
        answering = None
    seconds = run.clock.running(time.time()) if status is Status.RUNNING else run.clock.total
    used = {"usd": run.usage.usd or 0, "tokens": run.usage.total_tokens, "model_calls": run.usage.model_calls}
    return rendered(
        "run.html",
        **everyone,
        run=run,
        output=output,
        answering=answering,
        has_download=has_ended and (bool(answering) or _has_table(run)),
        writing=run.answer_so_far,
        cards=cards,
        raised_budget=_raised_budget(run, console.ceiling) if status is Status.OVER_BUDGET else {},
        figures=Figures(sources_of(run, formatting.pretty(output)[:_TRACED_CHARACTERS]) if is_traced else {}, link),
        seconds=seconds,
        used=used | {"seconds": seconds},
        budget=ceilings(run.stored.budget),
        diagnosis=diagnose(run) if status is not Status.RUNNING and not (cards and status is Status.WAITING) else None,
        picture=graph_of(run.planned | run.withdrawn, run.turns),
        shown=shown.model_dump(),
        chosen=run.known(keys.scope_of(shown.open)),
    )


def _has_table(run: RunView) -> bool:
    """An answer in words may show a table, or be about the one that the run ended with."""
    try:
        return bool(run.result.table().columns)
    except PlanactError:
        return False


def _raised_budget(run: RunView, ceiling: Budget) -> dict[str, float]:
    """What the form for resuming offers: twice the limit that was reached, or what a forecast asked for."""
    budget = ceilings(run.stored.budget)
    reached = resume_flags(run.result)[0].removeprefix("--budget-").replace("-", "_")
    advice = re.search(r"budget of about ([\d,]+(?:\.\d+)?)", run.result.reason)
    wanted: float = loads(advice[1].replace(",", "")) if advice else 2 * budget.get(reached, 0) or 1
    return budget | {reached: min(wanted, ceilings(ceiling).get(reached, wanted))}
