"""A worker process: it polls Temporal's queues until it is told to stop."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from datetime import timedelta
from functools import partial

from temporalio import activity
from temporalio.exceptions import ApplicationError
from temporalio.worker import PollerBehaviorSimpleMaximum
from temporalio.worker import Worker as Poller

from planact.core.errors import ConfigError, NotFoundError, unknown
from planact.distributed.run_activity import drive
from planact.distributed.task_activity import TaskActivity
from planact.distributed.temporal_client import DRIVE, PERFORM, TemporalClient, try_again
from planact.engine.engine import Engine
from planact.engine.run.outlast import outlast
from planact.stores.claims import Ref

logger = logging.getLogger("planact")

_RUNS_AT_ONCE = 1_000
_OPEN_POLLS = 2  # each that a frozen worker leaves open swallows an attempt, until its heartbeat times out


def queues_of(link: TemporalClient, chosen: Sequence[str]) -> list[str]:
    known = [link.settings.queue, *link.settings.role_queues.values()]
    for queue in set(chosen) - set(known):
        raise ConfigError(unknown("queue", queue, set(known)))
    return list(dict.fromkeys(chosen or known[:1]))


async def serve(link: TemporalClient, engine: Engine, queues: Sequence[str], drain: float) -> None:
    """Until cancelled. Then its runs go to other workers at once, and its tasks after `drain` seconds to finish."""
    poll, units = partial(_poller, link), TaskActivity(link, engine)
    pollers = [poll(queue, PERFORM, units.perform, engine.config.concurrency, drain) for queue in queues]
    if link.settings.queue in queues:
        pollers.append(poll(link.run_queue, DRIVE, partial(drive, link, engine), _RUNS_AT_ONCE, 0))
    polling = [asyncio.create_task(poller.run()) for poller in pollers]

    async def shut_down() -> None:
        await asyncio.gather(*(poller.shutdown() for poller in pollers))
        await asyncio.gather(*polling, return_exceptions=True)

    try:
        ended, _ = await asyncio.wait(polling, return_when=asyncio.FIRST_COMPLETED)
    finally:
        await outlast(asyncio.create_task(shut_down()))
    raise ConfigError(f"Temporal turned this worker away: {ended.pop().exception()}")


def _poller(
    link: TemporalClient, queue: str, name: str, body: Callable[[Ref], Awaitable[None]], places: int, drain: float
) -> Poller:
    @activity.defn(name=name)
    async def attempt(ref: Ref) -> None:
        try:
            await body(ref)
        except ApplicationError:
            raise
        except NotFoundError:
            logger.warning("Run %s has been deleted.", ref.run_id)
        except Exception as error:
            # The message stays here, as it may quote the run.
            logger.warning("Run %s, %s: %s", ref.run_id, ref.scope, error)
            raise try_again(f"{type(error).__name__}; see the worker's log.") from None

    return Poller(
        link.client,
        task_queue=link.in_temporal(queue),
        activities=[attempt],
        max_concurrent_activities=places,
        activity_task_poller_behavior=PollerBehaviorSimpleMaximum(_OPEN_POLLS),
        max_heartbeat_throttle_interval=timedelta(seconds=link.beat),
        graceful_shutdown_timeout=timedelta(seconds=drain),
    )
