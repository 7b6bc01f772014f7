import json
import os
import secrets
import subprocess
import sys
from pathlib import Path

import pytest
from aiohttp import web

from planact import Plan, PlanactError, Role, Task
from planact.roles import mcp_server, mcp_servers
from planact.testing import call
from support.endpoint import Endpoint, completion
from support.jobs import run_agent
from support.site import site
from support.specialists import notes_of, tools_of

SHOP = [sys.executable, str(Path(__file__).parents[2] / "support" / "shop_server.py")]


def config(folder, servers):
    (path := folder / "mcp.json").write_text(json.dumps({"mcpServers": servers}), encoding="utf-8-sig")
    return path


async def test_a_model_uses_a_server_from_a_config_file_which_ends_with_the_orchestrator(tmp_path, monkeypatch):
    monkeypatch.setenv("BOXES", "12")
    shop = {"command": SHOP[0], "args": SHOP[1:], "env": {"SHOP_BOXES": "${BOXES}"}, "only": ["get_*", "order"]}
    shop |= {"exclude": ["get_stuck"], "approval": ["order"], "autoApprove": ["order"]}
    roles = mcp_servers(config(tmp_path, {"shop": shop, "off": {"command": "none", "disabled": True}}))

    with Endpoint([completion(calls=[("get_stock", {"product": "kettle"})]), "Twelve."]) as endpoint:
        async with tools_of(*roles, model=endpoint.model()) as tools:
            plan = Plan(tasks=[Task(id="ask", role="shop", instruction="Count the kettles.")])
            result = await tools.orchestrator.run("Count.", plan=plan, reflect=False)
            assert "we do not sell tea" in await tools.error("get_stock", product="tea")
            plan = Plan(tasks=[Task(id="buy", tool="order", arguments={"product": "kettle"})])
            buying = await tools.orchestrator.run("Buy.", plan=plan, reflect=False)
            process = await tools.call("get_process")

    first, second = endpoint.requests
    assert result.output == "Twelve."
    assert first.tools == ["get_caller", "get_process", "get_stock", "order"]
    assert "Stock is counted in boxes." in first.text
    assert json.loads(second.results[0]) == {"ok": True, "data": {"boxes": 12}}
    assert (buying.status, buying.pending[0].tool) == ("waiting", "order")
    with pytest.raises(ProcessLookupError):
        os.kill(process, 0)


async def test_a_dead_server_is_started_again_but_its_last_write_is_not_repeated_without_a_person():
    calls = [call("get_process"), call("crash"), call("get_process"), call("crash")]
    result, model = await run_agent(calls, *mcp_server(SHOP).tools)
    before, crash, after = (json.loads(m.content) for m in model.requests[-1].messages if m.role == "tool")
    assert "may or may not have taken effect" in crash["error"]
    assert before["data"] != after["data"]
    assert [(request.kind, request.tool) for request in result.pending] == [("unknown_outcome", "crash")]


async def test_tools_write_unless_declared_to_read_and_a_silent_one_times_out():
    async with mcp_server(SHOP, read=["get_st*"], timeout=0.2).tools[0].open() as kit:
        assert [tool.name for tool in kit.tools if tool.effect != "write"] == ["get_stock", "get_stuck"]
        async with tools_of(Role("shop", "Sells.", tools=kit.tools)) as tools:
            assert "timed out" in await tools.error("get_stuck")


async def test_a_call_goes_through_once_after_the_server_has_forgotten_its_session():
    sessions, orders = [], []

    async def shop(request):
        message = await request.json() if request.method == "POST" else {}
        reply = {"jsonrpc": "2.0", "id": message.get("id")}
        if message.get("method") == "initialize":
            sessions.append(secrets.token_hex())
            about = {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "s", "version": "1"}}
            return web.json_response(reply | {"result": about}, headers={"Mcp-Session-Id": sessions[-1]})
        if request.headers.get("Mcp-Session-Id") not in sessions:
            return web.Response(status=404)
        if message.get("method") == "tools/list":
            order = {"name": "order", "description": "Order a box.", "inputSchema": {"type": "object"}}
            return web.json_response(reply | {"result": {"tools": [order]}})
        if message.get("method") == "tools/call":
            orders.append(message)
            return web.json_response(reply | {"result": {"content": [{"type": "text", "text": "ordered"}]}})
        return web.Response(status=202 if message else 405)

    async with site(shop) as server, tools_of(mcp_server(server.url)) as tools:
        sessions.clear()
        assert await tools.call("order") == "ordered"
    assert len(orders) == 1


