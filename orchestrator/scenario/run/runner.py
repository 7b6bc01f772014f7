"""One run of a scenario, from its launch through people's decisions and crashes to its end."""

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from planact.api.orchestrator import Orchestrator, runtime_of, variant
from planact.core.data.files import File
from planact.core.errors import ConflictError, PlanError, unknown
from planact.core.journal.status import Status
from planact.core.journal.steps import Step
from planact.engine.config import Config
from planact.engine.engine import Engine
from planact.engine.run.active_run import Launch
from planact.engine.run.result import Result, open_requests
from planact.engine.run.stored_run import StoredRun
from planact.planner.team import Roster
from planact.roles.human_requests import place_in
from planact.roles.tools.tool import Tool
from planact.roles.tools.workspace_tools import READING_TOOLS, write_artifact
from planact.scenario.file.base_model import fits
from planact.scenario.file.load import Scenario
from planact.scenario.file.spec import Decision
from planact.scenario.file.yaml_source import Address
from planact.scenario.replay.recorded_files import recorded_file
from planact.scenario.run.harness import Harness
from planact.stores.store import Store
from planact.testing import script_names

Attend = Callable[[Orchestrator, Launch], Awaitable[Result]]
"""Drives a run until it ends or is stuck."""

_CHOICES = {"approval": "approve", "plan": "approve", "question": "answer"}


@dataclass(frozen=True)
class Ended:
    result: Result
    stored: StoredRun
    unused_decisions: list[int]
    config: Config
    files: list[File]
    """Those that its tools made."""


async def _complete(orchestrator: Orchestrator, launch: Launch) -> Result:
    return await runtime_of(orchestrator).complete(launch)


class ScenarioRunner:
    def __init__(self, harness: Harness, orchestrator: Orchestrator, attend: Attend = _complete) -> None:
        """`orchestrator` is one that the harness has set up. If a crash is declared, its database must be a file."""
        self._harness, self._scenario = harness, harness.scenario
        self._orchestrator, self._attend = orchestrator, attend
        self._crashed = False
        self._decided: set[int] = set()

    async def run(self, launch: Launch) -> Ended:
        references = (self._harness.recording.recall or {}).get("files", ())  # of a conversation's earlier turns
        earlier = [recorded_file(self._scenario.files_folder, reference) for reference in references]
        launch = replace(launch, inherited=self._harness.first_steps, files=[*launch.files, *earlier])
        if launch.job and not (self._harness.recording.checks_queries or self._harness.mode.live):
            launch = replace(launch, job=replace(launch.job, checks_queries=False))
        while True:
            self._crashed = False
            # After a crash comes a new orchestrator, which knows only what is in the store.
            async with variant(self._orchestrator) as orchestrator, runtime_of(orchestrator).open() as host:
                _check_names(self._scenario, host.engine.roster)
                self._harness.faults.on_crash = partial(self._crash, host.engine.store, launch.run_id)
                ended = await self._until_stopped(orchestrator, host.engine, launch)
            if not self._crashed:
                return ended
            launch = Launch(launch.run_id, code=launch.code)

    async def _until_stopped(self, orchestrator: Orchestrator, engine: Engine, launch: Launch) -> Ended:
        while True:
            try:
                result = await self._attend(orchestrator, launch)
            except PlanError as error:
                raise self._scenario.mistake(str(error), "plan") from error
            stored = await StoredRun.load(engine.store, launch.run_id)
            if self._crashed or result.status is not Status.WAITING or not await self._respond(orchestrator, stored):
                unused = [n for n in range(len(self._scenario.spec.decisions)) if n not in self._decided]
                return Ended(result, stored, unused, engine.config, await stored.read_files(engine.store, given=False))
            launch = Launch(launch.run_id, code=launch.code)

    async def _respond(self, orchestrator: Orchestrator, run: StoredRun) -> bool:
        """Whether the scenario's people had anything to say to a run that waits."""
        unsent = self._harness.messages.unsent
        requests = open_requests(run.history, run.scheduler) if not unsent or unsent[0].during else []
        # Allowing a tool decides its other calls too, so that comes after what is said of any one of them.
        for always in (False, True):
            if any([await self._decide(orchestrator, run.record.id, step, always=always) for step in requests]):
                return True
        if not unsent:
            return False
        with self._scenario.at("messages", len(self._scenario.spec.messages) - len(unsent)):
            await orchestrator.send(run.record.id, unsent.popleft().text)
        return True

    async def _crash(self, store: Store, run_id: str) -> None:
        """From here on the store takes nothing from this orchestrator, as if its process had been killed."""
        self._crashed = True
        await store.disown(run_id)

    async def _decide(self, orchestrator: Orchestrator, run_id: str, request: Step, *, always: bool) -> bool:
        for number, decision in enumerate(self._scenario.spec.decisions):
            if _applies(decision, request):
                if decision.always != always:
                    return False
                self._decided.add(number)
                with self._scenario.at("decisions", number):
                    if decision.always:
                        with suppress(ConflictError):  # An earlier call's approval has covered this one.
                            await orchestrator.approve(run_id, request.data["id"], decision.edit, always=True)
                    elif decision.choice == "approve":
                        await orchestrator.approve(run_id, request.data["id"], decision.edit)
                    elif decision.choice == "deny":
                        await orchestrator.deny(run_id, request.data["id"], decision.reason)
                    else:
                        await orchestrator.answer(run_id, request.data["id"], decision.value)
                return True
        return False


