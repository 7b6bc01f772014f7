"""`sample=` shows a person some rows first, and `agreement=` has a stronger model audit them."""

import json
import os
import pty
import re
import subprocess
import sys
from itertools import cycle
from pathlib import Path

import anyio
import pytest

from planact import Budget, ConfigError, Orchestrator, Plan, PlanError, Task
from planact.testing import FunctionModel, ScriptedModel, keep, plan, revise
from support.command import planact
from support.endpoint import Endpoint
from support.fleet import Cluster
from support.labelling import LABEL, TOPICS, items_asked, job, labeller, notes, topic_of

NOTES = notes(200)
GOLD = [topic_of(note) for note in NOTES]


def model(wrong=lambda number, instruction: False, rewrite=None, **options):
    """It labels a note rightly, unless `wrong` says otherwise, and as the critic it gives the `rewrite`."""

    def reply(request):
        if request.role == "critic":
            return {"diagnosis": "Fees are missed.", "instruction": rewrite}
        number = int(re.search(r"note (\d+)", request.messages[-1].content)[1])
        return json.dumps(TOPICS[(number + wrong(number, request.messages[0].content)) % 3])

    return FunctionModel(reply, **options)


async def shown(team, items=NOTES, **fields):
    result = await team.run("Go.", run_id="r", **job(items, **{"sample": 5} | fields))
    [request] = result.pending
    return request, request.arguments["rows"]


async def test_a_sample_waits_with_its_forecast_and_is_not_paid_for_twice(db):
    labels = model(price=(1, 1))
    request, rows = await shown(Orchestrator(labels, db=db))
    assert (request.kind, request.task, len(labels.requests)) == ("sample", "label", 5)
    assert [row["result"] for row in rows] == [topic_of(row["item"]) for row in rows] and rows[-1]["index"] > 5
    forecast = int(re.search(r"about ([\d,]+) tokens \(\$", request.message)[1].replace(",", ""))

    await Orchestrator(db=db).approve("r", request.id)
    result = await Orchestrator(labels, db=db).resume("r")
    assert (result.status, result.output, result.usage.model_calls) == ("succeeded", GOLD, 200)
    assert forecast == pytest.approx(result.usage.total_tokens, rel=0.1)


async def test_a_corrected_row_stands_for_its_twins_and_is_an_example_for_the_rest():
    async with Orchestrator(labels := model()) as team:
        request, rows = await shown(team, notes(20) * 2, sample=3)
        rows[0]["result"] = other = TOPICS[TOPICS.index(rows[0]["result"]) - 1]
        receipt = await team.approve("r", request.id, request.arguments, by="ann")
        result = await team.resume("r")
    assert str(receipt) == "ann edited and approved a sample."
    assert result.output[rows[0]["index"] % 20 :: 20] == [other, other]
    assert f'"{rows[0]["item"]}" gives "{other}"' in labels.requests[-1].messages[0].content
    assert rows[0]["item"] in result.plan.tasks[0].instruction


async def test_after_a_new_instruction_only_the_corrected_rows_stand_and_the_sample_can_be_seen_again():
    async with Orchestrator(model(lambda _, instruction: "carefully" not in instruction)) as team:
        request, rows = await shown(team)
        first = {"index": rows[0]["index"], "result": topic_of(rows[0]["item"])}
        await team.approve("r", request.id, {"instruction": "Label it carefully.", "rows": [first], "again": True})
        [again] = (await team.resume("r")).pending
        assert [row["result"] for row in again.arguments["rows"]] == [topic_of(row["item"]) for row in rows]
        await team.approve("r", again.id)
        result = await team.resume("r")
    assert (result.output, result.usage.model_calls) == (GOLD, 200 + 4)


