"""Asking for many short items in one request. Answers are matched to items by id, and never by position."""

import zlib
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

from planact.core.data.files import files_in
from planact.core.data.json import Json, JsonObject, dumps, find_json
from planact.core.journal.outcomes import Packed
from planact.core.llm.messages import GAVE_UP, Message
from planact.core.llm.prompt_layout import prompt
from planact.planner import references
from planact.planner.map_step.asking import Ask, TooLong
from planact.planner.map_step.question import Input, Question
from planact.planner.map_step.reading import with_texts
from planact.planner.map_step.single import answered_by, with_choices
from planact.planner.nodes import Item
from planact.roles.agent.replies import parsed, text_of
from planact.roles.work_context import Failure, WorkContext

_CONDUCT = prompt(__file__, "pack")
_SPACING = 21
_OF_A_PLAIN_OBJECT = {"type", "properties", "required", "additionalProperties", "title", "description", "$defs"}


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
    values = [each[references.ITEM] if len(each) == 1 else each for each in shown]
    heading = []
    if (column := _only_column(values)) is not None:
        heading, values = [f"Each item is given by its {dumps(column)}."], [value[column] for value in values]
    lines = (f"{name}: {dumps(value)}" for name, value in zip(ids_for(len(shown)), values, strict=True))
    messages = [*question.opening(_CONDUCT), Message("user", "\n".join([*heading, *lines]))]
    return Ask(question.model, place, messages, _reply_schema(question.schema or {"type": "string"}))


def _reply_schema(schema: JsonObject) -> JsonObject:
    """It names no id, so it is short, and the same for every pack: it is part of the cached prefix."""
    result = dict(schema)
    definitions = {"$defs": result.pop("$defs")} if "$defs" in result else {}
    if (name := _only_field(schema)) is not None:
        field = schema["properties"][name]
        said = [f"The item's {dumps(name)}.", schema.get("description"), field.get("description")]
        result = field | {"description": " ".join(filter(None, said))}
    return {"type": "object", "additionalProperties": result} | definitions


def _only_column(values: Sequence[Json]) -> str | None:
    """The name of the one field that all these items have, which a pack then gives once and not on every line."""
    first = values[0]
    is_alike = all(isinstance(value, dict) and len(value) == 1 and value.keys() == first.keys() for value in values)
    return str(next(iter(first))) if is_alike else None


def _only_field(schema: JsonObject | None) -> str | None:
    """The name of a result's one field, if its value is simple. A pack's reply then has the values without the name."""
    schema = schema or {}
    fields = schema.get("properties", {})
    if len(fields) != 1 or schema.get("additionalProperties") or not schema.keys() <= _OF_A_PLAIN_OBJECT:
        return None
    ((name, field),) = fields.items()
    return str(name) if _is_simple(field, schema.get("$defs", {})) else None


def _is_simple(schema: Json, definitions: JsonObject) -> bool:
    """Whether its values are never objects, so that none can be mistaken for a whole result."""
    if not isinstance(schema, dict):
        return False
    if "$ref" in schema:
        return _is_simple(definitions.get(schema["$ref"].removeprefix("#/$defs/")), {})
    if "anyOf" in schema:
        return all(_is_simple(option, definitions) for option in schema["anyOf"])
    if "enum" in schema:
        return not any(isinstance(value, dict) for value in schema["enum"])
    return "object" not in schema.get("type", "object")


async def shown_in_pack(question: Question, items: Sequence[Item]) -> dict[Item, JsonObject]:
    """An item whose file cannot be read is left out, and so fails alone."""
    shown = {}
    for item in items:
        with suppress(Failure):
            own = question.shown(item)
            texts = await with_texts(question.journal, question.model, own) if any(files_in(own)) else {}
            shown[item] = await with_choices(question, own) | texts
    return shown


async def answer_pack(question: Question, unit: WorkContext, items: Sequence[Item], *, is_trial: bool) -> Packed:
    """The answers that were given and are valid. A later wave asks for the other items, each alone."""
    readable = await shown_in_pack(question, items)
    items, shown = list(readable), list(readable.values())
    answers: list[tuple[int, Json]] = []
    learnt: dict[str, Json] = {}
    for position, answer in (await _replies(question, unit, shown) if shown else {}).items():
        with suppress(ValueError):
            output = await question.accept(answer, shown[position])
            answers.append((items[position].index, output))
            own = question.shown(items[position])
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
    given = {position: answer for position, answer in given.items() if not str(answer).startswith(GAVE_UP)}
    if (name := _only_field(question.schema)) is None:
        return given
    # A model may write the field's name all the same, as when the instruction asks for it.
    return {position: answer if isinstance(answer, dict) else {name: answer} for position, answer in given.items()}
