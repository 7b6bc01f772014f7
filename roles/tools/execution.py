"""One tool call, from the journal's point of view.

The intent is durable before the function starts, and the result is appended after it. An intent without a result is
repeated only if the tool says that this is safe; otherwise its reconcile function or a person must settle it.
"""

import logging
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from itertools import count
from typing import cast

from planact.core.data.json import JsonObject, dumps
from planact.core.errors import CutShort, ToolError, unknown
from planact.core.journal import keys, request_keys
from planact.core.journal.rows import Asked, CallRow, NoteRow, Returned, ToolRow
from planact.core.journal.steps import Kind, Step
from planact.core.llm.messages import ToolCall
from planact.core.llm.tokens import fits, preview
from planact.core.stops import Halt, Waiting
from planact.core.tables.types import filled_in, within
from planact.core.workspace import Workspace
from planact.roles.human_requests import ask_person
from planact.roles.tools.context import ToolContext
from planact.roles.tools.delivery import doubt_in
from planact.roles.tools.effects import StandIn
from planact.roles.tools.guards import BoundArguments, Refusal, allowed, approved, filtered, filtered_error
from planact.roles.tools.invoker import Unrepresentable
from planact.roles.tools.tool import Tool
from planact.roles.tools.unknown_outcomes import UnknownOutcomes
from planact.roles.work_context import WorkContext

logger = logging.getLogger("planact.tools")

_ERROR_CHARACTERS = 2000


async def call_tool(
    unit: WorkContext,
    tools: Mapping[str, Tool],
    call: ToolCall,
    key: str,
    *,
    role: str | None,
    room: int,
    artifact: str | None = None,
    my_turn: Callable[[], Awaitable[None]] | None = None,
) -> Step[ToolRow]:
    """The call's recorded result. One larger than `room` becomes the workspace's `artifact`. Raises only a Halt."""
    if recorded := unit.journal.find(Kind.TOOL, key):
        return recorded
    run, workspace = unit.run, Workspace(unit.view, key)
    read = tuple(sorted(run.guard.marks.read_before(key))) if run.guard else ()
    context = ToolContext(
        run.run_id, unit.task, role, call.name, run.caller, run.deps, run.inputs, workspace, key, room, read
    )
    data, has_run = ToolRow(tool=call.name, ok=True), True
    try:
        if call.name not in tools:
            raise ToolError(unknown("tool", call.name, tools))
        if call.error:
            raise ToolError(call.error)
        data |= cast(ToolRow, await _Execution(unit, tools[call.name], call.arguments, context, my_turn).result())
        if not data.get("reused") and not data.get("withheld"):  # a reused result has been filtered once
            data |= cast(ToolRow, await filtered(run, data["data"], context))
        types = filled_in(workspace.result_types, tools[call.name].parameters.result_types)
        if types is not None and not data.get("withheld"):
            data["types"] = types if run.result_filter is None else within(types, data["data"])
        if files := await workspace.save_files(data["data"], reused=data.get("reused", False)):
            data["files"] = list(files)
        if artifact and not fits(dumps(data["data"]), room):
            data["artifact"] = artifact
    except ToolError as error:
        # Our own refusals hold nothing of the tool's, but what its function raised may quote its data.
        has_run = bool(unit.journal.get(keys.intent(key, 1))) and not isinstance(error, Refusal)
        said = await filtered_error(run, str(error), context) if has_run else str(error)
        data |= {"ok": False, "error": said[:_ERROR_CHARACTERS] or f"{call.name} failed and gave no reason."}
        if isinstance(error, Refusal):
            data["refused"] = True
        if isinstance(error, CutShort):
            data["unknown"] = True
    if workspace.reads:
        data["reads"] = workspace.reads
    if run.guard and has_run and call.name in tools:
        opened = {source for artifact in workspace.opened for source in unit.sources_in(artifact)}
        run.guard.mark(data, tools[call.name], call.arguments, context, opened)
    return unit.journal.append(key, Kind.TOOL, data)


def shown(result: Step[ToolRow], room: int) -> str:
    """The one shape in which a model sees a result."""
    data = result.data
    if not data["ok"]:
        return dumps({"ok": False, "error": data["error"]})
    value, notes = data["data"], [data["note"]] if "note" in data else []
    if "artifact" in data:
        value, extent = preview(value, room)
        notes.append(f"Only the {extent}. The whole is the artifact {data['artifact']}.")
    return dumps({"ok": True, "data": value} | ({"note": " ".join(notes)} if notes else {}))


