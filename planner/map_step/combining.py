"""One result from those of an input's parts: lists are joined by code, and the rest by a further call if need be."""

from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from dataclasses import replace
from itertools import count

from planact.core.data.json import Json, JsonObject, dumps
from planact.core.journal import keys
from planact.core.llm.prompt_layout import prompt
from planact.core.llm.tokens import estimate_tokens
from planact.planner.map_step.asking import Ask, TooLong
from planact.planner.map_step.pack_size import comparable
from planact.planner.map_step.question import Input, Question
from planact.planner.schema import optional
from planact.roles.work_context import Failure, WorkContext

_CONDUCT = prompt(__file__, "combine")
_LIST_BOUNDS = ("minItems", "maxItems")


def with_nulls(schema: JsonObject) -> JsonObject:
    """For one part, which may hold none of the result, or only some of its fields."""
    definitions = {"$defs": schema["$defs"]} if "$defs" in schema else {}
    own = {name: value for name, value in schema.items() if name != "$defs"}
    if "properties" not in own:
        return optional(_unbounded(own)) | definitions
    fields = {name: optional(_unbounded(inner)) for name, inner in own["properties"].items()}
    return optional(own | {"properties": fields, "required": []}) | definitions


async def combined(
    question: Question, unit: WorkContext, results: list[Json], shown: JsonObject, *, is_item: bool
) -> Json:
    """Raises Failure or a Halt."""
    found = [result for result in results if result is not None]
    if question.choices:
        return await _chosen(question, unit, found, shown)
    schema = question.schema or {}
    joined, rest = _joined(found, schema, is_item=is_item)
    if not rest:
        with suppress(ValueError):
            return await question.accept(joined, shown)
        if not found:
            raise Failure("No part of the input holds what the task asks for.")

    # The lists that are settled stay out of this call, so that no model has to retype them.
    fields = joined if rest and isinstance(joined, dict) and "properties" in schema else {}
    settled = {name: value for name, value in fields.items() if isinstance(value, list | dict)}
    asked = _without(schema, settled) if settled else question.schema
    found = [
        {name: value for name, value in each.items() if name not in settled} if settled else each for each in found
    ]

    async def accept(answer: Json) -> Json:
        return await question.accept(answer | settled if settled and isinstance(answer, dict) else answer, shown)

    for level in count(1):
        groups = _fitting(found, question.room)
        if len(groups) == len(found) > 1:
            raise Failure(f"The parts' results are too long for {question.model.name} to combine.", final=True)
        if len(groups) == 1:
            break
        found = [
            await _combine(question, unit, f"{level}-{n}", group, asked, _as_it_is) for n, group in enumerate(groups)
        ]
    return await _combine(question, unit, "all", found, asked, accept)


async def _chosen(question: Question, unit: WorkContext, found: list[Json], shown: JsonObject) -> Json:
    """A choice is no figure to add up. Where the parts differ, a model is shown the row that each of them chose."""
    assert question.choices
    chosen = []
    for answer in found:
        with suppress(ValueError):
            chosen.append({"result": answer, "which is the choice": question.choices.chosen(answer, shown)})
    if found and not chosen:
        raise Failure("No part's result is one of the choices.")
    if all(each == chosen[0] for each in chosen):
        return chosen[0]["which is the choice"] if chosen else None

    async def accept(answer: Json) -> Json:
        if answer is not None and answer not in found:
            raise ValueError("give the result of one of the parts, or null")
        return await question.accept(answer, shown)

    return await _combine(question, unit, "all", list(chosen), question.schema, accept)


def _joined(found: list[Json], schema: JsonObject, *, is_item: bool) -> tuple[Json, bool]:
    """What code can make of them, and whether anything is left for a model to decide."""
    if (found or "properties" in schema) and all(isinstance(each, dict) for each in found):
        fields, undecided = {}, False
        declared = schema.get("properties", {})
        for name in dict.fromkeys([*declared, *(name for each in found for name in each)]):
            values = [each[name] for each in found if each.get(name) is not None]
            inner = declared.get(name, {})
            value, is_open = _joined(values, inner if values or "properties" not in inner else {}, is_item=is_item)
            undecided |= is_open
            if value is not None or name not in declared or name in schema.get("required", ()):
                fields[name] = None if is_open else value
        return fields, undecided
    if (found and all(isinstance(each, list) for each in found)) or (not found and schema.get("type") == "array"):
        entries = [entry for each in found for entry in each]
        # Two equal lines of an invoice are both meant. A theme that two parts of a table have found is one theme.
        if schema.get("uniqueItems") or (not is_item and all(isinstance(entry, str) for entry in entries)):
            entries = list({dumps(comparable(entry)): entry for entry in entries}.values())
        return entries, len(entries) > schema.get("maxItems", len(entries))
    # Equal numbers may each be a count of its own part.
    are_same = all(
        each == found[0] and (isinstance(each, bool) or not isinstance(each, int | float)) for each in found[1:]
    )
    return found[0] if found else None, not are_same


async def _combine(
    question: Question,
    unit: WorkContext,
    name: str,
    results: list[Json],
    schema: JsonObject | None,
    accept: Callable[[Json], Awaitable[Json]],
) -> Json:
    given = Input({f"part {number}": result for number, result in enumerate(results, 1)})
    messages = [replace(question.opening(_CONDUCT, Input())[0], shared=False), given.message("The parts' results")]
    try:
        return await Ask(question.model, keys.part(unit.scope, name), messages, schema).answer(unit, accept)
    except TooLong:
        raise Failure(f"The parts' results are too long for {question.model.name} to combine.", final=True) from None


def _fitting(results: list[Json], room: int) -> list[list[Json]]:
    groups: list[list[Json]] = [[]]
    used = 0
    for result in results:
        size = estimate_tokens(dumps(result)) + 5
        if groups[-1] and used + size > room:
            groups.append([])
            used = 0
        groups[-1].append(result)
        used += size
    return groups


def _without(schema: JsonObject, names: Collection[str]) -> JsonObject:
    fields = {name: inner for name, inner in schema["properties"].items() if name not in names}
    return schema | {"properties": fields, "required": [name for name in schema.get("required", ()) if name in fields]}


def _unbounded(schema: Json) -> Json:
    return (
        {name: value for name, value in schema.items() if name not in _LIST_BOUNDS}
        if isinstance(schema, dict)
        else schema
    )


async def _as_it_is(answer: Json) -> Json:
    return answer
