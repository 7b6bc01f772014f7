"""The turns around a run, for its page: those that it was told of, and the one that followed it up."""

from contextlib import suppress
from dataclasses import dataclass, field, replace

from planact.api.orchestrator import runtime_of
from planact.core.data.json import Json
from planact.core.errors import NotFoundError
from planact.core.journal.steps import Kind
from planact.engine.job import Job
from planact.service.console.context import Console
from planact.service.viewer import Viewer
from planact.stores.store import RunRecord
from planact.views.state.run_view import RunView

_MOST_TURNS = 500


@dataclass(frozen=True)
class Turn:
    goal: str
    answer: Json = None
    status: str = "succeeded"
    messages: list[str] = field(default_factory=list)
    """What the user wrote while it was under way."""
    run_id: str | None = None


@dataclass(frozen=True)
class Conversation:
    earlier: list[Turn]
    follow_up: RunRecord | None


def conversation_after(run: RunRecord, job: Job) -> str:
    """The conversation that a run's follow-ups are in. A fork, or a run that is in none, gives its id to a new one."""
    return run.id if job.conversation is None or job.forked_from else job.conversation


async def conversation_around(console: Console, run: RunView, who: Viewer) -> Conversation:
    record, earlier = run.stored.record, _earlier_turns(run)
    for place, turn in enumerate(earlier):
        if turn.status != "succeeded":  # what it left for later turns may be its tasks' raw results
            earlier[place] = replace(turn, answer=await _answer_of(console, turn, who))
    name = conversation_after(record, run.job)
    async with runtime_of(console.orchestrator).open() as host:
        turns = await host.engine.store.records(limit=_MOST_TURNS, caller=run.job.caller, conversation=name)
    later = [turn for turn in turns if turn.number > record.number]
    return Conversation(earlier, later[-1] if later else None)


async def _answer_of(console: Console, turn: Turn, who: Viewer) -> Json:
    with suppress(NotFoundError):
        followed = await console.followed.get(await console.runs.visible(turn.run_id or "", who))
        return await followed.read(lambda view: who.answer(view.result))
    return None


def _earlier_turns(run: RunView) -> list[Turn]:
    turns: list[Turn] = []
    for memory in (each for step in run.history.of_kind(Kind.RECALL) for each in step.data["memories"]):
        said = memory["content"] if memory["kind"] == "turn" and isinstance(memory["content"], dict) else {}
        if "goal" in said:
            status, messages = said.get("status", "succeeded"), said.get("the user then wrote", [])
            turns.append(Turn(said["goal"], said.get("answer"), status, messages, memory["source"]))
        elif "user" in said:
            turns.append(Turn(said["user"]))
        elif turns and "assistant" in said:
            turns[-1] = replace(turns[-1], answer=said["assistant"])
    return turns
