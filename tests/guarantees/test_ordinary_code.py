"""The guarantees, with tools and types as people really write them."""

import asyncio
import json
import sqlite3
import sys
import uuid
from array import array
from contextlib import closing
from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import Literal

import httpx2
import pytest
from pydantic import BaseModel, Field, SecretStr, field_validator

from planact import Condition, ConfigError, Orchestrator, Redact, Role, ToolError, tool
from planact.testing import FunctionModel, ScriptedModel, accept, call, revise
from support.endpoint import Endpoint, Raw
from support.jobs import direct, plan, run_agent, run_tools, said, seen, statuses, work, worker

gate = tool(lambda: 1, name="gate", approval=True)
RETRY = {"action": "retry"}


async def through_the_gate(orchestrator, *tasks, **options):
    async with orchestrator:
        result = await orchestrator.run("Go.", plan=plan(*tasks), reflect=False, **options)
        await orchestrator.approve(result.run_id, result.pending[0].id)
        return await orchestrator.resume(result.run_id)


@pytest.mark.parametrize("trouble", [{"latency": 30}, {"answer": Raw(["{"], drop=True)}])
async def test_a_write_whose_http_request_timed_out_or_broke_is_not_retried_by_a_repair(trouble):
    with Endpoint(**trouble) as shop:

        async def charge():
            async with httpx2.AsyncClient(timeout=httpx2.Timeout(30, read=0.5), trust_env=False) as client:
                await client.post(shop.url, json={"messages": []})

        orchestrator = Orchestrator(ScriptedModel({"repair:a": RETRY}), tools=[charge])
        result = await orchestrator.run("Go.", plan=plan(direct("a", "charge")))
    assert ([request.kind for request in result.pending], len(shop.requests)) == (["unknown_outcome"], 1)


async def test_a_write_that_never_left_has_plainly_failed():
    def charge():
        raise ConnectionRefusedError("nobody there")

    model = ScriptedModel({"repair:a": RETRY, "review": accept("No.")})
    assert (await Orchestrator(model, tools=[charge]).run("Go.", plan=plan(direct("a", "charge")))).status == "failed"


async def time_out():
    raise TimeoutError


async def time_out_in_a_group():
    async with asyncio.TaskGroup() as group:
        group.create_task(time_out())


async def time_out_at_the_second_server():
    try:
        raise ConnectionRefusedError
    except OSError:
        await time_out()


@pytest.mark.parametrize("send", [time_out_in_a_group, time_out_at_the_second_server])
async def test_a_write_that_timed_out_among_other_errors_is_not_made_again(send):
    sent = []

    async def charge():
        sent.append(1)
        await send()

    model = ScriptedModel({"a": [call("charge"), call("charge"), "Done."]})
    result = await Orchestrator(model, [worker(charge)]).run("Go.", plan=plan(work("a")), reflect=False)
    assert ([request.kind for request in result.pending], sent) == (["unknown_outcome"], [1])


@dataclass
class Declined(Exception):
    code: int


async def decline():
    raise Declined(51)


async def leave():
    sys.exit(3)


@pytest.mark.parametrize(("function", "error"), [(decline, "Declined: 51"), (leave, "SystemExit(3)")])
async def test_an_odd_exception_fails_only_its_call(function, error):
    result = await run_tools([function], direct("a", function.__name__))
    assert result.status == "failed"
    assert error in result.reason


async def test_what_a_partial_binds_is_hidden_from_the_model():
    def search(words: str, key: str, database: sqlite3.Connection):
        return f"{words} with {len(key)}"

    replies = [call("search", words="tea", key="mine"), call("search", words="tea"), "Done."]
    model = ScriptedModel({"a": replies})
    role = worker(partial(search, key="hunter22", database=None))
    await Orchestrator(model, [role]).run("Go.", plan=plan(work("a")), reflect=False)
    assert "hunter22" not in repr(model.requests)
    assert [entry.get("data") for entry in seen(model.requests[-1])] == [None, "tea with 8"]


async def test_rows_arrays_and_views_are_recorded_as_data():
    def look():
        with closing(sqlite3.connect(":memory:")) as database:
            database.row_factory = sqlite3.Row
            return [database.execute("SELECT 1 AS n").fetchall(), array("i", [1, 2]), {"a": 1}.keys()]

    def list_files():
        return {"\udcff.txt": [date(2020, 1, 2), {3}]}

    result = await run_tools([look, list_files], direct("a", "look"), direct("b", "list_files"))
    assert result.output == {"a": [[{"n": 1}], [1, 2], ["a"]], "b": {"?.txt": ["2020-01-02", [3]]}}


