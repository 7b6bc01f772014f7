"""SQL over results, and answers by reference."""

import pytest
from pydantic import BaseModel

from planact import Limits, Orchestrator, Plan, PlanError, Role, Task, tool
from planact.testing import ScriptedModel, accept, call
from support.jobs import said, seen
from support.wide import each_square, run_wide, squares

FIRMS = [
    {"name": "Ash", "staff": 900, "tags": ["a", "b"], "listed": True, "price": "9.50"},
    {"name": "O'Elm", "staff": 40, "tags": [], "listed": False, "price": "10.00"},
    {"name": "Oak", "staff": 700, "tags": ["b"], "listed": True, "price": "100.10", "site": {"city": "Oslo"}},
]


async def query(sql, setup=None, **inputs):
    result, _ = await run_wide(Task(id="q", sql=sql), inputs={"firms": FIRMS} | inputs, reflect=False, setup=setup)
    return result.tasks["q"]


@pytest.mark.parametrize(
    ("sql", "rows"),
    [
        ("SELECT name FROM inputs.firms WHERE staff > 500 ORDER BY staff", [{"name": "Oak"}, {"name": "Ash"}]),
        ("SELECT sum(listed) n, max(json_array_length(tags)) most FROM ${inputs.firms}", [{"n": 2, "most": 2}]),
        (
            "SELECT tags, site FROM inputs.firms WHERE site ->> 'city' = 'Oslo'",
            [{"tags": ["b"], "site": {"city": "Oslo"}}],
        ),
        ("SELECT count(*) n FROM inputs.firms, json_each(tags) WHERE value = 'b'", [{"n": 2}]),
        ("SELECT price FROM inputs.firms WHERE price < 50 ORDER BY price", [{"price": "9.50"}, {"price": "10.00"}]),
        ("SELECT staff FROM inputs.firms WHERE name = ${inputs.who}", [{"staff": 40}]),
        ("SELECT staff FROM inputs.firms WHERE name LIKE '%${inputs.who}'", [{"staff": 40}]),
        ("SELECT staff FROM inputs.firms WHERE name IN ${inputs.names}", [{"staff": 900}, {"staff": 700}]),
        ("SELECT staff FROM inputs.firms WHERE name NOT IN (${inputs.names})", [{"staff": 40}]),
        ("SELECT max(value) AS last FROM inputs.names", [{"last": "Oak"}]),
        ("SELECT a.name, b.name FROM inputs.firms a, inputs.firms b LIMIT 1", [{"name": "Ash", "name_2": "Ash"}]),
        ("SELECT count(*) n, sum(anything) total FROM inputs.none", [{"n": 0, "total": None}]),
        ('SELECT "a b", A_2, "x""y" z FROM inputs.odd', [{"a b": 1, "A_2": None, "z": 10**30}]),
    ],
)
async def test_a_query_gives_records(sql, rows):
    odd = [{"a b": 1, "A_2": None, 'x"y': 10**30, "A B": 2}]
    assert (await query(sql, who="O'Elm", names=["Ash", "Oak"], none=[], odd=odd)).output == rows


@pytest.mark.parametrize(
    ("sql", "error"),
    [
        ("SELECT staf FROM inputs.firms", "did you mean 'staff'"),
        ('SELECT sum("staf") FROM inputs.firms', "did you mean 'staff'"),
        ("SELECT * FROM firms", "unknown table 'firms'"),
        ("SELEC 1", "syntax error"),
        ("DELETE FROM inputs.firms", "read-only"),
        ("CREATE TABLE t (a)", "read-only"),
        ("ATTACH ':memory:' AS other", "read-only"),
        ("SELECT 1; SELECT 2", "one statement"),
    ],
)
async def test_a_wrong_query_is_refused_before_anything_runs(sql, error):
    with pytest.raises(PlanError, match=error):
        await query(sql)


@pytest.mark.parametrize(
    ("sql", "error"),
    [
        ("SELECT * FROM inputs.cut", "only the first 1 rows"),
        ("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT max(i) FROM n", "stopped after 1 s"),
    ],
)
async def test_a_wrong_query_says_what_to_change(sql, error):
    cut = {"columns": ["a"], "rows": [[1]], "truncated": True}
    assert error in (await query(sql, {"limits": Limits(sql_seconds=1)}, cut=cut)).error


