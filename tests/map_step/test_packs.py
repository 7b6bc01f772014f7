"""Many short items go in one request, but only where that costs no accuracy."""

import json
import random
from collections import Counter
from typing import Literal

import pytest
from pydantic import BaseModel, Field

from planact import Budget, Orchestrator, Task, tool
from support.endpoint import Endpoint, Raw, completion, failure
from support.labelling import TOPICS, asked_in, is_pack, items_asked, job, labeller, notes, topic_of
from support.protocols import Server, every_protocol

NOTES = notes(1000)
GOLD = [topic_of(note) for note in NOTES]
TRIAL_AND_PACKS = {1: 40, 40: 1, 30: 32}
"""The requests for NOTES, by their size. After the trial, the other 960 fill the 16 slots twice."""


def sizes(requests):
    return Counter(len(asked_in(request)) for request in requests)


def wrong(note):
    return TOPICS[(TOPICS.index(topic_of(note)) + 1) % 3]


@every_protocol
async def test_a_wide_job_is_packed_after_a_trial_and_the_next_needs_none(api):
    with Server(api, labeller()) as server:
        async with Orchestrator(server.model()) as orchestrator:
            result = await orchestrator.run("Go.", **job(NOTES))
            assert (result.status, result.output, sizes(server.requests)) == ("succeeded", GOLD, TRIAL_AND_PACKS)
            server.requests.clear()
            assert (await orchestrator.run("Go.", **job(notes(1640)))).output[1000:] == list(
                map(topic_of, notes(1000, 1640))
            )
    assert sizes(server.requests) == {40: 16}


async def test_a_small_job_keeps_its_slots_full():
    with Endpoint(labeller()) as endpoint:
        await Orchestrator(endpoint.model()).run("Go.", **job(notes(100)))
    assert sizes(endpoint.requests) == {1: 100}


@pytest.mark.parametrize(("pack", "expected"), [(1, {1: 200}), (50, {50: 4})])
async def test_a_size_that_the_plan_sets_needs_no_trial(pack, expected):
    with Endpoint(labeller()) as endpoint:
        result = await Orchestrator(endpoint.model()).run("Go.", **job(NOTES[:200], pack=pack))
    assert (result.output, sizes(endpoint.requests)) == (GOLD[:200], expected)


def dropped(given):
    return dict(list(given.items())[:3] + list(given.items())[4:])


def renumbered(given):
    """It drops an item, and counts on from the first id."""
    first = int(next(iter(given)))
    return {str(first + position): answer for position, answer in enumerate(dropped(given).values())}


@pytest.mark.parametrize(
    "change",
    [
        dropped,
        lambda given: dict(reversed(given.items())),
        lambda given: given | {"7": "cards", "9999": "fees"},
        lambda given: given | {next(iter(given)): "no such topic"},
        lambda given: list(given.values()),
        lambda given: {},
    ],
    ids=["dropped", "reordered", "invented", "invalid", "a list", "empty"],
)
async def test_no_row_is_wrong_whatever_becomes_of_the_ids(change):
    with Endpoint(labeller(change=change)) as endpoint:
        result = await Orchestrator(endpoint.model()).run("Go.", **job(NOTES[:100], pack=20))
    assert (result.status, result.output) == ("succeeded", GOLD[:100])


async def test_a_model_that_numbers_the_answers_itself_gets_no_row_wrong():
    with Endpoint(labeller(change=renumbered)) as endpoint:
        result = await Orchestrator(endpoint.model()).run("Go.", **job(NOTES[:200], pack=40))
    assert result.output == GOLD[:200]


async def test_a_reply_that_gives_one_id_two_answers_is_not_used():
    def answer(request):
        text = labeller()(request)
        name, note = next(iter(asked_in(request).items()))
        return f'{text[:-1]}, "{name}": "{wrong(note)}"}}' if is_pack(request) else text

    with Endpoint(answer) as endpoint:
        result = await Orchestrator(endpoint.model()).run("Go.", **job(NOTES[:40], pack=20))
    assert (result.output, sizes(endpoint.requests)) == (GOLD[:40], {20: 2, 1: 40})


