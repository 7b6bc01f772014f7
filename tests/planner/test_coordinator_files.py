"""The coordinator sees the run's files, and hands each task only those that it needs."""

import pytest
from pydantic import BaseModel

from planact import File, Orchestrator, Role, Task, tool
from planact.testing import ScriptedModel, call, keep, plan
from support.files import PDF, attached, png
from support.jobs import requests_of, said, seen, work, worker

SHOT, OTHER, TERMS = File(png(1), "shot.png"), File(png(2), "other.png"), File(PDF, "terms.pdf")


class Blind(ScriptedModel):
    sees_images = False


class Choice(BaseModel):
    best: File
    why: str


@tool(effect="read")
def draw() -> File:
    return File(png(9), "chart.png")


@tool(effect="read")
def measure(file: File) -> int:
    return len(file.data)


def team(*tools):
    return [worker(*tools), Role("other", "Does the rest.")]


async def test_a_question_about_files_takes_one_request():
    model = ScriptedModel({"coordinator": ["Grey."]})
    result = await Orchestrator(model).run("What colour?", files=[SHOT, TERMS])
    assert (result.output, [attached(request) for request in model.requests]) == ("Grey.", [["shot.png", "terms.pdf"]])


async def test_each_task_is_shown_only_what_it_names_or_its_own_item():
    each = Task(id="each", instruction="Describe it.", for_each="inputs.files")
    tasks = plan(work("a", instruction="Read terms.pdf."), work("b"), each)
    model = ScriptedModel({"coordinator": [tasks, "Done."], "a": "Read.", "b": "Done.", "each": "Grey."})
    await Orchestrator(model, team()).run("Go.", files=[SHOT, TERMS])
    shown = {request.task: attached(request) for request in requests_of(model, "task/")}
    assert shown == {"a": ["terms.pdf"], "b": [], "each[0]": ["shot.png"], "each[1]": ["terms.pdf"]}


async def test_it_sees_what_its_call_returns_and_gives_that_to_a_later_call_and_task():
    later = [call("measure", file="chart.png"), plan(work("a", instruction="Judge chart.png."))]
    model = ScriptedModel({"coordinator": [call("draw"), later, "Done."], "a": "Good."})
    result = await Orchestrator(model, team(), tools=[draw, measure]).run("Go.")
    _, second, third = requests_of(model, "plan/")
    assert attached(second) == attached(third) == attached(*requests_of(model, "task/a")) == ["chart.png"]
    assert seen(third)[1]["data"] == len(png(9))
    assert result.files["chart.png"].data == png(9)


async def test_it_is_told_of_a_specialists_file_and_can_open_it():
    turns = [plan(work("a")), call("read_artifact", name="chart.png"), "See chart.png."]
    model = ScriptedModel({"coordinator": turns, "a": [call("draw"), "Drawn."]})
    await Orchestrator(model, team(draw)).run("Go.")
    _, second, third = requests_of(model, "plan/")
    assert "made these files" in said(second) and "chart.png" in said(second)
    assert (attached(second), attached(third)) == ([], ["chart.png"])


async def test_a_model_that_cannot_see_passes_an_image_to_a_tool():
    model = Blind({"coordinator": [call("measure", file="shot.png"), "Small."]})
    result = await Orchestrator(model, tools=[measure]).run("How large?", files=[SHOT])
    assert (result.output, attached(model.requests[1])) == ("Small.", [])
    assert seen(model.requests[1])[0]["data"] == SHOT.size


async def test_the_critic_can_open_the_users_files():
    model = ScriptedModel({"coordinator": ["Grey."], "review": [call("read_artifact", name="shot.png"), keep()]})
    result = await Orchestrator(model).run("What colour?", files=[SHOT], reflect="always")
    assert (result.output, attached(model.requests[-1])) == ("Grey.", ["shot.png"])


@pytest.mark.parametrize(("name", "data"), [("other.png", png(2)), ("chart.png", png(9))], ids=["given", "made"])
async def test_a_typed_answer_names_a_file_and_holds_it(name, data):
    draws = [call("draw")] * (name == "chart.png")
    turns = [*draws, {"best": "/etc/hosts", "why": "No."}, {"best": name, "why": "Lighter."}]
    model = ScriptedModel({"coordinator": turns})
    async with Orchestrator(model, tools=[draw]) as orchestrator:
        result = await orchestrator.run("Which?", files=[SHOT, OTHER], output=Choice)
        assert (await orchestrator.result(result.run_id)).files[name].data == result.output.best.data == data
    assert "unknown file '/etc/hosts'" in said(model.requests[-1])


async def test_a_result_typed_by_a_schema_alone_holds_its_file():
    schema = {"type": "array", "items": {"type": "string", "format": "file-name"}}
    model = ScriptedModel({"coordinator": [plan(work("a")), "Done."], "a": '["other.png"]'})
    result = await Orchestrator(model, [worker(output=schema), team()[1]]).run("Pick.", files=[SHOT, OTHER])
    assert [file.data for file in result.tasks["a"].output] == [png(2)]
