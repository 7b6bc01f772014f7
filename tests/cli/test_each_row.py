"""`planact run --each`, and `-o`."""

import csv
import datetime as dt
import json
import re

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


LABELLER = """
import json
from pathlib import Path
from planact import Orchestrator
from planact.testing import FunctionModel

def respond(request):
    with open("asked.txt", "a") as log:
        log.write(str(request.messages) + "\\n")
    return json.loads(Path("reply.json").read_text())

team = Orchestrator(FunctionModel(respond))
"""


def labelled(folder, source, *flags, reply=None, goal="Label it.", code=0):
    (folder / "team.py").write_text(LABELLER)
    (folder / "reply.json").write_text(json.dumps(reply or {"topic": "late"}))
    return planact("run", goal, "-r", "team.py", "--each", source, *flags, code=code)


def test_a_files_own_cells_reach_the_model_and_the_saved_file_as_they_were_written(folder):
    lines = ["Q1. Comment;price;day;share;topic", "late;1.234,50 €;31.01.2026;-,25;", "lost;n/a;01.02.2026;1,50;"]
    (folder / "in.csv").write_text("Tickets, March\n\n" + "\n".join(lines), encoding="utf-8")
    flags = "--column", "Topic:late|lost", "--run-id", "r", "-o", "out.csv"
    said = labelled(folder, "in.csv", *flags, reply={"Topic": "late"}, goal="Label ${item.Q1. Comment}")
    assert "left out as a title: 'Tickets, March'" in said.stderr
    assert "1.234,50 €" in (folder / "asked.txt").read_text()
    rows = list(csv.reader((folder / "out.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert rows == [[*lines[0].split(";"), "error"], *([*line.split(";")[:4], "late", ""] for line in lines[1:])]
    planact("resume", "r", "-o", "out.xlsx")
    first = list(openpyxl.load_workbook(folder / "out.xlsx").active.values)[1]
    assert first == ("late", 1234.5, dt.datetime(2026, 1, 31), -0.25, "late", None)


def test_a_column_that_is_filled_in_part_keeps_the_users_cells(folder):
    (folder / "in.csv").write_text("id,topic\n1,lost\n2,\n")
    labelled(folder, "in.csv", "--column", "topic", "-o", "out.csv")
    assert saved(folder / "out.csv") == [
        ["id", "topic", "topic_3", "error"],
        ["1", "lost", "late", ""],
        ["2", "late", "late", ""],
    ]


def test_a_workbooks_cells_keep_their_types_and_a_sheet_can_be_chosen(folder):
    book, row = openpyxl.Workbook(), ("123", dt.datetime(2026, 3, 1), True, dt.timedelta(minutes=5), 2.5)
    book.active.append(["id", "text"])
    book.active.append([1, "late"])
    for cells in (list("abcde"), row):
        (book["March"] if "March" in book else book.create_sheet("March")).append(cells)
    book.save(folder / "in.xlsx")
    assert "and not 'March'" in labelled(folder, "in.xlsx", "--column", "topic").stderr
    labelled(folder, "in.xlsx", "--sheet", "March", "--column", "topic", "-o", "out.xlsx")
    assert list(openpyxl.load_workbook(folder / "out.xlsx").active.values)[1] == (*row, "late", None)


def test_a_label_that_is_not_in_the_list_is_no_result(folder):
    assert "is not one of" in labelled(folder, "rows.csv", "--column", "topic:a|b", code=1).stdout


def test_a_folder_gives_a_row_for_each_file_and_its_lists_a_sheet(folder):
    (folder / "invoices").mkdir()
    (folder / "invoices" / "a.txt").write_text("Due 2026-01-31: a mug for 9.5")
    columns = [word for each in ("due:date", "lines[].sku", "lines[].price:number") for word in ("--column", each)]
    reply = {"due": "2026-01-31", "lines": [{"sku": "mug", "price": 9.5}]}
    labelled(folder, "invoices", *columns, "-o", "out.xlsx", reply=reply)
    book = openpyxl.load_workbook(folder / "out.xlsx")
    assert list(book.active.values)[1] == ("a.txt", "a.txt", dt.datetime(2026, 1, 31), "1 on the sheet lines", None)
    assert list(book["lines"].values)[1] == (2, "a.txt", "mug", 9.5)


def test_no_command_writes_over_what_a_run_reads_or_over_a_database(folder):
    (folder / "more.csv").write_text("n\n1\n")
    (folder / "own.py").write_text("from planact.roles import analyst\nrole = analyst('more.csv')\n")
    (folder / "plan.json").write_text(json.dumps({"tasks": [{"id": "q", "sql": "SELECT 1"}]}))
    (folder / "link.csv").symlink_to("rows.csv")
    run = "run", "Go.", "-r", "own.py", "--each", "rows.csv", "--plan", "plan.json", "--no-reflect", "--db", "db.csv"
    planact(*run, "--run-id", "r")
    before = {path: path.read_bytes() for path in folder.iterdir() if path.is_file() and "db" not in path.name}
    later = [(name, "r", "--db", "db.csv", "-o") for name in ("resume", "report", "trace")]
    for command in [(*run, "-o"), (*run, "--trace"), *later, ("fork", "r", "q", "--db", "db.csv", "--trace")]:
        for target in ("link.csv", "more.csv", "db.csv"):
            assert re.search("would overwrite|is the database", planact(*command, target, code=2).stderr)
    assert "would overwrite" in planact(*later[1], "plan.json", code=2).stderr
    assert before == {path: path.read_bytes() for path in before}
