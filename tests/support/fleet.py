"""Workers for the tests: as processes, or as separate orchestrators on the test's own loop."""

import asyncio
import subprocess
import sys
import uuid
from contextlib import asynccontextmanager
from pathlib import Path

from planact import Orchestrator, Temporal
from planact.api.orchestrator import runtime_of
from planact.distributed.worker_process import queues_of, serve
from support import fleet_app
from support.services import execute, temporal_address
from support.waiting import until


def new_queue():
    return f"test-{uuid.uuid4().hex[:12]}"


async def _work(orchestrator, queues):
    async with orchestrator, runtime_of(orchestrator).open() as host:
        await serve(host.link, host.engine, queues_of(host.link, queues), drain=0)


class Cluster:
    """Each member has its own connections, and is built by `setup(its name)`. They share only the two servers."""

    def __init__(self, db):
        self.db, self._address, self._queue = db, temporal_address(), new_queue()
        self._workers = []

    def temporal(self, **settings):
        return Temporal(self._address, queue=self._queue, **settings)

    def member(self, **arguments):
        return Orchestrator(**{"db": self.db, "temporal": self.temporal()} | arguments)

    def add_worker(self, orchestrator, *queues):
        self._workers.append(asyncio.create_task(_work(orchestrator, queues)))
        return self._workers[-1]

    @asynccontextmanager
    async def of(self, setup, workers=3):
        """An open client, with workers `w0`, `w1`…"""
        async with self.member(**setup("client")) as client:
            for number in range(workers):
                self.add_worker(self.member(**setup(f"w{number}")))
            yield client

    async def stop(self):
        for worker in self._workers:
            worker.cancel()
        outcomes = await asyncio.gather(*self._workers, return_exceptions=True)
        assert all(isinstance(outcome, asyncio.CancelledError) for outcome in outcomes), outcomes


class Fleet:
    """`planact worker` processes that run `fleet_app`."""

    def __init__(self, folder, db, heartbeat_timeout):
        self.folder, self.db, self.processes = folder, db, {}
        self._arguments = arguments = (str(folder), db, temporal_address(), new_queue(), heartbeat_timeout)
        self.client = self.member()
        (folder / "app.py").write_text(
            f"import sys\nsys.path.insert(0, {str(Path(__file__).parents[1])!r})\n"
            f"from support.fleet_app import team\norchestrator = team(*{arguments!r})\n"
        )

    def member(self):
        return fleet_app.team(*self._arguments)

    def start(self, count=1, *options):
        for _ in range(count):
            with (self.folder / "log").open("a") as log:
                command = [sys.executable, "-m", "planact", "worker", "app.py:orchestrator", *options]
                process = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)
            self.processes[process.pid] = process

    def entries(self, name):
        return fleet_app.entries(self.folder, name)

    def open(self, stage):
        (self.folder / f"open-{stage}").touch()

    async def hanging(self, stage, count):
        """Once that many of the stage's tasks hang: the process of each."""

        def found():
            tasks = {task: pid for task, pid in self.entries("hung") if task.startswith(f"{stage}-")}
            return tasks if len(tasks) == count else None

        return await until(found)

    def driver(self):
        [(owner,)] = execute(self.db, "SELECT owner FROM planact.runs")
        return owner and int(owner.split(":")[1])

    def close(self):
        for process in self.processes.values():
            process.kill()
            process.wait()
        print((self.folder / "log").read_text())
