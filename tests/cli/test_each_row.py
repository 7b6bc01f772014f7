"""`planact run --each`, and `-o`."""

import csv
import json

import openpyxl
import pytest

from support.command import planact

MODEL = """
from planact import Orchestrator
from planact.testing import FunctionModel
from support.wide import item_in

def respond(request):
    text = item_in(request)["text"]
    if text == "???":
        return "FAILED: it is unreadable"
    return {"text": text.upper(), "words": len(text.split())} if "schema" in request.messages[0].content else text[::-1]

team = Orchestrator(FunctionModel(respond))
"""
TYPED = ("--column", "text", "--column", "words:integer")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "team.py").write_text(MODEL)
    (tmp_path / "rows.csv").write_text("code,count,text\n007,3,late again\n1.50,,???\n12,5,=cmd()\n")
    return tmp_path


def each(*flags, goal="Read the ticket.", code=1):
    return planact("run", goal, "-r", "team.py", "--each", "rows.csv", *flags, code=code)


def saved(path):
    return list(csv.reader(path.read_text().splitlines()))


def test_errors_stand_beside_their_rows_and_text_stays_text(folder):
    said = each(*TYPED, "-o", "out.xlsx")
    sheet = openpyxl.load_workbook(folder / "out.xlsx").active
    header, first, second, third = sheet.values
    assert (header, said.stdout) == (("code", "count", "text", "text_4", "words", "error"), "")
    assert (first, third) == (("007", 3, "late again", "LATE AGAIN", 2, None), ("12", 5, "=cmd()", "=CMD()", 1, None))
    assert second[:5] == ("1.50", None, "???", None, None) and "unreadable" in second[5]
    assert {sheet["C4"].data_type, sheet["D4"].data_type} == {"s"}


def test_without_a_file_or_columns_it_prints_each_row_with_its_result():
    first = json.loads(each().stdout)[0]
    assert first == {"code": "007", "count": 3, "text": "late again", "result": "niaga etal", "error": None}


def test_a_run_that_stops_saves_what_it_has_and_its_resume_fills_in_the_rest(folder):
    stopped = each("-o", "out.csv", "--budget-model-calls", 1, "--concurrency", 1, "--run-id", "r", code=3)
    assert "planact resume r -o out.csv" in stopped.stderr
    assert [row[3:] for row in saved(folder / "out.csv")[1:]] == [["niaga etal", ""], *[["", "Not done yet."]] * 2]
    resumed = planact("resume", "r", "-o", "out.csv", "--budget-model-calls", 3, code=1)
    assert ([row[3] for row in saved(folder / "out.csv")[1:]], "3 model calls" in resumed.stderr) == (
        ["niaga etal", "", ")(dmc="],
        True,
    )


def test_with_several_roles_each_row_goes_to_a_team_of_them_all_also_after_a_resume(folder):
    (folder / "team.py").write_text("""
from planact import Orchestrator, Role, Task
from planact.testing import ScriptedModel, plan

handed = plan(Task(id="read", role="second", instruction="Read ${inputs.item.code}."), answer="${read}")
team = Orchestrator(
    ScriptedModel({"each.coordinator": handed, "each.read": "seen"}), [Role("first", "One."), Role("second", "Two.")]
)
""")
    each("--budget-model-calls", 1, "--run-id", "r", code=3)
    planact("resume", "r", "-o", "out.csv", "--budget-model-calls", 10)
    assert [row[3:] for row in saved(folder / "out.csv")[1:]] == [["seen", ""]] * 3


def test_a_plan_of_ones_own_gets_the_rows_and_its_answer_is_saved(folder):
    query = {"id": "sum", "sql": "SELECT sum(count) AS total FROM inputs.rows"}
    (folder / "plan.json").write_text(json.dumps({"tasks": [query], "answer": "In all: ${sum}"}))
    each("--plan", "plan.json", "-o", "out.csv", code=0)
    assert saved(folder / "out.csv") == [["total"], ["8"]]


@pytest.mark.parametrize(
    ("flags", "goal", "message"),
    [
        (("-o", "rows.csv"), "Read.", "would overwrite"),
        (("-o", "out.txt"), "Read.", "ends in .csv"),
        (("-o", "nowhere/out.csv"), "Read.", "folder that exists"),
        (("--column", "n:float"), "Read.", "TYPE is one of"),
        (("--input", "rows=1"), "Read.", "another name"),
        ((), "Read ${item.txet}.", "'text'"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(folder, flags, goal, message):
    assert message in each(*flags, goal=goal, code=2).stderr
    assert not list(folder.rglob("*.db"))


def test_neither_a_run_nor_its_resume_saves_over_a_file_that_it_reads(folder):
    before = (folder / "rows.csv").read_text()
    query = {"id": "n", "tool": "sql_query", "arguments": {"sql": "SELECT count(*) FROM rows"}}
    (folder / "plan.json").write_text(json.dumps({"tasks": [query]}))
    planact("run", "Count.", "--data", "rows.csv", "--plan", "plan.json", "--no-reflect", "--run-id", "r")
    for command in (("resume", "r"), ("run", "Count.", "--file", "rows.csv")):
        assert "would overwrite" in planact(*command, "-o", "rows.csv", code=2).stderr
    assert (folder / "rows.csv").read_text() == before


def test_in_a_folder_that_it_reads_a_run_saves_over_its_own_table_only(folder):
    (data := folder / "data").mkdir()
    (data / "sales.csv").write_text("n\n1\n")
    query = {"id": "n", "tool": "sql_query", "arguments": {"sql": "SELECT n + 1 AS more FROM sales"}}
    (folder / "plan.json").write_text(json.dumps({"tasks": [query]}))
    run = ("run", "Add.", "--data", "data", "--plan", "plan.json", "--no-reflect", "--run-id", "r")
    for command in (run, ("resume", "r")):
        planact(*command, "-o", "data/out.csv")
        assert "would overwrite" in planact(*command, "-o", "data/sales.csv", code=2).stderr
    assert (saved(data / "sales.csv"), saved(data / "out.csv")) == ([["n"], ["1"]], [["more"], ["2"]])
