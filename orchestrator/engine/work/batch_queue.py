"""Having a provider's half-price queue answer a map step's requests, with `batch_api=True`.

Each reply is recorded under the key that a live request would have had. The step's own work then finds it there, and
asks live for whatever expired or failed. A batch is on record before it is submitted, so a kill never submits it twice.
"""

import logging
import time
import uuid
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from planact.core.data.json import jsonable
from planact.core.errors import ConfigError
from planact.core.journal import keys
from planact.core.journal.rows import AttemptRow, BatchRow, Charge, Labels, ModelRow, NoteRow
from planact.core.journal.steps import Kind, Step, Steps
from planact.core.llm.batches import Batch, BatchApi, BatchInDoubt
from planact.core.llm.faults import Fault, ModelError
from planact.core.llm.messages import ModelRequest, Reply, Usage
from planact.core.llm.model import Model
from planact.core.llm.serialization import to_record
from planact.core.stops import Interrupted, Waiting
from planact.engine.run.journal import RunJournal
from planact.engine.work.budget_ledger import Ledger
from planact.planner.map_step.asking import Ask, input_bound
from planact.roles.work_context import WorkContext

logger = logging.getLogger("planact")

_REQUESTS_AT_ONCE = 10_000
_BYTES_AT_ONCE = 100_000_000
_LEAST_CAP = 1_024
_TEMPLATE_TOKENS = 64
_PASSING = (Fault.UNAVAILABLE, Fault.RATE_LIMITED)

Prepare = Callable[[], Awaitable[Ask | None]]


