"""Every model request passes here: the one layer of retries and fallbacks, inside the budget, onto the record.

When retries and fallbacks are used up, either the model is out of service or this one request is at fault. Evidence
tells which: if the model serves another request just now, and this one then fails again, only its task fails.
"""

import asyncio
import random
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

import anyio

from planact.core.journal import keys
from planact.core.journal.rows import ModelRow, Sent
from planact.core.journal.steps import Kind, Step
from planact.core.llm.faults import REQUESTS_FAULTS, Fault, ModelError
from planact.core.llm.messages import Message, ModelRequest
from planact.core.llm.model import Model
from planact.core.stops import Interrupted, Outage
from planact.engine.events.event_feed import EventFeed
from planact.engine.events.streamed_text import TextStream
from planact.engine.requests.attempts import Attempts, Books
from planact.engine.requests.stragglers import Straggling, is_for_item
from planact.engine.run.journal import RunJournal
from planact.engine.work.budget_ledger import Ledger
from planact.engine.work.request_notes import RequestNotes

_ADAPTATIONS = 8
_PATIENCE = 3  # being told to wait earns this many times the retries of a failure
_LONGEST_BACKOFF = 10
_LONGEST_RETRY_AFTER = 120
_MISSED_DEADLINES = 2
_SIGN_OF_LIFE = ModelRequest([Message("user", "Reply with OK.")], max_output_tokens=16)
_PROBE_SECONDS = 30


class ModelGateway:
    def __init__(self, journal: RunJournal, ledger: Ledger, feed: EventFeed, *, keeps_reserve: bool) -> None:
        self.journal, self.ledger, self.feed, self.notes = journal, ledger, feed, RequestNotes(journal)
        self._books = Books(journal, ledger, feed, self.notes, keeps_reserve)
        self._served: defaultdict[Model, float] = defaultdict(float)
        """When the latest request that the model served had begun."""
        self._found_down: defaultdict[Model, float] = defaultdict(float)
        self._one_probe = asyncio.Lock()

    async def ask(
        self,
        model: Model,
        request: ModelRequest,
        record: Sent,
        *,
        bound: Callable[[], int],
        streams: bool | str = False,
    ) -> Step[ModelRow]:
        earlier = self._earlier_faults(request.key)
        try:
            if stop := earlier.get(Fault.STOPPED):
                raise ModelError(Fault.STOPPED, stop)
            models = (model, *model.fallbacks)
            candidates = (_Exchange(Attempts(self._books, each, request, record, bound, streams)) for each in models)
            step, attempts = await self._first_answer(candidates, failed_before=bool(earlier))
        except ModelError as error:
            # An item without tools is a conversation by itself. Anything else could be worked round by a later plan.
            is_alone = is_for_item(request) and not request.tools and not keys.is_summary(request.key)
            if error.fault is Fault.STOPPED and not is_alone:
                raise Interrupted(
                    f"The provider's safety system stopped {keys.scope_of(request.key)}, so the run cannot go on: "
                    f"{str(error).rstrip('.')}. Review what the run has done before you start another."
                ) from None
            raise
        self._served[attempts.model] = max(self._served[attempts.model], attempts.started)
        return step

    def tell(self, key: str, text: str) -> None:
        if self.feed.listening:
            TextStream(self.feed, key, True).finish(text)

    async def _first_answer(
        self, candidates: "Iterable[_Exchange]", *, failed_before: bool
    ) -> tuple[Step[ModelRow], Attempts]:
        failed: dict[_Exchange, ModelError] = {}
        for exchange in candidates:
            attempts = exchange.attempts
            if failed:
                self.notes.warn(attempts.request.key, f"Falling back to {attempts.model.name}.")
            try:
                return await exchange.until_answered(), attempts
            except ModelError as error:
                if error.fault in REQUESTS_FAULTS:
                    raise
                failed[exchange] = error

        for exchange, failure in failed.items():
            attempts = exchange.attempts
            # A task by itself is more likely to have met an outage, and is better kept for a resume.
            has_peers = is_for_item(attempts.request) or self._served[attempts.model] > exchange.began
            if not (failure.may_be_the_request and (has_peers or failed_before)):
                continue
            if await self._is_serving(attempts):
                attempts.is_last = True
            elif isinstance(failure, Straggling):
                attempts.patience = None  # the whole endpoint is slow, so the model's own timeout applies
            else:
                continue
            try:
                return await exchange.until_answered(), attempts
            except ModelError as error:
                if error.fault in REQUESTS_FAULTS:
                    raise
                failed[exchange] = error
        causes = (f"{exchange.attempts.model.name}: {str(cause).rstrip('.')}." for exchange, cause in failed.items())
        raise Outage(f"The model gave no reply. {' '.join(causes)}")

    async def _is_serving(self, failed: Attempts) -> bool:
        """Whether the model serves a request that began after the failed one did. If there is none, one is made."""
        model, since = failed.model, failed.started
        async with self._one_probe:
            if max(self._served[model], self._found_down[model]) <= since:
                began, is_up = time.time(), False
                with anyio.move_on_after(_PROBE_SECONDS):
                    is_up = await self._answers_a_probe(failed)
                if is_up:
                    self._served[model] = max(self._served[model], began)
                else:
                    self._found_down[model] = time.time()
        return self._served[model] > since

    async def _answers_a_probe(self, failed: Attempts) -> bool:
        for _ in range(_ADAPTATIONS):
            try:
                await failed.probe(_SIGN_OF_LIFE, failed.model.complete)
            except ModelError as error:
                if error.fault is Fault.RATE_LIMITED:
                    await anyio.sleep(error.retry_after or failed.model.backoff * 2)
                elif error.fault is not Fault.ADAPTED:
                    return error.fault is Fault.REJECTED  # a server that judges a request is up, and took the key
            else:
                return True
        return False

    def _earlier_faults(self, request: str) -> dict[str, str]:
        """The errors that this request met before a resume, by their faults."""
        faults, number = {}, 1
        while attempt := self.journal.find(Kind.ATTEMPT, keys.attempt(request, number)):
            if attempt.data.get("fault") in (Fault.UNAVAILABLE, Fault.ACCESS, Fault.STOPPED):
                faults[attempt.data["fault"]] = attempt.data["error"]
            number += 1
        return faults


