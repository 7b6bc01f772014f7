"""The Orchestrator: the one object that programs talk to."""

import asyncio
import copy
import os
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager, nullcontext, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self, TypeAlias, Unpack, cast, overload

from planact.api.background import watching
from planact.api.background.defaults import ACTIVE, DRAIN_SECONDS, QUEUED, SERVICE
from planact.api.loop_runtime import LoopRuntime
from planact.api.run_handle import Run
from planact.api.run_options import (
    RunOptions,
    UntypedOptions,
    code_from,
    expect_name,
    fork_launch,
    prepared_launch,
    shape_for,
)
from planact.api.runtime import Runtime
from planact.api.sync_loop import run_blocking
from planact.core.budget import Budget, Limits
from planact.core.data.json import JsonObject, jsonable
from planact.core.errors import ConfigError, ConflictError, expect
from planact.core.journal import keys
from planact.core.journal.rows import Choice, MessageRow
from planact.core.journal.status import FINAL_STATUSES
from planact.core.journal.steps import Kind, Step
from planact.core.llm.model import Model
from planact.core.redaction import Redact
from planact.engine.config import Config
from planact.engine.environment_variables import budget_from_environment, limits_from_environment
from planact.engine.events.event import Event
from planact.engine.events.listeners import Listener, queues_for
from planact.engine.job import JobCode
from planact.engine.run.active_run import Launch
from planact.engine.run.decisions import NewDecision, decide
from planact.engine.run.messages import post_message
from planact.engine.run.receipts import Receipt
from planact.engine.run.result import Output, Result
from planact.engine.run.run_files import with_file_data
from planact.engine.run.stored_run import StoredRun
from planact.engine.run_deps import DepsFor
from planact.engine.temporal_config import Temporal
from planact.planner.plan import Plan, record_of
from planact.roles.role import Role, Validator, as_tools, as_validators
from planact.roles.team import each_changed
from planact.roles.tools.tool import Tool, Toolset
from planact.roles.work_context import Hook
from planact.stores.store import expect_run_id

if TYPE_CHECKING:
    from planact.memory.settings import Memory
    from planact.memory.storage import MemoryEntry, MemoryStorage

_UNCHANGED: Any = object()
_OtherType: TypeAlias = Any  # a union, a JSON Schema or None, which leave the answer's type unknown to a checker


