import asyncio

import jsonschema
import pytest
from pydantic import BaseModel

from planact import Limits, Orchestrator, Role, Task, ToolError, tool
from planact.testing import FunctionModel, ScriptedModel, accept, call, revise
from support.jobs import direct, plan, requests_of, run_agent, said, statuses, work, worker

FAILS = "FAILED: the table is missing"
GIVE_UP = {"action": "give_up", "diagnosis": "Nothing can work."}
send = tool(lambda text: "sent", name="send")


async def reflect(script, *tasks, roles=None, setup=None, **options):
    model = ScriptedModel({"review": accept("The answer.")} | script)
    orchestrator = Orchestrator(model, roles or [worker(send)], **setup or {})
    return await orchestrator.run("The goal.", plan=plan(*tasks), **options), model


def tasks_run(model):
    return sorted(request.key.split("/")[1] for request in requests_of(model, "task") if request.turn == 1)


@pytest.mark.parametrize("claim", [{"must_call": ["send"]}, {"writes": ["report.md"]}])
async def test_a_task_that_only_claims_to_have_acted_has_failed(claim):
    result, _ = await run_agent(["I did it."] * 3, send, task=work("job", **claim))
    assert result.status == "failed"
    assert "the record shows none" in result.reason


async def test_a_roles_validators_see_the_output_and_the_calls():
    async def backed(output, calls):
        assert calls, "send it first"

    role = worker(send, validators=[lambda output: output.endswith("."), backed])
    result, model = await run_agent(["Sent", call("send", text="x"), "Sent."], role=role)
    assert "did not pass the check <lambda>; send it first" in model.requests[1].messages[-1].content
    assert result.output == "Sent."


async def test_a_broken_validator_fails_the_task_without_a_repair():
    result, model = await reflect({"a": "Done."}, work("a"), roles=[worker(validators=[lambda output: 1 / 0])])
    assert "itself failed: ZeroDivisionError" in result.reason
    assert not requests_of(model, "repair")


async def test_the_runs_type_and_validators_come_before_the_critics_opinion():
    class Report(BaseModel):
        total: int

    script = {"a": "5", "review": [accept("five"), accept({"total": -5}), accept({"total": 5})]}
    validators = [lambda report: "the total cannot be negative" if report.total < 0 else None]
    result, model = await reflect(script, work("a"), output=Report, validators=validators)
    assert result.output == Report(total=5)
    assert "cannot be negative" in said(model.requests[-1])


async def test_an_answer_that_never_passes_is_not_a_success():
    never = {"validators": [lambda answer: "wrong"]}
    reviewed, _ = await reflect({"a": "5", "review": [accept("x")] * 3}, work("a"), **never)
    unreviewed, _ = await reflect({"a": "5"}, work("a"), reflect=False, **never)
    for result in (reviewed, unreviewed):
        assert (result.status, result.output) == ("partial", "5")
        assert "wrong" in result.reason


async def test_a_repair_starts_while_other_branches_run_and_sees_only_its_own():
    repaired = asyncio.Event()

    async def respond(request):
        if request.key.startswith("repair"):
            assert "P-result" in said(request)
            assert "table is missing" in said(request)
            assert "Q-result" not in said(request)
            return {"action": "retry", "lesson": "Use the table sales."}
        if request.task == "shaky":
            if "Use the table sales." not in said(request):
                return FAILS
            repaired.set()
        if request.task == "slow":
            await repaired.wait()
        return {"parent": "P-result", "quick": "Q-result", None: accept("Fine.")}.get(request.task, "Done.")

    tasks = work("quick"), work("slow"), work("parent"), work("shaky", "parent"), work("join", "slow", "shaky")
    result = await Orchestrator(FunctionModel(respond), [worker()]).run("Go.", plan=plan(*tasks))
    assert result.status == "succeeded"


async def test_a_repair_can_reassign_even_a_direct_call():
    broken = tool(lambda: 1 / 0, name="broken", effect="read")
    repairs = [{"action": "reassign", "role": "expret"}, {"action": "reassign", "role": "expert"}]
    roles = [worker(broken), Role("expert", "Knows more.")]
    result, model = await reflect({"repair:a": repairs, "a": "Worked out."}, direct("a", "broken"), roles=roles)
    assert "did you mean 'expert'" in said(requests_of(model, "repair")[1])
    assert (result.status, result.plan.tasks[0].role) == ("succeeded", "expert")


