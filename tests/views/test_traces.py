"""The JSONL trace and OpenTelemetry's spans."""

import asyncio
import json
import subprocess
import sys

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import SpanKind, StatusCode

from planact import ConfigError, Orchestrator, Redact
from planact.views import JsonlTrace, OpenTelemetry
from planact.views.export.trace import trace_of
from planact.views.html.report import render_report
from support.endpoint import Endpoint, completion, failure
from support.jobs import direct, plan, work
from support.sample_runs import FAILED, HOSTILE_RUN, REVISED, TEAM, direct_calls, echo, scripted, send


@pytest.fixture
def exporter():
    return InMemorySpanExporter()


@pytest.fixture
def provider(exporter):
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    return provider


def by_step(exporter):
    return {span.attributes.get("planact.step", span.name): span for span in exporter.get_finished_spans()}


def all_said(exporter):
    return "".join(span.to_json() for span in exporter.get_finished_spans())


async def test_the_live_trace_equals_the_export_and_pairs_a_result_with_its_call(db, tmp_path):
    path = tmp_path / "new folder" / "trace.jsonl"
    stored = await scripted(db, REVISED, run_id="job", setup={"listeners": [JsonlTrace(path)]})
    assert path.stat().st_mode & 0o077 == 0
    live, exported = (
        [json.loads(line) for line in lines] for lines in (path.read_text().splitlines(), trace_of(stored))
    )
    assert [line | {"time": 0, "latency_ms": 0} for line in live] == [
        line | {"time": 0, "latency_ms": 0} for line in exported
    ]
    row = next(line for line in live if line["step"] == "task/west@1/turn/1/tool/1")
    expected = {"trace_id": "job", "task": "west", "state": "observing", "action": "sales", "status": "succeeded"}
    assert row.items() >= (expected | {"arguments": {"region": "West"}}).items()
    assert "12345.678" in row["summary"]
    assert all(line["latency_ms"] >= 0 for line in live if line["kind"] in ("model", "tool", "result", "end"))
    assert sum(sum(line["tokens"].values()) for line in live if line["tokens"]) == stored.result().usage.total_tokens


async def test_a_trace_stays_one_printable_line_a_step(db):
    stored = await scripted(db, HOSTILE_RUN)
    lines = "".join(trace_of(stored)).splitlines()
    assert len(lines) == len(stored.history.steps)
    assert all(line.isprintable() for line in lines)


def test_a_trace_that_cannot_be_written_is_refused_at_once(tmp_path):
    with pytest.raises(ConfigError, match="Cannot write a trace"):
        JsonlTrace(tmp_path)


async def test_spans_nest_under_the_hosts_and_follow_the_genai_conventions(provider, exporter):
    replies = [failure(503, "busy"), completion(calls=[("sales", {"region": "West"})], usage=(70, 7)), "It fell."]
    with Endpoint(replies) as endpoint, provider.get_tracer("host").start_as_current_span("request"):
        orchestrator = Orchestrator(endpoint.model(), TEAM, listeners=[OpenTelemetry(provider)])
        await orchestrator.run("Go.", plan=plan(work("west")), reflect=False)
    spans = by_step(exporter)
    host, run, task = spans["request"], spans["invoke_workflow planact"], spans["task/west@1"]
    retried, chat, tool = (spans[f"task/west@1/turn/1{rest}"] for rest in ("/attempt/1", "", "/tool/1"))
    for child, parent in ((run, host), (task, run), (retried, task), (chat, task), (tool, task)):
        assert child.parent.span_id == parent.context.span_id
        assert parent.start_time <= child.start_time <= child.end_time <= parent.end_time
    assert (task.name, chat.name, tool.name) == ("invoke_agent worker", "chat mock", "execute_tool sales")
    assert chat.kind is SpanKind.CLIENT
    assert [chat.attributes[f"gen_ai.usage.{side}_tokens"] for side in ("input", "output")] == [70, 7]
    assert (retried.status.status_code, retried.attributes["error.type"]) == (StatusCode.ERROR, "unavailable")
    assert run.status.status_code is StatusCode.UNSET


