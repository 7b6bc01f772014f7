"""Following a run in the store."""

from collections.abc import Sequence

from planact.core.journal.steps import Step
from planact.stores.live_text import TextReader
from planact.stores.store import Store


class Tail:
    """Gives each of a run's steps once, in order, reading only those that are new.

    To learn whether a run has stopped, read its record first and its steps second. In the other order, its last steps
    could be missed.
    """

    def __init__(self, run: int, after: int = 0) -> None:
        self.run = run
        self.seq = after
        """That of the last step that was given."""

    async def read(self, store: Store, limit: int | None = None) -> list[Step]:
        return self.take(await self.fetch(store, limit))

    async def read_with_text(
        self, store: Store, texts: TextReader | None, limit: int | None = None
    ) -> Sequence[Step | tuple[str, str]]:
        """With `texts`, also what workers have streamed, as a reply's key and a piece of its text."""
        steps = await self.fetch(store, limit)
        news = await texts.among(steps) if texts else steps
        self.take(steps)  # last, so that a fault of the store loses no step
        return news

    async def fetch(self, store: Store, limit: int | None = None) -> list[Step]:
        """The first half of `read`, for a caller that has something to do before it can `take` the steps."""
        return await store.steps(self.run, after=self.seq, limit=limit)

    def take(self, fetched: list[Step]) -> list[Step]:
        """Those that no other reader of this tail has been given meanwhile."""
        steps = [step for step in fetched if step.seq > self.seq]
        if steps:
            self.seq = steps[-1].seq
        return steps