async def test_a_repair_can_split_a_task_into_a_subgraph():
    parts = [
        {"id": n, "role": "worker", "instruction": "Half.", "after": after} for n, after in (("x", []), ("y", ["x"]))
    ]
    script = {"root": "R", "a@1": FAILS, "repair:a": {"action": "split", "tasks": parts}, "a:x": "X", "a:y": "Y-result"}
    result, model = await reflect(script | {"a@2": "Whole.", "b": "B"}, work("root"), work("a", "root"), work("b", "a"))
    assert [(task.id, task.after) for task in result.plan.tasks] == [
        ("root", []),
        ("a:x", ["root"]),
        ("a:y", ["root", "a:x"]),
        ("a", ["root", "a:x", "a:y"]),
        ("b", ["a"]),
    ]
    assert "Y-result" in said(requests_of(model, "task/a@2")[0])
    assert result.status == "succeeded"


async def test_one_item_of_a_fan_out_is_repaired_alone():
    script = {"each": "Fine.", "each[1]@1": FAILS, "repair:each": {"action": "retry"}}
    result, model = await reflect(script, work("each", for_each="inputs.items"), inputs={"items": [1, 2, 3]})
    assert tasks_run(model) == ["each[0]@1", "each[1]@1", "each[1]@2", "each[2]@1"]
    assert result.tasks["each"].output == ["Fine."] * 3


@pytest.mark.parametrize(("repair", "attempts"), [(GIVE_UP, 1), ({"action": "retry"}, 3), (["nonsense"] * 3, 1)])
async def test_a_critic_cannot_call_a_failure_a_success(repair, attempts):
    result, model = await reflect({"a": FAILS, "repair:a": repair, "c": "C"}, work("a"), work("b", "a"), work("c"))
    assert statuses(result) == {"a": "failed", "b": "skipped", "c": "succeeded"}
    assert (result.status, result.output) == ("partial", "The answer.")
    assert "the table is missing" in result.reason
    assert len(requests_of(model, "task/a@")) == attempts


async def test_a_revision_reruns_only_what_changed():
    patch = revise("b is wrong.", work("b", "a", instruction="Do b properly."), work("extra", "c"), evidence=["b"])
    script = dict.fromkeys(["a", "b", "c", "join", "extra"], "Done.") | {"review@1": patch}
    result, model = await reflect(script, work("a"), work("b", "a"), work("c"), work("join", "b", "c"))
    assert tasks_run(model) == ["a@1", "b@1", "b@2", "c@1", "extra@1", "join@1", "join@2"]
    assert (result.status, result.revisions) == ("succeeded", 1)


async def test_the_rules_for_a_patch_are_sent_only_after_the_verdict_to_revise():
    verdict = {"assessment": "Too thin.", "verdict": "revise", "answer": "A draft."}
    patch = {"evidence": ["a"], "tasks": [{"id": "b", "role": "worker", "instruction": "Add."}], "remove": []}
    result, model = await reflect({"a": "A", "b": "B", "review@1": [verdict, patch]}, work("a"))
    first, second = requests_of(model, "review/1")
    assert ["A task has an id" in said(request) for request in (first, second)] == [False, True]
    assert (list(first.schema["properties"]), list(second.schema["properties"])) == (list(verdict), list(patch))
    assert (result.status, list(result.tasks)) == ("succeeded", ["a", "b"])


async def test_a_revision_can_work_around_a_failed_task():
    patch = revise("a cannot work.", work("other"), work("b", "other"), evidence=["a"], remove=["a"])
    script = {"a": FAILS, "repair:a": GIVE_UP, "other": "O", "b": "B", "review@1": patch}
    result, _ = await reflect(script, work("a"), work("b", "a"))
    assert (result.status, statuses(result)) == ("succeeded", {"b": "succeeded", "other": "succeeded"})


