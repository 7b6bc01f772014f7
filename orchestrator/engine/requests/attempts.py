"""The attempts at one request to one model. Each is reserved in the budget before it goes out, and recorded after."""

import time
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import cast

from planact.core.data.json import jsonable
from planact.core.journal import keys
from planact.core.journal.rows import AttemptRow, Charge, Labels, ModelRow, Sent
from planact.core.journal.steps import Kind, Step
from planact.core.llm.faults import Fault, ModelError
from planact.core.llm.messages import PROBE, Message, ModelRequest, Reply, Usage
from planact.core.llm.model import Model, Send
from planact.core.llm.serialization import to_record
from planact.core.llm.tokens import estimate_tokens
from planact.core.stops import Interrupted
from planact.engine.engine import missing_price
from planact.engine.events.event_feed import EventFeed
from planact.engine.events.streamed_text import TextStream
from planact.engine.requests.stragglers import Deadline, Straggling, is_for_item
from planact.engine.run.journal import RunJournal
from planact.engine.work.budget_ledger import BudgetBusy, Caps, Hold, Ledger
from planact.engine.work.request_notes import RequestNotes

_SMALLEST_CAP, _MODEST_CAP, _LARGEST_CAP = 256, 4_096, 32_768
_TEMPLATE_TOKENS = 64


@dataclass(frozen=True)
class Books:
    """Where a run's requests are recorded, charged and shown."""

    journal: RunJournal
    ledger: Ledger
    feed: EventFeed
    notes: RequestNotes
    keeps_reserve: bool
    """Whether tasks must leave part of the budget for the answer."""


