"""`planact save`: a coordinator's run becomes a job, which runs on new data and replays as a test."""

import csv
import json
import re
from functools import partial
from pathlib import Path

import openpyxl
import pytest
from ruamel.yaml import YAML

from support.batch_api import BatchServer
from support.endpoint import Endpoint, completion

GOAL = "Count the tickets by topic."
MONDAY = "id,region,text,note\n11,West,parcel late,a\n12,East,wrong bill,b\n13,West,late again,c\n"
TUESDAY = MONDAY + "14,East,bill twice,d\n"
TOPIC = {"type": "object", "properties": {"topic": {"type": "string"}}, "required": ["topic"]}
LABEL = {"id": "label", "for_each": "inputs.tickets", "instruction": "Name the topic of ${item.text}.", "output": TOPIC}
DESKS = [["topic", "desk"], ["delivery", "Ann"], ["billing", "Bo"]]
COUNTS = {"id": "counts", "sql": "SELECT topic, count(*) AS tickets FROM label GROUP BY 1 ORDER BY 1"}


def planning(*tasks, **rest):
    return completion(calls=[("plan", {"tasks": list(tasks), **rest})])


class Model:
    """The coordinator follows a script, and a map step reads its item."""

    def __init__(self, *rounds, others=None):
        self.rounds, self.others, self.plans, self.items = list(rounds), others, 0, []

    def __call__(self, request):
        if "plan" in request.tools:
            self.plans += 1
            return self.rounds.pop(0)
        if self.others and (reply := self.others(request)):
            return reply
        self.items.append(text := request.messages[-1]["content"])
        return (
            "FAILED: unreadable"
            if "???" in text
            else json.dumps({"topic": "delivery" if "late" in text else "billing"})
        )


@pytest.fixture
def serve(monkeypatch, request):
    def serve(model, kind=Endpoint):
        endpoint = kind(model).__enter__()
        request.addfinalizer(lambda: endpoint.__exit__(None))
        monkeypatch.setenv("PLANACT_MODEL", "mock")
        monkeypatch.setenv("PLANACT_BASE_URL", endpoint.url)
        return endpoint

    return serve


@pytest.fixture
def ok(planact):
    def ok(*arguments, code=0):
        outcome = planact(*arguments)
        assert outcome.exit_code == code, outcome.output
        return outcome

    return ok


@pytest.fixture
def saved(ok, write, serve):
    """A job from a run with a query that failed, a look at the data, and then the real work."""
    write("tickets.csv", MONDAY)
    probes = [
        {"id": "bad", "sql": "SELECT abs(-9223372036854775808)"},
        {"id": "look", "sql": "SELECT count(*) FROM inputs.tickets"},
    ]
    serve(model := Model(planning(*probes), planning(LABEL, COUNTS, answer="${counts}")))
    ok("run", GOAL, "--file", "tickets.csv", "-o", "counts.csv")
    model.said = ok("save", "last", "job.yaml").stderr
    model.items.clear()
    return model


def job(path="job.yaml"):
    return YAML(typ="safe").load(Path(path))


def rows(path):
    return list(csv.reader(Path(path).read_text().splitlines()))


def test_the_job_has_only_the_tasks_that_led_to_the_answer_and_its_file_as_a_parameter(saved):
    written = job()
    assert [task["id"] for task in written["plan"]["tasks"]] == ["label", "counts"]
    assert (written["inputs"], written["out"]) == ({"tickets": {"$table": "tickets.csv"}}, "counts.csv")
    assert written["columns"] == {"tickets": ["text"]}
    assert "'bad', 'look'" in saved.said and "It replays, and passes." in saved.said


@pytest.mark.parametrize("flags", [(), ("--file", "new.csv"), ("--input", "tickets=new.csv"), ("--each", "new.csv")])
def test_the_next_days_run_plans_nothing_pays_for_the_new_row_and_saves_its_table(saved, ok, write, flags):
    write("new.csv" if flags else "tickets.csv", TUESDAY)
    said = ok("run", "job.yaml", *flags).stderr
    assert (saved.plans, len(saved.items), "bill twice" in saved.items[0]) == (2, 1, True)
    assert "1 model call" in said and "3 answers reused" in said
    assert rows("counts.csv") == [["topic", "tickets"], ["billing", "2"], ["delivery", "2"]]
    ok("test", "job.yaml")
    assert len(saved.items) == 1


