import asyncio
import json
import random

import pytest

from planact.core.llm.faults import Fault
from support.asking import CLOCK, WEATHER, called, error_of, reply_to, request
from support.endpoint import Endpoint, Raw, delta, events

TOOLS = [WEATHER, CLOCK]
OSLO, ROME = '{"city":"Oslo"}', '{"city":"Rome"}'


def part(index=None, identity=None, name=None, arguments=None):
    return delta(tool_calls=[{"index": index, "id": identity, "function": {"name": name, "arguments": arguments}}])


def cut_anywhere(whole, chance, most):
    cuts = sorted(chance.sample(range(1, len(whole)), min(most, len(whole) - 1)))
    return [whole[start:end] for start, end in zip([0, *cuts], [*cuts, len(whole)], strict=True)]


FRAGMENTS = {
    "interleaved": [
        *(part(0, "a", "weather"), part(1, "b", "weather", ROME[:5])),
        *(part(0, arguments=OSLO), part(1, arguments=ROME[5:])),
    ],
    "index always 0": [part(0, "a", "weather", OSLO), part(0, "b", "weather"), part(0, arguments=ROME)],
    "no index, no id": [part(name="weather", arguments=OSLO), part(name="weather", arguments=ROME)],
    "one id for all": [part(0, "a", "weather", OSLO), part(0, "a", "weather", ROME)],
    "index rises with each fragment": [
        *(part(0, "a", "weather", OSLO[:5]), part(1, arguments=OSLO[5:])),
        *(part(2, "b", "weather"), part(3, arguments=ROME)),
    ],
    "name and id on each fragment": [
        *(part(0, "a", "weather", OSLO[:5]), part(0, "a", "weather", OSLO[5:]), part(0, "a", "weather", "")),
        part(1, "b", "weather", ROME),
    ],
    "a new id on each fragment": [
        *(part(0, "a", "weather", OSLO[:5]), part(0, "b", None, OSLO[5:])),
        part(1, "c", "weather", ROME),
    ],
    "announced first": [
        *(part(None, "a", "weather"), part(None, "b", "weather")),
        *(part(None, "a", arguments=OSLO), part(None, "b", arguments=ROME)),
    ],
    "placeholder arguments": [part(0, "a", "weather", "{}"), part(0, arguments=OSLO), part(1, "b", "weather", ROME)],
    "name in pieces": [part(0, "a", "wea"), part(0, None, "ther", OSLO), part(1, "b", "weather", ROME)],
}


@pytest.mark.parametrize("style", FRAGMENTS)
async def test_two_calls_are_never_glued_together(style):
    reply = await reply_to(Raw(events(*FRAGMENTS[style], delta("stop"))), tools=TOOLS, on_text=len)
    assert called(reply) == [("weather", {"city": "Oslo"}), ("weather", {"city": "Rome"})]


async def test_a_stream_reads_the_same_wherever_its_bytes_and_its_text_are_split():
    chance = random.Random(3)
    answer = '天津 has "rain" ☔🌧\n\\ <think> \u2028 data: [DONE]'
    action = json.dumps({"thought": 'Say "input": "no".', "action": "final_answer", "input": answer})
    with Endpoint(lambda _: Raw(pieces, pause=0.0005)) as endpoint:
        models = {answer: endpoint.model(), action: endpoint.model(tool_protocol="json")}
        async with models[answer].connect(), models[action].connect():
            for _ in range(40):
                said = chance.choice([answer, action])
                text = cut_anywhere(f"<think>雨?</think>\n{said}", chance, chance.choice([3, 30, 300]))
                body = events(*(delta(content=piece) for piece in text), delta("stop"), {"usage": {"total_tokens": 9}})
                body = f"\ufeff: hello\n\n{body}".replace("\n", chance.choice(["\n", "\r\n", "\r"])).encode()
                pieces = [body[:1], *cut_anywhere(body[1:], chance, 25)]
                heard = []
                reply = await models[said].complete(request(tools=TOOLS, on_text=heard.append))
                assert (reply.text, reply.reasoning, "".join(heard)) == (answer, "雨?", answer)
                assert len(heard) > 1 or len(text) < 100