async def test_a_lazy_result_that_breaks_off_does_not_pass_for_its_remainder():
    result = await run_tools([tool(lambda: (1 / n for n in (1, 0, 2)), name="divide")], direct("a", "divide"))
    assert (result.status, result.output) == ("failed", None)
    assert "has no JSON form: reading it raised ZeroDivisionError" in result.reason


async def test_the_deepest_result_leaves_its_run_readable():
    nested = json.loads("[" * 201 + "]" * 201)
    async with Orchestrator(tools=[tool(lambda: nested, name="dig")]) as orchestrator:
        result = await orchestrator.run("Go.", plan=plan(direct("a", "dig")), reflect=False)
        assert (await orchestrator.result(result.run_id)).output == nested


async def test_changing_a_result_leaves_the_cache_alone():
    orchestrator = Orchestrator(tools=[tool(lambda: [1], name="look", effect="read", cache_seconds=60)])
    for _ in range(3):
        result = await orchestrator.run("Go.", plan=plan(direct("a", "look")), reflect=False)
        assert result.output == [1]
        result.output.append(2)


async def test_a_condition_compares_a_date_with_a_date():
    task = direct("a", "one", when=Condition(ref="inputs.day", op=">", value=date(2020, 1, 1)))
    result = await run_tools([tool(lambda: 1, name="one")], task, inputs={"day": date(2020, 1, 2)})
    assert result.output == 1


async def test_a_cancellation_inside_a_tool_is_that_calls_error():
    made = []

    async def send():
        made.append(asyncio.get_running_loop().create_future())
        made[-1].cancel()
        await made[-1]

    result = await run_tools([send], direct("a", "send"))
    assert (result.status, len(made)) == ("failed", 1)
    assert "may have taken effect" in result.reason


async def test_a_failure_with_no_message_still_blocks_what_follows():
    def check():
        raise ToolError("")

    result = await run_tools([check], direct("a", "check"), direct("b", "check", "a"))
    assert statuses(result) == {"a": "failed", "b": "skipped"}


async def test_a_result_with_no_json_form_fails_its_task_and_text_in_bytes_survives():
    circle = []
    circle.append(circle)

    def echo(data: bytes) -> bytes:
        return data

    tasks = direct("a", "circle"), direct("b", "echo", data="héllo"), direct("c", "echo", "b", data="${b}")
    result = await run_tools([tool(lambda: circle, name="circle"), echo], *tasks)
    assert (result.status, result.tasks["c"].output) == ("partial", "héllo".encode())
    assert "The call ran, but its result has no JSON form: it holds itself" in result.reason


class Order(BaseModel):
    tags: set[str]
    reference: uuid.UUID = Field(default_factory=uuid.uuid4)


async def test_an_approval_holds_for_arguments_with_sets_and_generated_defaults():
    def order(order: Order):
        return sorted(order.tags)

    orchestrator = Orchestrator(tools=[tool(order, approval=True)])
    assert (await through_the_gate(orchestrator, direct("a", "order", order={"tags": ["b", "a"]}))).output == ["a", "b"]


async def test_a_policys_rewrite_leaves_the_other_arguments_as_they_were():
    def login(password: SecretStr, tenant: str = "", limit: int = None):  # noqa: RUF013
        return [password.get_secret_value(), tenant, limit]

    setup = {"policy": lambda context, arguments: arguments | {"tenant": "acme"}}
    assert (await run_tools([login], direct("a", "login", password="pw"), setup=setup)).output == ["pw", "acme", None]


async def test_a_withheld_result_does_not_pass_for_a_direct_tasks_output():
    setup = {"result_filter": lambda context, result: 1 / 0}
    assert (await run_tools([tool(lambda: 1, name="one")], direct("a", "one"), setup=setup)).status == "failed"


@pytest.mark.parametrize(("waits_for", "status"), [([], "skipped"), (["gate"], "failed")])
async def test_a_redacted_value_never_decides_a_condition(waits_for, status):
    tools = [gate, tool(lambda: {"verified": False}, name="user"), tool(lambda: pytest.fail("paid"), name="pay")]
    orchestrator = Orchestrator(tools=tools, redact=Redact(fields=["verified"]))
    tasks = direct("u", "user"), direct("gate", "gate"), direct("pay", "pay", "u", *waits_for, when="u.verified")
    assert (await through_the_gate(orchestrator, *tasks)).tasks["pay"].status == status


