"""The work before a map step's waves: a sample for a person, and then one for a stronger model."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from planact.core.data.json import Json
from planact.core.journal.outcomes import Audit, Sampled
from planact.core.offload import sized
from planact.planner import references
from planact.planner.map_step.question import Question
from planact.planner.nodes import Item
from planact.reflection.rows.asking import MapStep
from planact.reflection.rows.auditing import audited
from planact.reflection.rows.person import reviewed


async def take_sample(step: MapStep, waiting: Sequence[Item], size: int | None, slots: int) -> Sampled:
    """`size` is that of the person's sample, if they are to see one. Raises Waiting until they have decided."""
    outcome = Sampled(type="sample", status="succeeded", answers=[])
    instruction, answers = step.question.task.instruction, dict[Item, Json]()
    if size:
        review = await reviewed(step, waiting, size, slots)
        if review.denied is not None:
            return outcome | {"denied": review.denied}
        instruction, answers = review.instruction, review.answers
        corrections = {item: answers[item] for item in review.corrected}
        alike = await sized(len(waiting), lambda: _with_identical(step.question, corrections, waiting))
        outcome["corrected"] = [index for index, _ in alike]

    own, model = answers, step.question.model
    rest = [item for item in waiting if item not in answers]
    if (target := step.node.task.agreement) and rest:
        # A critic that works for one step has no business asking the user.
        step = replace(step, unit=replace(step.unit, run=replace(step.unit.run, questions=False)))
        audit = await audited(step, rest, instruction, target)
        instruction, model = audit.instruction, step.stronger if audit.is_escalated else model
        answers = audit.answers | answers
        own = answers if audit.is_escalated else own
        outcome["audit"] = Audit(agreed=audit.tally.agreed, rows=audit.tally.rows, escalated=audit.is_escalated)
        if audit.is_rewritten:
            outcome["rewritten"] = True
    if instruction != step.question.task.instruction:
        outcome["instruction"] = instruction
    await _remember(step.question_with(instruction, model), own)
    outcome["answers"] = await sized(len(waiting), lambda: _with_identical(step.question, answers, waiting))
    return outcome


async def _remember(question: Question, answers: Mapping[Item, Json]) -> None:
    """Under the question as it ended, so that the same job tomorrow has a person's corrections, and for free.

    A model with fallbacks may not have given these answers itself.
    """
    if not question.remembers or question.model.fallbacks:
        return
    shown = {item: question.shown(item) for item in answers}
    digests = {item: question.digest_of(each) for item, each in shown.items() if question.known.may_keep(each)}
    await question.known.keep({asked: answers[item] for item, asked in digests.items() if asked})


def _with_identical(
    question: Question, answers: Mapping[Item, Json], waiting: Sequence[Item]
) -> list[tuple[int, Json]]:
    """By index. An item that is identical to one of the sample gets its answer, and so a person's correction too."""

    def digest_of(item: Item) -> str | None:
        with suppress(references.Unresolved):
            return question.digest_of(question.shown(item))
        return None

    known = {asked: answer for item, answer in answers.items() if (asked := digest_of(item))}
    settled = []
    for item in waiting:
        if item in answers:
            settled.append((item.index, answers[item]))
        elif known and (asked := digest_of(item)) in known:
            settled.append((item.index, known[asked or ""]))
    return settled
