import asyncio

import pytest

from planact import ConfigError, NotFoundError, Orchestrator, tool
from planact.testing import ScriptedModel, accept, call, revise
from support.jobs import direct, plan, requests_of, said, seen, work, worker


@pytest.fixture
def sent():
    return []


def slow_the_first_time(sent, **options):
    async def send(text: str):
        sent.append(text)
        await asyncio.sleep(60 if len(sent) == 1 else 0)
        return "sent"

    return tool(send, timeout=0.05, **options)


@pytest.mark.parametrize(
    ("decision", "details", "result", "effects"),
    [
        ("answer", ["receipt 7"], {"ok": True, "data": "receipt 7"}, 1),
        ("approve", [], {"ok": True, "data": "sent"}, 2),
        ("deny", ["leave it"], None, 1),
    ],
)
async def test_a_write_that_timed_out_waits_for_a_person(sent, decision, details, result, effects):
    model = ScriptedModel({"a": [call("send", text="hi"), "Done."]})
    async with Orchestrator(model, [worker(slow_the_first_time(sent))]) as orchestrator:
        await orchestrator.run("Go.", plan=plan(work("a")), reflect=False, run_id="r")
        (request,) = (await orchestrator.resume("r")).pending
        assert (request.kind, request.tool, request.arguments, sent) == (
            "unknown_outcome",
            "send",
            {"text": "hi"},
            ["hi"],
        )
        await getattr(orchestrator, decision)("r", request.id, *details)
        assert (await orchestrator.resume("r")).status == "succeeded"
    (shown,) = seen(model.requests[-1])
    assert shown == result if result else "leave it" in shown["error"]
    assert len(sent) == effects


async def test_a_model_cannot_repeat_a_write_that_was_left_unknown(sent):
    model = ScriptedModel({"a": [call("send", text="hi")] * 2})
    async with Orchestrator(model, [worker(slow_the_first_time(sent))]) as orchestrator:
        first = await orchestrator.run("Go.", plan=plan(work("a")), reflect=False, run_id="r")
        await orchestrator.deny("r", first.pending[0].id)
        assert [request.kind for request in (await orchestrator.resume("r")).pending] == ["unknown_outcome"]
    assert sent == ["hi"]


async def test_a_reconcile_function_settles_a_timeout_only_by_finding_the_effect(sent):
    receipts = {}
    send = slow_the_first_time(sent, reconcile=lambda text: receipts.get(text))
    async with Orchestrator(tools=[send]) as orchestrator:
        job = {"plan": plan(direct("a", "send", text="hi")), "reflect": False, "run_id": "r"}
        assert [(await orchestrator.run("Go.", **job)).status for _ in range(2)] == ["waiting"] * 2
        receipts["hi"] = "found"
        result = await orchestrator.resume("r")
    assert (result.output, result.pending, sent) == ("found", [], ["hi"])


async def test_repairs_and_revisions_are_shown_earlier_effects_and_do_not_repeat_them(sent):
    script = {
        "a@1": [call("send", text="hi"), "FAILED: lost my way"],
        "repair:a": {"action": "retry"},
        "a": [call("send", text="hi"), "Sent."],
        "review@1": revise("More.", work("b"), evidence=["a"]),
        "b": [[call("send", text="hi"), call("send", text="bye")], "Sent."],
        "review": accept("Fine."),
    }
    model, send = ScriptedModel(script), tool(lambda text: sent.append(text) or len(sent), name="send")
    assert (await Orchestrator(model, [worker(send)]).run("Go.", plan=plan(work("a")))).status == "succeeded"
    assert sent == ["hi", "bye"]
    for scope in ("repair", "task/a@2", "task/b"):
        assert '"arguments":{"text":"hi"},"status":"done"' in said(requests_of(model, scope)[0])
    assert 'send was done: {"arguments":{"text":"hi"},"result":1}' in said(requests_of(model, "review/1")[0])
    assert "not repeated" in seen(requests_of(model, "task/b")[1])[0]["note"]


async def test_a_fork_reuses_all_that_is_unaffected_and_repeats_no_effect(sent):
    send = tool(lambda text: sent.append(text), name="send")
    save = call("write_artifact", name="notes", content="kept")
    script = {"a": [save, "A"], "b": "B", "c": "C", "join": [call("send", text="hi"), "J"], "review": accept("Fine.")}
    model, other = ScriptedModel(script), ScriptedModel(script | {"b": "B2"}, name="other")
    job = plan(work("a", writes=["notes"]), work("b", "a"), work("c", for_each="inputs.items"), work("join", "b", "c"))

    async with Orchestrator(model, [worker(send)]) as orchestrator:
        source = await orchestrator.run("Go.", plan=job, inputs={"items": [1, 2]})

        async def fork(task, using=model, **change):
            using.requests.clear()
            result = await orchestrator.fork(source.run_id, task, **change)
            assert (result.status, result.artifacts) == ("succeeded", {"notes": "kept"})
            assert result.usage.model_calls == len(using.requests)
            return [request.task for request in using.requests if request.turn == 1], said(using.requests[0])

        asked, prompt = await fork("b", instruction="Do it otherwise.")
        assert (asked, "Do it otherwise." in prompt) == (["b", "join", None], True)
        asked, prompt = await fork("c[1]", result="Given.")
        assert (asked, '["C","Given."]' in prompt) == (["join", None], True)
        assert (await fork("b", other, model=other))[0] == ["b", "join", None]
        assert await orchestrator.result(source.run_id) == source
        with pytest.raises(NotFoundError, match="did you mean 'join'"):
            await orchestrator.fork(source.run_id, "jion")
        with pytest.raises(ConfigError, match="fan-out"):
            await orchestrator.fork(source.run_id, "c", result=[])
    assert sent == ["hi"]
