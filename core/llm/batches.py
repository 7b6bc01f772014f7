"""A provider's queue for many requests at half the price, answered within a day. `Model.batches` gives it.

A batch is paid for once it is created, and a create that fails may have landed. So a caller works in this order:

    for part in await api.split(requests):
        batch = Batch(token, len(part))          # make it durable, with the keys of `part`, before anything is sent
        batch = await api.submit(batch, part)    # make it durable again, now that it has an id

    batch = await api.find(batch)                # after a crash or any error from `submit`; None: submit it again
    if (await api.poll(batch)).has_ended:        # from any process, at any later time
        results = await api.collect(batch, part)
        await api.discard(batch)                 # once the results are durable

No method retries: each raises ModelError as `Model.complete` does, and all but `submit` are safe to repeat. None of
them reserves or charges a budget. A request in a batch cannot adapt to a refusal, so send one like it live first.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from planact.core.llm.faults import ModelError
from planact.core.llm.messages import ModelRequest, Reply, Usage


@dataclass(frozen=True)
class Batch:
    """All that is needed to find a batch again. Its fields are plain JSON: `Batch(**asdict(batch))` restores it."""

    token: str
    """The caller's name for it, which no other batch of the account may have. Only a digest of it is sent."""
    size: int
    """The number of its requests."""
    began: float = field(default_factory=time.time)
    """A time before it was first submitted, so that `find` need not read older batches."""
    id: str = ""
    """The provider's. It is empty until the batch is known to exist."""


@dataclass(frozen=True)
class BatchProgress:
    has_ended: bool
    """Whether it can be collected, be it complete, expired, cancelled or refused."""
    done: int
    """How many requests have a result so far. Anthropic tells that only at the end."""


class BatchInDoubt(Exception):
    """A batch that is still running may be the one that was looked for. Wait as if it were, and call `find` again."""


class BatchApi(ABC):
    @abstractmethod
    async def split(self, requests: Sequence[ModelRequest], most_tokens: int | None = None) -> list[list[ModelRequest]]:
        """The requests, in their order, in parts that fit the provider's limits on a batch's count and bytes.

        `most_tokens` also bounds the input of a part, for an account that may queue only so much at a time. A request
        that cannot be sent, such as one with an unreadable file, is a part by itself, for which `submit` raises.
        """

    @abstractmethod
    async def submit(self, batch: Batch, requests: Sequence[ModelRequest]) -> Batch:
        """Create the batch from one part, and return it with its id. The requests' keys must differ."""

    @abstractmethod
    async def find(self, batch: Batch, others: Collection[str] = ()) -> Batch | None:
        """The batch with its id, if an earlier `submit` created it. None means that it is safe to submit it.

        Anthropic keeps no name for a batch, and shows its requests only once it has ended. Until then, a batch of the
        same size and age raises BatchInDoubt: it may be someone else's, and so can be neither adopted nor cancelled.
        `others` are the ids of batches that are known not to be it, such as those of the job's other parts.
        """

    @abstractmethod
    async def poll(self, batch: Batch) -> BatchProgress: ...

    @abstractmethod
    async def collect(self, batch: Batch, requests: Sequence[ModelRequest]) -> dict[str, Reply | ModelError]:
        """For a batch that has ended: a result for each of the requests, by its key. Any of its requests may be given.

        A reply is what `Model.complete` would give, with the batch's price in `usd`. An error was free unless it has
        `billed`. A request that expired, was cancelled or has no result is `Fault.UNAVAILABLE`, and one that found the
        account's queue full is `Fault.RATE_LIMITED`. Ask again live after any error that is not `final`, since only a
        live request can adapt.
        """

    @abstractmethod
    async def cancel(self, batch: Batch) -> None:
        """Ask for an early end, which may take ten minutes. What was done by then is billed, and can be collected."""

    @abstractmethod
    async def discard(self, batch: Batch) -> None:
        """Delete an ended batch's prompts and results at the provider, which would keep them for a month."""

    @abstractmethod
    def cost(self, usage: Usage) -> float | None:
        """As `Model.cost`, at the batch's prices: for reserving a budget."""
