"""The host's objects for one run: given with it, built by `deps_for`, or else the orchestrator's own."""

import logging
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Any

from planact.core.data.json import Json
from planact.core.stops import Interrupted

logger = logging.getLogger("planact")


@dataclass(frozen=True, kw_only=True)
class RunInfo:
    """What `deps_for` is told about a run. It is the same in every process."""

    run_id: str
    caller: str | None
    inputs: Mapping[str, Json]
    conversation: str | None = None


DepsFor = Callable[[RunInfo], AbstractAsyncContextManager[Any]]


@asynccontextmanager
async def built(deps_for: DepsFor, run: RunInfo, warn: Callable[[str], None]) -> AsyncIterator[Any]:
    """Raises Interrupted if they cannot be built. The work is recorded by the time they are released, so it stands."""
    stack = AsyncExitStack()
    try:
        manager = deps_for(run)
        if not isinstance(manager, AbstractAsyncContextManager):
            raise TypeError("it must give an async context manager; decorate it with @contextlib.asynccontextmanager")
        deps = await stack.enter_async_context(manager)
    except Exception as error:
        logger.exception("deps_for failed for run %s", run.run_id)
        raise Interrupted(f"deps_for failed with {type(error).__name__}: {error}. Resume the run.") from None
    try:
        yield deps
    finally:
        try:
            await stack.aclose()
        except Exception as error:
            logger.exception("Releasing the deps of run %s failed", run.run_id)
            warn(f"Releasing the run's deps failed with {type(error).__name__}: {error}")
