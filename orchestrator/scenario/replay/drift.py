"""How a replayed run differs from its recording."""

import difflib
from collections.abc import Iterator
from os.path import commonprefix

from planact.core.journal.keys import scope_of
from planact.scenario.expect.problems import ScenarioProblem, against, step_name
from planact.scenario.replay.recording import Recording

_DIFF_LINES = 12
_LINE_CHARACTERS = 160
_CURE = "Keep the replies with --accept-prompts, or ask the model again with --record-changed."


def changes(recorded: Recording, replayed: Recording, where: str) -> list[ScenarioProblem]:
    """The first change in each unit of work. Units with the very same change are named together."""
    units: dict[tuple[str, ...], list[str]] = {}
    seen = set()
    for key, exchange in replayed.replies.items():
        before = recorded.replies.get(key)
        if not (before and before.reply and exchange.reply) or scope_of(key) in seen:
            continue
        if recorded.comparable(before.prompt) != recorded.comparable(exchange.prompt):
            seen.add(scope_of(key))
            units.setdefault(_diff(before.prompt, exchange.prompt), []).append(key)
    problems = [
        ScenarioProblem(where, f"the prompt changed in {_listed(keys)}", (*diff, _CURE)) for diff, keys in units.items()
    ]
    for key, result in replayed.results.items():
        old = recorded.results.get(key)
        if old and old.arguments != result.arguments and scope_of(key) not in seen:
            details = (*against(old.arguments, result.arguments), _CURE)
            problems.append(
                ScenarioProblem(where, f"the arguments of {result.tool} changed in {step_name(key)}", details)
            )
    return problems


def unused(recorded: Recording, replayed: Recording, where: str) -> list[ScenarioProblem]:
    keys = [key for key, exchange in recorded.replies.items() if exchange.reply and key not in replayed.replies]
    keys += [key for key in recorded.results if key not in replayed.results]
    cure = "If that is right, drop it with --accept-prompts."
    return [ScenarioProblem(where, f"the run never reached {_listed(keys)}", (cure,))] if keys else []


def _listed(keys: list[str]) -> str:
    return "; ".join(map(step_name, keys[:3])) + (f"; and {len(keys) - 3} more" if len(keys) > 3 else "")


def _diff(before: list[str], after: list[str]) -> tuple[str, ...]:
    lines = list(_changed_lines(before, after))
    return (*lines[:_DIFF_LINES], *([f"… and {len(lines) - _DIFF_LINES} more lines"] * (len(lines) > _DIFF_LINES)))


def _changed_lines(before: list[str], after: list[str]) -> Iterator[str]:
    for change, start, end, new_start, new_end in difflib.SequenceMatcher(None, before, after).get_opcodes():
        if change != "equal":
            old, new = before[start:end], after[new_start:new_end]
            # A long line is shown from just before where it starts to differ.
            alike = len(commonprefix([old[0], new[0]])) if old and new else 0
            skip = alike - _LINE_CHARACTERS // 4 if alike > _LINE_CHARACTERS // 2 else 0
            for sign, lines in (("-", old), ("+", new)):
                yield from (f"{sign} {_clipped(line, 0 if number else skip)}" for number, line in enumerate(lines))


def _clipped(line: str, skip: int) -> str:
    return "…" * bool(skip) + line[skip : skip + _LINE_CHARACTERS] + "…" * (len(line) > skip + _LINE_CHARACTERS)