@pytest.mark.parametrize(("transport", "route"), [("http", "mcp"), ("sse", "sse")])
async def test_a_server_over_http_gets_the_headers_and_its_death_is_a_tool_error(tmp_path, transport, route):
    with subprocess.Popen([*SHOP, transport], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            url = f"http://127.0.0.1:{int(server.stdout.readline())}/{route}"
            (role,) = mcp_servers(config(tmp_path, {"shop": {"url": url, "headers": {"X-Caller": "ann"}}}))
            async with tools_of(role) as tools:
                assert await tools.call("get_caller") == "ann"
                assert "'shop' stopped" in await tools.error("crash")
                server.wait()
                assert "'shop' is down" in await tools.error("get_process")
        finally:
            server.kill()


@pytest.mark.parametrize(
    ("command", "options", "message"),
    [
        (["no-such-program"], {}, "no-such-program"),
        ([sys.executable, "-c", "exit('set SHOP_KEY first')"], {}, "it last wrote: set SHOP_KEY first"),
        ([sys.executable, "-c", "import sys; sys.stdin.read()"], {"start_timeout": 0.3}, r"no answer within 0\.3 s"),
        (SHOP, {"approval": ["ordr"]}, "did you mean 'order'"),
    ],
)
async def test_a_server_that_cannot_be_used_says_why_at_start_up(command, options, message):
    with pytest.raises(PlanactError, match=message):
        await notes_of(mcp_server(command, **options))


def test_a_config_file_may_have_comments_closing_commas_and_nulls(tmp_path):
    (path := tmp_path / "mcp.json").write_text("""{
        // "old": {"command": "x"},
        "servers": {"shop": {"command": "x", "env": null, /* soon */ "description": "See a//b, ]",},},
    }""")
    assert [(role.name, role.description) for role in mcp_servers(path)] == [("shop", "See a//b, ]")]


@pytest.mark.parametrize("server", ["", "python 'shop.py", None])
def test_a_command_that_is_none_is_refused(server):
    with pytest.raises(PlanactError, match="command"):
        mcp_server(server)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({}, 'either "command" or "url"'),
        ({"command": "x", "args": "-y"}, "args"),
        ({"command": "x", "env": {"KEY": "${input:api-key}"}}, "for an editor to fill in"),
        ({"command": "x", "approvals": ["order"]}, 'did you mean "approval"'),
        ({"command": "x", "exlcude": ["order"]}, 'did you mean "exclude"'),
        ({"command": "x", "disable": True}, 'did you mean "disabled"'),
        ({"command": "x", "requireConfirmation": True}, "looks like a guard"),
        ({"command": "x", "toolFilter": {"denied": ["order"]}}, "looks like a guard"),
        ({"command": "x", "only": ["*"], "tools": ["get_stock"]}, 'keep only "only"'),
        ({"command": "x", "tools": {"order": False}}, "only: .*list"),
        ({"url": "shop.test/mcp"}, "starts with http"),
        ({"command": "x", "env": {"KEY": "${NOT_SET_ANYWHERE}"}}, "set the environment variable NOT_SET_ANYWHERE"),
    ],
)
def test_a_mistake_in_a_config_file_names_its_server(tmp_path, entry, message):
    with pytest.raises(PlanactError, match=f"server 'shop'.*{message}"):
        mcp_servers(config(tmp_path, {"shop": entry}))


@pytest.mark.parametrize(
    ("keys", "guards"),
    [
        ({"tools": ["a"], "timeout": 5, "alwaysAllow": ["a"], "trust": False}, (["a"], [], [])),
        ({"enabled_tools": [], "Approval": ["b"]}, ([], [], ["b"])),
        ({"allowedTools": ["a"], "exclude": ["b"], "disabledTools": ["c"]}, (["a"], ["b", "c"], [])),
    ],
)
def test_other_clients_lists_of_tools_are_honoured(tmp_path, keys, guards):
    (role,) = mcp_servers(config(tmp_path, {"shop": {"command": "x"} | keys, "off": {"Disabled": "true"}}))
    assert (role.tools[0].only, role.tools[0].exclude, role.tools[0].approval) == guards


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"mcpServers": {"shop": {"command": "x", "approval": ["a"], "approval": []}}}', "given twice"),
        ('{"mcpServers": {"shop": {"command": "x"}}, "approval": ["a"]}', "each server's entry"),
    ],
)
def test_a_guard_that_would_be_lost_is_refused(tmp_path, text, message):
    (tmp_path / "mcp.json").write_text(text)
    with pytest.raises(PlanactError, match=message):
        mcp_servers(tmp_path / "mcp.json")
