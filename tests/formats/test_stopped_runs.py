"""Runs that the first release left unfinished carry on to their end, and repeat no recorded model call or write.

The files in `first_release/` were made by the first release, with scripted replies, and are never regenerated.
"""

import runpy
import shutil
from pathlib import Path

import pytest

from planact import Orchestrator
from planact.testing import ScriptedModel
from support.old_scripts import in_todays_words

FOLDER = Path(__file__).parent / "first_release"
REPLIES = runpy.run_path(str(FOLDER / "replies.py"))

TEA, BOTH = "Tea is bought.", "Tea and milk are bought."
REVISED, INVITED = "Tea and milk are bought, and Ann is invited.", "All four are invited."
GUESTS = ["invited Ann", "invited Bo", "invited Cy", "invited Di"]
REVIEW = [("critic", None, 1)]


def clerk(*turns):
    return [("clerk", "buy", turn) for turn in turns]


class Stopped:
    """A copy of the database, opened with the team that made it and with one job's replies."""

    def __init__(self, folder, replies):
        shop = runpy.run_path(str(FOLDER / "shop.py"))
        self.writes, self.model = shop["writes"], ScriptedModel(in_todays_words(REPLIES[replies]))
        self.orchestrator = Orchestrator(self.model, shop["team"], db=shutil.copy(FOLDER / "stopped.db", folder))

    @property
    def asked(self):
        return [(request.role, request.task, request.turn) for request in self.model.requests]


# run: its replies, its answer, and the model calls and writes that are left to make
CARRIED_ON = {
    "planning": ("planned", TEA, [("coordinator", None, 1), *clerk(1, 2), *REVIEW], ["pay tea"]),
    "planning-again": ("replanned", TEA, [("coordinator", None, 2), *clerk(1, 2), *REVIEW], ["pay tea"]),
    "plan-approved": ("planned", TEA, clerk(1, 2) + REVIEW, ["pay tea"]),
    "repair": ("repaired", BOTH, [("critic", "buy", 1), *clerk(1, 2, 3), *REVIEW], ["pay milk"]),
    "repaired-task": ("repaired", BOTH, clerk(2, 3) + REVIEW, ["pay milk"]),
    "review": ("planned", TEA, REVIEW, []),
    "review-again": ("reviewed", TEA, [("critic", None, 2)], []),
    "revision": ("revised", REVISED, [("critic", None, 2), *clerk(1, 2, 3, 4), *REVIEW], ["pay milk"]),
    "revised-task": ("revised", REVISED, clerk(2, 3, 4) + REVIEW, ["pay milk"]),
    "fan-out": ("fanned_out", INVITED, REVIEW, ["invite Cy", "invite Di"]),
}
OUTPUTS = {
    TEA: {"buy": "Bought tea."},
    BOTH: {"buy": "Bought both."},
    REVISED: {"buy": "Bought both.", "ask_ann": "invited Ann"},
    INVITED: {"ask": GUESTS},
}


@pytest.mark.parametrize("run_id", CARRIED_ON)
async def test_a_stopped_run_does_only_what_is_left(run_id, tmp_path):
    replies, answer, asked, writes = CARRIED_ON[run_id]
    stopped = Stopped(tmp_path, replies)
    async with stopped.orchestrator as orchestrator:
        before = await orchestrator.result(run_id)
        result = await orchestrator.resume(run_id)
    assert (before.status.resumable, list(before.pending)) == (True, [])
    assert (result.status, result.output) == ("succeeded", answer), result.reason
    assert (stopped.asked, sorted(stopped.writes)) == (asked, writes)
    assert {name: result.tasks[name].output for name in OUTPUTS[answer]} == OUTPUTS[answer]
    assert result.revisions == (1 if answer == REVISED else 0)
    assert result.usage.model_calls == before.usage.model_calls + len(asked)


async def test_the_same_job_under_the_same_id_is_carried_on(tmp_path):
    stopped = Stopped(tmp_path, "fanned_out")
    async with stopped.orchestrator as orchestrator:
        inputs = {"guests": ["Ann", "Bo", "Cy", "Di"]}
        result = await orchestrator.run("Invite the guests.", inputs=inputs, run_id="fan-out")
    assert (result.output, stopped.asked, sorted(stopped.writes)) == (INVITED, REVIEW, ["invite Cy", "invite Di"])


@pytest.mark.parametrize(
    ("run_id", "replies", "answer", "asked", "writes"),
    [
        ("plan-to-approve", "planned", TEA, clerk(1, 2) + REVIEW, ["pay tea"]),
        ("revision-to-approve", "revised", REVISED, clerk(1, 2, 3, 4) + REVIEW, ["pay milk"]),
    ],
)
async def test_a_plan_waits_for_its_approval_and_then_runs(run_id, replies, answer, asked, writes, tmp_path):
    stopped = Stopped(tmp_path, replies)
    async with stopped.orchestrator as orchestrator:
        (request,) = (await orchestrator.result(run_id)).pending
        waiting = await orchestrator.resume(run_id)
        assert (waiting.status, request.kind, stopped.asked, stopped.writes) == ("waiting", "plan", [], [])
        await orchestrator.approve(run_id, request.id)
        result = await orchestrator.resume(run_id)
    assert (result.status, result.output, stopped.asked, stopped.writes) == ("succeeded", answer, asked, writes)


async def test_a_denied_plan_is_written_again_and_asked_about_again(tmp_path):
    stopped = Stopped(tmp_path, "denied")
    async with stopped.orchestrator as orchestrator:
        (request,) = (await orchestrator.resume("plan-denied")).pending
        assert (request.kind, stopped.asked, stopped.writes) == ("plan", [("coordinator", None, 1)], [])
        assert "Get milk too." in str(stopped.model.requests[0].messages)
        await orchestrator.approve("plan-denied", request.id)
        result = await orchestrator.resume("plan-denied")
    assert (result.status, result.output) == ("succeeded", BOTH)
    assert (stopped.asked[1:], stopped.writes) == (clerk(1, 2) + REVIEW, ["pay tea", "pay milk"])


async def test_a_write_that_was_cut_short_is_asked_about_and_not_repeated(tmp_path):
    stopped = Stopped(tmp_path, "fanned_out")
    async with stopped.orchestrator as orchestrator:
        (request,) = (await orchestrator.resume("fan-out-cut-short")).pending
        assert (request.kind, request.tool, request.arguments) == ("unknown_outcome", "invite", {"guest": "Cy"})
        await orchestrator.answer("fan-out-cut-short", request.id, "invited Cy")
        result = await orchestrator.resume("fan-out-cut-short")
    assert (result.status, result.output, result.tasks["ask"].output) == ("succeeded", INVITED, GUESTS)
    assert (stopped.asked, stopped.writes) == (REVIEW, ["invite Di"])
