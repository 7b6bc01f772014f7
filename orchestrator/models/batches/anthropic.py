"""Anthropic's Message Batches API."""

import math
from collections.abc import AsyncIterator, Collection
from datetime import datetime

from planact.core.data.json import JsonObject
from planact.core.llm.batches import Batch, BatchInDoubt, BatchProgress
from planact.models.batches.base import HttpBatches, name_of
from planact.models.http.errors import ProviderError, read_error
from planact.models.lenient_json import as_object, count, text_of

_ENDINGS = ("succeeded", "errored", "canceled", "expired")


class AnthropicBatches(HttpBatches):
    most_requests, most_bytes = 100_000, 256_000_000
    _ROUTE, _CURSOR = "/messages/batches", "after_id"

    async def poll(self, batch: Batch) -> BatchProgress:
        state = await self._state(batch)
        return BatchProgress(self._has_ended(state), _counted(state, *_ENDINGS))

    async def discard(self, batch: Batch) -> None:
        await self._delete(self._route_of(batch.id))

    async def _create(self, batch: Batch, route: str, entries: list[tuple[str, bytes]]) -> JsonObject:
        requests = b",".join(
            b'{"custom_id":"%s","params":%s}' % (identity.encode(), body) for identity, body in entries
        )
        return await self._call("POST", self._ROUTE, payload=b'{"requests":[%s]}' % requests)

    async def _look_for(self, batch: Batch, others: Collection[str]) -> str | None:
        running = 0
        async for state in self._listed_since(batch):
            if _counted(state, "processing", *_ENDINGS) != batch.size or state.get("id") in others:
                continue
            if not self._has_ended(state):
                running += 1
            elif not state.get("archived_at"):
                lines = await self._results(identity := text_of(state.get("id")))
                if lines and text_of(lines[0].get("custom_id")).startswith(name_of(batch)):
                    return identity
        if running:
            raise BatchInDoubt(f"A batch of {batch.size:,} requests is running, and can be told apart only at its end.")
        return None

    def _created_at(self, state: JsonObject) -> float:
        try:
            return datetime.fromisoformat(text_of(state.get("created_at"))).timestamp()
        except ValueError:
            return math.inf

    def _has_ended(self, state: JsonObject) -> bool:
        return state.get("processing_status") == "ended"

    async def _outcomes(self, batch: Batch, state: JsonObject) -> AsyncIterator[tuple[str, JsonObject | ProviderError]]:
        for line in await self._results(batch.id):
            identity, result = text_of(line.get("custom_id")), as_object(line.get("result"))
            if result.get("type") == "succeeded":
                yield identity, as_object(result.get("message"))
            elif result.get("type") == "errored":
                yield identity, read_error(result.get("error"))

    async def _results(self, identity: str) -> list[JsonObject]:
        """Not from the batch's `results_url`, which could take the key to another host."""
        return await self._lines(f"{self._route_of(identity)}/results")


def _counted(state: JsonObject, *names: str) -> int:
    return sum(count(state.get("request_counts"), name) or 0 for name in names)
