"""Where a map step's items stand among its waves. `planner/map_step/waves.py` decides each wave; this only keeps count.

An item waits until a wave settles it, sends it out alone, or puts it in a pack. One that its pack leaves out waits
again. The next wave is due when nothing is out and something waits.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from planact.core.data.json import Json
from planact.core.journal import keys
from planact.core.journal.outcomes import Wave


class _Numbered(Protocol):
    index: int

    @property
    def scope(self) -> str: ...


_Item = TypeVar("_Item", bound=_Numbered)


@dataclass(eq=False, slots=True)
class Unit(Generic[_Item]):
    """Work that covers one item, or several."""

    scope: str
    items: Sequence[_Item]


class Waves(Generic[_Item]):
    def __init__(self, items: Sequence[_Item], *, have_begun: bool) -> None:
        self.outcomes: list[Wave] = []
        self.have_begun = have_begun
        """Whether the first was on record before the items were looked at."""
        self.unseen = len(items)
        """How many items have yet to be looked at, which in a stage happens as their upstream items end."""
        self.units: list[Unit[_Item]] = []
        """Of the latest wave."""
        self.scopes: list[str] = []
        """Of the units of all waves so far."""
        self._items = items
        self._waiting: dict[int, _Item] = {}
        self._twins: defaultdict[_Item, list[_Item]] = defaultdict(list)
        self._alone: set[_Item] = set()
        self._open = 0

    def hold(self, item: _Item) -> None:
        self._waiting[item.index] = item

    def unasked(self) -> list[_Item]:
        return [self._waiting[index] for index in sorted(self._waiting)]

    def begin_next(self) -> int | None:
        """The number of the next wave, if that is due now."""
        if self.unseen or self._open or self._alone or not self._waiting:
            return None
        self._open += 1
        return len(self.outcomes) + 1

    def add(self, wave: Wave, scope: str) -> tuple[list[tuple[_Item, Json]], list[_Item], list[Unit[_Item]]]:
        """Returns the items that it settles, with their outputs, those that go alone, and the packs."""
        self.outcomes.append(wave)
        recalled = wave.get("recalled")
        for index, first in recalled["same"] if recalled else ():
            self._twins[self._items[first]] += self._take([index])
        known = [
            (item, output) for index, output in (recalled["known"] if recalled else ()) for item in self._take([index])
        ]
        alone = self._take(wave.get("alone", ()))
        packs = [
            Unit(
                keys.pack(scope, len(self.outcomes), position),
                [self._items[i] for i in pack] if "trial" in wave else self._take(pack),
            )
            for position, pack in enumerate(wave.get("packs", ()), 1)
        ]
        self._alone.update(alone)
        self._open += len(packs) - 1
        self.units = [*packs, *(Unit(item.scope, (item,)) for item in alone)]
        self.scopes += [unit.scope for unit in self.units]
        return known, alone, packs

    def sample_ended(self, indexes: Iterable[int]) -> list[_Item]:
        """A sample takes the turn of a wave. Returns the items that it settles."""
        self._open -= 1
        return self._take(indexes)

    @property
    def is_bulk(self) -> bool:
        """Whether all the items that were left have been sent out, so that the step's cost can be told."""
        return any(wave.get("bulk") for wave in self.outcomes)

    @property
    def is_trial(self) -> bool:
        """Whether the latest wave's packs are only compared with single answers, and settle nothing."""
        return "trial" in self.outcomes[-1]

    def pack_ended(self, items: Sequence[_Item], answers: Mapping[int, Json]) -> list[tuple[_Item, Json]]:
        """Returns the items that it settles, with their outputs."""
        self._open -= 1
        if self.is_trial:
            return []
        self._waiting |= {item.index: item for item in items if item.index not in answers}
        return [(item, answers[item.index]) for item in items if item.index in answers]

    def item_ended(self, item: _Item) -> list[_Item]:
        """Returns the identical items, which end as it has."""
        self._alone.discard(item)
        return self._twins.pop(item, [])

    def _take(self, indexes: Iterable[int]) -> list[_Item]:
        taken = [self._waiting.pop(index) for index in indexes if index in self._waiting]
        if not self._waiting:
            self._waiting = {}  # An emptied dict keeps the room that it had.
        return taken
