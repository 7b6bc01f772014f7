"""The turns of a conversation: what a run leaves for the next, and what a run is told of those before it.

A run that has finished left its turn in the store. Any other is read as it stands now.
"""

from contextlib import suppress

from planact.core.data.json import Json, JsonObject
from planact.core.data.outside_text import sources_in
from planact.core.errors import NotFoundError
from planact.core.journal.rows import Recalled
from planact.core.journal.status import FINAL_STATUSES
from planact.core.journal.steps import Kind, Steps
from planact.core.llm.tokens import head, leading, start_of
from planact.core.redaction import Redactor
from planact.engine.job import Job
from planact.engine.run.journal import History
from planact.engine.run.result import open_requests
from planact.engine.run.stored_run import StoredRun
from planact.engine.run.writes import effects_made
from planact.engine.schedule.scheduler import Scheduler
from planact.memory.compaction import EFFECTS
from planact.memory.storage import READ, MemoryStorage
from planact.planner.outside.inputs import marks_of_job
from planact.reflection.ending import Ending
from planact.roles.tools.marks import JournalMarks
from planact.stores.store import RunRecord, Store

# In tokens.
GOAL = 400
_ANSWER = 1_500
_RESULTS = 1_500
_EFFECTS = 1_000
_DETAIL = 200

_MOST_TURNS = 500
_MOST_UNFINISHED = 20


async def earlier_turns(store: Store, job: Job, run: int, redactor: Redactor) -> list[Recalled]:
    """Oldest first, after the chat that was brought in with this run or with the conversation's first."""
    history, turns = job.history, list[Recalled]()
    if job.conversation is not None:
        records = await store.records(limit=_MOST_TURNS, before=run, caller=job.caller, conversation=job.conversation)
        turns = await _turns(store, job, records, redactor)
        if records and not history:
            with suppress(NotFoundError):
                history = (await store.job(records[-1].number)).get("history", [])
    said = [{message["role"]: redactor.text(message["content"])} for message in history]
    return [Recalled(id=f"h{n}", kind="turn", source=None, content=each) for n, each in enumerate(said)] + turns


async def _turns(store: Store, job: Job, records: list[RunRecord], redactor: Redactor) -> list[Recalled]:
    left = await MemoryStorage(store, job.caller).latest("turn", _MOST_TURNS, job.conversation)
    found = {
        entry.source: {"goal": entry.text}
        | {name: part for name, part in entry.detail.items() if name != "conversation"}
        for entry in reversed(left)
    }
    for record in [record for record in records if record.stored_status not in FINAL_STATUSES][:_MOST_UNFINISHED]:
        with suppress(NotFoundError):
            stored = await StoredRun.load(store, record.id)
            turn = await stored.derive(lambda run: turn_of(run.history, run.scheduler, run.ending, redactor))
            found[record.id] = {"goal": head(stored.job.goal, GOAL)} | turn
    sources = [record.id for record in reversed(records) if record.id in found]
    for source in sources[:-1]:
        found[source].pop("results", None)
    turns = [Recalled(id=source, kind="turn", source=source, content=found[source]) for source in sources]
    for marked in (each for each in turns if READ in each["content"]):
        marked["read"] = marked["content"].pop(READ)
    return turns


def sources_behind(history: Steps, job: Job) -> list[str]:
    """Those of all the outside text that a run has met."""
    return sorted(JournalMarks(history).in_whole_run | sources_in(*marks_of_job(job).values()))


def turn_of(history: History, scheduler: Scheduler, ending: Ending, redactor: Redactor) -> JsonObject:
    def kept(value: Json, tokens: int) -> Json:
        """Redacted before it is cut: half a secret would no longer be recognised."""
        return start_of(redactor.data(value), tokens)

    nodes = [
        node for node in scheduler.graph.nodes.values() if node.status == "succeeded" and node.output != ending.output
    ][-(_RESULTS // _DETAIL) :]
    asked: list[JsonObject] = [
        {name: kept(step.data.get(name), _DETAIL) for name in ("message", "tool", "arguments") if name in step.data}
        for step in open_requests(history, scheduler)
    ]
    optional = {
        "attached": kept(list(scheduler.job.files), _DETAIL),
        "the user then wrote": [kept(step.data["text"], GOAL) for step in history.of_kind(Kind.MESSAGE)],
        "reason": None if ending.status == "succeeded" else kept(ending.reason, _DETAIL),
        EFFECTS: _first([{name: kept(part, _DETAIL) for name, part in each.items()} for each in _effects(history)]),
        "still waiting for a person": _first(asked),
        "results": {node.task.id: kept(node.output, _RESULTS // len(nodes)) for node in nodes},
        READ: sources_behind(history, scheduler.job),
    }
    turn = {"status": str(ending.status), "answer": kept(ending.output, _ANSWER)}
    return turn | {name: part for name, part in optional.items() if part}


def _effects(journal: Steps) -> list[JsonObject]:
    effects = []
    for each in effects_made(journal):
        is_done = each.status == "done"
        outcome = {"status": "done", "result": each.result} if is_done else {"status": "may have taken effect"}
        effects.append({"tool": each.tool, "arguments": each.arguments, **outcome})
    return effects


def _first(entries: list[JsonObject]) -> list[Json]:
    shown: list[Json] = list(leading(entries, _EFFECTS))
    return shown if len(shown) == len(entries) else [*shown, f"and {len(entries) - len(shown):,} more"]
