"""What every model behind HTTP does, whatever its protocol: its settings, and one request from start to end."""

import time
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, ClassVar, Literal

import anyio

from planact.core.data.json import JsonObject, digest, dumps
from planact.core.errors import ConfigError, expect, unknown
from planact.core.llm.batches import BatchApi
from planact.core.llm.faults import Fault, ModelError
from planact.core.llm.messages import ModelRequest, Reply, Usage
from planact.core.llm.model import Model, Probe
from planact.core.llm.model_names import EXAMPLE
from planact.core.rate_limit import MINUTE, RateLimiter, gate_for
from planact.models import quirks
from planact.models.batches.base import HttpBatches
from planact.models.batches.link import ModelLink, settings_for_batches
from planact.models.emulation.reply_text import failed_generation, interpret
from planact.models.http import rate_headers
from planact.models.http.body_reader import BodyReader, MalformedReply
from planact.models.http.caching import FirstWriters
from planact.models.http.cures import cure
from planact.models.http.endpoint import Address, KeyFunction, locate
from planact.models.http.errors import ConnectionFailed, ProviderError
from planact.models.http.learning import TOOL_PROTOCOLS, Knowledge, Lesson
from planact.models.http.pools import Pools
from planact.models.http.protocol import Declined, Protocol
from planact.models.http.tool_probe import drops_tools
from planact.models.http.usage import counted
from planact.models.http.watcher import Repeating, Watcher, ends_in_a_loop, shortened
from planact.models.http.wire_record import settings_of, wire_record
from planact.models.http.wire_request import WireRequest, prepare, response_format
from planact.models.lenient_json import as_object, text_of
from planact.models.local.server_info import discover
from planact.models.prices import Prices
from planact.models.providers import ANTHROPIC, OPENAI, PROVIDERS, Provider, split_prefix
from planact.models.quirks import Quirks

if TYPE_CHECKING:
    from planact.models.http.transport import Transport

_LONG_REPLY = 4_096  # tokens
_WITH_BATCHES = ("", "openai", "azure", "anthropic", "groq")  # an unknown server may be a gateway to one of these


