import asyncio
import hashlib
import json
import logging
import os
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import jsonschema
import pytest

from planact import OpenAIModel
from planact.core.errors import ConfigError
from planact.core.llm.faults import Fault
from planact.core.llm.messages import Message, Usage
from planact.models.resolve import resolve_model
from support.asking import WEATHER, error_of, persist, request

# Stands in for llama-server where only its life is of interest. It ignores polite requests to stop, if told to.
STAND_IN = """
import http.server, json, os, signal, sys
option = lambda name: sys.argv[sys.argv.index(name) + 1]
weights = open(option("--model")).read()
if weights == "broken":
    sys.exit("loading\\nerror: invalid magic characters")
if weights == "stubborn":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        ready = weights != "slow" and self.headers["Authorization"] == "Bearer " + os.environ["LLAMA_API_KEY"]
        self.send_response(200 if ready else 503)
        self.end_headers()
        self.wfile.write(json.dumps({"default_generation_settings": {"n_ctx": 2048}, "total_slots": 2}).encode())
server = http.server.HTTPServer((option("--host"), int(option("--port"))), Handler)
print(os.getpid(), file=open(option("--model") + ".pids", "a"), flush=True)
server.serve_forever()
"""


@pytest.fixture
def weights(tmp_path, monkeypatch):
    program = tmp_path / "llama-server"
    program.write_text(f"#!{sys.executable}{STAND_IN}")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    (tmp_path / "tiny model.gguf").touch()
    return tmp_path / "tiny model.gguf"


def started(weights):
    record = Path(f"{weights}.pids")
    return [int(pid) for pid in record.read_text().split()] if record.exists() else []


def is_running(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


def test_without_the_program_it_says_how_to_install_it(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ConfigError, match="brew install llama"):
        resolve_model("local")


async def test_one_server_serves_all_who_connect_and_stops_with_the_last(weights):
    model = resolve_model(f"local:{weights}")

    async def visit():
        async with model.connect():
            return model.context_window

    async with model.connect():
        assert await asyncio.to_thread(asyncio.run, visit()) == 2048
        assert [is_running(pid) for pid in started(weights)] == [True]
    await visit()
    assert [is_running(pid) for pid in started(weights)] == [False, False]
    assert model.cost(Usage(1000, 1000)) == 0


async def test_a_server_that_cannot_load_the_model_says_why(weights):
    weights.write_text("broken")
    with pytest.raises(ConfigError, match="could not load tiny model:\nerror: invalid magic"):
        await resolve_model(f"local:{weights}").complete(request())


async def test_cancelling_while_it_loads_stops_the_server(weights):
    weights.write_text("slow")
    loading = asyncio.create_task(resolve_model(f"local:{weights}").complete(request()))
    while not started(weights):
        await asyncio.sleep(0.02)
    loading.cancel()
    await asyncio.wait([loading])
    assert not is_running(*started(weights))


def test_even_a_stubborn_server_stops_when_its_owner_is_killed(weights):
    weights.write_text("stubborn")
    script = (
        "import asyncio, os, sys; from planact.models.resolve import resolve_model\n"
        "async def main():\n"
        "    async with resolve_model(sys.argv[1]).connect(): os.kill(os.getpid(), 9)\n"
        "asyncio.run(main())"
    )
    assert subprocess.run([sys.executable, "-c", script, f"local:{weights}"]).returncode == -9
    (pid,) = started(weights)
    deadline = time.monotonic() + 30
    while is_running(pid):
        assert time.monotonic() < deadline
        time.sleep(0.05)


async def test_a_real_model_calls_its_tool_keeps_to_a_schema_and_reports_an_overflow(local_spec):
    model = resolve_model(local_spec)
    async with model.connect():
        # As for a server that the user started: nothing is known about it beforehand.
        stranger = OpenAIModel("any", base_url=model._address.base_url, api_key=model.secrets[0])
        reply, notes = await persist(stranger, request(tools=[WEATHER], temperature=0, max_output_tokens=80))
        assert [(call.name, call.arguments["city"]) for call in reply.calls] == [("weather", "Tianjin")]
        assert ["ignores tools" in note for note in notes] == [True]
        assert stranger.context_window == model.context_window

        heard = []
        sky = {"anyOf": [{"enum": ["rain", "sun"]}, {"type": "array", "maxItems": 5000, "items": {"type": "null"}}]}
        schema = {"type": "array", "items": sky, "minItems": 1, "maxItems": 2}
        reply = await model.complete(request(schema=schema, temperature=0, on_text=heard.append))
        jsonschema.validate(json.loads(reply.text), schema)
        assert ("".join(heard), reply.input_tokens > 0) == (reply.text, True)

        for _ in range(3):  # the server hangs up after each stream
            assert (await model.complete(request(max_output_tokens=1, on_text=len))).output_tokens == 1

        error = await error_of(model.complete(request([Message("user", "rain, " * model.context_window)])))
        assert (error.fault, error.window) == (Fault.OVERFLOW, model.context_window)


async def test_a_download_by_the_real_server_shows_its_progress(local_spec, monkeypatch, tmp_path, caplog):
    data = bytes(2**22)

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            body = data
            if "/refs" in self.path:
                body = json.dumps({"branches": [{"name": "main", "targetCommit": "a" * 40}]}).encode()
            elif "/tree/" in self.path:
                blob = {"oid": hashlib.sha256(data).hexdigest(), "size": len(data)}
                body = json.dumps([{"type": "file", "path": "tiny-Q4_K_M.gguf", "lfs": blob, **blob}]).encode()
            self.send_response(404 if self.path.endswith(".ini") else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        do_HEAD = do_GET

    caplog.set_level(logging.INFO, "planact.models")
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        monkeypatch.delenv("LLAMA_OFFLINE")
        monkeypatch.setenv("MODEL_ENDPOINT", f"http://127.0.0.1:{hub.server_port}/")
        monkeypatch.setenv("LLAMA_CACHE", str(tmp_path))
        try:
            with pytest.raises(ConfigError, match="could not load acme/tiny"):  # the download is only zeros
                await resolve_model("local:acme/tiny").complete(request())
        finally:
            hub.shutdown()
    assert "Downloading tiny-Q4_K_M.gguf: 100%" in caplog.messages
