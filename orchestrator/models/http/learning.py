"""What one model has found out about its endpoint. It starts from declared data, and only grows."""

import logging
import math
from dataclasses import replace

from planact.core.data.json import json_values
from planact.core.llm.faults import Fault
from planact.core.llm.messages import NOT_RUN, Message, ModelRequest, Reply
from planact.core.llm.model import Model
from planact.models import quirks
from planact.models.capabilities import declared
from planact.models.emulation.reply_text import unopened_thought
from planact.models.http import truncation
from planact.models.http.errors import ProviderError
from planact.models.http.refusals import lessons
from planact.models.http.wire_request import WireRequest
from planact.models.lenient_json import objects
from planact.models.local.server_info import Findings

log = logging.getLogger("planact.models")

TOOL_PROTOCOLS = {"auto": (), "native": (), "json": (quirks.NO_TOOLS,), "prompt": (quirks.NO_TOOLS, quirks.NO_FORMATS)}
_MODEST_CAP = 4_096


class Lesson(Exception):
    """A reply cannot be used, for a reason that the next request will allow for."""

    def __init__(self, message: str, fault: Fault = Fault.ADAPTED, window: int | None = None) -> None:
        super().__init__(message)
        self.fault, self.window = fault, window


class Knowledge:
    """It keeps the model's `context_window` and `max_output_tokens` up to date as well."""

    def __init__(self, model: Model, provider: str, *, tool_protocol: str, api: str, window_is_given: bool) -> None:
        self._model, self._window_is_given = model, window_is_given
        self.declared = declared(provider, model.name)
        self.quirks = {*self.declared.quirks, *TOOL_PROTOCOLS[tool_protocol]}
        self.findings: Findings | None = None
        self.knows_window = window_is_given
        # What the user chose is never changed.
        self._fixed = {quirks.NO_TOOLS} if tool_protocol != "auto" else set()
        self._fixed |= {quirks.USE_CHAT, quirks.USE_RESPONSES} if api != "auto" else set()
        self._told = set(self._fixed)
        self._may_drop_tools = tool_protocol == "auto" and not self.declared.takes_tools
        self._uncut_usage: tuple[int, int] | None = None

    def limit(self, request: ModelRequest) -> int | None:
        """The limit on the reply that someone has set."""
        return min((n for n in (request.max_output_tokens, self._model.max_output_tokens) if n), default=None)

    def cap(self, request: ModelRequest) -> int:
        """The limit that is sent. Some servers refuse one that does not fit in the window beside the prompt."""
        window = self._model.context_window
        return self.limit(request) or min(self.declared.output_cap, max(window - request.tokens, window // 8, 1))

    def adapted(self, request: ModelRequest) -> tuple[ModelRequest, quirks.Quirks]:
        """A small local model copies a reply in which it wrote a call as text, so it is asked afresh for an action."""
        if self.findings and self.findings.server and quirks.NO_TOOLS not in self._fixed:
            match request.messages:
                case [*before, Message("assistant"), Message("user", correction)] if NOT_RUN in correction:
                    return replace(request, messages=before), frozenset({*self.quirks, quirks.NO_TOOLS})
        return request, frozenset(self.quirks)

    def untold(self, fall_backs: list[str]) -> list[str]:
        """The fall-backs that the user has not been told of. They count as told from now on."""
        news = [quirk for quirk in fall_backs if quirk not in self._told]
        self._told.update(news)
        return news

    def set_window(self, window: int | None) -> None:
        if window and not self._window_is_given:
            self._model.context_window, self.knows_window = window, True

    def adopt(self, findings: Findings) -> None:
        self.findings = findings
        self.set_window(findings.context_window)
        if findings.server:
            self.quirks |= declared(findings.server, self._model.name).quirks
        if findings.sees_images is False:
            self.quirks.add(quirks.NO_IMAGES)
        if findings.takes_tools:
            self._may_drop_tools = False
        elif findings.takes_tools is False and quirks.NO_TOOLS not in self._fixed:
            self.quirks.add(quirks.NO_TOOLS)

    def from_refusal(self, error: ProviderError, sent: WireRequest, *, keeps: set[str]) -> str | None:
        """What will be done differently from now on, if anything can be. `keeps` are quirks that are out of bounds."""
        model, fault, is_ours = self._model, error.fault, self._model.max_output_tokens is None
        if fault is Fault.OVERFLOW and (window := error.window):
            model.context_window = min(model.context_window, window)
            if sent.request.tokens < window and self.cap(sent.request) < sent.cap:
                return f"replies are limited to what fits in a window of {window:,} tokens"
        if fault in (Fault.REJECTED, Fault.OVERFLOW) and 0 < (limit := error.output_limit or 0) < sent.cap:
            return self._limit_to(limit)
        barred = sent.quirks | self._fixed | keeps
        if quirk := next((quirk for quirk in lessons(error, sent) if quirk not in barred), None):
            self._learn(quirk)
            return quirk
        if is_ours and sent.cap > _MODEST_CAP and fault is Fault.REJECTED and error.names(r"max_(\w+_)?tokens"):
            return self._limit_to(_MODEST_CAP)
        return None

    def from_reply(self, raw: Reply, reply: Reply, sent: WireRequest, *, checks_size: bool) -> None:
        """`raw` is the reply before its text was interpreted. Raises Lesson if part of the request was ignored."""
        if unopened_thought(raw.text):
            self.quirks.add(quirks.UNOPENED_THOUGHTS)
        if quirk := self._ignored_files(sent):
            raise Lesson(f"From now on {quirk}: the server ignores files in the form that was sent")
        if _breaks_format(raw, sent):
            self.quirks.add(quirks.IGNORES_FORMAT)
        prompt, output, cached = raw.input_tokens or 0, raw.output_tokens or 0, raw.cached_tokens
        measured = checks_size and not truncation.is_placeholder((prompt, output), self._uncut_usage)
        if prompt and self.findings and self.findings.server == "ollama":
            window = truncation.cut_by_ollama(sent, prompt, self.findings.context_window)
            if window:
                raise self._cut_prompt(prompt, window)
        if measured and truncation.cut_prompt(sent, prompt + cached):
            raise self._cut_prompt(prompt)
        if raw.calls:
            self._may_drop_tools = False
        in_doubt = self._may_drop_tools and sent.offers_tools and sent.request.may_call and not reply.calls
        if in_doubt and (quirks.NO_TOOLS in self.quirks or (measured and truncation.dropped_tools(sent, prompt))):
            raise self.ignores_tools()
        if truncation.is_uncut(prompt + cached, len(sent.payload)):  # a server that cuts repeats its count too
            self._uncut_usage = (prompt, output)

    def doubts_tools(self, request: ModelRequest, reply: Reply) -> bool:
        """Whether a reply may have been written without sight of the tools, with no count of the prompt to tell by."""
        is_native = (reply.wire or {}).get("protocol") == "native"
        is_silent = not (reply.calls or reply.error or reply.truncated) and reply.input_tokens is None
        return self._may_drop_tools and bool(request.tools) and request.may_call and is_native and is_silent

    def trust_with_tools(self) -> None:
        self._may_drop_tools = False

    def ignores_tools(self) -> Lesson:
        self._learn(quirks.NO_TOOLS)
        return Lesson(f"From now on {quirks.NO_TOOLS}: the server ignores tools")

    def _ignored_files(self, sent: WireRequest) -> str | None:
        """A server that was recognised only by this reply may have dropped some of the request's files."""
        for message in sent.messages:
            for file in message.files:
                suspects = {quirks.NO_PDFS if file.is_pdf else quirks.NO_IMAGES}
                suspects |= {quirks.FILES_APART} if message.role == "tool" else set()
                if found := suspects & (self.quirks - sent.quirks):
                    return min(found)
        return None

    def _cut_prompt(self, read: int, window: int | None = None) -> Lesson:
        window = window or (self.findings and self.findings.context_window) or math.ceil(read / 1024) * 1024
        self._model.context_window = min(self._model.context_window, window)
        advice = (
            f"the server read only {read:,} tokens of a longer prompt. Raise its context size "
            "(Ollama: OLLAMA_CONTEXT_LENGTH or num_ctx; llama.cpp: --ctx-size), or set context_window to match it"
        )
        log.warning("%s: %s", self._model.name, advice)
        return Lesson(advice, Fault.OVERFLOW, window)

    def _learn(self, quirk: str) -> None:
        self.quirks.add(quirk)
        self._told.add(quirk)

    def _limit_to(self, limit: int) -> str:
        self._model.max_output_tokens = limit
        return f"replies are limited to {limit:,} tokens"


def _breaks_format(raw: Reply, sent: WireRequest) -> bool:
    """Whether a whole answer is nothing like the schema that was sent, as it does if a gateway dropped that."""
    schema = (sent.format or {}).get("schema")
    if not schema or raw.calls or raw.truncated or raw.error or not raw.text.strip():
        return False
    answers = objects(json_values(raw.text))
    required = set(schema.get("required", ()))
    return not answers or (bool(required) and all(required.isdisjoint(answer) for answer in answers))
