"""Having a stronger model redo a sample of a finished table. It only measures, and changes no row."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from planact.core.data.files import files_in
from planact.core.data.json import Json
from planact.core.journal import keys
from planact.core.journal.outcomes import Audit
from planact.core.journal.steps import Kind
from planact.core.llm.messages import Usage
from planact.core.llm.model import Model
from planact.planner.map_step.packs import answer_pack
from planact.planner.map_step.parts import side_by_side
from planact.planner.map_step.question import Question
from planact.planner.map_step.reading import is_plain
from planact.planner.nodes import FanOut, Item
from planact.reflection.rows.agreement import agree
from planact.reflection.rows.asking import MapStep
from planact.reflection.rows.auditing import Answers, Tally, sample_size
from planact.roles.agent.second_asking import leaves_answer_standing

_LARGE_JOB = 500
_PACK = 15


async def audit_of_table(
    step: MapStep, items: Sequence[Item], revised: Mapping[int, Json], *, has_own_model: bool
) -> Audit | None:
    """None if no audit is called for, or if it could not be made: the table is paid for, and stands without one."""
    fan, target = items[0].fan, step.node.task.agreement
    is_cheap = has_own_model and _is_cheaper(step.question.model, step.stronger)
    is_large_and_cheap = is_cheap and _new_rows(step, fan, len(items)) >= _LARGE_JOB
    if not (_differs_from_sample(fan) if target else is_large_and_cheap):
        return None
    settled = {index for index, _ in fan.sampled["answers"]} if fan.sampled else set()
    chosen = step.in_random_order([item for item in items if item.index not in settled], sample_size(target), "table")
    answers = {item: revised.get(item.index, item.output) for item in chosen}
    if not (chosen := [item for item, answer in answers.items() if agree(answer, answer) is not None]):
        return None

    in_packs = _was_packed(fan) and all(map(is_plain, files_in([item.value for item in chosen])))
    first = _pack_scope(step, 0) if in_packs else keys.part(chosen[0].kept or chosen[0].scope, "audit")
    if not (target or step.stronger.has_reply(keys.turn(first, 1))):
        return None
    try:
        reference = await (_in_packs(step, chosen) if in_packs else step.answers(_audit(step), chosen, "audit"))
    except Exception as error:
        if not leaves_answer_standing(error):
            raise
        return None
    tally = Tally.of(answers, reference)
    return Audit(agreed=tally.agreed, rows=tally.rows) if tally.rows else None


def _new_rows(step: MapStep, fan: FanOut, rows: int) -> int:
    """Without those that an earlier run has paid for. A fork of one item has only that one."""
    if (fork := step.unit.journal.find(Kind.FORK, keys.FORK)) and fork.data["task"].startswith(f"{step.node.name}["):
        return 1
    if not (recalled := fan.waves.outcomes[0].get("recalled") if fan.waves and fan.waves.outcomes else None):
        return rows
    known = {index for index, _ in recalled["known"]}
    return rows - len(known) - sum(first in known for _, first in recalled["same"])


def _differs_from_sample(fan: FanOut) -> bool:
    """The audit before the waves measured single answers. A rewrite was also chosen by it, which flatters its rate."""
    if not fan.sampled or "audit" not in fan.sampled or fan.sampled["audit"].get("escalated"):
        return False
    return "rewritten" in fan.sampled or _was_packed(fan)


def _was_packed(fan: FanOut) -> bool:
    return any(wave.get("packs") and "trial" not in wave for wave in (fan.waves.outcomes if fan.waves else ()))


async def _in_packs(step: MapStep, items: Sequence[Item]) -> Answers:
    """Single requests to the dearer model could cost more than the whole packed step."""
    question = _audit(step)

    async def pack(start: int) -> list[Json]:
        unit = replace(step.unit, scope=_pack_scope(step, start))
        return [*(await answer_pack(question, unit, items[start : start + _PACK], is_trial=True))["answers"]]

    packs = [partial(pack, start) for start in range(0, len(items), _PACK)]
    answers = dict(answer for each in await side_by_side(packs, step.slots) for answer in each)
    return {item: answers[item.index] for item in items if item.index in answers}


def _audit(step: MapStep) -> Question:
    return step.question_with(model=step.stronger)


def _pack_scope(step: MapStep, start: int) -> str:
    return keys.part(step.unit.scope, f"audit-{start // _PACK + 1}")


def _is_cheaper(model: Model, other: Model) -> bool:
    """A model with no price is taken to be, since it was chosen for the bulk of the work."""
    own, theirs = (each.cost(Usage(1_000, 100, model_calls=1)) for each in (model, other))
    if not (own and theirs):
        return model is not other
    # A replay has one price for all its models, so equal prices leave it to their names.
    return own < theirs or (own == theirs and model.name != other.name)
