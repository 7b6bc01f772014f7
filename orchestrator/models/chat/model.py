"""A model behind any endpoint that speaks OpenAI's chat-completions protocol."""

import asyncio
import logging
import math
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NoReturn

import anyio

from planact.core.data.json import JsonObject, digest
from planact.core.errors import ConfigError, expect, unknown
from planact.core.llm.messages import ModelRequest, Reply, Usage
from planact.core.llm.model import Fault, Model, ModelError
from planact.core.rate_limit import gate_for
from planact.core.redaction import MARK
from planact.models import prices
from planact.models.chat import quirks, truncation
from planact.models.chat.reply import first_choice, read_failed_generation, read_reply, read_usage, unopened_thought
from planact.models.chat.request import WireRequest, render
from planact.models.chat.stream import Assembler, MalformedReply, as_object, call_entries, parse, split_content
from planact.models.emulation.live_text import LiveText
from planact.models.http.endpoint import Address, locate
from planact.models.http.errors import ProviderError, read_complaint
from planact.models.local.server_info import Findings, discover

if TYPE_CHECKING:
    from planact.models.http.transport import Transport

log = logging.getLogger("planact.models")

_PROTOCOLS = {"auto": (), "native": (), "json": (quirks.NO_TOOLS,), "prompt": (quirks.NO_TOOLS, quirks.NO_FORMATS)}
_OWN_FIELDS = {"model", "messages", "tools", "stream", "n", "max_tokens", "max_completion_tokens", "response_format"}


@dataclass
class _Pool:
    transport: "Transport"
    users: int = 0


