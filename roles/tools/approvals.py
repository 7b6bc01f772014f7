"""A person's say over a call. It is bound to the call that they saw, and no later change to the tool undoes it."""

import logging

from planact.core.data.json import JsonObject, jsonable
from planact.core.journal import keys, request_keys
from planact.core.journal.rows import Asked, DecisionRow, KnownCall, RequestRow
from planact.core.journal.steps import Journal, Kind, Step, Steps
from planact.roles.human_requests import approvals_of, ask_for_approval
from planact.roles.tools.call_user_code import call
from planact.roles.tools.context import ToolContext
from planact.roles.tools.identity import CallIndex, Identity
from planact.roles.tools.outside_guard import OutsideGuard
from planact.roles.tools.tool import Tool

logger = logging.getLogger("planact.tools")


class Approvals:
    def __init__(self, journal: Journal, guard: OutsideGuard | None) -> None:
        self._journal, self._guard = journal, guard
        self._refused = CallIndex[KnownCall]()
        self._decisions_seen = -1

    async def decision_on(
        self, tool: Tool, context: ToolContext, arguments: JsonObject, identity: Identity, reply: str | None
    ) -> DecisionRow | None:
        """None if the call needs no approval. Raises Waiting until a person has decided."""
        journal, guard, key = self._journal, self._guard, context.key
        must_ask = self.were_asked(key) or self._is_refused(identity) or await _tool_asks(tool, arguments)
        if not (must_ask or (guard and await guard.holds_back(tool, arguments, identity, context.read))):
            return None

        def shows_this_call(request: Step[RequestRow]) -> bool:
            # A changed default makes an approval void, but not a denial.
            decision = journal.find(Kind.DECISION, request_keys.decision(request.key))
            if decision and decision.data["choice"] == "deny" and request.data.get("given") == identity.given:
                return True
            return request_keys.digest_in(request.key) in identity.digests(request.data["arguments"])

        message = f"Allow this call of {tool.name}?"
        details = Asked(tool=tool.name, arguments=arguments, message=message, call=key, given=identity.given)
        request = request_keys.call_approval(key, identity.digest)
        if guard and context.read and not journal.get(request):
            details = guard.explained(details, context.read, is_only_reason=not must_ask)
            if reply := place[0] if (place := keys.place_of_call(key)) else reply:
                details["reply"] = reply
        return ask_for_approval(journal, request, "approval", details, shows_this_call)

    def were_asked(self, call: str) -> bool:
        return bool(approvals_of(self._journal, call))

    def _is_refused(self, identity: Identity) -> bool:
        """Anywhere in the run: the same call may come again from a later turn, a repair, a revision or a restart."""
        if (decisions := len(self._journal.of_kind(Kind.DECISION))) > self._decisions_seen:
            for refused in refused_calls(self._journal, max(self._decisions_seen, 0)):
                self._refused.add(refused)
            self._decisions_seen = decisions
        return bool(self._refused.find(identity))


def refused_calls(journal: Steps, after: int = 0) -> list[KnownCall]:
    """Those that a person denied, or allowed only with other arguments. `after` skips that many decisions."""
    refused = [] if after else [call for fork in journal.of_kind(Kind.FORK) for call in fork.data.get("refused", ())]
    for decision in journal.of_kind(Kind.DECISION)[after:]:
        request = journal.find(Kind.REQUEST, request_keys.request_decided(decision.key))
        if request and (digest := request_keys.digest_in(request.key)):
            row = request.data
            if _refuses(decision.data, row):
                known = KnownCall(
                    call=row["call"], tool=row["tool"], arguments=row["arguments"], digest=digest, given=row["given"]
                )
                refused.append(known)
    return refused


def was_refused(journal: Steps, call: str) -> bool:
    decided = (
        (journal.find(Kind.DECISION, request_keys.decision(each.key)), each) for each in approvals_of(journal, call)
    )
    return any(decision and _refuses(decision.data, request.data) for decision, request in decided)


def _refuses(decision: DecisionRow, request: RequestRow) -> bool:
    return decision["choice"] == "deny" or decision.get("arguments", request["arguments"]) != request["arguments"]


async def _tool_asks(tool: Tool, arguments: JsonObject) -> bool:
    if not callable(tool.approval):
        return tool.approval
    try:
        return bool(await call(tool.approval, jsonable(arguments)))
    except Exception:
        logger.exception("The approval predicate of %s failed, so a person is asked", tool.name)
        return True