async def test_a_failed_request_names_its_provider_and_cache_writes_are_counted(provider, exporter):
    written = completion("Hello.", usage=(2000, 5))
    written["usage"]["prompt_tokens_details"] = {"cache_write_tokens": 1900}
    with Endpoint([failure(503, "busy"), written]) as endpoint:
        model = endpoint.model("gemini:gemini-3.8-flash", api_key="k")
        await Orchestrator(model, listeners=[OpenTelemetry(provider)]).run("Hello.")
    failed, served = (span.attributes for span in exporter.get_finished_spans() if span.name.startswith("chat"))
    assert failed["gen_ai.provider.name"] == served["gen_ai.provider.name"] == "gcp.gemini"
    assert served["gen_ai.usage.cache_write.input_tokens"] == 1900


async def test_concurrent_runs_each_join_their_own_callers_trace(provider, exporter):
    async def handle(name):
        with provider.get_tracer("host").start_as_current_span(name):
            await orchestrator.run("Go.", plan=plan(direct("a", "echo")), reflect=False, run_id=name)

    async with Orchestrator(tools=[echo], listeners=[OpenTelemetry(provider)]) as orchestrator:
        await asyncio.gather(handle("one"), handle("two"))
    spans = exporter.get_finished_spans()
    assert len(spans) == 8
    assert len({(span.attributes.get("planact.run.id", span.name), span.context.trace_id) for span in spans}) == 2


@pytest.mark.parametrize("content", [False, True])
async def test_content_and_the_text_of_errors_are_recorded_only_when_asked_for(db, provider, exporter, content):
    await scripted(db, FAILED, setup={"listeners": [OpenTelemetry(provider, content=content)]})
    assert by_step(exporter)["task/lost@1/turn/1/tool/1"].status.status_code is StatusCode.ERROR
    for words in ("How are sales?", "Atlantis", "no such region", "I found no figures"):
        assert (words in all_said(exporter)) is content


async def test_a_run_that_waits_ends_its_spans_and_a_resume_begins_new_ones(provider, exporter):
    async with Orchestrator(tools=[send], listeners=[OpenTelemetry(provider)]) as orchestrator:
        result = await orchestrator.run("Go.", plan=plan(direct("a", "send", text="Hello")), reflect=False)
        await orchestrator.approve(result.run_id, result.pending[0].id)
        await orchestrator.resume(result.run_id)
    assert [(span.name, span.attributes["planact.status"]) for span in exporter.get_finished_spans()] == [
        ("task", "unfinished"),
        ("invoke_workflow planact", "waiting"),
        ("execute_tool send", "succeeded"),
        ("task", "succeeded"),
        ("invoke_workflow planact", "succeeded"),
    ]


async def test_redaction_applies_to_every_view(db, tmp_path, provider, exporter):
    events, path = [], tmp_path / "trace.jsonl"
    listeners = [events.append, JsonlTrace(path), OpenTelemetry(provider, content=True)]
    setup = {"listeners": listeners, "redact": Redact(values=["hunter22"], fields=["pin"])}
    stored = await direct_calls(db, direct("a", "echo", value={"note": "is hunter22", "pin": "tango9"}), setup=setup)
    for view in ("".join(e.to_json() for e in events), path.read_text(), all_said(exporter), render_report(stored)):
        assert "is [redacted]" in view
        assert "hunter22" not in view
        assert "tango9" not in view


def test_a_run_imports_no_view_unless_one_is_used():
    program = (
        "import sys; from planact import *\n"
        "def f(): return 1\n"
        "Orchestrator(tools=[f]).run_sync('Go.', plan=Plan(tasks=[Task(id='a', tool='f')]), reflect=False)\n"
        "print({'opentelemetry', 'jinja2', 'rich', 'planact.views'} & sys.modules.keys())"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "set()\n"
