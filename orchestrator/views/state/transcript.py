"""What a unit of work said and did, and the exact request behind any of its model calls."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from planact.core.data.json import JsonObject, loads
from planact.core.journal import keys
from planact.core.journal.steps import Kind, Step
from planact.core.llm.messages import Usage
from planact.engine.events.event import event_of
from planact.engine.run.journal import History
from planact.engine.run.stored_run import StoredRun


@dataclass(frozen=True)
class Entry:
    """A step to show. A tool's result and its call make one entry."""

    step: Step
    seconds: float | None = None
    arguments: JsonObject | None = None

    @property
    def usage(self) -> Usage:
        return Usage(**self.step.data.get("usage", {}))

    @property
    def summary(self) -> str:
        return event_of("", self.step).summary

    @property
    def heading(self) -> str:
        """For a model call: `Turn 2`."""
        turn = keys.turn_number(self.step.key)
        return f"Summary before turn {turn}" if keys.is_summary(self.step.key) else f"Turn {turn}"


def entries(steps: Sequence[Step]) -> Iterator[Entry]:
    calls = {keys.call_of(step.key): step for step in steps if step.kind is Kind.CALL}
    by_key = {step.key: step for step in steps}
    for step in steps:
        if step.kind in (Kind.MODEL, Kind.ATTEMPT):
            timed = "started" in step.data and not step.data.get("inherited")
            yield Entry(step, step.at - step.data["started"] if timed else None)
        elif step.kind is Kind.TOOL and (call := calls.get(step.key)):
            yield Entry(step, step.at - call.at, call.data["arguments"])
        elif step.kind is Kind.TOOL:  # refused, or never valid: the arguments are those that the model gave
            turn, number = keys.place_of_call(step.key) or ("", 0)
            asked = by_key[turn].data["reply"]["calls"][number - 1] if turn in by_key else {}
            yield Entry(step, arguments=asked.get("arguments"))
        elif step.kind is Kind.CALL:
            if keys.call_of(step.key) not in by_key:
                yield Entry(step, arguments=step.data["arguments"])
        elif step.kind not in (Kind.START, Kind.HOLD, Kind.RESULT):
            yield Entry(step)


def request_of(history: History, step: Step) -> JsonObject:
    """All that the model was given. A step stores only what was new, so this goes through the turns before it."""
    summary = keys.is_summary(step.key)
    turns = [
        other
        for other in ([step] if summary else history.within(step.scope))
        if other.kind is Kind.MODEL and (summary or not keys.is_summary(other.key))
    ]
    messages: list[JsonObject] = []
    tools: list[JsonObject] = []
    schema = None
    for turn in turns:
        data = turn.data
        if data.get("reset"):
            messages = []
        messages += data["sent"]
        tools, schema = data.get("tools", tools), data.get("schema", schema)
        if turn is step:
            break
        reply = data["reply"]
        said = {"content": reply.get("text"), "calls": reply.get("calls"), "vendor": reply.get("vendor")}
        messages.append({"role": "assistant"} | {name: value for name, value in said.items() if value})
    wire = step.data["reply"].get("wire", {})
    request = {"model": step.data["model"], "messages": messages, "tools": tools, "schema": schema}
    request |= {"protocol": wire.get("protocol"), "options": wire.get("request")}
    return {name: value for name, value in request.items() if value}


def reply_of(step: Step) -> JsonObject:
    """As the endpoint sent it, where the model's adapter kept that."""
    reply: JsonObject = step.data["reply"]
    return reply.get("wire", {}).get("response") or reply


def details_of(history: History, step: Step) -> JsonObject:
    """One step in full."""
    heading = {"kind": step.kind.value, "key": step.key, "at": step.at}
    if step.kind is Kind.MODEL:
        return heading | {
            "request": request_of(history, step),
            "raw_reply": reply_of(step),
            "usage": step.data["usage"],
        }
    if step.kind is Kind.TOOL:
        call = next(entry for entry in entries(history.within(step.scope)) if entry.step is step)
        return heading | {"tool": step.data["tool"], "arguments": call.arguments, **step.data}
    return heading | {"data": step.data}


def step_record(stored: StoredRun, step: Step) -> JsonObject:
    """For programs: the step's event, whose fields are promised, and not its stored layout, which is not."""
    record: JsonObject = loads(event_of(stored.record.id, step).to_json())
    details = details_of(stored.history, step)
    return record | {name: details[name] for name in ("arguments", "request", "raw_reply") if name in details}
