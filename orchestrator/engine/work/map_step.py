"""Performing a map step's work: its waves, its packs and its single items. `planner/map_step` has the rules."""

import asyncio
from collections.abc import Hashable, Sequence
from contextlib import suppress
from functools import partial

from cachetools import LRUCache

from planact.core.data.files import files_in
from planact.core.data.json import as_text
from planact.core.journal import keys
from planact.core.journal.outcomes import Checked, Done, Packed, Sampled, Wave
from planact.core.journal.steps import Kind
from planact.core.llm.model import Model
from planact.core.tables.types import Types, unit_of
from planact.engine.engine import Engine
from planact.engine.work.batch_queue import BatchQueue
from planact.engine.work.environment import Environment
from planact.planner import references
from planact.planner.map_step.asking import Ask
from planact.planner.map_step.choices import Choices
from planact.planner.map_step.known import KnownAnswers, SteerableAnswers
from planact.planner.map_step.packs import answer_pack, pack_ask, shown_in_pack
from planact.planner.map_step.question import Question, shared_values
from planact.planner.map_step.reading import read_files
from planact.planner.map_step.single import answer_one, single_ask, with_choices, with_labels
from planact.planner.map_step.waves import Setting, next_wave
from planact.planner.nodes import Item, Node, TaskState
from planact.planner.plan import shape_of
from planact.planner.tasks.attachments import shared_files
from planact.planner.team import Roster
from planact.planner.types import item_types
from planact.reflection.rows.asking import MapStep
from planact.reflection.rows.checking import check_rows, nothing_found
from planact.reflection.rows.findings import agreement_of
from planact.reflection.rows.sampling import take_sample
from planact.roles.work_context import Failure, WorkContext

_QUESTIONS_KEPT = 16


