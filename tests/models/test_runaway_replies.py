"""No reply goes on for ever, or in silence."""

import asyncio
import json

import pytest

from planact import Orchestrator, tool
from planact.core.llm.messages import Message
from planact.engine.work import request_notes
from support.asking import WEATHER, request
from support.command import planact
from support.endpoint import Raw, delta, events
from support.jobs import run_agent, worker
from support.protocols import Server, Turn, every_protocol, refusal

LOOP = "So the answer is that the west fell most. " * 500
VARIED = " ".join(f"Row {number} is fine." for number in range(600))


def cap_in(sent):
    (cap,) = [value for name, value in sent.body.items() if name.startswith("max_")]
    return cap


@every_protocol
@pytest.mark.parametrize(
    ("name", "options", "cap"),
    [("mock", {}, 16_384), ("gpt-6.1-terra", {}, 32_768), ("mock", {"max_output_tokens": 50_000}, 50_000)],
)
async def test_every_request_has_a_cap(api, name, options, cap):
    with Server(api) as server:
        await run_agent(server.model(name, **options))
    assert cap_in(server.requests[0]) == cap


async def test_the_default_cap_fits_the_window_and_gives_way_to_a_refusal():
    with Server("chat", ["ok", refusal("max_tokens is too large."), "ok"]) as server:
        await run_agent(server.model(context_window=4000))
        result, _ = await run_agent(server.model())
    fitted, refused, lowered = map(cap_in, server.requests)
    assert (3000 < fitted < 4000, refused, lowered, result.output) == (True, 16_384, 4096, "ok")


@every_protocol
@pytest.mark.parametrize("turn", [Turn(LOOP), Turn("Wrong.", thought=LOOP), Turn(calls=[("note", {"text": LOOP})])])
async def test_a_loop_is_cut_said_and_asked_for_again(api, turn):
    noted, heard = [], []

    @tool
    def note(text: str) -> None:
        """Write it down."""
        noted.append(text)

    with Server(api, [Turn(turn.text, turn.calls, turn.thought, piece=100), "The west."]) as server:
        result, _ = await run_agent(server.model(stream=True), note, setup={"listeners": [heard.append]})
    again = json.dumps(server.requests[1].body)
    assert (result.output, noted, "kept repeating itself" in again) == ("The west.", [], True)
    assert again.count("the west fell most") < 10
    assert ["kept repeating itself" in event.summary for event in heard if event.kind == "note"] == [True]
    assert 500 < result.usage.output_tokens < 1000  # what was read before hanging up


async def test_an_unstreamed_loop_is_found_at_the_cap_and_the_next_reply_is_streamed():
    with Server("chat", [Turn(LOOP, cut=True), "The west."]) as server:
        result, _ = await run_agent(server.model())
    assert (result.output, [sent.body.get("stream") for sent in server.requests]) == ("The west.", [None, True])
    assert "kept repeating itself" in server.requests[1].text


@pytest.mark.parametrize("unusable", [LOOP, "Let me look. <tool_call>{'name': 'plan'}"], ids=["loop", "written call"])
async def test_the_coordinators_unusable_reply_is_never_the_answer(unusable):
    with Server("chat", [Turn(unusable, piece=100), "The west."]) as server:
        result = await Orchestrator(server.model(stream=True), [worker()]).run("Which region fell?")
    assert (result.status, result.output) == ("succeeded", "The west.")


async def test_a_model_that_only_ever_loops_fails_its_task():
    with Server("chat", Turn(LOOP, piece=500)) as server:
        result, _ = await run_agent(server.model(stream=True))
    assert (result.status, "kept repeating itself" in result.tasks["job"].error) == ("failed", True)


@pytest.mark.parametrize(
    ("question", "answer"),
    [("List them.", VARIED), ("Pad it.", "0, " * 2000), (f"Copy this: {LOOP}", LOOP)],
    ids=range(3),
)
async def test_a_long_answer_a_row_of_zeros_and_a_copy_are_no_loops(question, answer):
    with Server("chat", Turn(answer, piece=100)) as server:
        reply = await server.model(stream=True).complete(request([Message("user", question)], tools=[WEATHER]))
    assert (reply.text, reply.error) == (answer, None)


async def test_a_slow_request_says_so_until_it_is_answered(monkeypatch):
    monkeypatch.setattr(request_notes, "SLOW_SECONDS", 0.01)
    notes = []

    async def answer(sent):
        while len(notes) < 2:
            await asyncio.sleep(0.01)
        return "Rain."

    def listen(event):
        notes.extend([event.summary] * (event.kind == "note"))

    with Server("chat", answer) as server:
        result, _ = await run_agent(server.model(), setup={"listeners": [listen]})
    assert (result.output, notes[1].startswith("mock has not finished its reply after")) == ("Rain.", True)


def test_the_command_shows_a_slow_replys_size_and_each_fall_back(tmp_path, monkeypatch):
    monkeypatch.setattr(request_notes, "SLOW_SECONDS", 0.02)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rain.csv").write_text("city,mm\nOslo,9\n")
    (tmp_path / "plan.json").write_text('{"tasks": [{"id": "a", "role": "analyst", "instruction": "Say it."}]}')
    thinking = events(delta(reasoning_content=VARIED[:4000]), done=False)
    slow = Raw([thinking, *[": waiting\n\n"] * 10, events(delta("stop", content="Rain."))], pause=0.02)
    with Server("chat", [refusal("Tools are not supported."), slow]) as server:
        model = ("--model", "mock", "--base-url", server.url)
        done = planact("run", "Go.", "--data", "rain.csv", "--plan", "plan.json", "--no-reflect", *model)
    assert "a: mock has written about 1,000 tokens after" in done.stderr
    assert "a: From now on tools are offered as JSON actions" in done.stderr
