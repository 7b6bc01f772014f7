"""Every model request passes here: the one layer of retries and fallbacks, inside the budget, onto the record."""

import random
import time
from collections.abc import Callable
from dataclasses import replace
from typing import cast

import anyio

from planact.core.data.json import jsonable
from planact.core.journal import keys
from planact.core.journal.rows import AttemptRow, Charge, Labels, ModelRow, Sent
from planact.core.journal.steps import Kind, Step
from planact.core.llm.messages import Message, ModelRequest, Reply, Usage
from planact.core.llm.model import Fault, Model, ModelError, NoNativeTools
from planact.core.llm.serialization import to_record
from planact.core.llm.tokens import estimate_tokens
from planact.core.stops import Interrupted, Outage
from planact.engine.engine import missing_price
from planact.engine.events.event_feed import EventFeed
from planact.engine.events.streamed_text import TextStream
from planact.engine.run.journal import RunJournal
from planact.engine.work.budget_ledger import Hold, Ledger
from planact.engine.work.request_notes import RequestNotes

_OUTPUT_CAP = 4_096  # under a budget, for a model that sets none; doubled if a reply runs into it
_LARGEST_CAP = 32_768
_SMALLEST_CAP = 256
_TEMPLATE_TOKENS = 64
_ADAPTATIONS = 8
_PATIENCE = 3  # being told to wait earns this many times the retries of a failure
_LONGEST_BACKOFF = 10
_LONGEST_RETRY_AFTER = 120


class ModelGateway:
    def __init__(self, journal: RunJournal, ledger: Ledger, feed: EventFeed, *, keeps_reserve: bool) -> None:
        self.journal, self.ledger, self.feed, self.keeps_reserve = journal, ledger, feed, keeps_reserve
        self.notes = RequestNotes(journal)

    async def ask(
        self,
        model: Model,
        request: ModelRequest,
        record: Sent,
        *,
        bound: Callable[[], int],
        streams: bool | str = False,
    ) -> Step[ModelRow]:
        causes: list[str] = []
        for candidate in (model, *model.fallbacks):
            if causes:
                self.notes.warn(request.key, f"Falling back to {candidate.name}.")
            try:
                return await _Exchange(self, candidate, request, bound, streams).until_answered(record)
            except ModelError as error:
                if error.fault in (Fault.OVERFLOW, Fault.REJECTED):
                    raise
                causes.append(f"{candidate.name}: {str(error).rstrip('.')}.")
        raise Outage(f"The model gave no reply. {' '.join(causes)}")

    def tell(self, key: str, text: str) -> None:
        if self.feed.listening:
            TextStream(self.feed, key, True).finish(text)


