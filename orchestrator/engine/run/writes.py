"""What a run has changed in the world, as its result lists it."""

from dataclasses import dataclass
from typing import Any, Literal

from planact.core.data.json import JsonObject, jsonable
from planact.core.journal import keys, request_keys
from planact.core.journal.steps import Kind, Steps
from planact.roles.tools.effects import effects_of, with_inherited
from planact.roles.tools.workspace_tools import STAYS_IN_THE_RUN


@dataclass(frozen=True, kw_only=True)
class Effect:
    """A call of a tool that writes."""

    tool: str
    arguments: JsonObject
    """As the call was made, with any edit by a person."""
    result: Any = None
    task: str | None = None
    approved_by: str | None = None
    """The name under which a person approved it. It is empty if they gave none, and None if nobody was asked."""
    status: Literal["done", "unknown"] = "done"
    """It is "unknown" if the call was cut short, and may have taken effect."""
    run_id: str | None = None
    """In a fork: the earlier run that made it."""


def effects_made(journal: Steps) -> list[Effect]:
    """In the order in which they began. Those of an attempt that was replaced are among them, as nothing is undone."""
    forks = journal.of_kind(Kind.FORK)
    made_in = {each["call"]: each.get("run", fork.data["source"]) for fork in forks for each in fork.data["effects"]}
    writes = {each["call"]: each for each in with_inherited(journal, effects_of(journal, lambda _: True))}
    intents = {
        keys.call_of(step.key): step.data for step in journal.of_kind(Kind.CALL) if step.data["effect"] != "read"
    }
    approvers, effects = _approvers(journal), []
    for call in dict.fromkeys([*made_in, *intents]):
        if write := writes.get(call):
            tool, arguments, status, result = write["tool"], write["arguments"], write["status"], write.get("result")
        elif intents[call]["effect"] == "idempotent":
            row = step.data if (step := journal.find(Kind.TOOL, call)) else None
            tool, arguments, result = intents[call]["tool"], intents[call]["arguments"], row and row.get("data")
            status = "unknown" if row is None or row.get("unknown") else "done" if row["ok"] else "failed"
        else:
            continue  # it is known to have had no effect
        if status != "failed" and tool not in STAYS_IN_THE_RUN:
            effects.append(
                Effect(
                    tool=tool,
                    arguments=jsonable(arguments),
                    result=jsonable(result),
                    task=keys.task_of(call),
                    approved_by=approvers.get(call),
                    status=status,
                    run_id=made_in.get(call),
                )
            )
    return effects


def _approvers(journal: Steps) -> dict[str, str]:
    """By the key of each call that a person approved."""
    approvers = {}
    for decision in journal.of_kind(Kind.DECISION):
        request = journal.find(Kind.REQUEST, request_keys.request_decided(decision.key))
        if request and "call" in request.data and decision.data["choice"] == "approve":
            approvers[request.data["call"]] = decision.data.get("by") or ""
    return approvers
