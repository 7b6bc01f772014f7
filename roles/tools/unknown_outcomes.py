"""Settling a write that may or may not have taken effect: by the tool's reconcile function, or else by a person."""

import logging
from dataclasses import replace
from typing import NamedTuple

from planact.core.data.json import Json, JsonObject, dumps
from planact.core.errors import CutShort
from planact.core.journal import keys, request_keys
from planact.core.journal.rows import Asked, CallRow, DecisionRow, Effect, NoteRow, Returned
from planact.core.journal.steps import Kind
from planact.core.llm.tokens import head
from planact.core.redaction import has_placeholder
from planact.roles.human_requests import ask_person
from planact.roles.tools.context import ToolContext
from planact.roles.tools.effects import effects_in
from planact.roles.tools.guards import BoundArguments, Refusal, bind, denial
from planact.roles.tools.invoker import run_function
from planact.roles.tools.tool import Tool
from planact.roles.work_context import WorkContext

logger = logging.getLogger("planact.tools")

_MASK = '"**********"'  # the JSON form of pydantic's secrets
_SAME_CALL = (
    "A call of {tool} was cut short and may have taken effect. If it did, answer with its result; "
    "approve to make the call again; deny to go on without it."
)
_OTHER_CALL = (
    "An earlier call of {tool}, with {arguments}, failed and may have taken effect. If it did what this call is for, "
    "answer with its result; approve to make this call; deny to go on without it."
)


class _Unsettled(Refusal, CutShort):
    """Nobody knows whether the call took effect, and a person chose to leave it so."""


class Finding(NamedTuple):
    made: bool
    result: Json = None


class UnknownOutcomes:
    """For one call. Each `settle` method gives the call's result, or None if the call is to be made."""

    def __init__(self, unit: WorkContext, tool: Tool, arguments: JsonObject, context: ToolContext) -> None:
        self._unit, self._journal = unit, unit.journal
        self._tool, self._arguments, self._context = tool, arguments, context

    @property
    def was_asked(self) -> bool:
        """Whether a person was asked about an earlier write on this call's behalf. Their word then stands."""
        request = self._journal.find(Kind.REQUEST, request_keys.repeat_request(self._context.key))
        return request is not None and request.data["kind"] == "unknown_outcome"

    async def settle_own(self, intent_key: str, intent: CallRow, *, may_be_running: bool) -> Returned | None:
        """This very call was begun before, and cut short."""
        request = request_keys.outcome_request(intent_key)
        if not self._journal.get(request_keys.decision(request)):
            found = await self.reconcile(intent["arguments"], intent.get("digest"))
            if found and found.made:
                return {"data": found.result}
            # "Not yet" proves nothing about a call that timed out and may still land.
            if found and not may_be_running and not self._journal.get(request):
                return None
        return _result_of(self._ask(request, intent["arguments"], _SAME_CALL.format(tool=self._tool.name)))

    async def settle_earlier(self, same: Effect | None, bound: BoundArguments) -> Returned | None:
        """`same` is an identical call of an earlier attempt. Without one, any failed call of the tool is a reason to
        ask, since this one may be the model's second try at it."""
        request, name = request_keys.repeat_request(self._context.key), self._tool.name
        unknown = [same] if same else self._failed_before()
        if not (unknown or self.was_asked or self._was_denied_before()):
            return None
        is_same = [effect for effect in unknown if effect is same or effect["digest"] == bound.identity.digest]
        if is_same and not self._journal.get(request_keys.decision(request)):
            effect = is_same[0]
            # The service knows the earlier call by that call's own idempotency key.
            context = replace(self._context, run_id=effect.get("run", self._context.run_id), key=effect["call"])
            found = await self.reconcile(effect["arguments"], effect["digest"], context)
            if found and found.made:
                await self._note(effect, found)
                return {"data": found.result}
        message = _SAME_CALL if is_same or not unknown else _OTHER_CALL
        arguments = head(dumps(unknown[-1]["arguments"]), 200) if unknown else ""
        decision = self._ask(request, bound.arguments, message.format(tool=name, arguments=arguments))
        for effect in unknown:
            if decision["choice"] == "answer" and effect is (is_same or unknown)[-1]:
                await self._note(effect, Finding(True, decision["value"]))
            else:
                is_unmade = decision["choice"] == "approve" and effect in is_same
                await self._note(effect, Finding(False) if is_unmade else None)
        return _result_of(decision)

    async def reconcile(
        self, arguments: JsonObject, digest: str | None, context: ToolContext | None = None
    ) -> Finding | None:
        """What the reconcile function says of a call as it was made. None if there is none, or it cannot tell."""
        if (function := self._tool.reconcile) is None:
            return None
        try:
            bound = bind(self._tool, self._with_secrets(arguments, digest), self._context)
            result = await run_function(self._tool, function, bound.kwargs, context or self._context)
        except Exception:
            logger.warning("The reconcile function of %s could not tell", self._tool.name, exc_info=True)
            return None
        return Finding(result is not None, result)

    def _with_secrets(self, arguments: JsonObject, digest: str | None) -> JsonObject:
        """The record lacks any secrets, which the call at hand has if it is the same call."""
        lost = {name for name, value in arguments.items() if has_placeholder(value) or _MASK in dumps(value)}
        if lost:
            is_same = bind(self._tool, self._arguments, self._context).identity.digest == digest
            if not is_same or lost - self._arguments.keys():
                raise LookupError(f"the values of {', '.join(sorted(lost))} were not stored")
        return arguments | {name: self._arguments[name] for name in lost}

    def _failed_before(self) -> list[Effect]:
        name, scope = self._tool.name, self._unit.scope
        failed = any(step.data.get("unknown") for step in self._journal.within(scope))
        own = effects_in(self._journal, scope) if failed else []
        unknown = [each for each in own if each["tool"] == name and each["status"] == "unknown" and "raised" in each]
        return unknown or self._unit.earlier().may_be_retried_by(self._context.key, name)

    def _was_denied_before(self) -> bool:
        rows = (step.data for step in Kind.TOOL.among(self._journal.within(self._unit.scope)))
        return any(row.get("unknown") and row.get("refused") and row["tool"] == self._tool.name for row in rows)

    def _ask(self, key: str, arguments: JsonObject, message: str) -> DecisionRow:
        details = Asked(tool=self._tool.name, arguments=arguments, message=message, call=self._context.key)
        return ask_person(self._journal, key, "unknown_outcome", details)

    async def _note(self, effect: Effect, found: Finding | None) -> None:
        """Without a finding, a person has left the outcome unknown."""
        said = "is left unknown" if found is None else "took effect" if found.made else "had no effect"
        note = NoteRow(text=f"The earlier call of {effect['tool']} {said}.", call=self._context.key)
        if found:
            note |= {"made": found.made, "result": found.result}
        await self._journal.contend((keys.settled if found else keys.left_unknown)(effect["call"]), Kind.NOTE, note)


def _result_of(decision: DecisionRow) -> Returned | None:
    if decision["choice"] == "deny":
        raise _Unsettled(denial("The call may or may not have taken effect, and must not be repeated", decision))
    return {"data": decision["value"]} if decision["choice"] == "answer" else None
