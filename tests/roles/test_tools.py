import asyncio
import datetime
import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import pytest

from planact import ConfigError, Orchestrator, Role, ToolContext, ToolError, tool
from planact.testing import call
from support.jobs import direct, plan, run_agent, run_tools, seen, worker


def test_the_schema_comes_from_the_signature_and_the_docstring():
    @tool
    def book(context: ToolContext, day: datetime.date, seat: Literal["aisle", "window"] = "aisle", json: bool = False):
        """Book a seat.

        Args:
            day: The day of travel.
        """

    schema = book.spec.parameters
    assert (book.name, book.description, book.effect) == ("book", "Book a seat.", "write")
    assert schema["properties"]["day"] == {"type": "string", "format": "date", "description": "The day of travel."}
    assert (list(schema["properties"]), schema["required"]) == (["day", "seat", "json"], ["day"])


def takes_a_lock(lock: threading.Thread): ...
def takes_anything(*things): ...
def plain(): ...


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: tool(takes_a_lock), "a type that JSON can carry"),
        (lambda: tool(takes_anything), "only pass named parameters"),
        (lambda: tool(plain, effect="safe"), "'read', 'idempotent' or 'write'"),
        (lambda: tool(plain, retries=2), "never retried"),
        (lambda: tool(plain, cache_seconds=5), "can be cached"),
        (lambda: tool(plain, timeout=0), "above 0"),
        (lambda: Role("a", "b", tools=plain), "takes a list"),
        (lambda: Orchestrator(roles=[worker(), worker()]), "Two roles"),
        (lambda: Orchestrator(roles=[worker(plain, plain)]).run_sync("Go."), "two tools called 'plain'"),
        (lambda: Orchestrator(roles=[worker()]).run_sync("Go."), "No model is set"),
        (lambda: Orchestrator("gpt-5-mini", [worker()]).run_sync("Go."), "OPENAI_API_KEY"),
        (lambda: Orchestrator().run_sync("Go.", reflct=False), "did you mean 'reflect'"),
    ],
)
def test_a_broken_definition_is_one_clear_sentence(declare, message):
    with pytest.raises(ConfigError, match=message) as error:
        declare()
    assert "\n" not in str(error.value)


async def test_poorly_described_tools_and_crowded_roles_are_warned_of(caplog):
    vague = tool(lambda city: city, name="vague", description="Does a thing.")
    with caplog.at_level(logging.WARNING):
        async with Orchestrator(roles=[worker(vague, *(tool(plain, name=f"t{n}") for n in range(8)))]):
            pass
    for warning in ("'vague' does not describe city", "'t0' has no description", "has 9 tools"):
        assert warning in caplog.text


async def test_the_model_gets_one_result_shape_with_errors_it_can_act_on():
    @tool(effect="read")
    def divide(a: int, b: int):
        if a < 0:
            raise ToolError("Use a positive number.")
        return a / b

    forbidden = tool(lambda: pytest.fail("another role's tool ran"), name="launch")
    calls = [
        call("divide", a="6", b=3),
        call("divide", a=1, b=0),
        call("divide", a=-1, b=1),
        call("divide", a="x"),
        call("divid"),
        call("launch"),
    ]
    _, model = await run_agent([calls, "Done."], divide, setup={"tools": [forbidden]})
    good, crashed, refused, invalid, mistyped, foreign = seen(model.requests[1])
    assert good == {"ok": True, "data": 2.0}
    assert crashed == {"ok": False, "error": "ZeroDivisionError: division by zero"}
    assert refused == {"ok": False, "error": "Use a positive number."}
    assert "a: Input should be a valid integer" in invalid["error"]
    assert "b: Field required" in invalid["error"]
    assert "did you mean 'divide'" in mistyped["error"]
    assert "unknown tool 'launch'" in foreign["error"]


async def test_odd_results_and_exits_do_not_break_the_run():
    odd = tool(lambda: [float("nan"), b"\xff", "\ud83d", {1}, datetime.date(2026, 1, 2)], name="odd")
    exits = tool(lambda: exit(3), name="exits")
    result = await run_tools([odd, exits], direct("a", "odd"), direct("b", "exits"))
    assert result.tasks["a"].output[0] is None
    assert result.tasks["a"].output[4] == "2026-01-02"
    assert "SystemExit" in result.tasks["b"].error