class Attempts:
    def __init__(
        self,
        books: Books,
        model: Model,
        request: ModelRequest,
        record: Sent,
        bound: Callable[[], int],
        streams: bool | str,
    ) -> None:
        self.model = model
        self.request = request if model.shows_schema else request.with_schema_in_prompt()
        self.started = 0.0
        """When the latest attempt went out."""
        self.patience: float | None = 1 if is_for_item(request) else None
        """How many times the usual deadline the next attempt gets, or None for no deadline."""
        self.is_last = False
        """The model is known to serve other requests, so one more failure of this one is its own."""
        self._books, self._journal, self._ledger = books, books.journal, books.ledger
        self._record, self._bound, self._streams = record, bound, streams
        self._labels = Labels(role=request.role, model=model.name)
        self._least_cap = _SMALLEST_CAP
        self._has_straggled = False
        self._hold: Hold | None = None

    async def next(self) -> Step[ModelRow] | None:
        """None if the reply ran into a cap that only the budget had set. Raises ModelError."""
        cap = await self._reserve()
        feed, request = self._books.feed, self.request
        stream = TextStream(feed, request.key, self._streams) if self._streams and feed.listening else None
        reply = await self._recorded_if_it_fails(self._send(cap, stream))
        usage = self._usage(reply)
        for note in (*reply.notes, *([f"The reply cannot be used: {reply.error}."] if reply.error else [])):
            self._books.notes.warn(request.key, note)
        # A reply cut well short of the cap met some limit of the server's, which a larger cap would not lift.
        needs_room = reply.truncated and not reply.error
        if needs_room and self._hold and cap and cap * 0.9 <= usage.output_tokens and cap < self._ceiling():
            self._unanswered(f"The reply ran into the budget's cap of {cap:,} tokens.", usage)
            self._least_cap = min(cap * 2, self._ceiling())
            return None
        if stream:
            stream.finish(reply.text)
        calls = [replace(call, id=f"c{request.turn:05d}{number:03d}") for number, call in enumerate(reply.calls, 1)]
        said = to_record(reply) | ({"calls": [to_record(call) for call in calls]} if calls else {})
        said.pop("notes", None)
        row: ModelRow = {**self._record, "reply": jsonable(said), **self._charge(usage)}
        step = self._journal.append(request.key, Kind.MODEL, row)
        if self._ledger.limits:
            await self._ledger.warn()
        return step

    async def probe(self, request: ModelRequest, send: Send) -> Reply:
        """A small request that tests the endpoint. It is charged, but is no part of any conversation."""
        request = replace(request, key=f"{self.request.key}/{PROBE}", role=PROBE)
        bound = sum(message.bound for message in request.messages) + 2 * sum(tool.bound for tool in request.tools)
        attempts = Attempts(self._books, self.model, request, Sent(sent=[]), lambda: bound, False)
        # Waiting for room while this request holds some could last for ever.
        return await attempts.as_probe(send, may_wait=self._hold is None)

    async def as_probe(self, send: Send, *, may_wait: bool) -> Reply:
        try:
            cap = await self._reserve(may_wait=may_wait)
        except BudgetBusy:
            if may_wait:
                raise
            raise ModelError(Fault.UNAVAILABLE, "the budget has no room for a probe") from None
        self.started = time.time()
        try:
            reply = await self._recorded_if_it_fails(send(replace(self.request, max_output_tokens=cap)))
        except ModelError:
            raise
        except Exception as error:  # a model that was written for a test may not expect this request
            raise ModelError(Fault.UNAVAILABLE, repr(error)) from error
        self._unanswered("This small request only tested the endpoint, which answered.", self._usage(reply))
        return reply

    async def _send(self, cap: int | None, stream: TextStream | None) -> Reply:
        request, name = self.request, self.model.name
        deadline = Deadline(self._journal, request, name, self.patience) if self.patience else None

        def on_queue(is_waiting: bool) -> None:
            self.started = time.time()
            if deadline:
                deadline.on_queue(is_waiting)

        self.started = time.time()
        with self._books.notes.while_waiting(request.key, name) as on_progress:
            request = replace(request, max_output_tokens=cap, on_queue=on_queue, on_text=stream)
            # A straggler is streamed, so that a long reply is not taken for none.
            if self._books.feed.listening or self._has_straggled:
                request = replace(request, on_progress=deadline.watching(on_progress) if deadline else on_progress)
            with deadline.enforced() if deadline else nullcontext():
                reply = await self.model.complete(request)
        await self.model.confirm(request, reply, self.probe)
        return reply

    async def _recorded_if_it_fails(self, sending: Awaitable[Reply]) -> Reply:
        try:
            return await sending
        except ModelError as error:
            usage = self._worst_case(error.billed) if error.billed else Usage(model_calls=1)
            if isinstance(error, Straggling) and self.patience:
                usage, self.patience, self._has_straggled = self._worst_case(Reply()), self.patience * 2, True
            if self.is_last and error.may_be_the_request:
                error = ModelError(Fault.UNSERVED, f"{str(error).rstrip('.')}. It kept failing while others succeeded.")
            self._unanswered(str(error), usage, error.fault)
            raise error from None
        except BaseException as error:
            self._unanswered(f"The request was abandoned ({type(error).__name__}).", self._worst_case(Reply()))
            raise

    async def _reserve(self, *, may_wait: bool = True) -> int | None:
        """The cap on the output. Whatever led to this request is durable when this returns."""
        if not self._ledger.limits:
            await self._journal.commit()
            return self._own_cap()
        # The check at the start cannot know of every model that a later plan or a message brings in.
        if "usd" in self._ledger.limits and (problem := missing_price(self.model)):
            raise Interrupted(problem)
        bound, work = self._bound() + _TEMPLATE_TOKENS, keys.parse(self.request.key)
        self._hold = await self._ledger.hold(
            self.request.key,
            self._labels,
            lambda cap: self._ledger.priced(self.model, Usage(bound, cap, model_calls=1, estimated=True)),
            self._caps(),
            use_reserve=not self._books.keeps_reserve or work.uses_reserve,
            may_wait=may_wait,
        )
        # A limit on calls alone is no reason to cut a reply short.
        return self._own_cap() if self._ledger.limits.keys() == {"model_calls"} else self._hold.usage.output_tokens

    def _caps(self) -> Caps:
        """Reasoning counts as output, and a reply that is cut short is paid for and lost. So be generous if you can."""
        own, ceiling = self._own_cap(), self._ceiling()
        needed = max(own or _MODEST_CAP, self._least_cap, 2 * self._ledger.longest_reply(self._labels))
        # A request that is hung up on is charged its whole cap.
        ample = needed if self._has_straggled else max(needed, self.model.usual_output_tokens)
        return Caps(min(self._least_cap, ceiling), min(needed, ceiling), min(ample, ceiling))

    def _own_cap(self) -> int | None:
        return min(filter(None, (self.request.max_output_tokens, self.model.max_output_tokens)), default=None)

    def _ceiling(self) -> int:
        return min(self._own_cap() or _LARGEST_CAP, max(self.model.context_window - self.request.tokens, _SMALLEST_CAP))

    def _usage(self, reply: Reply) -> Usage:
        tokens_in, tokens_out = reply.input_tokens, reply.output_tokens
        if tokens_in is None:
            tokens_in = self.request.tokens
            tokens_in = min(tokens_in, self._hold.usage.input_tokens) if self._hold else tokens_in
        if tokens_out is None:
            tokens_out = Message("assistant", reply.text, reply.calls).tokens + estimate_tokens(reply.reasoning)
            if self._hold and (reply.truncated or tokens_out > self._hold.usage.output_tokens):
                tokens_out = self._hold.usage.output_tokens
        estimated = reply.input_tokens is None or reply.output_tokens is None
        return Usage(tokens_in, tokens_out, reply.cached_tokens, 1, reply.usd, estimated, reply.cache_write_tokens)

    def _worst_case(self, billed: Reply) -> Usage:
        """For a request whose end we did not see. A reply that has its raw form was seen whole."""
        return self._usage(billed if billed.wire else replace(billed, truncated=True))

    def _unanswered(self, error: str, usage: Usage, fault: Fault | None = None) -> None:
        row = cast(AttemptRow, {"error": error[:2000], **self._charge(usage)})
        if self.model.provider:
            row["provider"] = self.model.provider
        if fault and self.request.role != PROBE:
            row["fault"] = fault.value
        self._journal.append(self._journal.free_key(keys.attempt, self.request.key), Kind.ATTEMPT, row)

    def _charge(self, usage: Usage) -> Charge:
        cost = to_record(self._ledger.priced(self.model, usage))
        charge = Charge(role=self.request.role, model=self.model.name, usage=cost, started=self.started)
        if self._hold:
            charge["hold"], self._hold = self._hold.key, None
            self._ledger.settled()
        return charge
