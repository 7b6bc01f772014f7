"""Conversations and `history`, neither of which needs a Memory."""

import pytest

from planact import ConfigError, File, Orchestrator, Redact
from planact.core.llm.tokens import estimate_tokens
from planact.testing import FunctionModel, call
from support.shop import Shop, obey, transcript

ANN = {"caller": "ann", "conversation": "c"}


async def told(shop, goal="Hello.", **options):
    await shop.orchestrator.run(goal, **options)
    return transcript(shop.model.requests[-1])


async def test_a_follow_up_sees_finished_waiting_and_cancelled_turns_in_order_with_their_side_effects(db):
    async with (shop := Shop(db=db)).orchestrator as o:
        await o.run("refund 111", **ANN)
        await o.run("credit 222", **ANN)
        stopped = await o.run("refund 333", **ANN)
        await o.send(stopped.run_id, "refund 444")
        await o.resume(stopped.run_id)
        await Orchestrator(db=db).cancel(stopped.run_id)
        waiting, finished, cancelled = [line for line in (await told(shop, **ANN)).splitlines() if line[:5] == "turn "]
        assert '"status":"waiting"' in waiting and '"arguments":{"cents":111}' in waiting
        assert '"side effects":[{"tool":"credit","arguments":{"cents":222},"status":"done"' in finished
        assert '"status":"cancelled"' in cancelled and "refund 444" in cancelled and "side effects" not in cancelled
        for other in ({"caller": "bob"}, {"caller": None}, {"conversation": "d"}):
            assert "222" not in await told(shop, **ANN | other)
        assert len(await o.runs(**ANN)) == 4


async def test_a_history_is_seen_by_its_run_and_by_later_turns_but_not_its_secrets():
    history = [
        {"role": "user", "content": [{"type": "text", "text": "My order is 7731, my word hunter22."}]},
        {"role": "assistant", "content": None, "tool_calls": [{"function": {"name": "find_order"}}]},
        {"role": "tool", "content": "shipped", "tool_call_id": "1"},
    ]
    async with (shop := Shop(redact=Redact(values=["hunter22"]))).orchestrator:
        for options in ({"history": history}, ANN | {"history": history}, ANN):
            prompt = await told(shop, **options)
            assert prompt.index("7731") < prompt.index("find_order") < prompt.index("shipped")
            assert "hunter22" not in prompt


async def test_a_long_conversation_is_compacted_and_keeps_its_opening_its_end_and_its_side_effects():
    model = FunctionModel(obey, context_window=16_000)
    history = [{"role": ("user", "assistant")[n % 2], "content": f"line {n}: " + "word " * 100} for n in range(2_000)]
    async with Orchestrator(model, Shop().roles) as o:
        await o.run("credit 987", history=history, **ANN)
        for number in range(12):
            await o.run(f"Turn {number}. " + "word " * 200, **ANN)
    prompt = transcript(model.requests[-1])
    assert estimate_tokens(prompt) < 4_500 and "are left out" in prompt
    assert all(part in prompt for part in ("line 0:", "credited 987", "Turn 10. " + "word " * 200))


@pytest.mark.parametrize(
    ("history", "words"),
    [
        ("Hello", "a list of messages"),
        (["Hello"], r"history\[0\] must be a message"),
        ([{"role": "robot", "content": "x"}], "the role 'robot'"),
        ([{"role": ["user"], "content": "x"}], "must be one of"),
        ([{"role": "system", "content": "x"}], "`instructions`"),
        ([{"role": "user", "content": "x"}, {"role": "user"}], r"history\[1\] needs text"),
        ([{"role": "user", "content": [{"type": "image_url"}]}], "`files`"),
        ([{"role": "user", "content": "x" * 1_000_000}] * 11, "longer than"),
    ],
)
async def test_a_malformed_history_starts_nothing(history, words):
    async with Shop().orchestrator as o:
        with pytest.raises(ConfigError, match=words):
            await o.run("Hello.", history=history)
        assert await o.runs() == []


async def test_a_later_turn_can_open_earlier_attachments_and_another_callers_cannot(db):
    def open_it(request):
        if not request.messages[1].content.startswith("Open"):
            return "Noted."
        return call("read_artifact", name="invoice.txt") if request.turn == 1 else request.messages[-1].content

    async with Orchestrator(model := FunctionModel(open_it), db=db) as o:
        first = await o.run("Here.", files=[File(b"Total: 4417.20", name="invoice.txt")], **ANN)
        await o.run("And this.", files=[File(b"A note.", name="note.txt")], **ANN)
        assert "4417.20" not in transcript(model.requests[-1])  # it is listed, and costs nothing until it is opened
        await o.delete(first.run_id)
        assert "4417.20" in (await o.run("Open the invoice.", **ANN)).output
        await o.run("Open the invoice.", caller="bob", conversation="c")
        assert "4417.20" not in transcript(model.requests[-1])
