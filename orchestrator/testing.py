"""Models for tests: one driven by a function, and one by a script.

A reply is text, `call(…)`, a list of calls, or any other value, which is sent as JSON.
"""

import inspect
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from planact.core.data.json import as_text, find_json, jsonable
from planact.core.journal import keys
from planact.core.journal.keys import WorkKind
from planact.core.llm.faults import Fault, ModelError
from planact.core.llm.messages import ModelRequest, Reply, ToolCall, Usage
from planact.core.llm.model import Model
from planact.core.llm.tokens import estimate_tokens, head
from planact.planner.coordinator.offer import HAND_OVER
from planact.planner.plan import Plan, Task, record_of

__all__ = ["FunctionModel", "ModelRequest", "ScriptedModel", "accept", "call", "keep", "plan", "revise"]

_UNITS = ("plan", "review", "closing", "summary")
_ATTEMPT, _ITEM = r"~\d+", r"\[\d+\]"


def call(tool: str, /, **arguments: Any) -> ToolCall:
    """A reply that calls a tool."""
    return ToolCall(tool, jsonable(arguments))


def plan(*tasks: Task, answer: Any = None, remove: Sequence[str] = ()) -> ToolCall:
    """The coordinator's call that starts these tasks."""
    return ToolCall(
        "plan", record_of(Plan(tasks=list(tasks), answer=answer)) | ({"remove": [*remove]} if remove else {})
    )


def keep() -> dict[str, Any]:
    """A review that accepts the answer as it stands."""
    return {"verdict": "keep"}


def accept(answer: Any) -> dict[str, Any]:
    """A review that accepts the work with this answer."""
    return {"verdict": "accept", "answer": answer}


def revise(why: str, *tasks: Task, evidence: Sequence[str], remove: Sequence[str] = ()) -> dict[str, Any]:
    """A review that adds or replaces tasks."""
    patch = {"evidence": list(evidence), "tasks": [record_of(task) for task in tasks], "remove": list(remove)}
    return {"verdict": "revise", "assessment": why} | patch


class FunctionModel(Model):
    """`respond(request)`, sync or async, gives each reply."""

    backoff = 0.001
    is_scripted = True

    def __init__(
        self,
        respond: Callable[[ModelRequest], Any],
        *,
        name: str = "scripted",
        context_window: int = 128_000,
        price: tuple[float, float] | None = None,
    ) -> None:
        """`price` is in dollars for a million input tokens and a million output tokens."""
        self.name, self.context_window = name, context_window
        self.requests: list[ModelRequest] = []
        self._respond, self._price = respond, price

    async def complete(self, request: ModelRequest) -> Reply:
        self.requests.append(request)
        reply = self._respond(request)
        return capped(as_reply(await reply if inspect.isawaitable(reply) else reply), request)

    def cost(self, usage: Usage) -> float | None:
        if self._price is None:
            return None
        return (usage.input_tokens * self._price[0] + usage.output_tokens * self._price[1]) / 1e6


class ScriptedModel(FunctionModel):
    """Replies by name and turn, so the order in which tasks finish never matters.

    A name is `coordinator`, a task's id, `review`, `repair:<task>`, `closing` or `summary`. Its value is the list of
    replies, turn by turn, or a single reply. `name@2` is for the second attempt, plan or review alone. A fan-out's id
    serves each of its items, such as `name[0]`, that has no entry of its own. A task that is itself called `review`,
    or the like, is `task:review`. A team's work has its task's name in front: `notes.coordinator`, `notes.search`.

    In a map step, `audit:<task>` is the stronger model's reply, and `rewrite:<task>` the critic's new instruction.

    An entry `plan`, in place of `coordinator`, is a whole plan, whose results go to the critic.
    """

    def __init__(self, script: Mapping[str, Any], **options: Any) -> None:
        super().__init__(self._look_up, **options)
        self._script = script

    def has_reply(self, key: str) -> bool:
        replies = self._script.get(name_in_script(self._script, key), [])
        return (keys.turn_number(key) or 1) <= (len(replies) if isinstance(replies, list) else 1)

    def _look_up(self, request: ModelRequest) -> Any:
        name, index = place_in_script(self._script, request)
        replies = self._script.get(name, [])
        replies = replies if isinstance(replies, list) else [replies]
        if index >= len(replies):
            raise ModelError(Fault.ACCESS, f"the script has no reply for {name!r}, turn {index + 1}")
        return scripted_reply(name, replies[index])


def scripted_reply(name: str, value: Any) -> Reply:
    """What a script's entry of this name stands for."""
    reply = as_reply(value)
    if reply.calls or not re.fullmatch(r"([^:]+\.)?plan(@.*)?", name):
        return reply
    with suppress(ValueError):
        if isinstance(draft := find_json(reply.text), dict):
            return Reply(calls=(ToolCall("plan", draft, vendor=HAND_OVER),))
    return replace(reply, error="it must be one JSON object")


def place_in_script(script: Collection[str], request: ModelRequest) -> tuple[str, int]:
    """The name and the position under which a script holds a request's reply, or would."""
    return name_in_script(script, request.key), 0 if keys.is_summary(request.key) else request.turn - 1


def name_in_script(script: Collection[str], key: str) -> str:
    names = script_names(key)
    if keys.parse(key).kind is WorkKind.PLAN and not keys.is_summary(key):
        return next((name for name in names if name in script), next(n for n in names if n.endswith("coordinator")))
    return next((name for name in names if name in script), next(name for name in names if "@" not in name))


def script_names(key: str) -> list[str]:
    """What a script may call the work that a step belongs to, the most exact first: `sky@2`, `sky`."""
    scope = keys.parse(key)
    if keys.is_summary(key):
        return ["summary"]
    own, path = scope.own_name, scope.name.removesuffix(scope.own_name)
    # A name with no item or attempt in it serves them all.
    teams = dict.fromkeys(
        [path, *(re.sub(left_out, "", path) for left_out in (_ATTEMPT, _ITEM, f"{_ATTEMPT}|{_ITEM}"))]
    )
    prefix = ""
    if scope.kind is WorkKind.CLOSING:
        names = ["closing"]
    elif scope.task is None:
        names = [f"{scope.kind}@{own}", f"{scope.kind}", *["coordinator"] * (scope.kind is WorkKind.PLAN)]
    else:
        whole = keys.without_item(own)
        if scope.kind is WorkKind.WAVE and keys.turn_number(key):
            return [f"rewrite:{team}{whole}" for team in teams]
        prefix = f"{scope.kind}:" if scope.kind is WorkKind.REPAIR or whole in _UNITS else ""
        names = [f"{task}{end}" for task in dict.fromkeys([own, whole]) for end in (f"@{scope.version}", "")]
    found = [prefix + team + name for team in teams for name in names]
    return [*(f"audit:{name}" for name in found), *found] if keys.is_audit(key) else found


def capped(reply: Reply, request: ModelRequest) -> Reply:
    cap = request.max_output_tokens
    if cap is not None and estimate_tokens(reply.text) > cap:
        return replace(reply, text=head(reply.text, cap), truncated=True)
    return reply


def as_reply(value: Any) -> Reply:
    if isinstance(value, Reply):
        return value
    if isinstance(value, ToolCall):
        return Reply(calls=(value,))
    if isinstance(value, list | tuple) and value and all(isinstance(entry, ToolCall) for entry in value):
        return Reply(calls=tuple(value))
    if isinstance(value, Plan):
        return Reply(calls=(ToolCall("plan", record_of(value), vendor=HAND_OVER),))
    return Reply(text=as_text(value))
