"""Events: the journal's steps as listeners see them, one for each, and the text that streams between them."""

from dataclasses import dataclass, field
from typing import Any, Literal

from planact.core.data.json import Json, JsonObject, as_text, dumps
from planact.core.journal import keys
from planact.core.journal.agent_states import State, state_after
from planact.core.journal.steps import Kind, KindName, Step
from planact.core.llm.messages import Usage
from planact.core.llm.serialization import usage_record
from planact.core.terminal_text import CONTROL
from planact.planner.change import PlanChange
from planact.planner.plan import Plan

EventKind = Literal[KindName, "text"]

_SUMMARY_CHARACTERS = 200


@dataclass(frozen=True, kw_only=True, slots=True)
class Event:
    """Something that happened in a run. A field that does not apply to its kind is None."""

    run_id: str
    kind: EventKind
    key: str
    """The step's path, such as `task/sky@1/turn/2`. Streamed text has the key of the reply that it is part of."""
    at: float
    """In seconds since the epoch."""
    seq: int | None = None
    """Rises in the order of the journal. None for streamed text, which is not stored."""
    task: str | None = None
    """None for planning, reviewing and the run itself."""
    state: State | None = None
    """The state that the agent entered."""
    text: str = ""
    """For `text` alone: the next piece of a reply."""
    data: JsonObject = field(default_factory=dict, repr=False)
    """The step as it is stored. Its layout is internal, and the properties below are not."""

    @property
    def role(self) -> str | None:
        return self.data.get("role")

    @property
    def tool(self) -> str | None:
        return self.data.get("tool")

    @property
    def arguments(self) -> JsonObject | None:
        """Of a `call`, or of what a `request` asks a person to approve."""
        return self.data.get("arguments")

    @property
    def request_id(self) -> str | None:
        return self.data.get("id") if self.kind in ("request", "decision") else None

    @property
    def by(self) -> str | None:
        """Who made a `decision` or sent a `message`, if that was recorded."""
        return self.data.get("by")

    @property
    def status(self) -> str | None:
        """How a `tool` call, an `attempt`, a unit of work (`result`) or the run (`end`) turned out."""
        if self.kind == "tool":
            return "succeeded" if self.data["ok"] else "refused" if self.data.get("refused") else "failed"
        return {"model": "succeeded", "attempt": "failed"}.get(self.kind) or self.data.get("status")

    @property
    def error(self) -> str | None:
        return self.data.get("error")

    @property
    def output(self) -> Any:
        """As JSON: a model's text, a tool's result, an artifact's content, a task's result, a message or the answer.

        A direct tool task's result comes once, with its `tool` event; so do those of several last tasks.
        """
        if self.kind == "model":
            return self.data["reply"].get("text")
        if self.kind == "message":
            return self.data["text"]
        return next((self.data[name] for name in ("output", "answer", "data", "content") if name in self.data), None)

    @property
    def plan(self) -> Plan | None:
        """On the `result` of a round of the coordinator, the tasks that it starts. On a revision's, the whole plan."""
        if self.kind == "result" and self.data["type"] == "change":
            return PlanChange.model_validate(self.data["change"]).applied_to(Plan(tasks=[]))
        return Plan.model_validate(self.data["plan"]) if self.kind == "result" and "plan" in self.data else None

    @property
    def usage(self) -> Usage | None:
        """What a request cost. Over a run's events this adds up to the run's usage."""
        paid = self.kind in ("model", "attempt") and not self.data.get("inherited")
        return Usage(**self.data["usage"]) if paid else None

    @property
    def summary(self) -> str:
        """One line for people. Its wording may change."""
        return clip(_summary(self), _SUMMARY_CHARACTERS)

    def to_json(self) -> str:
        """One line, with each field that applies. Prompts and raw replies (`data`) are left out."""
        usage = self.usage
        record = {name: getattr(self, name) for name in _JSON_FIELDS} | {
            "plan": self.data.get("plan") if self.kind == "result" else None,
            "usage": usage and usage_record(usage),
            **({"text": self.text} if self.kind == "text" else {"summary": self.summary}),
        }
        return dumps({name: value for name, value in record.items() if value is not None})


