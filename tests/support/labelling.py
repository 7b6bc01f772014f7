"""A labelling job, and a scripted endpoint that answers it alone or in packs. Note N is about TOPICS[N % 3]."""

import json
import re

from planact import Plan, Task

TOPICS = ["cards", "loans", "fees"]
LABEL = {"id": "label", "for_each": "inputs.notes", "instruction": "Name the note's topic.", "output": {"enum": TOPICS}}


def notes(*span):
    return [f"note {number}" for number in range(*span)]


def topic_of(note):
    return TOPICS[int(re.search(r"note (\d+)", str(note))[1]) % 3]


def job(items, *later, **fields):
    """The options of a run. `fields` change the map step."""
    plan = Plan(tasks=[Task(**LABEL | fields), *later], answer="${label}")
    return {"plan": plan, "inputs": {"notes": items}, "reflect": False}


def asked_in(request):
    """The items of a request in any protocol, by their ids. One that is alone has the id `item`."""
    content = (request.body.get("messages") or request.body["input"])[-1]["content"]
    text = content if isinstance(content, str) else "\n".join(part["text"] for part in content)
    return {name: json.loads(value) for name, value in re.findall(r"^(item|\d+): (.+)$", text, re.MULTILINE)}


def is_pack(request):
    return "item" not in asked_in(request)


def labeller(answer=topic_of, *, in_pack=None, change=dict):
    """`in_pack(item, size)` answers in place of `answer` in a pack, and `change` then alters the pack's reply."""

    def reply(request):
        asked = asked_in(request)
        if "item" in asked:
            return json.dumps(answer(asked["item"]))
        given = {name: in_pack(item, len(asked)) if in_pack else answer(item) for name, item in asked.items()}
        return json.dumps(change(given))

    return reply


def items_asked(requests):
    return [item for request in requests for item in asked_in(request).values()]
