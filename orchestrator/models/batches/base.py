"""What the two Batch APIs share: splitting, the ids of requests, and turning results into replies."""

from abc import abstractmethod
from collections.abc import AsyncIterator, Collection, Sequence
from dataclasses import replace
from typing import ClassVar
from urllib.parse import quote

import anyio

from planact.core.data.json import Json, JsonObject, digest
from planact.core.errors import repeated
from planact.core.llm.batches import Batch, BatchApi
from planact.core.llm.faults import Fault, ModelError
from planact.core.llm.messages import ModelRequest, Reply, Usage
from planact.models.batches.link import ModelLink
from planact.models.http.errors import ProviderError
from planact.models.lenient_json import as_object, objects, parse, text_of

_CLOCK_SKEW = 600  # seconds by which the provider's clock may be behind ours
_LINE_BYTES = 200  # what a batch adds around one request


class HttpBatches(BatchApi):
    most_requests: int
    most_bytes: int
    settling_seconds: float = 1
    """How long a create that was cut off may take to show in the list. A large one is given longer."""
    _ROUTE: ClassVar[str]
    _CURSOR: ClassVar[str]

    def __init__(self, model: ModelLink) -> None:
        self._model = model

    async def split(self, requests: Sequence[ModelRequest], most_tokens: int | None = None) -> list[list[ModelRequest]]:
        return await anyio.to_thread.run_sync(self._split, requests, most_tokens)

    async def submit(self, batch: Batch, requests: Sequence[ModelRequest]) -> Batch:
        if not requests or len(requests) != batch.size:
            raise ValueError(f"The batch is for {batch.size} requests, and was given {len(requests)}.")
        if (key := repeated(request.key for request in requests)) is not None:
            raise ValueError(f"Two requests of the batch have the key {key!r}.")
        bodies = await anyio.to_thread.run_sync(lambda: [self._model.write(request) for request in requests])
        entries = [(id_of(batch, request), body) for request, (_, body) in zip(requests, bodies, strict=True)]
        created = await self._create(batch, bodies[0][0], entries)
        if not (identity := text_of(created.get("id"))):
            raise ModelError(Fault.UNAVAILABLE, "The reply to the creation of a batch has no id.")
        return replace(batch, id=identity)

    async def find(self, batch: Batch, others: Collection[str] = ()) -> Batch | None:
        if batch.id:
            return batch
        if not (identity := await self._look_for(batch, others)):
            await anyio.sleep(self.settling_seconds * (1 + batch.size / 2_000))
            identity = await self._look_for(batch, others)
        return replace(batch, id=identity) if identity else None

    async def collect(self, batch: Batch, requests: Sequence[ModelRequest]) -> dict[str, Reply | ModelError]:
        state = await self._state(batch)
        if not self._has_ended(state):
            raise ValueError(f"The batch {batch.id} has not ended.")
        outcomes = {identity: outcome async for identity, outcome in self._outcomes(batch, state)}

        def result_of(request: ModelRequest) -> Reply | ModelError:
            outcome = outcomes.get(id_of(batch, request))
            return self._why_missing(state) if outcome is None else self._model.read(request, outcome)

        return await anyio.to_thread.run_sync(lambda: {request.key: result_of(request) for request in requests})

    async def cancel(self, batch: Batch) -> None:
        try:
            await self._call("POST", f"{self._route_of(batch.id)}/cancel")
        except ModelError:
            if not (await self.poll(batch)).has_ended:
                raise

    def cost(self, usage: Usage) -> float | None:
        return self._model.prices.batch_cost(usage)

    @abstractmethod
    async def _create(self, batch: Batch, route: str, entries: list[tuple[str, bytes]]) -> JsonObject:
        """`entries` are the requests' ids and bodies."""

    @abstractmethod
    async def _look_for(self, batch: Batch, others: Collection[str]) -> str | None: ...

    @abstractmethod
    def _created_at(self, state: JsonObject) -> float: ...

    @abstractmethod
    def _has_ended(self, state: JsonObject) -> bool: ...

    @abstractmethod
    def _outcomes(self, batch: Batch, state: JsonObject) -> AsyncIterator[tuple[str, JsonObject | ProviderError]]:
        """For each request that was run: its id, and its completion or its error."""

    def _why_missing(self, state: JsonObject) -> ModelError:
        return ModelError(Fault.UNAVAILABLE, "The batch ended before this request was run.", may_be_the_request=False)

    def _split(self, requests: Sequence[ModelRequest], most_tokens: int | None) -> list[list[ModelRequest]]:
        parts: list[list[ModelRequest]] = []
        size = tokens = 0
        for request in requests:
            try:
                more = len(self._model.write(request)[1]) + _LINE_BYTES
            except ModelError:
                more = self.most_bytes  # so that it spoils no other request's batch
            size, tokens = size + more, tokens + request.tokens
            is_full = size > self.most_bytes or tokens > (most_tokens or tokens)
            if not parts or is_full or len(parts[-1]) == self.most_requests:
                parts.append([])
                size, tokens = more, request.tokens
            parts[-1].append(request)
        return parts

    def _route_of(self, identity: str) -> str:
        if not identity:
            raise ValueError("The batch has no id yet: submit it, or find it.")
        return f"{self._ROUTE}/{quote(identity, safe='')}"

    async def _state(self, batch: Batch) -> JsonObject:
        return await self._call("GET", self._route_of(batch.id))

    async def _listed_since(self, batch: Batch) -> AsyncIterator[JsonObject]:
        """The account's batches, newest first, back to when this one began."""
        query = {"limit": "100"}
        while True:
            page = await self._call("GET", self._ROUTE, query=query)
            if not isinstance(page.get("data"), list):  # to take that for an empty list could pay for a batch twice
                raise ModelError(Fault.UNAVAILABLE, "The list of batches cannot be read.")
            for state in objects(page["data"]):
                if self._created_at(state) < batch.began - _CLOCK_SKEW:
                    return
                yield state
            if not (page.get("has_more") and page["data"]):
                return
            query[self._CURSOR] = text_of(page["data"][-1].get("id"))

    async def _call(self, method: str, route: str, **content: Json) -> JsonObject:
        async with self._model.connect() as transport:
            return as_object(parse(await transport.fetch(method, route, **content)))

    async def _lines(self, route: str) -> list[JsonObject]:
        """A file of results. A line that cannot be read shows that the download broke off, and is no missing result."""
        async with self._model.connect() as transport:
            content = await transport.fetch("GET", route)
        lines = await anyio.to_thread.run_sync(lambda: [parse(line) for line in content.split(b"\n") if line.strip()])
        if not all(isinstance(line, dict) for line in lines):
            raise ModelError(Fault.UNAVAILABLE, "The batch's results arrived damaged.")
        return lines

    async def _delete(self, route: str) -> None:
        async with self._model.connect() as transport:
            try:
                await transport.fetch("DELETE", route)
            except ProviderError as error:
                if error.status != 404:
                    raise


def name_of(batch: Batch) -> str:
    return digest(batch.token, 24)


def id_of(batch: Batch, request: ModelRequest) -> str:
    """Anthropic takes only 64 letters, digits and dashes. The first part tells whose batch a result belongs to."""
    return f"{name_of(batch)}-{digest(request.key, 24)}"
