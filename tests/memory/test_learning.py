"""What a run leaves behind, and how people manage it."""

import json
import sqlite3
from contextlib import closing

import pytest
from typer.testing import CliRunner

from planact import ConfigError, Memory, Redact, Task
from planact.cli.app import app
from planact.testing import accept, call, revise
from support.memories import ONE_TASK, SCRIPT, prompts, recalled, team

GOAL = "Total the March invoices by customer."
REPAIRED = SCRIPT | {
    "work@1": "FAILED: no such column",
    "repair:work": {"action": "retry", "diagnosis": "A wrong column.", "lesson": "The column is called amount_eur."},
}


async def test_lessons_and_plans_are_offered_to_the_coordinator_on_similar_goals_only(db):
    await team(db, REPAIRED)[0].run(GOAL)
    orchestrator, model = team(db)
    await orchestrator.run("Total the April invoices by customer.")
    shown = prompts(model)
    assert "amount_eur" in shown["plan"]
    assert '"instruction":"Do the work."' in shown["plan"]
    assert "amount_eur" not in shown["task"] + shown["review"]
    assert await recalled(orchestrator, "Write a poem about a March hare and its long ears.") == []


async def test_a_revision_that_led_to_success_is_a_lesson_and_its_plan_is_the_one_kept(db):
    more = Task(id="more", role="clerk", instruction="Subtract the refunds.")
    script = SCRIPT | {"review@1": revise("Refunds were left out.", more, evidence=["work"]), "more": "Done."}
    orchestrator, _ = team(db, script)
    await orchestrator.run(GOAL)
    lesson, plan = await recalled(orchestrator, GOAL)
    assert lesson == {"goal": GOAL, "the plan was revised because": "Refunds were left out."}
    assert [task["id"] for task in plan["tasks"]] == ["work", "more"]


async def test_what_did_not_work_is_not_taught(db):
    orchestrator, _ = team(db, REPAIRED | {"work": "FAILED: still none"})
    assert (await orchestrator.run(GOAL, conversation="chat")).status == "failed"
    [turn] = await orchestrator.memories()
    assert (turn.kind, turn.detail["status"]) == ("turn", "failed")


async def test_learning_can_be_turned_off():
    orchestrator, _ = team(":memory:", REPAIRED, memory=Memory(shared=True, learn=False))
    async with orchestrator:
        assert (await orchestrator.run(GOAL)).status == "succeeded"
        assert await orchestrator.memories() == []


@pytest.mark.parametrize(
    "moment", ["INSERT ON memories", "INSERT ON memory_words", "INSERT ON steps WHEN new.kind = 'end'"]
)
async def test_remembering_that_is_cut_short_is_completed_once_by_a_resume(tmp_path, moment):
    def execute(sql):
        with closing(sqlite3.connect(tmp_path / "runs.db")) as connection:
            connection.execute(sql)

    orchestrator, model = team(tmp_path / "runs.db", REPAIRED)
    async with orchestrator:
        execute(f"CREATE TRIGGER fault BEFORE {moment} BEGIN SELECT raise(ABORT, 'disk full'); END")
        cut = await orchestrator.run(GOAL, conversation="chat")
        assert (cut.status, "disk full" in cut.reason) == ("interrupted", True)
        execute("DROP TRIGGER fault")
        asked = len(model.requests)
        assert (await orchestrator.resume(cut.run_id)).status == "succeeded"
        assert len(model.requests) == asked
        assert [entry.kind for entry in await orchestrator.memories()] == ["plan", "lesson", "turn"]
        assert len(await recalled(orchestrator, GOAL)) == 2


async def test_secrets_are_not_remembered(tmp_path):
    script = SCRIPT | {"work": "x " * 2_000 + "hunter2secret", "review": accept("Your PIN is 918273, hunter2secret.")}
    redact = Redact(values=["hunter2secret"], fields=["pin"])
    orchestrator, _ = team(tmp_path / "runs.db", script, redact=redact)
    await orchestrator.remember("The password is hunter2secret.")
    await orchestrator.run("Log in with hunter2secret and 918273.", inputs={"pin": "918273"}, conversation="chat")
    assert len(await orchestrator.memories()) == 3
    stored = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert b"hunter2" not in stored
    assert b"918273" not in stored


async def test_deleting_a_run_forgets_what_it_left_but_not_what_a_person_stated(db):
    memory = Memory(shared=True)
    script = SCRIPT | {"work": [call("remember_fact", fact="Invoices are in euros."), "Noted."]}
    orchestrator, _ = team(db, script, tools=[memory.tool], memory=memory)
    stated = await orchestrator.remember("Invoices are in euros.")
    result = await orchestrator.run(GOAL, conversation="chat")
    assert [entry.source for entry in await orchestrator.memories()] == [result.run_id, result.run_id, None]
    await orchestrator.delete(result.run_id)
    assert await orchestrator.memories() == [stated]
    await orchestrator.forget(stated.id)
    assert await recalled(orchestrator, GOAL, plan=ONE_TASK) == []


async def test_what_people_add_is_checked_and_kept_once(db):
    orchestrator, _ = team(db)
    async with orchestrator:
        odd = await orchestrator.remember(" 100% ?\0 \ud83d ")
        assert (odd.text, odd) == ("100% ?  ?", await orchestrator.remember("100% ?\0 \ud83d"))
        for text in (" ", "x" * 1001):
            with pytest.raises(ConfigError, match="1 to 1,000 characters"):
                await orchestrator.remember(text)
        for number in [*range(20), 0]:
            await orchestrator.remember(f"Rule {number}.", pinned=True)
        with pytest.raises(ConfigError, match="delete one first"):
            await orchestrator.remember("One more.", pinned=True)
        assert [entry.text for entry in await orchestrator.memories(kind="preference", limit=1)] == ["Rule 19."]
        with pytest.raises(ConfigError, match="did you mean 'fact'"):
            await orchestrator.memories(kind="facts")


TEAM = """
from planact import Orchestrator, Role
from planact.testing import FunctionModel

orchestrator = Orchestrator(FunctionModel(lambda request: request.messages[1].content), [Role("clerk", "Works.")])
"""


def test_the_command_adds_recalls_lists_and_deletes(tmp_path, monkeypatch):
    def planact(*arguments, code=0):
        result = CliRunner().invoke(app, [*arguments, "--caller", "kim"])
        assert result.exit_code == code, result.output
        return result.stdout

    monkeypatch.chdir(tmp_path)
    (tmp_path / "echoing.py").write_text(TEAM)
    (tmp_path / "plan.json").write_text(ONE_TASK.model_dump_json())
    run = ("run", "--roles", "echoing.py", "--plan", "plan.json", "--no-reflect")
    planact("memory", "list", code=2)
    pinned = planact("memory", "add", "Be brief.\x1b[2J", "--pinned").strip()
    assert "Be brief." not in planact(*run, "Hello.")
    assert "Be brief." in planact(*run, "Hello.", "--memory")
    planact(*run, "First question.", "--conversation", "chat")
    assert "First question." in planact(*run, "Second question.", "--conversation", "chat")
    assert planact("memory", "list").endswith("Be brief.\\x1b[2J\n")
    planact("memory", "delete", pinned)
    planact("memory", "delete", pinned, code=2)
    planact("memory", "delete", code=2)
    assert [entry["text"] for entry in json.loads(planact("memory", "list", "--json"))] == [
        "Second question.",
        "First question.",
    ]
    planact("memory", "delete", "--all")
    assert planact("memory", "list") == ""
