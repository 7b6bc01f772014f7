"""The models of a scenario's run: real ones behind its faults, or stand-ins that read its script or its recording."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

from planact.core.data.json import JsonObject
from planact.core.llm.batches import BatchApi
from planact.core.llm.faults import Fault, ModelError
from planact.core.llm.messages import PROBE, ModelRequest, Reply, Usage
from planact.core.llm.model import Model, Probe
from planact.engine.engine import resolve
from planact.scenario.expect.problems import ScenarioProblem, not_recorded
from planact.scenario.file.load import Scenario
from planact.scenario.replay.recording import RecordedModel, Recording
from planact.scenario.replay.replies import Replay, Script
from planact.scenario.run.injected_faults import Faults


@dataclass(eq=False)
class ModelReplies:
    scenario: Scenario
    recording: Recording | None
    faults: Faults
    problems: dict[str, ScenarioProblem]
    live: bool
    is_job: bool = False
    _real: dict[Model | str, Model] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.script, self.replay = Script(self.scenario), self.recording and Replay(self.recording)

    def in_place_of(self, choice: Model | str | None, *roles: str) -> Model | None:
        """The model for these roles. Offline, no real model is so much as resolved."""
        if not self.live:
            recorded = self.recording.models if self.recording else {}
            like = next((recorded[role] for role in roles if role in recorded), RecordedModel(name="scripted"))
            return _StandInModel(self, like)
        if choice is not None and choice not in self._real:
            self._real[choice] = _LiveModel(self, resolve(choice))
        return None if choice is None else self._real[choice]

    def has_reply(self, key: str) -> bool:
        """Offline: whether the script or the recording goes on as far as this request."""
        return (
            self.replay.has_reply(key) if self.replay else self.script.has_reply(key, self.faults.malformed_turns(key))
        )

    async def reply(self, request: ModelRequest, model: Model | None) -> Reply:
        if request.role == PROBE:
            self.faults.check_probe(request)
            return await model.complete(request) if model else Reply("OK", input_tokens=0, output_tokens=0)
        if fault := await self.faults.due(request.key):
            if fault.fault != "crash":
                return self.faults.failed_reply(request, fault)
            await self.faults.crash()
        if model:
            recorded = self.replay and self.replay.unchanged_reply(request)
            return recorded or await model.complete(request if model.shows_schema else request.with_schema_in_prompt())
        if self.replay:
            reply = self.replay.reply(request.key) or not_recorded(self.scenario.recording, "reply for", request.key)
        else:
            reply = self.script.reply(request, self.faults.malformed_turns(request.key))
        if isinstance(reply, ScenarioProblem):
            if self.recording:
                self.recording.stop_if_over_budget()
            self.problems[request.key] = reply
            raise ModelError(Fault.ACCESS, reply.what)
        return reply


class _StandInModel(Model):
    backoff = 0.001
    is_scripted = True

    def __init__(self, replies: ModelReplies, like: RecordedModel) -> None:
        self.name, self.context_window, self.max_output_tokens = like.name, like.window, like.max_output_tokens
        self._replies = replies

    async def complete(self, request: ModelRequest) -> Reply:
        return await self._replies.reply(request, None)

    def has_reply(self, key: str) -> bool:
        return self._replies.has_reply(key)

    def cost(self, usage: Usage) -> float | None:
        return self._replies.replay.cost(usage) if self._replies.replay else 0


class _LiveModel(Model):
    shows_schema = True  # a request is compared with the recording before the schema is added

    def __init__(self, replies: ModelReplies, model: Model) -> None:
        self._replies, self._model = replies, model
        self.name, self.retries, self.backoff = model.name, model.retries, model.backoff
        self.fallbacks = [_LiveModel(replies, fallback) for fallback in model.fallbacks]
        self.is_scripted = model.is_scripted
        self._follow()

    @property
    def identity(self) -> str | None:
        """A live test is there to hear the model, so it reuses no answer."""
        return self._model.identity if self._replies.is_job else None

    @property
    def batches(self) -> BatchApi | None:
        return self._model.batches

    @property
    def knows_window(self) -> bool:
        return self._model.knows_window

    @property
    def native_tools(self) -> bool:
        return self._model.native_tools

    @property
    def sees_images(self) -> bool:
        return self._model.sees_images

    def has_reply(self, key: str) -> bool:
        return self._model.has_reply(key)

    def enforces(self, schema: JsonObject) -> bool:
        return self._model.enforces(schema)

    async def confirm(self, request: ModelRequest, reply: Reply, probe: Probe) -> None:
        await self._model.confirm(request, reply, probe)

    async def complete(self, request: ModelRequest) -> Reply:
        try:
            return await self._replies.reply(request, self._model)
        finally:
            self._follow()

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[Any]:
        async with self._model.connect():
            self._follow()
            yield self

    def cost(self, usage: Usage) -> float | None:
        return self._model.cost(usage)

    def _follow(self) -> None:
        """A model finds these out as it goes."""
        model = self._model
        self.context_window, self.max_output_tokens = model.context_window, model.max_output_tokens
        self.secrets, self.provider, self.usual_output_tokens = model.secrets, model.provider, model.usual_output_tokens
