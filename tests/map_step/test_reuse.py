"""An item is paid for once: in one run, and from one run to the next."""

import sqlite3
from contextlib import closing

import anyio
import pytest
from pydantic import BaseModel, field_validator

from planact import Orchestrator, Plan, Redact, Task
from planact.testing import FunctionModel
from support.endpoint import Endpoint, failure
from support.jobs import worker
from support.labelling import asked_in, items_asked, job, labeller, notes, topic_of


@pytest.fixture
def endpoint():
    with Endpoint(labeller()) as endpoint:
        yield endpoint


async def paid_for(endpoint, running):
    """The result, and the items that were asked for meanwhile."""
    before = len(endpoint.requests)
    return await running, sorted(items_asked(endpoint.requests[before:]))


async def test_identical_items_are_asked_once(endpoint):
    items = notes(5) * 3
    result, asked = await paid_for(endpoint, Orchestrator(endpoint.model()).run("Go.", **job(items)))
    assert (result.status, result.output, asked) == ("succeeded", [topic_of(each) for each in items], notes(5))
    assert result.reused == result.tasks["label"].reused == 10


async def test_the_next_run_pays_only_for_new_items(endpoint, db):
    await Orchestrator(endpoint.model(), db=db).run("Go.", **job(notes(6)))
    result, asked = await paid_for(endpoint, Orchestrator(endpoint.model(), db=db).run("Again.", **job(notes(3, 8))))
    assert (result.output, asked) == ([topic_of(each) for each in notes(3, 8)], notes(6, 8))
    assert (result.reused, result.usage.model_calls) == (3, 2)


async def test_running_a_job_again_redoes_just_its_failed_rows():
    broken = {"note 2"}

    def answer(request):
        return failure(400, "No.") if asked_in(request)["item"] in broken else labeller()(request)

    with Endpoint(answer) as endpoint:
        async with Orchestrator(endpoint.model()) as orchestrator:
            assert (await orchestrator.run("Go.", **job(notes(5), tolerate=1))).status == "partial"
            broken.clear()
            result, asked = await paid_for(endpoint, orchestrator.run("Go.", **job(notes(5), tolerate=1)))
    assert (result.status, asked) == ("succeeded", ["note 2"])


async def test_identical_items_fail_together():
    with Endpoint(failure(400, "No.")) as endpoint:
        result = await Orchestrator(endpoint.model()).run("Go.", **job(["note 1"] * 3, tolerate=3))
    assert [result.tasks[f"label[{index}]"].status for index in range(3)] == ["failed"] * 3
    assert len(endpoint.requests) == 1


@pytest.mark.parametrize(
    "change",
    [
        lambda endpoint: job(notes(2), instruction="Name its subject."),
        lambda endpoint: job(notes(2), output={"type": "string", "maxLength": 9}),
        lambda endpoint: job(notes(2), reuse=False),
        lambda endpoint: job(notes(2)) | {"model": endpoint.model("other")},
        lambda endpoint: job(notes(2)) | {"model": endpoint.model(temperature=0.9)},
        lambda endpoint: job(notes(2)) | {"caller": "eve"},
        lambda endpoint: job(notes(2)) | {"instructions": "Be careful."},
    ],
    ids=["instruction", "output", "reuse", "model", "setting", "caller", "run's instructions"],
)
async def test_no_answer_is_reused_for_another_question(endpoint, change):
    async with Orchestrator(endpoint.model()) as orchestrator:
        await orchestrator.run("Go.", **job(notes(2)))
        result, asked = await paid_for(endpoint, orchestrator.run("Go.", **change(endpoint)))
    assert (result.status, asked, result.reused) == ("succeeded", notes(2), 0)


async def test_what_all_items_are_shown_is_part_of_the_question(endpoint):
    async with Orchestrator(endpoint.model()) as orchestrator:
        for rules, paid in (("strict", notes(2)), ("loose", notes(2)), ("strict", [])):
            options = job(notes(2), instruction="Label it by ${inputs.rules}.")
            options["inputs"]["rules"] = rules
            assert (await paid_for(endpoint, orchestrator.run("Go.", **options)))[1] == paid