async def test_a_new_instruction_redoes_the_rows_of_the_old_one():
    async with Orchestrator(model(lambda _, instruction: "carefully" not in instruction)) as team:
        await team.approve("r", (await shown(team))[0].id, {"instruction": "Label it carefully."})
        assert (await team.resume("r")).output == GOLD


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        ({"rows": [{"index": -1, "result": "fees"}]}, "row -1 is not in the sample"),
        ({"rows": [{"result": "fees"}]}, "must be a list such as"),
        ({"instructions": "Go."}, "did you mean 'instruction'"),
        ({"instruction": "Use ${inputs.secret}."}, "not to ${inputs.secret}"),
        ({"instruction": ""}, "must be text"),
        (None, "does not fit"),
    ],
)
async def test_a_mistaken_edit_is_refused_while_it_can_be_mended(edit, said):
    async with Orchestrator(model()) as team:
        request, rows = await shown(team)
        with pytest.raises(ConfigError, match=re.escape(said)):
            await team.approve("r", request.id, edit or {"rows": [{"index": rows[0]["index"], "result": "cats"}]})
        assert (await team.result("r")).pending == [request]


async def test_a_denied_sample_stops_the_step_and_no_revision_goes_round_the_person():
    script = {
        "label": '"fees"',
        "review@1": revise("Try again.", Task(**LABEL | {"instruction": "Go."}), evidence=["label"]),
    }
    async with Orchestrator(labels := ScriptedModel(script)) as team:
        waiting = await team.run("Go.", **job(NOTES, sample=5) | {"reflect": True})
        await team.deny(waiting.run_id, waiting.pending[0].id, "These are wrong.")
        result = await team.resume(waiting.run_id)
    assert "A person stopped it after its sample. These are wrong." in labels.requests[5].messages[1].content
    assert (result.status, result.pending[0].kind, result.usage.model_calls) == ("waiting", "sample", 11)


async def test_a_runs_sample_goes_for_the_larger_steps_of_the_coordinators_plan():
    small = Task(**LABEL | {"id": "few", "for_each": ["note 1"]})
    script = {"coordinator": plan(Task(**LABEL), small), "label": '"fees"', "few": '"loans"', "review": keep()}
    result = await Orchestrator(ScriptedModel(script)).run("Go.", inputs={"notes": NOTES}, sample=3)
    assert [(request.task, len(request.arguments["rows"])) for request in result.pending] == [("label", 3)]


async def test_only_a_map_step_over_items_takes_a_sample():
    with pytest.raises(PlanError, match="for a map step with for_each"):
        await Orchestrator(model()).run("Go.", plan=Plan(tasks=[Task(id="a", instruction="Go.", agreement=0.9)]))


async def audited(cheap, strong, items=NOTES, **fields):
    result = await Orchestrator(strong, map_model=cheap).run("Go.", **job(items, **fields))
    return result, result.tasks["label"].agreement


async def test_a_cheap_model_that_meets_the_target_keeps_the_job():
    cheap, strong = model(lambda number, _: number % 25 == 0), model()
    result, agreement = await audited(cheap, strong, agreement=0.8)
    assert (len(cheap.requests), len(strong.requests), agreement.rows, agreement.escalated) == (200, 30, 30, False)
    assert agreement.low < 0.96 < agreement.high and not result.doubts and "stronger model agreed on" in result.reason


async def test_below_the_target_a_rewrite_that_wins_on_fresh_rows_is_kept():
    cheap = model(lambda number, instruction: number % 3 == 2 and "Charges" not in instruction)
    strong = model(rewrite="Name the note's topic. Charges are fees.")
    result, agreement = await audited(cheap, strong, agreement=0.9)
    assert (result.output, agreement.rate, agreement.escalated) == (GOLD, 1, False)
    assert len(strong.requests) == 30 + 1 + 30 + 30 and "Charges" in result.plan.tasks[0].instruction
    assert all("Charges" not in request.messages[0].content for request in strong.requests[:61])


