"""The one agent loop. Specialists and the critic differ only in their `Agent` and `AgentInput`.

The coordinator extends it, since its calls become tasks: see `planner/coordinator/round.py`.
"""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from planact.core.data.files import File, files_in
from planact.core.data.json import Json, JsonObject, dumps
from planact.core.data.schema import Shape
from planact.core.data.tables import is_table
from planact.core.journal import keys
from planact.core.journal.rows import InPart, ToolRow
from planact.core.journal.steps import Step
from planact.core.llm.messages import Message, ModelRequest, Reply, ToolCall
from planact.core.llm.model import Model
from planact.core.llm.prompt_layout import Prompt
from planact.core.llm.tokens import head
from planact.roles.agent.conversation import Conversation
from planact.roles.agent.loop_detection import LoopDetector, sighting_of
from planact.roles.agent.replies import GaveUp, correction, parsed, text_of
from planact.roles.agent.second_asking import Objector, StandingAnswer, leaves_answer_standing, sent_back
from planact.roles.tools.context import Call
from planact.roles.tools.execution import shown
from planact.roles.tools.parallel_calls import call_tools
from planact.roles.tools.tool import Tool
from planact.roles.tools.workspace_tools import READING_TOOLS, question_tool
from planact.roles.work_context import Failure, WorkContext

_CORRECTIONS = 2
_DONE_IN_PART = re.compile(r"\A\W{0,2}PARTIAL:(.*)|^\W{0,2}PARTIAL:(.*(?:\n.+)*)\Z", re.MULTILINE)
_WAS_CUT = "The model gave no summary of its long history, so it answered without its earlier results."
_LAST_TURN = "This is your last turn, and no more tools will run. Reply with your result now."


@dataclass(frozen=True)
class Agent:
    """A role made ready to work: its model chosen, its toolsets open."""

    name: str
    system: str
    model: Model
    tools: Mapping[str, Tool] = field(default_factory=dict)
    max_steps: int = 10
    temperature: float | None = None
    setup: JsonObject = field(default_factory=dict)
    """Fingerprints of the user's code, by which a resume notices a change."""


@dataclass(frozen=True)
class AgentInput:
    page: Prompt
    accept: Callable[[Json, list[Call]], Awaitable[Json]]
    """Turns an answer into the result, given the calls made. Its ValueError goes back to the model."""
    schema: JsonObject | None = None
    """None for an answer in plain text."""
    extra_tools: Sequence[Tool] = ()
    streams: bool | str = False
    """Whether listeners get the answer as it arrives, or which field of it."""
    objector: Objector | None = None
    """Looks at a result that was accepted, and may have it sent back once."""


class FollowUp(Exception):
    """Raised by an AgentInput's `accept`: the answer is good, and calls for a further one that fits `schema`."""

    def __init__(self, text: str, schema: JsonObject) -> None:
        self.text, self.schema = text, schema


async def run_agent(unit: WorkContext, agent: Agent, agent_input: AgentInput) -> Json:
    """The accepted answer. Raises Failure, with the work so far, or a Halt."""
    return await AgentLoop(unit, agent, agent_input).run()


def _in_part(call: ToolCall, result: ToolRow) -> InPart | None:
    """A result that is too large to show, a query's first rows, or the first page of a text."""
    if "artifact" in result:
        return InPart(name=result["artifact"], tool=call.name)
    if not isinstance(data := result.get("data"), dict):
        return None
    if is_table(data) and data.get("truncated"):
        return InPart(name="", tool=call.name)
    is_first_page = "next_offset" in data and not (call.arguments.get("offset") or call.arguments.get("page"))
    if is_first_page and call.name in ("read_artifact", "read_document"):
        return InPart(name=data.get("source") or call.arguments.get("name", ""))
    return None


