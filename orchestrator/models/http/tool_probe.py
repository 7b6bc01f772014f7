"""Finding out whether a server passes tools on to its model, where its replies do not tell."""

from collections.abc import Awaitable, Callable
from functools import partial

from planact.core.llm.messages import Message, ModelRequest, Reply
from planact.core.llm.model import Probe

_ASK_FOR_A_CALL = Message("user", "This is a test. Call any one of your tools now, with short made-up arguments.")
_CAP = 1_000


async def drops_tools(
    request: ModelRequest, probe: Probe, send: Callable[[bool, ModelRequest], Awaitable[Reply]]
) -> bool:
    """Whether a model that is told to make a call makes one only as a JSON action. Its calls are never run.

    `send` takes whether to offer the tools as actions. Raises ModelError if the question is still open.
    """
    asked = ModelRequest([_ASK_FOR_A_CALL], request.tools, max_output_tokens=_CAP)
    native = await probe(asked, partial(send, False))
    if native.calls or native.truncated:
        return False
    return bool((await probe(asked, partial(send, True))).calls)
