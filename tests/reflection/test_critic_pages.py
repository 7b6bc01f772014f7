"""What the critic can see, and what it can do about it."""

from pathlib import Path

import pytest

from planact import Orchestrator, ToolError, tool
from planact.roles import researcher, writer
from planact.testing import ScriptedModel, accept, call, keep
from support.jobs import direct, plan, requests_of, said, seen, work, worker

NOTES = Path(__file__).parents[2] / "samples/notes"


async def test_the_critic_sees_a_written_file_and_can_keep_the_result(tmp_path):
    model = ScriptedModel({"a": [call("write_file", path="r.md", content="TODO: fill in"), "Saved."], "review": keep()})
    result = await Orchestrator(model, [writer(tmp_path)]).run("Write.", plan=plan(work("a", role="writer")))
    assert result.output == "Saved." and "TODO: fill in" in said(model.requests[-1])


async def test_the_critic_can_read_on_in_a_passage_that_was_cut():
    page = tool(
        lambda number: f"Page {number}. " + "Filler. " * 2_500 + f"Secret {number}.", name="page", effect="read"
    )
    script = {
        "a": [*(call("page", number=n) for n in range(4)), "Read."],
        "review": [call("search_artifacts", text="Secret 3"), keep()],
    }
    model = ScriptedModel(script, context_window=200_000)
    await Orchestrator(model, [worker(page)]).run("Read.", plan=plan(work("a")))
    first, second = requests_of(model, "review")
    assert "Page 3." in said(first) and "Secret 3" not in said(first)
    assert "calls:a" in [match["name"] for match in seen(second)[0]["data"]["matches"]]


async def test_many_side_effects_are_summed_up():
    model, send = ScriptedModel({"review": accept("Sent.")}), tool(lambda to: None, name="send")
    task = direct("a", "send", for_each="inputs.all", to="${item}")
    await Orchestrator(model, tools=[send]).run("Send.", plan=plan(task), inputs={"all": list(range(40))})
    assert "called send 40 times" in said(model.requests[0]) and said(model.requests[0]).count("was done") == 5


async def test_a_repair_can_correct_a_direct_calls_arguments():
    @tool(effect="read")
    def weather(city: str) -> str:
        """Today's weather. Args: city: Its name."""
        if city != "Oslo":
            raise ToolError("Did you mean Oslo?")
        return "rain"

    script = {"repair:a": {"action": "retry", "arguments": '{"city": "Oslo"}'}, "review": accept("Rain.")}
    orchestrator = Orchestrator(ScriptedModel(script), tools=[weather])
    result = await orchestrator.run("Go.", plan=plan(direct("a", "weather", city="Olso")))
    assert (result.status, result.tasks["a"].output) == ("succeeded", "rain")


@pytest.mark.parametrize("by", ["coordinator", "review"])
async def test_the_final_answer_may_cite_only_what_was_read(by, tmp_path):
    search = call("search_documents", query="why the West fell")
    invented, real = "A strike [source: invented.md]", "The move [source: 2026-10-06-quarter-review.md]"
    script = {"coordinator": [search, invented, real], "a": [search, real], "review": [accept(invented), accept(real)]}
    own_plan = plan(work("a", role="researcher")) if by == "review" else None
    team = [researcher(NOTES, cache_dir=tmp_path), worker()]
    result = await Orchestrator(ScriptedModel(script), team).run("Why?", plan=own_plan)
    assert (result.status, result.output) == ("succeeded", real)


@pytest.mark.parametrize("own_plan", [None, plan(work("a"))])
async def test_none_is_a_fair_answer_for_an_optional_type(own_plan):
    model = ScriptedModel({"coordinator": "null", "a": "There is none.", "review": accept(None)})
    result = await Orchestrator(model, [worker()]).run("Find one.", plan=own_plan, output=int | None)
    assert (result.status, result.output) == ("succeeded", None)
