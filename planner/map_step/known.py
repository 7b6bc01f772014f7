"""Answers from earlier runs, found by a digest of what was asked, of which model and for whom."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from planact.core.data.json import Json

_STEERABLE = "+"


class KnownAnswers(Protocol):
    """One run's way to them. An answer goes when the latest run that had it is deleted."""

    async def find(self, digests: Sequence[str]) -> dict[str, Json]: ...

    async def keep(self, found: Mapping[str, Json]) -> None:
        """Any that redaction would change are left out."""

    async def forget(self, digests: Sequence[str]) -> None: ...

    def may_keep(self, value: Json) -> bool:
        """False for a value that holds a secret, since even a digest of that could be guessed."""


class SteerableAnswers:
    """For a step that may pack rows of outside text, where one row can steer the answer for another.

    It may use any known answer. Its own are kept apart, so that no step with clean rows or with a write gets them.
    """

    def __init__(self, known: KnownAnswers) -> None:
        self._known = known

    async def find(self, digests: Sequence[str]) -> dict[str, Json]:
        own = await self._known.find([each + _STEERABLE for each in digests])
        found = {each.removesuffix(_STEERABLE): answer for each, answer in own.items()}
        return found | await self._known.find([each for each in digests if each not in found])

    async def keep(self, found: Mapping[str, Json]) -> None:
        await self._known.keep({each + _STEERABLE: answer for each, answer in found.items()})

    async def forget(self, digests: Sequence[str]) -> None:
        await self._known.forget([*digests, *(each + _STEERABLE for each in digests)])

    def may_keep(self, value: Json) -> bool:
        return self._known.may_keep(value)