async def test_with_reuse_off_identical_items_are_each_asked(endpoint):
    await Orchestrator(endpoint.model()).run("Go.", **job(["note 1"] * 3, reuse=False))
    assert len(endpoint.requests) == 3


async def test_answers_go_with_the_last_run_that_had_them(endpoint, db):
    async with Orchestrator(endpoint.model(), db=db) as orchestrator:
        first = await orchestrator.run("Go.", **job(notes(4)))
        second = await orchestrator.run("Go.", **job(notes(2)))
        await orchestrator.delete(first.run_id)
        assert (await orchestrator.result(second.run_id)).output == second.output
        assert (await paid_for(endpoint, orchestrator.run("Go.", **job(notes(4)))))[1] == notes(2, 4)


async def test_neither_a_secret_nor_a_digest_of_one_is_kept(endpoint, tmp_path):
    items = [{"text": "note 1", "pin": "pin-9911"}, {"text": "note 1", "pin": "pin-4242"}]
    async with Orchestrator(endpoint.model(), db=tmp_path / "runs.db", redact=Redact(fields=["pin"])) as orchestrator:
        for _ in range(2):
            assert (await orchestrator.run("Go.", **job(items))).reused == 0
    with closing(sqlite3.connect(tmp_path / "runs.db")) as database:
        assert database.execute("SELECT count(*) FROM answers").fetchall() == [(0,)]
    assert len(endpoint.requests) == 4


async def test_a_known_answer_must_pass_the_types_validators_of_today():
    refused = set()

    class Topic(BaseModel):
        name: str

        @field_validator("name")
        @classmethod
        def is_in_use(cls, name):
            if name in refused:
                raise ValueError("that topic is closed")
            return name

    with Endpoint(['{"name": "cards"}', '{"name": "fees"}']) as endpoint:
        async with Orchestrator(endpoint.model()) as orchestrator:
            await orchestrator.run("Go.", **job(notes(1), output=Topic))
            refused.add("cards")
            assert (await orchestrator.run("Go.", **job(notes(1), output=Topic))).output == [Topic(name="fees")]


async def test_a_fork_asks_its_own_task_again(endpoint):
    async with Orchestrator(endpoint.model()) as orchestrator:
        first = await orchestrator.run("Go.", **job(notes(3)))
        assert (await paid_for(endpoint, orchestrator.fork(first.run_id, "label")))[1] == notes(3)
        result, asked = await paid_for(endpoint, orchestrator.fork(first.run_id, "label[1]"))
    assert (result.output, asked) == (first.output, ["note 1"])


async def test_a_later_stage_asks_once_for_items_that_have_become_alike(endpoint):
    echo = Task(id="echo", tool="copy", for_each="inputs.notes", arguments={"note": "${item}"})
    label = Task(id="label", for_each="echo", instruction="Name the topic.")

    def copy(note: str) -> str:
        """Copy a note."""
        return note

    async with Orchestrator(endpoint.model(), tools=[copy]) as orchestrator:
        options = {"plan": Plan(tasks=[echo, label]), "inputs": {"notes": notes(2) * 4}, "reflect": False}
        result, asked = await paid_for(endpoint, orchestrator.run("Go.", **options))
        assert (result.status, asked, result.reused) == ("succeeded", notes(2), 6)
        assert (await paid_for(endpoint, orchestrator.run("Go.", **options)))[1] == []


async def test_runs_at_the_same_time_share_a_database(endpoint, db):
    async def run(items):
        assert (await orchestrator.run("Go.", **job(items))).output == [topic_of(each) for each in items]

    async with Orchestrator(endpoint.model(), db=db) as orchestrator, anyio.create_task_group() as group:
        for items in (notes(60), notes(60)[::-1], notes(30, 90)):
            group.start_soon(run, items)


async def test_specialists_and_scripted_models_are_asked_for_every_item(endpoint):
    await Orchestrator(endpoint.model(), [worker()]).run("Go.", **job(["note 1"] * 3, role="worker", output=None))
    model = FunctionModel(lambda request: '"cards"')
    async with Orchestrator(model) as orchestrator:
        for _ in range(2):
            await orchestrator.run("Go.", **job(["note 1"] * 3))
    assert (len(endpoint.requests), len(model.requests)) == (3, 6)
