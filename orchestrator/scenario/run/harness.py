"""The stage on which a scenario runs. It stands in front of every model and every tool; all else is the real engine."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from enum import Enum, auto
from functools import partial
from typing import Any

from planact.api.orchestrator import Orchestrator, runtime_of, variant
from planact.core.data.json import Json, JsonObject, digest, dumps
from planact.core.errors import ToolError
from planact.core.llm.messages import ModelRequest, Reply, Usage
from planact.core.llm.model import Fault, Model, ModelError
from planact.core.llm.tokens import estimate_tokens, head
from planact.core.stops import Interrupted
from planact.engine.runtime import resolve
from planact.roles.tools.call_user_code import call
from planact.roles.tools.context import ToolContext
from planact.roles.tools.tool import Tool
from planact.roles.tools.workspace_tools import RESERVED_NAMES
from planact.roles.work_context import Hook
from planact.scenario.expect.problems import ScenarioProblem, shown, step_name
from planact.scenario.file.base_model import fits
from planact.scenario.file.load import Scenario
from planact.scenario.file.yaml_source import FORMAT
from planact.scenario.replay.recording import STAND_IN, RecordedModel, Recording, ToolResult, arguments_text
from planact.scenario.replay.replies import Replay, Script
from planact.scenario.replay.toolset_replay import Toolsets
from planact.scenario.run.injected_faults import Faults

_SHUFFLE_SECONDS = 0.02
_RECORD_AGAIN = "Record it with --record-changed."

Proceed = Callable[[], Awaitable[Json]]


class Mode(Enum):
    OFFLINE = auto()
    ACCEPT_PROMPTS = auto()
    LIVE = auto()
    RECORD = auto()
    RECORD_CHANGED = auto()

    @property
    def live(self) -> bool:
        return self not in (Mode.OFFLINE, Mode.ACCEPT_PROMPTS)


class Harness:
    def __init__(self, scenario: Scenario, mode: Mode, seed: int | None = None) -> None:
        self.scenario, self.mode, self._seed = scenario, mode, seed
        spec = scenario.spec
        self.script = Script(scenario)
        self.faults = Faults(spec.faults)
        replays = mode not in (Mode.LIVE, Mode.RECORD) and not spec.replies
        self.recorded = replays and (scenario.recording.exists() or bool(spec.recording and not mode.live))
        self.recording = Recording.read(scenario.recording) if self.recorded else Recording(format=FORMAT)
        self.replay = Replay(self.recording)
        real = {name for name, tool in spec.tools.items() if tool.real}
        listings = {} if mode.live else self.recording.toolsets
        self.toolsets = Toolsets({name: each for name, each in listings.items() if not real & each.tools.keys()})
        self.problems: dict[str, ScenarioProblem] = {}
        """What the run needed and the scenario could not give, by step."""
        self.on_crash: Callable[[], Awaitable[None]] | None = None
        self._replayed: set[str] = set()

    def set_up(self, orchestrator: Orchestrator) -> Orchestrator:
        """A copy whose models and tools go through this stage. Offline, no real model is so much as resolved."""
        config = runtime_of(orchestrator).config
        real: dict[Model | str, Model] = {}
        fronted = partial(self.toolsets.fronted, redact=config.redact)

        def staged(choice: Model | str | None, role: str) -> Model | None:
            if not self.mode.live:
                return _StandInModel(self, self.recording.models.get(role, RecordedModel(name="scripted")))
            if (choice := choice or config.model) is None:
                return None
            if choice not in real:
                real[choice] = _LiveModel(self, resolve(choice))
            return real[choice]

        return variant(
            orchestrator,
            model=staged(config.model, ""),
            coordinator_model=staged(config.coordinator_model, "coordinator"),
            critic_model=staged(config.critic_model, "critic"),
            roles=[
                replace(role, model=staged(role.model, role.name), tools=fronted(role.name, role.tools))
                for role in config.roles
            ],
            tools=fronted("", config.tools),
            intercept=self._intercept,
            result_filter=config.result_filter and partial(self._filter, config.result_filter),
            memory=config.memory if self.mode.live else None,
        )

    async def reply(self, request: ModelRequest, model: Model | None) -> Reply:
        await self._shuffle(request.key)
        if fault := self.faults.strike(request.key):
            if fault.fault != "crash":
                return self.faults.spoil(request, fault)
            await self._crash()
        if model:
            return self.replay.unchanged_reply(request) or await model.complete(request)
        if self.recorded:
            what = f"there is no recorded reply for {step_name(request.key)}"
            reply = self.replay.reply(request.key) or ScenarioProblem(
                str(self.scenario.recording), what, (_RECORD_AGAIN,)
            )
        else:
            reply = self.script.reply(request, self.faults.spoiled_turns(request.key))
        if isinstance(reply, ScenarioProblem):
            self.problems[request.key] = reply
            raise ModelError(Fault.ACCESS, reply.what)
        if not self.recorded and (cap := request.max_output_tokens) and estimate_tokens(reply.text) > cap:
            return replace(reply, text=head(reply.text, cap), truncated=True)
        return reply

    async def _intercept(self, tool: Tool, arguments: JsonObject, context: ToolContext, proceed: Proceed) -> Json:
        await self._shuffle(context.key)
        if (fault := self.faults.strike(context.key, tool.name, arguments)) is None:
            return await self._result(tool, arguments, context, proceed)
        if fault.fault == "error":
            raise RuntimeError(fault.message or "the tool failed")
        if fault.fault == "timeout":
            raise TimeoutError
        try:  # the worst moment to crash: the call has taken effect, and nothing says so
            return await self._result(tool, arguments, context, proceed)
        finally:
            await self._crash()

    async def _result(self, tool: Tool, arguments: JsonObject, context: ToolContext, proceed: Proceed) -> Json:
        key, spec = context.key, self.scenario.spec.tools.get(tool.name)
        if self.recorded and tool.effect == "write" and STAND_IN in dumps(arguments):
            proceed = _refuse_stand_in
        for stub in spec.stubs if spec else ():
            if fits(stub.arguments, arguments):
                if stub.error:
                    raise ToolError(stub.error)
                return stub.returns
        if tool.name in RESERVED_NAMES or (spec and spec.real):
            return await proceed()
        if (recorded := self._recorded_result(key, tool, arguments)) is not None:
            return await self._play(recorded, context)
        where, call_text = self.scenario.where("tools", tool.name), f"{tool.name}({shown(arguments)})"
        if spec and spec.stubs:
            if self.mode.live:  # a model's arguments cannot all be foreseen
                raise ToolError(f"{tool.name} has no result for these arguments.")
            raise self._lacking(key, ScenarioProblem(where, f"no stub fits {call_text} in {step_name(key)}"))
        if self.mode.live or (tool.effect == "read" and not self.recorded):
            return await proceed()
        if self.recorded:
            what = f"there is no recorded result for {call_text} in {step_name(key)}"
            raise self._lacking(key, ScenarioProblem(str(self.scenario.recording), what, (_RECORD_AGAIN,)))
        cure = f"Under tools.{tool.name}, give it `stubs`, or allow it with `real: true`."
        raise self._lacking(
            key, ScenarioProblem(where, f"{step_name(key)} calls {tool.name}, which writes, so it was not run", (cure,))
        )

    def _recorded_result(self, key: str, tool: Tool, arguments: JsonObject) -> ToolResult | None:
        if (recorded := self.recording.results.get(key)) is None or recorded.tool != tool.name:
            return None
        if self.mode.live and (recorded.cut_short or recorded.arguments != arguments_text(key, arguments)):
            return None
        return recorded

    async def _play(self, recorded: ToolResult, context: ToolContext) -> Json:
        self._replayed.add(context.key)
        for name, content in recorded.artifacts.items():
            await context.workspace.write(name, content)
        if recorded.cut_short:
            raise TimeoutError
        if recorded.error is not None:
            raise ToolError(recorded.error)
        return recorded.returns

    async def _filter(self, original: Hook, context: ToolContext, result: Json) -> Json:
        """A recorded result has been through the user's filter already."""
        return result if context.key in self._replayed else await call(original, context, result)

    def _lacking(self, key: str, problem: ScenarioProblem) -> Interrupted:
        self.problems[key] = problem
        return Interrupted(" ".join([f"{problem.where}: {problem.what}.", *problem.details]))

    async def _crash(self) -> None:
        """A run that the user resumes by hand is not crashed again."""
        if self.on_crash:
            await self.on_crash()
            raise Interrupted("The scenario crashed the process.")

    async def _shuffle(self, key: str) -> None:
        if self._seed is not None:
            await asyncio.sleep(int(digest([self._seed, key], 4), 16) / 16**4 * _SHUFFLE_SECONDS)


async def _refuse_stand_in() -> Json:
    raise ToolError(f"The arguments hold {STAND_IN} in place of a value that was not recorded, so no call was made.")


class _StandInModel(Model):
    """Plays a role's model from the script or the recording."""

    backoff = 0.001

    def __init__(self, harness: Harness, player: RecordedModel) -> None:
        self.name, self.context_window, self.max_output_tokens = player.name, player.window, player.max_output_tokens
        self._harness = harness

    async def complete(self, request: ModelRequest) -> Reply:
        return await self._harness.reply(request, None)

    def cost(self, usage: Usage) -> float | None:
        return self._harness.replay.cost(usage) if self._harness.recording.replies else 0


class _LiveModel(Model):
    """A real model, behind the stage's faults."""

    def __init__(self, harness: Harness, model: Model) -> None:
        self._harness, self._model = harness, model
        self.name, self.retries, self.backoff = model.name, model.retries, model.backoff
        self.fallbacks = [_LiveModel(harness, fallback) for fallback in model.fallbacks]
        self._follow()

    async def complete(self, request: ModelRequest) -> Reply:
        try:
            return await self._harness.reply(request, self._model)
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
        self.secrets = model.secrets
