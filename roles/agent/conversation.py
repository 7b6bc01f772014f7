"""An agent's messages: recorded a turn at a time, replayed from that record, and kept inside the context window.

A model step stores only what is new since the last one (`sent`). When compaction rewrites the history, the step is
marked `reset` and stores all of it. On a resume the stored messages are used, not freshly built ones.
"""

from collections.abc import Callable, Sequence
from functools import partial

from planact.core.data.files import File
from planact.core.data.json import JsonObject, dumps
from planact.core.journal import keys
from planact.core.journal.rows import InPart, ModelRow, Sent
from planact.core.journal.steps import Kind, Step
from planact.core.llm.faults import Fault, ModelError
from planact.core.llm.messages import Message, ModelRequest, Reply, ToolCall, ToolSpec
from planact.core.llm.model import Model
from planact.core.llm.prompt_layout import Prompt
from planact.core.llm.serialization import message_from, reply_from, spec_from, to_record
from planact.core.stops import Interrupted
from planact.roles.agent.compaction import compact
from planact.roles.agent.prepared_role import BUILT_IN
from planact.roles.work_context import Failure, WorkContext

_COMPACT_AT = 0.85  # of the room, so that a failed summary can still leave the history as it is
_BRIEF_SHARE = 0.45
_BRIEF_TOKENS = 32_000
_RESULTS_SHARE = 0.2
_RESULT_TOKENS = 6_000
_FILES_SHARE = 0.5
_MOST_FILES = 10
_OVERFLOWS = 4


class CodeChanged(Interrupted):
    """The code differs from what an unfinished task began with."""


