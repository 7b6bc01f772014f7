"""Tables as a run's inputs, files and results."""

import pickle
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import openpyxl
import pandas
import pytest
from pydantic import BaseModel

from planact import (
    Condition,
    ConfigError,
    File,
    NotFoundError,
    Orchestrator,
    Plan,
    PlanError,
    Redact,
    Role,
    Table,
    Task,
    tool,
)
from planact.roles import analyst
from planact.testing import FunctionModel, ScriptedModel, plan
from support.jobs import said
from support.wide import item_in, run_wide

TICKETS = "id,text,paid\n" + "".join(f"0{n},Kettle {n} leaks.,${n}.50\n" for n in range(300))


class Label(BaseModel):
    topic: str
    refund: Decimal


async def test_a_frame_is_a_list_of_items_and_a_schema_types_the_results():
    result, _ = await run_wide(
        Task(id="t", for_each="inputs.rows", instruction="Label.", output=Label),
        Task(id="sum", sql="SELECT zip, topic, sum(refund) AS refund FROM t GROUP BY 1, 2"),
        respond=lambda request: {"topic": "7", "refund": "0.10"},
        inputs={"rows": pandas.DataFrame({"zip": ["10115"] * 3})},
        answer="${sum}",
    )
    assert repr(result.table().rows) == repr([{"zip": "10115", "topic": "7", "refund": Decimal("0.30")}])
    assert result.output == [{"zip": "10115", "topic": "7", "refund": 0.3}]
    assert result.table("t").columns == ["zip", "topic", "refund", "error"]
    assert pickle.loads(pickle.dumps(result)) == result


@pytest.mark.parametrize("path", ["inputs.tickets", "inputs.files.0"])
async def test_an_attached_file_is_a_table_of_which_each_item_sees_its_own_row(path, tmp_path):
    result, requests = await run_wide(
        Task(id="t", for_each=path, instruction="Label."),
        respond=lambda request: item_in(request)["text"][:6],
        files=[File(TICKETS.encode(), "tickets.csv")],
        reflect=False,
    )
    assert said(requests[0]).count("leaks") == 1
    sheet = openpyxl.load_workbook(result.table().save(tmp_path / "t.xlsx")).active
    assert [cell.value for cell in sheet[3]] == ["01", "Kettle 1 leaks.", 1.5, "Kettle", None]
    assert sheet["C3"].number_format == '"$"0.00'


async def test_a_file_that_a_plan_needs_as_a_table_must_be_one():
    with pytest.raises(ConfigError, match=r"t\.csv cannot be read: line 2 has an unpaired quote"):
        await run_wide(Task(id="q", sql="SELECT * FROM inputs.t"), files=[File(b'a,b\n1,"x\n', "t.csv")])


@pytest.mark.parametrize("width", [3, 400])
async def test_the_coordinators_request_does_not_grow_with_a_table(width):
    table = Table([{f"column {n}": "My kettle came broken." for n in range(width)}] * 500)
    for given in ({"inputs": {"rows": table}}, {"files": [File(table.encoded(".csv"), "rows.csv")]}):
        model = ScriptedModel(
            {"coordinator": plan(Task(id="n", sql="SELECT count(*) n FROM inputs.rows"), answer="${n}")}
        )
        result = await Orchestrator(model, [Role("a", "One."), Role("b", "Two.")]).run("Count them.", **given)
        assert (model.requests[0].tokens < 2000, result.table().rows) == (True, [{"n": 500}])


async def test_a_wrong_name_is_found_before_the_fan_out_is_paid_for():
    with pytest.raises(PlanError, match="task 'last': unknown column 'topik'; did you mean 'topic'"):
        await run_wide(
            Task(id="t", for_each="inputs.rows", instruction="Label.", output=Label),
            Task(id="q", sql="SELECT *, item ->> 'zip' AS own FROM t WHERE zip > 1 AND error ISNULL"),
            Task(id="last", sql="SELECT own, topik FROM q"),
            inputs={"rows": [{"zip": 1}]},
        )


async def test_digits_that_came_as_text_are_numbers_to_a_query_and_come_back_as_text():
    result, _ = await run_wide(
        Task(id="q", sql="SELECT id, id + 1 AS next FROM inputs.rows ORDER BY id"),
        Task(id="again", sql="SELECT id, max(id) OVER () AS last FROM q WHERE id < 50"),
        inputs={"rows": [{"id": "100"}, {"id": "9"}]},
        reflect=False,
    )
    assert result.tasks["q"].output == [{"id": "9", "next": 10}, {"id": "100", "next": 101}]
    assert (result.output, result.table().rows) == ([{"id": "9", "last": 9}], [{"id": 9, "last": 9}])


async def test_a_word_among_numbers_is_counted_and_said(db):
    rows = [{"n": cell} for cell in ("4", "to follow", "6")]
    async with Orchestrator(db=db) as orchestrator:
        tasks = [Task(id="q", sql="SELECT avg(n) AS mean FROM inputs.rows")]
        first = await orchestrator.run("Go.", plan=Plan(tasks=tasks), inputs={"rows": rows}, reflect=False)
        for result in (first, await orchestrator.result(first.run_id)):
            assert result.output == [{"mean": 5}]
            assert all("1 value(s) that are not numbers" in told for told in (result.reason, *result.table().notes))


