"""What goes to a model and what comes back, in a form that belongs to no provider."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from planact.core.data.field_types import Arguments, Name
from planact.core.data.files import File
from planact.core.data.json import JsonObject, dumps
from planact.core.data.schema import for_prompt
from planact.core.llm.file_tokens import file_tokens
from planact.core.llm.tokens import byte_size, estimate_tokens

GAVE_UP = "FAILED:"
"""How a reply begins when its task cannot be done."""

NOT_RUN = "written as text, which was not run. Make a real call"
"""Part of the correction of a call or a query in prose, by which an adapter knows to ask in another way."""

PROBE = "probe"
"""The role of a small request that only tests the endpoint."""

_FRAMING_TOKENS = 8  # what a chat template adds around one message, call or tool


class _Sized:
    def _texts(self) -> list[str]:
        raise NotImplementedError

    @cached_property
    def tokens(self) -> int:
        """A high estimate, for fitting a context window."""
        return sum(estimate_tokens(text) + _FRAMING_TOKENS for text in self._texts())

    @cached_property
    def bound(self) -> int:
        """An upper bound, for reserving budget."""
        return sum(byte_size(text) + _FRAMING_TOKENS for text in self._texts())

    @cached_property
    def fingerprint(self) -> bytes:
        return hashlib.sha256("\0".join(self._texts()).encode(errors="replace")).digest()[:8]


@dataclass(frozen=True)
class ToolCall:
    name: Name
    arguments: Arguments = field(default_factory=dict)
    id: Name = ""
    """Set by the agent loop: nine letters and digits, unique in the conversation."""
    error: str | None = None
    """Why the arguments could not be read. Such a call never runs; the model is told this instead."""
    vendor: JsonObject | None = None
    """What the model's adapter needs in order to send this call back."""


@dataclass(frozen=True)
class Message(_Sized):
    role: Literal["system", "user", "assistant", "tool"]
    content: str = ""
    calls: tuple[ToolCall, ...] = ()
    call_id: Name | None = None
    vendor: JsonObject | None = None
    files: tuple[File, ...] = ()
    """Images and PDFs that go with a user's message or a tool's result. In a request they have their bytes."""
    shared: bool = False
    """On a system or user message: many requests are the same up to its end, so the provider should cache that much.

    What follows is cached only if the request offers tools. Without tools it is a single call, which nobody continues.
    """

    @cached_property
    def tokens(self) -> int:
        texts, unseen = self._texts(), sum(map(file_tokens, self.files))
        if self.vendor and isinstance(counted := self.vendor.get("tokens"), int):
            texts, unseen = texts[:-1], counted  # the length of encrypted reasoning says little about its size
        return unseen + sum(estimate_tokens(text) + _FRAMING_TOKENS for text in texts)

    @cached_property
    def bound(self) -> int:
        return super().bound + sum(file_tokens(file) * (2 if file.is_pdf else 1) for file in self.files)

    def _texts(self) -> list[str]:
        calls = [call.name + call.id + dumps(call.arguments) + dumps(call.vendor or "") for call in self.calls]
        text = self.content + (self.call_id or "") + "".join(file.name + file.sha256[:8] for file in self.files)
        return [text, *calls, *([dumps(self.vendor)] if self.vendor else [])]


@dataclass(frozen=True)
class ToolSpec(_Sized):
    name: Name
    description: str
    parameters: JsonObject

    def _texts(self) -> list[str]:
        return [dumps({"name": self.name, "description": self.description, "parameters": self.parameters})]


@dataclass(frozen=True)
class Usage:
    input_tokens: int = 0
    output_tokens: int = 0
    """Reasoning included."""
    cached_tokens: int = 0
    """The part of the input that the provider's cache served."""
    model_calls: int = 0
    usd: float | None = None
    """None when no price is known."""
    estimated: bool = False
    """Whether some of the count is planact's own, because the endpoint gave none."""
    cache_write_tokens: int = 0
    """The part of the input that was written to the provider's cache, which may cost more than plain input."""

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_tokens + other.cached_tokens,
            self.model_calls + other.model_calls,
            None if self.usd is None and other.usd is None else (self.usd or 0) + (other.usd or 0),
            self.estimated or other.estimated,
            self.cache_write_tokens + other.cache_write_tokens,
        )


@dataclass(frozen=True)
class ModelRequest:
    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()
    schema: JsonObject | None = None
    """The JSON Schema of the final answer, which an adapter may enforce. See also `show_schema`."""
    temperature: float | None = None
    max_output_tokens: int | None = None
    """A ceiling that the budget relies on: an adapter must send it."""
    key: str = ""
    """The step's path, such as `task/sky@1/turn/2`: the same in every run of the job, in any order."""
    role: str = ""
    task: str | None = None
    turn: int = 1
    on_text: Callable[[str], None] | None = None
    """Takes the answer's text as it arrives. None when nobody listens."""
    may_call: bool = True
    """False asks for an answer and forbids calls. The tools are still sent, so the cached prefix stays the same."""
    on_progress: Callable[[int], None] | None = None
    """Takes a rough count of the tokens written so far, reasoning and calls included. None when nobody listens."""
    show_schema: bool = False
    """The messages do not describe `schema`, so the model is yet to be shown it. See `Model.shows_schema`."""
    on_queue: Callable[[bool], None] | None = None
    """Takes True when the request begins to wait for its turn, and False when it goes out. Adapters can ignore this."""

    @property
    def tokens(self) -> int:
        """A high estimate of the prompt's size."""
        messages = self.with_schema_in_prompt().messages
        return sum([message.tokens for message in messages]) + sum([tool.tokens for tool in self.tools])

    @property
    def may_give_up(self) -> bool:
        """Whether the instructions allow a reply of "FAILED:", for which an enforced schema must then leave a way."""
        return any(GAVE_UP in message.content for message in self.messages[:1] if message.role == "system")

    def with_schema_in_prompt(self) -> "ModelRequest":
        """If the schema is yet to be shown, it is added to the instructions, where it is part of a shared prefix."""
        if not self.show_schema or self.schema is None:
            return self
        text, messages = f"Give your result as JSON that fits this schema: {for_prompt(self.schema)}", [*self.messages]
        if messages and messages[0].role == "system":
            messages[0] = replace(messages[0], content=f"{messages[0].content}\n\n{text}")
        else:
            messages.insert(0, Message("system", text))
        return replace(self, messages=messages, show_schema=False)


@dataclass(frozen=True)
class Reply:
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    reasoning: str = ""
    truncated: bool = False
    """The token limit cut the reply short."""
    input_tokens: int | None = None
    """None, here and below, where the endpoint did not say."""
    output_tokens: int | None = None
    cached_tokens: int = 0
    vendor: JsonObject | None = None
    """Fields that the endpoint wants echoed. They come back as `Message.vendor`. "tokens" may give their size."""
    wire: JsonObject | None = None
    """For people who debug: how the request was put, and the raw reply."""
    error: str | None = None
    """Why the text is no answer, such as a loop of repeated words. The model is told this, and asked again."""
    cache_write_tokens: int = 0
    usd: float | None = None
    """What the endpoint said that the request cost. It takes the place of the model's own price."""
    notes: Sequence[str] = ()
    """For the progress lines: what the adapter did otherwise than it was asked."""

    @property
    def usage(self) -> Usage:
        """What the endpoint counted. A count that it left out is zero."""
        tokens_in, tokens_out = self.input_tokens or 0, self.output_tokens or 0
        return Usage(tokens_in, tokens_out, self.cached_tokens, 1, self.usd, False, self.cache_write_tokens)
