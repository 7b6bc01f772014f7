"""A map step's extracted values: where they were found, and what becomes of one that was not."""

import csv
import io
import json
import re

import openpyxl
import pytest

from planact import Budget, Orchestrator, Plan, Redact, Table, Task, tool
from planact.testing import FunctionModel, ScriptedModel
from support.documents import at, drawn
from support.endpoint import Endpoint

BILL = {"type": "object", "properties": {"total": {"type": "number"}, "kind": {"enum": ["bill", "refund"]}}}
BILLS = [f"Bill for the kettle. Total: {100 + n}.50 EUR" for n in range(10)]


def job(items=BILLS, *later, **fields):
    step = Task(**{"id": "read", "for_each": "inputs.bills", "instruction": "Read it.", "output": BILL} | fields)
    return {"plan": Plan(tasks=[step, *later], answer="${read}"), "inputs": {"bills": items}}


def read(text, *, invents=(), learns=False):
    """It gives 999 for the totals that it `invents`, and the right one if it `learns` from being told."""
    total = float(re.search(r"Total: ([\d.]+)", text)[1])
    is_wrong = total in invents and not (learns and "not in the item" in text)
    return {"total": 999 if is_wrong else total, "kind": "refund"}


def reader(**how):
    return FunctionModel(lambda request: read("\n".join(each.content for each in request.messages), **how))


def doubts(result):
    return [(doubt.task, doubt.field, doubt.value) for doubt in result.doubts]


async def test_a_value_that_is_found_has_its_place_and_costs_no_call():
    result = await Orchestrator(reader()).run("Go.", **job())
    table = result.table()
    assert (result.usage.model_calls, result.doubts) == (10, [])
    assert table.place(3, "total").words == "Bill for the kettle. Total: 103.50 EUR"
    assert (table.place(3, "total").text, table.place(3, "kind"), table.doubt(3, "total")) == ("103.50", None, None)


async def test_an_invented_value_is_asked_for_again_and_the_next_task_gets_the_right_one():
    model, total = reader(invents=[103.5], learns=True), Task(id="sum", sql="SELECT sum(total) AS total FROM read")
    result = await Orchestrator(model).run("Go.", **job(BILLS, total))
    assert (result.output[3]["total"], result.doubts, result.usage.model_calls) == (103.5, [], 11)
    assert result.tasks["sum"].output == [{"total": 1050}] and "total = 999" in model.requests[-1].messages[-1].content


async def test_one_that_stays_is_doubted_in_the_result_the_table_its_files_and_a_fork(db, tmp_path):
    count = Task(id="count", sql="SELECT count(*) FROM read")
    async with Orchestrator(reader(invents=[103.5]), db=db) as team:
        ran = await team.run("Go.", **job(BILLS, count))
        fork = await team.fork(ran.run_id, "count", instruction="SELECT max(total) FROM read")
        assert (ran.usage.model_calls, fork.usage.model_calls) == (11, 0)
        for result in (ran, await team.result(ran.run_id), fork):
            assert (result.status, doubts(result)) == ("succeeded", [("read[3]", "total", 999)])
    table = ran.table()
    table.rows.reverse()
    assert [row for row in range(10) if table.doubt(row, "total")] == [6]

    sheet = openpyxl.load_workbook(ran.table().save(tmp_path / "t.xlsx")).active
    assert "Total: 100.50" in sheet["B2"].comment.text and "999 was not found" in sheet["B5"].comment.text
    assert [(cell.row, cell.value) for cell in sheet["B"] if cell.fill.fill_type] == [(5, 999)]
    rows = csv.DictReader(io.StringIO(ran.table().encoded(".csv").decode("utf-8-sig")))
    assert [bool(row["doubts"]) for row in rows] == [n == 3 for n in range(10)]


async def test_a_value_in_a_document_has_its_file_and_page(db, tmp_path):
    (folder := tmp_path / "bills").mkdir()
    for n in range(3):
        (folder / f"{n}.pdf").write_bytes(drawn(at(72, 700, "A cover sheet"), at(72, 700, BILLS[n])))
    result = await Orchestrator(reader(), db=db).run("Go.", **job(Table.read(folder)))
    place = (await Orchestrator(db=db).result(result.run_id)).table().place(1, "total")
    assert (place.file, place.page, place.text) == ("1.pdf", 2, "101.50")