@pytest.mark.parametrize("rewrite", ["Try harder.", None, "Use ${inputs.secret}."])
async def test_failing_that_the_stronger_model_does_the_job(rewrite):
    cheap, strong = model(lambda number, _: number % 2), model(rewrite=rewrite)
    result, agreement = await audited(cheap, strong, agreement=0.9)
    assert (result.output, result.doubts, agreement.escalated) == (GOLD, [], True) and agreement.rate < 0.9
    assert sum(request.role == "map" for request in strong.requests) == 200 and len(cheap.requests) <= 90
    assert result.plan.tasks[0].instruction == LABEL["instruction"]


async def test_with_no_stronger_model_a_missed_target_is_a_doubt():
    turns = iter(range(10_000))
    result = await Orchestrator(model(lambda *_: next(turns) % 7 < 3)).run("Go.", **job(NOTES, agreement=0.95))
    assert "The target was 95%" in result.doubts[0].why


@pytest.mark.parametrize(("items", "price", "rows"), [(600, 1, 60), (100, 1, None), (600, 50, None)])
async def test_a_large_job_on_a_cheaper_model_is_audited_unasked(items, price, rows):
    cheap, strong = model(lambda number, _: number % 2, price=(price, price)), model(price=(10, 10))
    result, agreement = await audited(cheap, strong, notes(items))
    assert (agreement and agreement.rows, len(strong.requests)) == (rows, rows or 0)
    assert result.output[1] != GOLD[1] and (rows is None or agreement.low < 0.5 < agreement.high)


async def test_an_audit_that_the_budget_cannot_pay_for_leaves_the_table_standing():
    team = Orchestrator(model(), map_model=model())
    result = await team.run("Go.", **job(notes(500)), budget=Budget(model_calls=520))
    assert (result.status, result.tasks["label"].agreement) == ("succeeded", None)


