"""What odd servers list and return, from a small server on loopback that says exactly what a test tells it to."""

import base64
import json
from contextlib import asynccontextmanager

import pytest
from aiohttp import web

from planact import ConfigError, File, Orchestrator
from planact.roles import mcp_server
from planact.testing import call
from support.files import PDF, png
from support.jobs import direct, plan, run_agent, run_tools, seen
from support.outside import ORDER

PLAIN = {"name": "look", "inputSchema": {"type": "object"}}


def text(words):
    return {"type": "text", "text": words}


@asynccontextmanager
async def server(
    tools=(PLAIN,), answer=lambda arguments: {"content": [text(json.dumps(arguments))]}, refuse=None, **options
):
    """Gives the server's tools. `refuse` maps a method to the status that it is answered with."""

    async def handle(request):
        message = await request.json()
        method = message["method"]
        if method in (refuse or {}) or "id" not in message:
            return web.Response(status=(refuse or {}).get(method, 202))
        hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": {"name": "s", "version": "1"}}
        result = {"initialize": hello, "tools/list": {"tools": tools}}.get(method)
        result = answer(message["params"]["arguments"]) if method == "tools/call" else result
        body = {"result": result} if result else {"error": {"code": -32601, "message": "No such method"}}
        event = json.dumps({"jsonrpc": "2.0", "id": message["id"]} | body)
        return web.Response(text=f"event: message\ndata: {event}\n\n", content_type="text/event-stream")

    app = web.Application()
    app.router.add_post("/mcp", handle)
    runner = web.AppRunner(app)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    try:
        yield mcp_server(f"http://127.0.0.1:{runner.addresses[0][1]}/mcp", **options).tools
    finally:
        await runner.cleanup()


async def test_a_result_that_misses_its_schema_is_the_result_of_a_write_that_was_made():
    async with server([PLAIN | {"outputSchema": {"type": "object", "required": ["id"]}}]) as tools:
        result, model = await run_agent([call("look"), "Done."], *tools)
    assert (result.status, [entry["ok"] for entry in seen(model.requests[-1])]) == ("succeeded", [True])


@pytest.mark.parametrize(
    ("hints", "words", "options", "waits"),
    [
        ({}, "Fine.", {}, False),
        ({"openWorldHint": True}, "Fine.", {}, True),
        ({}, ORDER, {}, True),
        ({"openWorldHint": True}, ORDER, {"trusted": True}, False),
        ({}, ORDER, {"harmless": ["lo*"]}, False),
    ],
)
async def test_a_servers_results_are_outside_text_unless_it_is_trusted(hints, words, options, waits):
    async with server([PLAIN | {"annotations": hints}], lambda _: {"content": [text(words)]}, **options) as tools:
        result, _ = await run_agent([call("look", n=1), call("look", n=2), "Done."], *tools)
    assert bool(result.pending) == waits


@pytest.mark.parametrize(
    ("error", "calls"),
    [
        ("Error executing tool look", 1),
        ("Request failed with status code 504", 1),
        ("The request timed out", 1),
        ("Error executing tool look: no order 504", 2),
    ],
)
async def test_a_write_whose_server_tripped_is_not_made_again_unasked(error, calls):
    made = []

    def answer(arguments):
        made.append(arguments)
        return {"content": [text(error)], "isError": True}

    async with server(answer=answer, trusted=True) as tools:
        result, _ = await run_agent([call("look"), call("look"), "It failed."], *tools)
    assert (len(made), [request.kind for request in result.pending]) == (calls, ["unknown_outcome"] * (2 - calls))


async def test_a_write_that_met_a_gateways_504_is_not_made_again_unasked():
    async with server(refuse={"tools/call": 504}) as tools:
        result, _ = await run_agent([call("look"), call("look"), "Done."], *tools)
    assert [request.kind for request in result.pending] == ["unknown_outcome"]


