"""Nothing that a tool returns is lost or changed in silence."""

import asyncio
import dataclasses
import datetime as dt
import io
import sqlite3
import uuid
from collections import deque
from decimal import Decimal
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, ConfigDict

from planact import Condition, File, Orchestrator, Task, tool
from planact.core.data.values import to_json
from planact.testing import call
from support.files import PDF, png
from support.jobs import direct, plan, run_agent, run_tools, seen, statuses

SALES = pd.DataFrame({"region": ["west", "east", "west"], "year": [2025, 2025, 2026], "sum": [10.5, None, 5]})
ROWS = [{"n": 1, "day": "2026-05-04"}, {"n": None, "day": None}]
COLUMNS = {"n": [1, None], "day": [dt.date(2026, 5, 4), None]}


class Report(BaseModel):
    model_config = ConfigDict(arbitrary_types_allowed=True)
    rows: Any
    ratio: float = 1.0


@dataclasses.dataclass
class Pair:
    left: Any


class Money:
    def __str__(self):
        return "5 EUR"


class Matrix:
    shape = (1000, 1000)

    def __repr__(self):
        return "Matrix([1, 2, ...])"


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (pd.DataFrame({"n": range(70)}), [{"n": n} for n in range(70)]),
        (pd.DataFrame({"n": pd.array([1, None], "Int64"), "day": COLUMNS["day"]}), ROWS),
        (pd.DataFrame({"id": [2**60 + 1], "x": [0.5]}), [{"id": 2**60 + 1, "x": 0.5}]),
        (pd.DataFrame({"n": [2, 1]}).sort_values("n"), [{"n": 1}, {"n": 2}]),
        (pd.DataFrame({"n": [1]}, index=[2024]), [{"index": 2024, "n": 1}]),
        (SALES.groupby("region")["sum"].sum(), {"east": 0, "west": 15.5}),
        (SALES.groupby("year").agg({"sum": ["max"]}), [{"year": 2025, "sum max": 10.5}, {"year": 2026, "sum max": 5}]),
        (SALES[:2].set_index(["region", "year"])["sum"], SALES[:2].replace({np.nan: None}).to_dict("records")),
        (pd.Series([1, 2], index=["a", "a"]), [{"index": "a", "value": 1}, {"index": "a", "value": 2}]),
        (SALES["region"], ["west", "east", "west"]),
        (SALES["region"].unique(), ["west", "east"]),
        (pd.Series([3], index=pd.to_datetime(["2026-05-04"])), {"2026-05-04T00:00:00": 3}),
        ([{"at": pd.NaT}, pd.NA, pd.Period("2026-05")], [{"at": None}, None, "2026-05"]),
        (pd.Timestamp("2026-05-04 00:00:00.000000001"), "2026-05-04T00:00:00.000000001"),
        (SALES[["year", "sum"]].dtypes, {"year": "int64", "sum": "float64"}),
        (SimpleNamespace(n=np.int64(1)), {"n": 1}),
        (pl.DataFrame(COLUMNS), ROWS),
        (pl.LazyFrame(COLUMNS), ROWS),
        (pl.Series([1], dtype=pl.Datetime("ns")), ["1970-01-01 00:00:00.000000001"]),
        (pa.table(COLUMNS), ROWS),
        (
            [pa.record_batch(COLUMNS), pa.array([1, None]), pa.chunked_array([[1]]), pa.scalar(2)],
            [ROWS, [1, None], [1], 2],
        ),
        (np.array([["2026-05-04", "NaT"]], "datetime64[ns]"), [["2026-05-04T00:00:00", None]]),
        (np.array([90], "timedelta64[s]").astype("timedelta64[ns]"), ["PT1M30S"]),
        (np.array([(1, 2.5)], dtype=[("id", "i4"), ("x", "f8")]), [{"id": 1, "x": 2.5}]),
        (np.ma.array([1, 2], mask=[0, 1]), [1, None]),
        ({np.int64(7): [np.bool_(True), np.float32(0.5), np.array(3), np.str_("a")]}, {"7": [True, 0.5, 3, "a"]}),
        ([float("inf"), -np.inf, float("nan")], ["Infinity", "-Infinity", None]),
        (Report(rows=pd.DataFrame({"n": [1]}), ratio=float("inf")), {"rows": [{"n": 1}], "ratio": "Infinity"}),
        (Report(rows=[pd.NaT, Decimal("0.10")]), {"rows": [None, "0.10"], "ratio": 1}),
        (Pair(deque([range(2), Money(), io.StringIO("a\nb")])), {"left": [[0, 1], "5 EUR", "a\nb"]}),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_value_keeps_its_rows_labels_and_gaps(value, expected):
    assert to_json(value).value == expected


@pytest.mark.parametrize("data", [png(), PDF, b"\xff\xfe", b"a\0b"], ids=range(4))
def test_binary_data_becomes_a_file_wherever_it_lies(data):
    for value in (data, [io.BytesIO(data)], pd.DataFrame({"scan": [data]})):
        assert [file.data for file in to_json(value).files] == [data]
    assert to_json(Report(rows=[File(data), b"\xff"])).value["rows"] == [File(data).reference, File(b"\xff").reference]


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (lambda: [object()], "it holds a object"),
        (lambda: {"model": Matrix()}, "it holds a Matrix"),
        (lambda: {1: "a", "1": "b"}, "two of its keys are both '1'"),
        (lambda: pd.DataFrame([[1, 2]], columns=["a", "a"]), "2 columns called 'a'"),
        (lambda: (int(cell) for cell in "1x"), "invalid literal"),
    ],
)
@pytest.mark.parametrize("effect", ["read", "write"])
async def test_what_has_no_json_form_is_an_error_and_never_the_next_calls_data(value, cause, effect):
    save = tool(lambda text: pytest.fail("it was saved"), name="save")
    tasks = direct("a", "get"), direct("b", "save", "a", text="Rows: ${a}")
    result = await run_tools([tool(value, name="get", effect=effect), save], *tasks)
    assert statuses(result) == {"a": "failed", "b": "skipped"}
    assert "has no JSON form" in result.reason
    assert cause in result.reason


