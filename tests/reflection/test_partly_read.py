"""What was shown only in part and never read on is a doubt, and so is a document that may have been misread."""

import json

import pytest

from planact import File, Orchestrator, Plan, Role, Table, Task, ToolContext, tool
from planact.testing import FunctionModel, ScriptedModel, call
from support.endpoint import Endpoint

LONG = "".join(f"Clause {number} is about kettles.\n" for number in range(9_000))
ROWS = [{"review": f"Review {number} is about kettles."} for number in range(3_000)]
WESTERN = "Le café de la gare a été fermé à cause des dégâts. Sa réouverture est prévue après l'été.".encode("cp1252")
CONTRACT = File(LONG.encode(), name="contract.txt")


@tool(effect="read")
def reviews(about: str = "") -> list[dict]:
    """List reviews. Args: about: A word."""
    return ROWS[:2] if about else ROWS


@tool(effect="read")
def lines_in(text: File) -> str:
    """Count lines. Args: text: The file."""
    return "many"


def doubted(result):
    assert result.status == "succeeded", result.reason
    return [(doubt.task, doubt.value) for doubt in result.doubts]


def coordinator(*replies, **others):
    return Orchestrator(ScriptedModel({"coordinator": [*replies, "Kettles."], **others}), tools=[reviews, lines_in])


def specialist(*replies):
    reader = Role(name="reader", description="Reads.", tools=[reviews])
    return Orchestrator(ScriptedModel({"read": [*replies, "Kettles."]}), roles=[reader])


def reading(instruction, *others):
    return Plan(tasks=[*others, Task(id="read", role="reader", instruction=instruction)], answer="${read}")


@pytest.mark.parametrize(
    ("replies", "expected"),
    [
        ([], [(None, "contract.txt")]),
        ([call("read_artifact", name="contract.txt", offset=50_000)], [(None, "contract.txt")]),
        ([call("read_artifact", name="contract.txt", offset=len(LONG) - 500)], []),
        ([call("search_artifacts", text="Clause 8999")], []),
        ([call("lines_in", text="contract.txt")], []),
    ],
)
async def test_a_long_attachment(replies, expected):
    assert doubted(await coordinator(*replies).run("Sum it up.", files=[CONTRACT])) == expected


@pytest.mark.parametrize("team", [coordinator, specialist])
async def test_a_tools_long_result(team):
    plan, task = (reading("Sum them up."), "read") if team is specialist else (None, None)
    result = await team(call("reviews")).run("Sum them up.", plan=plan)
    assert doubted(result) == [(task, "the result of reviews")]
    assert result.doubts[0].why.endswith("was shown only part of this, and never read the rest.")
    assert doubted(await team(call("reviews"), call("reviews", about="lid")).run("Sum them up.", plan=plan)) == []


async def test_a_large_table_is_no_doubt_once_a_task_has_taken_it():
    inputs = {"rows": Table(ROWS)}
    assert doubted(await coordinator().run("Name the theme.", inputs=inputs)) == [(None, "inputs.rows")]
    count = {"id": "count", "sql": "SELECT count(*) AS n FROM inputs.rows"}
    assert doubted(await coordinator(call("plan", tasks=[count])).run("Name the theme.", inputs=inputs)) == []
    every = {"id": "every", "sql": "SELECT * FROM inputs.rows"}
    result = await coordinator(call("plan", tasks=[every])).run("Name the theme.", inputs=inputs)
    assert doubted(result) == [(None, "the result of every")]


async def test_its_size_is_known_from_a_preview_and_a_tool_may_take_it_from_its_context():
    @tool(effect="read")
    def theme(context: ToolContext) -> str:
        """Find the theme."""
        return context.inputs["rows"][-1]["review"]

    for replies, inputs in (([], {"rows": ROWS}), ([call("reviews")], {})):
        assert doubted(await coordinator(*replies, "3,000.").run("How many reviews?", inputs=inputs)) == []
    team = Orchestrator(ScriptedModel({"coordinator": [call("theme"), "Kettles."]}), tools=[theme])
    assert doubted(await team.run("Name the theme.", inputs={"rows": ROWS})) == []


