"""Asking for many short items in one request. Answers are matched to items by id, and never by position."""

import zlib
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

from planact.core.data.json import Json, JsonObject, dumps, find_json
from planact.core.journal.outcomes import Packed
from planact.core.llm.messages import GAVE_UP, Message
from planact.core.llm.prompt_layout import prompt
from planact.planner import references
from planact.planner.map_step.asking import Ask, TooLong
from planact.planner.map_step.question import Input, Question
from planact.planner.map_step.single import answered_by, own_part, with_choices
from planact.planner.nodes import Item
from planact.roles.agent.replies import parsed, text_of
from planact.roles.work_context import Failure, WorkContext

_CONDUCT = prompt(__file__, "pack")
_SPACING = 21


@lru_cache(maxsize=64)
def ids_for(number: int) -> Sequence[str]:
    """They are far apart and in no order, so a model that counts on from one of them does not hit another."""
    least = 100
    while len(ids := range(least, 10 * least, _SPACING)) < number:
        least *= 10
    return sorted(map(str, ids), key=lambda name: zlib.crc32(name.encode()))[:number]


def pack_ask(question: Question, shown: Sequence[JsonObject], place: str) -> Ask:
    """One item is asked for as it would be alone."""
    if len(shown) == 1:
        return Ask(question.model, place, [*question.opening(), Input(shown[0]).message("Your item")], question.schema)
    values = (each[references.ITEM] if len(each) == 1 else each for each in shown)
    lines = "\n".join(f"{name}: {dumps(value)}" for name, value in zip(ids_for(len(shown)), values, strict=True))
    # The schema names no id, so it is short, and the same for every pack: it is part of the cached prefix.
    result = dict(question.schema or {"type": "string"})
    definitions = {"$defs": result.pop("$defs")} if "$defs" in result else {}
    schema = {"type": "object", "additionalProperties": result} | definitions
    return Ask(question.model, place, [*question.opening(_CONDUCT), Message("user", lines)], schema)


async def answer_pack(question: Question, unit: WorkContext, items: Sequence[Item], *, is_trial: bool) -> Packed:
    """The answers that were given and are valid. A later wave asks for the other items, each alone."""
    shown = [await with_choices(question, question.shown(item)) for item in items]
    answers: list[tuple[int, Json]] = []
    learnt: dict[str, Json] = {}
    for position, answer in (await _replies(question, unit, shown)).items():
        with suppress(ValueError):
            output = await question.accept(answer, shown[position])
            answers.append((items[position].index, output))
            own = own_part(shown[position])
            if (asked := question.digest_of(own)) and question.known.may_keep(own):
                learnt[asked] = output
    if question.remembers and not is_trial and answered_by(question.model, unit):
        await question.known.keep(learnt)
    return Packed(type="pack", status="succeeded", answers=answers)


async def _replies(question: Question, unit: WorkContext, shown: Sequence[JsonObject]) -> dict[int, Json]:
    """By the item's position in the pack."""
    try:
        text = text_of(await pack_ask(question, shown, unit.scope).reply(unit))
        if len(shown) == 1:
            return {0: parsed(text, question.schema, unit.view.files)}
        by_id = find_json(text)
    except (ValueError, Failure, TooLong):
        return {}
    ids = ids_for(len(shown))
    # With this many ids of its own, a model may have counted as far as one of ours.
    if not isinstance(by_id, dict) or len(by_id.keys() - ids) >= _SPACING - 1:
        return {}
    given = {position: by_id[name] for position, name in enumerate(ids) if name in by_id}
    return {position: answer for position, answer in given.items() if not str(answer).startswith(GAVE_UP)}
