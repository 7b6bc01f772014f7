"""Asking a map step's question for a few of its items, beside the waves that ask for the rest."""

import random
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import anyio

from planact.core.data.files import files_in
from planact.core.data.json import Json
from planact.core.documents.reading import may_have_notice
from planact.core.journal import keys
from planact.core.llm.model import Model
from planact.core.offload import sized
from planact.planner import references
from planact.planner.map_step.parts import side_by_side
from planact.planner.map_step.question import Question
from planact.planner.map_step.reading import as_text_only, note_notices, read_files
from planact.planner.map_step.single import asked_afresh, with_choices
from planact.planner.nodes import Item, Node
from planact.reflection.rows.places import ItemText, text_of_values
from planact.roles.work_context import Failure, WorkContext

_T = TypeVar("_T")


@dataclass(frozen=True)
class MapStep:
    """A map step, as the work before and after its waves has it."""

    node: Node
    unit: WorkContext
    question: Question
    stronger: Model
    """The critic's model. It is the step's own if there is no other."""
    slots: anyio.Semaphore
    may_be_steered: bool
    """Whether its items hold outside text and drive a write. Then one item must not shape the answers to others."""

    def in_random_order(self, items: Sequence[Item], most: int, purpose: str) -> list[Item]:
        """The same in every run of the job, so that a resume and a replay take the same sample."""
        return random.Random(f"{self.node.name} {purpose}").sample(items, min(most, len(items)))

    def question_with(self, instruction: str | None = None, model: Model | None = None) -> Question:
        task = self.question.task
        task = task.model_copy(update={"instruction": instruction}) if instruction else task
        return replace(self.question, task=task, model=model or self.question.model)

    async def answers(self, question: Question, items: Sequence[Item], name: str) -> dict[Item, Json | Failure]:
        """Each item is asked alone. Its requests are recorded in its own scope, under `name`."""

        async def answer(item: Item) -> Json | Failure:
            unit = replace(self.unit, scope=keys.part(item.kept or item.scope, name), task=item.name)
            try:
                shown = await with_choices(question, question.shown(item))
                return await asked_afresh(question, unit, item, shown, self.slots)
            except references.Unresolved as error:
                return Failure(str(error))
            except Failure as failure:
                return failure

        return dict(zip(items, await self.for_each(items, answer), strict=True))

    async def for_each(self, items: Sequence[Item], work: Callable[[Item], Awaitable[_T]]) -> list[_T]:
        async def job(item: Item) -> list[Json]:
            return [await work(item)]

        return [result for (result,) in await side_by_side([partial(job, item) for item in items], self.slots)]

    async def files_of(self, item: Item) -> list[ItemText] | None:
        """The text of an item's files. None if the model saw what code cannot read, such as a scan."""
        try:
            read = await read_files(self.unit.journal, self.question.model, {}, files_in(item.value))
            read = await as_text_only(read)
        except Failure:
            return None
        return None if read.files or read.scanned else [ItemText(each, name) for name, each in read.texts.items()]

    async def note_notices(self, items: Sequence[Item]) -> None:
        """The files are read again for this, since an item whose answer was reused has not opened its own."""
        journal, model = self.unit.journal, self.question.model
        note_notices(journal, self.unit.scope, self.question.shared)
        files = await sized(len(items), lambda: [file for item in items for file in files_in(item.value)])
        for file in filter(may_have_notice, dict.fromkeys(files)):
            with suppress(Failure):
                note_notices(journal, self.unit.scope, await read_files(journal, model, {}, [file]))

    async def shared_texts(self) -> list[ItemText] | None:
        """The same, for what all the items are given."""
        try:
            shared = await as_text_only(self.question.shared)
        except Failure:
            return None
        texts = [text_of_values(dict(shared.values)), *(ItemText(each, name) for name, each in shared.texts.items())]
        return None if shared.files or shared.scanned else texts


def own_text(item: Item) -> ItemText:
    """With the items that it was made from, in a later stage."""
    return text_of_values([each.value for each in (item, *item.line())])


def expect_same_references(instruction: str, earlier: str) -> None:
    """A new instruction can refer only to the item and to what the step already waits for. Raises ValueError."""
    known = {path.strip() for path in references.paths_in(earlier)}
    for path in (path.strip() for path in references.paths_in(instruction)):
        if references.root(path) != references.ITEM and path not in known:
            raise ValueError(f"it may refer to the item and to what the old instruction did, but not to ${{{path}}}")
