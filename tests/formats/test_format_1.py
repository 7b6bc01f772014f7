"""What format 1 stored must open in every later version. The files in `1/` are never regenerated."""

import runpy
import shutil
from pathlib import Path

import pytest

from planact import Memory, Orchestrator
from planact.testing import ScriptedModel


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(Path(__file__).parent / "1", tmp_path / "1")


async def test_a_finished_run_and_a_memory_read_back_whole(folder):
    async with Orchestrator(db=folder / "runs.db", memory=Memory()) as orchestrator:
        result = await orchestrator.result("finished")
        assert "Not checked." in await orchestrator.report("finished")
        assert [entry.text for entry in await orchestrator.memories(caller="shop")] == ["Prices are in cents."]
    assert (result.status, result.output, result.revisions) == ("succeeded", "Tea costs 12.", 1)
    assert {name: task.output for name, task in result.tasks.items()} == {"look": "12", "check": "Right."}
    assert (result.artifacts, result.usage.model_calls) == ({"notes.md": "tea: 12"}, 8)


async def test_a_waiting_run_carries_on_with_nothing_repeated(folder):
    team, model = runpy.run_path(str(folder / "team.py")), ScriptedModel({"buy": [None, None, "Bought."]})
    async with Orchestrator(model, [team["clerk"]], db=folder / "runs.db") as orchestrator:
        (request,) = (await orchestrator.result("waiting")).pending
        await orchestrator.approve("waiting", request.id)
        result = await orchestrator.resume("waiting")
    assert (result.output, team["paid"], [request.turn for request in model.requests]) == ("Bought.", [12], [3])
