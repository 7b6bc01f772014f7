"""A run's writes in a few lines, for the prompts of the coordinator, the critic and a compacted agent."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from planact.core.data.json import Json
from planact.core.journal import keys
from planact.core.journal.rows import Effect
from planact.core.llm.tokens import start_of

_EFFECTS_SHOWN = 5
_EFFECT_TOKENS = 150
_EFFECT_STATUS = {"done": "was done", "failed": "failed", "unknown": "may or may not have been done"}


def effects_summary(effects: Sequence[Effect]) -> dict[str, Json]:
    """A line for each write. Of many by one task, it gives a count and a few, starting with those in doubt."""
    groups: defaultdict[tuple[str, str], list[Effect]] = defaultdict(list)
    for effect in effects:
        groups[keys.without_item(effect["task"] or ""), effect["tool"]].append(effect)
    lines: list[tuple[str, Json]] = []
    for (task, tool), group in groups.items():
        if len(group) > _EFFECTS_SHOWN:
            counts = Counter(effect["status"] for effect in group)
            lines.append((f"task {task} called {tool} {len(group):,} times, of which a few follow", dict(counts)))
            group = sorted(group, key=lambda effect: effect["status"] == "done")[:_EFFECTS_SHOWN]
        for effect in group:
            details = {"arguments": start_of(effect["arguments"], _EFFECT_TOKENS)}
            if "result" in effect:
                details["result"] = start_of(effect["result"], _EFFECT_TOKENS)
            lines.append((f"task {effect['task']}'s {tool} {_EFFECT_STATUS[effect['status']]}", details))
    return {f"effect {number}, {words}": details for number, (words, details) in enumerate(lines, 1)}
