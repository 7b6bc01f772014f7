"""One request of a map step, with the corrections that its reply may need. It has no tools."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count

from planact.core.data.json import Json, JsonObject, dumps
from planact.core.journal import keys
from planact.core.journal.rows import Sent
from planact.core.journal.steps import Kind
from planact.core.llm.faults import Fault, ModelError
from planact.core.llm.messages import Message, ModelRequest, Reply
from planact.core.llm.model import Model
from planact.core.llm.serialization import reply_from, to_record
from planact.core.llm.tokens import head
from planact.core.stops import Outage
from planact.roles.agent.replies import correction, parsed, text_of
from planact.roles.work_context import Failure, WorkContext

_CORRECTIONS = 2


class TooLong(Exception):
    """The input did not fit the model's window, or the result did not fit its reply."""

    def __init__(self, window: int | None = None) -> None:
        self.window = window


@dataclass(frozen=True)
class Ask:
    model: Model
    place: str
    """Its turns' keys are under this one."""
    messages: Sequence[Message]
    schema: JsonObject | None

    def request(self, turn: int = 1, later: Sequence[Message] = ()) -> ModelRequest:
        key = keys.turn(self.place, turn)
        messages = [*self.messages, *later]
        return ModelRequest(
            messages, schema=self.schema, show_schema=True, key=key, role="map", task=keys.task_of(key), turn=turn
        )

    def first_record(self) -> Sent:
        record = Sent(sent=[to_record(message) for message in self.messages], reset=True, schema=self.schema)
        record["window"] = self.model.context_window
        if most := self.model.max_output_tokens:
            record["max_output_tokens"] = most
        return record

    async def reply(
        self, unit: WorkContext, turn: int = 1, later: Sequence[Message] = (), *, streams: bool = False
    ) -> Reply:
        """The recorded reply, or else the model's. Raises TooLong, Failure or a Halt."""
        request = self.request(turn, later)
        if (step := unit.journal.find(Kind.MODEL, request.key)) is None:
            unit.run.stop_for_message(request.key)
            record = Sent(sent=[to_record(later[-1])]) if later else self.first_record()
            try:
                step = await unit.run.gateway.ask(
                    self.model, request, record, bound=partial(input_bound, request), streams=streams
                )
            except Outage:
                is_item = keys.without_item(unit.task or "") != unit.task
                if (
                    is_item
                    and not self.model.sees_images
                    and any(f.is_image for each in request.messages for f in each.files)
                ):
                    raise Failure(
                        f"It has a scan or an image, and {self.model.name} sees none. Use a model that does.",
                        final=True,
                    ) from None
                raise
            except ModelError as error:
                if error.fault is Fault.OVERFLOW:
                    raise TooLong(error.window) from None
                raise Failure(f"The model refused the request: {error}", final=error.final) from None
        return reply_from(step.data["reply"])

    async def answer(
        self,
        unit: WorkContext,
        accept: Callable[[Json], Awaitable[Json]],
        *,
        may_split: bool = False,
        streams: bool = False,
    ) -> Json:
        """What `accept` makes of the reply. With `may_split`, a reply that is cut off raises TooLong."""
        later: list[Message] = []
        for turn in count(1):
            reply = await self.reply(unit, turn, later, streams=streams)
            if may_split and reply.truncated and not reply.error:
                raise TooLong
            try:
                return await accept(parsed(text_of(reply), self.schema, unit.view.files))
            except ValueError as problem:
                if turn > _CORRECTIONS:
                    raise Failure(
                        f"The answer was not accepted: {problem}", work=head(reply.text, 1000) or None
                    ) from None
                later += [Message("assistant", reply.text, vendor=reply.vendor), correction(str(problem))]
        raise AssertionError("unreachable")


def input_bound(request: ModelRequest) -> int:
    """No token is shorter than a byte. The schema may be sent twice: as text, and as the format of the reply."""
    schema = Message("system", dumps(request.schema) if request.schema else "")
    return sum(message.bound for message in request.messages) + 2 * schema.bound
