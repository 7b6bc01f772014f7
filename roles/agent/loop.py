"""The one agent loop. Specialists, the coordinator and the critic differ only in their `Agent` and `AgentInput`."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from planact.core.data.files import File, files_in
from planact.core.data.json import Json, JsonObject, dumps, find_json
from planact.core.journal import keys
from planact.core.journal.rows import ToolRow
from planact.core.llm.messages import Message, ModelRequest, Reply
from planact.core.llm.model import Model
from planact.core.llm.prompt_layout import Prompt
from planact.core.llm.tokens import head
from planact.roles.agent.conversation import Conversation
from planact.roles.agent.loop_detection import LoopDetector
from planact.roles.tools.context import Call
from planact.roles.tools.execution import shown
from planact.roles.tools.parallel_calls import call_tools
from planact.roles.tools.tool import Tool
from planact.roles.tools.workspace_tools import READING_TOOLS, question_tool
from planact.roles.work_context import Failure, WorkContext

_CORRECTIONS = 2
_GAVE_UP = "FAILED:"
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


class FollowUp(Exception):
    """Raised by an AgentInput's `accept`: the answer is good, and calls for a further one that fits `schema`."""

    def __init__(self, text: str, schema: JsonObject) -> None:
        self.text, self.schema = text, schema


async def run_agent(unit: WorkContext, agent: Agent, agent_input: AgentInput) -> Json:
    """The accepted answer. Raises Failure, with the work so far, or a Halt."""
    loop = _Loop(unit, agent, agent_input)
    try:
        return await loop.run()
    except Failure as failure:
        failure.work = failure.work or loop.work_so_far()
        raise


class _Loop:
    def __init__(self, unit: WorkContext, agent: Agent, agent_input: AgentInput) -> None:
        self._unit, self._agent, self._input = unit, agent, agent_input
        self._tools, self._schema = dict(agent.tools), agent_input.schema
        self._offer([*agent_input.extra_tools, *([question_tool(unit)] if unit.run.questions else [])])
        self._conversation = Conversation(
            unit, agent.model, agent.system, agent_input.page, agent.setup, agent_input.streams
        )
        self._progress = LoopDetector()
        self._calls: list[Call] = []
        self._last_text = ""
        self._rejections = 0

    async def run(self) -> Json:
        self._conversation.begin(self._specs)
        if self._input.page.cut and self._agent.max_steps > 1:
            self._offer(READING_TOOLS)
            self._conversation.begin(self._specs)
        for turn in range(1, self._agent.max_steps + 1):
            last = turn == self._agent.max_steps
            if last and self._calls:
                self._conversation.add(Message("user", _LAST_TURN))
            key = keys.turn(self._unit.scope, turn)
            reply = await self._conversation.reply_to(partial(self._request, key, turn), key)
            self._last_text = reply.text or self._last_text
            if not reply.calls:
                try:
                    return await self._input.accept(self._answer(reply), self._calls)
                except FollowUp as more:
                    self._schema = more.schema
                    self._conversation.add(Message("user", more.text))
                except ValueError as problem:
                    self._reject(str(problem), last)
            elif not last:
                await self._act(reply, turn)
        raise Failure(f"Stopped at the step limit of {self._agent.max_steps} turns.")

    async def _act(self, reply: Reply, turn: int) -> None:
        room = self._conversation.room_for_results(len(reply.calls))
        results = await call_tools(self._unit, self._tools, reply.calls, turn=turn, role=self._agent.name, room=room)
        for call, result in zip(reply.calls, results, strict=True):
            data = result.data
            self._calls.append(Call(call.name, call.arguments, data["ok"], data.get("error", data.get("data"))))
            files = self._files_in(data) if "files" in data or "reads" in data else []
            await self._conversation.add_result(shown(result, room), call.id, files, len(results))
            if "artifact" in data or files:
                self._offer(READING_TOOLS)
        if nudge := self._progress.observe(reply.calls, results, self._tools):
            self._conversation.add(Message("user", nudge))

    def _files_in(self, result: ToolRow) -> list[File]:
        """Those that the call made, or read from the workspace. Other data may only look like a reference."""
        known = {file.sha256 for file in self._unit.view.files().values()}
        return [file for file in dict.fromkeys(files_in(result.get("data"))) if file.sha256 in known]

    def _answer(self, reply: Reply) -> Json:
        text = reply.text.strip()
        if reply.error:
            raise ValueError(reply.error)
        if reply.truncated:
            raise ValueError("it was cut off at the token limit, so be briefer")
        if not text:
            raise ValueError("it was empty")
        if text.startswith(_GAVE_UP):
            self._last_text = ""
            raise Failure(text.removeprefix(_GAVE_UP).strip() or "The agent gave up.")
        if self._schema is None:
            return text
        is_bare_text = self._schema.get("type") == "string" and not text.startswith(('"', "```"))
        return text if is_bare_text else find_json(text)

    def _reject(self, problem: str, last: bool) -> None:
        self._rejections += 1
        if last or self._rejections > _CORRECTIONS:
            raise Failure(f"The answer was not accepted: {problem}")
        self._conversation.add(
            Message("user", f"Your reply was not accepted: {problem}\nPut that right and reply again.")
        )

    def _offer(self, tools: Sequence[Tool]) -> None:
        self._tools |= {tool.name: tool for tool in tools}
        self._specs = tuple(tool.spec for tool in self._tools.values())

    def _request(self, key: str, turn: int, messages: Sequence[Message]) -> ModelRequest:
        agent, schema, task = self._agent, self._schema, self._unit.task
        return ModelRequest(
            messages, self._specs, schema, agent.temperature, key=key, role=agent.name, task=task, turn=turn
        )

    def work_so_far(self) -> str | None:
        lines = [
            f"{call.tool}({head(dumps(call.arguments), 80)}) {'gave' if call.ok else 'failed:'} "
            + head(dumps(call.result), 150)
            for call in self._calls[-10:]
        ]
        return "\n".join([*dict.fromkeys(lines), head(self._last_text, 1000)]).strip() or None
