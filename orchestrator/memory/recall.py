"""Choosing what a run is reminded of. It is done once, before any work, and recorded as one step."""

from collections.abc import Iterable

from planact.core.data.json import JsonObject
from planact.core.journal.rows import Recalled, RecallRow
from planact.core.llm.tokens import leading
from planact.memory.search import RELATED, SIMILAR, Search
from planact.memory.settings import Memory
from planact.memory.storage import PREFERENCES, MemoryEntry, MemoryStorage

_TURNS = 10
_TOKENS = 4_000  # of each kind; any one memory is smaller


async def recall(
    memory: Memory, archive: MemoryStorage, goal: str, conversation: str | None, *, plans: bool
) -> RecallRow:
    """`plans` says whether the coordinator will write the plan."""
    turns = await archive.latest("turn", _TURNS, conversation) if conversation is not None else []
    # "And for the south?" says little by itself.
    facts = Search(archive, "\n".join([goal, *(turn.text for turn in turns[:1])]), memory.embedder)
    recalled = [
        *map(_record, reversed(await archive.latest("preference", PREFERENCES))),
        *reversed(leading([_record(turn, brief=age > 0) for age, turn in enumerate(turns)], _TOKENS)),
        *_fitting(await facts.best("fact", RELATED, 8)),
    ]
    if plans and memory.learn:
        goals = Search(archive, goal, memory.embedder) if turns else facts
        recalled += _fitting(await goals.best("lesson", SIMILAR, 5)) + _fitting(await goals.best("plan", SIMILAR, 2))
    return {"memories": recalled}


def _fitting(entries: Iterable[MemoryEntry]) -> list[Recalled]:
    return leading([_record(entry) for entry in entries], _TOKENS)


def _record(entry: MemoryEntry, *, brief: bool = False) -> Recalled:
    content: JsonObject | str
    if entry.detail:
        left_out = ("conversation", "results") if brief else ("conversation",)
        content = {"goal": entry.text} | {name: value for name, value in entry.detail.items() if name not in left_out}
    else:
        content = {"noted by an agent": entry.text} if entry.source else entry.text
    return {"id": entry.id, "kind": entry.kind, "source": entry.source, "content": content}
