"""Whether one task of a plan comes before another, cheaply enough to ask for each reference of a large plan."""

from collections import Counter
from functools import lru_cache, partial

import networkx


class Ancestry:
    def __init__(self, graph: "networkx.DiGraph[str]") -> None:
        self.graph = graph
        self._asked: Counter[str] = Counter()
        self._descendants = lru_cache(maxsize=32)(partial(networkx.descendants, graph))

    def precedes(self, source: str, task: str) -> bool:
        """One search for a task that many refer to; a short one each time for the others."""
        self._asked[source] += 1
        if self._asked[source] > 8:
            return task in self._descendants(source)
        return source != task and networkx.has_path(self.graph, source, task)