class _Exchange:
    """One request to one model, over as many attempts as it takes."""

    def __init__(
        self, gateway: ModelGateway, model: Model, request: ModelRequest, bound: Callable[[], int], streams: bool | str
    ) -> None:
        self._gateway, self._journal, self._ledger = gateway, gateway.journal, gateway.ledger
        self._model, self._bound, self._streams = model, bound, streams
        self._request = request if model.shows_schema else request.with_schema_in_prompt()
        self._labels = Labels(role=request.role, model=model.name)
        self._own_cap = min(filter(None, (request.max_output_tokens, model.max_output_tokens)), default=None)
        self._least_cap = _SMALLEST_CAP
        self._hold: Hold | None = None
        self._started = 0.0

    async def until_answered(self, record: Sent) -> Step[ModelRow]:
        model, failures = self._model, dict.fromkeys(Fault, 0)
        allowed = {
            Fault.UNAVAILABLE: model.retries,
            Fault.RATE_LIMITED: model.retries * (1 if model.fallbacks else _PATIENCE),
            Fault.ADAPTED: _ADAPTATIONS,
        }
        while True:
            try:
                if step := await self._attempt(record):
                    return step
            except ModelError as error:
                failures[error.fault] += 1
                if (
                    failures[error.fault] > allowed.get(error.fault, 0)
                    or (error.retry_after or 0) > _LONGEST_RETRY_AFTER
                ):
                    raise
                if error.fault is Fault.ADAPTED and self._request.native_tools_only and not model.native_tools:
                    raise NoNativeTools from None
                if error.fault is not Fault.ADAPTED:
                    backoff = min(model.backoff * 2 ** (failures[error.fault] - 1), _LONGEST_BACKOFF)
                    await anyio.sleep((error.retry_after or 0) + backoff * random.uniform(0.25, 1))

    async def _attempt(self, record: Sent) -> Step[ModelRow] | None:
        """None if the reply ran into a cap that only the budget had set."""
        cap = await self._reserve()
        feed, notes, request = self._gateway.feed, self._gateway.notes, self._request
        stream = TextStream(feed, request.key, self._streams) if self._streams and feed.listening else None
        self._started = time.time()
        try:
            with notes.while_waiting(request.key, self._model.name) as on_progress:
                if feed.listening:
                    request = replace(request, on_text=stream, on_progress=on_progress)
                if cap != request.max_output_tokens:
                    request = replace(request, max_output_tokens=cap)
                reply = await self._model.complete(request)
        except ModelError as error:
            self._failed(
                str(error), self._worst_case(error.billed) if error.billed else Usage(model_calls=1), error.fault
            )
            raise
        except BaseException as error:
            self._failed(f"The request was abandoned ({type(error).__name__}).", self._worst_case(Reply()))
            raise
        usage = self._usage(reply)
        for note in (*reply.notes, *([f"The reply cannot be used: {reply.error}."] if reply.error else [])):
            notes.warn(request.key, note)
        # A reply cut well short of the cap met some limit of the server's, which a larger cap would not lift.
        needs_room = reply.truncated and not reply.error
        if needs_room and self._hold and cap and cap * 0.9 <= usage.output_tokens and cap < self._ceiling():
            self._failed(f"The reply ran into the budget's cap of {cap:,} tokens.", usage)
            self._least_cap = min(cap * 2, self._ceiling())
            return None
        if stream:
            stream.finish(reply.text)
        calls = [replace(call, id=f"c{request.turn:05d}{number:03d}") for number, call in enumerate(reply.calls, 1)]
        said = to_record(reply) | ({"calls": [to_record(call) for call in calls]} if calls else {})
        said.pop("notes", None)
        row: ModelRow = {**record, "reply": jsonable(said), **self._charge(usage)}
        step = self._journal.append(request.key, Kind.MODEL, row)
        if self._hold:
            await self._ledger.warn()
        return step

    async def _reserve(self) -> int | None:
        """The cap on the output. Whatever led to this request is durable when this returns."""
        if not self._ledger.limits:
            await self._journal.commit()
            return self._own_cap
        # The check at the start cannot know of every model that a later plan or a message brings in.
        if "usd" in self._ledger.limits and (problem := missing_price(self._model)):
            raise Interrupted(problem)
        bound, work = self._bound() + _TEMPLATE_TOKENS, keys.parse(self._request.key)
        most = min(max(self._own_cap or _OUTPUT_CAP, self._least_cap), self._ceiling())
        self._hold = await self._ledger.hold(
            self._request.key,
            self._labels,
            lambda cap: self._ledger.priced(self._model, Usage(bound, cap, model_calls=1, estimated=True)),
            most,
            min(self._least_cap, most),
            use_reserve=not self._gateway.keeps_reserve or work.uses_reserve,
        )
        # A limit on calls alone is no reason to cut a reply short.
        return self._own_cap if self._ledger.limits.keys() == {"model_calls"} else self._hold.usage.output_tokens

    def _ceiling(self) -> int:
        return min(self._own_cap or _LARGEST_CAP, max(self._model.context_window - self._request.tokens, _SMALLEST_CAP))

    def _usage(self, reply: Reply) -> Usage:
        tokens_in, tokens_out = reply.input_tokens, reply.output_tokens
        if tokens_in is None:
            tokens_in = self._request.tokens
            tokens_in = min(tokens_in, self._hold.usage.input_tokens) if self._hold else tokens_in
        if tokens_out is None:
            tokens_out = Message("assistant", reply.text, reply.calls).tokens + estimate_tokens(reply.reasoning)
            if self._hold and (reply.truncated or tokens_out > self._hold.usage.output_tokens):
                tokens_out = self._hold.usage.output_tokens
        estimated = reply.input_tokens is None or reply.output_tokens is None
        return Usage(tokens_in, tokens_out, reply.cached_tokens, 1, reply.usd, estimated, reply.cache_write_tokens)

    def _worst_case(self, billed: Reply) -> Usage:
        """For a request whose end we did not see."""
        return self._usage(replace(billed, truncated=True))

    def _failed(self, error: str, usage: Usage, fault: Fault | None = None) -> None:
        row = cast(
            AttemptRow, {"error": error[:2000], **({"fault": fault.value} if fault else {}), **self._charge(usage)}
        )
        self._journal.append(self._journal.free_key(keys.attempt, self._request.key), Kind.ATTEMPT, row)

    def _charge(self, usage: Usage) -> Charge:
        cost = to_record(self._ledger.priced(self._model, usage))
        charge = Charge(role=self._request.role, model=self._model.name, usage=cost, started=self._started)
        if self._hold:
            charge["hold"] = self._hold.key
            self._ledger.settled()
        return charge