class _Exchange:
    """One request to one model, over as many attempts as it takes."""

    def __init__(self, attempts: Attempts) -> None:
        self.attempts, self.began = attempts, time.time()
        self._failures = Counter[Fault]()
        self._missed_deadlines = 0

    async def until_answered(self) -> Step[ModelRow]:
        """Raises the last ModelError. A further call makes one more attempt, or as many as the retries allow."""
        attempts, model = self.attempts, self.attempts.model
        while True:
            try:
                if step := await attempts.next():
                    return step
            except ModelError as error:
                self._failures[error.fault] += 1
                if not self._may_retry(error):
                    raise
                if error.fault is not Fault.ADAPTED:
                    backoff = min(model.backoff * 2 ** (self._failures[error.fault] - 1), _LONGEST_BACKOFF)
                    await anyio.sleep((error.retry_after or 0) + backoff * random.uniform(0.25, 1))

    def _may_retry(self, error: ModelError) -> bool:
        model = self.attempts.model
        allowed = {
            Fault.UNAVAILABLE: model.retries,
            Fault.RATE_LIMITED: model.retries * (1 if model.fallbacks else _PATIENCE),
            Fault.ADAPTED: _ADAPTATIONS,
        }
        self._missed_deadlines += isinstance(error, Straggling)
        if isinstance(error, Straggling) and self._missed_deadlines >= _MISSED_DEADLINES:
            return False
        is_soon = (error.retry_after or 0) <= _LONGEST_RETRY_AFTER
        return is_soon and self._failures[error.fault] <= allowed.get(error.fault, 0)
