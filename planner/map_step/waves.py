"""Deciding which items of a map step are asked next, and how. Each decision is a recorded *wave*.

The first wave settles the items whose answers are known, and pairs up those that are alike. Then come the trials for
the size of the packs, if that is not known; then the packs; and last, alone, the items that their packs left out.
"""

import math
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import cast

from planact.core.data.files import NAME_KEY, files_in, with_names
from planact.core.data.json import Json, dumps
from planact.core.data.schema import names_files
from planact.core.journal import keys
from planact.core.journal.outcomes import FromOutside, Wave
from planact.core.journal.steps import Kind
from planact.core.llm.tokens import estimate_tokens
from planact.core.offload import sized
from planact.core.stops import Interrupted
from planact.planner import references
from planact.planner.fan_out.forecast import size_of
from planact.planner.fan_out.waves import Waves
from planact.planner.map_step.pack_size import FEWEST_ITEMS, SAMPLE, SIZES, Advice, Trials, advise
from planact.planner.map_step.question import Question
from planact.planner.map_step.reading import is_plain
from planact.planner.nodes import FanOut, Item
from planact.roles.work_context import WorkContext

_SHORT_CHARACTERS = 1_500
_PACK_TOKENS = 12_000
_BYTES_A_TOKEN = 2  # of a file that has not been read yet
_SPREAD = 5  # items of all sizes go first, so that the first forecast is a fair one


@dataclass(frozen=True)
class Setting:
    """What a wave needs to know besides the question."""

    slots: int
    drives_a_write: bool
    """Then its rows are never packed, since one row's text could steer the answer for another."""
    looks_up: bool
    """False in a fork that is made in order to ask this very task again."""
    queue: "Callable[[Wave], Awaitable[None]] | None"
    """With `batch_api`: has the provider's queue answer the wave's requests beforehand."""


async def next_wave(question: Question, unit: WorkContext, fan: FanOut, setting: Setting) -> Wave:
    waves = fan.waves
    assert waves is not None
    wave, todo = Wave(type="wave", status="succeeded"), waves.unasked()
    if not waves.outcomes:
        # What an earlier process began item by item goes on in that way.
        items = fan.items or []
        began = await sized(len(items), lambda: [item.index for item in items if unit.journal.was_due(item.scope)])
        recalled = await _recalled(question, unit, fan, setting, began)
        if recalled is None:
            return wave | {"alone": sorted({*began, *(item.index for item in todo)}), "bulk": True}
        wave |= {"recalled": recalled, "alone": began}
        settled = {*began, *(index for index, _ in (*recalled["known"], *recalled["same"]))}
        todo = [item for item in todo if item.index not in settled]
    recalled = waves.outcomes[0]["recalled"] if waves.outcomes else wave["recalled"]

    if waves.is_bulk:
        return wave | {"alone": [item.index for item in todo]}
    sizes = await sized(len(todo), lambda: _sizes_of_short(question, todo, setting))
    size = question.task.pack or recalled["pack"]
    if size is None:
        advice = _advice(unit, fan, len(sizes))
        if not advice.is_final:
            return _with_trial(wave, waves, list(sizes), advice.size)
        if waves.outcomes and question.remembers:
            await question.known.keep({question.pack_size_digest: advice.size})
        size = advice.size
    if not question.task.pack and not recalled["queued"]:
        size = _filling_the_slots(len(sizes), size, recalled["slots"])

    packs = [pack for pack in _grouped(sizes, size, question) if len(pack) > 1]
    packed = {index for pack in packs for index in pack}
    alone = _spread_first([item for item in todo if item.index not in packed])
    if recalled["queued"] and not waves.outcomes and len(packs) + len(alone) > 1:
        # A request in the provider's queue cannot adapt to a refusal, so one of each kind goes live first.
        return wave | {"packs": packs[:1], "alone": [*wave["alone"], *alone[:1]]}
    wave |= {"packs": packs, "alone": [*wave.get("alone", ()), *alone], "bulk": True}
    if setting.queue and waves.outcomes:
        await setting.queue(wave)
    return wave


