"""What makes two writes the same, and when a failed one may have happened."""

import socket
import urllib.error
from collections import Counter

import pytest

from planact import ConfigError, Orchestrator, Task, ToolError, tool
from planact.testing import ScriptedModel, accept, call, revise
from support.jobs import direct, plan, run_agent, work, worker


def payer(paid, **options):
    return tool(lambda name: paid.append(name) or "paid", name="pay", **options)


def payroll(names, task="wages", **fields):
    return Task(id=task, tool="pay", arguments={"name": "${item}"}, for_each=list(names), **fields)


@pytest.mark.parametrize(
    ("first", "revisions", "expected"),
    [
        ("abcd", [payroll("acd")], "abcd"),
        ("abc", [payroll("cab")], "abc"),
        ("aab", [payroll("baaa")], "aaab"),
        ("ab", [payroll("bb")], "abb"),
        ("abc", [payroll("bcd", "rest")], "abcd"),
        ("ab", [payroll("ba"), payroll("abc", "rest")], "abc"),
    ],
    ids=["dropped", "reordered", "counted", "doubled", "renamed", "kept and then renamed"],
)
async def test_a_revised_list_is_paid_as_often_as_one_plan_holds_each_name(first, revisions, expected):
    paid, script = [], {"review": accept("Paid.")}
    for number, task in enumerate(revisions, 1):
        remove = ["wages"] if task.id != "wages" else []
        script[f"review@{number}"] = revise("The list changed.", task, evidence=["wages"], remove=remove)
    result = await Orchestrator(ScriptedModel(script), tools=[payer(paid)]).run("Pay.", plan=plan(payroll(first)))
    assert (result.status, result.revisions, Counter(paid)) == ("succeeded", len(revisions), Counter(expected))


async def test_a_parameter_that_a_deploy_adds_does_not_make_a_write_new(tmp_path):
    paid, again = [], [call("pay", name="anna"), call("close"), "Done."]

    def team(pay):
        close = tool(lambda: "closed", name="close", approval=True)
        return Orchestrator(ScriptedModel({"a": again}), [worker(pay, close)], db=tmp_path / "runs.db")

    waiting = await team(payer(paid)).run("Go.", plan=plan(work("a")), reflect=False)
    newer = team(tool(lambda name, currency="usd": paid.append(name), name="pay"))
    restarted = await newer.resume(waiting.run_id, restart=True)
    await newer.approve(waiting.run_id, restarted.pending[0].id)
    assert ((await newer.resume(waiting.run_id)).status, paid) == ("succeeded", ["anna"])


@pytest.mark.parametrize(("repeatable", "runs"), [(True, 2), (False, 1)])
async def test_a_repeatable_tool_runs_again_after_a_repair(repeatable, runs):
    made = []
    run_tests = tool(lambda: made.append(1), name="run_tests", repeatable=repeatable)
    script = {"a@1": [call("run_tests"), "FAILED: red"], "a": [call("run_tests"), "Green."]}
    model = ScriptedModel(script | {"repair:a": {"action": "retry"}, "review": accept("Green.")})
    result = await Orchestrator(model, [worker(run_tests)]).run("Go.", plan=plan(work("a")))
    assert (result.status, len(made)) == ("succeeded", runs)


async def test_a_repeatable_tool_that_was_cut_short_still_waits_for_a_person():
    def deploy():
        raise TimeoutError

    result, _ = await run_agent([call("deploy")], tool(deploy, repeatable=True))
    assert [request.kind for request in result.pending] == ["unknown_outcome"]
    with pytest.raises(ConfigError, match="only for a writing tool"):
        tool(deploy, effect="read", repeatable=True)


def after(first, error):
    error.__context__ = first
    return error


def http_error(status):
    return urllib.error.HTTPError("http://bank.test", status, "no", {}, None)


@pytest.mark.parametrize(
    ("error", "in_doubt"),
    [
        (ConnectionRefusedError(), False),
        (urllib.error.URLError(socket.gaierror()), False),
        (http_error(422), False),
        (ExceptionGroup("checks", [ToolError("no such account")]), False),
        (KeyError("id"), True),
        (after(ConnectionRefusedError(), KeyError("id")), True),
        (ConnectionResetError(), True),
        (http_error(504), True),
        (after(ConnectionRefusedError(), ConnectionResetError()), True),
        (after(ConnectionResetError(), ConnectionRefusedError()), True),
        (ExceptionGroup("both servers", [ConnectionRefusedError(), BrokenPipeError()]), True),
    ],
    ids=repr,
)
async def test_a_failed_write_is_tried_again_unasked_only_on_proof_that_it_did_nothing(error, in_doubt):
    tries = []

    async def pay():
        tries.append(1)
        if len(tries) == 1:
            raise error

    result, _ = await run_agent([call("pay"), call("pay"), "Paid."], tool(pay))
    assert (result.status, len(tries)) == (("waiting", 1) if in_doubt else ("succeeded", 2))


async def test_a_validator_sees_a_call_once_however_often_it_was_tried():
    tries, shown = [], []

    async def pay():
        tries.append(1)
        if len(tries) == 1:
            raise TimeoutError

    options = {"reflect": False, "validators": [lambda answer, calls: shown.extend(calls)]}
    async with Orchestrator(tools=[tool(pay)]) as orchestrator:
        waiting = await orchestrator.run("Go.", plan=plan(direct("a", "pay")), **options)
        await orchestrator.approve(waiting.run_id, waiting.pending[0].id)
        await orchestrator.resume(waiting.run_id, validators=options["validators"])
    assert (len(tries), [each.tool for each in shown]) == (2, ["pay"])
