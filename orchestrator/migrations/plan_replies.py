"""Format 3 has one language for plans. These rewrite what models replied in the older ones.

A plan that was written as text becomes a call of the `plan` tool, and a patch or a repair gets flat tasks.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from typing import NamedTuple

from planact.core.data.json import JsonObject, dumps, find_json
from planact.core.journal import keys
from planact.migrations.migration import OldRun, Today
from planact.migrations.nested_tasks import flattened

_HAND_OVER = {"planact": "hand over"}
_NOT_ACCEPTED = "it was no valid plan"
_CALL_PLAN = "You plan work for a team. Call `plan` with the smallest plan that gets what the user wants."


class _Turn(NamedTuple):
    key: str
    reply: JsonObject
    prompt: str
    offers_plan: bool


def in_run(run: OldRun) -> None:
    steps = {step.key: step.data for step in run.of_kind("model")}
    turns = [
        _Turn(key, row["reply"], dumps(row["sent"]), any(t["name"].startswith("plan") for t in row.get("tools", ())))
        for key, row in steps.items()
    ]
    # Later rounds have been told of a text plan's results as news, and that conversation has to stay whole.
    for turn in _rewrite(turns, in_later_rounds=False):
        turn.reply["calls"][0]["id"] = f"c{keys.turn_number(turn.key):05d}001"
        scope = keys.scope_of(turn.key)
        first = steps.get(keys.turn(scope, 1))
        if first and "tools" not in first and not any(step.key == keys.result(scope) for step in run.steps):
            first["sent"][0]["content"] = _CALL_PLAN  # if this plan is refused, the next must not be text


def in_recording(recording: JsonObject, _: Today) -> None:
    turns = []
    for key, exchange in recording.get("replies", {}).items():
        if exchange.get("reply"):
            lines = exchange.get("prompt", [])
            turns.append(
                _Turn(key, exchange["reply"], "\n".join(lines), any(x.startswith("<offered plan") for x in lines))
            )
    _rewrite(turns, in_later_rounds=True)
    # The coordinator's `load_tools` is no longer a tool with a result of its own.
    results = recording.get("results", {})
    for key in [key for key in results if key.startswith("plan/") and results[key]["tool"].startswith("load_tools")]:
        del results[key]


def in_scenario(scenario: JsonObject) -> None:
    if not isinstance(replies := scenario.get("replies"), dict):
        return
    for name in replies:
        if re.fullmatch(r"repair:.+|([^:]+\.)?(plan|review)(@.*)?", str(name)):
            for reply in replies[name] if isinstance(replies[name], list) else [replies[name]]:
                if isinstance(reply, dict) and (flat := flattened(reply)) != reply:
                    reply.clear()
                    reply.update(flat)


def _rewrite(turns: list[_Turn], *, in_later_rounds: bool) -> list[_Turn]:
    """Returns the turns whose replies have become calls."""
    by_plan: defaultdict[str, list[_Turn]] = defaultdict(list)
    for turn in sorted(turns, key=lambda turn: keys.in_order(turn.key)):
        scope = keys.parse(turn.key)
        if keys.is_summary(turn.key):
            continue
        if scope.kind is keys.WorkKind.PLAN:
            by_plan[str(scope.team)].append(turn)
        elif scope.kind in (keys.WorkKind.REVIEW, keys.WorkKind.REPAIR):
            draft = _object_in(turn.reply) or {}
            if (flat := flattened(draft)) != draft:
                turn.reply["text"] = dumps(flat)
    return [turn for own in by_plan.values() for turn in _rewrite_plans(own, in_later_rounds=in_later_rounds)]


def _rewrite_plans(turns: list[_Turn], *, in_later_rounds: bool) -> Iterator[_Turn]:
    """The turns of one coordinator. In each scope only the last reply can have been accepted."""
    text_only, has_rounds = not turns[0].offers_plan, False
    asks_for_tasks = bool(re.search(r"final answer as JSON only.*?tasks", turns[0].prompt, re.DOTALL))
    for _, group in groupby(turns, lambda turn: keys.scope_of(turn.key)):
        *refused, last = group
        for turn in (*refused, last) if in_later_rounds or not has_rounds else ():
            draft = _object_in(turn.reply)
            if turn.reply.get("calls") or not (text_only or (_is_plan(draft) and not asks_for_tasks)):
                continue
            if turn is not last or draft is None:
                turn.reply.setdefault("error", _NOT_ACCEPTED)
                continue
            call = {"name": "plan", "arguments": flattened(draft)} | ({} if has_rounds else {"vendor": _HAND_OVER})
            turn.reply.update(text="", calls=[call])
            yield turn
        has_rounds |= any("vendor" not in call or call["vendor"] != _HAND_OVER for call in last.reply.get("calls", ()))


def _object_in(reply: JsonObject) -> JsonObject | None:
    with suppress(ValueError):
        if not reply.get("truncated") and isinstance(found := find_json(reply.get("text", "")), dict):
            return found
    return None


def _is_plan(draft: JsonObject | None) -> bool:
    if draft is None or not isinstance(tasks := draft.get("tasks", [draft.get("t1")]), list):
        return False
    return not tasks or any(isinstance(task, dict) and task.keys() & {"work", "role", "tool", "sql"} for task in tasks)
