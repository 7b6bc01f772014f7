"""How long planact takes to start, against importing the SDK that it is built on."""

import subprocess
import sys
import time
from functools import partial

from benchmarks.harness import TrialError
from benchmarks.report import table, targets

_COMMANDS = {
    "`import openai`": ["-c", "import openai"],
    "`import planact`": ["-c", "import planact"],
    "`planact --help`": ["-m", "planact", "--help"],
    "`from planact import Orchestrator`": ["-c", "from planact import Orchestrator"],
    "Python alone": ["-c", "pass"],
}


def startup(bench):
    def trial(name):
        started = time.perf_counter()
        if subprocess.run(
            [sys.executable, *_COMMANDS[name]], stdout=subprocess.DEVNULL, env=bench.environment
        ).returncode:
            raise TrialError(f"{name} failed; its error is above.")
        return {"wall": time.perf_counter() - started}

    samples = bench.interleaved({name: partial(trial, name) for name in _COMMANDS}, 7)
    wall = {name: measured.median("wall") for name, measured in samples.items()}
    return [
        "Each in a new process, from its start to its exit. Medians.",
        table(["", "wall s", "range"], [[name, wall[name], samples[name].span("wall")] for name in wall]),
        targets(
            (f"{name}, against `import openai`", wall[name], wall["`import openai`"], 1.0)
            for name in ("`import planact`", "`planact --help`")
        ),
    ]