class BatchQueue:
    def __init__(self, journal: RunJournal, ledger: Ledger, *, keeps_reserve: bool) -> None:
        self._journal, self._ledger, self._keeps_reserve = journal, ledger, keeps_reserve

    async def answer(self, unit: WorkContext, model: Model, asks: Mapping[str, Prepare]) -> None:
        """`asks` are by scope. Returns once the queue has done what it can for them, and until then raises Waiting."""
        api = model.batches
        assert api is not None
        try:
            while True:
                unit.run.stop_for_message(keys.result(unit.scope))
                for note in unfinished_batches(self._journal, unit.scope):
                    await self._follow(api, model, note, asks)
                if not await self._submit_more(api, model, unit, asks):
                    break
        except ModelError as error:
            if error.fault not in _PASSING:
                raise Interrupted(
                    f"The provider will not tell of {model.name}'s batch: {error} Resume the run when that is mended, "
                    "or cancel it and run the job again, which pays only for the items that have no answer."
                ) from None
            raise Waiting(f"The provider's batch queue did not answer: {error}") from None
        if unfinished_batches(self._journal, unit.scope):
            raise Waiting("The provider has yet to finish a batch.")

    async def abandon(self, model_named: Callable[[str], Model]) -> str | None:
        """Cancel every unfinished batch. What it may have cost by then is charged in full. Returns any trouble."""
        trouble = None
        for note in unfinished_batches(self._journal):
            try:
                async with (model := model_named(note.data["batch"]["model"])).connect():
                    if (api := model.batches) and (batch := await self._located(api, note)):
                        await api.cancel(batch)
            except (ModelError, BatchInDoubt, ConfigError) as error:
                logger.warning("A batch could not be cancelled: %s", error)
                trouble = f"A batch at the provider could not be cancelled, so cancel it there: {error}"
            self._ledger.write_off(note.key, queued=True)
            self._journal.append(keys.batch_ended(note.key), Kind.NOTE, NoteRow(text="The batch was cancelled."))
        return trouble

    async def _submit_more(self, api: BatchApi, model: Model, unit: WorkContext, asks: Mapping[str, Prepare]) -> bool:
        """Record one more batch, as large as the budget allows. Whether there was one."""
        notes = _batches(self._journal, unit.scope)
        taken = {scope for note in notes for scope in (*note.data["batch"]["scopes"], *note.data["batch"]["live"])}
        cap, labels = self._cap(model), Labels(role="map", model=model.name)
        requests: list[ModelRequest] = []
        live: list[str] = []
        room, worst = self._ledger.room(use_reserve=not self._keeps_reserve), Usage()
        quotes = []
        for scope in (scope for scope in asks if scope not in taken):
            if (ask := await asks[scope]()) is None or self._journal.get(ask.request().key):
                live.append(scope)
                continue
            request = replace(ask.request(), max_output_tokens=cap)
            usage = Usage(input_bound(request) + _TEMPLATE_TOKENS, cap or 0, model_calls=1, estimated=True)
            written = replace(usage, cache_write_tokens=usage.input_tokens)
            quote = replace(usage, usd=max(filter(None, (api.cost(usage), api.cost(written))), default=None))
            if not room(worst + quote) or len(requests) == _REQUESTS_AT_ONCE or worst.input_tokens > _BYTES_AT_ONCE:
                break
            requests.append(request)
            quotes.append(quote)
            worst += quote
        if not requests:
            return False

        part = (await api.split(requests))[0]
        key = keys.batch(unit.scope, len(notes) + 1)
        worst = sum(quotes[: len(part)], Usage())
        if self._ledger.limits and not await self._ledger.hold_queued(
            key, labels, worst, use_reserve=not self._keeps_reserve
        ):
            return False
        scopes = [keys.scope_of(request.key) for request in part]
        row = BatchRow(token=uuid.uuid4().hex, began=time.time(), model=model.name, scopes=scopes, live=live, cap=cap)
        text = f"{len(part):,} requests go to the provider's batch queue."
        note = self._journal.append(key, Kind.NOTE, NoteRow(text=text, batch=row))
        await self._submit(api, note, part)
        return True

    async def _submit(self, api: BatchApi, note: Step[NoteRow], requests: Sequence[ModelRequest]) -> None:
        await self._journal.commit()
        try:
            self._note_id(note, await api.submit(_batch_of(note), requests))
        except ModelError as error:
            if error.fault in _PASSING:
                raise
            # Many servers speak a provider's protocol and have no queue, and not every model is served by one.
            text = f"The provider's batch queue refused the requests, so they are asked live, at full price: {error}"
            logger.warning("%s", text)
            self._end(note, text)
        await self._journal.commit()

    def _end(self, note: Step[NoteRow], text: str) -> None:
        self._ledger.release(note.key)
        self._journal.append(keys.batch_ended(note.key), Kind.NOTE, NoteRow(text=text))

    async def _follow(self, api: BatchApi, model: Model, note: Step[NoteRow], asks: Mapping[str, Prepare]) -> None:
        try:
            batch = await self._located(api, note)
        except BatchInDoubt:
            return
        if batch and not (await api.poll(batch)).has_ended:
            return
        row = note.data["batch"]
        prepared = [ask for scope in row["scopes"] if (ask := await asks[scope]())]
        requests = [replace(ask.request(), max_output_tokens=row["cap"]) for ask in prepared]
        if batch is None:
            await self._submit(api, note, requests)
            return
        results = await api.collect(batch, requests)
        for ask, request in zip(prepared, requests, strict=True):
            self._record(ask, request, results[request.key])
        self._end(note, "The provider has finished a batch.")
        await self._journal.commit()
        with suppress(ModelError):  # the provider deletes it after a month in any case
            await api.discard(batch)

    async def _located(self, api: BatchApi, note: Step[NoteRow]) -> Batch | None:
        """None if it never reached the provider."""
        if known := self._journal.find(Kind.NOTE, keys.batch_id(note.key)):
            return replace(_batch_of(note), id=known.data["batch_id"])
        others = [step.data["batch_id"] for step in self._journal.of_kind(Kind.NOTE) if "batch_id" in step.data]
        if found := await api.find(_batch_of(note), others):
            self._note_id(note, found)
        return found

    def _note_id(self, note: Step[NoteRow], batch: Batch) -> None:
        row = NoteRow(text=f"The provider calls the batch {batch.id}.", batch_id=batch.id)
        self._journal.append(keys.batch_id(note.key), Kind.NOTE, row)

    def _record(self, ask: Ask, request: ModelRequest, result: Reply | ModelError) -> None:
        if self._journal.get(request.key) or self._journal.get(keys.attempt(request.key, 1)):
            return  # before a crash
        reply = result if isinstance(result, Reply) else result.billed
        if reply is None:
            return
        charge = Charge(role="map", model=ask.model.name, usage=to_record(reply.usage))
        if isinstance(result, Reply) and not reply.truncated:
            said = {name: value for name, value in to_record(reply).items() if name != "notes"}
            row: ModelRow = {**ask.first_record(), "reply": jsonable(said), **charge}
            self._journal.append(request.key, Kind.MODEL, row)
        else:
            error = "The reply ran into its cap." if isinstance(result, Reply) else str(result)
            attempt = AttemptRow(role="map", model=ask.model.name, usage=charge["usage"], error=error[:2000])
            self._journal.append(keys.attempt(request.key, 1), Kind.ATTEMPT, attempt)

    def _cap(self, model: Model) -> int | None:
        """Under a budget, every reply's room is reserved at once, so it is drawn from the replies so far."""
        if not self._ledger.limits.keys() - {"model_calls"}:
            return model.max_output_tokens
        cap = max(_LEAST_CAP, 4 * self._ledger.longest_reply(Labels(role="map", model=model.name)))
        return min(cap, model.max_output_tokens or cap)


def unfinished_batches(journal: Steps, scope: str | None = None) -> list[Step[NoteRow]]:
    """Of one wave, or of the whole run."""
    return [note for note in _batches(journal, scope) if not journal.get(keys.batch_ended(note.key))]


def _batches(journal: Steps, scope: str | None) -> list[Step[NoteRow]]:
    notes = journal.of_kind(Kind.NOTE) if scope is None else Kind.NOTE.among(journal.within(scope))
    return [note for note in notes if "batch" in note.data]


def _batch_of(note: Step[NoteRow]) -> Batch:
    row = note.data["batch"]
    return Batch(row["token"], len(row["scopes"]), row["began"])