async def test_each_row_of_a_list_of_records_has_its_own_marks():
    lines = {"type": "array", "items": {"type": "object", "properties": {"part": {"type": "string"}}}}
    script = {"read": [[{"part": "kettle"}, {"part": "lid"}]], "read[1]": [[{"part": "kettle"}, {"part": "spout"}]]}
    result = await Orchestrator(ScriptedModel(script)).run("Go.", **job(["a kettle and its lid"] * 3, output=lines))
    assert doubts(result) == [("read[1]", "1.part", "spout")] and result.usage.model_calls == 3
    assert [bool(result.table().doubt(row, "part")) for row in range(6)] == [False] * 3 + [True] + [False] * 2


async def test_a_judgement_is_never_held_to_the_items_words():
    result = await Orchestrator(FunctionModel(lambda _: "Somebody owes money.")).run("Go.", **job(output=None))
    assert (result.usage.model_calls, result.doubts, result.table().place(0, "value")) == (10, [], None)


async def test_with_no_budget_for_a_second_asking_the_value_is_doubted():
    model = reader(invents=[103.5], learns=True)
    result = await Orchestrator(model).run("Go.", **job(), budget=Budget(model_calls=10), reflect=False)
    assert (result.status, doubts(result)) == ("succeeded", [("read[3]", "total", 999)])


async def test_a_row_that_a_later_stage_has_taken_is_doubted_and_not_changed_behind_it():
    note = Task(id="note", tool="note", for_each="read", arguments={"total": "${item.total}"})
    team = Orchestrator(
        reader(invents=[103.5], learns=True), tools=[tool(lambda total: total, name="note", effect="read")]
    )
    result = await team.run("Go.", **job(BILLS, note))
    assert (result.tasks["note"].output[3], doubts(result)) == (999, [("read[3]", "total", 999)])


@pytest.mark.parametrize("learns", [False, True])
async def test_a_doubted_answer_is_not_kept_for_reuse_and_a_corrected_one_is(db, learns):
    with Endpoint(lambda request: json.dumps(read(request.text, invents=[103.5], learns=learns))) as endpoint:
        team = Orchestrator(endpoint.model(), db=db)
        first = await team.run("Go.", **job([*BILLS, BILLS[3]]))
        second = await team.run("Go.", **job())
    assert (first.usage.model_calls, len(first.doubts)) == (11, 0 if learns else 2)
    assert (second.reused, second.output[3]["total"]) == ((10, 103.5) if learns else (9, 999))


async def test_a_value_that_redaction_has_hidden_is_not_doubted_after_a_resume(db):
    items = [{"text": text, "pin": f"pin-{n}000"} for n, text in enumerate(BILLS)]

    def team():
        def reply(request):
            return {"last": f"{request.task[5]}000", **read(request.messages[-1].content)}

        return Orchestrator(FunctionModel(reply), db=db, redact=Redact(fields=["pin"]), concurrency=1)

    stopped = await team().run(
        "Go.", **job(items, output={"type": "object"}), budget=Budget(model_calls=8), reflect=False
    )
    result = await team().resume(stopped.run_id, budget=Budget(model_calls=99))
    assert (stopped.status, result.status, result.doubts) == ("over_budget", "succeeded", [])


async def test_a_result_that_a_person_gave_is_neither_doubted_nor_replaced():
    async with Orchestrator(reader()) as team:
        [request] = (await team.run("Go.", run_id="r", **job(BILLS * 2, sample=1))).pending
        index, given = request.arguments["rows"][0]["index"], {"total": 7777, "kind": "bill"}
        await team.approve("r", request.id, {"rows": [{"index": index, "result": given}]})
        result = await team.resume("r")
        assert (result.output[index % 10 :: 10], result.doubts) == ([given, given], [])
        fork = await team.fork("r", other := f"read[{(index + 1) % 10}]", result=given)
    assert fork.output.count(given) == 3 and other not in [doubt.task for doubt in fork.doubts]
