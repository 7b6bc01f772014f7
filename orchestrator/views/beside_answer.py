"""What every view puts beside an answer: its doubts, and what the run changed."""

from collections import defaultdict
from collections.abc import Sequence

from planact.engine.events.event import call_text, clip
from planact.engine.run.writes import Effect
from planact.reflection.doubts import Doubt

NOTHING_CHANGED = "Nothing was changed."

_MOST_DOUBTS = 10
_MOST_CALLS = 5
_LONGEST_LINE = 300


def doubt_lines(doubts: Sequence[Doubt]) -> list[str]:
    more = [f"and {len(doubts) - _MOST_DOUBTS:,} more"] if len(doubts) > _MOST_DOUBTS else []
    return [*(clip(str(doubt), _LONGEST_LINE) for doubt in doubts[:_MOST_DOUBTS]), *more]


def change_lines(effects: Sequence[Effect], *, in_full: bool = True) -> list[str]:
    """A line for each write, or for each tool that made many. Without `in_full`, only the tools are named."""
    groups = defaultdict(list)
    for effect in effects:
        groups[effect.tool, effect.status].append(effect)
    lines = []
    for (tool, status), group in groups.items():
        unknown = ", which may or may not have taken effect" if status == "unknown" else ""
        if not in_full:
            lines.append(tool + f", {len(group):,} times" * (len(group) > 1) + unknown)
        elif len(group) > _MOST_CALLS:
            lines.append(f"{len(group):,} calls such as {_call(group[0])}{_approval(group)}{unknown}")
        else:
            lines += [f"{_call(each)}{_approval([each])}{unknown}{_earlier_run(each)}" for each in group]
    return lines


def _call(effect: Effect) -> str:
    return clip(call_text(effect.tool, effect.arguments), _LONGEST_LINE)


def _approval(group: Sequence[Effect]) -> str:
    approvers = [each.approved_by or "a person" for each in group if each.approved_by is not None]
    count = "" if len(approvers) == len(group) else f"{len(approvers):,} "
    return f", {count}approved by {' and '.join(dict.fromkeys(approvers))}" if approvers else ""


def _earlier_run(effect: Effect) -> str:
    return f", in run {effect.run_id}" if effect.run_id else ""