async def test_alike_items_of_a_fan_out_are_separate_writes_and_an_overtaken_write_needs_a_person():
    made = []

    def order(item: str):
        made.append(item)
        return len(made)

    async with Orchestrator(tools=[order]) as orchestrator:
        job = plan(direct("each", "order", for_each="inputs.items", item="${item}"), direct("one", "order", item="a"))
        first = await orchestrator.run("Go.", plan=job, reflect=False, inputs={"items": ["tea", "tea"]})
        assert (await orchestrator.fork(first.run_id, "each")).output == first.output
        second = await orchestrator.fork(first.run_id, "one", arguments={"item": "b"})
        back = await orchestrator.fork(second.run_id, "one", arguments={"item": "a"})
        await orchestrator.approve(back.run_id, back.pending[0].id)
        await orchestrator.resume(back.run_id)
    assert (sorted(made[:3]), made[3:]) == (["a", "tea", "tea"], ["b", "a"])


async def test_neither_a_repair_nor_a_revision_can_drop_what_a_task_must_call():
    send = tool(lambda: 1 / 0, name="send")
    script = {
        "a": ["I sent it."] * 3,
        "repair:a": [{"action": "reassign", "role": "talker"}] * 3,
        "review@1": revise("Simpler.", work("a", instruction="Just say so."), evidence=["a"]),
        "review": accept("Sent."),
    }
    orchestrator = Orchestrator(ScriptedModel(script), [worker(send), Role("talker", "Talks.")])
    assert (await orchestrator.run("Go.", plan=plan(work("a", must_call=["send"])))).status == "failed"


class Price(BaseModel):
    cents: int = Field(validation_alias="dollars")

    @field_validator("cents")
    @classmethod
    def in_cents(cls, dollars):
        return {5: 500}[dollars]


async def test_an_output_type_is_applied_once_and_outlasts_a_resume():
    model = ScriptedModel({"a": [{"dollars": 7}, {"dollars": 5}], "review": accept({"dollars": 5})})
    orchestrator = Orchestrator(model, [worker(gate)])
    assert (await through_the_gate(orchestrator, direct("g", "gate"), work("a", "g", output=Price))).output.cents == 500
    assert "KeyError" in said(model.requests[1])
    assert (await orchestrator.run("Go.", plan=plan(work("a")), output=Price)).output.cents == 500


async def test_a_choice_of_words_is_shown_to_the_model_and_a_validator_may_return_a_list():
    role = worker(output=Literal["yes", "no"], validators=[lambda output: ["say yes"] * (output == "no")])
    result, model = await run_agent(["no", "yes"], role=role)
    assert ('["yes","no"]' in said(model.requests[0]), result.output) == (True, "yes")


async def test_the_items_of_a_fan_out_get_the_answers_type_and_do_not_each_pay_for_the_whole_list():
    class Seen(BaseModel):
        ok: bool

    items = [f"item {n} " + "detail " * 60 for n in range(60)]
    model, task = FunctionModel(lambda request: {"ok": True}), work("job", for_each="inputs.items")
    result, _ = await run_agent(model, task=task, inputs={"items": items}, output=list[Seen])
    assert result.output == [Seen(ok=True)] * 60
    assert all(len(said(request)) < 3000 for request in model.requests)
    assert any(items[-1] in said(request) for request in model.requests)


async def test_looking_at_many_similar_paths_is_not_a_loop():
    exists = tool(lambda path: True, name="exists", effect="read")
    turns = [call("exists", path=f"src/app/{name}.py") for name in ("models", "views", "urls", "admin", "forms")]
    result, model = await run_agent([*turns, "All there."], exists)
    assert (result.status, len(seen(model.requests[-1]))) == ("succeeded", 5)


async def test_a_tool_can_run_a_job_on_its_own_orchestrator():
    async def delegate():
        return (await orchestrator.run("Inner.", plan=plan(direct("a", "one")), reflect=False)).output

    async with Orchestrator(tools=[delegate, tool(lambda: 1, name="one")], concurrency=1) as orchestrator:
        assert (await orchestrator.run("Outer.", plan=plan(direct("a", "delegate")), reflect=False)).output == 1


def test_a_method_is_made_a_tool_once_it_is_bound():
    class Shop:
        def stock(self, item: str):
            return 3

    assert list(tool(Shop().stock).spec.parameters["properties"]) == ["item"]
    with pytest.raises(ConfigError, match="bound method"):
        tool(Shop.stock)
