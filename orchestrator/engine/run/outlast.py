"""Waiting for a task in a way that no cancellation can cut short."""

import asyncio

import anyio


async def outlast(task: asyncio.Task[object]) -> None:
    """Wait for a task to end, whatever cancels the waiter meanwhile. The cancellation is raised afterwards."""
    cancellation = None
    with anyio.CancelScope(shield=True):
        while not task.done():
            try:
                await asyncio.wait([task])
            except asyncio.CancelledError as error:
                cancellation = error
    if not task.cancelled():
        task.exception()  # it is the awaiter's to raise, and not asyncio's to log
    if cancellation:
        raise cancellation
