"""How a replayed run differs from its recording."""

import difflib
from collections.abc import Iterator, Mapping
from itertools import takewhile
from operator import eq

from planact.core.journal import keys
from planact.core.journal.steps import Kind, Step, Steps
from planact.scenario.expect.problems import ScenarioProblem, against, shown, step_name
from planact.scenario.replay.recording import Recording
from planact.scenario.replay.user_words import Words

_DIFF_LINES = 12
_LINE_CHARACTERS = 160
_CURE = "Keep the replies with --accept-prompts, or ask the model again with --record-changed."


def changes(
    recorded: Recording, replayed: Recording, history: Steps, words: Mapping[str, Words], where: str
) -> list[ScenarioProblem]:
    """Each change in the user's words that a model saw, and in the calls and results of the user's tools."""
    before = recorded.words
    first_turns: dict[str, Step] = {keys.scope_of(step.key): step for step in reversed(history.of_kind(Kind.MODEL))}
    # An answer that was given without asking the model rests on the same words as one that it was asked for.
    given = [step for step in history.of_kind(Kind.NOTE) if "known" in step.data]
    first_turns = {step.scope: step for step in given} | first_turns
    problems = []
    for label, now in words.items():
        if before.get(label, now.text) != now.text and (
            seen := sorted((step.key for step in first_turns.values() if _sees(step, now)), key=keys.in_order)
        ):
            details = (f"{label}:", *_diff(before[label].splitlines(), now.text.splitlines()), _CURE)
            problems.append(ScenarioProblem(where, f"the prompt changed in {_listed(seen)}", details, is_drift=True))
    own = {name for label, now in words.items() if label.startswith("the tools of ") for name in now.text.split("\n")}
    for key, result in replayed.results.items():
        old = recorded.results.get(key, result)
        if old.arguments != result.arguments and (result.tool in own or not keys.place_of_call(key)):
            what, details = "arguments", (*against(old.arguments, result.arguments), _CURE)
        elif recorded.replies and result.tool in own and (old.returns, old.error) != (result.returns, result.error):
            what, details = "result", (*against(*(shown(each.error or each.returns) for each in (old, result))), _CURE)
        else:
            continue
        problems.append(ScenarioProblem(where, f"the {what} of {result.tool} changed in {step_name(key)}", details))
    return problems


def _sees(step: Step, words: Words) -> bool:
    scope = keys.parse(step.key)
    if words.task is not None:
        return scope.kind is keys.WorkKind.REVIEW or keys.without_item(scope.task or "") == words.task
    return words.role in (None, step.data.get("role", "map")) or scope.kind in (
        keys.WorkKind.PLAN,
        keys.WorkKind.REPAIR,
    )


def unused(recorded: Recording, replayed: Recording, where: str) -> list[ScenarioProblem]:
    if recorded.over_budget and replayed.over_budget:
        return []
    left = [key for key, exchange in recorded.replies.items() if exchange.reply and key not in replayed.replies]
    left += [key for key in recorded.results if key not in replayed.results]
    cure = "If that is right, drop it with --accept-prompts."
    return [ScenarioProblem(where, f"the run never reached {_listed(left)}", (cure,))] if left else []


def _listed(steps: list[str]) -> str:
    return "; ".join(map(step_name, steps[:3])) + (f"; and {len(steps) - 3} more" if len(steps) > 3 else "")


def _diff(before: list[str], after: list[str]) -> tuple[str, ...]:
    lines = list(_changed_lines(before, after))
    return (*lines[:_DIFF_LINES], *([f"… and {len(lines) - _DIFF_LINES} more lines"] * (len(lines) > _DIFF_LINES)))


def _changed_lines(before: list[str], after: list[str]) -> Iterator[str]:
    for change, start, end, new_start, new_end in difflib.SequenceMatcher(None, before, after).get_opcodes():
        if change != "equal":
            old, new = before[start:end], after[new_start:new_end]
            # A long line is shown from just before where it starts to differ.
            alike = _shared_start(old[0], new[0]) if old and new else 0
            skip = alike - _LINE_CHARACTERS // 4 if alike > _LINE_CHARACTERS // 2 else 0
            for sign, lines in (("-", old), ("+", new)):
                yield from (f"{sign} {_clipped(line, 0 if number else skip)}" for number, line in enumerate(lines))


def _shared_start(one: str, other: str) -> int:
    return sum(1 for _ in takewhile(bool, map(eq, one, other)))


def _clipped(line: str, skip: int) -> str:
    return "…" * bool(skip) + line[skip : skip + _LINE_CHARACTERS] + "…" * (len(line) > skip + _LINE_CHARACTERS)
