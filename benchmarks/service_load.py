"""`planact serve` under load, and killed under load.

    python -m benchmarks.service_load [--runs 10000] [--clients 1000] [--json]

Each run asks for the square of its own number. It takes two calls to a scripted model on loopback, with one tool call
between them. The right answer comes only from the tool's result.
The clients and the model share this process; the server has its own, with SQLite on disk.
"""

import argparse
import asyncio
import json
import os
import re
import resource
import secrets
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import asynccontextmanager
from itertools import accumulate
from pathlib import Path

import aiohttp
from aiohttp import web

APP = f"{Path(__file__).with_name('service_app.py')}:orchestrator"
CALLS_PER_RUN = 2


class MockModel:
    def __init__(self, latency):
        self.calls = 0
        self._latency = latency

    @asynccontextmanager
    async def serving(self):
        app = web.Application()
        app.router.add_post("/v1/chat/completions", self._complete)
        runner = web.AppRunner(app, access_log=None, handler_cancellation=True)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0, backlog=4096).start()
        try:
            yield f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
        finally:
            await runner.cleanup()

    async def _complete(self, request):
        message = {"role": "assistant", **self._reply((await request.json())["messages"][-1]["content"])}
        self.calls += 1
        await asyncio.sleep(self._latency)
        usage = {"prompt_tokens": request.content_length // 4, "completion_tokens": 30}
        return web.json_response({"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage})

    def _reply(self, prompt):
        if found := re.search(r"RESULT=(\d+)", prompt):
            return {"content": found[1]}
        arguments = json.dumps({"number": int(re.search(r"Square (\d+)", prompt)[1])})
        return {"tool_calls": [{"id": "1", "type": "function", "function": {"name": "square", "arguments": arguments}}]}


@asynccontextmanager
async def server(folder, model_url, slots):
    """Gives the process, and a client for it."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PLANACT_", "OPENAI_"))}
    token = secrets.token_hex()
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "planact", "serve", APP, "--port", "0", "--requests-per-minute", "1000000"),
        cwd=folder,
        env=environment | {"MOCK_URL": model_url, "SLOTS": str(slots), "PLANACT_TOKEN": token},
        stderr=subprocess.PIPE,
    )
    try:
        said = ""
        while not (address := re.search(r"Serving on (\S+)", said)):
            if not (line := (await process.stderr.readline()).decode()):
                raise SystemExit(f"The server did not start:\n{said}")
            said += line
        relay = asyncio.create_task(_relay(process.stderr))
        connector, patient = aiohttp.TCPConnector(limit=0, keepalive_timeout=1), aiohttp.ClientTimeout()
        headers = {"Authorization": f"Bearer {token}"}
        async with aiohttp.ClientSession(address[1], headers=headers, connector=connector, timeout=patient) as client:
            yield process, client
        relay.cancel()
    finally:
        if process.returncode is None:
            process.terminate()
        await process.wait()


async def _relay(stream):
    async for line in stream:
        print("server:", line.decode(), end="", file=sys.stderr)


async def ask(client, method, path, **options):
    async with client.request(method, path, raise_for_status=True, **options) as response:
        return await response.json()


def is_right(number, result):
    return result["status"] == "succeeded" and result["output"] == str(number * number)


async def use_of(process):
    """Resident memory in MB, and seconds of CPU."""
    ps = await asyncio.create_subprocess_exec("ps", "-o", "rss=,time=", "-p", str(process.pid), stdout=subprocess.PIPE)
    kilobytes, clock = (await ps.communicate())[0].decode().split()
    return round(int(kilobytes) / 1024), sum(float(part) * 60**n for n, part in enumerate(reversed(clock.split(":"))))


def percentile(values, share):
    return sorted(values)[min(int(len(values) * share), len(values) - 1)]


async def most_at_once(client):
    """By the server's own record of when each run began and ended."""
    changes, page = [], {"next": ""}
    while page["next"] is not None:
        page = await ask(client, "GET", "/runs?limit=1000" + (page["next"] and f"&before={page['next']}"))
        changes += [change for run in page["runs"] for change in ((run["created"], 1), (run["updated"], -1))]
    return max(accumulate(change for _, change in sorted(changes)))


async def steady_load(folder, model_url, options):
    """Each client starts a run, waits for its result, and starts the next."""
    numbers, latencies, outcomes, memory = iter(range(options.runs)), [], Counter(), []
    async with server(folder, model_url, options.slots) as (process, client):

        async def one_after_another():
            for number in numbers:
                began = time.perf_counter()
                result = await ask(client, "POST", "/runs?wait=true", json={"goal": f"Square {number}."})
                latencies.append(time.perf_counter() - began)
                outcomes[is_right(number, result)] += 1
                if len(latencies) % max(options.runs // 10, 1) == 0:
                    memory.append((await use_of(process))[0])

        idle, cpu_before = await use_of(process)
        log = folder / "lag.txt"
        idle_ticks, began = len(log.read_text().split()), time.perf_counter()
        await asyncio.gather(*(one_after_another() for _ in range(options.clients)))
        seconds, cpu = time.perf_counter() - began, (await use_of(process))[1] - cpu_before
        lags = [float(lag) for lag in log.read_text().split()[idle_ticks:]]
        at_once = await most_at_once(client)
    return {
        "runs": options.runs,
        "right answers": outcomes[True],
        "most runs at once": at_once,
        "runs a second": round(options.runs / seconds, 1),
        "server CPU ms a run": round(cpu * 1000 / options.runs, 1),
        "run seconds, median / p99": [round(percentile(latencies, share), 2) for share in (0.5, 0.99)],
        "event-loop lag ms, median / p99 / max": [round(percentile(lags, share) * 1000) for share in (0.5, 0.99, 1)],
        "memory MB, idle": idle,
        "memory MB, after each tenth of the runs": memory,
        "database kB a run": round((folder / ".planact/runs.db").stat().st_size / 1000 / options.runs, 1),
    }


async def crash(folder, model_url, options, model):
    """Kill the server when 60% of the model calls have been made, start it again, and only wait."""
    accepted, calls_before = {}, model.calls
    async with server(folder, model_url, options.slots) as (process, client):

        async def submit(number):
            accepted[number] = (await ask(client, "POST", "/runs", json={"goal": f"Square {number}."}))["run_id"]

        await asyncio.gather(*map(submit, range(options.clients)))
        while model.calls - calls_before < options.clients * CALLS_PER_RUN * 0.6:
            await asyncio.sleep(0.005)
        process.kill()
        await process.wait()
    began = time.time()
    async with server(folder, model_url, options.slots) as (_, client):
        ready = time.time() - began
        results = await asyncio.gather(*(ask(client, "GET", f"/runs/{id}?wait=true") for id in accepted.values()))
        listed = (await ask(client, "GET", "/runs?limit=1000"))["runs"]
    return {
        "accepted before kill -9": len(accepted),
        "of the last 1,000, unfinished at the kill": sum(run["updated"] > began for run in listed),
        "right answers after the restart": sum(map(is_right, accepted, results)),
        "model calls cut off by the kill, and made again": model.calls - calls_before - len(accepted) * CALLS_PER_RUN,
        "seconds until the server answers again": round(ready, 1),
    }


async def measure(options):
    model = MockModel(options.latency)
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        async with model.serving() as url:
            return await steady_load(Path(first), url, options) | await crash(Path(second), url, options, model)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=10_000)
    parser.add_argument("--clients", type=int, default=1_000)
    parser.add_argument("--slots", type=int, default=100, help="the orchestrator's concurrency")
    parser.add_argument("--latency", type=float, default=0.1, help="seconds that the model takes over a reply")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 8192 if hard < 0 else min(hard, 8192)), hard))
    figures = asyncio.run(measure(options))
    print(json.dumps(figures) if options.json else "\n".join(f"{name:55} {value}" for name, value in figures.items()))
    right = (figures["right answers"], figures["right answers after the restart"])
    sys.exit(0 if right == (options.runs, options.clients) else "Some runs did not end with their own right answer.")


if __name__ == "__main__":
    main()
