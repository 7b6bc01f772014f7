"""What a call must pass before it runs: valid arguments, the policy, and a person's approval."""

import logging
from dataclasses import dataclass
from typing import Any

from planact.core.errors import ToolError
from planact.core.redaction import MARK
from planact.core.values import Json, JsonObject, digest, dumps, jsonable
from planact.roles.people import ask_person
from planact.roles.tools.context import ToolContext
from planact.roles.tools.threads import call
from planact.roles.tools.tool import Tool
from planact.roles.unit import RunContext

logger = logging.getLogger("planact.tools")


class Refusal(ToolError):
    """A person or the policy said no."""


@dataclass(frozen=True)
class Bound:
    """Arguments that the tool accepts."""

    kwargs: dict[str, Any]
    arguments: JsonObject
    """As JSON, with types coerced and defaults filled in, so that a guard judges what the function will get."""


def bind(tool: Tool, arguments: JsonObject) -> Bound:
    try:
        kwargs = tool.parameters.bind(arguments)
    except ValueError as error:
        raise ToolError(f"Invalid arguments for {tool.name}: {error}") from None
    return Bound(kwargs, jsonable(kwargs))


async def admit(run: RunContext, tool: Tool, arguments: JsonObject, context: ToolContext) -> Bound:
    """The arguments with which the call may run. Raises ToolError, or Waiting."""
    bound = await _apply_policy(run, tool, arguments, context)
    # The arguments are part of the key: if code changes them after an approval, the approval no longer fits.
    key = f"{context.key}/approval/{digest(bound.arguments, 8)}" if tool.approval else ""
    if not key or not (run.journal.get(key) or await _needs_approval(tool, bound.arguments)):
        return bound
    details = {"tool": tool.name, "arguments": bound.arguments, "message": f"Allow this call of {tool.name}?"}
    decision = ask_person(run.journal, key, "approval", details | {"call": context.key})
    if decision["choice"] == "deny":
        raise Refusal(denial("A person denied this call", decision))
    if "arguments" in decision:
        return await _apply_policy(run, tool, decision["arguments"], context)
    return bound


async def filtered(run: RunContext, result: Json, context: ToolContext) -> Json:
    if run.result_filter is None:
        return result
    try:
        return jsonable(await call(run.result_filter, context, jsonable(result)))
    except Exception as error:
        if not isinstance(error, ToolError):
            logger.exception("The result filter failed on %s", context.tool)
        # Still a success: the call ran, and reporting an error would invite a repeat.
        return "The call ran, but its result is withheld" + (f": {error}" if isinstance(error, ToolError) else ".")


def denial(lead: str, decision: JsonObject) -> str:
    return f"{lead}: {decision['reason']}" if decision.get("reason") else f"{lead}."


async def _apply_policy(run: RunContext, tool: Tool, arguments: JsonObject, context: ToolContext) -> Bound:
    if tool.effect == "write" and MARK in dumps(arguments):
        raise ToolError(f"The arguments hold {MARK} in place of a value that was not stored, so the call was not made.")
    bound = bind(tool, arguments)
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
        return bind(tool, jsonable(verdict))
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