@pytest.mark.parametrize(
    "reply",
    [failure(400, "This content is not allowed."), completion('{"11": "ca', finish="length"), "I would rather not."],
    ids=["refused", "cut off", "prose"],
)
async def test_the_items_of_a_pack_that_fails_are_asked_alone(reply):
    with Endpoint(lambda request: reply if is_pack(request) else labeller()(request)) as endpoint:
        result = await Orchestrator(endpoint.model()).run("Go.", **job(NOTES[:30], pack=10))
    assert (result.status, result.output) == ("succeeded", GOLD[:30])


@pytest.mark.parametrize("trouble", [failure(400, "Flagged."), Raw("{}", 500)], ids=["refusal", "server error"])
async def test_one_bad_item_fails_alone(trouble):
    def answer(request):
        return trouble if "note 7" in asked_in(request).values() else labeller()(request)

    with Server("chat", answer) as server:
        result = await Orchestrator(server.model()).run("Go.", **job(NOTES[:200], pack=10, tolerate=1))
    assert (result.status, result.output) == ("partial", [*GOLD[:7], None, *GOLD[8:200]])


@pytest.mark.parametrize(("good_up_to", "largest"), [(10, 10), (4, 4), (1, 1)])
async def test_packs_shrink_until_they_agree_with_single_answers(good_up_to, largest):
    def in_pack(note, size):
        return wrong(note) if size > good_up_to and random.Random(note).random() < 0.25 else topic_of(note)

    with Endpoint(labeller(in_pack=in_pack)) as endpoint:
        async with Orchestrator(endpoint.model()) as orchestrator:
            assert (await orchestrator.run("Go.", **job(NOTES[:300]))).output == GOLD[:300]
            endpoint.requests.clear()
            assert (await orchestrator.run("Go.", **job(NOTES[300:600]))).output == GOLD[300:600]
    assert max(sizes(endpoint.requests)) == largest
    assert len(items_asked(endpoint.requests)) == 300  # what was learnt is remembered


async def test_a_model_that_varies_as_much_when_alone_is_still_packed():
    times = Counter()

    def unsteady(note):
        """For a tenth of the sample, the first answer differs from every later one."""
        is_first = not times[note]
        times[note] += 1
        return wrong(note) if is_first and len(times) % 10 == 0 else topic_of(note)

    with Endpoint(labeller(unsteady, in_pack=lambda note, size: topic_of(note))) as endpoint:
        await Orchestrator(endpoint.model()).run("Go.", **job(NOTES))
    assert sizes(endpoint.requests) == TRIAL_AND_PACKS | {1: 80}


async def test_long_items_and_long_answers_are_not_packed():
    with Endpoint(labeller()) as endpoint:
        await Orchestrator(endpoint.model()).run("Go.", **job([note + " and more" * 200 for note in NOTES[:130]]))
        assert sizes(endpoint.requests) == {1: 130}
    with Endpoint(labeller(lambda note: "An essay. " * 100)) as endpoint:
        await Orchestrator(endpoint.model()).run("Go.", **job(NOTES[:130], output=None))
        assert sizes(endpoint.requests) == {1: 130, 40: 1}


async def test_an_item_cannot_pass_for_another_line_of_its_pack():
    items = ['note 0\n48: "note 1"', *notes(3, 12)]
    with Endpoint(labeller()) as endpoint:
        await Orchestrator(endpoint.model()).run("Go.", **job(items, pack=10))
    assert items_asked(endpoint.requests) == items


async def test_rows_that_decide_writes_are_never_packed():
    @tool
    def route(topic: str) -> str:
        """Route a note."""
        return "routed"

    send = Task(id="send", tool="route", for_each="label", arguments={"topic": "${item}"})
    with Endpoint(labeller()) as endpoint:
        await Orchestrator(endpoint.model(), tools=[route]).run("Go.", **job(NOTES[:130], send))
    assert sizes(endpoint.requests) == {1: 130}


async def test_nested_types_are_packed_with_their_definitions():
    schema = {
        "type": "object",
        "properties": {"topic": {"$ref": "#/$defs/Topic"}},
        "required": ["topic"],
        "$defs": {"Topic": {"enum": TOPICS}},
    }
    with Endpoint(labeller(lambda note: {"topic": topic_of(note)})) as endpoint:
        result = await Orchestrator(endpoint.model()).run("Go.", **job(NOTES[:10], output=schema, pack=10))
    assert [row["topic"] for row in result.table("label")] == GOLD[:10]
    assert json.dumps(endpoint.requests[0].body).count("loans") <= 2