async def test_odd_schemas_leave_their_tools_usable_and_still_checked(caplog):
    name = {"type": "string", "pattern": r"^\p{Lu}\p{L}+$", "required": True}
    tools = [
        {"name": "odd", "inputSchema": {"properties": {"name": name, "n": {"type": "int"}, "x": "string"}}},
        {"name": "bare", "inputSchema": {}, "outputSchema": {"type": "array", "pattern": "(?<x>"}},
        {"name": "none"},
        {"name": "has spaces", "inputSchema": {"type": "object"}},
    ]
    calls = [call("odd", name="Malmö", n=2), call("odd", n="two"), call("bare", a=1), call("none", b=2)]
    async with server(tools) as listed:
        _, model = await run_agent([calls, "Done."], *listed)
    odd, wrong, bare, none = seen(model.requests[1])
    assert [odd["data"], bare["data"], none["data"]] == [{"name": "Malmö", "n": 2}, {"a": 1}, {"b": 2}]
    assert "n: 'two' is not of type 'integer'" in wrong["error"]
    assert r"\p{Lu}" in model.requests[0].tools[2].parameters["properties"]["name"]["description"]
    assert "left out. Tool 'has spaces'" in caplog.text


async def test_text_beside_structured_content_is_kept_unless_it_only_repeats_it():
    cases = [
        (["Due on the 5th."], {"lines": 1}, {"lines": 1, "text": "Due on the 5th."}),
        (["Sold out soon."], {"result": 12}, {"result": 12, "text": "Sold out soon."}),
        (["More."], {"text": "Mine."}, {"result": {"text": "Mine."}, "text": "More."}),
        (['{\n "b": 2,\n "a": 1\n}'], {"a": 1, "b": 2}, {"a": 1, "b": 2}),
        (["1", '{"a": 1}'], {"result": [1, {"a": 1}]}, [1, {"a": 1}]),
        (["[draft] 12"], {"result": "[draft] 12"}, "[draft] 12"),
        (["x " * 600_000], None, "x " * 600_000),
    ]

    def answer(arguments):
        texts, structured, _ = cases[arguments["n"]]
        return {"content": [*map(text, texts)]} | ({"structuredContent": structured} if structured else {})

    async with server(answer=answer) as tools:
        result = await run_tools(tools, *(direct(f"t{n}", "look", n=n) for n in range(len(cases))))
    assert list(result.output.values()) == [expected for *_, expected in cases]


async def test_files_go_to_a_server_as_base64_and_come_back_as_files():
    shot = File(png(1), name="shot.png")
    tool = {"name": "scan", "inputSchema": {"properties": {"image": {"type": "string", "contentEncoding": "base64"}}}}

    def answer(arguments):
        pdf = {"uri": "file:///../../etc/my%20scan.pdf", "blob": base64.b64encode(PDF).decode()}
        image = {"type": "image", "data": arguments["image"], "mimeType": "image/png"}
        return {"content": [text("One page."), image, {"type": "resource", "resource": pdf}]}

    async with server([tool], answer) as tools:
        result, model = await run_agent(
            [call("scan", image="shot.png"), "Done."], *tools, files=[shot], setup={"trusted": True}
        )
    assert [file.data for file in model.requests[1].messages[-1].files] == [shot.data, PDF]
    assert seen(model.requests[1])[0]["data"]["text"] == "One page."
    assert result.files["my scan.pdf"].data == PDF


@pytest.mark.parametrize("status", [401, 403])
async def test_a_refused_token_is_named_at_the_start_and_in_a_call(status):
    async with server(refuse={"initialize": status}) as tools:
        with pytest.raises(ConfigError, match=f"HTTP {status} .*check the token"):
            await Orchestrator(tools=tools).run("Go.", plan=plan(direct("a", "look")), reflect=False)
    async with server(refuse={"tools/call": status}) as tools:
        result = await run_tools(tools, direct("a", "look"))
    assert result.status == "failed"
    assert f"refused the call: HTTP {status}" in result.reason