def test_a_packed_job_is_audited_in_packs_and_replays_with_its_sample(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Endpoint(labeller()) as cheap, Endpoint(labeller()) as strong:
        Path("team.py").write_text("from planact import Orchestrator\nteam = Orchestrator(map_model='local')\n")
        team = Orchestrator(strong.model("strong", price=(5, 20)), map_model=cheap.model(price=(1, 2)), db="runs.db")
        [request] = team.run_sync("Go.", run_id="r", **job(notes(700), sample=4)).pending
        edit = {"rows": [{"index": request.arguments["rows"][0]["index"], "result": "fees"}], "instruction": "Label."}
        planact("approve", "r", request.id, "--arguments", json.dumps(edit), "--db", "runs.db")
        result = anyio.run(team.resume, "r")
    assert (result.tasks["label"].agreement.rows, len(strong.requests), len(items_asked(strong.requests))) == (
        60,
        4,
        60,
    )
    assert (
        "It replays, and passes." in planact("capture", "r", "s.yaml", "--db", "runs.db", "-r", "team.py:team").stderr
    )
    assert "stronger model agreed on 100%" in planact("show", "r", "--db", "runs.db").stdout


def test_a_scenario_scripts_the_audit_the_rewrite_and_the_person(tmp_path):
    scenario = {
        "goal": "Go.",
        "plan": {"tasks": [LABEL | {"sample": 2, "agreement": 0.9}], "answer": "${label}"},
        "inputs": {"notes": notes(80)},
        "replies": {"label": '"fees"', "audit:label": '"loans"', "rewrite:label": {"instruction": None}},
        "decisions": {"kind": "sample", "choice": "approve"},
        "expect": {"reason": {"contains": "agreed on 0% of 30"}},
    }
    (tmp_path / "s.yaml").write_text(json.dumps(scenario))
    planact("test", tmp_path / "s.yaml", "--shuffle", 2)


async def test_workers_wait_for_a_sample_and_audit_it(postgres):
    cluster = Cluster(postgres)
    cheap, strong = model(lambda number, _: number % 2, name="cheap"), model(name="strong")
    try:
        async with cluster.of(lambda _: {"model": strong, "map_model": cheap}, workers=2) as client:
            request, rows = await shown(client, notes(70), sample=2, agreement=0.9)
            right = [{"index": row["index"], "result": topic_of(row["item"])} for row in rows]
            await client.approve("r", request.id, {"rows": right})
            result = await client.resume("r")
    finally:
        await cluster.stop()
    assert (result.status, result.output, result.tasks["label"].agreement.escalated) == ("succeeded", GOLD[:70], True)


async def test_tomorrow_the_plan_as_it_ended_has_the_sample_and_its_corrections_for_free(db):
    with Endpoint(labeller()) as endpoint:
        async with Orchestrator(endpoint.model(), db=db) as team:
            request, rows = await shown(team, notes(12), sample=3)
            wrong = {"index": rows[0]["index"], "result": TOPICS[TOPICS.index(rows[0]["result"]) - 1]}
            await team.approve("r", request.id, {"rows": [wrong]})
            today = await team.resume("r")
            tomorrow = await team.run("Go.", **job(notes(12), instruction=today.plan.tasks[0].instruction))
    assert (tomorrow.output, tomorrow.usage.model_calls) == (today.output, 0)


def test_on_a_terminal_a_person_corrects_a_row_and_goes_on(tmp_path):
    (tmp_path / "plan.json").write_text(job(NOTES, sample=1)["plan"].to_json())
    ours, theirs = pty.openpty()
    with Endpoint(labeller()) as endpoint:
        flags = [
            "--plan",
            "plan.json",
            "--input",
            f"notes={json.dumps(notes(1))}",
            "-m",
            "mock",
            "--base-url",
            endpoint.url,
        ]
        command = [sys.executable, "-m", "planact", "run", "Go.", *flags]
        with subprocess.Popen(command, cwd=tmp_path, stdin=theirs, stdout=subprocess.PIPE, stderr=theirs) as process:
            os.close(theirs)
            screen = b""
            dialogue = [("ater? ", "c"), ("row? ", "0"), ("change: ", "cats"), ("ater? ", "y")]
            for prompt, typed in [*dialogue, *dialogue[:2], ("change: ", "fees"), ("ater? ", "y")]:
                start = len(screen)
                while prompt.encode() not in screen[start:]:
                    screen += os.read(ours, 4096)
                os.write(ours, f"{typed}\n".encode())
            answer = process.communicate(timeout=30)[0]
    os.close(ours)
    assert json.loads(answer) == ["fees"] and b'-> "cards"' in screen and b"does not fit" in screen


def test_an_audit_with_no_stronger_model_replays(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("team.py").write_text("from planact import Orchestrator\nteam = Orchestrator('local', map_model='local')\n")
    topics = cycle(["cards", "loans", "fees", "fees", "cards", "loans", "loans"])
    with Endpoint(lambda request: json.dumps(next(topics))) as endpoint:
        team = Orchestrator(only := endpoint.model(), map_model=only, db="runs.db", concurrency=1)
        result = team.run_sync("Go.", **job(notes(35), agreement=0.9))
    assert not result.tasks["label"].agreement.escalated and "The target was 90%" in result.doubts[0].why
    planact("capture", "last", "s.yaml", "--db", "runs.db", "-r", "team.py:team")
    planact("test", "s.yaml")


async def test_the_default_audit_is_not_paid_for_again_by_a_second_run_or_a_fork():
    with Endpoint(labeller()) as cheap, Endpoint(labeller()) as strong:
        async with Orchestrator(strong.model("strong"), map_model=cheap.model(), db=":memory:") as team:
            first = await team.run("Go.", **job(notes(400) * 2))
            second, fork = await team.run("Go.", **job(notes(403) * 2)), await team.fork(first.run_id, "label[3]")
    assert first.tasks["label"].agreement.rows == 60
    assert (second.usage.model_calls, fork.usage.model_calls, fork.status) == (3, 1, "succeeded")


async def test_a_fork_of_one_item_waits_for_no_sample():
    async with Orchestrator(model()) as team:
        waiting = await team.run("Go.", **job(notes(9), sample=2))
        await team.approve(waiting.run_id, waiting.pending[0].id)
        await team.resume(waiting.run_id)
        assert (await team.fork(waiting.run_id, "label[3]")).status == "succeeded"