@pytest.mark.parametrize("empty", ["id,region,text,note\n", "", "\ufeff\r\n"])
def test_a_day_with_no_rows_gives_an_empty_table(saved, ok, empty):
    Path("tickets.csv").write_text(empty)
    assert "has no rows" in ok("run", "job.yaml").stderr
    assert (rows("counts.csv"), saved.items) == ([["topic", "tickets"]], [])


def test_a_column_that_is_gone_fails_the_test_and_stops_the_job_before_it_spends(saved, ok, write):
    write("tickets.csv", "id,text\n9,late\n")
    ok("test", "job.yaml")
    write("tickets.csv", MONDAY.replace("text", "texts"))
    assert "gone from 'tickets'" in ok("test", "job.yaml", code=1).output
    assert re.search(r"job.yaml:\d+: .*'text'.*texts", ok("run", "job.yaml", code=2).stderr)
    assert saved.items == []
    Path("tickets.csv").unlink()
    ok("test", "job.yaml")


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [("Name the topic", "Name the mood", "the prompt changed"), ("count(*)", "count(*) + 1", "expect.output")],
)
def test_an_edit_of_the_plan_fails_the_test(saved, ok, old, new, why):
    Path("job.yaml").write_text(Path("job.yaml").read_text().replace(old, new))
    assert why in ok("test", "job.yaml", code=1).output


def test_with_no_model_the_job_stops_and_never_passes_its_tests_answers_off_as_new(saved, ok, monkeypatch):
    monkeypatch.delenv("PLANACT_MODEL")
    assert "model" in ok("run", "job.yaml", code=2).stderr


def test_a_job_can_be_recorded_again_and_is_never_overwritten(saved, ok):
    ok("test", "job.yaml", "--record")
    assert len(saved.items) == 3
    ok("test", "job.yaml")
    assert "exists" in ok("save", "last", "job.yaml", code=2).stderr
    assert "which the run reads" in ok("run", "job.yaml", "-o", "tickets.csv", code=2).stderr
    assert "unknown input 'ticket'" in ok("run", "job.yaml", "--input", "ticket=x.csv", code=2).stderr.lower()


def test_plan_takes_a_job_a_captured_run_and_a_plan_alone_as_yaml_or_json(saved, ok, write):
    ok("capture", "last", "captured.yaml")
    write("alone.yaml", Path("job.yaml").read_text().split("plan:\n")[1].split("reflect:")[0])
    write("alone.json", json.dumps(job()["plan"]))
    write("job.json", json.dumps(job()))
    for file in ("job.yaml", "job.json", "captured.yaml", "alone.yaml", "alone.json"):
        answer = json.loads(ok("run", GOAL, "--plan", file, "--file", "tickets.csv").stdout)
        assert answer == [{"topic": "billing", "tickets": 1}, {"topic": "delivery", "tickets": 2}], file
    assert (saved.plans, saved.items) == (2, [])
    Path("captured.yaml").write_text(Path("captured.yaml").read_text().replace("GROUP BY 1", "GROUP BY topic"))
    assert "expect.plan.equals" in ok("test", "captured.yaml", code=1).output


def test_a_row_by_row_run_keeps_its_cells_its_sheet_and_its_failed_row(ok, serve):
    book = openpyxl.Workbook()
    book.active.append(["a cover"])
    sheet = book.create_sheet("May")
    for row in (["code", "text"], ["007", "late"], ["008", "???"]):
        sheet.append(row)
    book.save("tickets.xlsx")
    serve(model := Model())
    ok("run", "Name the topic.", "--each", "tickets.xlsx", "--sheet", "May", "--column", "topic", code=1)
    ok("capture", "last", "captured.yaml")
    ok("save", "last", "jobs/job.yaml", "-o", "out.csv")
    assert job("jobs/job.yaml")["inputs"]["rows"] == {"$table": "../tickets.xlsx", "sheet": "May", "as_written": True}
    sheet["B3"] = "a bill"
    book.save("tickets.xlsx")
    model.items.clear()
    ok("run", "jobs/job.yaml")
    assert rows("out.csv")[1:] == [["007", "late", "delivery", ""], ["008", "a bill", "billing", ""]]
    assert len(model.items) == 1