async def test_a_fan_out_is_a_table_with_a_row_for_each_item(db):
    result, requests = await run_wide(
        each_square(tolerate=1),
        Task(id="all", sql="SELECT * FROM squares"),
        tools=[squares(fails=lambda number: number == 2)],
        inputs={"numbers": [3, 2]},
        reflect=False,
        setup={"db": db},
    )
    assert result.output == [
        {"item": 3, "square": 9, "odd": True, "error": None},
        {"item": 2, "square": None, "odd": None, "error": "number 2 is unknown"},
    ]
    assert (result.status, requests) == ("partial", [])
    assert "1 of the 2 items of 'squares' failed: squares[1] (2)" in result.reason


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT name FROM sizes WHERE square > 500000",
        "SELECT name FROM inputs.firms JOIN sizes ON sizes.item ->> 'staff' = staff WHERE square > 500000",
        "SELECT name FROM inputs.firms WHERE name IN (SELECT name FROM sizes WHERE square > 500000)",
    ],
)
async def test_a_query_may_name_the_fields_of_the_items(sql):
    sizes = Task(id="sizes", tool="square", for_each="inputs.firms", arguments={"number": "${item.staff}"})
    result, _ = await run_wide(sizes, Task(id="q", sql=sql), tools=[squares()], inputs={"firms": FIRMS}, reflect=False)
    assert result.output == [{"name": "Ash"}]


@tool(effect="read")
def sql_query() -> dict:
    """Query."""
    return {"columns": ["parcel", "kg"], "rows": [["a", 2], ["b", 3]]}


@pytest.mark.parametrize("kg", ["${item.kg}", "${item.1}", "${item[1]}"])
async def test_a_fan_out_over_rows_reaches_a_column_by_name_or_by_place(kg):
    result, _ = await run_wide(
        Task(id="late", tool="sql_query"),
        Task(id="squares", tool="square", for_each="late.rows", arguments={"number": kg}),
        answer="${squares.*.square}",
        tools=[sql_query, squares()],
    )
    assert result.tasks["squares"].status == "succeeded"
    assert [row["square"] for row in result.tasks["squares"].output] == [4, 9]


async def test_the_analysts_result_is_a_list_of_records_wherever_one_is_wanted():
    result, _ = await run_wide(
        Task(id="late", tool="sql_query"),
        Task(id="squares", tool="square", for_each="late", arguments={"number": "${item.kg}"}),
        Task(id="sum", sql="SELECT sum(kg) AS kg FROM late"),
        answer={
            "first": "${late.0.parcel}",
            "old": "${late.rows.*.0}",
            "all": "${squares.*.square}",
            "kg": "${sum.0.kg}",
        },
        tools=[sql_query, squares()],
    )
    assert result.output == {"first": "a", "old": ["a", "b"], "all": [4, 9], "kg": 5}


class Firm(BaseModel):
    name: str
    tags: list[str]


async def test_an_answer_by_reference_is_typed_and_checked_with_no_model_call(db):
    checked = []
    async with Orchestrator(ScriptedModel({}), db=db, validators=[checked.append]) as orchestrator:
        plan = Plan(tasks=[Task(id="top", sql="SELECT name, tags FROM inputs.firms WHERE listed")], answer="${top}")
        result = await orchestrator.run("Go.", plan=plan, inputs={"firms": FIRMS}, output=list[Firm])
        assert await orchestrator.result(result.run_id, output=list[Firm]) == result
    assert result.output == [Firm(name="Ash", tags=["a", "b"]), Firm(name="Oak", tags=["b"])]
    assert (result.status, result.usage.model_calls, checked) == ("succeeded", 0, [result.output])


@pytest.mark.parametrize("reflect", [True, False])
async def test_an_answer_that_fails_its_checks_is_no_success(reflect):
    result, requests = await run_wide(
        Task(id="top", sql="SELECT name FROM inputs.firms"),
        answer="${top}",
        respond=lambda request: {"verdict": "give_up"},
        inputs={"firms": FIRMS},
        output=list[Firm],
        reflect=reflect,
    )
    assert (result.status, result.output) == ("partial", None)
    assert "0.tags: Field required" in (said(requests[0]) if reflect else result.reason)


async def test_a_table_in_a_text_answer_is_shown_whole():
    rows = [{"n": number, "text": "a|b\nc"} for number in range(300)]
    result, _ = await run_wide(Task(id="t", sql="SELECT * FROM inputs.rows"), answer="All: ${t}", inputs={"rows": rows})
    assert result.output.split("\n\n")[1].splitlines() == [
        "| n | text |",
        "| --- | --- |",
        *(f"| {number} | a\\|b c |" for number in range(300)),
    ]


async def test_an_agent_sees_the_shape_of_a_large_table_and_can_query_it():
    replies = [call("query_results", sql="SELECT max(square) FROM squares WHERE odd"), "done"]
    model = ScriptedModel({"report": replies, "review": accept("done")})
    plan = Plan(tasks=[each_square(), Task(id="report", role="writer", instruction="Report.", after=["squares"])])
    orchestrator = Orchestrator(model, [Role("writer", "Writes.")], tools=[squares()])
    await orchestrator.run("Go.", plan=plan, inputs={"numbers": list(range(10**6, 10**6 + 700))})
    columns = '{"item":"integer","square":"integer","odd":"boolean","error":"text"}'
    assert f'{{"rows":700,"columns":{columns},"first rows":[' in said(model.requests[0])
    assert seen(model.requests[1])[0]["data"]["rows"] == [[(10**6 + 699) ** 2]]
