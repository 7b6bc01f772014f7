"""A small team whose runs can be held and let go, and real servers on loopback to put it behind."""

import asyncio
import json
import os
import re
import subprocess
import sys
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import Annotated

import httpx2
import uvicorn
from fastapi import FastAPI, Header

from planact import Orchestrator, Role, ToolContext, tool
from planact.service import router
from planact.testing import FunctionModel, accept, call
from support.jobs import direct, plan, said, seen, work
from support.waiting import until


class Desk:
    """A goal is a tool's name and a word, such as `hold a`. The run calls that tool, and answers with its result."""

    def __init__(self, **setup):
        self.started, self.sent = [], []
        self.gate = asyncio.Event()
        self.model = FunctionModel(self._respond)

        @tool(effect="read")
        async def echo(word: str, context: ToolContext):
            """Say a word back.

            Args:
                word: Any.
            """
            return f"<{word} for {context.caller}>"

        @tool(effect="read")
        async def hold(word: str):
            """Wait for the gate.

            Args:
                word: Any.
            """
            self.started.append(word)
            await self.gate.wait()
            return f"<{word}>"

        @tool(approval=True)
        async def send(word: str):
            """Send a word.

            Args:
                word: Any.
            """
            self.sent.append(word)
            return f"<sent {word}>"

        clerk = Role("worker", "Does the work.", tools=[echo, hold, send])
        self.orchestrator = Orchestrator(self.model, [clerk], **setup)

    def _respond(self, request):
        if request.key.startswith("review"):
            return accept(re.findall(r"ANSWER ([^\"\n]*)", said(request))[-1])
        name, word = re.search(r"\b(echo|hold|send|ask) (\w+)$", request.messages[1].content, re.MULTILINE).groups()
        if request.key.startswith("plan"):
            return plan(work("job", instruction=f"{name} {word}"))
        if results := seen(request):
            return "ANSWER " + str(results[-1].get("data", results[-1].get("error"))).replace('"', "")
        return call("ask_user", question=f"Which {word}?") if name == "ask" else call(name, word=word)


def held(*words):
    """Options for a run that holds once for each word, with no model."""
    return {"plan": plan(*(direct(word, "hold", word=word) for word in words)), "reflect": False}


async def user(x_user: Annotated[str | None, Header()] = None):
    return x_user


async def staff(x_staff: Annotated[str | None, Header()] = None):
    return x_staff


@asynccontextmanager
async def mounted(orchestrator, *, lifespan=None, **options):
    """A host's application with the router under /agents, and a client for the user ann.

    Unless a test names another approver, or None, callers decide their own requests.
    """
    app = FastAPI(lifespan=lifespan)
    options.setdefault("approver", user)
    app.include_router(router(orchestrator, caller=user, **options), prefix="/agents")
    server = uvicorn.Server(uvicorn.Config(app, port=0, log_config=None, ws="none"))
    server.capture_signals = contextmanager(lambda: (yield))
    task = asyncio.create_task(server.serve())
    try:
        await until(lambda: server.started)
        url = f"http://127.0.0.1:{server.servers[0].sockets[0].getsockname()[1]}/agents"
        async with httpx2.AsyncClient(base_url=url, headers={"X-User": "ann"}, timeout=60, trust_env=False) as client:
            yield client
    finally:
        server.should_exit = True
        await task


async def read_events(response):
    """Each server-sent event as (id, data)."""
    fields = {}
    async for line in response.aiter_lines():
        if line:
            name, _, fields[name] = line.partition(": ")
        elif "data" in fields:
            yield fields.pop("id", None), json.loads(fields.pop("data"))


@contextmanager
def served(folder, *flags, token=""):
    """`planact serve` in a process of its own, and a client with the token that it printed, if it did."""
    (folder / "team.py").write_text("from support.serving import Desk\norchestrator = Desk().orchestrator\n")
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1]), "PLANACT_TOKEN": token}
    command = [sys.executable, "-m", "planact", "serve", "team:orchestrator", "--port", "0", *flags]
    with subprocess.Popen(command, cwd=folder, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            line = process.stderr.readline()
            assert line.startswith("Serving on "), line + process.stderr.read()
            address, _, made = line.split()[-1].partition("?token=")
            headers = {"Authorization": f"Bearer {made}"} if made else {}
            if made:
                assert process.stderr.readline().startswith("Programs send")
            with httpx2.Client(base_url=address, headers=headers, timeout=60, trust_env=False) as client:
                yield process, client
        finally:
            process.kill()
