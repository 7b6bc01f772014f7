"""An input that does not fit is read in parts, and is never cut."""

import json
import re

import pytest
from pydantic import BaseModel

from planact import Budget, File, Orchestrator, Plan, Task
from support.endpoint import Endpoint, completion, failure

FILLER = "Nothing of note was said here. " * 12
REPORT = "\n\n".join(f"{FILLER}Fine F{number} was paid." for number in range(200))
FINES = [f"F{number}" for number in range(200)]
LIST = {"type": "array", "items": {"type": "string"}}


def fines_in(request):
    return re.findall(r"\bF\d+\b", request.text)


def listing(request):
    return json.dumps(fines_in(request))


async def read(endpoint, item=REPORT, output=LIST, *, window=8_000, db=None, **options):
    plan = Plan(tasks=[Task(id="read", for_each="inputs.items", instruction="List the fines.", output=output)])
    orchestrator = Orchestrator(endpoint.model(context_window=window), db=db)
    return await orchestrator.run("Go.", plan=plan, inputs={"items": [item]}, reflect=False, **options)


@pytest.mark.parametrize(
    "item", [REPORT, {"id": 7, "text": REPORT}, File(REPORT.encode(), name="report.txt")], ids=type
)
async def test_lists_from_the_parts_are_joined_by_code(item):
    with Endpoint(listing, latency=0.02) as endpoint:
        result = await read(endpoint, item)
    assert (result.status, result.output) == ("succeeded", [FINES])
    assert all(0 < len(fines_in(request)) < 100 and request.size < 32_000 for request in endpoint.requests)
    assert endpoint.peak > 1


async def test_fields_that_one_part_holds_need_no_further_call_and_others_get_one():
    schema = {
        "type": "object",
        "properties": {"fines": LIST, "first": {"type": "string"}, "count": {"type": "integer"}},
    }

    def answer(request):
        if "The parts' results" in request.text:
            assert fines_in(request) == ["F0"]  # no model retypes the list
            return json.dumps({"first": "F0", "count": sum(map(int, re.findall(r'"count": ?(\d+)', request.text)))})
        found = fines_in(request)
        fields = {"fines": found, "first": "F0" if "F0" in found else None, "count": len(found)}
        return json.dumps({name: value for name, value in fields.items() if name in json.dumps(request.schema)})

    with Endpoint(answer) as endpoint:
        assert (await read(endpoint, output=schema)).output == [{"fines": FINES, "first": "F0", "count": 200}]
        calls = len(endpoint.requests)
        del schema["properties"]["count"]
        assert (await read(endpoint, output=schema)).output == [{"fines": FINES, "first": "F0"}]
    assert len(endpoint.requests) == 2 * calls - 1


async def test_a_step_over_a_whole_table_sees_every_row_once():
    rows = [{"id": number, "text": f"{FILLER[:60]} F{number}"} for number in range(3000)]
    plan = Plan(tasks=[Task(id="all", instruction="List the fines in ${inputs.rows}.", output=LIST)])
    with Endpoint(listing) as endpoint:
        orchestrator = Orchestrator(endpoint.model(context_window=16_000))
        result = await orchestrator.run("Go.", plan=plan, inputs={"rows": rows}, reflect=False)
    assert result.output == [f"F{number}" for number in range(3000)]


async def test_a_window_that_is_smaller_than_was_thought_leads_to_parts():
    def answer(request):
        if request.size > 30_000:
            return failure(400, "This model's maximum context length is 7500 tokens.", code="context_length_exceeded")
        return listing(request)

    with Endpoint(answer) as endpoint:
        assert (await read(endpoint, window=200_000)).output == [FINES]


async def test_a_list_that_outgrows_a_reply_is_asked_for_in_smaller_parts():
    def answer(request):
        text = listing(request)
        return completion(text[:200], finish="length") if len(text) > 200 else text

    with Endpoint(answer) as endpoint:
        assert (await read(endpoint, window=200_000)).output == [FINES]


async def test_one_part_that_fails_fails_its_item():
    with Endpoint(lambda request: failure(400, "No.") if "F120" in request.text else listing(request)) as endpoint:
        result = await read(endpoint)
    assert result.status != "succeeded" and result.tasks["read[0]"].status == "failed"


async def test_a_resume_reads_only_the_parts_that_are_missing(db):
    with Endpoint(listing) as endpoint:
        stopped = await read(endpoint, db=db, budget=Budget(model_calls=2))
        assert stopped.status == "over_budget"
        orchestrator = Orchestrator(endpoint.model(context_window=8_000), db=db)
        assert (await orchestrator.resume(stopped.run_id, Budget(model_calls=50))).output == [FINES]
    assert sorted(fine for request in endpoint.requests for fine in fines_in(request)) == sorted(FINES)


@pytest.mark.parametrize(("last", "calls"), [(2, 0), (3, 1)])
async def test_the_parts_choices_are_never_added_up(last, calls):
    courts = [{"court": f"Court of district {number}", "judges": number} for number in range(1, 80)]

    def answer(request):
        if "The parts' results" in request.text:
            assert "district 3" in request.text
            return "2"
        assert "district 79" in request.text and fines_in(request)
        return str(last if "F199" in request.text else 2)

    step = Task(id="read", for_each="inputs.items", instruction="Which court?", choose_from="inputs.courts")
    with Endpoint(answer) as endpoint:
        result = await Orchestrator(endpoint.model(context_window=8_000)).run(
            "Go.", plan=Plan(tasks=[step]), inputs={"items": [REPORT], "courts": courts}, reflect=False
        )
    assert result.output == [courts[1]]
    assert sum("The parts' results" in request.text for request in endpoint.requests) == calls


class Fines(BaseModel):
    paid: list[str]
    court: str | None


class Report(BaseModel):
    fines: Fines
    counts: dict[str, int]


async def test_a_nested_list_is_joined_by_code_and_equal_counts_are_not_taken_for_one():
    def answer(request):
        if "The parts' results" in request.text:
            assert fines_in(request) == []
            return json.dumps({"counts": {"parts": request.text.count('"parts":1')}})
        return json.dumps({"fines": {"paid": fines_in(request), "court": None}, "counts": {"parts": 1}})

    with Endpoint(answer) as endpoint:
        [report] = (await read(endpoint, output=Report)).output
    assert report == Report(fines=Fines(paid=FINES, court=None), counts={"parts": len(endpoint.requests) - 1})
