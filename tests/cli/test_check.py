"""`planact check` gives a true account of a model, within its budget, and keeps the key out of what it saves."""

import base64
import io
import json
import re

import pytest
from PIL import Image

from support.command import planact
from support.prompt_cache import PromptCache
from support.protocols import Server, Turn, refusal

KEY = "sk-check-0123456789"
MODELS = {
    "chat": "chat:gpt-6.1-terra",
    "responses": "responses:gpt-6.1-terra",
    "messages": "anthropic:claude-sonnet-5-5",
}
TRIALS = ["reply", "tool call", "plan", "typed answer", "streaming", "image", "PDF", "pack", "cache hit"]
KINDS = {"salmon": "fish", "oak": "tree", "sparrow": "bird", "birch": "tree", "eagle": "bird", "trout": "fish"}
TASKS = [
    {"id": "codes", "role": "porter", "for_each": "inputs.buildings", "instruction": "Find the code of ${item}."},
    {"id": "verse", "role": "poet", "after": ["codes"], "instruction": "Write a verse."},
]


def capable(cache):
    """A scripted model that really looks at the files and results that it is sent."""

    async def answer(request):
        said = json.dumps(request.body)
        file = re.search(r'(?:base64,|"data": ")([\w+/=]{100,})', said)
        data = base64.b64decode(file[1]) if file else b""
        if "Plan this" in said:
            return Turn(calls=[("plan", {"tasks": TASKS})])
        if "door code of the library" in said:
            return "It is 4721." if "4721" in said else Turn(calls=[("door_code", {"building": "library"})])
        if "Ann Lee" in said:
            return '{"name": "Ann Lee", "city": "Lyon", "age": null}'
        if data.startswith(b"%PDF"):
            return re.search(r"code is (\d+)", data.decode())[1]
        if data:
            return "Yellow." if Image.open(io.BytesIO(data)).getpixel((0, 0))[0] else "Green."
        if packed := re.findall(r'(\d+): \\"(\w+)\\"', said) * ("salmon" in said):
            return json.dumps({name: KINDS[word] for name, word in packed})
        if "Handbook" in said:
            return Turn("Delivery", usage=await cache.usage(request.body, explicit="gpt" in request.body["model"]))
        return "The sea is wide. It is deep."

    return answer


def check(server, *flags, code=0):
    return planact("check", MODELS[server.api], "--base-url", server.url, *flags, code=code)


def outcomes(printed):
    return {name: re.search(rf"^{name} +(works|fails|not tried)", printed.stdout, re.MULTILINE)[1] for name in TRIALS}


@pytest.mark.parametrize("api", ["responses", "messages"])
def test_everything_works_on_a_capable_model_for_a_few_cents(api, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Server(api, capable(PromptCache())) as server:
        printed = check(server)
    assert outcomes(printed) == dict.fromkeys(TRIALS, "works"), printed.stdout
    assert re.search(r"window +1,0\d0,000 tokens\nprice +\$\d in, \$\d+ out", printed.stdout)
    assert (len(server.requests), list(tmp_path.iterdir())) == (12, [])


def test_a_gateway_that_drops_files_and_caches_nothing_is_found_out_and_is_still_usable():
    async def answer(request):
        for message in request.messages:
            if isinstance(message["content"], list):
                message["content"] = "".join(part.get("text", "") for part in message["content"])
        return "Yellow." if "square.png" in request.text else await capable(PromptCache())(request)

    with Server("chat", answer) as server:
        report = json.loads(check(server, "--json").stdout)
    failed = {name: trial for name, trial in report["trials"].items() if trial["outcome"] == "fails"}
    assert list(failed) == ["image", "PDF", "cache hit"]
    assert all(trial["cure"] for trial in failed.values())


@pytest.mark.parametrize(
    ("refused", "how"), [("nothing", "as a PDF"), ("application/pdf", "as its text"), ("base64,", "as its text")]
)
def test_it_says_in_which_form_the_pdf_was_sent(refused, how):
    async def answer(request):
        said = json.dumps(request.body)
        if refused != "nothing" and refused in said:
            return refusal(f"{'file' if 'application/pdf' in said else 'image'} input is not supported")
        return "4721" if "door code is 4721" in said else await capable(PromptCache())(request)

    with Server("chat", answer) as server:
        trial = json.loads(check(server, "--json").stdout)["trials"]["PDF"]
    last = [json.dumps(request.body) for request in server.requests if "note.pdf" in request.text][-1]
    assert (trial["outcome"], how in trial["detail"]) == ("works", True)
    assert ("application/pdf" in last) == (how == "as a PDF")


def test_a_model_that_can_label_items_only_one_by_one_fails_the_pack():
    async def answer(request):
        words = [word for word in KINDS if word in json.dumps(request.body)]
        return json.dumps({"kind": KINDS[words[0]]}) if words else await capable(PromptCache())(request)

    with Server("responses", answer) as server:
        trial = json.loads(check(server, "--json").stdout)["trials"]["pack"]
    assert (trial["outcome"], "again alone" in trial["detail"]) == ("fails", True)


def test_a_model_that_only_talks_fails_all_that_needs_more():
    with Server("chat", "That sounds like a fine idea.") as server:
        found = outcomes(check(server, code=1))
    assert [name for name in found if found[name] == "works"] == ["reply", "streaming"]


def test_a_bad_key_stops_the_check_and_is_neither_printed_nor_saved(tmp_path, monkeypatch):
    with Server("chat", refusal(f"Incorrect API key provided: {KEY}", 401)) as server:
        monkeypatch.setenv("PLANACT_BASE_URL", server.url)
        monkeypatch.setenv("PLANACT_API_KEY", KEY)
        printed = planact("check", "mock", "--save", tmp_path / "check.json", code=1)
    saved = (tmp_path / "check.json").read_text()
    assert outcomes(printed) == dict.fromkeys(TRIALS, "not tried") | {"reply": "fails"}
    assert "Check the key in PLANACT_API_KEY" in printed.stdout
    assert "only planact's default" in printed.stdout
    assert KEY not in saved + printed.output
    (exchange,) = json.loads(saved)["exchanges"]
    assert (exchange["request"], exchange["trial"]) == (server.requests[0].body, "reply")
    assert "Incorrect API key" in exchange["error"]


def test_the_budget_is_a_ceiling_for_the_whole_check():
    with Server("messages", capable(PromptCache())) as server:
        report = json.loads(check(server, "--json", "--budget-usd", "0.02", code=None).stdout)
    assert 0 < report["usage"]["usd"] <= 0.02
    assert report["trials"]["cache hit"]["outcome"] == "not tried"


def test_a_file_that_cannot_be_saved_is_refused_before_anything_is_spent(tmp_path):
    with Server("chat") as server:
        assert "Cannot write" in check(server, "--save", tmp_path / "no" / "check.json", code=2).output
    assert server.requests == []
