"""Running trials: a process for each contestant, one at work at a time, in a seeded order."""

import json
import os
import random
import subprocess
import sys
import urllib.request
from contextlib import ExitStack, contextmanager
from functools import cached_property
from itertools import count
from pathlib import Path
from statistics import median

from benchmarks.environments import NotInstalled, python_of, variables
from benchmarks.report import progress

_ROOT = Path(__file__).parent.parent
_SEED = 7


class Skipped(Exception):
    """The workload cannot run here."""


class TrialError(Exception):
    """A contestant failed, or did other work than was asked."""


class Process:
    """A module of `benchmarks` that is spoken to in lines of JSON. It exits when its input ends."""

    def __init__(self, python, module, arguments, environment):
        self._name = " ".join([module, *arguments[:1]])
        self._process = subprocess.Popen(
            [python, "-m", f"benchmarks.{module}", *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=_ROOT,
            env=environment,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            self._process.communicate(timeout=5)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.communicate()

    def send(self, function, **arguments):
        print(json.dumps([function, arguments]), file=self._process.stdin, flush=True)

    def receive(self):
        if not (line := self._process.stdout.readline()):
            raise TrialError(f"`{self._name}` stopped; its error is above.")
        return json.loads(line)

    def ask(self, function, **arguments):
        self.send(function, **arguments)
        return self.receive()


class Bench(ExitStack):
    """What one workload needs. Leaving it ends every process that it started."""

    def __init__(self, folder, peers, quick, profile):
        super().__init__()
        folder.mkdir(exist_ok=True)
        self.quick, self.environment = quick, variables(folder)
        self.notes = []
        self._folder, self._peers, self._profile = folder, peers, profile
        self._numbers = count(1)
        self._random = random.Random(_SEED)

    def size(self, full, quick):
        return quick if self.quick else full

    def new_database(self):
        return str(self._folder / f"{next(self._numbers)}.db")

    def new_folder(self):
        (folder := self._folder / str(next(self._numbers))).mkdir()
        return folder

    def data(self, name):
        if not (folder := os.environ.get("PLANACT_TEST_DATA")) or not Path(folder, name).exists():
            raise Skipped(f"set PLANACT_TEST_DATA to the folder of public data sets that holds `{name}`.")
        return Path(folder, name).absolute()

    def contestant(self, module, python=sys.executable):
        """Ready for trials: its imports are done."""
        profiled = self._profile and module.startswith("planact")
        profile = [str(self._profile.absolute() / self._folder.name)] if profiled else []
        process = self.enter_context(Process(python, "contestants", [module, *profile], self.environment))
        process.receive()
        return process

    def peer(self, name, module):
        """None if it was not chosen, or cannot be installed."""
        try:
            return self.contestant(module, python_of(name)) if name in self._peers else None
        except NotInstalled as error:
            self.notes.append(f"{name} is left out, because it did not install: {error}")
            return None

    def interleaved(self, trials, rounds):
        """Each trial's measurements, by its name. A round runs every trial once, so a slow minute hits all alike."""
        samples = {name: Samples() for name in trials}
        for number in range(self.size(rounds, 1)):
            progress(f"{self._folder.name}: round {number + 1}")
            for name in self._random.sample(list(trials), len(trials)):
                samples[name].append(trials[name]())
        return samples

    @contextmanager
    def endpoint(self, turns, milliseconds, *, expected):
        """A base URL at the mock, which must get exactly the expected number of calls."""
        root = f"http://127.0.0.1:{self._mock_port}/{next(self._numbers)}"
        yield f"{root}/{turns}/{milliseconds}/v1"
        if (calls := fetch(f"{root}/tally")["calls"]) != expected:
            raise TrialError(f"the mock got {calls:,} calls, not {expected:,}.")

    def mock_load(self):
        """The mock's own CPU time for one call, in milliseconds."""
        tally = fetch(f"http://127.0.0.1:{self._mock_port}/all/tally")
        return 1000 * tally["cpu"] / tally["calls"]

    @cached_property
    def _mock_port(self):
        return self.enter_context(Process(sys.executable, "mock", [], self.environment)).receive()


class Samples(list):
    def median(self, measure):
        return median(sample[measure] for sample in self)

    def span(self, measure, factor=1):
        values = [sample[measure] * factor for sample in self]
        return f"{min(values):.2f} to {max(values):.2f}" if len(values) > 1 else "one trial"


def fetch(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as reply:
        return json.load(reply)