def _applies(decision: Decision, request: Step) -> bool:
    data = request.data
    return (
        all(data.get(name) == value for name, value in decision.given("kind", "tool").items())
        and (decision.id is None or place_in(decision.id) == place_in(data["id"]))
        and decision.task in (None, *script_names(request.key))
        and fits(decision.arguments, data.get("arguments") or {})
        and decision.choice in ("deny", _CHOICES.get(data["kind"], decision.choice))
    )


def _check_names(scenario: Scenario, roster: Roster) -> None:
    """A mistyped tool or argument matches nothing, so `not_called` would hold and a stub would be passed over."""
    parameters: dict[str, set[str]] = {"ask_user": {"question"}}
    standard = {tool.name: tool for tool in (*READING_TOOLS, write_artifact)}
    for tools in (standard, *_tools_in(roster)):
        for name, tool in tools.items():
            parameters.setdefault(name, set()).update(tool.parameters.schema.get("properties", ()))
    for name, arguments, address in _mentions(scenario):
        if name not in parameters:
            raise scenario.mistake(unknown("tool", name, parameters), *address)
        for argument in sorted(set(arguments) - (known := parameters[name])):
            raise scenario.mistake(unknown(f"argument of {name}", argument, known), *address, "with", argument)


def _tools_in(roster: Roster) -> Iterator[Mapping[str, Tool]]:
    yield roster.loose_tools
    yield from (specialist.tools for specialist in roster.specialists.values())
    yield from (tools for team in roster.teams.values() for tools in _tools_in(team))


def _mentions(scenario: Scenario) -> list[tuple[str, list[str], Address]]:
    spec = scenario.spec
    mentions: list[tuple[str, list[str], Address]] = []
    for name, tool in spec.tools.items():
        mentions.append((name, [], ("tools", name)))
        mentions += [(name, [*stub.arguments], ("tools", name, "stubs", n)) for n, stub in enumerate(tool.stubs)]
    lists: dict[Address, Sequence[Any]] = {("faults",): spec.faults, ("decisions",): spec.decisions}
    lists |= {("expect", part): getattr(spec.expect, part, []) for part in ("called", "not_called", "order")}
    for address, entries in lists.items():
        mentions += [(entry.tool, [*entry.arguments], (*address, n)) for n, entry in enumerate(entries) if entry.tool]
    return mentions