async def _recalled(
    question: Question, unit: WorkContext, fan: FanOut, setting: Setting, began: list[int]
) -> FromOutside | None:
    """All that a wave takes from outside the run. None if each item simply goes alone, as for a scripted model."""
    assert fan.waves is not None
    if note := unit.journal.find(Kind.NOTE, keys.known(fan.node.scope)):  # in a replay
        recorded = cast(FromOutside, note.data["known"])
        if recorded["items"] != len(fan.items or ()):
            raise Interrupted(
                f"Task {fan.node.name!r} has {len(fan.items or ()):,} items, and its recording {recorded['items']:,}. "
                "Record it again."
            )
        return recorded
    if question.model.is_scripted or question.has_nothing_to_choose:
        return None

    items, own = fan.waves.unasked(), set(began)
    first_of: dict[str, Item] = {}
    same: list[tuple[int, int]] = []

    def pair_up() -> None:
        for item in (item for item in items if item.index not in own):
            with suppress(references.Unresolved):
                asked = question.digest_of(question.shown(item))
                if asked and (first := first_of.setdefault(asked, item)) is not item:
                    same.append((item.index, first.index))

    await sized(len(items), pair_up)
    known, pack = dict[str, Json](), None
    if question.remembers:
        pack = (await question.known.find([question.pack_size_digest])).get(question.pack_size_digest)
        found = await question.known.find(list(first_of)) if setting.looks_up else {}
        known = await sized(len(found), lambda: _still_valid(question, found))
        await question.known.keep(known | ({question.pack_size_digest: pack} if pack else {}))
    return FromOutside(
        items=len(fan.items or ()),
        known=sorted((first_of[asked].index, output) for asked, output in known.items()),
        same=same,
        pack=pack,
        slots=setting.slots,
        queued=setting.queue is not None,
    )


def _still_valid(question: Question, found: Mapping[str, Json]) -> dict[str, Json]:
    valid = {}
    for asked, output in found.items():
        with suppress(ValueError):
            valid[asked] = question.still_valid(output)
    return valid


def _sizes_of_short(question: Question, items: Sequence[Item], setting: Setting) -> dict[int, int]:
    """By index, in tokens: the items that may go in a pack."""
    shares_too_much = question.shared.scanned or question.shared_tokens > question.room // 2
    if setting.drives_a_write or shares_too_much or (question.schema and names_files(question.schema)):
        return {}
    sizes, beside = {}, question.choices.tokens_an_item if question.choices else 0
    for item in items:
        with suppress(references.Unresolved):
            text = dumps(shown := question.shown(item))
            files = list(files_in(shown)) if NAME_KEY in text else []
            text, unread = dumps(with_names(shown)) if files else text, sum(file.size for file in files)
            if all(map(is_plain, files)) and (question.task.pack or len(text) + unread <= _SHORT_CHARACTERS):
                sizes[item.index] = estimate_tokens(text) + unread // _BYTES_A_TOKEN + beside
    return sizes


def _filling_the_slots(items: int, most: int, slots: int) -> int:
    """A size at which the packs take as few rounds as at the largest, and the last round leaves no slot idle."""
    rounds = max(math.ceil(items / (most * slots)), 1)
    return math.ceil(items / (rounds * slots))


def _grouped(sizes: Mapping[int, int], most: int, question: Question) -> list[list[int]]:
    room = question.room - question.shared_tokens
    room = room if question.task.pack else min(room // 2, _PACK_TOKENS)
    groups: list[list[int]] = []
    used = 0
    for index, tokens in sizes.items() if most > 1 else ():
        if not groups or len(groups[-1]) == most or used + tokens > room:
            groups.append([])
            used = 0
        groups[-1].append(index)
        used += tokens
    return groups


def _advice(unit: WorkContext, fan: FanOut, short_items: int) -> Advice:
    assert fan.waves is not None and fan.items is not None
    tried = [(number, wave) for number, wave in enumerate(fan.waves.outcomes, 1) if "trial" in wave]
    if not tried:
        return Advice(SIZES[0], False) if short_items >= FEWEST_ITEMS else Advice(1, True)
    packed: defaultdict[int, dict[int, Json]] = defaultdict(dict)
    for number, wave in tried:
        for position in range(1, len(wave["packs"]) + 1):
            outcome = unit.journal.outcome(keys.pack(fan.node.scope, number, position))
            packed[wave["trial"]].update(outcome["answers"] if outcome and outcome["type"] == "pack" else ())
    sample = [fan.items[index] for pack in tried[0][1]["packs"] for index in pack]
    return advise(Trials({item.index: item.output for item in sample if item.status == "succeeded"}, packed))


def _with_trial(wave: Wave, waves: Waves[Item], short: list[int], size: int) -> Wave:
    if first := next((earlier for earlier in waves.outcomes if "trial" in earlier), None):
        sample = [index for pack in first["packs"] for index in pack]
    else:
        sample = [short[(2 * part + 1) * len(short) // (2 * SAMPLE)] for part in range(SAMPLE)]
        wave["alone"] = [*wave.get("alone", ()), *sample]
    return wave | {"trial": size, "packs": [sample[start : start + size] for start in range(0, len(sample), size)]}


def _spread_first(items: list[Item]) -> list[int]:
    by_size = sorted(items, key=size_of)
    if len(items) <= _SPREAD or size_of(by_size[-1]) < 2 * size_of(by_size[0]):
        return [item.index for item in items]
    first = [by_size[(2 * part + 1) * len(items) // (2 * _SPREAD)].index for part in range(_SPREAD)]
    return list(dict.fromkeys([*first, *(item.index for item in items)]))
