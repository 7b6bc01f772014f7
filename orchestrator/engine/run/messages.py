"""A user's message to a run that has not finished: posting it, and the record of its delivery.

From the moment that it is posted, no request can be decided, and each unit of work stops at its next model request or
tool call. When all have stopped, the driver records the delivery, which names the work that was still due. That work
is withdrawn, and the coordinator takes a turn. So the journal says exactly where the message cut in.
"""

import asyncio

from planact.core.data.json import jsonable
from planact.core.errors import ConfigError, ConflictError, expect
from planact.core.journal import keys
from planact.core.journal.outcomes import Delivered
from planact.core.journal.rows import MessageRow
from planact.core.journal.status import FINAL_STATUSES
from planact.core.journal.steps import Kind, Step
from planact.engine.engine import Engine
from planact.engine.schedule.scheduler import Scheduler
from planact.stores.store import RunRecord, Store

_MOST_CHARACTERS = 20_000
_MOST_MESSAGES = 100
_CURE = "Start a new run, in the same conversation if it is to know of this one."


async def post_message(engine: Engine, run_id: str, message: MessageRow) -> None:
    text, store = message["text"], engine.store
    expect("The message", text, str, "a string")
    if not text.strip():
        raise ConfigError("The message is empty.")
    if len(text) > _MOST_CHARACTERS:
        raise ConfigError(f"A message has {_MOST_CHARACTERS:,} characters at most, and this has {len(text):,}.")
    while True:
        record = await store.record(run_id)
        redactor = await engine.redactor_of(record.number)
        posts = await store.steps_of_kind(record.number, [Kind.MESSAGE, Kind.CANCEL])
        sent = Kind.MESSAGE.among(posts)
        if "id" in message and (same := [step for step in sent if step.data.get("id") == message["id"]]):
            if same[0].data["text"] != redactor.text(text):
                raise ConflictError("This id came with another message before; use a new one.")
            return
        if record.stored_status in FINAL_STATUSES or Kind.CANCEL.among(posts):
            raise ConflictError(f"Run {run_id!r} has finished, so it takes no message. {_CURE}")
        if len(sent) >= _MOST_MESSAGES:
            raise ConflictError(f"Run {run_id!r} has had its limit of {_MOST_MESSAGES} messages. {_CURE}")
        if (job := await store.job(record.number))["plan"] and not job["reflect"]:
            raise ConflictError(f"Run {run_id!r} follows a fixed plan that no model may change; you can cancel it.")
        step = Step(keys.message(len(sent) + 1), Kind.MESSAGE, jsonable(message))
        if await store.post(record.number, step, redactor.dumps(step)):
            break
    if await _came_too_late(store, record, step):
        await store.unpost(record.number, step.key)
        raise ConflictError(f"Run {run_id!r} finished just before the message came. {_CURE}")


async def _came_too_late(store: Store, record: RunRecord, message: Step) -> bool:
    """A driver records the run's end and then looks for a message; this does the reverse. One sees the other."""
    while True:
        ends = Kind.END.among(await store.steps_of_kind(record.number, [Kind.END], since=[Kind.OPEN]))
        if not ends or ends[-1].data["status"] not in FINAL_STATUSES:
            return False
        if (record := await store.record(record.id)).status != "running":
            later = await store.steps(record.number, after=message.seq)
            return record.stored_status in FINAL_STATUSES and keys.result(message.scope) not in {s.key for s in later}
        await asyncio.sleep(0.01)


def delivery_of(message: Step[MessageRow], scheduler: Scheduler) -> Delivered:
    """The record of a message's delivery, made once no work is in flight."""
    return Delivered(
        type="message", status="succeeded", message=message.data["text"], withdrawn=sorted(scheduler.open_work)
    )