async def test_a_model_is_not_told_that_a_write_failed_when_only_its_result_is_unusable():
    _, model = await run_agent([call("pay"), "Done."], tool(lambda: object(), name="pay"))
    [shown] = seen(model.requests[1])
    assert shown["ok"]
    assert shown["data"].startswith("The call ran")


async def test_a_lazy_result_is_read_on_the_thread_that_made_it():
    cursor = tool(lambda: sqlite3.connect(":memory:").execute("SELECT 1, 2"), name="query", effect="read")
    assert (await run_tools([cursor], direct("a", "query"))).output == [[1, 2]]


async def test_a_table_can_be_an_input():
    result = await run_tools(
        [tool(lambda x: x, name="echo")], direct("a", "echo", x="${inputs.sales[2].sum}"), inputs={"sales": SALES}
    )
    assert result.output == 5


@pytest.mark.parametrize(
    ("found", "op", "value", "holds"),
    [
        (Decimal("0.00"), "!=", 0, False),
        (Decimal("0E-8"), "true", None, False),
        (Decimal("99.50"), "<", 100, True),
        (Decimal("9.5"), "<", Decimal("10.00"), True),
        (Decimal("19.90"), "==", 19.9, True),
        (Decimal("5.0"), "==", "${a.five}", True),
        (Decimal("5.0"), "in", [4, 5], True),
        ([Decimal("5.0")], "contains", 5, True),
        (Decimal("0.10000000000000000001"), ">", 0.1, True),
        ("1.10", "==", "1.1", False),
        ("1.10", "in", ["1.1"], False),
        ("007", "==", 7, False),
    ],
)
async def test_a_decimal_compares_as_a_number_and_a_code_as_text(found, op, value, holds):
    get = tool(lambda: {"x": found, "five": Decimal("5.00")}, name="get")
    when = Condition(ref="a.x", op=op, value=value)
    result = await run_tools([get], direct("a", "get"), direct("b", "get", "a", when=when))
    assert result.tasks["b"].status == ("succeeded" if holds else "skipped")


TEXT = st.text(st.characters(exclude_categories=["Cs"]), max_size=8)
FILES = st.builds(File, st.binary(max_size=20), TEXT)
SCALARS = {
    int: st.integers(-(2**80), 2**80),
    float: st.floats(allow_nan=False),
    str: TEXT,
    bytes: st.binary(max_size=8),
    Decimal: st.decimals(allow_nan=False, allow_infinity=False),
    dt.datetime: st.datetimes(timezones=st.none() | st.just(dt.UTC)),
    dt.timedelta: st.timedeltas(dt.timedelta(-99_999), dt.timedelta(99_999)),
    uuid.UUID: st.uuids(),
    File: FILES,
}
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | TEXT,
    lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner),
    max_leaves=6,
)


@st.composite
def typed_values(draw):
    """A type, a value to return, and what a parameter of that type should get."""
    kind = draw(st.sampled_from(list(SCALARS)))
    values = draw(st.lists(SCALARS[kind], min_size=1, max_size=3))
    forms = [(kind, values[0], values[0]), (list[kind], iter(values), values), (Any, *[draw(JSON)] * 2)]
    if kind is not bytes:  # only a parameter that is itself bytes, or a list of them, takes a file's content
        rows = [{"x": value} for value in values]
        forms += [(list[dict[str, kind]], rows, rows), (list[dict[str, kind]], pd.DataFrame(rows, dtype=object), rows)]
    return draw(st.sampled_from([*forms, (Any, [values, object()], ValueError)]))


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(typed_values())
@example((list[bytes], [b"a", b"\xff"], [b"a", b"\xff"]))
def test_a_value_comes_back_through_a_tool_a_reference_and_a_resume_or_fails_clearly(case):
    kind, returned, expected = case
    received = []

    @tool(approval=True)
    def take(value: kind):
        received.append(value)

    async def through():
        async with Orchestrator(tools=[tool(lambda: returned, name="get", effect="read"), take]) as orchestrator:
            job = plan(direct("a", "get"), direct("b", "take", "a", value="${a}"))
            result = await orchestrator.run("Go.", plan=job, reflect=False)
            if not result.pending:
                return result
            await orchestrator.approve(result.run_id, result.pending[0].id)
            return await orchestrator.resume(result.run_id)

    result = asyncio.run(through())
    if expected is ValueError:
        assert not received
        assert "has no JSON form" in result.reason
    else:
        assert received == [expected], result.reason
        assert all(got.data == expected.data for got in received if isinstance(got, File))


def test_a_frame_in_the_arguments_of_a_task_keeps_every_row():
    task = Task(id="load", tool="load", arguments={"rows": pd.DataFrame({"n": range(100)})})
    assert task.arguments == {"rows": [{"n": n} for n in range(100)]}
