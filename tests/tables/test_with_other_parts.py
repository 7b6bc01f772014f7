"""Types on their way to a tool's arguments, to the writer, and into a scenario."""

import runpy

import openpyxl

from planact import File, Orchestrator, Plan, Table, Task, tool
from planact.roles import writer
from planact.testing import FunctionModel
from support.command import planact

APP = """
from datetime import timedelta
from decimal import Decimal

import pandas
from planact import Orchestrator, Plan, Task, tool

@tool(effect="read")
def look():
    'Look.'
    return {"owes": Decimal("5"), "took": timedelta(days=2)}

team = Orchestrator(tools=[look], db="runs.db")
if __name__ == "__main__":
    sql = "SELECT typeof(zip), owes, sum(took) FROM t"
    tasks = [Task(id="t", tool="look", for_each="inputs.rows"), Task(id="q", sql=sql)]
    team.run_sync("Go.", plan=Plan(tasks=tasks), inputs={"rows": pandas.DataFrame({"zip": ["10115"]})}, reflect=False)
"""


def test_a_captured_run_replays_with_its_types(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "typed_app.py").write_text(APP)
    runpy.run_path("typed_app.py", run_name="__main__")
    assert (
        "It replays, and passes."
        in planact("capture", "last", "s.yaml", "-r", "typed_app.py", "--db", "runs.db").stderr
    )


async def test_a_tool_that_wants_an_id_as_text_gets_it_from_a_column_of_numbers():
    @tool(effect="read")
    def look(id: str, count: int) -> list:
        """Look. Args: id: Which. count: How many."""
        return [id, count]

    task = Task(id="t", tool="look", for_each="inputs.rows", arguments={"id": "${item.id}", "count": "${item.id}"})
    result = await Orchestrator(tools=[look]).run(
        "Go.", plan=Plan(tasks=[task]), inputs={"rows": Table([{"id": "7"}])}, reflect=False
    )
    assert result.output == [["7", 7]]


async def test_the_writer_saves_a_fan_out_with_its_items_columns_and_their_types(tmp_path):
    tasks = [
        Task(
            id="label", for_each="inputs.t", instruction="Label.", output={"properties": {"code": {"type": "string"}}}
        ),
        Task(id="save", tool="write_table", arguments={"path": "t.xlsx", "artifact": "label"}, after=["label"]),
    ]
    orchestrator = Orchestrator(FunctionModel(lambda request: {"code": "12"}), [writer(tmp_path)])
    await orchestrator.run("Go.", plan=Plan(tasks=tasks), files=[File(b"id,n\n01,2.50\n", "t.csv")], reflect=False)
    assert list(openpyxl.load_workbook(tmp_path / "t.xlsx").active.values) == [
        ("id", "n", "code", "error"),
        ("01", 2.5, "12", None),
    ]
