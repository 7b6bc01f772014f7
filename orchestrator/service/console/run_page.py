"""What the page of one run shows."""

import time
from collections.abc import Callable
from urllib.parse import quote

from pydantic import BaseModel, Field

from planact.core.budget import ceilings
from planact.core.data.json import JsonObject
from planact.core.journal import keys
from planact.core.journal.status import Status
from planact.core.journal.steps import Kind
from planact.engine.job import Job
from planact.engine.run.receipts import decisions_on, sentences
from planact.engine.run.result import files_of
from planact.planner.team import Roster
from planact.service.console.context import Console
from planact.service.console.live_page import link
from planact.service.console.request_cards import cards_of
from planact.service.viewer import Viewer
from planact.stores.store import RunRecord
from planact.views import formatting
from planact.views.html.answer import Figures
from planact.views.html.graph import graph_of
from planact.views.state.diagnosis import diagnose
from planact.views.state.run_view import RunView
from planact.views.state.sources import sources_of

_TRACED_STEPS = 3_000  # in a larger run, any figure would be found somewhere by chance
_TRACED_CHARACTERS = 20_000


class Shown(BaseModel):
    """What the address says about the panel."""

    open: str = ""
    """The scope of a unit of work, or the key of one of its steps."""
    find: str = ""
    status: str = ""
    sort: str = ""
    page: int = Field(default=0, ge=0)


def run_page(
    run: RunView, shown: Shown, who: Viewer, console: Console, roster: Roster, rendered: Callable[..., str]
) -> str:
    record = run.stored.record
    status = Status(record.status)
    # A run that can go on has no answer yet, only work in progress, unless its budget made it write one.
    has_ended = status not in (Status.RUNNING, Status.WAITING, Status.INTERRUPTED)
    everyone = {
        "record": record,
        "job": run.job,
        "status": status,
        "tally": run.tally,
        "files": files_of(run.history, run.scheduler).values(),
        "address_of": lambda file: f"{quote(record.id)}/files/{quote(file.sha256, safe='')}",
        "earlier": _earlier_turns(run),
        "messages": [
            step.data if who.sees_all else {"text": step.data["text"]} for step in run.history.of_kind(Kind.MESSAGE)
        ],
        "may_follow_up": console.may_follow_up(who, run.job),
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
        )
    output = run.result.output if has_ended else None
    is_traced = output is not None and len(run.history.steps) <= _TRACED_STEPS
    seconds = run.clock.running(time.time()) if status is Status.RUNNING else run.clock.total
    used = {"usd": run.usage.usd or 0, "tokens": run.usage.total_tokens, "model_calls": run.usage.model_calls}
    return rendered(
        "run.html",
        **everyone,
        run=run,
        output=output,
        writing=run.answer_so_far,
        cards=cards,
        decisions=sentences(decisions_on(run.history, run.history.of_kind(Kind.REQUEST))),
        figures=Figures(sources_of(run, formatting.pretty(output)[:_TRACED_CHARACTERS]) if is_traced else {}, link),
        seconds=seconds,
        used=used | {"seconds": seconds},
        budget=ceilings(run.stored.budget),
        diagnosis=diagnose(run) if status is not Status.RUNNING and not (cards and status is Status.WAITING) else None,
        picture=graph_of(run.planned, run.turns),
        shown=shown.model_dump(),
        chosen=run.known(keys.scope_of(shown.open)),
    )


def conversation_after(run: RunRecord, job: Job) -> str:
    """The conversation that a run's follow-ups are in. A fork, or a run that is in none, gives its id to a new one."""
    return run.id if job.conversation is None or job.forked_from else job.conversation


def _earlier_turns(run: RunView) -> list[JsonObject]:
    """Of its conversation, as far as the run was told of them."""
    turns: list[JsonObject] = []
    for turn in (each for step in run.history.of_kind(Kind.RECALL) for each in step.data["memories"]):
        said = turn["content"] if turn["kind"] == "turn" and isinstance(turn["content"], dict) else {}
        if "goal" in said or "user" in said:
            answer = said.get("answer") if said.get("status") == "succeeded" else said.get("status")
            turns.append({"goal": said.get("goal", said.get("user")), "answer": answer or "", "run_id": turn["source"]})
        elif turns and "assistant" in said:
            turns[-1]["answer"] = said["assistant"]
    return turns
