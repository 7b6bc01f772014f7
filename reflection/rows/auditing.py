"""Holding a map step to an `agreement` before it is paid for.

The stronger model redoes a sample. If the two agree too seldom, the critic rewrites the instruction from the rows on
which they differ. The rewrite is kept only if it wins on fresh rows and reaches the target, and otherwise the stronger
model does the job.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from planact.core.data.json import Json
from planact.core.data.schema import closed_object
from planact.core.llm.prompt_layout import Prompt, prompt
from planact.core.llm.tokens import start_of
from planact.planner import schema
from planact.planner.map_step.single import with_labels
from planact.planner.nodes import Item
from planact.reflection.rows.agreement import agree
from planact.reflection.rows.asking import MapStep, expect_same_references
from planact.roles.agent.loop import Agent, AgentInput, run_agent
from planact.roles.work_context import Failure

USUAL_SAMPLE = 60

_INSTRUCTIONS = prompt(__file__, "rewrite")
_SAMPLES = 30, 300
_FEWEST_FRESH = 10
_MOST_SHOWN = 20
_ITEM_TOKENS = 400

Answers = Mapping[Item, Json | Failure]


class Tally(NamedTuple):
    agreed: int = 0
    rows: int = 0

    @classmethod
    def of(cls, answers: Answers, reference: Answers) -> "Tally":
        """A row that only the stronger model could do counts against the other. One that it could not is left out."""
        verdicts = [verdict for verdict in _verdicts(answers, reference).values() if verdict is not None]
        return cls(sum(verdicts), len(verdicts))

    def reaches(self, target: float) -> bool:
        return self.agreed >= target * self.rows - 1e-9


@dataclass
class Audited:
    instruction: str
    tally: Tally
    answers: dict[Item, Json] = field(default_factory=dict)
    """The stronger model's, which are paid for, and so become the rows."""
    is_rewritten: bool = False
    is_escalated: bool = False


def sample_size(target: float | None) -> int:
    """So many that a step which just meets its target has about three misses."""
    least, most = _SAMPLES
    return USUAL_SAMPLE if target is None else min(max(math.ceil(round(3 / max(1 - target, 1e-6), 6)), least), most)


async def audited(step: MapStep, waiting: Sequence[Item], instruction: str, target: float) -> Audited:
    size = sample_size(target)
    chosen = step.in_random_order(waiting, 2 * size, "audit")
    first, fresh = chosen[:size], chosen[size:]
    own, stronger = step.question_with(instruction), step.question_with(instruction, step.stronger)
    answers, reference = await step.answers(own, first, "trial"), await step.answers(stronger, first, "audit")
    result = Audited(instruction, Tally.of(answers, reference), _usable(reference))
    if result.tally.reaches(target):
        return result

    may_rewrite = len(fresh) >= _FEWEST_FRESH and not step.may_be_steered
    if may_rewrite and (rewrite := await _rewritten(step, instruction, answers, reference)):
        # The reference keeps the old instruction, so that a rewrite cannot win by changing what is asked.
        reference |= await step.answers(stronger, fresh, "audit")
        old = await step.answers(own, fresh, "trial")
        new = Tally.of(await step.answers(step.question_with(rewrite), fresh, "trial-2"), reference)
        if new.agreed > Tally.of(old, reference).agreed and new.reaches(target):
            return Audited(rewrite, new, _usable(reference), is_rewritten=True)
        result = Audited(instruction, Tally.of(answers | old, reference), _usable(reference))
    result.is_escalated = not result.tally.reaches(target) and step.stronger is not step.question.model
    return result


async def _rewritten(step: MapStep, instruction: str, answers: Answers, reference: Answers) -> str | None:
    """None if the critic has nothing better."""

    async def accept(reply: Json, _: object) -> str | None:
        rewrite = reply.get("instruction") if isinstance(reply, dict) else reply
        if not isinstance(reply, dict) or not isinstance(rewrite, str | None):
            raise ValueError("it must be one JSON object, with `instruction` as text or null")
        expect_same_references(rewrite or "", instruction)
        return rewrite.strip() if rewrite and rewrite.strip() != instruction.strip() else None

    differing = [item for item, verdict in _verdicts(answers, reference).items() if verdict is False][:_MOST_SHOWN]
    rows = {
        f"row {item.index}": {
            "item": start_of(with_labels(item.value), _ITEM_TOKENS),
            "the small model": f"It failed: {answer}" if isinstance(answer := answers[item], Failure) else answer,
            "the strong model": reference[item],
        }
        for item in differing
    }
    page = Prompt().text("The instruction", instruction).data("Rows on which the models differ", rows)
    reply_schema = closed_object({"diagnosis": schema.text(600), "instruction": schema.optional({"type": "string"})})
    try:
        agent = Agent("critic", _INSTRUCTIONS, step.stronger, max_steps=3)
        rewrite: str | None = await run_agent(step.unit, agent, AgentInput(page, accept, reply_schema))
    except Failure:
        return None
    return rewrite


def _verdicts(answers: Answers, reference: Answers) -> dict[Item, bool | None]:
    return {
        item: False if isinstance(answer, Failure) else agree(answer, reference[item])
        for item, answer in answers.items()
        if item in reference and not isinstance(reference[item], Failure)
    }


def _usable(answers: Answers) -> dict[Item, Json]:
    return {item: answer for item, answer in answers.items() if not isinstance(answer, Failure)}
