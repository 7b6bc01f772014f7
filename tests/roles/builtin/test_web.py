"""Every name here resolves to the test's own site, so even a broken guard could reach nothing else."""

import gzip
import socket

import anyio
import pytest
from aiohttp import web

from planact import PlanactError
from planact.roles import SearXNG, Tavily, researcher
from planact.roles.builtin.research.fetching import is_public
from support.site import site
from support.specialists import tools_of

RESULTS = [
    {"url": "https://docs.example.test/a", "title": "A", "content": "About a."},
    {"url": "https://other.test/b", "title": "B", "content": None},
]


@pytest.fixture(autouse=True)
def fake_resolver(monkeypatch):
    def resolve(host, port, *args, **kwargs):
        return [(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP, "", ("127.0.0.1", port))]

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    for name in ("http_proxy", "HTTP_PROXY"):
        monkeypatch.delenv(name, raising=False)


async def pages(request):
    match request.path:
        case "/go":
            return web.Response(status=302, headers={"Location": request.query["to"]})
        case "/loop":
            return web.Response(status=302, headers={"Location": "/loop"})
        case "/bomb":
            return web.Response(body=gzip.compress(b"x" * 11_000_000), headers={"Content-Encoding": "gzip"})
        case "/drip":
            await (response := web.StreamResponse()).prepare(request)
            while True:
                await response.write(b"x")
                await anyio.sleep(0.05)
        case "/photo":
            return web.Response(body=b"\x89PNG", content_type="image/png")
        case "/page":
            return web.Response(text="<h1>仓库</h1><p>Closed.", content_type="text/html", charset="gbk")
    return web.Response(status=404)


async def test_the_web_is_off_unless_asked_for(tmp_path):
    async with tools_of(researcher(tmp_path)) as tools:
        with pytest.raises(PlanactError, match="unknown tool 'fetch_page'"):
            await tools.attempt("fetch_page", {"url": "http://wiki.test/"})


async def test_a_page_is_fetched_as_text_through_a_redirect():
    async with site(pages) as server, tools_of(researcher(private_hosts=["wiki.test"])) as tools:
        home = f"http://wiki.test:{server.port}"
        page = await tools.call("fetch_page", url=f"{home}/go?to=/page")
    assert page == {"source": f"{home}/page", "redirected_from": f"{home}/go?to=/page", "text": "# 仓库\n\nClosed."}


@pytest.mark.parametrize(
    ("hosts", "host", "message"),
    [
        (["*.example.test"], "example.test.evil.test", "not an allowed host"),
        (["*.example.test"], "notexample.test", "not an allowed host"),
        (["*.example.test"], "docs.example.test", "private address"),
        (["*"], "127.0.0.1", "private address"),
        (["*"], "user@docs.example.test", "no user name"),
    ],
)
async def test_a_forbidden_host_is_never_contacted_directly_or_by_redirect(hosts, host, message):
    async with site(pages) as server, tools_of(researcher(hosts=hosts, private_hosts=["wiki.test"])) as tools:
        target = f"http://{host}:{server.port}/page"
        assert message in await tools.error("fetch_page", url=target)
        assert message in await tools.error("fetch_page", url=f"http://wiki.test:{server.port}/go?to={target}")
    assert [request.path for request in server.requests] == ["/go"]


def test_only_public_addresses_count_as_public():
    private = (
        "127.0.0.1 0.0.0.0 10.0.0.1 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 224.0.0.1 192.0.0.200 2130706433 "
        "::1 :: fe80::1 fd00::1 ::ffff:127.0.0.1 ::127.0.0.1 64:ff9b::10.0.0.1 2002:a00:1::"
    )
    assert [address for address in private.split() if is_public(address)] == []
    assert all(map(is_public, ["93.184.216.34", "2606:2800:220:1::1", "64:ff9b::93.184.216.34"]))


async def test_size_time_redirects_and_kinds_are_limited(tmp_path):
    async with site(pages) as server:
        home = f"http://wiki.test:{server.port}"
        async with tools_of(researcher(private_hosts=["wiki.test"])) as tools:
            assert "over 10 MB" in await tools.error("fetch_page", url=f"{home}/bomb")
            assert "more than 5 times" in await tools.error("fetch_page", url=f"{home}/loop")
            assert "image/png" in await tools.error("fetch_page", url=f"{home}/photo")
            assert "HTTP 404" in await tools.error("fetch_page", url=f"{home}/gone")
            assert "Only http" in await tools.error("fetch_page", url=f"{home}/go?to={tmp_path.as_uri()}")
        async with tools_of(researcher(private_hosts=["wiki.test"], web_timeout=0.2)) as tools:
            assert "within 0.2 s" in await tools.error("fetch_page", url=f"{home}/drip")


async def test_searxng_is_asked_for_json_and_results_keep_to_the_allowed_hosts():
    async def searxng(request):
        assert (request.path, dict(request.query)) == ("/search", {"q": "a&b=仓", "format": "json"})
        return web.json_response({"results": RESULTS})

    async with site(searxng) as server:
        async with tools_of(researcher(web_search=SearXNG(server.url), hosts=["*.example.test"])) as tools:
            found = await tools.call("search_web", query="a&b=仓")
        assert found == [{"source": "https://docs.example.test/a", "title": "A", "text": "About a."}]


async def test_tavily_gets_its_key_and_a_refusal_names_the_cure():
    async def tavily(request):
        assert (request.method, await request.json()) == ("POST", {"query": "a", "max_results": 2})
        allowed = request.headers["Authorization"] == "Bearer right"
        return web.json_response({"results": RESULTS}) if allowed else web.Response(status=401)

    async with site(tavily) as server:
        async with tools_of(researcher(web_search=Tavily(api_key="right", base_url=server.url))) as tools:
            assert [result["title"] for result in await tools.call("search_web", query="a", limit=2)] == ["A", "B"]
        async with tools_of(researcher(web_search=Tavily(api_key="wrong", base_url=server.url))) as tools:
            assert "check the API key" in await tools.error("search_web", query="a", limit=2)