class HttpModel(Model):
    shows_schema = True
    on_exchange: Callable[[JsonObject], None] | None = None
    """Takes each request's body with its raw reply or its error, for a bug report."""

    _PROVIDER: ClassVar[Provider | None] = None
    _SERVER: ClassVar[str] = ""
    """The kind of server, where the class stands for one."""
    _APIS: ClassVar[tuple[str, ...]]
    _BATCHES: ClassVar[type[HttpBatches]]
    _OWN_FIELDS: ClassVar[tuple[str, ...]]
    """Of the body. `extra_body` may not set them."""

    def __init__(
        self,
        name: str,
        *,
        api: Literal["auto", "chat", "responses", "messages"] = "auto",
        base_url: str | None = None,
        api_key: str | KeyFunction | None = None,
        stream: bool | None = None,
        tool_protocol: Literal["auto", "native", "json", "prompt"] = "auto",
        context_window: int | None = None,
        max_output_tokens: int | None = None,
        temperature: float | None = None,
        price: Sequence[float] | None = None,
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
        named, self.name = self._split(name)
        for option, text in (("base_url", base_url), ("api_version", api_version)):
            expect(option, text, str | None, "a plain string")
        if not callable(api_key):
            expect("api_key", api_key, str | None, "a plain string, or a function that gives one")
        for option, entries in (("headers", headers), ("extra_body", extra_body)):
            expect(option, entries, Mapping | None, "a dict")
        for option, choice, known in (
            ("api", api, ("auto", *self._APIS)),
            ("tool_protocol", tool_protocol, TOOL_PROTOCOLS),
        ):
            if choice not in tuple(known):
                raise ConfigError(unknown(option, str(choice), known))
        if not isinstance(fallbacks, Sequence) or not all(isinstance(model, Model) for model in fallbacks):
            raise ConfigError(f"fallbacks must be a list of models, such as [OpenAIModel({EXAMPLE!r})].")
        if reserved := set(self._OWN_FIELDS).intersection(extra_body or ()):
            raise ConfigError(f"extra_body cannot set {min(reserved)!r}: planact writes that field itself.")
        _check_at_least(0, retries=retries, temperature=temperature)
        _check_at_least(0.001, timeout=timeout)
        _check_at_least(1, context_window=context_window, max_output_tokens=max_output_tokens, concurrency=concurrency)
        _check_at_least(1, requests_per_minute=requests_per_minute, tokens_per_minute=tokens_per_minute)

        self.context_window = context_window or Model.context_window
        self.max_output_tokens, self.retries, self.fallbacks = max_output_tokens, retries, tuple(fallbacks)
        self._api, self._stream, self._temperature, self._timeout = api, stream, temperature, timeout
        self._extra_body = dict(extra_body or {})
        address = locate(self.name, named, base_url=base_url, api_key=api_key, api_version=api_version, headers=headers)
        # Behind a gateway the prefix names the provider, except "openai" and "anthropic", which may mean a protocol.
        provider = address.provider or (None if named in (OPENAI, ANTHROPIC) else named)
        self._provider = provider.prefix if provider else self._SERVER
        self._knowledge = knowledge = Knowledge(
            self, self._provider, tool_protocol=tool_protocol, api=api, window_is_given=context_window is not None
        )
        write_factor = max(knowledge.declared.cache_write_factor, 1.25 if named is ANTHROPIC else 1)
        self._prices = Prices(
            self.name, address, price, self._extra_body, write_factor=write_factor, on_window=knowledge.set_window
        )
        self._batch_settings = settings_for_batches(self._extra_body, is_claude=self._PROVIDER is ANTHROPIC)
        self._batch_prices = Prices(self.name, address, price, self._batch_settings, write_factor=write_factor)
        self.usual_output_tokens = knowledge.declared.output_cap
        self._origin = digest([address.base_url, self.name], 8)
        self._paused_until = 0.0
        self._one_probe = RateLimiter().tighten(1)  # a lock that any thread and event loop can wait for
        self._first_writers = FirstWriters() if write_factor > 1 else None
        self._move_to(address)
        self._gate.tighten(concurrency, requests_per_minute, tokens_per_minute)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r}, base_url={self._address.base_url!r})"

    @property
    def identity(self) -> str:
        return digest([self._origin, self._temperature, self._extra_body], 32)

    @property
    def native_tools(self) -> bool:
        return quirks.NO_TOOLS not in self._knowledge.quirks

    @property
    def sees_images(self) -> bool:
        return quirks.NO_IMAGES not in self._knowledge.quirks

    @property
    def knows_window(self) -> bool:
        return self._knowledge.knows_window or super().knows_window

    @cached_property
    def batches(self) -> BatchApi | None:
        render = partial(self._render, for_batch=True)
        link = ModelLink(self._address, self.provider, self._batch_prices, self.connect, render, self._protocol_of)
        return self._BATCHES(link) if self._provider in _WITH_BATCHES else None

    def enforces(self, schema: JsonObject) -> bool:
        known = frozenset(self._knowledge.quirks)
        form = response_format(schema, known | self._protocol(known).quirks)
        return form is not None and "schema" in form and quirks.IGNORES_FORMAT not in known

    def connect(self) -> AbstractAsyncContextManager["Transport"]:
        return self._pools.open()

    def cost(self, usage: Usage) -> float | None:
        return self._prices.cost(usage)

    async def complete(self, request: ModelRequest) -> Reply:
        return await self._complete(False, request)

    async def confirm(self, request: ModelRequest, reply: Reply, probe: Probe) -> None:
        knowledge = self._knowledge
        if not knowledge.doubts_tools(request, reply):
            return
        async with self._one_probe.passage():
            if not knowledge.doubts_tools(request, reply):  # another request's probe has settled it meanwhile
                return
            try:
                ignores_tools = not self.native_tools or await drops_tools(request, probe, self._complete)
            except ModelError:
                return  # the question stays open, for the next reply
            if ignores_tools:
                raise self._error(Fault.ADAPTED, str(knowledge.ignores_tools()), reply)
            knowledge.trust_with_tools()

    async def _complete(self, as_actions: bool, request: ModelRequest) -> Reply:
        if request.on_queue:
            request.on_queue(True)
        turn = self._first_writers.turn_of(request) if self._first_writers else nullcontext()
        async with self.connect() as transport, turn:
            ticket = await self._gate.enter(self._expected_tokens(request) if self._gate.counts_tokens else 0)
            try:
                reply = await self._exchange(request, transport, as_actions)
            except ModelError as error:
                self._gate.leave(ticket, tokens=None if error.billed else 0, refused=error.fault is Fault.RATE_LIMITED)
                raise
            except BaseException:
                self._gate.leave(ticket)
                raise
            used = reply.input_tokens and reply.output_tokens and reply.input_tokens + reply.output_tokens
            self._gate.leave(ticket, tokens=used, served=True)
            return reply

    def _expected_tokens(self, request: ModelRequest) -> int:
        """For the rate limit. An ample budget allows a long reply, which is no reason to expect one."""
        return request.tokens + min(self._knowledge.limit(request) or 0, self.max_output_tokens or _LONG_REPLY)

    @abstractmethod
    def _protocol(self, known: Quirks) -> Protocol: ...

    def _render(
        self, request: ModelRequest, as_actions: bool = False, *, for_batch: bool = False
    ) -> tuple[Protocol, WireRequest]:
        """Exactly what `complete` would send now."""
        request, known = self._knowledge.adapted(request)
        protocol = self._protocol(known)
        known |= protocol.quirks | ({quirks.NO_TOOLS} if as_actions else set())
        wanted = request.on_text or request.on_progress or quirks.STREAMED in known
        streamed = bool(wanted if self._stream is None else self._stream) and quirks.NO_STREAM not in known
        streamed = streamed and not for_batch
        origin = self._origin if protocol.name == "chat" else f"{self._origin}-{protocol.name}"
        sent = prepare(request, known, origin, cap=self._knowledge.cap(request), streamed=streamed)
        settings: JsonObject = {"model": self.name, **(self._batch_settings if for_batch else self._extra_body)}
        if (temperature := self._temperature if request.temperature is None else request.temperature) is not None:
            settings["temperature"] = temperature
        body = protocol.write(sent, settings)
        for name in [name for name in body if quirks.no_parameter(name) in known]:
            del body[name]
            sent.fall_backs.append(quirks.no_parameter(name))
        sent.payload, sent.settings = dumps(body).encode(), settings_of(body)
        return protocol, sent

    async def _exchange(self, request: ModelRequest, transport: "Transport", as_actions: bool) -> Reply:
        if (pause := self._paused_until - time.monotonic()) > 0:
            await anyio.sleep(pause)
        await self._renew_key()
        slow = any(message.files for message in request.messages)
        render = partial(self._render, request, as_actions)
        protocol, sent = await anyio.to_thread.run_sync(render) if slow else render()
        if request.on_queue:
            request.on_queue(False)
        watcher, billed = Watcher(sent), Reply()
        completion: JsonObject = {}
        try:
            completion, headers = await self._post(protocol, sent, watcher, transport)
            if wait := rate_headers.until_reset(headers):  # better than the refusal that the next request would get
                self._paused_until = time.monotonic() + min(wait, MINUTE)
            billed = self._priced(protocol.read_usage(completion), completion)
            raw = counted(protocol.read(completion, sent), billed)
            if self._knowledge.findings is None:
                address = self._address
                self._knowledge.adopt(await discover(completion, headers, self.name, address, transport.look_up))
                self.provider = self._provider_name()
            reply = self._interpret(raw, sent, protocol)
        except Repeating:
            reply = watcher.cut_reply()
        except ProviderError as error:
            if not (salvaged := failed_generation(error.details, sent)):
                charged = error.began or error.is_about_the_reply or billed.input_tokens or billed.output_tokens
                raise self._refusal(error, sent, billed if charged else None) from None
            reply, completion = counted(salvaged, billed), completion or {"error": error.details}
        except Lesson as lesson:
            raise self._error(lesson.fault, str(lesson), billed, window=lesson.window) from None
        except Declined as error:
            raise self._error(Fault.REJECTED, f"refused: {error}", billed) from None
        except MalformedReply as error:
            raise self._error(Fault.UNAVAILABLE, f"got {error}", billed) from None
        except ConnectionFailed as error:
            failure = self._error(Fault.UNAVAILABLE, str(error), billed if error.sent else None)
            failure.may_be_the_request = error.sent
            raise failure from None
        watcher.finish(reply)
        notes = (*(f"With {self.name}, {quirk}." for quirk in self._knowledge.untold(sent.fall_backs)), *sent.notes)
        return replace(reply, notes=notes, wire=wire_record(sent, completion, self.provider))

    async def _post(
        self, protocol: Protocol, sent: WireRequest, watcher: Watcher, transport: "Transport"
    ) -> tuple[JsonObject, Mapping[str, str]]:
        reader, outcome = BodyReader(protocol.stream(watcher)), JsonObject()
        try:
            completion, headers = await transport.post(
                protocol.route, sent.payload, reader, seconds=self._timeout, streamed=sent.streamed
            )
            outcome = {"reply": completion}
            return completion, headers
        except Exception as error:
            details = {"details": error.details} if isinstance(error, ProviderError) else {}
            outcome = {"error": str(error) or type(error).__name__, **details}
            raise
        finally:
            if self.on_exchange:
                self.on_exchange({"url": self._address.base_url + protocol.route, "request": sent.body, **outcome})

    async def _renew_key(self) -> None:
        try:
            await self._address.renew_key()
        except ConfigError as error:
            raise self._error(Fault.ACCESS, str(error), None) from None
        if self._address.key_function:
            self.secrets = self._address.secrets

    def _protocol_of(self, completion: JsonObject) -> Protocol | None:
        """For a model that has several: the one in which this was written."""
        return None

    def _priced(self, counts: Reply, completion: JsonObject) -> Reply:
        """With a cost of its own, if the endpoint served it at another tier than most."""
        if counts.usd is not None or not (counts.input_tokens and counts.output_tokens):
            return counts
        return replace(counts, usd=self._prices.cost_as_served(counts.usage, completion))

    def _interpret(self, raw: Reply, sent: WireRequest, protocol: Protocol) -> Reply:
        if raw.truncated and any(ends_in_a_loop(text, sent) for text in (raw.text, raw.reasoning)):
            self._knowledge.quirks.add(quirks.STREAMED)  # so that the next loop is seen before its end
            raw = shortened(raw)
        reply = interpret(raw, sent)
        # Only servers that copy chat completions are known to cut a prompt, or drop its tools, without a word.
        self._knowledge.from_reply(raw, reply, sent, checks_size=protocol.name == "chat")
        return reply

    def _refusal(self, error: ProviderError, sent: WireRequest, billed: Reply | None) -> ModelError:
        """Learn what there is to learn from a refusal, and say what it means."""
        fault, said = error.fault, str(error)
        users = {quirks.no_parameter(name) for name in self._extra_body if name != "temperature"}
        if fault is Fault.STOPPED:
            why = as_object(error.details.get("misalignment")).get("detailed_explanation")
            return self._error(fault, f"{said} {text_of(why)}".strip(), billed)
        if lesson := self._knowledge.from_refusal(error, sent, keeps=users):
            return self._error(Fault.ADAPTED, f"From now on {lesson}: {said}", billed)
        if advice := cure(error, self.name, self._address, self._extra_body):
            return self._error(Fault.ACCESS, f"{said}. {advice}", billed)
        if fault is Fault.REJECTED and error.began:
            fault = Fault.UNAVAILABLE  # the request was taken; it is this one reply that went wrong
        window = error.window if fault is Fault.OVERFLOW else None
        failure = self._error(fault, said, billed, window=window, retry_after=error.retry_after)
        failure.may_be_the_request |= fault is Fault.ACCESS and error.status == 403  # as from a firewall
        return failure

    def _error(
        self,
        fault: Fault,
        said: str,
        billed: Reply | None,
        *,
        window: int | None = None,
        retry_after: float | None = None,
    ) -> ModelError:
        said = self._address.without_secrets(said)
        message = said if fault is Fault.ADAPTED else f"{self._address.base_url}: {said}"
        return ModelError(fault, message, billed=billed, window=window, retry_after=retry_after)

    def _split(self, name: str) -> tuple[Provider | None, str]:
        """The provider that the name or the class stands for, and the name without its prefix."""
        named, name = split_prefix(name.strip()) if isinstance(name, str) and not self._SERVER else (None, name)
        if not isinstance(name, str) or not name.strip():
            raise ConfigError(f"A model needs a name, such as {EXAMPLE!r}.")
        if named and (named is ANTHROPIC) != (self._PROVIDER is ANTHROPIC):
            right = "AnthropicModel" if named is ANTHROPIC else "OpenAIModel"
            raise ConfigError(f"{type(self).__name__} does not speak {named.prefix}'s protocol: use {right}.")
        return named or self._PROVIDER, name

    def _move_to(self, address: Address) -> None:
        self._address, self.secrets, self._gate = address, address.secrets, gate_for(address.base_url)
        self._pools = Pools(address, warm_up=self._prices.listed)
        self.provider = self._provider_name()

    def _provider_name(self) -> str:
        """As OpenTelemetry has it. A server that planact does not know goes by its host."""
        if provider := PROVIDERS.get(self._provider):
            return provider.otel_name or provider.prefix
        findings = self._knowledge.findings
        return self._provider or (findings and findings.server) or self._address.host


def _check_at_least(least: float, **numbers: float | None) -> None:
    for name, value in numbers.items():
        if value is not None and not (isinstance(value, int | float) and value >= least):
            raise ConfigError(f"{name} must be a number, at least {least}, not {value!r}.")