def test_a_folder_pays_only_for_its_new_files_and_may_be_empty(ok, write, serve):
    write("mail/a.txt", "It is late.")
    serve(model := Model())
    ok("run", "Name the topic.", "--each", "mail", "--column", "topic", "-o", "out.csv")
    ok("save", "last", "job.yaml")
    write("mail/b.txt", "A wrong bill.")
    ok("run", "job.yaml")
    assert ([row[0] for row in rows("out.csv")], len(model.items)) == (["name", "a.txt", "b.txt"], 2)
    for file in Path("mail").iterdir():
        file.unlink()
    ok("run", "job.yaml")
    assert rows("out.csv") == [["name", "file", "topic", "error"]]
    ok("test", "job.yaml")


def test_a_table_is_saved_with_no_writers_model_call(ok, write, serve):
    def writer(request):
        calls = [("write_table", {"path": "counts.csv", "artifact": "output:counts"})]
        return "write_table" in request.tools and ("Saved counts.csv." if request.results else completion(calls=calls))

    write("tickets.csv", MONDAY)
    saving = {"id": "save", "role": "writer", "instruction": "Save the counts.", "after": ["counts"]}
    endpoint = serve(Model(planning(LABEL, COUNTS, saving, answer="${save}"), others=writer))
    ok("run", GOAL, "--file", "tickets.csv", "--write", "out")
    ok("save", "last", "job.yaml")
    write("tickets.csv", TUESDAY)
    before = len(endpoint.requests)
    ok("run", "job.yaml")
    assert (len(endpoint.requests) - before, rows("out/counts.csv")[1]) == (1, ["billing", "2"])


def test_an_answer_in_words_about_one_table_becomes_that_table(ok, write, serve):
    write("tickets.csv", MONDAY)
    look = {"id": "look", "sql": "SELECT * FROM label LIMIT 2"}
    serve(Model(planning(LABEL, look), planning(COUNTS), "There are 2 about delivery, and 1 about billing."))
    ok("run", GOAL, "--file", "tickets.csv")
    assert "answers with the table of 'counts'" in ok("save", "last", "job.yaml").stderr
    assert ([task["id"] for task in job()["plan"]["tasks"]], job()["plan"]["answer"]) == (
        ["label", "counts"],
        "${counts}",
    )


def test_a_value_that_was_read_and_typed_is_named_and_an_inputs_value_becomes_a_reference(ok, write, serve):
    write("tickets.csv", MONDAY)
    newest = {"id": "newest", "sql": "SELECT text FROM inputs.tickets ORDER BY id DESC LIMIT 1"}
    alike = {
        "id": "alike",
        "sql": "SELECT id FROM inputs.tickets WHERE text = 'late again' AND region = 'West' LIMIT 3",
    }
    serve(Model(planning(newest), planning(alike, answer="${alike}")))
    ok("run", "Find those like the newest.", "--file", "tickets.csv", "--input", "region=West")
    said = ok("save", "last", "job.yaml").stderr
    assert "Task 'alike' has 'late again', which the coordinator read in the result of 'newest'" in said
    assert "${newest.0.text}" in said and said.count("typed in") == 1
    assert "# Task 'alike' has 'late again'" in Path("job.yaml").read_text()
    assert json.loads(ok("run", "job.yaml").stdout) == [{"id": 13}]
    assert json.loads(ok("run", "job.yaml", "--input", "region=East").stdout) == []


