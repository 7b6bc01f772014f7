"""Answers from earlier runs, found by a digest of what was asked, of which model and for whom."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from planact.core.data.json import Json


class KnownAnswers(Protocol):
    """One run's way to them. An answer goes when the latest run that had it is deleted."""

    async def find(self, digests: Sequence[str]) -> dict[str, Json]: ...

    async def keep(self, found: Mapping[str, Json]) -> None:
        """Any that redaction would change are left out."""

    async def forget(self, digests: Sequence[str]) -> None: ...

    def may_keep(self, value: Json) -> bool:
        """False for a value that holds a secret, since even a digest of that could be guessed."""
