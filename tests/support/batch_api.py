"""The Batch APIs of OpenAI and Anthropic on loopback, as their guides and SDK types describe them.

    with BatchServer("responses", answer) as server:      # or "chat", "messages"; `answer` as for `Server`
        batch = await server.model().batches.submit(...)
        server.finish()                                    # nothing is run until then, unless `at_once=True`

It serves live requests too. `requests` has both kinds, and `batched` only those that a batch ran. Results come back
in reverse order. `server.lose_next_create = "after"` makes the batch and drops the connection; "before" makes none.
"""

import asyncio
import json
import re
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import count

from aiohttp import web

from support.endpoint import Raw, Request
from support.protocols import Server

_OPENAI_STATUS = {None: "in_progress", "done": "completed", "expired": "expired", "cancelled": "cancelled"}


@dataclass
class Queued:
    id: str
    route: str
    entries: dict
    """The bodies of its requests, by their ids."""
    fields: dict = field(default_factory=dict)
    """Those that only OpenAI has."""
    created: float = field(default_factory=time.time)
    ending: str = None
    is_cancelling: bool = False
    results: dict = field(default_factory=dict)
    """A status and a body for each request that was run."""


class BatchServer(Server):
    def __init__(
        self, api, answer="ok", *, at_once=False, most_requests=50_000, queue_tokens=None, page=100, **options
    ):
        super().__init__(api, answer, **options)
        self.batches, self.files, self.batched = {}, {}, []
        self.lose_next_create = None
        self._at_once, self._most_requests, self._queue_tokens, self._page = at_once, most_requests, queue_tokens, page
        self._numbers = count(1)

    def finish(self, *, only=None):
        """End every running batch. With `only`, so many requests are run, and the rest expire or are cancelled."""
        for batch in list(self.batches.values()):
            asyncio.run_coroutine_threadsafe(self._run(batch, only), self._loop).result()

    def add_routes(self, router):
        for route in ("/v1/batches", "/v1/messages/batches"):
            router.add_post(route, self._create)
            router.add_get(route, self._list)
            router.add_get(route + "/{id}", self._state)
            router.add_post(route + "/{id}/cancel", self._cancel)
        router.add_get("/v1/messages/batches/{id}/results", self._results)
        router.add_delete("/v1/messages/batches/{id}", self._delete_batch)
        router.add_post("/v1/files", self._upload)
        router.add_get("/v1/files/{id}/content", self._download)
        router.add_delete("/v1/files/{id}", self._delete_file)

    async def _run(self, batch, only=None):
        if batch.ending:
            return
        for identity, body in list(batch.entries.items())[: 0 if batch.is_cancelling and only is None else only]:
            request = Request(body, {}, batch.route, len(json.dumps(body)))
            self.requests.append(request)
            self.batched.append(request)
            answer = await self._ask(request)
            answer = answer if isinstance(answer, Raw) else Raw(json.dumps(answer))
            batch.results[identity] = answer.status, json.loads(answer.body)
        is_whole = len(batch.results) == len(batch.entries)
        batch.ending = "cancelled" if batch.is_cancelling else "done" if is_whole else "expired"
        if self.api != "messages":
            self._write_files(batch)

    def _write_files(self, batch):
        lines = {"output_file_id": [], "error_file_id": []}
        for identity in reversed(batch.entries):
            line = {"id": f"batch_req_{next(self._numbers)}", "custom_id": identity, "response": None, "error": None}
            status, body = batch.results.get(identity, (None, None))
            if status:
                line["response"] = {"status_code": status, "request_id": "req", "body": body}
            elif batch.ending == "cancelled":
                continue
            else:
                line["error"] = {"code": "batch_expired", "message": "The completion window expired."}
            lines["output_file_id" if status == 200 else "error_file_id"].append(line)
        batch.fields |= {name: self._keep(_jsonl(each)) for name, each in lines.items() if each}

    def _keep(self, content):
        self.files[identity := f"file-{next(self._numbers)}"] = content
        return identity

    async def _upload(self, http):
        form = await http.post()
        if form["purpose"] != "batch" or not form["file"].filename.endswith(".jsonl"):
            return _refused("Invalid file format for Batch API. Must be .jsonl")
        return web.json_response({"id": self._keep(form["file"].file.read()), "object": "file", "purpose": "batch"})

    async def _create(self, http):
        order, lost, self.lose_next_create = await http.json(), self.lose_next_create, None
        if lost == "before":
            return _refused("Bad gateway.", 502, "api_error")
        batch = self._from_requests(order, http) if self.api == "messages" else self._from_file(order)
        if isinstance(batch, str):
            return _refused(batch)
        self.batches[batch.id] = batch
        shown = self._shown(batch)
        if self._at_once:
            await self._run(batch)
        if lost == "after":
            http.transport.close()
        return web.json_response(shown)

    def _from_requests(self, order, http):
        entries = {entry["custom_id"]: entry["params"] for entry in order["requests"]}
        if "anthropic-version" not in http.headers:
            return "anthropic-version: header is required"
        if not 0 < len(entries) == len(order["requests"]) <= self._most_requests:
            return "requests: there are too many, or two have one custom_id"
        if not all(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", identity) for identity in entries):
            return "custom_id: String should match pattern '^[a-zA-Z0-9_-]{1,64}$'"
        if any(body.get("stream") or "speed" in body or not body["max_tokens"] for body in entries.values()):
            return "params: stream and speed are not supported in a batch"
        return Queued(f"msgbatch_{next(self._numbers)}", "/v1/messages", entries)

    def _from_file(self, order):
        if order["completion_window"] != "24h" or order["input_file_id"] not in self.files:
            return "Invalid completion_window or input_file_id."
        content = self.files[order["input_file_id"]]
        lines = [json.loads(line) for line in content.splitlines()]
        entries = {line["custom_id"]: line["body"] for line in lines}
        batch = Queued(f"batch_{next(self._numbers)}", order["endpoint"], entries, order)
        problems = {
            "duplicate_custom_id": len(entries) < len(lines),
            "too_many_tasks": len(lines) > self._most_requests,
            "mismatched_url": any((line["method"], line["url"]) != ("POST", order["endpoint"]) for line in lines),
            "mismatched_model": len({body["model"] for body in entries.values()}) > 1,
            "invalid_request": any(body.get("stream") or body.get("background") for body in entries.values()),
            "token_limit_exceeded": self._queue_tokens and len(content) // 4 > self._queue_tokens,
        }
        # OpenAI accepts any file, and only then validates it.
        if errors := [{"code": code, "message": code.replace("_", " ")} for code in problems if problems[code]]:
            batch.ending, batch.fields = "failed", order | {"errors": {"object": "list", "data": errors}}
        return batch

    def _shown(self, batch):
        good = sum(status == 200 for status, _ in batch.results.values())
        bad, rest = len(batch.results) - good, len(batch.entries) - len(batch.results)
        if self.api != "messages":
            status = _OPENAI_STATUS.get(batch.ending, "failed")
            status = "cancelling" if batch.is_cancelling and not batch.ending else status
            counts = {"total": len(batch.entries), "completed": good, "failed": bad}
            own = {"id": batch.id, "object": "batch", "status": status, "created_at": int(batch.created)}
            return batch.fields | own | {"request_counts": counts}
        counts = dict.fromkeys(("processing", "succeeded", "errored", "canceled", "expired"), 0)
        unrun = "processing" if not batch.ending else "canceled" if batch.is_cancelling else "expired"
        return {
            "id": batch.id,
            "type": "message_batch",
            "processing_status": "ended" if batch.ending else "canceling" if batch.is_cancelling else "in_progress",
            "request_counts": counts | {"succeeded": good, "errored": bad, unrun: rest},
            "created_at": datetime.fromtimestamp(batch.created, UTC).isoformat().replace("+00:00", "Z"),
            "results_url": f"{self.url}/messages/batches/{batch.id}/results" if batch.ending else None,
        }

    async def _list(self, http):
        newest_first = list(reversed(self.batches))
        after = http.query.get("after_id" if self.api == "messages" else "after")
        rest = newest_first[newest_first.index(after) + 1 :] if after else newest_first
        size = min(int(http.query.get("limit", 20)), self._page)
        page = [self._shown(self.batches[identity]) for identity in rest[:size]]
        return web.json_response({"data": page, "has_more": len(rest) > size})

    async def _state(self, http):
        return web.json_response(self._shown(_found(self.batches, http)))

    async def _cancel(self, http):
        if (batch := _found(self.batches, http)).ending:
            return _refused("Cannot cancel a batch that has ended.", 400 if self.api == "messages" else 409)
        batch.is_cancelling = True
        return web.json_response(self._shown(batch))

    async def _results(self, http):
        if not (batch := _found(self.batches, http)).ending:
            return _refused("The batch has no results yet.")

        def result(status, body):
            if status is None:
                return {"type": "canceled" if batch.is_cancelling else "expired"}
            return {"type": "succeeded", "message": body} if status == 200 else {"type": "errored", "error": body}

        lines = [
            {"custom_id": each, "result": result(*batch.results.get(each, (None, None)))} for each in batch.entries
        ]
        return web.Response(body=_jsonl(lines[::-1]))

    async def _download(self, http):
        return web.Response(body=_found(self.files, http))

    async def _delete_file(self, http):
        _found(self.files, http)
        del self.files[http.match_info["id"]]
        return web.json_response({"deleted": True})

    async def _delete_batch(self, http):
        if not (batch := _found(self.batches, http)).ending:
            return _refused("A batch that is in progress cannot be deleted.")
        del self.batches[batch.id]
        return web.json_response({"type": "message_batch_deleted"})


def _found(things, http):
    if http.match_info["id"] not in things:
        raise web.HTTPNotFound(text=json.dumps({"error": {"type": "not_found_error", "message": "Not found."}}))
    return things[http.match_info["id"]]


def _refused(message, status=400, kind="invalid_request_error"):
    return web.json_response({"type": "error", "error": {"type": kind, "message": message}}, status=status)


def _jsonl(lines):
    return "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines).encode()
