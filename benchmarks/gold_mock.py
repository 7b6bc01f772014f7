"""A model on loopback that answers from gold, in whichever form a request asks for, and counts all contestants alike.

`python -m benchmarks.gold_mock GOLD` reads a JSON file. Its `labels` has the label of each text, and its `matches` has
the pairs of products that are the same. A text may begin with a ticket number, which makes no difference to its label.

POST /MANNER/v1/chat/completions answers. The manner is `instant`, `slow` for the latency model, or one of the FAULTS.
POST /MANNER/v1/embeddings gives the TF-IDF of a name's trigrams. GET /tally gives the counts, and starts them again.
"""

import asyncio
import json
import math
import random
import re
import sys
import zlib
from collections import Counter
from pathlib import Path

from aiohttp import web

from benchmarks.simulation import LATENCY, SLOTS, tokens

_ID_AND_ITEM = re.compile(r"^(\w+): ([\[{\"].*)$", re.MULTILINE)
_MARKED = re.compile("«(.*)»")
_TICKET = re.compile(r"^Ticket \d+\. ")
_DIMENSIONS = 1536
_ONE_FAULTY_PACK_IN = 3


def _dropped(answers, chance):
    del answers[chance.randrange(len(answers))]


def _repeated(answers, chance):
    position = chance.randrange(len(answers))
    answers.insert(position, answers[position])


def _id_used_twice(answers, chance):
    position = chance.randrange(1, len(answers))
    answers[position] = (answers[position - 1][0], answers[position][1])


def _reordered(answers, chance):
    chance.shuffle(answers)


def _invented(answers, chance):
    answers.insert(chance.randrange(len(answers)), (str(chance.randrange(1000, 9999)), chance.choice(answers)[1]))


def _renumbered(answers, chance):
    answers[:] = [(str(number), answer) for number, (_, answer) in enumerate(answers, 1)]


FAULTS = {
    "drops": _dropped,
    "repeats": _repeated,
    "reuses-an-id": _id_used_twice,
    "reorders": _reordered,
    "invents": _invented,
    "renumbers": _renumbered,
}


class GoldModel:
    def __init__(self, gold):
        self._labels, matches = gold.get("labels", {}), gold.get("matches", [])
        self._matches = {(ours[part], theirs[part]) for ours, theirs in matches for part in ("id", "name")}
        names = {product["name"] for pair in matches for product in pair}
        counts = Counter(piece for name in names for piece in _trigrams(name))
        self._rarity = {piece: math.log(len(names) / count) for piece, count in counts.items()}
        self._slots, self._tally = asyncio.Semaphore(SLOTS), Counter()

    async def complete(self, request):
        body, manner = await request.json(), request.match_info["manner"]
        tool = body["tools"][0]["function"] if body.get("tools") else None
        form = body.get("response_format") or {}
        schema = tool["parameters"] if tool else form.get("json_schema", {}).get("schema")
        text = self._reply(body["messages"][-1]["content"], schema, FAULTS.get(manner))
        sent, received = sum(tokens(body.get(part)) for part in ("messages", "tools", "response_format")), tokens(text)
        self._tally.update(requests=1, prompt=sent, reply=received)
        if manner == "slow":
            async with self._slots:
                await asyncio.sleep(
                    LATENCY["call"] + LATENCY["prompt token"] * sent + LATENCY["reply token"] * received
                )
        message = {"role": "assistant", "content": None if tool else text}
        if tool:
            call = {"name": tool["name"], "arguments": text}
            message["tool_calls"] = [{"id": "call", "type": "function", "function": call}]
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if tool else "stop"}
        usage = {"prompt_tokens": sent, "completion_tokens": received, "total_tokens": sent + received}
        top = {"id": "reply", "object": "chat.completion", "created": 1, "model": body["model"]}
        return web.json_response(top | {"choices": [choice], "usage": usage})

    async def embed(self, request):
        given = (await request.json())["input"]
        texts = [given] if isinstance(given, str) else given
        size = sum(map(tokens, texts))
        self._tally.update(embedded=size)
        data = [{"index": index, "embedding": self._vector(text)} for index, text in enumerate(texts)]
        return web.json_response({"data": data, "usage": {"prompt_tokens": size, "total_tokens": size}})

    async def models(self, request):
        return web.json_response({"object": "list", "data": []})

    async def tally(self, request):
        counted, self._tally = self._tally, Counter()
        return web.json_response({name: counted[name] for name in ("requests", "prompt", "reply", "embedded")})

    def _reply(self, question, schema, fault):
        answers = self._answers(question)
        if fault and len(answers) > 1 and not (chance := random.Random(question)).randrange(_ONE_FAULTY_PACK_IN):
            fault(answers, chance)
        if schema is None:
            return answers[0][1]
        if isinstance(each := schema.get("additionalProperties"), dict):
            # It is written by hand, since a faulty reply may have a key twice.
            return "{" + ",".join(f'"{name}":{_compact(_fitting(each, [answer]))}' for name, answer in answers) + "}"
        return _compact(_fitting(schema, [answer for _, answer in answers]))

    def _answers(self, question):
        """The id of each item that is asked about, if it has one, and its gold answer."""
        if lines := {name: json.loads(value) for name, value in _ID_AND_ITEM.findall(question) if _is_json(value)}:
            items = {None: lines if len(lines) > 1 else lines["item"]} if "item" in lines else lines
            return [(name, self._answer_for(item)) for name, item in items.items()]
        texts = _MARKED.findall(question) or [question.strip()]
        if self._matches:
            return [(None, tuple(texts) in self._matches)]
        return [(None, self._answer_for(text)) for text in texts]

    def _answer_for(self, item):
        if isinstance(item, dict) and "choices" in item:
            own, choices = item["item"]["id"], item["choices"].items()
            return next((int(number) for number, row in choices if (own, row["id"]) in self._matches), None)
        return self._labels[_TICKET.sub("", item["text"] if isinstance(item, dict) else item)]

    def _vector(self, text):
        vector = [0.0] * _DIMENSIONS
        for piece in _trigrams(text):
            vector[zlib.crc32(piece.encode()) % _DIMENSIONS] += self._rarity.get(piece, 1)
        return vector


def _trigrams(name):
    words = (f" {word} " for word in re.sub(r"[^\w\s]", "", name.lower()).split())
    return {word[start : start + 3] for word in words for start in range(len(word) - 2)}


def _fitting(schema, answers):
    """The answers inside whichever objects and lists the schema has around them."""
    if schema.get("type") == "array":
        return [_fitting(schema["items"], [answer]) for answer in answers]
    if "properties" in schema:
        return {name: _fitting(inner, answers) for name, inner in schema["properties"].items()}
    return answers[0]


def _compact(value):
    return json.dumps(value, separators=(",", ":"))


def _is_json(text):
    try:
        json.loads(text)
    except ValueError:
        return False
    return True


async def serve(path):
    model, app = GoldModel(json.loads(Path(path).read_text())), web.Application(client_max_size=2**26)
    app.router.add_post("/{manner}/v1/chat/completions", model.complete)
    app.router.add_post("/{manner}/v1/embeddings", model.embed)
    app.router.add_get("/{manner}/v1/models", model.models)
    app.router.add_get("/tally", model.tally)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=2048).start()
    print(runner.addresses[0][1], flush=True)
    await asyncio.to_thread(sys.stdin.read)
    await runner.cleanup()


if __name__ == "__main__":
    asyncio.run(serve(sys.argv[1]))
