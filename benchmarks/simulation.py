"""What simulations share: a latency model, a clock that skips waiting, and the plain tool loop to compare with.

It uses the standard library alone, so that a peer's environment can import it.
"""

import asyncio
import json
import selectors
import time
from dataclasses import dataclass

LATENCY = {"call": 0.5, "prompt token": 0.0001, "reply token": 0.02, "tool": 0.3}
"""In seconds."""
SLOTS = 16
METHOD = (
    f"A model call takes {LATENCY['call']} s, plus {LATENCY['prompt token'] * 1000:g} ms a prompt token and "
    f"{LATENCY['reply token'] * 1000:g} ms a reply token, with no prompt cache; a tool call takes {LATENCY['tool']} s. "
    f"Everyone has {SLOTS} slots. A token is 4 characters of the JSON of a request's messages, tools and answer "
    "schema, or of its reply. Waiting is skipped on a virtual clock, and computing takes its real time."
)

_CHARACTERS_A_TOKEN = 4
_IDLE_SECONDS = 0.001


def tokens(value):
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return len(text) // _CHARACTERS_A_TOKEN if value else 0


@dataclass
class Meter:
    """Charges one way of doing one job for its model calls, in tokens and in time."""

    calls: int = 0
    prompt: int = 0
    reply: int = 0
    turns: int = 0
    """The calls that nothing runs beside: the loop's, or the coordinator's."""
    writing: float = 0
    """The seconds that the replies of those turns take."""

    async def charge(self, request, reply, *, is_turn=True):
        sent, received = tokens(request), tokens(reply)
        self.calls, self.prompt, self.reply = self.calls + 1, self.prompt + sent, self.reply + received
        self.turns, self.writing = self.turns + is_turn, self.writing + is_turn * LATENCY["reply token"] * received
        await asyncio.sleep(LATENCY["call"] + LATENCY["prompt token"] * sent + LATENCY["reply token"] * received)

    async def measure(self, job):
        """The job's answer, and what it took."""
        loop = asyncio.get_running_loop()
        began, answer = loop.time(), await job
        return answer, vars(self) | {"tokens": self.prompt + self.reply, "wall": loop.time() - began}


async def tool_latency():
    await asyncio.sleep(LATENCY["tool"])


async def one_loop(meter, instructions, goal, tools, respond):
    """One agent that makes all of a reply's calls at once, and has an unlimited context window.

    `tools` maps each name to its JSON description and its async function. `respond(goal, results)` gives the answer,
    or a list of `(name, arguments)`; `results` has a `(name, arguments, result)` for every call so far.
    """
    slots, results = asyncio.Semaphore(SLOTS), []
    messages = [["system", instructions], ["user", goal]]

    async def call(name, arguments):
        async with slots:
            return name, arguments, await tools[name][1](**arguments)

    while True:
        reply = respond(goal, results)
        said = reply if isinstance(reply, str) else [{"name": name, "arguments": given} for name, given in reply]
        await meter.charge([messages, [description for description, _ in tools.values()]], said)
        if isinstance(reply, str):
            return reply
        new = await asyncio.gather(*(call(*entry) for entry in reply))
        results += new
        messages += [["assistant", said], *(["tool", result] for _, _, result in new)]


def simulate(main):
    """`asyncio.run`, with a clock that jumps to the next timer whenever the process has nothing else to do."""
    with asyncio.Runner(loop_factory=_SkippingLoop) as runner:
        return runner.run(main)


class _SkippingSelector(selectors.DefaultSelector):
    skipped = 0.0

    def select(self, timeout=None):
        if timeout is None or timeout <= _IDLE_SECONDS:
            return super().select(timeout)
        elsewhere = time.process_time() - time.thread_time()
        events = super().select(_IDLE_SECONDS)
        if not events and time.process_time() - time.thread_time() - elsewhere < _IDLE_SECONDS / 20:
            self.skipped += timeout - _IDLE_SECONDS  # no other thread is at work either
        return events


class _SkippingLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._clock = _SkippingSelector()
        super().__init__(self._clock)

    def time(self):
        return super().time() + self._clock.skipped