class Conversation:
    def __init__(
        self, unit: WorkContext, model: Model, system: str, brief: Prompt, setup: JsonObject, streams: bool | str
    ) -> None:
        """`setup` has a fingerprint for each part of the code that must stay the same until the task ends."""
        self._unit, self._model, self._brief, self._setup = unit, model, brief, setup
        self._streams = streams
        self._system = Message("system", f"{system}\n\n{unit.run.instructions}" if unit.run.instructions else system)
        self._window = model.context_window
        self._messages: list[Message] = []
        self._unsent: list[Message] = []
        self._tools: Sequence[ToolSpec] | None = None
        self._schema: JsonObject | None = None
        self._last: Step[ModelRow] | None = None
        self._cutting = False
        self.was_cut = False
        """Whether earlier results were dropped with no summary."""
        self.in_part: list[InPart] = []
        """The results in the unsent messages that are not whole."""

    def begin(self, tools: Sequence[ToolSpec]) -> None:
        self._messages, self._unsent = [], self._pinned(tools)

    def add(self, message: Message) -> None:
        self._unsent.append(message)

    async def add_result(self, text: str, call_id: str, files: Sequence[File], calls: int) -> None:
        """A tool's result, with as many of its images and PDFs as fit in its share of the window."""
        room, shown = int(self._room() * _FILES_SHARE) // calls, list[File]()
        for file in (file for file in files if file.is_image or file.is_pdf):
            if len(shown) < _MOST_FILES:
                file = await self._unit.journal.read_file(file)
                if (size := Message("tool", files=(file,)).tokens) <= room:
                    room, shown = room - size, [*shown, file]
                    continue
            text += f"\n(There is no room to show {file.name} here.)"
        self.add(Message("tool", text, call_id=call_id, files=tuple(shown)))

    def room_for_results(self, calls: int) -> int:
        return max(min(int(self._room() * _RESULTS_SHARE) // calls, _RESULT_TOKENS), 100)

    async def resume(self, steps: Sequence[Step[ModelRow]]) -> None:
        """Go on from the turns that earlier units of work took."""
        for step in steps:
            await self._replay(step)
            self._hear(step)

    def follow(self, earlier: "Conversation") -> None:
        """The same as `resume`, from a conversation that this process still has."""
        self._messages, self._last, self.was_cut = earlier._messages, earlier._last, earlier.was_cut
        self._window, self._tools, self._schema = earlier._window, earlier._tools, earlier._schema

    @property
    def offered(self) -> list[str]:
        """The names of the tools in the latest request."""
        return [spec.name for spec in self._tools or ()]

    @property
    def last_calls(self) -> Sequence[ToolCall]:
        return self._messages[-1].calls

    async def reply_to(self, request: Callable[[Sequence[Message]], ModelRequest], key: str) -> Reply:
        if step := self._unit.journal.find(Kind.MODEL, key):
            self._check_setup(step)
            await self._replay(step)
        return self._hear(step or await self._ask(request))

    async def _replay(self, step: Step[ModelRow]) -> None:
        sent = [message_from(record) for record in step.data["sent"]]
        for file in (file for message in sent for file in message.files):
            file.load((await self._unit.journal.read_file(file)).data)
        self._messages = sent if step.data.get("reset") else self._messages + sent
        self._window, self._schema = step.data.get("window", self._window), step.data.get("schema", self._schema)
        if "tools" in step.data:
            self._tools = tuple(spec_from(spec) for spec in step.data["tools"])

    def _hear(self, step: Step[ModelRow]) -> Reply:
        reply = reply_from(step.data["reply"])
        self._messages.append(Message("assistant", reply.text, reply.calls, vendor=reply.vendor))
        self._unsent, self.in_part, self._last = [], [], step
        self.was_cut |= step.data.get("cut", False)
        return reply

    async def _ask(self, build: Callable[[Sequence[Message]], ModelRequest]) -> Step[ModelRow]:
        overflows = 0
        while True:
            request = build(self._messages + self._unsent)
            self._unit.run.stop_for_message(request.key)
            size = request.tokens
            if size > self._room() * _COMPACT_AT:
                await self._compact(request, size, overflows)
                request = build(self._messages + self._unsent)
            try:
                record, bound = self._record(request), partial(self._input_bound, request)
                step = await self._unit.run.gateway.ask(
                    self._model, request, record, bound=bound, streams=self._streams
                )
            except ModelError as error:
                overflows += 1
                if error.fault is not Fault.OVERFLOW or overflows > _OVERFLOWS:
                    raise Failure(f"The model refused the request: {error}", final=error.final) from None
                # If the server's figure says that this should have fitted, our estimate ran low.
                self._window = error.window if error.window and error.window < size else int(size * 0.8)
            else:
                self._messages, self._tools, self._schema = list(request.messages), request.tools, request.schema
                return step

    async def _compact(self, request: ModelRequest, size: int, attempt: int) -> None:
        pinned = self._pinned(request.tools)
        room = self._room() - sum(entry.tokens for entry in pinned) - sum(spec.tokens for spec in request.tools)
        key = keys.summary(request.key, attempt + 1)
        if history := await compact(self._unit, self._model, request, key, room, must=size > self._room()):
            self._messages, self._unsent = [], pinned + history.messages
            self._cutting |= not history.summarised

    def _pinned(self, tools: Sequence[ToolSpec]) -> list[Message]:
        room = self._room() - self._system.tokens - sum(spec.tokens for spec in tools)
        text = self._brief.render(min(int(room * _BRIEF_SHARE), _BRIEF_TOKENS))
        return [self._system, Message("user", text, files=tuple(self._brief.files))]

    def _room(self) -> int:
        """For the prompt; the rest of the window is the reply's."""
        window = min(self._window, self._model.context_window)
        return window - min(window // 4, self._model.max_output_tokens or 8_192)

    def _record(self, request: ModelRequest) -> Sent:
        record = Sent(sent=[to_record(message) for message in self._unsent])
        if not self._messages:
            record |= {"reset": True, "setup": self._setup, "window": self._window}
            if self._cutting:
                record["cut"] = True
        on_the_page = [] if self._last else [InPart(name=name) for name in self._brief.in_part]
        if in_part := [*on_the_page, *self.in_part]:
            record["in_part"] = in_part
        if not self._messages or request.schema != self._schema:
            record["schema"] = request.schema
            if most := self._model.max_output_tokens:
                record["max_output_tokens"] = most
        if request.tools != self._tools:
            record["tools"] = [to_record(spec) for spec in request.tools]
        return record

    def _input_bound(self, request: ModelRequest) -> int:
        """Bytes bound tokens. What the endpoint has already counted, it need not be guessed at again."""
        same_offer = (request.tools, request.schema) == (self._tools, self._schema)
        last = self._last.data if self._last and self._messages and same_offer else None
        # After a failed attempt the request may go to another model, or in another form.
        first_attempt = self._unit.journal.get(keys.attempt(request.key, 1)) is None
        if last and first_attempt and last["model"] == self._model.name and not last["usage"].get("estimated"):
            counted: int = last["usage"].get("input_tokens", 0)
            return counted + sum(message.bound for message in (self._messages[-1], *self._unsent))
        schema = Message("system", dumps(request.schema) if request.schema else "")
        return sum(entry.bound for entry in (*request.messages, schema)) + sum(spec.bound for spec in request.tools)

    def _check_setup(self, step: Step[ModelRow]) -> None:
        before, now = step.data.get("setup", self._setup), self._setup
        changes = [
            f"{part} was " + ("added" if part not in before else "removed" if part not in now else "changed")
            for part in sorted(before.keys() | now.keys())
            if before.get(part) != now.get(part) and not (part not in before and now[part] == BUILT_IN)
        ]
        if not changes:
            return
        raise CodeChanged(
            f"The code changed under the unfinished task {self._unit.task!r}: {', '.join(changes)}. "
            "Restore it, or start that task afresh with resume(…, restart=True) or `planact resume --restart`."
        )
