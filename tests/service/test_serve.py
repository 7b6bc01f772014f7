"""`planact serve`, in a process of its own."""

import json
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from planact.cli.app import app
from support.serving import served

TOKEN = "a-long-secret-for-tests"
BEARER = {"Authorization": f"Bearer {TOKEN}"}


def test_with_no_token_given_it_makes_one_and_its_address_signs_a_browser_in_to_the_console_only(tmp_path):
    with served(tmp_path) as (_, client):
        assert str(client.base_url).startswith("http://127.0.0.1:")
        run = client.post("/runs?wait=true", json={"goal": "send a"}).json()
        token = client.headers.pop("Authorization").removeprefix("Bearer ")
        decide = f"/runs/{run['run_id']}/decisions", {"request_id": run["pending"][0]["id"], "choice": "approve"}
        assert client.post(decide[0], json=decide[1]).status_code == 401
        for address in ("/console/", "/?token=wrong", "/console/inbox?token="):
            refused = client.get(address, headers={"Accept": "text/html"}, follow_redirects=True)
            assert (refused.status_code, "<h1>You are not signed in" in refused.text) == (401, True)

        page = client.get(f"/?token={token}", follow_redirects=True)
        assert (page.status_code, page.url.path, page.url.query) == (200, "/console/", b"")
        (cookie,) = client.cookies.jar
        assert token not in cookie.value
        with_cookie = {"Cookie": f"{cookie.name}={cookie.value}"}
        assert client.post(decide[0], json=decide[1], headers=with_cookie).status_code == 401
        assert client.post(decide[0], json=decide[1], headers={"Authorization": f"Bearer {token}"}).status_code == 202


def test_only_pages_on_the_allowed_origins_may_call_it(tmp_path):
    def preflight(origin):
        asks = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization"}
        return client.options("/ag-ui", headers=asks | {"Origin": origin}).headers.get("Access-Control-Allow-Origin")

    with served(tmp_path, "--ag-ui", "--allow-origin", "http://localhost:3000/", token=TOKEN) as (_, client):
        assert (preflight("http://localhost:3000"), preflight("http://site.example")) == ("http://localhost:3000", None)
        for headers, status in (({}, 401), (BEARER, 200)):
            listed = client.get("/runs", headers=headers | {"Origin": "http://localhost:3000"})
            assert (listed.status_code, "Access-Control-Allow-Origin" in listed.headers) == (status, True)


def test_with_a_token_everything_but_health_needs_it_and_schemathesis_finds_no_fault(tmp_path):
    with served(tmp_path, token=TOKEN) as (_, client):
        assert client.get("/health").status_code == 200
        for path in ("/runs", "/openapi.json", "/runs/x/events", "/nothing"):
            for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": f"Basic {TOKEN}"}):
                assert client.get(path, headers=headers).status_code == 401

        # So that the generated requests also reach a real run, which waits for a decision.
        run = client.post("/runs?wait=true", json={"goal": "send a"}, headers=BEARER).json()
        (tmp_path / "schemathesis.toml").write_text(
            f'[dictionaries.runs]\nvalues = ["{run["run_id"]}"]\n'
            '[parameters]\n"path.run_id" = { dictionary = "runs", probability = 0.8 }\n'
            f'"body.request_id" = "{run["pending"][0]["id"]}"\n'
        )
        checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
        fuzzing = subprocess.run(
            [
                *(Path(sys.executable).with_name("schemathesis"), "run", str(client.base_url.join("openapi.json"))),
                *("--header", f"Authorization: Bearer {TOKEN}", "--checks", checks, "--phases", "fuzzing"),
                *("--seed", "1", "--max-examples", "12", "--no-color"),
            ],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert fuzzing.returncode == 0, fuzzing.stdout + fuzzing.stderr
        assert "Tested: 13" in fuzzing.stdout


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--host", "0.0.0.0"], "set PLANACT_TOKEN"),
        (["--port", "TAKEN"], "Choose another --host or --port"),
        (["--port", "0", "--allow-origin", "localhost:3000"], "is no origin"),
        (["--port", "0"], "No model is set"),
    ],
)
def test_it_does_not_start_unsafe_or_unable(tmp_path, monkeypatch, flags, message):
    (tmp_path / "team.py").write_text("import planact\norchestrator = planact.Orchestrator()\n")
    monkeypatch.setattr(sys, "path", list(sys.path))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        flags = [flag.replace("TAKEN", str(taken.getsockname()[1])) for flag in flags]
        result = CliRunner().invoke(app, ["serve", f"{tmp_path}/team.py", "--db", f"{tmp_path}/runs.db", *flags])
    assert (result.exit_code, message in result.stderr) == (2, True)


def test_it_answers_while_it_drains_and_a_second_signal_leaves_the_run_for_the_next_start(tmp_path):
    with served(tmp_path, "--drain", "100") as (process, client):
        run_id = client.post("/runs", json={"goal": "hold a"}).json()["run_id"]
        with client.stream("GET", f"/runs/{run_id}/events") as stream:
            process.send_signal(signal.SIGTERM)
            assert process.stderr.readline().startswith("Shutting down")
            assert client.get("/health").status_code == 503
            assert client.post("/runs", json={"goal": "echo b"}).status_code == 503
            assert client.get(f"/runs/{run_id}").json()["status"] == "running"
            process.send_signal(signal.SIGTERM)
            events = [json.loads(line[6:]) for line in stream.iter_lines() if line.startswith("data: ")]
        assert (events[-1]["kind"], events[-1]["status"]) == ("end", "interrupted")
        assert process.communicate(timeout=60)[1] == ""
    with served(tmp_path, "--drain", "0") as (process, client):
        assert client.get(f"/runs/{run_id}").json()["status"] == "running"
        process.terminate()
        assert process.wait(timeout=60) == 0


def test_concurrent_runs_get_their_own_answers_and_all_finish_after_kill_9():
    command = [sys.executable, "-m", "benchmarks.service_load", "--runs", "60", "--clients", "40", "--slots", "4"]
    output = subprocess.check_output([*command, "--latency", "0.05", "--json"], cwd=Path(__file__).parents[2])
    figures = json.loads(output)
    assert (figures["right answers"], figures["right answers after the restart"]) == (60, 40)
    assert figures["of the last 1,000, unfinished at the kill"] > 0
    assert figures["model calls cut off by the kill, and made again"] <= 2 * 4  # in flight, or not yet on disk
