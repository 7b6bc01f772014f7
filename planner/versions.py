"""The version of each task and item. It rises with every new attempt, so that no two attempts share a key."""

from collections import defaultdict
from collections.abc import Mapping

from planact.core.journal import keys


class Versions:
    def __init__(self, first: Mapping[str, int]) -> None:
        """`first` is a fork's: the version at which each task and item starts, by id."""
        self._tasks: dict[str, int] = {}
        self._items: defaultdict[str, list[int]] = defaultdict(list)
        for name, version in first.items():
            task, _, index = name.partition("[")
            if index:
                self._of_items(task, int(index[:-1]) + 1)[int(index[:-1])] = version - 1
            else:
                self._tasks[name] = version - 1

    def next(self, task: str) -> int:
        self._tasks[task] = self._tasks.get(task, 0) + 1
        return self._tasks[task]

    def next_of_item(self, task: str, index: int) -> int:
        self._items[task][index] += 1
        return self._items[task][index]

    def next_of_items(self, task: str, number: int) -> list[int]:
        """For each of a fan-out's items."""
        latest = self._of_items(task, number)
        latest[:number] = versions = [version + 1 for version in latest[:number]]
        return versions

    def latest(self) -> dict[str, int]:
        """By id."""
        items = {keys.item(task, index): v for task, each in self._items.items() for index, v in enumerate(each) if v}
        return self._tasks | items

    def _of_items(self, task: str, number: int) -> list[int]:
        latest = self._items[task]
        latest += [0] * (number - len(latest))
        return latest
