"""OpenTelemetry spans, after the GenAI conventions: a run holds its tasks, and they their model and tool calls.

Spans are made from the steps' own times, off the run's path. A listener runs with the context variables of whoever
started the run, which is how a run joins the host's trace.
"""

from collections import OrderedDict
from typing import TYPE_CHECKING, Any

from planact.core.data.json import JsonObject, dumps
from planact.core.errors import require
from planact.core.journal import keys
from planact.engine.events.event import Event

if TYPE_CHECKING:
    from opentelemetry.trace import Span, TracerProvider

_OPEN_RUNS = 10_000  # a run whose end is never seen must be forgotten some time
_RUN = "run"
_NOT_ERRORS = ("succeeded", "waiting", "cancelled", "restarted")

Spans = dict[str, "Span"]
"""One run's open spans: its own, those of its units of work by scope, and those of its tool calls by key."""
_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")


class OpenTelemetry:
    """A listener that reports every run as spans."""

    def __init__(self, tracer_provider: "TracerProvider | None" = None, *, content: bool = False) -> None:
        """
        Args:
            tracer_provider: By default the global one.
            content: Also record messages, arguments, results and the text of errors.
        """
        self._api = require("opentelemetry.trace", "otel", "OpenTelemetry")
        self._tracer = self._api.get_tracer("planact", tracer_provider=tracer_provider)
        self._content = content
        self._runs: OrderedDict[str, Spans] = OrderedDict()

    def __call__(self, event: Event) -> None:
        if event.kind == "open":
            return self._open(event)
        if (spans := self._runs.get(event.run_id)) is None:
            return None  # what a fork inherits comes before its opening
        match event.kind:
            case "start":
                self._unit(spans, event)
            case "model" | "attempt":
                self._chat(spans, event)
            case "call":
                self._tool(spans, keys.call_of(event.key), event)
            case "tool":
                self._tool(spans, event.key, event)
                span = spans.pop(event.key)
                if self._content and event.status == "succeeded":
                    span.set_attribute("gen_ai.tool.call.result", dumps(event.output))
                self._end(span, event)
            case "result" if not event.data.get("derived"):
                self._unit(spans, event)
                self._end(spans.pop(keys.scope_of(event.key)), event)
            case "request" | "decision":
                spans[_RUN].add_event(f"planact.{event.kind}", {"planact.step": event.key}, _nanoseconds(event.at))
            case "end":
                run = self._runs.pop(event.run_id).pop(_RUN)
                _abandon(spans, event.at)
                self._end(run, event)
        return None

    def _open(self, event: Event) -> None:
        _abandon(self._runs.pop(event.run_id, {}), event.at)
        attributes = {"gen_ai.operation.name": "invoke_workflow", "gen_ai.workflow.name": "planact"}
        self._runs[event.run_id] = {_RUN: self._start("invoke_workflow planact", None, event, attributes)}
        if len(self._runs) > _OPEN_RUNS:
            _abandon(self._runs.popitem(last=False)[1], event.at)

    def _unit(self, spans: Spans, event: Event) -> "Span":
        """After a resume, a unit of work goes on without a `start`."""
        if (scope := keys.scope_of(event.key)) not in spans:
            agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": event.role} if event.role else {}
            name = f"invoke_agent {event.role}" if event.role else "task"
            spans[scope] = self._start(name, spans[_RUN], event, agent | {"planact.step": scope})
        return spans[scope]

    def _tool(self, spans: Spans, key: str, event: Event) -> None:
        if key not in spans:
            attributes = {
                "gen_ai.operation.name": "execute_tool",
                "gen_ai.tool.name": event.tool,
                "gen_ai.tool.type": "function",
                "gen_ai.tool.call.id": key,
                "gen_ai.tool.call.arguments": dumps(event.arguments) if self._content and event.arguments else None,
                "planact.step": key,
            }
            spans[key] = self._start(f"execute_tool {event.tool}", self._unit(spans, event), event, attributes)

    def _chat(self, spans: Spans, event: Event) -> None:
        data, usage, reply = event.data, event.usage, event.data.get("reply", {})
        response, options = (reply.get("wire", {}).get(name) or {} for name in ("response", "request"))
        finish = "length" if reply.get("truncated") else "tool_call" if reply.get("calls") else "stop"
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": data.get("provider") or reply.get("wire", {}).get("provider", "custom"),
            "gen_ai.request.model": data["model"],
            "gen_ai.request.temperature": options.get("temperature"),
            "gen_ai.request.max_tokens": next((options[name] for name in _LIMITS if name in options), None),
            "gen_ai.response.model": response.get("model"),
            "gen_ai.response.id": response.get("id"),
            "gen_ai.response.finish_reasons": [finish] if event.kind == "model" else None,
            "gen_ai.usage.input_tokens": usage and usage.input_tokens,
            "gen_ai.usage.output_tokens": usage and usage.output_tokens,
            "gen_ai.usage.cache_read.input_tokens": (usage and usage.cached_tokens) or None,
            "gen_ai.usage.cache_write.input_tokens": (usage and usage.cache_write_tokens) or None,
            "planact.usage.usd": usage and usage.usd,
            "planact.step": event.key,
        }
        if self._content and event.kind == "model":
            said = {"role": "assistant", "content": reply.get("text"), "calls": reply.get("calls", ())}
            attributes["gen_ai.input.messages"] = dumps([_message(message) for message in data["sent"]])
            attributes["gen_ai.output.messages"] = dumps([_message(said) | {"finish_reason": finish}])
        parent = self._unit(spans, event)
        self._end(self._start(f"chat {data['model']}", parent, event, attributes, self._api.SpanKind.CLIENT), event)

    def _start(
        self, name: str, parent: "Span | None", event: Event, attributes: JsonObject, kind: Any = None
    ) -> "Span":
        attributes = attributes | {"planact.run.id": event.run_id, "planact.task.id": event.task}
        span: Span = self._tracer.start_span(
            name,
            context=self._api.set_span_in_context(parent) if parent else None,
            kind=kind or self._api.SpanKind.INTERNAL,
            attributes={name: value for name, value in attributes.items() if value is not None},
            start_time=_nanoseconds(event.data.get("started", event.at)),
        )
        return span

    def _end(self, span: "Span", event: Event) -> None:
        span.set_attribute("planact.status", event.status or "")
        if event.status not in _NOT_ERRORS:
            span.set_attribute("error.type", event.data.get("fault") or event.status or "")
            span.set_status(self._api.StatusCode.ERROR, (event.error or event.summary) if self._content else None)
        span.end(_nanoseconds(event.at))


def _abandon(spans: Spans, at: float) -> None:
    for span in reversed(spans.values()):
        span.set_attribute("planact.status", "unfinished")
        span.end(_nanoseconds(at))


def _nanoseconds(at: float) -> int:
    return int(at * 1e9)


def _message(message: JsonObject) -> JsonObject:
    content = message.get("content")
    if message["role"] == "tool":
        return {
            "role": "tool",
            "parts": [{"type": "tool_call_response", "id": message["call_id"], "response": content}],
        }
    calls = [
        {"type": "tool_call", "id": call.get("id"), "name": call.get("name"), "arguments": call.get("arguments", {})}
        for call in message.get("calls", ())
    ]
    return {"role": message["role"], "parts": ([{"type": "text", "content": content}] if content else []) + calls}