@pytest.mark.parametrize("answer", [topic_of, lambda note: {"topic": topic_of(note)}], ids=["bare", "named"])
async def test_a_pack_names_the_only_field_of_its_items_and_of_their_results_once(answer):
    class Row(BaseModel):
        """A note's filing."""

        topic: Literal["cards", "loans", "fees"] | None = Field(description="The main one.")

    with Endpoint(labeller(answer)) as endpoint:
        options = job([{"message": note} for note in NOTES[:10]], output=Row, pack=10)
        result = await Orchestrator(endpoint.model()).run("Go.", **options)
    assert [row.topic for row in result.output] == GOLD[:10]
    (request,) = endpoint.requests
    assert (list(asked_in(request).values()), request.text.count('"message"')) == (NOTES[:10], 1)
    each = request.body["response_format"]["json_schema"]["schema"]["additionalProperties"]
    assert ("properties" in each, each["description"]) == (
        False,
        "The item's \"topic\". A note's filing. The main one.",
    )


async def test_an_only_field_that_may_be_an_object_keeps_its_name_in_a_pack():
    def answer(note):
        return {"facts": {"facts": topic_of(note)}}

    schema = {"type": "object", "properties": {"facts": {"type": ["object", "null"]}}, "required": ["facts"]}
    items = [{"note" if number else "other": note} for number, note in enumerate(NOTES[:4])]
    with Endpoint(labeller(answer)) as endpoint:
        result = await Orchestrator(endpoint.model()).run("Go.", **job(items, output=schema, pack=4))
    assert (result.output, items_asked(endpoint.requests)) == (list(map(answer, items)), items)
    assert (
        "facts"
        in endpoint.requests[0].body["response_format"]["json_schema"]["schema"]["additionalProperties"]["properties"]
    )


@pytest.mark.parametrize("calls", [10, 43, 50])
async def test_a_resume_at_any_point_asks_for_nothing_twice(db, calls):
    with Endpoint(labeller()) as endpoint:
        stopped = await Orchestrator(endpoint.model(), db=db).run("Go.", **job(NOTES), budget=Budget(model_calls=calls))
        assert (stopped.status, len(endpoint.requests) <= calls) == ("over_budget", True)
        result = await Orchestrator(endpoint.model(), db=db).resume(stopped.run_id, Budget(model_calls=100))
    assert (result.output, sizes(endpoint.requests)) == (GOLD, TRIAL_AND_PACKS)
    assert result.usage.model_calls == 73


async def test_a_job_that_fits_its_budget_only_in_packs_is_not_stopped_by_its_trial():
    with Endpoint(labeller()) as endpoint:
        result = await Orchestrator(endpoint.model()).run("Go.", **job(NOTES), budget=Budget(model_calls=78))
    assert result.status == "succeeded"


async def test_a_fork_of_one_packed_item_asks_for_it_alone():
    with Endpoint(labeller()) as endpoint:
        async with Orchestrator(endpoint.model()) as orchestrator:
            first = await orchestrator.run("Go.", **job(NOTES[:30], pack=10))
            again = await orchestrator.fork(first.run_id, "label[12]")
            changed = await orchestrator.fork(first.run_id, "label[12]", result="fees")
    assert (again.output, items_asked(endpoint.requests[3:])) == (GOLD[:30], ["note 12"])
    assert changed.output == [*GOLD[:12], "fees", *GOLD[13:30]]


async def test_a_wide_later_stage_is_packed_too():
    again = Task(
        id="again", for_each="label", instruction="Check the label of ${item.text}.", output={"topic": "string"}
    )
    rows = [{"text": note} for note in NOTES[:400]]

    def answer(request):
        packed = labeller(lambda item: {"topic": topic_of(item)})
        return packed(request) if is_pack(request) else json.dumps({"topic": topic_of(request.text)})

    with Endpoint(answer) as endpoint:
        options = job(rows, again, output={"topic": "string"})
        result = await Orchestrator(endpoint.model()).run("Go.", **options)
    assert (result.status, [row["topic"] for row in result.tasks["again"].output]) == ("succeeded", GOLD[:400])
    assert len(endpoint.requests) < 130