_JSON_FIELDS = (
    "run_id", "seq", "kind", "key", "at", "task", "state", "role", "tool", "arguments", "request_id", "status", "error",
    "output", "by",
)  # fmt: skip


def event_of(run_id: str, step: Step) -> Event:
    return Event(
        run_id=run_id,
        kind=step.kind.value,
        key=step.key,
        at=step.at,
        seq=step.seq,
        task=keys.task_of(owner_of(step)),
        state=state_after(step),
        data=dict(step.data),
    )


def owner_of(step: Step | Event) -> str:
    """The scope of the unit of work that a step belongs to. An artifact is keyed by its name, not by its writer."""
    return str(step.data["scope"]) if step.kind == Kind.ARTIFACT else keys.scope_of(step.key)


def clip(value: Json, characters: int) -> str:
    """On one line, with nothing that a terminal would act on, and no longer than `characters`."""
    whole = as_text(value)
    text = CONTROL.sub("\ufffd", " ".join(whole[: characters * 4].split()))
    return text if len(text) <= characters and len(whole) <= characters * 4 else text[: characters - 1] + "…"


def call_text(tool: str, arguments: JsonObject | None) -> str:
    return f"{tool}({', '.join(f'{name}={dumps(value)}' for name, value in (arguments or {}).items())})"


def _summary(event: Event) -> str:
    data = event.data
    match event.kind:
        case "open":
            return "The run began." if keys.epoch_of(event.key) == 1 else "The run was resumed."
        case "start":
            return f"{event.role or event.tool} started"
        case "hold":
            return "Reserved budget was freed." if "hold" in data else "Budget was reserved for a request."
        case "model":
            calls = [call.get("name", "") for call in data["reply"].get("calls", ())]
            return f"asks for {', '.join(calls)}" if calls else event.output or "(an empty reply)"
        case "call":
            return call_text(data["tool"], event.arguments)
        case "tool":
            return f"{event.tool} gave {as_text(event.output)}" if data["ok"] else f"{event.tool}: {event.error}"
        case "artifact":
            return f"wrote {data['name']}, version {data['version']}"
        case "decision":
            return f"{data['choice']} {as_text(data.get('reason', data.get('value', '')))}"
        case "result":
            return event.error or _outcome(data)
        case "fork":
            return f"Forked from run {data['source']} at task {data['task']}."
        case "cancel":
            return "Someone asked the run to stop."
        case "recall":
            return "Memory was consulted."
    return event.text or next((str(data[name]) for name in ("error", "message", "reason", "text") if name in data), "")


def _outcome(data: JsonObject) -> str:
    if "denied" in data and data["type"] == "change":
        return f"A person denied the plan. {data['denied']}"
    match data.get("type"):
        case "message":
            return "The message was delivered."
        case "wave":
            return f"asks for {len(data.get('alone', ())):,} items alone, and for {len(data.get('packs', ())):,} packs"
        case "pack":
            return f"answered {len(data['answers']):,} items"
        case "sample":
            return f"settled {len(data['answers']):,} items" + ", and changed the instruction" * ("instruction" in data)
        case "check":
            return f"put {len(data['revised']):,} results right, and doubts {len(data['doubted']):,}"
        case "review":
            return f"{data['verdict'].replace('_', ' ')}: {data['assessment']}".removesuffix(": ")
        case "repair":
            return f"{data['action'].replace('_', ' ')}: {data['diagnosis']}".removesuffix(": ")
        case "answer":
            return f"answered in part: {data['gap']}" if "gap" in data else "answered"
        case "change":
            tasks = data["change"].get("tasks", ())
            if data.get("calls") and all("effect" in call or "at" in call for call in data["calls"]):
                return "called " + ", ".join(task.get("tool", task["id"]) for task in tasks)
            return "planned " + ", ".join(task["id"] for task in tasks)
    return as_text(data.get("output", data["status"]))