class MapSteps:
    """For one run."""

    def __init__(self, engine: Engine, known: KnownAnswers, queue: BatchQueue) -> None:
        self._engine, self._known, self._queue = engine, known, queue
        self._questions: LRUCache[Hashable, Question] = LRUCache(_QUESTIONS_KEPT)
        self._preparing = asyncio.Lock()

    async def single(self, env: Environment, state: TaskState) -> Done:
        unit = env.context(state.scope, state)
        from_a_wave = isinstance(state, Item) and state.fan.waves is not None and not state.retries.repairs
        look_up = not from_a_wave and _looks_up(env, state.top)
        return await answer_one(
            await self._question(env, unit, state), unit, state, self._engine.slots, look_up=look_up
        )

    async def pack(self, env: Environment, scope: str, items: Sequence[Item]) -> Packed:
        unit, waves = env.context(scope, items[0]), items[0].fan.waves
        try:
            question = await self._question(env, unit, items[0])
        except Failure:  # each item is then asked for alone, and fails where a repair can see it
            return Packed(type="pack", status="succeeded", answers=[])
        return await answer_pack(question, unit, items, is_trial=bool(waves and waves.is_trial))

    async def wave(self, env: Environment, scope: str, node: Node) -> Wave:
        assert node.fan and node.fan.waves
        first = node.fan.waves.unasked()[0]
        unit = env.context(scope, first)
        try:
            question = await self._question(env, unit, first)
        except Failure:  # each item then fails for the same cause, where a repair can see it
            # All are named, since those that a fork kept also wait for this wave when the run is read again.
            return Wave(type="wave", status="succeeded", alone=[item.index for item in node.items or ()])
        is_queued = env.job.batch_api and question.model.batches is not None
        setting = Setting(
            slots=self._engine.config.concurrency,
            drives_a_write=_drives_a_write(env.roster, node),
            looks_up=_looks_up(env, node),
            queue=partial(self._through_queue, question, unit, node) if is_queued else None,
        )
        return await next_wave(question, unit, node.fan, setting)

    async def sample(self, env: Environment, scope: str, node: Node) -> Sampled:
        assert node.fan and node.fan.waves
        waiting = node.fan.waves.unasked()
        try:
            step = await self._step(env, scope, waiting[0])
        except Failure:  # each item then fails for the same cause, where a repair can see it
            return Sampled(type="sample", status="succeeded", answers=[])
        redoes_one_item = len(waiting) == 1 and env.journal.get(keys.FORK) is not None
        size = None if redoes_one_item else node.fan.sample_size
        return await take_sample(step, waiting, size, self._engine.config.concurrency)

    async def check(self, env: Environment, scope: str, node: Node) -> Checked:
        done = [item for item in node.items or () if item.status == "succeeded"]
        try:
            step = await self._step(env, scope, next((item for item in done if not item.repaired_task), done[0]))
        except Failure:  # as when a file that all the items were given can no longer be read
            return nothing_found()
        return await check_rows(step, done, has_own_model=env.config.map_model is not None)

    async def _step(self, env: Environment, scope: str, item: Item) -> MapStep:
        unit = env.context(scope, item)
        question, node = await self._question(env, unit, item), item.parent
        may_be_steered = env.exposure.reaches(node) and _drives_a_write(env.roster, node)
        return MapStep(node, unit, question, _stronger_model(env), self._engine.slots, may_be_steered)

    async def _through_queue(self, question: Question, unit: WorkContext, node: Node, wave: Wave) -> None:
        assert node.items and node.fan and node.fan.waves
        items, number = node.items, len(node.fan.waves.outcomes) + 1

        async def ask_for(scope: str, indexes: Sequence[int]) -> Ask | None:
            """None for an item that has to be asked for live, in parts, or that fails by itself."""
            with suppress(Failure, references.Unresolved):
                if len(indexes) > 1:
                    packed = await shown_in_pack(question, [items[index] for index in indexes])
                    return pack_ask(question, list(packed.values()), scope) if packed else None
                shown = await with_choices(question, question.shown(item := items[indexes[0]]))
                return (await single_ask(question, item, shown, scope))[0]
            return None

        units = {keys.pack(node.scope, number, position): pack for position, pack in enumerate(wave["packs"], 1)}
        units |= {items[index].scope: [index] for index in wave["alone"]}
        await self._queue.answer(
            unit, question.model, {scope: partial(ask_for, scope, each) for scope, each in units.items()}
        )

    async def _question(self, env: Environment, unit: WorkContext, state: TaskState) -> Question:
        """It is the same for all items, but for those with a lesson or with files, until a sample changes it."""
        has_files = isinstance(state, Item) and any(files_in(state.value))
        is_sampled = isinstance(state, Item) and state.fan.sampled is not None
        key = (state.top.scope, state.retries.lesson, has_files, is_sampled)
        if key not in self._questions:
            async with self._preparing:
                if key not in self._questions:
                    try:
                        self._questions[key] = await self._prepared(env, unit, state)
                    except references.Unresolved as error:
                        raise Failure(str(error)) from None
        return self._questions[key]

    async def _prepared(self, env: Environment, unit: WorkContext, state: TaskState) -> Question:
        is_escalated = isinstance(state, Item) and (agreement := agreement_of(state.parent)) and agreement.escalated
        model = _stronger_model(env) if is_escalated else env.model(env.config.map_model)
        task, memory = state.task, env.config.memory
        values, choices = shared_values(env.graph, state), None
        files = shared_files(unit, env.graph, state)
        if task.choose_from:
            path = env.plan.brief.path_of_table(task.choose_from)
            rows = references.records(references.follow(path, env.graph.lookup(state)), path)
            if not isinstance(rows, list):
                raise references.Unresolved(
                    f"choose_from needs a list, and {task.choose_from} is {as_text(rows)[:80]!r}"
                )
            embedder = memory.embedder if memory and not model.is_scripted else None
            choices = Choices([row for row in rows if row is not None], embedder, is_replay=model.is_scripted)
            values |= choices.shared
        return Question(
            graph=env.graph,
            task=task,
            lesson=state.retries.lesson,
            goal=env.plan.brief.goal,
            shape=None if choices else shape_of(task) or env.share_of_answer(state),
            model=model,
            run=unit.run,
            journal=unit.journal,
            known=SteerableAnswers(self._known) if _packs_outside_text(env, state.top) else self._known,
            shared=await read_files(unit.journal, model, with_labels(values) if files else values, files),
            shared_files=files,
            choices=choices,
            units=units_of(item_types(state.parent)) if state.parent else {},
        )


def _stronger_model(env: Environment) -> Model:
    """The critic's, or else the default. An orchestrator that has only a `map_model` has none that is stronger."""
    return env.model(env.config.critic_model or env.config.model or env.config.map_model)


def units_of(types: Types) -> dict[str, str]:
    """By column. A table holds 9.50 where its file had "9,50 €"."""
    return {name: unit for name, each in types.items() if (unit := unit_of(each))} if isinstance(types, dict) else {}


def _looks_up(env: Environment, node: Node) -> bool:
    """A fork is made in order to do its task again, so that task is not given its earlier answers."""
    fork = env.journal.find(Kind.FORK, keys.FORK)
    return fork is None or keys.without_item(fork.data["task"]) != node.name


def _packs_outside_text(env: Environment, node: Node) -> bool:
    return env.exposure.reaches(node) and not _drives_a_write(env.roster, node)


def _drives_a_write(roster: Roster, node: Node) -> bool:
    """Whether a later task of the plan calls a writing tool for each item of a list."""
    later, seen = list(node.dependents), set(node.dependents)
    for other in later:
        if roster.is_direct_write(other.task) and other.fan:
            return True
        later += (unseen := [each for each in other.dependents if each not in seen])
        seen.update(unseen)
    return False
