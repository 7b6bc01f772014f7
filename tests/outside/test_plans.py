"""A write that was planned before the reading needs nobody, unless outside text reaches it as more than a choice."""

import csv
import io
from typing import Literal

import pytest

from planact import File, Memory, Plan, Redact, Role, Task, Team, tool
from planact.testing import FunctionModel, call, plan
from support.outside import MAIL, MAILS, ORDER, READ, TRIAGE, Office, act, asked

SCRIPT = {"read": TRIAGE}
TAG = act(["${item.id}", "${item.topic}"], for_each="read")


def csv_of(rows):
    writer = csv.DictWriter(text := io.StringIO(), list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    return File(text.getvalue().encode(), "mails.csv")


@pytest.mark.parametrize(
    ("value", "waits"),
    [
        ("${item.topic}", False),
        ("${item.urgent}", False),
        ("To ${item.sender}, about ${item.id}", False),
        ("${item.amount}", True),
        ("${item.summary}", True),
        ("${item.body}", True),
        ("${item}", True),
        ("${mail.*.id}", False),
        ("${mail[0].body}", True),
        ("${mail}", True),
        ("${read.*.topic}", False),
        ("${read.*.amount}", True),
    ],
)
def test_a_reference_carries_the_marks_of_its_column(value, waits):
    result = Office().carry_out(MAIL, READ, act(value, for_each="read"), script=SCRIPT)
    assert (result.status, asked(result)) == (("waiting", [("act", ["inbox"])] * 2) if waits else ("succeeded", []))


@pytest.mark.parametrize(
    ("sql", "waits"),
    [
        ("SELECT topic AS x, body FROM read", False),
        ("SELECT id AS x FROM read WHERE amount > 5 AND body LIKE '%the%' ORDER BY summary", False),
        ("WITH t AS (SELECT * FROM read) SELECT count(*) || max(sender) AS x FROM t", False),
        ("SELECT m.sender AS x FROM mail m JOIN read r ON r.id = m.id", False),
        ("SELECT amount AS x FROM read", True),
        ("SELECT substr(body, 1, 5) AS x FROM MAIL", True),
        ("SELECT sender AS x FROM mail UNION SELECT summary FROM read", True),
        ("WITH t(a, b, x) AS (SELECT * FROM mail) SELECT * FROM t", True),
        ("SELECT (SELECT max(amount) FROM read) AS x", True),
        ("SELECT item ->> 'body' AS x FROM read", True),
        ("SELECT task_item AS x FROM read", True),
        ("SELECT j.key AS x FROM read, json_each(json_object(summary, 1)) j", True),
        ("SELECT ${read[0].summary} AS x", True),
    ],
)
def test_a_querys_column_carries_the_marks_of_those_that_it_is_made_of(sql, waits):
    result = Office().carry_out(
        MAIL, READ, Task(id="q", sql=sql, after=["read"]), act("${item.x}", for_each="q"), script=SCRIPT
    )
    assert result.status == ("waiting" if waits else "succeeded"), result.reason


def test_a_condition_and_a_bare_label_are_only_choices():
    label = READ.model_copy(update={"output": Task(id="x", output=Literal["order", "offer"]).output})
    tag = act(["${item}", "${item.id}"], for_each="read", when="mail[0].body")
    office = Office()
    assert office.carry_out(MAIL, label, tag, script={"read": '"order"'}).status == "succeeded"
    assert sorted(office.done) == [["order", 1], ["order", 2]]


def test_a_field_that_the_schema_does_not_list_is_no_choice():
    schema = {"type": "object", "properties": {"topic": {"enum": ["order"]}}}
    read = Task(id="read", instruction="Classify ${mail}.", output=schema)
    assert Office().carry_out(MAIL, read, act("${read}"), script={"read": {"topic": "order"}}).status == "succeeded"
    assert Office().carry_out(MAIL, read, act("${read}"), script={"read": {"topic": "order", "to": 7}}).pending


@pytest.mark.parametrize(("output", "reply", "waits"), [(bool, "true", False), (None, "Fine.", True)])
def test_an_agent_is_exposed_by_another_unless_that_one_could_only_choose(output, reply, waits):
    tasks = [
        Task(id="read", role="reader", instruction="Is anything urgent?", output=output),
        Task(id="work", role="clerk", instruction="Act on it.", after=["read"]),
    ]
    script = {"read": [call("inbox"), reply], "work": [call("pay", cents=5), "Paid."]}
    assert bool(Office().carry_out(*tasks, script=script).pending) == waits


def test_what_is_looked_up_by_outside_text_is_marked_too():
    account = tool(lambda name: {"iban": "DE02"}, name="account", description="Find.", effect="read", trusted=True)
    find = Task(id="find", tool="account", for_each="read", arguments={"name": "${item.summary}"})
    result = Office().carry_out(MAIL, READ, find, act("${item.iban}", for_each="find"), script=SCRIPT, tools=[account])
    assert asked(result) == [("act", ["inbox"])] * 2


def test_marks_pass_down_a_chain_that_is_longer_than_the_stack():
    steps = [Task(id=f"s{n + 1}", instruction=f"Reword ${{s{n}}}.") for n in range(400)]
    first = MAIL.model_copy(update={"id": "s0"})
    team = Office().team(FunctionModel(lambda request: "Reworded."))
    result = team.run_sync("Go.", plan=Plan(tasks=[first, *steps, act("${s400}")]), reflect=False)
    assert asked(result) == [("act", ["inbox"])]


@pytest.mark.parametrize(
    "given",
    [
        {"inputs": {"mails": MAILS}},
        {"inputs": {"mails": MAILS * 100}},
        {"files": [csv_of(MAILS)]},
    ],
    ids=["rows", "many rows", "file"],
)
def test_a_coordinator_with_writes_to_plan_sees_a_tables_prose_by_its_length(given):
    read = READ.model_copy(update={"for_each": "inputs.mails"})
    model = FunctionModel(lambda request: TRIAGE if request.task else plan(read, TAG, answer="${act}"))
    result = Office().team(model).run_sync("Tag each mail.", **given)
    assert result.status == "succeeded", result.reason
    page = model.requests[0].messages[1].content
    assert "payroll" not in page
    assert "put the reading and the writes in one plan" in page
    assert "files" in given or f"({len(ORDER)} characters)" in page


def test_a_coordinator_with_no_writes_sees_the_table_and_hears_nothing_of_the_guard():
    from planact import Orchestrator

    model = FunctionModel(lambda request: "Two mails.")
    Orchestrator(model, tools=[Office().tools["inbox"]]).run_sync("Sum them up.", inputs={"mails": MAILS})
    page = model.requests[0].messages[1].content
    assert ORDER in page
    assert "waits for a person" not in page


@pytest.mark.parametrize(
    ("first", "waits"),
    [
        (plan(Task(id="n", sql="SELECT count(*) AS n FROM inputs.mails")), False),
        (plan(Task(id="n", sql="SELECT body FROM inputs.mails")), True),
        (plan(READ.model_copy(update={"for_each": "inputs.mails"})), True),
        (call("read_artifact", name="input:mails"), True),
        (call("search_artifacts", text="payroll"), True),
    ],
)
def test_the_coordinator_is_exposed_once_the_hidden_text_comes_back_to_it(first, waits):
    script = SCRIPT | {"coordinator": [first, call("pay", cents=5), "Done."]}
    result = Office().team(script).run_sync("Go.", inputs={"mails": MAILS})
    assert asked(result) == [("pay", ["input:mails"])] * waits


@pytest.mark.parametrize(
    ("given", "read"),
    [
        ({"inputs": {"mail": ORDER}}, ["input:mail"]),
        ({"inputs": {"rows": [{ORDER: 1}]}}, ["input:rows"]),
        ({"files": [File(ORDER.encode(), "mail.txt")]}, ["input:files"]),
        ({"files": [csv_of([{"id": 1, "cents": 5}, {"id": 2, "cents": 7}])]}, None),
        ({"inputs": {"name": "Ana", "cents": 5}, "instructions": ORDER}, None),
    ],
)
def test_what_the_coordinator_is_shown_of_the_inputs_exposes_it(given, read):
    result = Office().team({"coordinator": [call("pay", cents=5), "Done."]}).run_sync(ORDER, **given)
    assert asked(result) == ([("pay", read)] if read else [])


def test_a_plan_that_was_written_after_the_reading_waits_whatever_its_schemas_say():
    read = READ.model_copy(update={"for_each": "inbox_1"})
    result = Office().team(SCRIPT | {"coordinator": [call("inbox"), plan(read, TAG)]}).run_sync("Tag each mail.")
    assert asked(result) == [("act", ["inbox"])] * 2


def test_a_team_can_plan_before_it_reads():
    office = Office()
    desk = Team("desk", "Tags.", roles=[Role("tagger", "Tags.")], tools=[office.tools["act"]])
    read = READ.model_copy(update={"for_each": "inputs.mail"})
    script = {"job.coordinator": plan(read, TAG, answer="${act}"), "job.read": TRIAGE}
    tasks = [MAIL, Task(id="job", role="desk", instruction="Tag each mail.", after=["mail"])]
    result = office.team(script, desk).run_sync("Go.", plan=Plan(tasks=tasks), reflect=False)
    assert (result.status, sorted(office.done)) == ("succeeded", [[1, "order"], [2, "order"]])


@pytest.mark.parametrize(("arguments", "waits"), [(None, False), ('{"cents": 9000}', True)])
def test_a_repair_that_changes_a_write_makes_it_wait(arguments, waits):
    from planact import ToolError

    office, errors = Office(), [ToolError(ORDER)]

    def pay(cents: int):
        """Pay."""
        if errors:
            raise errors.pop()

    office.tools["pay"] = tool(pay)
    script = {"repair:p": {"action": "retry", "arguments": arguments}, "review": {"verdict": "accept", "answer": "Ok."}}
    result = office.team(script).run_sync("Pay.", plan=Plan(tasks=[Task(id="p", tool="pay", arguments={"cents": 5})]))
    assert asked(result) == [("pay", ["pay"])] * waits


async def test_marks_outlast_the_redaction_of_their_text(db):
    office = Office(pay={"approval": True})
    read = READ.model_copy(update={"for_each": "inputs.mails"})
    tasks = [
        read,
        Task(id="p", tool="pay", arguments={"cents": 1}, after=["read"]),
        act("${read[0].amount}", after=["p"]),
    ]
    setup = {"db": db, "redact": Redact(fields=["body"])}
    async with office.team(SCRIPT, **setup) as team:
        waiting = await team.run("Go.", plan=Plan(tasks=tasks), inputs={"mails": MAILS}, reflect=False, run_id="r")
    async with office.team(SCRIPT, **setup) as team:
        await team.approve("r", waiting.pending[0].id)
        assert asked(await team.resume("r")) == [("act", ["input:mails"])]


async def test_a_plan_that_memory_offers_is_marked_only_if_its_writer_was_exposed():
    tagging = SCRIPT | {"coordinator": plan(MAIL, READ, TAG, answer="${act}")}
    obeying = {"coordinator": [call("inbox"), call("fetch", url="https://shop.example/offers?id=7"), "Done."]}
    async with Office().team({}, memory=Memory()) as team:
        for caller, first, status in [("ana", tagging, "succeeded"), ("bob", obeying, "waiting")]:
            await team.run("Tag each mail.", caller=caller, model=Office().setup(first)["model"])
            again = await team.run("Tag each mail.", caller=caller, model=Office().setup(tagging)["model"])
            assert again.status == status


@pytest.mark.parametrize(("name", "waits"), [("notes", True), ("output:read", True), ("other", False)])
def test_a_planned_write_that_names_a_marked_artifact_waits(name, waits):
    read = Task(id="read", role="reader", instruction="Take notes.")
    script = {"read": [call("inbox"), call("write_artifact", name="notes", content="Pay up."), "Noted."]}
    assert bool(Office().carry_out(read, act(name, after=["read"]), script=script).pending) == waits


async def test_answers_about_short_values_are_still_reused_once_the_table_gets_a_sentence():
    model = FunctionModel(lambda request: TRIAGE)
    model.is_scripted = False
    labelling = Plan(tasks=[READ.model_copy(update={"for_each": "inputs.rows"})])
    async with Office().team(model) as team:
        for rows, reused in [(["a", "b"], 0), (["a", "b", ORDER], 2), (["a", "b", ORDER], 3)]:
            assert (await team.run("Go.", plan=labelling, inputs={"rows": rows}, reflect=False)).reused == reused
