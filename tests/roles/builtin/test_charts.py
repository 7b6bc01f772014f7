import sys
from xml.etree import ElementTree

import pytest

from planact import Plan, Task
from planact.roles import analyst, writer
from support.specialists import tools_of

TOTALS = "SELECT region, sum(n) AS units FROM t GROUP BY 1"


@pytest.fixture
def data(tmp_path):
    rows = "month,region,n\n2026-01,$North$,1200\n2026-02,$North$,300\n2026-01,<b>西部</b>,7\n2026-02,<b>西部</b>,\n"
    (path := tmp_path / "t.csv").write_text(rows, encoding="utf-8")
    return path


async def run(roles, *tasks):
    async with tools_of(*roles) as tools:
        return await tools.orchestrator.run("Draw.", plan=Plan(tasks=tasks), reflect=False)


def chart(sql, kind="bar", name="a.svg"):
    return Task(id="chart", tool="chart_query", arguments={"sql": sql, "kind": kind, "title": "Sales", "name": name})


@pytest.mark.parametrize(
    ("kind", "sql", "shown"),
    [
        ("bar", TOTALS, {"$North$", "<b>西部</b>", "1,500", "7", "units"}),
        ("line", "SELECT * FROM t", {"$North$", "<b>西部</b>", "2026-01", "2026-02", "n"}),
        ("scatter", "SELECT n AS _size, n * 2 AS _a, n * 3 AS b FROM t WHERE n", {" size", "a", "b"}),
    ],
)
async def test_a_chart_shows_its_title_labels_and_series_as_text(data, kind, sql, shown):
    result = await run([analyst(data)], chart(sql, kind))
    assert result.status == "succeeded", result.tasks["chart"].error
    texts = {node.text for node in ElementTree.fromstring(result.files["a.svg"].data).iterfind(".//{*}text")}
    assert texts >= {"Sales", *shown}


async def test_the_writer_draws_an_earlier_result_with_its_warnings_and_can_do_so_again(data, tmp_path):
    query = Task(id="totals", tool="sql_query", arguments={"sql": TOTALS})
    for path in ("charts/a.png", "a.svg") * 2:  # other bytes the second time would be refused as an overwrite
        arguments = {"path": path, "artifact": "output:totals", "kind": "bar", "title": "Sales"}
        save = Task(id="save", tool="write_chart", arguments=arguments, after=["totals"])
        result = await run([analyst(data, max_rows=1), writer(tmp_path / "out")], query, save)
        (file,) = result.files.values()
        assert file.data == (tmp_path / "out" / path).read_bytes()
        assert file.media_type == ("image/png" if path.endswith("png") else "image/svg+xml")
        assert result.tasks["save"].output["warnings"] == ["Only the first 1 rows were returned."]


@pytest.mark.parametrize(
    ("task", "message"),
    [
        (chart(TOTALS, name="a.jpg"), ".png or .svg"),
        (chart("SELECT n FROM t"), "at least one of numbers"),
        (chart("SELECT region, n FROM t WHERE 0"), "needs some rows"),
        (chart("SELECT n, region FROM t"), "'$North$', which is not a number"),
        (chart("SELECT region, n FROM t"), "has several rows"),
        (chart("SELECT n, 1 FROM t", "line"), "empty in some rows"),
        (chart("SELECT random(), 1 FROM t a, t b, t c, t d"), "at most 10 series and 120 values"),
    ],
)
async def test_a_table_that_would_make_a_misleading_chart_is_refused(data, task, message):
    assert message in (await run([analyst(data)], task)).tasks["chart"].error


async def test_a_missing_extra_is_named(data, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "'charts' extra" in (await run([analyst(data)], chart(TOTALS))).tasks["chart"].error
