"""What a call must pass before it runs: valid arguments, the policy, and a person's approval."""

import logging
from dataclasses import dataclass, replace
from typing import Any

from planact.core.data.json import Json, JsonObject, as_text, jsonable
from planact.core.data.values import to_json
from planact.core.errors import ToolError
from planact.core.journal.rows import DecisionRow, Returned
from planact.core.redaction import MARK, has_placeholder
from planact.roles.tools.call_user_code import call
from planact.roles.tools.context import ToolContext
from planact.roles.tools.identity import Identity
from planact.roles.tools.tool import Tool
from planact.roles.work_context import RunContext, WorkContext

logger = logging.getLogger("planact.tools")


class Refusal(ToolError):
    """A person or the policy said no."""


@dataclass(frozen=True)
class BoundArguments:
    """Arguments that the tool accepts."""

    kwargs: dict[str, Any]
    arguments: JsonObject
    """As JSON, with types coerced and defaults filled in, so that a guard judges what the function will get."""
    identity: Identity
    edited: bool = False
    """By a person. A policy's rewrite is the host's affair, and may add what is secret."""


def bind(tool: Tool, arguments: JsonObject, context: ToolContext) -> BoundArguments:
    try:
        # A file counts by its content, so an approval or an earlier effect never passes for another of that name.
        arguments = tool.parameters.refer(arguments, context.workspace.files)
        # A copy, since the tool may change it and it may be a task's result.
        kwargs = tool.parameters.bind(jsonable(arguments))
    except ValueError as error:
        raise ToolError(f"Invalid arguments for {tool.name}: {error}") from None
    plain = jsonable(kwargs)
    return BoundArguments(kwargs, plain, Identity.of(tool, arguments, kwargs, plain))


async def approved(unit: WorkContext, tool: Tool, bound: BoundArguments, context: ToolContext) -> BoundArguments:
    """The arguments with which a person lets the call run, if one must. Raises ToolError, or Waiting."""
    run = unit.run
    decision = await run.approvals.decision_on(tool, context, bound.arguments, bound.identity, unit.reply)
    if decision and decision["choice"] == "deny":
        raise Refusal(denial("A person denied this call", decision))
    if decision and "arguments" in decision:
        return replace(_in_place_of(bound, await allowed(run, tool, decision["arguments"], context)), edited=True)
    return bound


def _in_place_of(first: BoundArguments, other: BoundArguments) -> BoundArguments:
    """It is still the call that the caller made."""
    return replace(other, identity=replace(other.identity, given=first.identity.given))


async def filtered(run: RunContext, result: Json, context: ToolContext) -> Returned:
    """What the filter changes in a tool's step."""
    if run.result_filter is None:
        return {}
    try:
        converted = to_json(await call(run.result_filter, context, jsonable(result)))
        context.workspace.hold(converted.files)
        return {"data": converted.value}
    except Exception as error:
        if not isinstance(error, ToolError):
            logger.exception("The result filter failed on %s", context.tool)
        # Still a success: the call ran, and reporting an error would invite a repeat.
        why = f": {error}" if isinstance(error, ToolError) else "."
        return {"data": f"The call ran, but its result is withheld{why}", "withheld": True}


async def filtered_error(run: RunContext, error: str, context: ToolContext) -> str:
    """The filter gets the text of a tool's error as the result."""
    if run.result_filter is None:
        return error
    try:
        return as_text(to_json(await call(run.result_filter, context, error)).value)
    except ToolError as why:
        return f"The call failed, and its error is withheld: {why}"
    except Exception:  # a filter that was written for the tool's usual result may well fail on text
        logger.info("The result filter failed on an error of %s", context.tool, exc_info=True)
        return "The call failed, and the result filter withheld its error."


def denial(lead: str, decision: DecisionRow) -> str:
    return f"{lead}: {decision['reason']}" if decision.get("reason") else f"{lead}."


async def allowed(run: RunContext, tool: Tool, arguments: JsonObject, context: ToolContext) -> BoundArguments:
    """The arguments with which the tool's schema and the policy let the call run. Raises ToolError."""
    if run.redacts() and has_placeholder(arguments):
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
        changed = {name: value for name, value in rewritten.items() if name not in same}
        return _in_place_of(bound, bind(tool, kept | changed, context))
    if verdict is None or verdict is True:
        return bound
    raise Refusal(f"The policy refused this call: {verdict}" if verdict else "The policy refused this call.")
