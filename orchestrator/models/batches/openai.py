"""OpenAI's Batch API: the requests go up as a file, and come back as a file of replies and a file of errors."""

from collections.abc import AsyncIterator, Collection
from contextlib import suppress
from urllib.parse import quote

from planact.core.data.json import JsonObject, dumps
from planact.core.llm.batches import Batch, BatchProgress
from planact.core.llm.faults import Fault, ModelError
from planact.models.batches.base import HttpBatches, name_of
from planact.models.http.errors import ProviderError, read_error
from planact.models.lenient_json import as_object, count, objects, text_of

_ENDINGS = ("completed", "failed", "expired", "cancelled")
_NOT_RUN = ("batch_expired", "batch_cancelled")
_RESULT_FILES = ("error_file_id", "output_file_id")
_LABEL = "planact"


class OpenAIBatches(HttpBatches):
    most_requests, most_bytes = 50_000, 200_000_000
    _ROUTE, _CURSOR = "/batches", "after"

    async def poll(self, batch: Batch) -> BatchProgress:
        counts = (state := await self._state(batch)).get("request_counts")
        return BatchProgress(self._has_ended(state), (count(counts, "completed") or 0) + (count(counts, "failed") or 0))

    async def discard(self, batch: Batch) -> None:
        state = await self._state(batch)
        for field in ("input_file_id", *_RESULT_FILES) if self._has_ended(state) else ():
            if state.get(field):
                await self._delete(_file_route(state[field]))

    async def _create(self, batch: Batch, route: str, entries: list[tuple[str, bytes]]) -> JsonObject:
        line = b'{"custom_id":"%s","method":"POST","url":"/v1%s","body":%s}\n'
        content = b"".join(line % (identity.encode(), route.encode(), body) for identity, body in entries)
        upload = {"file": ("batch.jsonl", content, "application/jsonl")}
        file = await self._call("POST", "/files", files=upload, data={"purpose": "batch"})
        order = {"input_file_id": file.get("id"), "endpoint": f"/v1{route}", "completion_window": "24h"}
        try:
            return await self._call(
                "POST", self._ROUTE, payload=dumps(order | {"metadata": {_LABEL: name_of(batch)}}).encode()
            )
        except ModelError as error:
            if error.fault is not Fault.UNAVAILABLE:  # no batch was made, so nothing will read the file
                with suppress(ModelError):
                    await self._delete(_file_route(file.get("id")))
            raise

    async def _look_for(self, batch: Batch, others: Collection[str]) -> str | None:
        async for state in self._listed_since(batch):
            if as_object(state.get("metadata")).get(_LABEL) == name_of(batch):
                return text_of(state.get("id"))
        return None

    def _created_at(self, state: JsonObject) -> float:
        return count(state, "created_at") or float("inf")

    def _has_ended(self, state: JsonObject) -> bool:
        return state.get("status") in _ENDINGS

    async def _outcomes(self, batch: Batch, state: JsonObject) -> AsyncIterator[tuple[str, JsonObject | ProviderError]]:
        for file in filter(None, map(state.get, _RESULT_FILES)):
            for line in await self._lines(f"{_file_route(file)}/content"):
                identity, response = text_of(line.get("custom_id")), as_object(line.get("response"))
                status = count(response, "status_code")
                if status == 200:
                    yield identity, as_object(response.get("body"))
                elif status:
                    yield identity, read_error(response.get("body"), status)
                elif as_object(line.get("error")).get("code") not in _NOT_RUN:
                    yield identity, read_error({"error": line.get("error")})

    def _why_missing(self, state: JsonObject) -> ModelError:
        """A batch that fails its validation runs nothing."""
        if state.get("status") != "failed":
            return super()._why_missing(state)
        error = read_error({"error": next(iter(objects(as_object(state.get("errors")).get("data"))), None)}, 400)
        is_full = error.details.get("code") == "token_limit_exceeded"
        return ModelError(Fault.RATE_LIMITED if is_full else error.fault, f"The batch was refused: {error.message}")


def _file_route(identity: object) -> str:
    return f"/files/{quote(text_of(identity), safe='')}"
