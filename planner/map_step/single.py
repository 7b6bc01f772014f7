"""A map step's answer for one item, or for a task that has no items."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from functools import partial
from weakref import WeakValueDictionary

import anyio

from planact.core.data.files import File, files_in, is_reference
from planact.core.data.json import Json, JsonObject
from planact.core.journal import keys
from planact.core.journal.outcomes import Done, done
from planact.core.journal.steps import Kind
from planact.core.llm.messages import Message
from planact.core.llm.model import Model
from planact.planner import references
from planact.planner.map_step.asking import Ask, TooLong
from planact.planner.map_step.choices import CHOICES, words_of
from planact.planner.map_step.parts import PartsReader
from planact.planner.map_step.question import Input, Question
from planact.planner.map_step.reading import as_text_only, note_notices, read_files
from planact.planner.nodes import Item, TaskState
from planact.roles.work_context import Failure, WorkContext

_NO_WORDS = (
    "It is a scan or an image, so it has no words by which to find the nearest rows of a long list. "
    "Have one step read the name out of it, and a second choose from the list."
)

_being_asked: "WeakValueDictionary[tuple[int, str], asyncio.Lock]" = WeakValueDictionary()


async def answer_one(
    question: Question, unit: WorkContext, state: TaskState, slots: anyio.Semaphore, *, look_up: bool
) -> Done:
    """`look_up` is False if a wave has just looked for this answer. Parts use any of the `slots` that are free."""
    if question.has_nothing_to_choose:
        return done(None)
    if state.parent is None:  # a fan-out's are noted when its rows are checked
        note_notices(unit.journal, unit.scope, question.shared)
    try:
        shown = await with_choices(question, question.shown(state))
    except references.Unresolved as error:
        raise Failure(str(error)) from None
    if (note := unit.journal.find(Kind.NOTE, keys.known(unit.scope))) and "output" in note.data["known"]:
        return done(note.data["known"]["output"]) | {"reused": True}  # in a replay
    asked = question.digest_of(own_part(shown)) if question.remembers and question.known.may_keep(shown) else None
    if asked is None:
        return done(await asked_afresh(question, unit, state, shown, slots))

    # An identical item that is at work just now goes first, and this one then finds its answer.
    async with _being_asked.setdefault((id(asyncio.get_running_loop()), asked), asyncio.Lock()):
        has_begun = unit.journal.get(keys.turn(unit.scope, 1)) is not None
        if look_up and not has_begun and asked in (found := await question.known.find([asked])):
            with suppress(ValueError):
                output = question.still_valid(found[asked])
                await question.known.keep({asked: output})
                return done(output) | {"reused": True}
        output = await asked_afresh(question, unit, state, shown, slots)
        if answered_by(question.model, unit):
            await question.known.keep({asked: output})
        return done(output)


async def single_ask(question: Question, state: TaskState, shown: JsonObject, place: str) -> tuple[Ask | None, Input]:
    """The one request for an item, or None if it has to be read in parts, and the item as it was read."""
    files = list(files_in(shown.get(references.ITEM)))
    own = await read_files(question.journal, question.model, with_labels(shown), files) if files else Input(shown)
    if isinstance(state, Item):
        messages = [*question.opening(), own.message("Your item")]
        if question.model.is_scripted and question.shared:  # it has no cache, and finds all of its task in one message
            system, given, item = messages
            messages = [system, Message("user", f"{given.content}\n\n{item.content}", files=given.files + item.files)]
    elif question.shared:  # nothing else will share its start, so no cache is written
        messages = [replace(message, shared=False) for message in question.opening()]
    else:
        messages = [replace(question.opening()[0], shared=False), Message("user", f"# Goal\n{question.goal}")]
    if own and not isinstance(state, Item):  # the rows to choose from
        messages.append(own.message("Also given"))
    size = question.shared_tokens + (messages[-1].tokens if own else 0)
    fits = size <= question.room and not (own.scanned or question.shared.scanned)
    return Ask(question.model, place, messages, question.schema) if fits else None, own


async def asked_afresh(
    question: Question, unit: WorkContext, state: TaskState, shown: JsonObject, slots: anyio.Semaphore
) -> Json:
    ask, own = await single_ask(question, state, shown, unit.scope)
    reader = PartsReader(question, unit, own, shown, slots)
    if ask and not reader.has_begun:
        try:
            accept = partial(question.accept, shown=shown)
            return await ask.answer(unit, accept, may_split=reader.is_worth_splitting, streams=state.parent is None)
        except TooLong as error:
            return await reader.answer(smaller_than=ask.request().tokens, window=error.window)
    return await reader.answer()


async def with_choices(question: Question, shown: JsonObject) -> JsonObject:
    """From a long list to choose from, an item is shown only the nearest rows. Raises Failure."""
    if question.choices is None or question.choices.is_short:
        return shown
    if shown:
        item = shown[references.ITEM]
        read = await as_text_only(await read_files(question.journal, question.model, {}, files_in(item)))
    else:  # a task with no items
        item = [question.goal, question.task.instruction, *question.shared.values.values()]
        read = await as_text_only(question.shared)
    texts = [document.text for document in read.texts.values() if not document.is_all_scans]
    if (read.files or read.texts) and not texts and _is_only_files(item):
        raise Failure(_NO_WORDS, final=True)
    return shown | {CHOICES: await question.choices.nearest([with_labels(item), *texts])}


def _is_only_files(item: Json) -> bool:
    """A folder's row is a file and its name."""
    names = {file.label for file in files_in(item)}
    return names.issuperset(words_of(with_labels(item)))


def own_part(shown: JsonObject) -> JsonObject:
    return {name: value for name, value in shown.items() if name != CHOICES}


def answered_by(model: Model, unit: WorkContext) -> bool:
    """If a fallback stood in, the answer must not be remembered as this model's."""
    return all(step.data["model"] == model.name for step in Kind.MODEL.among(unit.journal.within(unit.scope)))


def with_labels(value: Json) -> Json:
    """A file's name says as much to a model as its whole reference does."""
    if is_reference(value):
        return File.from_reference(value).label
    if isinstance(value, dict):
        return {name: with_labels(entry) for name, entry in value.items()}
    return [with_labels(entry) for entry in value] if isinstance(value, list) else value
