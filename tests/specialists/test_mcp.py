import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from planact import Plan, PlanactError, Task
from planact.roles import mcp_server, mcp_servers
from planact.testing import call
from support.endpoint import Endpoint, completion
from support.jobs import run_agent
from support.specialists import notes_of, tools_of

SHOP = [sys.executable, str(Path(__file__).parents[1] / "support" / "shop_server.py")]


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


async def test_a_dead_server_is_a_tool_error_and_is_started_again():
    async with tools_of(mcp_server(SHOP)) as tools:
        before = await tools.call("get_process")
        assert "may or may not have taken effect" in await tools.error("crash")
        assert await tools.call("get_process") != before


async def test_a_write_during_which_the_server_died_is_not_repeated_without_a_person():
    result, _ = await run_agent([call("crash"), call("crash")], *mcp_server(SHOP).tools)
    assert [(request.kind, request.tool) for request in result.pending] == [("unknown_outcome", "crash")]


async def test_tools_write_unless_declared_to_read_and_a_silent_one_times_out():
    role = mcp_server(SHOP, read=["get_st*"], timeout=0.2)
    async with tools_of(role) as tools:
        assert "timed out" in await tools.error("get_stuck")
    async with role.tools[0].open() as kit:
        assert [tool.name for tool in kit.tools if tool.effect != "write"] == ["get_stock", "get_stuck"]


@pytest.mark.parametrize(("transport", "route"), [("http", "mcp"), ("sse", "sse")])
async def test_a_server_over_http_gets_the_headers_and_its_death_is_a_tool_error(transport, route):
    with subprocess.Popen([*SHOP, transport], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            url = f"http://127.0.0.1:{int(server.stdout.readline())}/{route}"
            role = mcp_server(url, headers={"X-Caller": "ann"}, sse=transport == "sse", name="shop")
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


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({}, 'either "command" or "url"'),
        ({"command": "x", "args": "-y"}, "args"),
        ({"url": "shop.test/mcp"}, "starts with http"),
        ({"command": "x", "env": {"KEY": "${NOT_SET_ANYWHERE}"}}, "set the environment variable NOT_SET_ANYWHERE"),
    ],
)
def test_a_mistake_in_a_config_file_names_its_server(tmp_path, entry, message):
    with pytest.raises(PlanactError, match=f"server 'shop'.*{message}"):
        mcp_servers(config(tmp_path, {"shop": entry}))
