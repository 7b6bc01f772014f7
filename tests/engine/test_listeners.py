"""Events, listeners and logging."""

import asyncio
import json
import logging
import threading
from contextvars import ContextVar

import pytest

from planact import ConfigError, Orchestrator, Redact, Usage
from planact.engine.events import listeners
from planact.testing import ScriptedModel
from support.jobs import direct, plan
from support.sample_runs import REVISED, TEAM, direct_calls, echo, layered, load, scripted, send


async def test_a_listener_gets_each_stored_step_once_and_in_order(db):
    seen = []
    stored = await scripted(db, REVISED, setup={"listeners": [seen.append]})
    assert [(event.seq, event.key) for event in seen] == [(step.seq, step.key) for step in stored.history.steps]
    assert sum((event.usage for event in seen if event.usage), Usage()).total_tokens == (
        stored.result().usage.total_tokens
    )


async def test_events_have_typed_fields_and_a_json_form_without_prompts():
    async with Orchestrator(ScriptedModel(REVISED), TEAM).start("How are sales?") as run:
        events = [event async for event in run]
    call, result = (next(e for e in events if e.kind == kind and e.task == "west") for kind in ("call", "tool"))
    assert (call.tool, call.arguments, call.state) == ("sales", {"region": "West"}, "calling")
    assert (result.status, result.output["revenue"], result.error) == ("succeeded", 12345.678, None)
    assert next(event.task for event in events if event.kind == "artifact") == "west"
    assert [len(event.plan.tasks) for event in events if event.plan] == [4, 4]
    streamed = "".join(event.text for event in events if event.key == "review/2/turn/1")
    assert streamed == events[-1].output == json.loads(events[-1].to_json())["output"]
    assert not any("How are sales?" in event.to_json() for event in events)


async def test_listeners_alone_do_not_make_the_model_stream():
    model = ScriptedModel(REVISED)
    await Orchestrator(model, TEAM, listeners=[lambda event: None]).run("Go.")
    assert {request.on_text for request in model.requests} == {None}


async def test_an_async_listener_runs_on_the_runs_loop_in_the_callers_context(db):
    request, seen = ContextVar("request"), set()

    async def listener(event):
        seen.add((asyncio.get_running_loop(), request.get()))

    request.set("r-1")
    await direct_calls(db, direct("a", "echo"), setup={"listeners": [listener]})
    assert seen == {(asyncio.get_running_loop(), "r-1")}


async def test_stuck_and_failing_listeners_harm_neither_the_run_nor_the_others(db, caplog, monkeypatch):
    monkeypatch.setattr(listeners, "_PATIENCE_SECONDS", 0.05)
    release, seen, all_seen = threading.Event(), [], threading.Event()

    def stuck(event):
        release.wait()

    async def never(event):
        await asyncio.Event().wait()

    def broken(event):
        event.data.clear()
        raise SystemExit

    def sound(event):
        seen.append(event.key)
        if event.kind == "end":
            all_seen.set()

    try:
        stored = await direct_calls(db, *layered(20, 4), setup={"listeners": [stuck, never, broken, sound]})
    finally:
        release.set()
    assert stored.result().status == "succeeded"
    assert await asyncio.to_thread(all_seen.wait, 30)
    assert seen == [step.key for step in stored.history.steps]
    assert "Not waiting for the listener stuck" in caplog.text
    assert caplog.text.count("The listener broken failed") == 1


async def test_closing_waits_for_a_slow_listener_unless_the_caller_is_cancelled(monkeypatch):
    monkeypatch.setattr(listeners, "_PATIENCE_SECONDS", 0.5)
    heard = []

    async def audit(event):
        await asyncio.sleep(0.05)
        heard.append(event.kind)

    def run(tasks):
        orchestrator = Orchestrator(tools=[echo], listeners=[audit])
        return orchestrator.run("Go.", plan=plan(*(direct(f"t{n}", "echo") for n in range(tasks))), reflect=False)

    await run(6)
    assert (heard.count("tool"), heard[-1]) == (6, "end")
    heard.clear()
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(run(200), 0.5)
    assert "end" not in heard


async def test_a_listener_that_falls_far_behind_misses_events_rather_than_filling_memory(db, caplog, monkeypatch):
    monkeypatch.setattr(listeners, "_BACKLOG", 10)
    release, seen = threading.Event(), []

    def slow(event):
        release.wait()
        seen.append(event)

    async with Orchestrator(tools=[echo], listeners=[slow]) as orchestrator:
        await orchestrator.run("Go.", plan=plan(*layered(20, 4)), reflect=False)
        release.set()
    assert len(seen) in (10, 11)
    assert caplog.text.count("is missing some") == 1


async def test_after_a_resume_a_listener_gets_only_what_is_new_and_that_includes_the_decision(db):
    seen = []
    orchestrator = Orchestrator(tools=[send], db=db, listeners=[seen.append])
    result = await orchestrator.run("Go.", plan=plan(direct("a", "send", text="Hello")), reflect=False)
    await orchestrator.approve(result.run_id, result.pending[0].id)
    await orchestrator.resume(result.run_id)
    await orchestrator.resume(result.run_id)
    assert [event.key for event in seen] == [step.key for step in (await load(db, result.run_id)).history.steps]
    assert [event.request_id for event in seen if event.request_id] == [result.pending[0].id] * 2


def test_a_listener_must_be_callable():
    with pytest.raises(ConfigError, match="takes an Event"):
        Orchestrator(listeners=["trace.jsonl"])


async def test_logging_has_milestones_at_info_and_redacted_content_only_at_debug(db, caplog, capsys):
    task, setup = direct("a", "echo", value="plain hunter22\x1b[2J"), {"redact": Redact(values=["hunter22"])}
    with caplog.at_level(logging.INFO, "planact.steps"):
        await direct_calls(db, task, setup=setup, run_id="one")
    assert "one task/a@1/result: succeeded" in caplog.messages
    assert "plain" not in caplog.text
    with caplog.at_level(logging.DEBUG, "planact.steps"):
        await direct_calls(db, task, setup=setup, run_id="two")
    assert "two task/a@1/tool [tool] echo gave plain [redacted]\ufffd[2J" in caplog.messages
    assert capsys.readouterr() == ("", "")
