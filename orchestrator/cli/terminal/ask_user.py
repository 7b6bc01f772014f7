"""Putting a run's requests to the person at the terminal."""

import asyncio
import os
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress

from planact.api.orchestrator import Orchestrator
from planact.cli.common import parse_json
from planact.cli.login import login
from planact.cli.terminal.run_outcome import describe, in_batches
from planact.cli.terminal.streams import say
from planact.core.data.json import Json, JsonObject
from planact.core.data.typed_text import json_or_text
from planact.core.errors import ConfigError, ConflictError, PlanError
from planact.core.journal import keys
from planact.core.journal.status import Status
from planact.engine.run.receipts import Receipt
from planact.engine.run.result import Request

_MENUS = {
    "approval": "[y]es, [n]o, [e]dit the arguments, [l]ater",
    "batch": "[y]es to all, [n]o to all, [o]ne by one, [l]ater",
    "plan": "[y]es, [n]o, [e]dit, [l]ater",
    "sample": "[y]es, [n]o, [c]orrect a row, change the [i]nstruction, [s]ee the sample again, [l]ater",
    "unknown_outcome": "[d]one already, [a]gain, go on [w]ithout it, [l]ater",
}


class Asker:
    def __init__(self, orchestrator: Orchestrator, run_id: str) -> None:
        self._orchestrator, self._run_id = orchestrator, run_id
        self._asked: set[str] = set()
        self._edits: dict[str, JsonObject] = {}

    @staticmethod
    def is_possible() -> bool:
        return sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()

    async def settle(self) -> None:
        """Ask each open request that has not been asked yet."""
        result = await self._orchestrator.result(self._run_id)
        # More items, or more calls of a reply, may yet ask, so theirs are put together when the run has stopped.
        is_running = result.status is Status.RUNNING
        pending = [each for each in result.pending if not (is_running and each.kind == "approval" and _may_grow(each))]
        for name, requests in in_batches(pending).items():
            if not self._asked.issuperset(ids := [request.id for request in requests]):
                self._asked.update(ids)
                say(f"\n{describe(requests)}")
                await self._until_decided(name, requests)

    async def _until_decided(self, name: str, requests: Sequence[Request]) -> None:
        with suppress(EOFError):  # the person leaves it for later
            while True:
                try:
                    receipt = await self._decide(name, requests)
                except (ConfigError, PlanError) as error:
                    say(str(error))
                except ConflictError as error:
                    return say(str(error))
                else:
                    return say(str(receipt)) if receipt else None

    async def _decide(self, name: str, requests: Sequence[Request]) -> Receipt | None:
        orchestrator, target, request = self._orchestrator, (self._run_id, name), requests[0]
        if request.kind == "question":
            text = await read_line("Your answer (empty for later): ")
            return await orchestrator.answer(*target, text, by=login()) if text else None
        if request.kind == "sample":
            return await self._decide_sample(request)
        menu = _MENUS["batch" if len(requests) > 1 else request.kind]
        if can_allow := all(each.can_allow for each in requests):
            menu = menu.replace("[l]ater", "[a]lways in this run, [l]ater")
        choice = (await read_line(f"{menu}? "))[:1].lower()
        if f"[{choice}]" not in menu:
            raise ConfigError("Type one of the letters in brackets.")
        if choice in "ya":
            return await orchestrator.approve(*target, by=login(), always=can_allow and choice == "a")
        if choice in "nw":
            return await orchestrator.deny(*target, await read_line("Why? The model will see it: "), by=login())
        if choice == "e":
            edit = parse_json(await read_line("As JSON, on one line: "), "That")
            return await orchestrator.approve(*target, edit, by=login())
        if choice == "d":
            result = json_or_text(await read_line("What was its result? "))
            return await orchestrator.answer(*target, result, by=login())
        for each in requests if choice == "o" else ():
            say(f"\n{describe([each])}")
            await self._until_decided(each.id, [each])
        return None

    async def _decide_sample(self, request: Request) -> Receipt | None:
        """Corrections are gathered until the person goes on. They are kept if the edit is refused, to be mended."""
        target, edit = (self._run_id, request.id), self._edits.setdefault(request.id, {})
        results = {row["index"]: row["result"] for row in (request.arguments or {})["rows"]}
        while (choice := (await read_line(f"{_MENUS['sample']}? "))[:1].lower()) in ("c", "i"):
            if choice == "i":
                edit["instruction"] = await read_line("The new instruction, on one line: ")
                continue
            if not (number := await read_line("Which row? ")).isdecimal() or int(number) not in results:
                raise ConfigError(f"Type one of the rows' numbers: {', '.join(map(str, results))}.")
            result = _corrected(results[int(number)], await read_line("Its result, or as JSON the fields to change: "))
            others = [row for row in edit.get("rows", ()) if row["index"] != int(number)]
            edit["rows"] = [*others, {"index": int(number), "result": result}]
        if choice in ("y", "s"):
            return await self._orchestrator.approve(
                *target, edit | {"again": True} if choice == "s" else edit or None, by=login()
            )
        if choice == "n":
            return await self._orchestrator.deny(*target, await read_line("Why? "), by=login())
        if choice != "l":
            raise ConfigError("Type one of the letters in brackets.")
        return None


def _corrected(result: Json, typed: str) -> Json:
    """Text stays text, and a result with one field takes that field's value by itself."""
    given = typed if isinstance(result, str) else json_or_text(typed)
    if not isinstance(result, dict) or given is None:
        return given
    if isinstance(given, dict):
        return result | given
    return {name: _corrected(value, typed) for name, value in result.items()} if len(result) == 1 else given


def _may_grow(request: Request) -> bool:
    """Whether others may join it in a batch."""
    return bool(request.read) or (request.task is not None and keys.without_item(request.task) != request.task)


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
