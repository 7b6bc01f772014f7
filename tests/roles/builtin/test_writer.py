import csv

import openpyxl
import pytest

from planact import File, Plan, Task
from planact.roles import analyst, writer
from support.specialists import tools_of

HOSTILE = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t=1"]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


async def test_a_file_is_saved_listed_and_read_back(out):
    async with tools_of(writer(out)) as tools:
        assert await tools.call("list_files") == []
        await tools.call("write_file", path="q3/报告.md", content="# 西部\n")
        assert await tools.call("list_files") == ["q3/报告.md"]
        assert await tools.call("read_file", path="q3/报告.md") == {"text": "# 西部\n"}
    assert (out / "q3" / "报告.md").read_text(encoding="utf-8") == "# 西部\n"


async def test_a_file_is_replaced_only_on_purpose_and_repeating_a_write_is_harmless(out):
    async with tools_of(writer(out)) as tools:
        for _ in range(2):
            await tools.call("write_file", path="a.md", content="first")
            await tools.call("write_table", path="a.xlsx", rows=[["n"], [1]])
        assert "already exists" in await tools.error("write_file", path="a.md", content="second")
        assert (out / "a.md").read_text() == "first"
        await tools.call("write_file", path="a.md", content="second", overwrite=True)
    assert (out / "a.md").read_text() == "second"


async def test_text_is_never_saved_under_a_binary_suffix(out):
    async with tools_of(writer(out)) as tools:
        for path in ("report.pdf", "report.DOCX", "chart.png"):
            assert "would not open" in await tools.error("write_file", path=path, content="# Report")
        assert "not both" in await tools.error("write_file", path="a.md")
        await tools.call("write_file", path="empty.svg", content="")
        assert await tools.call("list_files") == ["empty.svg"]


async def test_an_artifact_or_a_file_is_saved_by_its_name(out):
    given = {"files": [File(b"%PDF-\xff", "scan.pdf")], "inputs": {"draft": "# 西部", "facts": {"n": 1}}}
    saves = {
        "a.md": "input:draft",
        "a.json": "input:facts",
        "a.pdf": "scan.pdf",
        "b.pdf": "input:draft",
        "a.png": "scan.pdf",
    }
    async with tools_of(writer(out)) as tools:
        for path, artifact in saves.items():
            await tools.attempt("write_file", {"path": path, "artifact": artifact}, **given)
    saved = {path.name: path.read_bytes() for path in out.iterdir()}
    assert saved == {"a.md": "# 西部".encode(), "a.json": b'{"n":1}', "a.pdf": b"%PDF-\xff"}


async def test_nothing_outside_the_folder_is_read_or_written(out, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (secret := outside / "secret.txt").write_text("hunter2")
    out.mkdir()
    (out / "door").symlink_to(outside)
    (out / "link.txt").symlink_to(secret)
    (out / "dangling.txt").symlink_to(outside / "new.txt")
    paths = ["../outside/secret.txt", "a/../../outside/x", "..\\outside\\x", str(secret), ".git/config", "", "a\0"]
    async with tools_of(writer(out)) as tools:
        for path in [*paths, "door/secret.txt", "door/new/x.txt", "link.txt", "dangling.txt"]:
            assert "not allowed" in await tools.error("read_file", path=path)
            assert "not allowed" in await tools.error("write_file", path=path, content="x", overwrite=True)
        assert await tools.call("list_files") == []
    assert list(outside.iterdir()) == [secret]
    assert secret.read_text() == "hunter2"


async def test_text_stays_text_in_a_csv_and_in_a_workbook(out):
    rows = [["=name", "n"], *([text, -1] for text in HOSTILE), ["a;=b", 10**17 + 1]]
    async with tools_of(writer(out)) as tools:
        for name in ("t.csv", "t.xlsx"):
            await tools.call("write_table", path=name, rows=rows)
        assert "write_table" in await tools.error("write_file", path="raw.CSV", content="=1+1")
    with (out / "t.csv").open(newline="") as file:
        assert list(csv.reader(file))[:-1] == [["'=name", "n"], *([f"'{text}", "-1"] for text in HOSTILE)]
    assert '"a;=b"' in (out / "t.csv").read_text()
    sheet = openpyxl.load_workbook(out / "t.xlsx").active
    assert [(cell.value, cell.data_type) for cell in sheet["A"]] == [(row[0], "s") for row in rows]
    assert [cell.value for cell in sheet["B"]][-2:] == [-1, str(10**17 + 1)]


@pytest.mark.parametrize("name", ["copy.csv", "copy.tsv", "copy.xlsx"])
async def test_a_query_result_is_saved_whole_without_passing_through_a_model(out, tmp_path, name):
    (path := tmp_path / "sales.csv").write_text("city,zip,n\n" + "Köln,01067,2.5\n" * 1500, encoding="utf-8")
    plan = Plan(
        tasks=[
            Task(id="all", tool="sql_query", arguments={"sql": "SELECT * FROM sales"}),
            Task(id="save", tool="write_table", arguments={"path": name, "artifact": "output:all"}, after=["all"]),
        ]
    )
    async with tools_of(analyst(path), writer(out)) as tools:
        result = await tools.orchestrator.run("Copy.", plan=plan, reflect=False)
    assert result.output == {"saved": name, "rows": 1500}
    async with tools_of(analyst(out / name)) as tools:
        assert await tools.rows("SELECT *, count(*) FROM copy GROUP BY 1, 2, 3") == [["Köln", "01067", 2.5, 1500]]


async def test_a_ragged_table_is_refused_and_leaves_no_file(out):
    async with tools_of(writer(out)) as tools:
        assert "Row 1 has 1 values" in await tools.error("write_table", path="t.csv", rows=[["a", "b"], [1]])
    assert not out.exists()


async def test_a_file_that_the_run_did_not_write_is_kept_when_it_is_replaced(out):
    out.mkdir()
    (out / "report.md").write_text("My own work.")
    drafts = [
        Task(
            id=f"t{n}",
            tool="write_file",
            arguments={"path": "report.md", "content": str(n), "overwrite": True},
            after=after,
        )
        for n, after in enumerate([[], ["t0"]])
    ]
    async with tools_of(writer(out), db=out / "runs") as tools:
        result = await tools.orchestrator.run("Write.", plan=Plan(tasks=drafts), reflect=False)
        kept = result.tasks["t0"].output["earlier_file_kept_as"]
        assert "not allowed" in await tools.error("write_file", path=kept, content="", overwrite=True)
        for name in ("runs", "runs-wal"):
            assert "never replaced" in await tools.error("write_file", path=name, content="", overwrite=True)
    assert [path.read_text() for path in (out / kept).parent.iterdir()] == ["My own work."]
    assert (out / "report.md").read_text() == "1"