class OpenAIModel(Model):
    """A model at OpenAI, or at any server with a compatible API. One instance serves any number of runs and threads.

    Args:
        name: The model's name at the endpoint; on Azure, the deployment's.
        base_url: By default PLANACT_BASE_URL, then OPENAI_BASE_URL, then OpenAI.
        api_key: By default the key in the environment that was set for this endpoint, if there is one.
        stream: None streams only while someone listens.
        tool_protocol: Function calling ("native"), JSON actions under a schema ("json") or under the prompt alone
            ("prompt"). "auto" takes the first of these that works.
        context_window: In tokens. Found out where possible.
        max_output_tokens: The most that one reply may use, reasoning included.
        temperature: For requests that name none.
        price: Dollars for a million tokens: (input, output) or (input, output, cached input).
        timeout: Seconds for one whole request, however slowly the reply drips in.
        retries: How often a request is sent again after an outage.
        fallbacks: Models to try, in order, when this one cannot be reached.
        concurrency: Requests at a time. Like the next two, it holds for the endpoint, in the whole process.
        requests_per_minute: Requests in any 60 seconds.
        tokens_per_minute: Tokens, in and out, in any 60 seconds.
        api_version: For Azure's dated API.
        headers: Added to each request.
        extra_body: Added to each request's body, such as {"reasoning_effort": "low"}.
    """

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        stream: bool | None = None,
        tool_protocol: Literal["auto", "native", "json", "prompt"] = "auto",
        context_window: int | None = None,
        max_output_tokens: int | None = None,
        temperature: float | None = None,
        price: tuple[float, float] | tuple[float, float, float] | None = None,
        timeout: float = 600,
        retries: int = Model.retries,
        fallbacks: Sequence[Model] = (),
        concurrency: int | None = None,
        requests_per_minute: int | None = None,
        tokens_per_minute: int | None = None,
        api_version: str | None = None,
        headers: Mapping[str, str] | None = None,
        extra_body: Mapping[str, object] | None = None,
    ) -> None:
        if not isinstance(name, str) or not name.strip():
            raise ConfigError("A model needs a name, such as 'gpt-5-mini'.")
        for option, text in (("base_url", base_url), ("api_key", api_key), ("api_version", api_version)):
            expect(option, text, str | None, "a plain string")
        for option, entries in (("headers", headers), ("extra_body", extra_body)):
            expect(option, entries, Mapping | None, "a dict")
        if tool_protocol not in _PROTOCOLS:
            raise ConfigError(unknown("tool_protocol", str(tool_protocol), _PROTOCOLS))
        if not isinstance(fallbacks, Sequence) or not all(isinstance(model, Model) for model in fallbacks):
            raise ConfigError("fallbacks must be a list of models, such as [OpenAIModel('gpt-5-mini')].")
        if reserved := _OWN_FIELDS.intersection(extra_body or ()):
            raise ConfigError(f"extra_body cannot set {min(reserved)!r}: planact writes that field itself.")
        _check_at_least(0, retries=retries, temperature=temperature)
        _check_at_least(0.001, timeout=timeout)
        _check_at_least(1, context_window=context_window, max_output_tokens=max_output_tokens, concurrency=concurrency)
        _check_at_least(1, requests_per_minute=requests_per_minute, tokens_per_minute=tokens_per_minute)

        self.name = name.strip()
        self.context_window = context_window or Model.context_window
        self.max_output_tokens = max_output_tokens
        self.retries = retries
        self.fallbacks = tuple(fallbacks)
        self._stream, self._temperature, self._timeout = stream, temperature, timeout
        self._extra_body = dict(extra_body or {})
        self._window_is_known = context_window is not None
        self._rates = prices.given_rates(price) if price is not None else None
        self._listing: prices.ModelPrices | None = None
        self._pools: dict[asyncio.AbstractEventLoop, _Pool] = {}
        self._findings: Findings | None = None
        self._may_drop_tools = self._may_switch = tool_protocol == "auto"
        self._uncut_usage: tuple[int, int] | None = None
        self._quirks: set[str] = set(_PROTOCOLS[tool_protocol])
        self._move_to(locate(self.name, base_url, api_key, api_version, headers or {}))
        self._origin = digest([self._address.base_url, self.name], 8)
        self._gate.tighten(concurrency, requests_per_minute, tokens_per_minute)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r}, base_url={self._address.base_url!r})"

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[object]:
        loop = asyncio.get_running_loop()
        if loop not in self._pools:
            # Of several made at once, one is kept. The others have opened nothing.
            transport = await anyio.to_thread.run_sync(self._prepare)
            self._pools.setdefault(loop, _Pool(transport))
        pool = self._pools[loop]
        pool.users += 1
        try:
            yield self
        finally:
            pool.users -= 1
            if not pool.users:
                del self._pools[loop]
                with anyio.CancelScope(shield=True):
                    await pool.transport.close()

    @property
    def native_tools(self) -> bool:
        return quirks.NO_TOOLS not in self._quirks

    def cost(self, usage: Usage) -> float | None:
        return prices.cost(self._rates or self._listed().rates, usage)

    async def complete(self, request: ModelRequest) -> Reply:
        async with self.connect():
            return await self._take_turn(request)

    async def _take_turn(self, request: ModelRequest) -> Reply:
        tokens = 0
        if self._gate.counts_tokens:
            tokens = sum(part.tokens for part in (*request.messages, *request.tools)) + (self._ceiling(request) or 0)
        ticket = await self._gate.enter(tokens)
        try:
            reply = await self._exchange(self._render(request))
        except ModelError as error:
            self._gate.leave(ticket, tokens=None if error.billed else 0, refused=error.fault is Fault.RATE_LIMITED)
            raise
        except BaseException:
            self._gate.leave(ticket)
            raise
        used = reply.input_tokens and reply.output_tokens and reply.input_tokens + reply.output_tokens
        self._gate.leave(ticket, tokens=used, served=True)
        return reply

    def _render(self, request: ModelRequest) -> WireRequest:
        """Its `body` is exactly what `complete` would send now."""
        known = frozenset(self._quirks)
        settings: JsonObject = {"model": self.name, **self._extra_body}
        if (ceiling := self._ceiling(request)) is not None:
            settings[self._limit_name] = ceiling
        if (temperature := self._temperature if request.temperature is None else request.temperature) is not None:
            settings["temperature"] = temperature
        if (request.on_text is not None if self._stream is None else self._stream) and quirks.NO_STREAM not in known:
            settings |= {"stream": True, "stream_options": {"include_usage": True}}
        return render(request, settings, known, self._origin)

    def _ceiling(self, request: ModelRequest) -> int | None:
        return min((n for n in (request.max_output_tokens, self.max_output_tokens) if n is not None), default=None)

    async def _exchange(self, sent: WireRequest) -> Reply:
        from planact.models.http.transport import ConnectionFailed, HttpError

        live = LiveText(sent, sent.request.on_text) if sent.request.on_text else None
        assembler, streamed = Assembler(live.feed if live else None), "stream" in sent.settings
        try:
            completion = await self._transport.complete(
                sent.payload, assembler, streamed=streamed, seconds=self._timeout
            )
            reply = await self._read(completion, sent)
        except HttpError as refusal:
            complaint = read_complaint(parse(refusal.body) or refusal.body.decode(errors="replace"), refusal.status)
            salvaged = read_failed_generation(complaint.error, {"error": complaint.error}, sent)
            reply = salvaged or self._refuse(
                complaint, sent, refusal.headers, Reply() if complaint.is_about_the_reply else None
            )
        except ConnectionFailed as error:
            raise self._error(Fault.UNAVAILABLE, str(error), Reply() if error.sent else None) from None
        except MalformedReply as error:
            raise self._error(Fault.UNAVAILABLE, f"got {error}", Reply()) from None
        if live and not (reply.calls and sent.uses_actions):
            live.finish(reply.text)
        return reply

    async def _read(self, completion: JsonObject, sent: WireRequest) -> Reply:
        choice = first_choice(completion)
        message = as_object(choice.get("message"))
        prompt, output, cached = read_usage(completion)
        billed = Reply(input_tokens=prompt, output_tokens=output, cached_tokens=cached)
        if completion.get("error") or choice.get("error") or (not choice and "message" in completion):
            complaint = read_complaint(choice if choice.get("error") else completion, None)
            salvaged = read_failed_generation(complaint.error, completion, sent)
            return salvaged or self._refuse(complaint, sent, {}, billed if message or prompt or output else None)
        if (finish := choice.get("finish_reason")) in ("error", "insufficient_system_resource", "abort"):
            raise self._error(Fault.UNAVAILABLE, f"the server gave up on the reply ({finish})", billed)
        if finish == "content_filter" or (message.get("refusal") and not message.get("content")):
            raise self._error(Fault.REJECTED, f"refused: {message.get('refusal') or 'content filter'}", billed)

        reply = read_reply(completion, sent)
        if unopened_thought(split_content(message.get("content"))[0]):
            self._quirks.add(quirks.UNOPENED_THOUGHTS)
        if (findings := self._findings) is None:
            findings = await discover(completion, self.name, self._address.base_url, self._transport.look_up)
            self._adopt(findings)
        prompt, output = prompt or 0, output or 0
        measured = not truncation.is_placeholder((prompt, output), self._uncut_usage)
        if measured and truncation.cut_prompt(sent, prompt + cached):
            window = self._shrink_window(findings.context_window or math.ceil(prompt / 1024) * 1024)
            advice = (
                f"the server read only {prompt:,} tokens of a longer prompt. Raise its context size "
                "(Ollama: OLLAMA_CONTEXT_LENGTH or num_ctx; llama.cpp: --ctx-size), or set context_window to match it"
            )
            log.warning("%s: %s", self.name, advice)
            raise self._error(Fault.OVERFLOW, advice, billed, window=window)
        if self._may_drop_tools and sent.tools and not sent.uses_actions:
            if call_entries(message):
                self._may_drop_tools = False
            elif not reply.calls and (
                quirks.NO_TOOLS in self._quirks or (measured and truncation.dropped_tools(sent, prompt))
            ):
                self._quirks.add(quirks.NO_TOOLS)
                raise self._error(Fault.ADAPTED, f"the server ignores tools; from now on {quirks.NO_TOOLS}", billed)
        if truncation.is_uncut(prompt + cached, len(sent.payload)):  # a server that cuts repeats its count too
            self._uncut_usage = (prompt, output)
        return reply

    def _refuse(
        self, complaint: ProviderError, sent: WireRequest, headers: Mapping[str, str], billed: Reply | None
    ) -> NoReturn:
        """Learn what there is to learn from a complaint, and raise it."""
        fault = complaint.fault
        said = f"{complaint.message} (HTTP {complaint.status})" if complaint.status else complaint.message
        asked = sent.settings.get("max_tokens") or sent.settings.get("max_completion_tokens") or 0
        if fault in (Fault.REJECTED, Fault.OVERFLOW) and 0 < (limit := complaint.output_limit or 0) < asked:
            self.max_output_tokens = limit
            raise self._error(Fault.ADAPTED, f"{said}; from now on replies are limited to {limit:,} tokens", billed)
        if complaint.may_hold_a_lesson:
            settled = sent.quirks if self._may_switch else sent.quirks | {quirks.NO_TOOLS}
            if quirk := quirks.lesson(complaint.text, sent.body, sent.schema, settled):
                self._quirks.add(quirk)
                raise self._error(Fault.ADAPTED, f"{said}; from now on {quirk}", billed)
        if fault is Fault.REJECTED and billed:
            fault = Fault.UNAVAILABLE  # the request was taken; it is this one reply that went wrong
        window = self._shrink_window(complaint.window) if fault is Fault.OVERFLOW else None
        if complaint.status == 401 and not self._address.headers:
            said += ". No key was sent: pass api_key=, or set PLANACT_API_KEY together with PLANACT_BASE_URL"
        raise self._error(fault, said, billed, window=window, retry_after=complaint.retry_after(headers))

    def _error(
        self,
        fault: Fault,
        said: str,
        billed: Reply | None,
        *,
        window: int | None = None,
        retry_after: float | None = None,
    ) -> ModelError:
        for secret in self.secrets:  # servers quote the key that they refuse
            said = said.replace(secret, MARK)
        message = f"{self._address.base_url}: {said}"
        return ModelError(fault, message, billed=billed, window=window, retry_after=retry_after)

    def _move_to(self, address: Address) -> None:
        self._address = address
        self.secrets = address.secrets
        self._gate = gate_for(address.base_url)
        self._limit_name = "max_completion_tokens" if address.runs_openai else "max_tokens"
        if address.runs_openai:
            self._may_drop_tools = False
            self._quirks |= {quirks.no_keyword("minLength"), quirks.no_keyword("maxLength")}

    def _prepare(self) -> "Transport":
        """The slow part of connecting: imports, certificates and the price list."""
        from planact.models.http.transport import Transport

        self._listed()
        return Transport(self._address)

    def _listed(self) -> prices.ModelPrices:
        if self._listing is None:
            self._listing = prices.look_up(self.name, self._address)
            if self._listing.context_window and not self._window_is_known:
                self.context_window = self._listing.context_window
        return self._listing

    @property
    def _transport(self) -> "Transport":
        return self._pools[asyncio.get_running_loop()].transport

    def _adopt(self, findings: Findings) -> None:
        self._findings = findings
        if findings.context_window and not self._window_is_known:
            self.context_window = findings.context_window
        if findings.takes_tools:
            self._may_drop_tools = False
        elif findings.takes_tools is False and self._may_switch:
            self._quirks.add(quirks.NO_TOOLS)

    def _shrink_window(self, window: int | None) -> int | None:
        if window:
            self.context_window = min(self.context_window, window)
        return window


def _check_at_least(least: float, **numbers: float | None) -> None:
    for name, value in numbers.items():
        if value is not None and not (isinstance(value, int | float) and value >= least):
            raise ConfigError(f"{name} must be a number, at least {least}, not {value!r}.")
