"""The tool calls of a scenario's run: each gets a fault, a stub, its recorded result, or the real function."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from planact.core.data.json import Json, JsonObject, dumps
from planact.core.data.values import to_json
from planact.core.errors import ConfigError, CutShort, ToolError
from planact.core.stops import Interrupted
from planact.roles.tools.call_user_code import call
from planact.roles.tools.context import ToolContext
from planact.roles.tools.invoker import Unrepresentable
from planact.roles.tools.tool import Tool
from planact.roles.tools.workspace_tools import RESERVED_NAMES
from planact.roles.work_context import Hook
from planact.scenario.expect.problems import ScenarioProblem, not_recorded, shown, step_name
from planact.scenario.file.base_model import fits
from planact.scenario.file.load import Scenario
from planact.scenario.replay.recorded_files import recorded_file, with_files
from planact.scenario.replay.recording import Recording, ToolResult, arguments_text
from planact.scenario.replay.secrets import STAND_IN
from planact.scenario.run.injected_faults import Faults

Proceed = Callable[[], Awaitable[Json]]


@dataclass(eq=False)
class ToolResults:
    scenario: Scenario
    recording: Recording | None
    faults: Faults
    problems: dict[str, ScenarioProblem]
    live: bool
    _replayed: set[str] = field(default_factory=set)

    async def intercept(self, tool: Tool, arguments: JsonObject, context: ToolContext, proceed: Proceed) -> Json:
        if (fault := await self.faults.due(context.key, tool.name, arguments)) is None:
            return await self._result(tool, arguments, context, proceed)
        if fault.fault == "error":
            message = fault.message or "the tool failed"
            # The function has not run, so a write is known to have had no effect.
            raise ToolError(f"RuntimeError: {message}") if tool.effect == "write" else RuntimeError(message)
        if fault.fault == "timeout":
            raise TimeoutError
        try:  # the worst moment to crash: the call has taken effect, and nothing says so
            return await self._result(tool, arguments, context, proceed)
        finally:
            await self.faults.crash()

    async def filtered(self, original: Hook, context: ToolContext, result: Json) -> Json:
        """A recorded result has been through the user's filter already."""
        return result if context.key in self._replayed else await call(original, context, result)

    async def _result(self, tool: Tool, arguments: JsonObject, context: ToolContext, proceed: Proceed) -> Json:
        key, spec = context.key, self.scenario.spec.tools.get(tool.name)
        if self.recording and tool.effect == "write" and STAND_IN in dumps(arguments):
            proceed = _refuse_stand_in
        for stub in spec.stubs if spec else ():
            if fits(stub.arguments, arguments):
                if stub.error:
                    raise ToolError(stub.error)
                with self._files_at_hand(key):
                    returned = to_json(with_files(self.scenario, stub.returns))
                context.workspace.hold(returned.files)
                return returned.value
        recorded = self._recorded(key, tool, arguments)
        if (tool.name in RESERVED_NAMES and (self.live or not recorded)) or (spec and spec.real):
            return await proceed()
        if recorded is not None:
            return await self._replay(recorded, context)
        where, call_text = self.scenario.where("tools", tool.name), f"{tool.name}({shown(arguments)})"
        if spec and spec.stubs:
            if self.live:  # a model's arguments cannot all be foreseen
                raise ToolError(f"{tool.name} has no result for these arguments.")
            problem = ScenarioProblem(where, f"no stub fits {call_text} in {step_name(key)}")
        elif self.live or (tool.effect == "read" and not self.recording):
            return await proceed()
        elif self.recording:
            self.recording.stop_if_over_budget()
            problem = not_recorded(self.scenario.recording, f"result for {call_text} in", key)
        else:
            what = f"{step_name(key)} calls {tool.name}, which writes, so it was not run"
            cure = f"Under tools.{tool.name}, give it `stubs`, or allow it with `real: true`."
            problem = ScenarioProblem(where, what, (cure,))
        self.problems[key] = problem
        raise Interrupted(" ".join([f"{problem.where}: {problem.what}.", *problem.details]))

    def _recorded(self, key: str, tool: Tool, arguments: JsonObject) -> ToolResult | None:
        recorded = self.recording.results.get(key) if self.recording else None
        if recorded is None or recorded.tool != tool.name:
            return None
        if self.live and (recorded.cut_short or recorded.arguments != arguments_text(key, arguments)):
            return None
        return recorded

    async def _replay(self, recorded: ToolResult, context: ToolContext) -> Json:
        self._replayed.add(context.key)
        context.workspace.sources.update(recorded.read)
        with self._files_at_hand(context.key):
            context.workspace.hold([recorded_file(self.scenario.files_folder, file) for file in recorded.files])
        for name, content in recorded.artifacts.items():
            if name in recorded.versions and not self.live:
                await context.workspace.restore(name, content, recorded.versions[name])
            else:
                await context.workspace.write(name, content)
        if recorded.cut_short:
            raise TimeoutError
        if recorded.error is not None:
            raise (CutShort if recorded.unknown else ToolError)(recorded.error)
        if recorded.withheld:
            raise Unrepresentable(recorded.returns)
        context.workspace.result_types = recorded.types
        return recorded.returns

    @contextmanager
    def _files_at_hand(self, key: str) -> Iterator[None]:
        """A file that is missing is the scenario's fault, and must not pass for the tool's error."""
        try:
            yield
        except ConfigError as error:
            self.problems[key] = ScenarioProblem(str(self.scenario.path), str(error))
            raise Interrupted(str(error)) from None


async def _refuse_stand_in() -> Json:
    raise ToolError(f"The arguments hold {STAND_IN} in place of a value that was not recorded, so no call was made.")
