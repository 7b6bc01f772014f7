"""Choosing what a run is reminded of. It is done once, before any work, and recorded as one step."""

from collections.abc import Iterable

from planact.core.data.json import JsonObject
from planact.core.journal.rows import Recalled, RecallRow
from planact.core.llm.tokens import leading
from planact.memory.search import RELATED, SIMILAR, Search
from planact.memory.settings import Memory
from planact.memory.storage import PREFERENCES, READ, MemoryEntry, MemoryStorage

_TOKENS = 4_000  # of each kind; any one memory is smaller


async def recall(memory: Memory, archive: MemoryStorage, goal: str, turns: list[Recalled], *, plans: bool) -> RecallRow:
    """`plans` says whether the coordinator will write the plan."""
    # "And for the south?" says little by itself.
    asked = [text for turn in turns for name, text in turn["content"].items() if name in ("goal", "user")]
    facts = Search(archive, "\n".join([goal, *map(str, asked[-1:])]), memory.embedder)
    recalled = [
        *map(_record, reversed(await archive.latest("preference", PREFERENCES))),
        *turns,
        *_fitting(await facts.best("fact", RELATED, 8)),
    ]
    if plans and memory.learn:
        goals = Search(archive, goal, memory.embedder) if turns else facts
        recalled += _fitting(await goals.best("lesson", SIMILAR, 5)) + _fitting(await goals.best("plan", SIMILAR, 2))
    return {"memories": recalled}


def _fitting(entries: Iterable[MemoryEntry]) -> list[Recalled]:
    return leading([_record(entry) for entry in entries], _TOKENS)


def _record(entry: MemoryEntry) -> Recalled:
    content: JsonObject | str
    if detail := {name: part for name, part in entry.detail.items() if name != READ}:
        content = {"goal": entry.text} | detail
    else:
        content = {"noted by an agent": entry.text} if entry.source else entry.text
    recalled = Recalled(id=entry.id, kind=entry.kind, source=entry.source, content=content)
    if entry.source and READ in entry.detail:  # What a person has stated stays theirs when a run repeats it.
        recalled["read"] = entry.detail[READ]
    return recalled