class _Execution:
    def __init__(
        self,
        unit: WorkContext,
        tool: Tool,
        arguments: JsonObject,
        context: ToolContext,
        my_turn: Callable[[], Awaitable[None]] | None,
    ) -> None:
        self._unit, self._journal = unit, unit.journal
        self._tool, self._arguments, self._context, self._my_turn = tool, arguments, context, my_turn
        self._unknown = UnknownOutcomes(unit, tool, arguments, context)

    async def result(self) -> Returned:
        for attempt in count(1):
            key = keys.intent(self._context.key, attempt)
            intent = self._journal.find(Kind.CALL, key)
            if self._journal.get(keys.unmade(key)):
                continue
            if intent is None or "write" not in (intent.data["effect"], self._tool.effect):
                return await self._make(key)
            # A worker that was presumed dead may only be paused, and about to make the call.
            if settled := await self._unknown.settle_own(key, intent.data, may_be_running=self._journal.shared):
                return settled
            self._mark_unmade(key)
        raise AssertionError("unreachable")

    async def _make(self, key: str) -> Returned:
        run, tool, context = self._unit.run, self._tool, self._context
        bound = await allowed(run, tool, self._arguments, context)
        earlier = await self._earlier(bound)
        # Nobody is asked about a call that will not be made.
        if not earlier or earlier.needs_a_person or run.approvals.were_asked(context.key):
            bound = await approved(self._unit, tool, bound, context)
            earlier = await self._earlier(bound) if bound.edited else earlier
        if self._my_turn:
            await self._my_turn()
        intent = CallRow(tool=tool.name, arguments=bound.arguments, effect=tool.effect)
        if tool.effect == "write":
            intent |= {"digest": bound.identity.digest, "given": bound.identity.given}
            if tool.repeatable:
                intent["repeatable"] = True
            elif instead := await self._instead_of_repeating(earlier, bound):
                return instead

        announce = partial(self._announce, key, intent)
        try:
            data = await run.invoker.invoke(tool, bound.arguments, bound.identity, bound.kwargs, context, announce)
        except Unrepresentable as error:
            if tool.effect != "write":
                raise
            return {"data": str(error), "withheld": True}  # as an error, it would invite a repeat
        except (ToolError, Halt):
            raise
        except Exception as error:
            return await self._after_failure(key, intent, error)
        if bound.edited:
            return {"data": data, "note": f"A person changed the arguments to: {dumps(bound.arguments)}."}
        return {"data": data}

    async def _announce(self, key: str, intent: CallRow) -> None:
        """Make the intent durable. No call with an effect begins once the store has a new message from the user."""
        journal, effect = self._journal, self._tool.effect
        if journal.get(key) is None:  # a retry finds it recorded
            self._unit.run.stop_for_message(keys.call_of(key))
            if effect == "read":
                journal.append(key, Kind.CALL, intent)
        if journal.get(key):
            await journal.commit()
            return
        try:
            is_recorded = await journal.commit_unless_message(key, Kind.CALL, intent)
        except BaseException:
            if effect == "write":
                self._mark_unmade(key)
            raise
        if not is_recorded:
            raise Waiting("The user has sent a message.")

    async def _after_failure(self, key: str, intent: CallRow, error: Exception) -> Returned:
        tool, doubt = self._tool, doubt_in(error)
        logger.info("Tool %s raised", tool.name, exc_info=error)
        said = f"{type(error).__name__}: {error}".removesuffix(": ")
        if tool.effect != "write" or doubt is None:
            timed_out = f"{tool.name} timed out. Ask it for less, or try another way."
            raise ToolError(timed_out if isinstance(error, TimeoutError) else said)
        if doubt != "timed out":
            found = await self._unknown.reconcile(intent["arguments"], intent["digest"])
            if found and found.made:
                return {"data": found.result}
            # The request behind a broken connection may still land, so there "not yet" proves nothing.
            raise (
                ToolError(said) if found and doubt == "raised" else CutShort(f"{said}. The call may have taken effect.")
            )
        if settled := await self._unknown.settle_own(key, intent, may_be_running=True):
            return settled
        self._mark_unmade(key)
        return await self.result()

    async def _earlier(self, bound: BoundArguments) -> StandIn | None:
        if self._tool.effect != "write" or self._tool.repeatable:
            return None
        return await self._unit.earlier().stand_in(self._context.key, bound.identity, self._unit.is_spoken_for)

    async def _instead_of_repeating(self, earlier: StandIn | None, bound: BoundArguments) -> Returned | None:
        """The result of a write that was, or may have been, made before. None if it is to be made."""
        key, name = request_keys.repeat_request(self._context.key), self._tool.name
        if earlier and earlier.effect["status"] == "done" and not self._unknown.was_asked:
            if earlier.overtaken:
                message = f"This very call of {name} was made before, and a different one since. Make it again?"
                details = Asked(tool=name, arguments=bound.arguments, message=message, call=self._context.key)
                if ask_person(self._journal, key, "approval", details)["choice"] == "approve":
                    return None
            note = "An earlier attempt made this very call; it was not repeated."
            if not self._journal.get(reused := request_keys.reused(self._context.key)):
                self._journal.append(reused, Kind.NOTE, NoteRow(text=f"{name}: {note}", warning=True))
            return {"data": earlier.effect["result"], "note": note, "reused": True}
        return await self._unknown.settle_earlier(earlier.effect if earlier else None, bound)

    def _mark_unmade(self, key: str) -> None:
        self._journal.append(
            keys.unmade(key), Kind.NOTE, NoteRow(text=f"This call of {self._tool.name} had no effect.")
        )