@pytest.mark.parametrize("owing", [work("b", "a", must_call=["send"]), direct("b", "send", "a", text="Hi.")])
async def test_a_revision_cannot_drop_a_call_that_the_users_plan_still_owes(owing):
    drop = revise("a cannot work.", work("other"), evidence=["a"], remove=["a", "b"])
    claim = revise("a cannot work.", work("b"), evidence=["a"], remove=["a"])
    script = {"a": FAILS, "repair:a": GIVE_UP, "b": ["Sent."] * 3, "repair:b": GIVE_UP, "review@1": [drop, claim]}
    result, model = await reflect(script, work("a"), owing)
    assert "'b' has yet to do what the user asked" in said(requests_of(model, "review/1")[-1])
    assert result.status == "failed"
    assert "requires a successful call of send" in result.reason


async def test_a_patch_needs_evidence_and_is_validated_like_a_plan():
    attempts = [revise("Hm.", work("c"), evidence=[]), revise("Hm.", work("a", "b"), evidence=["a"]), accept("Fine.")]
    _, model = await reflect({"a": "A", "b": "B", "review": attempts}, work("a"), work("b", "a"))
    assert "must list, in `evidence`" in said(model.requests[-1])
    assert "a -> b -> a" in said(model.requests[-1])


async def test_a_revision_equal_to_an_earlier_plan_ends_the_run_with_the_best_answer():
    there = revise("Again.", work("a", instruction="Otherwise."), evidence=["a"]) | {"answer": "A draft."}
    result, model = await reflect(
        {"a": "A", "review@1": there, "review@2": revise("Back.", work("a"), evidence=["a"])}, work("a")
    )
    assert (result.status, result.output, tasks_run(model)) == ("partial", "A draft.", ["a@1", "a@2"])
    assert "repeated an earlier plan" in result.reason


async def test_a_scripted_task_called_review_is_told_from_the_review():
    result, _ = await reflect({"task:review": "Looks good."}, work("review"))
    assert (result.tasks["review"].output, result.output) == ("Looks good.", "The answer.")


async def test_revisions_are_capped():
    script = {f"review@{n}": revise("More.", work("a", instruction=f"Try {n}."), evidence=["a"]) for n in range(1, 9)}
    result, model = await reflect(script | {"a": "A"}, work("a"), setup={"limits": Limits(revisions=1)})
    assert (result.status, result.output, result.revisions) == ("partial", "A", 1)
    assert "revise" not in model.requests[-1].schema["properties"]["verdict"]["enum"]


async def test_the_critic_can_write_a_query_and_a_map_step():
    tasks = [
        {"id": "q", "sql": "SELECT value AS word FROM inputs.words"},
        {"id": "loud", "for_each": "q", "instruction": "Shout it.", "output": '{"type": "string"}', "role": None},
    ]
    patch = {"evidence": ["q"], "tasks": tasks, "remove": []}
    script = {"review@1": [{"verdict": "revise"}, patch], "loud": "TEA", "review@2": accept("TEA")}
    model, broken = ScriptedModel(script), Task(id="q", sql="SELECT abs(-9223372036854775808)")
    result = await Orchestrator(model).run("Shout.", plan=plan(broken), inputs={"words": ["tea"]})
    assert (result.status, result.tasks["loud"].output) == ("succeeded", ["TEA"])
    offered = requests_of(model, "review/1")[1].schema
    jsonschema.validate(patch | {"tasks": [tasks[0], {"id": "m", "for_each": "q", "instruction": "Shout."}]}, offered)


async def test_the_critic_cannot_drop_a_write_of_the_coordinators_that_failed():
    def pay():
        """Pay."""
        raise ToolError("declined")

    patch = revise("It cannot work.", work("b"), evidence=["pay_1"], remove=["pay_1"])
    model = ScriptedModel({"coordinator": [call("pay"), "Paid."], "review": [patch, accept("It was declined.")]})
    result = await Orchestrator(model, [worker(tool(pay))]).run("Pay.")
    assert (result.status, "stays on record" in said(model.requests[-1])) == ("failed", True)


async def test_a_fork_gives_a_query_its_new_text():
    async with Orchestrator() as orchestrator:
        await orchestrator.run("Count.", plan=plan(Task(id="q", sql="SELECT 1 AS n")), reflect=False, run_id="r")
        assert (await orchestrator.fork("r", "q", instruction="SELECT 2 AS n")).output == [{"n": 2}]
