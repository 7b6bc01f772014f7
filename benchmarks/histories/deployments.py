"""The versions of the team that a run may meet, all on one database, and the faults of that database."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field, replace

from benchmarks.histories.bank import Bank
from planact import ConflictError, Orchestrator, Redact, StoreError
from planact.api.orchestrator import runtime_of
from planact.stores import owners
from planact.testing import FunctionModel

MESSAGE = "Start again."


@dataclass(frozen=True)
class Version:
    approval: bool = False
    currency: str | None = None
    """The default of a parameter that `pay` gained."""
    instructions: str = ""
    lister: str = "list_payees"
    reconciles: bool = False
    redact: Redact = field(default_factory=Redact)
    key: str | None = None
    """The model's. Like the redacted values, it also occurs in the data and in the plan."""

    @property
    def redacts(self):
        return self.redact != Redact() or self.key is not None


VERSIONS = {
    "plain": Version(),
    "gated": Version(approval=True),
    "gated, with a currency": Version(approval=True, currency="usd", instructions="Be brief."),
    "reconciled": Version(reconciles=True),
    "another currency": Version(currency="eur"),
    "a tool renamed": Version(approval=True, lister="payees"),
    "fields redacted": Version(approval=True, redact=Redact(fields=["payees", "open", "id", "body"])),
    "values redacted": Version(redact=Redact(values=["dave", "payees", "today"])),
    "a dummy key": Version(approval=True, key="anna"),
}


@dataclass(eq=False)
class Deps:
    bank: Bank
    run_id: str


@dataclass
class Fault:
    kind: str
    """A `crash` of the process, a write that is `lost`, one that lands `unconfirmed`, an `outage` of all writes until
    the run has stopped, a `cancel` or a `message` from outside, or an `interrupt` of the caller."""
    after: int
    """The number of steps that are still written."""
    run_id: str = ""
    caller: asyncio.Task | None = None
    struck: bool = False


class Deployments:
    """Each version is an open orchestrator, as a server would be. They outlast a history, which makes one cheap."""

    def __init__(self, db):
        self.db, self.bank, self.fault = db, None, None
        self.run = (runner := asyncio.Runner()).run
        self._runner, self._stack, self._open, self.pending = runner, AsyncExitStack(), {}, []
        self._shared = {}

    def __enter__(self):
        self._poll, owners.POLL_SECONDS = owners.POLL_SECONDS, 0.02
        return self

    def __exit__(self, *_):
        self.run(self._stack.aclose())
        self._runner.close()
        owners.POLL_SECONDS = self._poll

    async def get(self, name, server=1):
        job = self.bank.job
        if (key := (name, job.team_key, server)) not in self._open:
            model = _Model(self, job.window)
            model.secrets = tuple(filter(None, [VERSIONS[name].key]))
            setup = {"db": self.db, "deps_for": self._deps_for, "redact": VERSIONS[name].redact}
            orchestrator = Orchestrator(**job.setup(name, model), **setup)
            self._open[key] = await self._stack.enter_async_context(orchestrator)
            self._add_faults(orchestrator, await self.store(name, server))
        return self._open[key]

    def shared(self, make, *arguments):
        """A context manager that is entered once, and stays open for as long as the orchestrators do."""
        if (make, arguments) not in self._shared:
            self._shared[make, arguments] = self._stack.enter_context(make(*arguments))
        return self._shared[make, arguments]

    async def send(self, orchestrator, run_id):
        """True if it was taken."""
        with suppress(ConflictError):
            if self.bank.job.takes_messages:
                await orchestrator.send(run_id, MESSAGE)
                self.bank.was_steered = True
                return True
        return False

    @asynccontextmanager
    async def _deps_for(self, run):
        deps = Deps(self.bank, run.run_id)
        deps.bank.open_deps.append(deps)
        try:
            yield deps
        finally:
            deps.bank.open_deps.remove(deps)

    async def store(self, name, server=1):
        async with runtime_of(await self.get(name, server)).open() as runtime:
            return runtime.engine.store

    def _add_faults(self, orchestrator, store):
        insert, query = store.committer._insert, store.query

        def is_down():
            return self.fault and self.fault.struck and self.fault.kind == "outage"

        async def faulty_query(sql, parameters=()):
            if is_down() and not sql.startswith("SELECT"):
                raise StoreError("The disk is full.")
            return await query(sql, parameters)

        async def faulty_insert(rows):
            if is_down():
                raise StoreError("The disk is full.")
            if (fault := self.fault) is None or fault.struck:
                return await insert(rows)
            kept, fault.after = rows[: fault.after], fault.after - len(rows)
            if fault.after >= 0:
                return await insert(rows)
            fault.struck = True
            if fault.kind == "crash":
                stored = await insert(kept) if kept else {}
                await store.disown(fault.run_id)
                return stored
            if fault.kind == "message":
                self.pending.append(asyncio.create_task(self.send(orchestrator, fault.run_id)))
            elif fault.kind == "cancel":
                self.pending.append(asyncio.create_task(orchestrator.cancel(fault.run_id)))
            elif fault.kind == "interrupt":
                fault.caller.cancel()
            else:
                if fault.kind == "unconfirmed":
                    await insert(rows)
                raise StoreError("The disk is full.")
            return await insert(rows)

        store.committer._insert, store.query = faulty_insert, faulty_query


class _Model(FunctionModel):
    secrets = ()

    def __init__(self, deployments, window):
        super().__init__(lambda request: deployments.bank.job.reply(request), context_window=window)
        self._deployments = deployments

    async def complete(self, request):
        bank = self._deployments.bank
        bank.model_calls += 1
        bank.met += ["summaries"] * (request.role == "summariser")
        bank.unread &= not any(MESSAGE in message.content for message in request.messages)
        await bank.pause()
        read = sum(len(message.content) for message in request.messages) // 5
        reply = replace(await super().complete(request), input_tokens=read, output_tokens=10)
        bank.tokens += reply.input_tokens + reply.output_tokens
        self.requests.clear()
        return reply
