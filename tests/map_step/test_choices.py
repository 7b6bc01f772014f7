"""`choose_from`: the answer is a row of another table, or none."""

import json
import random
import re

import pytest
from PIL import Image

from planact import Orchestrator, Plan, PlanError, Table, Task
from support.endpoint import Endpoint
from support.labelling import TOPICS, asked_in, labeller, notes, topic_of

MATCH = {
    "id": "match",
    "for_each": "inputs.ours",
    "instruction": "Find the same product.",
    "choose_from": "inputs.theirs",
}


def catalogue(size):
    rng = random.Random(1)
    codes = ["".join(rng.choices("ABCDEFGHJK", k=3)) + f"-{rng.randrange(9000)}" for _ in range(size)]
    return [{"sku": number, "name": f"Kettle {code}"} for number, code in enumerate(codes)]


def misspelt(row):
    return {"title": row["name"].replace("-", "").lower() + " (steel)"}


def by_name(shown):
    """The number of the choice that was misspelt to make the item."""
    return next((int(number) for number, row in shown["choices"].items() if misspelt(row) == shown["item"]), None)


def chooser(request):
    if "item" not in asked_in(request):
        return labeller(by_name)(request)
    return json.dumps(
        by_name({name: json.loads(value) for name, value in re.findall(r"(?m)^(item|choices): (.+)$", request.text)})
    )


async def matched(endpoint, ours, theirs, *later, **fields):
    plan = Plan(tasks=[Task(**MATCH | fields), *later])
    inputs = {"ours": ours, "theirs": theirs}
    return await Orchestrator(endpoint.model()).run("Go.", plan=plan, inputs=inputs, reflect=False)


@pytest.mark.parametrize(("rows", "pack"), [(20, 1), (3000, 1), (3000, 5)], ids=["short", "long", "long and packed"])
async def test_each_item_gets_its_row_or_none(rows, pack):
    theirs = catalogue(rows)
    ours = [*map(misspelt, theirs[:: rows // 10]), {"title": "toaster"}]
    joined = Task(id="joined", sql="SELECT title, sku FROM match")
    with Endpoint(chooser) as endpoint:
        result = await matched(endpoint, ours, theirs, joined, pack=pack)
    assert (result.status, result.tasks["match"].output) == ("succeeded", [*theirs[:: rows // 10], None])
    assert [row["sku"] for row in result.output] == [*range(0, rows, rows // 10), None]
    assert max(request.size for request in endpoint.requests) < 6_000


async def test_a_row_that_was_not_shown_cannot_be_chosen():
    theirs = catalogue(1000)

    def answer(request):
        shown = json.loads(re.search(r"(?m)^choices: (.+)$", request.text)[1])
        return str(next(number for number in range(1, 99) if str(number) not in shown))

    with Endpoint(answer) as endpoint:
        result = await matched(endpoint, [misspelt(theirs[0])], theirs)
    assert "give the number of one of the choices" in result.tasks["match[0]"].error


async def test_labels_that_an_earlier_step_found_are_the_only_answers():
    themes = Task(
        id="themes",
        instruction="List the themes of ${inputs.ours}.",
        output={"type": "array", "items": {"type": "string"}},
    )
    label = Task(**MATCH | {"choose_from": "themes"})

    def answer(request):
        if "List the themes" in request.text:
            return json.dumps(TOPICS)
        is_correction = len(request.messages) > 2
        return json.dumps(topic_of(request.text) if is_correction else "Cards and such")

    with Endpoint(answer) as endpoint:
        options = {"plan": Plan(tasks=[themes, label]), "inputs": {"ours": notes(3)}, "reflect": False}
        result = await Orchestrator(endpoint.model()).run("Go.", **options)
    assert (result.status, result.output) == ("succeeded", TOPICS)
    assert all(topic in json.dumps(endpoint.requests[-1].schema) for topic in TOPICS)


async def test_a_changed_table_is_a_new_question(tmp_path):
    theirs = catalogue(300)
    with Endpoint(chooser) as endpoint:
        async with Orchestrator(endpoint.model()) as orchestrator:
            for table, reused in ((theirs[1:], 0), (theirs, 0), (theirs, 1)):
                inputs = {"ours": [misspelt(theirs[0])], "theirs": table}
                result = await orchestrator.run("Go.", plan=Plan(tasks=[Task(**MATCH)]), inputs=inputs, reflect=False)
                assert (result.output, result.reused) == ([theirs[0] if theirs[0] in table else None], reused)


async def test_nothing_is_asked_when_there_is_nothing_to_choose_from():
    with Endpoint(chooser) as endpoint:
        result = await matched(endpoint, [{"title": "toaster"}], [])
    assert (result.status, result.output, endpoint.requests) == ("succeeded", [None], [])


async def test_a_mistaken_table_is_named_before_anything_is_spent():
    with Endpoint(chooser) as endpoint:
        with pytest.raises(PlanError, match="theres"):
            await matched(endpoint, ["a"], ["b"], choose_from="inputs.theres")
        result = await matched(endpoint, ["a"], "one text")
    assert "choose_from needs a list" in result.reason and not endpoint.requests


async def test_a_document_is_shown_the_rows_that_its_text_names(tmp_path):
    (tmp_path / "0001.txt").write_text("Invoice\nFrom: Zwicky & Daughters Ltd\nTotal: 12.50")
    Image.new("RGB", (8, 8)).save(tmp_path / "0002.png")
    vendors = [{"name": f"Vendor {number}", "id": number} for number in range(300)] + [{"name": "Zwicky & Daughters"}]
    step = Task(id="match", for_each="inputs.bills", instruction="Who sent it?", choose_from="inputs.vendors")
    inputs = {"bills": Table.read(tmp_path), "vendors": vendors}
    with Endpoint(lambda request: "301" if '"301"' in request.text else "null") as endpoint:
        result = await Orchestrator(endpoint.model()).run("Go.", plan=Plan(tasks=[step]), inputs=inputs, reflect=False)
    assert result.tasks["match[0]"].output == vendors[300]
    assert "no words by which to find" in result.tasks["match[1]"].error and len(endpoint.requests) == 1


async def test_a_task_with_no_items_is_shown_the_rows_nearest_to_what_it_is_given():
    rows = catalogue(400)
    step = Task(id="match", instruction="Find ${inputs.wanted}.", choose_from="inputs.theirs")
    inputs = {"wanted": misspelt(rows[123]), "theirs": rows}
    with Endpoint(lambda request: "124" if '"124"' in request.text else "null") as endpoint:
        result = await Orchestrator(endpoint.model()).run("Go.", plan=Plan(tasks=[step]), inputs=inputs, reflect=False)
    assert result.output == rows[123]
