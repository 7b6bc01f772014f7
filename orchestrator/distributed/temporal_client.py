"""The connection to Temporal, and both ends of an activity."""

import asyncio
import logging
import os
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from functools import cache
from typing import Any

from temporalio import activity
from temporalio.client import ActivityHandle, Client
from temporalio.common import ActivityIDConflictPolicy, RetryPolicy
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.runtime import LogForwardingConfig, LoggingConfig, Runtime, TelemetryConfig, TelemetryFilter
from temporalio.service import RPCError, RPCStatusCode

from planact.core.data.json import digest
from planact.core.errors import ConfigError, unknown
from planact.core.journal import keys
from planact.engine.engine import Engine
from planact.engine.temporal_config import Temporal, run_queue_of
from planact.roles.team import with_members
from planact.stores.claims import Ref
from planact.stores.sqlite import MEMORY

DRIVE, PERFORM = "planact.drive", "planact.perform"
UNIT_ATTEMPTS = 10

_ID_BYTES = 1_000  # Temporal's limit
_REFUSALS = (
    RPCStatusCode.INVALID_ARGUMENT,
    RPCStatusCode.FAILED_PRECONDITION,
    RPCStatusCode.OUT_OF_RANGE,
    RPCStatusCode.PERMISSION_DENIED,
    RPCStatusCode.UNAUTHENTICATED,
    RPCStatusCode.UNIMPLEMENTED,
)
_CALL_TIMEOUT = timedelta(seconds=15)
_LONGEST_ACTIVITY = timedelta(days=365)  # Temporal insists on a limit; heartbeats and budgets are the real ones


class TemporalClient:
    def __init__(self, settings: Temporal, client: Client, database: str) -> None:
        self.settings, self.client, self.run_queue = settings, client, run_queue_of(settings)
        self._database = database
        self.beat = min(settings.heartbeat_timeout / 5, 1)
        """Seconds between heartbeats. A cancellation reaches a worker in the reply to one."""

    @classmethod
    async def connect(cls, engine: Engine, settings: Temporal) -> "TemporalClient":
        config, database = engine.config, await engine.store.identity()
        if config.db == MEMORY:
            raise ConfigError("Workers cannot reach a database in memory: give db='postgresql://…', or set PLANACT_DB.")
        roles = [role.name for role in with_members(config.roles)]
        for name in settings.role_queues.keys() - roles:
            raise ConfigError(f"role_queues: {unknown('role', str(name), roles)}")
        try:
            client = await Client.connect(
                settings.address,
                namespace=settings.namespace,
                api_key=settings.api_key,
                tls=settings.tls,
                runtime=_runtime(os.getpid()),
            )
            link = cls(settings, client, database)
            await link._check()
        except (RuntimeError, ValueError, RPCError) as error:
            raise ConfigError(
                f"Cannot use the namespace {settings.namespace!r} of Temporal at {settings.address}. Check that the "
                f"server is up and has standalone activities turned on. It said: {str(error)[:300]}"
            ) from None
        return link

    def in_temporal(self, queue: str) -> str:
        """A queue's full name. With the database's id in it, a worker of another database never takes its work."""
        return f"{queue}@{self._database}"

    async def start(self, ref: Ref, queue: str) -> ActivityHandle[Any]:
        """Start the activity, or join it if it is under way. Raises RPCError."""
        driving = ref.scope == keys.DRIVER
        return await self.client.start_activity(
            DRIVE if driving else PERFORM,
            ref,
            id=self._id(ref),
            task_queue=self.in_temporal(queue),
            id_conflict_policy=ActivityIDConflictPolicy.USE_EXISTING,
            start_to_close_timeout=_LONGEST_ACTIVITY,
            heartbeat_timeout=timedelta(seconds=self.settings.heartbeat_timeout),
            retry_policy=RetryPolicy(
                initial_interval=timedelta(seconds=0.1),
                maximum_interval=timedelta(seconds=10),
                maximum_attempts=0 if driving else UNIT_ATTEMPTS,  # a driver counts its own, so that it can say why
            ),
            rpc_timeout=_CALL_TIMEOUT,
        )

    async def revive(self, run_id: str, number: int, term: int) -> None:
        """Have a run driven again, should Temporal have lost it."""
        with suppress(RPCError):
            await self.start(Ref(run_id, number, term), self.run_queue)

    def latest(self, ref: Ref) -> ActivityHandle[Any]:
        return self.client.get_activity_handle(self._id(ref))

    def _id(self, ref: Ref) -> str:
        whole = f"{self._database}/{ref.run_id}/{ref.number}.{ref.term}/{ref.scope}"
        return whole if len(whole.encode()) <= _ID_BYTES else f"{whole[:200]}/{digest(whole)}"

    async def _check(self) -> None:
        """Ask for an activity that does not exist: any other refusal shows what is wrong with the set-up."""
        try:
            await self.latest(Ref("none", 0, 0)).describe(rpc_timeout=_CALL_TIMEOUT)
        except RPCError as error:
            if error.status is not RPCStatusCode.NOT_FOUND or is_refusal(error):
                raise


def is_refusal(error: Exception) -> bool:
    """Whether Temporal would give the same answer however often it was asked, unlike in an outage."""
    if not isinstance(error, RPCError):
        return False
    if error.status is RPCStatusCode.NOT_FOUND:  # an activity that Temporal has lost can be started again
        return error.message.lower().startswith("namespace")
    return error.status in _REFUSALS


@cache
def _runtime(process: int) -> Runtime:
    """Temporal's default one prints to the terminal. Its threads do not survive a fork, so each process has its own."""
    forwarding = LogForwardingConfig(logging.getLogger("planact.temporal"))
    return Runtime(telemetry=TelemetryConfig(logging=LoggingConfig(TelemetryFilter("ERROR", "ERROR"), forwarding)))


def ticket() -> int:
    """When this attempt began by Temporal's clock, which puts all attempts at a scope in order."""
    return int(activity.info().started_time.timestamp() * 1e6)


async def attend(task: asyncio.Task[Any], beat: float, stop: Callable[[bool], None]) -> None:
    """Heartbeat until the task ends. If Temporal takes it away, `stop(for_good)` asks it to, and it is waited for."""
    taken_away = False
    while not task.done():
        activity.heartbeat()
        try:
            await asyncio.wait([task], timeout=beat)
        except asyncio.CancelledError:
            details = activity.cancellation_details()
            for_good = bool(details and details.cancel_requested)
            taken_away = not for_good
            stop(for_good)
    task.result()
    if taken_away:
        raise try_again("The worker is shutting down, or was presumed dead.")


def try_again(why: str) -> ApplicationError:
    return ApplicationError(why, category=ApplicationErrorCategory.BENIGN)