class AgentLoop:
    def __init__(self, unit: WorkContext, agent: Agent, agent_input: AgentInput) -> None:
        self.unit, self.agent, self._input = unit, agent, agent_input
        self.tools, self._schema = dict(agent.tools), agent_input.schema
        self.offer([*agent_input.extra_tools, *([question_tool(unit)] if unit.run.questions else [])])
        self.conversation = Conversation(
            unit, agent.model, agent.system, agent_input.page, agent.setup, agent_input.streams
        )
        self.loops = LoopDetector()
        self.gap: str | None = None
        """What the latest answer says is left undone."""
        self.gave_up = False
        self._calls: list[Call] = []
        self._last_text = ""
        self._rejections = self._misfits = 0
        self._standing: StandingAnswer | None = None

    async def run(self) -> Json:
        try:
            return await self._take_turns(await self.begin())
        except Exception as error:
            if self._standing and leaves_answer_standing(error):
                self.gap = self._standing.gap
                return self._standing.result
            if isinstance(error, Failure):
                error.work = error.work or self._work_so_far()
            raise

    async def begin(self) -> int:
        """Open the conversation. Returns the number of the first turn."""
        self.conversation.begin(self._specs)
        if self._input.page.cut and self.agent.max_steps > 1:
            self.offer(READING_TOOLS)
            self.conversation.begin(self._specs)
        return 1

    async def accept(self, answer: Json) -> Json:
        return await self._input.accept(answer, self._calls)

    async def act(self, reply: Reply, turn: int) -> Json:
        """Make a reply's calls. Anything but None ends the loop, as its result."""
        room = self.conversation.room_for_results(len(reply.calls))
        results = await call_tools(self.unit, self.tools, reply.calls, turn=turn, role=self.agent.name, room=room)
        await self.observe(reply.calls, results)

    async def observe(self, calls: Sequence[ToolCall], results: Sequence[Step[ToolRow]]) -> None:
        room = self.conversation.room_for_results(len(calls))
        for call, result in zip(calls, results, strict=True):
            data = result.data
            self._calls.append(Call(call.name, call.arguments, data["ok"], data.get("error", data.get("data"))))
            files = self._files_in(data) if "files" in data or "reads" in data else []
            await self.conversation.add_result(shown(result, room), call.id, files, len(results))
            if part := _in_part(call, data):
                self.conversation.in_part.append(part)
            if "artifact" in data or files:
                self.offer(READING_TOOLS)
        if nudge := self.loops.note(sighting_of(calls, results, self.tools)):
            self.conversation.add(Message("user", nudge))

    def offer(self, tools: Sequence[Tool]) -> None:
        self.tools |= {tool.name: tool for tool in tools}
        self._specs = tuple(tool.spec for tool in self.tools.values())

    def withdraw(self, name: str) -> None:
        del self.tools[name]
        self.offer([])

    async def _take_turns(self, first: int) -> Json:
        most = max(self.agent.max_steps, first)
        for turn in range(first, most + 1):
            last = turn == most
            if last and self._calls:
                self.conversation.add(Message("user", _LAST_TURN))
            key = keys.turn(self.unit.scope, turn)
            reply = await self.conversation.reply_to(partial(self.request, key, turn, last), key)
            self._last_text = reply.text or self._last_text
            if not reply.calls:
                text = None
                try:
                    text = self._answer(reply)
                    result = await self.accept(self._parsed(text))
                    if last or not await self._sends_back(result, turn):
                        return result
                except FollowUp as more:
                    self._schema = more.schema
                    self.conversation.add(Message("user", more.text))
                except ValueError as problem:
                    self._reject(str(problem), last)
                    self._misfits += text is not None and self._misses_schema(text)
            elif not last and (result := await self.act(reply, turn)) is not None:
                return result
        raise Failure(f"Stopped at the step limit of {self.agent.max_steps} turns.")

    async def _sends_back(self, result: Json, turn: int) -> bool:
        if self._input.objector is None or self._standing:
            return False
        if (message := await sent_back(self.unit, self.agent.model, turn, self._input.objector, result)) is None:
            return False
        self._standing = StandingAnswer(result, self.gap)
        self._rejections = self._misfits = 0  # or it may be told to call a tool, and be offered none
        self.conversation.add(Message("user", message))
        return True

    def _files_in(self, result: ToolRow) -> list[File]:
        """Those that the call made, or read from the workspace. Other data may only look like a reference."""
        known = {file.sha256 for file in self.unit.view.files().values()}
        return [file for file in dict.fromkeys(files_in(result.get("data"))) if file.sha256 in known]

    def _answer(self, reply: Reply) -> str:
        untried = ". If you need a tool, call it and write nothing else" if self.tools and not self._calls else ""
        try:
            text = text_of(reply, untried)
        except GaveUp:
            self._last_text, self.gave_up = "", True
            raise
        part = _DONE_IN_PART.search(text)
        if part or self._misfits < _CORRECTIONS:  # a reply that is held to the schema cannot repeat its gap
            self.gap = part and ((part[1] or part[2] or "").strip("*_ \n") or "Part of the work was not done.")
        if self.conversation.was_cut:
            self.gap = self.gap or _WAS_CUT
        return text

    def _parsed(self, text: str) -> Json:
        text = text if self._schema is None else _DONE_IN_PART.sub("", text).strip()
        return parsed(text, self._schema, self.unit.view.files)

    def _misses_schema(self, text: str) -> bool:
        """Whether it was an answer's form that was wrong, and not only its content."""
        try:
            Shape(self._schema or {}).parse(self._parsed(text))
        except ValueError:
            return True
        return False

    def _reject(self, problem: str, last: bool) -> None:
        self._rejections += 1
        if last or self._rejections > _CORRECTIONS:
            raise Failure(f"The answer was not accepted: {problem}")
        self.conversation.add(correction(problem))

    def request(self, key: str, turn: int, last: bool, messages: Sequence[Message]) -> ModelRequest:
        # Many servers enforce a schema only in a request without tools, so the last try at its form has none.
        agent, tools = self.agent, self._specs if self._misfits < _CORRECTIONS else ()
        place: JsonObject = {"key": key, "role": agent.name, "task": self.unit.task, "turn": turn}
        return ModelRequest(messages, tools, self._schema, agent.temperature, may_call=not (last and tools), **place)

    def _work_so_far(self) -> str | None:
        lines = [
            f"{call.tool}({head(dumps(call.arguments), 80)}) {'gave' if call.ok else 'failed:'} "
            + head(dumps(call.result), 150)
            for call in self._calls[-10:]
        ]
        return "\n".join([*dict.fromkeys(lines), head(self._last_text, 1000)]).strip() or None
