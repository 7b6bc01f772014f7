"""What a call must pass before it runs: valid arguments, the policy, and a person's approval."""

import logging
from dataclasses import dataclass
from typing import Any

from planact.core.data.json import Json, JsonObject, digest, dumps, jsonable
from planact.core.data.values import to_json
from planact.core.errors import ToolError
from planact.core.journal import keys
from planact.core.journal.rows import Asked, DecisionRow, Returned
from planact.core.redaction import MARK
from planact.roles.human_requests import ask_person
from planact.roles.tools.call_user_code import call
from planact.roles.tools.context import ToolContext
from planact.roles.tools.tool import Tool
from planact.roles.work_context import RunContext

logger = logging.getLogger("planact.tools")


class Refusal(ToolError):
    """A person or the policy said no."""


@dataclass(frozen=True)
class BoundArguments:
    """Arguments that the tool accepts."""

    kwargs: dict[str, Any]
    arguments: JsonObject
    """As JSON, with types coerced and defaults filled in, so that a guard judges what the function will get."""
    identity: str
    """The same for the same call, in any process."""


def bind(tool: Tool, arguments: JsonObject, context: ToolContext) -> BoundArguments:
    try:
        # A file counts by its content, so an approval or an earlier effect never passes for another of that name.
        arguments = tool.parameters.refer(arguments, context.workspace.files)
        kwargs = tool.parameters.bind(arguments)
    except ValueError as error:
        raise ToolError(f"Invalid arguments for {tool.name}: {error}") from None
    plain = jsonable(kwargs)
    # Validation is not always repeatable: a set has no order, and a default may come from a factory.
    fields = tool.parameters.schema.get("properties", {})
    stable = {
        name: field["default"] for name, field in fields.items() if isinstance(field, dict) and "default" in field
    }
    for name, given in arguments.items():
        stable[name] = (
            given
            if isinstance(plain.get(name), dict | list) or name not in plain or _hides(kwargs[name])
            else plain[name]
        )
    return BoundArguments(kwargs, plain, digest([tool.name, stable]))


def _hides(value: object) -> bool:
    return hasattr(value, "get_secret_value")


async def admit(run: RunContext, tool: Tool, arguments: JsonObject, context: ToolContext) -> BoundArguments:
    """The arguments with which the call may run. Raises ToolError, or Waiting."""
    bound = await _apply_policy(run, tool, arguments, context)
    # The arguments are part of the key: if code changes them after an approval, the approval no longer fits.
    key = keys.call_approval(context.key, bound.identity) if tool.approval else ""
    if not key or not (run.journal.get(key) or await _needs_approval(tool, bound.arguments)):
        return bound
    details = Asked(tool=tool.name, arguments=bound.arguments, message=f"Allow this call of {tool.name}?")
    decision = ask_person(run.journal, key, "approval", details | {"call": context.key})
    if decision["choice"] == "deny":
        raise Refusal(denial("A person denied this call", decision))
    if "arguments" in decision:
        return await _apply_policy(run, tool, decision["arguments"], context)
    return bound


async def filtered(run: RunContext, result: Json, context: ToolContext) -> Returned:
    """What the filter changes in a tool's step."""
    if run.result_filter is None:
        return {}
    try:
        data, files = to_json(await call(run.result_filter, context, jsonable(result)))
        context.workspace.hold(files)
        return {"data": data}
    except Exception as error:
        if not isinstance(error, ToolError):
            logger.exception("The result filter failed on %s", context.tool)
        # Still a success: the call ran, and reporting an error would invite a repeat.
        why = f": {error}" if isinstance(error, ToolError) else "."
        return {"data": f"The call ran, but its result is withheld{why}", "withheld": True}


def denial(lead: str, decision: DecisionRow) -> str:
    return f"{lead}: {decision['reason']}" if decision.get("reason") else f"{lead}."


async def _apply_policy(run: RunContext, tool: Tool, arguments: JsonObject, context: ToolContext) -> BoundArguments:
    if run.redacts and tool.effect != "read" and MARK in dumps(arguments):
        raise ToolError(f"The arguments hold {MARK} in place of a value that was not stored, so the call was not made.")
    bound = bind(tool, arguments, context)
    if run.policy is None:
        return bound
    try:
        verdict = await call(run.policy, context, jsonable(bound.arguments))
    except ToolError as error:
        raise Refusal(f"The policy refused this call: {error}") from None
    except Exception:
        logger.exception("The policy failed on %s", tool.name)
        raise Refusal("The policy could not judge this call, so it was refused.") from None
    if isinstance(verdict, dict):
        # What the policy left alone stays as it was given: its JSON form may not validate again.
        rewritten: JsonObject = jsonable(verdict)
        same = {name for name, value in rewritten.items() if name in bound.arguments and bound.arguments[name] == value}
        kept = {name: value for name, value in arguments.items() if name in same}
        return bind(tool, kept | {name: value for name, value in rewritten.items() if name not in same}, context)
    if verdict is None or verdict is True:
        return bound
    raise Refusal(f"The policy refused this call: {verdict}" if verdict else "The policy refused this call.")


async def _needs_approval(tool: Tool, arguments: JsonObject) -> bool:
    if not callable(tool.approval):
        return tool.approval
    try:
        return bool(await call(tool.approval, jsonable(arguments)))
    except Exception:
        logger.exception("The approval predicate of %s failed, so a person is asked", tool.name)
        return True
