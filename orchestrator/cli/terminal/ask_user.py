"""Putting a run's requests to the person at the terminal."""

import asyncio
import os
import sys
import threading
from contextlib import suppress

from planact.api.orchestrator import Orchestrator
from planact.cli.common import json_or_text, parse_json
from planact.cli.login import login
from planact.cli.terminal.run_outcome import describe
from planact.cli.terminal.streams import say
from planact.core.errors import ConfigError, ConflictError, PlanError
from planact.engine.run.result import Request

_MENUS = {
    "approval": "[y]es, [n]o, [e]dit the arguments, [l]ater",
    "plan": "[y]es, [n]o, [e]dit, [l]ater",
    "unknown_outcome": "[d]one already, [a]gain, go on [w]ithout it, [l]ater",
}


class Asker:
    def __init__(self, orchestrator: Orchestrator, run_id: str) -> None:
        self._orchestrator, self._run_id = orchestrator, run_id
        self._asked: set[str] = set()

    @staticmethod
    def is_possible() -> bool:
        return sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()

    async def settle(self) -> None:
        """Ask each open request that has not been asked yet."""
        for request in (await self._orchestrator.result(self._run_id)).pending:
            if request.id not in self._asked:
                self._asked.add(request.id)
                say(f"\n{describe(request)}")
                await self._until_decided(request)

    async def _until_decided(self, request: Request) -> None:
        with suppress(EOFError, ConflictError):  # left for later, or just decided elsewhere
            while True:
                try:
                    return await self._decide(request)
                except (ConfigError, PlanError) as error:
                    say(str(error))

    async def _decide(self, request: Request) -> None:
        orchestrator, target = self._orchestrator, (self._run_id, request.id)
        if request.kind == "question":
            if text := await read_line("Your answer (empty for later): "):
                await orchestrator.answer(*target, text, by=login())
            return
        menu = _MENUS[request.kind]
        choice = (await read_line(f"{menu}? "))[:1].lower()
        if f"[{choice}]" not in menu:
            raise ConfigError("Type one of the letters in brackets.")
        if choice in "ya":
            await orchestrator.approve(*target, by=login())
        elif choice in "nw":
            await orchestrator.deny(*target, await read_line("Why? The model will see it: "), by=login())
        elif choice == "e":
            await orchestrator.approve(
                *target, parse_json(await read_line("As JSON, on one line: "), "That"), by=login()
            )
        elif choice == "d":
            await orchestrator.answer(*target, json_or_text(await read_line("What was its result? ")), by=login())


async def read_line(prompt: str) -> str:
    """Without stopping the run's other branches. A thread in `input()` would hold up the exit after Ctrl-C."""
    print(prompt, end="", file=sys.stderr, flush=True)
    loop, line = asyncio.get_running_loop(), asyncio.Queue[bytes]()

    def read() -> None:
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(line.put_nowait, os.read(sys.stdin.fileno(), 65_536))

    threading.Thread(target=read, daemon=True).start()
    if not (data := await line.get()):
        raise EOFError
    return data.decode(sys.stdin.encoding, errors="replace").strip()