@pytest.mark.parametrize("sync", [True, False])
async def test_a_slow_tool_times_out(sync):
    released = threading.Event()

    async def hang():
        await asyncio.sleep(60)

    slow = tool((lambda: released.wait(60)) if sync else hang, name="slow", effect="read", timeout=0.05)
    result = await run_tools([slow], direct("a", "slow"))
    released.set()
    assert "slow timed out" in result.tasks["a"].error


async def test_a_safe_tool_is_retried_with_the_same_idempotency_key():
    keys = []

    @tool(effect="idempotent", retries=2)
    async def flaky(context: ToolContext):
        keys.append(context.idempotency_key)
        if len(keys) == 1:
            raise ConnectionError("reset")
        return [context.caller, context.deps, context.task]

    result = await run_tools([flaky], direct("a", "flaky"), direct("b", "flaky", "a"), caller="ann", setup={"deps": 7})
    assert result.output == ["ann", 7, "b"]
    assert keys[0] == keys[1] != keys[2]


async def test_sync_calls_in_one_reply_run_at_once_off_the_event_loop():
    barrier = threading.Barrier(3, timeout=20)
    meet = tool(lambda: barrier.wait() >= 0, name="meet", effect="read")
    _, model = await run_agent([[call("meet")] * 3, "Done."], meet)
    assert seen(model.requests[1]) == [{"ok": True, "data": True}] * 3


async def test_writes_keep_their_order_and_a_tool_can_follow_another():
    log = []

    async def note(text: str, delay: float):
        await asyncio.sleep(delay)
        log.append(text)

    write, check = tool(note, name="write"), tool(note, name="check", effect="read", follows=["write"])
    calls = [
        call("check", text="checked", delay=0),
        *(call("write", text=str(n), delay=0.03 - n / 100) for n in range(3)),
    ]
    await run_agent([calls, "Done."], write, check)
    assert log == ["0", "1", "2", "checked"]


async def test_tools_that_follow_each_other_do_not_deadlock():
    one, two = (tool(lambda: 1, name=name, follows=[other]) for name, other in ("ab", "ba"))
    result, _ = await run_agent([[call("a"), call("b"), call("a")], "Done."], one, two)
    assert result.status == "succeeded"


async def test_identical_reads_share_one_execution_until_the_cache_expires_and_never_across_callers():
    made = []

    async def price(symbol: str):
        made.append(symbol)
        await asyncio.sleep(0.01)
        return len(made)

    tools = [tool(price, effect="read", cache_seconds=60), tool(price, name="brief", effect="read", cache_seconds=1e-9)]
    cached = plan(*(direct(f"t{n}", "price", symbol="A") for n in range(5)))
    async with Orchestrator(tools=tools) as orchestrator:
        for caller, expected in (("ann", 1), ("ann", 1), ("bo", 2)):
            result = await orchestrator.run("Go.", plan=cached, reflect=False, caller=caller)
            assert set(result.output.values()) == {expected}
        brief = plan(direct("a", "brief", symbol="A"), direct("b", "brief", "a", symbol="A"))
        assert (await orchestrator.run("Go.", plan=brief, reflect=False)).output == 4


async def test_a_tool_keeps_to_its_concurrency_and_rate():
    starts, active = [], []

    @tool(effect="read", concurrency=2, calls_per_minute=6000)
    async def limited():
        starts.append(asyncio.get_running_loop().time())
        active.append(1)
        await asyncio.sleep(0.03)
        peak = len(active)
        active.pop()
        return peak

    paced = tool(limited.function, name="paced", effect="read", calls_per_minute=1200)
    result = await run_tools([limited], *(direct(f"t{n}", "limited") for n in range(6)))
    assert max(result.output.values()) <= 2
    began = asyncio.get_running_loop().time()
    await run_tools([paced], *(direct(f"t{n}", "paced") for n in range(4)))
    assert starts[-1] - began >= 0.149


def test_limits_and_the_cache_span_threads_that_share_an_orchestrator():
    alone, made = threading.Lock(), []

    @tool(effect="read", concurrency=1, cache_seconds=60)
    def look_up(number: int):
        assert alone.acquire(blocking=False)
        made.append(number)
        time.sleep(0.02)
        alone.release()
        return number

    def run(number):
        return orchestrator.run_sync("Go.", plan=plan(direct("a", "look_up", number=number)), reflect=False).output

    orchestrator = Orchestrator(tools=[look_up])
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(run, [1, 2, 3, 4] * 2)) == [1, 2, 3, 4] * 2
    assert sorted(made) == [1, 2, 3, 4]