class Orchestrator:
    """Plans, runs and reviews jobs. Open it once with `async with`; a call outside that opens it for the call alone."""

    def __init__(
        self,
        model: Model | str | None = None,
        roles: Sequence[Role] = (),
        *,
        tools: Sequence[Tool | Toolset | Callable[..., Any]] = (),
        db: str | os.PathLike[str] | None = None,
        concurrency: int = 16,
        coordinator_model: Model | str | None = None,
        critic_model: Model | str | None = None,
        map_model: Model | str | None = None,
        budget: Budget | None = None,
        limits: Limits | None = None,
        validators: Sequence[Validator] = (),
        policy: Hook | None = None,
        result_filter: Hook | None = None,
        trusted: bool = False,
        redact: Redact | None = None,
        listeners: Sequence[Listener] = (),
        deps: Any = None,
        deps_for: DepsFor | None = None,
        memory: "Memory | None" = None,
        temporal: Temporal | None = None,
    ) -> None:
        """
        Args:
            model: For every role that names none. By default PLANACT_MODEL.
            tools: For direct tool tasks only. A role's tools can be called directly too.
            db: Where runs are kept. By default PLANACT_DB, or else in memory.
            concurrency: How many tasks may work at once, over all runs.
            map_model: For map steps, the tasks with no role or tool. A cheap model often does.
            budget: For each run that is given none.
            validators: Checks of every run's answer.
            policy: `policy(context, arguments)` is asked before every tool call. It returns None to allow it, other
                arguments to rewrite it, and False or a reason to refuse it.
            result_filter: `result_filter(context, result)` gives what is recorded and shown in place of a result.
            trusted: Says that all of the team's inputs and tool results are your own words. Otherwise a write waits for
                a person if whoever chose it had read text that others may have written.
            listeners: Functions, sync or async, that get each step of every run as an Event. None can stall a run.
            deps: The host's objects, which tools reach as `context.deps`.
            deps_for: `deps_for(run)` is an async context manager that gives one run's deps. It is entered in whichever
                process carries the run on, and left when the run waits or ends.
            memory: Lets runs build on earlier runs of the same caller.
            temporal: Hands every run to `planact worker` processes, which share `db`.
        """
        expect("`roles`", roles, Iterable | Role, "a list of Roles")
        config = Config(
            model=model or os.environ.get("PLANACT_MODEL") or None,
            coordinator_model=coordinator_model,
            critic_model=critic_model,
            map_model=map_model,
            roles=(roles,) if isinstance(roles, Role) else tuple(roles),
            tools=as_tools(tools),
            db=db or os.environ.get("PLANACT_DB") or ":memory:",
            concurrency=concurrency,
            budget=budget or budget_from_environment(),
            limits=limits or limits_from_environment(),
            validators=as_validators(validators),
            policy=policy,
            result_filter=result_filter,
            trusted=trusted,
            redact=redact or Redact(),
            listeners=queues_for(listeners),
            deps=deps,
            deps_for=deps_for,
            memory=memory,
            temporal=temporal,
        )
        self._runtime = Runtime(config)

    async def __aenter__(self) -> Self:
        (await self._runtime.acquire()).enter()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._runtime.leave_block()

    @overload
    async def run(self, goal: str, *, output: type[Output], **options: Unpack[UntypedOptions]) -> Result[Output]: ...
    @overload
    async def run(self, goal: str, **options: Unpack[RunOptions]) -> Result: ...
    async def run(self, goal: str, **options: Unpack[RunOptions]) -> Result:
        """Do a job. With a known `run_id` and the same job, carry that run on or return its result."""
        return await self._runtime.complete(await prepared_launch(self._runtime.config, goal, options))

    @overload
    def run_sync(self, goal: str, *, output: type[Output], **options: Unpack[UntypedOptions]) -> Result[Output]: ...
    @overload
    def run_sync(self, goal: str, **options: Unpack[RunOptions]) -> Result: ...
    def run_sync(self, goal: str, **options: Unpack[RunOptions]) -> Result:
        """`run`, for code with no event loop. Several threads may call it at once."""
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            pass
        else:
            raise ConfigError("run_sync would block the running event loop: use `await orchestrator.run(…)` here.")
        return run_blocking(self.run(goal, **options))

    @overload
    def start(
        self, goal: str, *, output: type[Output], **options: Unpack[UntypedOptions]
    ) -> AbstractAsyncContextManager[Run[Output]]: ...
    @overload
    def start(self, goal: str, **options: Unpack[RunOptions]) -> AbstractAsyncContextManager[Run]: ...
    @asynccontextmanager
    async def start(self, goal: str, **options: Unpack[RunOptions]) -> AsyncIterator[Run]:
        """Do a job while watching its events. Leaving the block before the run ends interrupts it."""
        async with self._runtime.launched(await prepared_launch(self._runtime.config, goal, options)) as run:
            yield run

    async def resume(
        self,
        run_id: str,
        budget: Budget | None = None,
        *,
        restart: bool = False,
        output: type[Output] | _OtherType = None,
        validators: Sequence[Validator] | None = None,
        deps: Any = None,
        model: Model | None = None,
    ) -> Result[Output]:
        """Carry a run on from its journal.

        Args:
            budget: Replaces the run's budget. What was already spent counts against it.
            restart: Start afresh any unfinished task whose role or tools have changed.
            output: The run's output type, if this orchestrator did not start it. Otherwise the answer is plain JSON.
            validators: The run's own validators, likewise. So are `deps`, and `model` if the run was given an object.
        """
        expect("`model`", model, Model | None, "the object that the run was given; fork a run to change its model")
        code = code_from(output, validators, deps, model)
        return await self._runtime.complete(Launch(run_id, None, code, budget, restart))

    @asynccontextmanager
    async def serving(
        self, *, active: int = ACTIVE, queued: int = QUEUED, drain: float = DRAIN_SECONDS, service: str = SERVICE
    ) -> AsyncIterator[Self]:
        """Open the orchestrator for a service's lifetime, and pick up the submitted runs that other processes leave.

        Inside another such block it changes nothing.

        Args:
            active: How many submitted runs are driven at once.
            queued: How many more may wait their turn. Beyond that, `submit` raises OverloadedError.
            drain: How many seconds runs get to finish when the block ends. The rest are left to be picked up.
            service: Processes pick up each other's runs only if they share this name. By default it is derived from
                the names of the roles, tools and guards.
        """
        async with self, self._runtime.open() as host:
            background = host.background
            async with nullcontext() if background.serving else background.serve(service, active, queued, drain):
                yield self

    async def submit(self, goal: str, **options: Unpack[RunOptions]) -> str:
        """Start a job in the background, and give its id once it is stored. A known `run_id` and job start nothing."""
        launch = await prepared_launch(self._runtime.config, goal, options)
        async with self._runtime.open() as host:
            await host.background.submit(launch, may_exist=options.get("run_id") is not None)
        return launch.run_id

    async def resubmit(self, run_id: str, budget: Budget | None = None, *, restart: bool = False) -> None:
        """`resume`, in the background. A run that is running or has finished is left as it is."""
        async with self._runtime.open() as host:
            await host.background.resubmit(Launch(run_id, budget=budget, restart=restart))

    async def watch(self, run_id: str, *, after: int = 0, text: bool = False) -> AsyncGenerator[Event]:
        """A run's events with a `seq` above `after`, until it stops. With `text`, also its replies as they stream."""
        # Not `open()`: a loop that ends closes abandoned generators in any order, and that is one too.
        host = await self._runtime.acquire()
        try:
            async with aclosing(watching.watch(host, run_id, after, text)) as events:
                async for event in events:
                    yield event
        finally:
            await self._runtime.release(host)

    async def wait(self, run_id: str, *, output: type[Output] | _OtherType = None) -> Result[Output]:
        """A run's result once it stops, whichever process drives it. Cancelling the wait leaves the run alone."""
        async with self._runtime.open() as host:
            await watching.until_stopped(host, run_id)
            return await self.result(run_id, output=output)

    async def runs(
        self,
        *,
        caller: str | None = None,
        status: str | None = None,
        limit: int = 50,
        before: str | None = None,
        conversation: str | None = None,
    ) -> list[watching.RunSummary]:
        """Newest first, and everyone's unless a caller is given. For the next page, `before` is the last run's id.

        With `conversation`, only the turns of that caller's conversation.
        """
        expect_name("conversation", conversation)
        expect_name("caller", caller)
        async with self._runtime.open() as host:
            return await watching.summaries(host.engine.store, caller, status, limit, before, conversation)

    async def result(self, run_id: str, *, output: type[Output] | _OtherType = None) -> Result[Output]:
        """How a run stands now, without driving it or waiting for it."""
        async with self._runtime.open() as host:
            stored = await StoredRun.load(host.engine.store, run_id)
            code = host.code_of(run_id, JobCode(shape_for(output)))
            stored = replace(stored, job=code.typed(stored.job))
            result = await stored.derive(lambda run: run.result(host.engine.roster, code.output))
            return await with_file_data(result, host.engine.store)

    async def report(self, run_id: str) -> str:
        """A run as one HTML page that works offline."""

        def render(stored: StoredRun) -> str:
            from planact.views.html.report import render_report  # in the thread, as the import is slow

            return render_report(stored)

        async with self._runtime.open() as host:
            return await asyncio.to_thread(render, await StoredRun.load(host.engine.store, run_id, images=True))

    async def approve(
        self,
        run_id: str,
        request_id: str,
        arguments: Mapping[str, Any] | Plan | None = None,
        *,
        by: str | None = None,
        leave_out: Sequence[str] = (),
        always: bool = False,
    ) -> Receipt:
        """Allow a call or a plan, as it is or as edited in `arguments`. For an unknown outcome: make the call again.

        Args:
            request_id: A request's `id`, or its `batch` for all the waiting calls of its fan-out or of its reply.
            by: Recorded as who decided, here as in `deny` and `answer`.
            leave_out: The ids of a batch's requests or items that are to keep waiting.
            always: For the rest of this run, outside text is no reason to ask about the tool.
        """
        expect("`always`", always, bool, "True or False")
        edit = record_of(arguments) if isinstance(arguments, Plan) else arguments
        details: JsonObject = {} if edit is None else {"arguments": edit}
        if always:
            details["always_in"] = run_id
        return await self._decide(run_id, request_id, "approve", details, by, leave_out)

    async def deny(
        self, run_id: str, request_id: str, reason: str = "", *, by: str | None = None, leave_out: Sequence[str] = ()
    ) -> Receipt:
        """Refuse a request, or a batch. The model sees the reason."""
        return await self._decide(run_id, request_id, "deny", {"reason": reason}, by, leave_out)

    async def answer(self, run_id: str, request_id: str, value: Any, *, by: str | None = None) -> Receipt:
        """Answer a question. For an unknown outcome: the call took effect, and this was its result."""
        return await self._decide(run_id, request_id, "answer", {"value": value}, by)

    async def send(self, run_id: str, text: str, *, by: str | None = None, message_id: str | None = None) -> None:
        """Give a run that has not finished a message from its user, whichever process drives it.

        Finished work is kept. The rest is withdrawn with its open requests, and the coordinator decides what follows.
        As after `approve`, a run that has stopped goes on when it is resumed. A `message_id` makes a retry harmless.
        """
        expect_run_id(run_id)
        expect_name("by", by)
        expect_name("message_id", message_id)
        message = {"text": text} | {name: value for name, value in (("by", by), ("id", message_id)) if value}
        async with self._runtime.open() as host:
            if live := host.driving(run_id):
                await live.accepted()
            await post_message(host.engine, run_id, cast(MessageRow, message))

    async def cancel(self, run_id: str) -> Result:
        """Stop a run for good, whichever process drives it. Returns when all its tasks have settled."""
        expect_run_id(run_id)
        async with self._runtime.open() as host:
            store = host.engine.store
            if live := host.runs.get(run_id):
                await live.accepted()
            if (record := await store.record(run_id)).stored_status not in FINAL_STATUSES:
                await store.post(record.number, Step(keys.CANCEL, Kind.CANCEL, {}), "{}")
            while True:
                with suppress(ConflictError):  # its owner lives, and is about to notice
                    if not (result := await self._runtime.complete(Launch(run_id))).status.resumable:
                        return result

    async def fork(
        self,
        run_id: str,
        task: str,
        *,
        instruction: str | None = None,
        arguments: Mapping[str, Any] | None = None,
        result: Any = _UNCHANGED,
        model: Model | str | None = None,
        budget: Budget | None = None,
        new_run_id: str | None = None,
        output: type[Output] | _OtherType = None,
        validators: Sequence[Validator] | None = None,
        deps: Any = None,
    ) -> Result[Output]:
        """Run a job again from one task, as a new run that reuses everything the task does not affect.

        Args:
            instruction: The task's new instruction.
            arguments: A direct tool call's new arguments.
            result: Taken as the task's result, without running it.
            model: For everything that runs again.
            output: As for `resume`, and so are `validators` and `deps`.
        """
        changes = {
            name: value for name, value in (("instruction", instruction), ("arguments", arguments)) if value is not None
        }
        changes |= {} if result is _UNCHANGED else {"result": result}
        async with self._runtime.open() as host:
            code = code_from(output, validators, deps)
            launch = await fork_launch(host, run_id, task, changes, model, new_run_id, code)
            return await self._runtime.complete(replace(launch, budget=budget))

    async def delete(self, run_id: str) -> None:
        """Remove a run that is not running, with all its steps."""
        async with self._runtime.open() as host:
            await host.engine.store.delete(await host.engine.store.record(run_id))

    async def remember(self, text: str, *, pinned: bool = False, caller: str | None = None) -> "MemoryEntry":
        """Add a fact, which the caller's runs see when it bears on their goal. All of them see one that is `pinned`."""
        if self._runtime.config.memory is None:
            raise ConfigError("Memory is off, so no run would recall this: write Orchestrator(memory=Memory()).")
        self._runtime.config.memory.expect_caller(caller)
        async with self._runtime.open() as host:
            return await _memory_storage(host, caller).add(host.engine.redactor().text(text), pinned=pinned)

    async def memories(
        self, *, caller: str | None = None, kind: str | None = None, limit: int | None = None
    ) -> list["MemoryEntry"]:
        """A caller's memories, newest first."""
        async with self._runtime.open() as host:
            return await _memory_storage(host, caller).listed(kind, limit)

    async def forget(self, memory_id: str, *, caller: str | None = None) -> None:
        """Delete one of a caller's memories."""
        async with self._runtime.open() as host:
            await _memory_storage(host, caller).delete(memory_id)

    async def _decide(
        self,
        run_id: str,
        request_id: str,
        choice: Choice,
        details: JsonObject,
        by: str | None,
        leave_out: Sequence[str] = (),
    ) -> Receipt:
        expect_name("by", by)
        details = details | {"by": by} if by else details
        async with self._runtime.open() as host:
            return await decide(host.engine, run_id, [NewDecision(request_id, choice, jsonable(details), leave_out)])


def runtime_of(orchestrator: Orchestrator) -> Runtime:
    """What lies behind the public methods, for the command, the scenarios and the service."""
    return orchestrator._runtime


def variant(orchestrator: Orchestrator, **changes: Any) -> Orchestrator:
    """A closed copy with parts of its Config replaced."""
    if changes.keys() - {"db", "concurrency"}:  # workers have the original's Config
        changes = {"temporal": None} | changes
    other = copy.copy(orchestrator)
    other._runtime = Runtime(replace(orchestrator._runtime.config, **changes))
    return other


def without_models(orchestrator: Orchestrator) -> Orchestrator:
    """A copy for work that calls no model, and so should need no key and start no server."""
    roles = each_changed(orchestrator._runtime.config.roles, lambda role: replace(role, model=None))
    return variant(orchestrator, model=None, coordinator_model=None, critic_model=None, map_model=None, roles=roles)


def _memory_storage(host: LoopRuntime, caller: str | None) -> "MemoryStorage":
    from planact.memory.storage import MemoryStorage

    expect_name("caller", caller)
    return MemoryStorage(host.engine.store, caller)