@pytest.mark.parametrize(
    ("protocol", "start", "end"),
    [("native", "It rains", "."), ("json", '{"thought": "", "action": "final_answer", "input": "It rains', '."}')],
)
async def test_text_is_passed_on_before_the_reply_ends(protocol, start, end):
    heard = asyncio.Queue()
    with Endpoint(Raw([events(delta(content=start), done=False), events(delta(content=end))], pause=60)) as endpoint:
        model = endpoint.model(tool_protocol=protocol)
        call = asyncio.create_task(model.complete(request(tools=TOOLS, on_text=heard.put_nowait)))
        assert await heard.get() == "It rains"
        assert call.cancel()
        await asyncio.wait([call])


async def test_a_think_block_that_the_template_opens_is_held_back_once_known():
    heard = []
    with Endpoint("Let me see.\n</think>\n\nRain.") as endpoint:
        model = endpoint.model()
        await model.complete(request())
        await model.complete(request(on_text=heard.append))
    assert "".join(heard) == "Rain."


async def test_empty_chunks_comments_and_events_over_several_lines_are_taken_in_stride():
    odd = events({"choices": []}, {"choices": [{"delta": None}]}, {"choices": None}, {"choices": [{}]}, done=False)
    spread = 'event: message\ndata: {"choices": [\ndata:{"delta": {"content": "Rain"}}\ndata: ]}\n\ndata: ping\n\n'
    assert (await reply_to(Raw(odd + spread + events(delta("stop", content="."), done=False)))).text == "Rain."


@pytest.mark.parametrize(
    "ending",
    [{"drop": True}, {}, {"more": 'data: {"choices": [{"del\n\n' + events(part(0, arguments="}"), delta("stop"))}],
    ids=["dropped", "closed early", "an event lost"],
)
async def test_a_broken_stream_is_an_outage_and_its_call_never_runs(ending):
    body = events(part(0, "a", "weather", OSLO[:-1]), done=False) + ending.get("more", "")
    error = await error_of(reply_to(Raw([body], drop="drop" in ending), tools=TOOLS, on_text=len))
    assert error.fault is Fault.UNAVAILABLE
    assert error.billed is not None


@pytest.mark.parametrize("after", [{"drop": True}, {"pause": 60}], ids=["dropped", "left open"])
async def test_a_finished_stream_counts_whatever_becomes_of_the_connection(after):
    assert (await reply_to(Raw([events(delta("stop", content="Rain.")), ""], **after), on_text=len)).text == "Rain."


@pytest.mark.parametrize(
    ("event", "fault"),
    [
        (events({"error": {"message": "Out of GPUs"}}), Fault.UNAVAILABLE),
        (events({"choices": [{"error": {"message": "Out of GPUs", "code": 429}}]}), Fault.RATE_LIMITED),
        ("event: error\ndata: Out of GPUs\n\n", Fault.UNAVAILABLE),
        ('error: {"code": 500, "message": "Out of GPUs"}\n\n', Fault.UNAVAILABLE),
    ],
)
async def test_an_error_in_mid_stream_is_classified_and_billed(event, fault):
    error = await error_of(reply_to(Raw(events(delta(content="It"), done=False) + event), on_text=len))
    assert (error.fault, error.billed is not None) == (fault, True)
    assert "Out of GPUs" in str(error)


async def test_reasoning_details_are_joined_for_the_echo():
    pieces = [{"text": "Look "}, {"text": "it up."}, {"signature": "c2ln"}]
    chunks = [delta(reasoning_details=[{"type": "reasoning.text", "index": 0, **piece}]) for piece in pieces]
    reply = await reply_to(Raw(events(*chunks, part(0, "a", "clock"))), tools=TOOLS)
    whole = {"type": "reasoning.text", "index": 0, "text": "Look it up.", "signature": "c2ln"}
    assert list(reply.vendor.values()) == [{"reasoning_details": [whole]}]


@pytest.mark.parametrize(
    ("stream", "listens", "streamed"),
    [(None, False, False), (None, True, True), (False, True, False), (True, False, True)],
)
async def test_it_streams_while_someone_listens_unless_told_otherwise(stream, listens, streamed):
    heard = []
    with Endpoint("It rains.") as endpoint:
        await endpoint.model(stream=stream).complete(request(on_text=heard.append if listens else None))
    assert endpoint.requests[0].body.get("stream", False) is streamed
    assert "".join(heard) == ("It rains." if listens else "")