@pytest.mark.parametrize("in_the_file", [False, True])
def test_a_job_can_go_through_the_batch_queue(ok, write, serve, in_the_file):
    write("tickets.csv", MONDAY)
    endpoint = serve(Model(), partial(BatchServer, "chat"))
    ok("run", "Name the topic.", "--each", "tickets.csv", "--column", "topic", "-o", "out.csv")
    ok("save", "last", "job.yaml")
    write("job.yaml", Path("job.yaml").read_text(), "batch_api: true\n" * in_the_file)
    write("tickets.csv", TUESDAY + "15,East,so late,e\n16,West,no bill,f\n")
    said = ok("run", "job.yaml", *["--batch-api"] * (not in_the_file), code=3).stderr
    endpoint.finish()
    ok(*re.search(r"planact (resume .*)", said)[1].split())
    assert (len(endpoint.batched), [row[4] for row in rows("out.csv")[4:]]) == (2, ["billing", "delivery", "billing"])
    ok("test", "job.yaml")


def test_two_sheets_of_an_attached_workbook_are_both_read_from_the_next_one(ok, serve):
    def workbook(name, *texts):
        book = openpyxl.Workbook()
        book.active.title = "Tickets"
        for sheet, lines in ((book.active, [["id", "text"], *enumerate(texts)]), (book.create_sheet("Desks"), DESKS)):
            for line in lines:
                sheet.append(line)
        book.save(name)

    workbook("monday.xlsx", "late", "a bill")
    join = {"id": "desks", "sql": "SELECT id, desk FROM label JOIN inputs.monday_Desks USING (topic) ORDER BY id"}
    serve(model := Model(planning(LABEL | {"for_each": "inputs.monday_Tickets"}, join, answer="${desks}")))
    ok("run", GOAL, "--file", "monday.xlsx")
    ok("save", "last", "job.yaml")
    Path("monday.xlsx").unlink()
    workbook("tuesday.xlsx", "late", "a bill", "so late")
    answer = json.loads(ok("run", "job.yaml", "--file", "tuesday.xlsx").stdout)
    assert ([row["desk"] for row in answer], len(model.items)) == (["Ann", "Bo", "Ann"], 3)


def test_the_analysts_queries_are_kept_as_far_as_the_answer_rests_on_them(ok, write, serve):
    def query(sql):
        return completion(calls=[("sql_query", {"sql": sql})])

    write("sales.csv", "region,amount\nWest,120\nEast,35\nWest,210\n")
    rounds = [
        completion(calls=[("describe_table", {"table": "sales"})]),
        query("SELECT min(amount) FROM sales WHERE amount > 5000"),
        query("SELECT sum(amount) FROM sales WHERE region = 'West'"),
        query("SELECT sum(amount) FROM sales WHERE region = 'East'"),
        "The West sold 295 more than the East.",
    ]
    review = json.dumps({"verdict": "accept", "answer": "The West sold 295 more."})
    endpoint = serve(Model(*rounds, others=lambda request: review))
    ok("run", "How much more did the West sell than the East?", "--data", "sales.csv")
    assert "one model call to write its answer" in ok("save", "last", "job.yaml").stderr
    assert [task["id"] for task in job()["plan"]["tasks"]] == ["sql_query_2", "sql_query_3"]
    before = len(endpoint.requests)
    assert ok("run", "job.yaml").stdout == "The West sold 295 more.\n"
    assert len(endpoint.requests) == before + 1


def test_rows_that_went_to_a_team_of_several_roles_go_to_it_again(ok, write, serve):
    write("tickets.csv", MONDAY)
    write("crew.py", "from planact import Role\nroles = [Role('a', 'Reads.'), Role('b', 'Writes.')]\n")
    serve(lambda request: "Noted.")
    ok("run", "Note it.", "--each", "tickets.csv", "--roles", "crew.py")
    ok("save", "last", "jobs/job.yaml")
    write("tickets.csv", TUESDAY)
    assert [row["result"] for row in json.loads(ok("run", "jobs/job.yaml").stdout)] == ["Noted."] * 4


@pytest.mark.parametrize("name", ["demo", "stocks", "repair", "approval", "region-managers", "sales-chart"])
def test_the_run_of_a_scenario_can_be_saved_elsewhere(ok, project, name):
    ok("run", project / f"scenarios/{name}.yaml", code=1 if name == "approval" else 0)
    assert "It replays, and passes." in ok("save", "last", "jobs/job.yaml").stderr
    assert "replies" not in job("jobs/job.yaml") and "decisions" not in job("jobs/job.yaml")