@pytest.mark.parametrize(("fee", "expected"), [("4,321.77", []), ("4,123.77", [("fee", "4,123.77")])])
async def test_a_long_file_that_a_step_read_in_parts_backs_its_figures(fee, expected):
    contract = File(b"Nothing is said here.\n" * 30_000 + b"The fee is 4,321.77 EUR.", name="contract.txt")
    planning = call("plan", tasks=[{"id": "fee", "instruction": "Find the fee in contract.txt."}], answer="${fee}")
    assert doubted(await coordinator(planning, fee=fee).run("What is the fee?", files=[contract])) == expected


async def test_a_specialist_answers_for_a_table_only_if_it_was_told_to_read_it():
    count, inputs = Task(id="count", sql="SELECT count(*) AS n FROM inputs.rows"), {"rows": ROWS * 3}
    assert doubted(await specialist().run("Go.", plan=reading("Explain ${count}.", count), inputs=inputs)) == []
    result = await specialist().run("Go.", plan=reading("Name the themes of ${inputs.rows}.", count), inputs=inputs)
    assert doubted(result) == [("read", "inputs.rows")]


async def test_a_guessed_encoding_reaches_the_result_whoever_read_the_file():
    note = File(WESTERN, name="note.txt")
    step = Plan(tasks=[Task(id="gist", instruction="Sum up note.txt.")], answer="${gist}")
    many = [note, *(File(b"Fine.", name=f"{number}.txt") for number in range(10))]
    for result in (
        await coordinator().run("Sum it up.", files=[note]),
        await coordinator(call("read_artifact", name="note.txt")).run("Sum it up.", files=many),
        await coordinator(gist="Shut.").run("Go.", files=[note], plan=step),
    ):
        assert doubted(result) == [(None, "note.txt")] and "encoding was guessed" in result.doubts[0].why


async def test_and_so_it_does_for_a_folders_file_whose_answer_is_reused(tmp_path, db):
    (folder := tmp_path / "notes").mkdir()
    (folder / "old.txt").write_bytes(WESTERN)
    (folder / "new.txt").write_text("Open again.")
    plan = Plan(tasks=[Task(id="shut", for_each="inputs.notes", instruction="Shut?", output=bool)], answer="${shut}")
    with Endpoint("true") as endpoint:
        async with Orchestrator(endpoint.model(), db=db) as team:
            first, second = [await team.run("Go.", plan=plan, inputs={"notes": Table.read(folder)}) for _ in "12"]
    assert doubted(first) == doubted(second) == [(None, "old.txt")] and second.reused == 2


async def test_a_step_that_names_a_tools_folder_is_shown_its_files(tmp_path):
    (tmp_path / "a.txt").write_text("The lid is loose.")

    @tool(effect="read")
    def listing() -> Table:
        """List the notes."""
        return Table.read(tmp_path)

    model = FunctionModel(lambda request: json.dumps("lid is loose" in request.messages[-1].content))
    tasks = [Task(id="notes", tool="listing"), Task(id="lid", instruction="Is a lid in ${notes}?", output=bool)]
    assert (await Orchestrator(model, tools=[listing]).run("Go.", plan=Plan(tasks=tasks, answer="${lid}"))).output


async def test_what_was_found_far_down_a_fan_out_backs_the_answer(monkeypatch):
    monkeypatch.setattr("planact.reflection.tracing.run_sources.MOST_ITEMS", 5)
    price = {"id": "price", "for_each": "inputs.parts", "instruction": "Price it.", "output": {"type": "string"}}
    team = ScriptedModel(
        {
            "coordinator": [call("plan", tasks=[price]), call("search_artifacts", text="lid"), "A lid is 731.45."],
            "price[9]": "A lid at 731.45",
            "price": "Not for sale. " * 500,
        }
    )
    given = {"inputs": {"parts": list("abcdefghij")}, "files": [File(b"Be brief.", name="rules.txt")]}
    result = await Orchestrator(team, tools=[reviews]).run("Price a lid.", **given)
    assert (doubted(result), result.output) == ([], "A lid is 731.45.")