@pytest.mark.parametrize(
    ("field", "op", "value", "holds"),
    [
        ("took", ">", timedelta(seconds=10), True),
        ("took", "<", 200, False),
        ("at", "<", "2026-01-31T09:30:00+01:00", False),
        ("at", ">=", "2026-01", True),
        ("owes", "==", "9.5", True),
        ("owes", "in", [1, 9.5], True),
    ],
)
async def test_a_condition_compares_by_type(field, op, value, holds):
    row = {"took": timedelta(minutes=5), "at": datetime(2026, 1, 31, 9, tzinfo=UTC), "owes": Decimal("9.50")}
    when = Condition(ref=f"item.{field}", op=op, value=value)
    result, _ = await run_wide(
        Task(id="t", for_each="inputs.rows", instruction="Go.", when=when),
        respond=lambda request: "done",
        inputs={"rows": [row]},
        reflect=False,
    )
    assert result.tasks["t[0]"].status == ("succeeded" if holds else "skipped")


async def test_an_analysts_table_keeps_its_types_through_a_fan_out(tmp_path):
    (path := tmp_path / "sales.csv").write_text("code,price\n101,0.10\n0102,0.20\n")
    tasks = [
        Task(id="rows", tool="sql_query", arguments={"sql": "SELECT * FROM sales WHERE code = 101"}),
        Task(id="t", for_each="rows", instruction="Label."),
    ]
    orchestrator = Orchestrator(FunctionModel(lambda request: "x"), [analyst(path)])
    result = await orchestrator.run("Go.", plan=Plan(tasks=tasks), reflect=False)
    assert repr(result.table().rows) == repr([{"code": "101", "price": Decimal("0.10"), "value": "x", "error": None}])


async def test_a_filter_and_redaction_leave_the_other_columns_their_types(db):
    @tool(effect="read", cache_seconds=60)
    def people() -> list:
        """Who."""
        return [{"owes": Decimal("9.50"), "salary": Decimal("5123.45"), "hidden": Decimal(1)}]

    def without_hidden(context, rows):
        return [{name: cell for name, cell in row.items() if name != "hidden"} for row in rows]

    setup = {"tools": [people], "db": db, "redact": Redact(fields=["salary"]), "result_filter": without_hidden}
    async with Orchestrator(**setup) as orchestrator:
        for _ in ("called", "cached"):
            run = await orchestrator.run("Go.", plan=Plan(tasks=[Task(id="t", tool="people")]), reflect=False)
            (row,) = (await orchestrator.result(run.run_id)).table().rows
            assert (repr(row["owes"]), "5123" in str(row), list(row)) == (
                repr(Decimal("9.50")),
                False,
                ["owes", "salary"],
            )


async def test_an_answer_that_is_no_table_says_which_tasks_have_one():
    result, _ = await run_wide(Task(id="a", sql="SELECT 1"), Task(id="b", sql="SELECT 2"), answer="${a} and ${b}")
    with pytest.raises(NotFoundError, match="Name one of these tasks: a, b"):
        result.table()
    with pytest.raises(NotFoundError, match="unknown task 'c'"):
        result.table("c")


async def test_a_run_with_very_many_items_has_the_same_results(monkeypatch):
    async def run():
        tasks = [Task(id="t", for_each="inputs.rows", instruction="Go."), Task(id="q", sql="SELECT count(*) FROM t")]
        return (await run_wide(*tasks, respond=lambda request: "x", inputs={"rows": [1, 2]}, reflect=False))[0]

    usual = await run()
    monkeypatch.setattr("planact.engine.run.result._MANY_TASKS", 2)
    lazy = await run()
    assert (list(lazy.tasks.items()), len(lazy.tasks), "t[2]" in lazy.tasks) == (list(usual.tasks.items()), 4, False)


async def test_a_fork_has_the_types_of_what_it_inherits():
    @tool(effect="read")
    def took() -> list:
        """How long."""
        return [{"took": timedelta(days=2)}]

    tasks = [Task(id="t", tool="took"), Task(id="q", sql="SELECT 1 FROM t")]
    async with Orchestrator(tools=[took]) as orchestrator:
        first = await orchestrator.run("Go.", plan=Plan(tasks=tasks), inputs={"n": [Decimal(1)]}, reflect=False)
        fork = await orchestrator.fork(first.run_id, "q", instruction="SELECT sum(took) s, value FROM t, inputs.n")
    assert repr(fork.table().rows) == repr([{"s": timedelta(days=2), "value": Decimal(1)}])


@pytest.mark.parametrize("role", [None, "clerk"])
async def test_whoever_gets_a_row_is_told_the_unit_that_its_cell_had(role):
    task = Task(id="t", role=role, for_each="inputs.rows", instruction="Check it.")
    given = {"inputs": {"rows": Table([{"paid": "9,50 €"}])}, "setup": {"roles": [Role("clerk", "Checks.")]}}
    _, requests = await run_wide(task, respond=lambda request: "Fine.", reflect=False, **given)
    assert "`paid` is in €." in said(requests[0])


@pytest.mark.parametrize("gap", [{"value": None}, {}])
@pytest.mark.parametrize(("least", "most"), [("9", "20"), ("1.10", "12.25"), ("2026-01-02", "2026-02-03")])
def test_a_null_among_figures_or_dates_that_came_as_text_is_null(least, most, gap):
    query = Task(id="q", sql="SELECT max(value) AS most, count(value) AS filled FROM inputs.rows")
    inputs = {"rows": [{"id": 1, "value": most}, {"id": 2} | gap, {"id": 3, "value": least}]}
    [row] = Orchestrator().run_sync("Go.", plan=Plan(tasks=[query]), inputs=inputs, reflect=False).output
    assert (str(row["most"]), row["filled"]) == (most, 2)
