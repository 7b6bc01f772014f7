"""Real CPython under bubblewrap: its own namespaces, and nothing in sight but the system's and Python's libraries."""

import base64
import errno
import math
import os
import platform
import shutil
import site
import struct
import subprocess
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import anyio
from anyio.abc import Process

from planact.core.data.files import File
from planact.core.data.json import JsonObject, dumps, jsonable, loads
from planact.core.errors import ConfigError
from planact.roles.builtin.code.sandbox import (
    MAX_PRINTED,
    MAX_RESULT,
    TOO_LARGE,
    TOO_MUCH_PRINTED,
    Execute,
    Outcome,
    Sandbox,
)

_SYSTEM = ("/usr", "/bin", "/lib", "/lib64", "/etc/ld.so.cache")
_ENVIRONMENT = {
    "PYTHONHASHSEED": "0", "PYTHONUTF8": "1", "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1",
    "HOME": "/folder/.temp", "TMPDIR": "/folder/.temp",
}  # fmt: skip
_FOLDER_BYTES = 200_000_000  # it is in memory, and gone with the process
_MAX_OPEN_FILES = 64
_TRIAL_SECONDS = 30
# The memory limit is one process's. These calls would get round it: clone, clone3, memfd_create, shmget, msgget, and
# on x86 fork and vfork. By machine: its audit number, and theirs.
_DENIED_CALLS = {
    "x86_64": (0xC000003E, (56, 435, 319, 29, 68, 57, 58)),
    "aarch64": (0xC00000B7, (220, 435, 279, 194, 186)),
}


class Bubblewrap(Sandbox):
    has_folder = True

    def __init__(self, seconds: float, megabytes: int) -> None:
        super().__init__(seconds, megabytes)
        if not (program := shutil.which("bwrap")) or platform.machine() not in _DENIED_CALLS:
            raise ConfigError(
                "coder(sandbox='bubblewrap') needs bwrap, on x86-64 or ARM64 Linux: install the bubblewrap package, "
                "or leave sandbox at its default."
            )
        self._program = program
        self._packages = site.getsitepackages()
        installed = [name for name in ("numpy", "pandas", "scipy", "matplotlib", "openpyxl") if find_spec(name)]
        self.abilities = (
            f"Python 3 with {', '.join(['its standard library', *installed])}, but no threads or processes. Files "
            "named in `artifacts` are in its current folder, and files that it writes there are returned"
        )

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Execute]:
        trial = await self._run("1 + 1", {}, (), _TRIAL_SECONDS)
        if trial.result != 2:
            raise ConfigError(f"coder(): bubblewrap cannot run here, so no code will ({trial.error})")
        yield partial(self._run, seconds=self.seconds)

    async def _run(self, code: str, variables: JsonObject, files: Sequence[File], seconds: float) -> Outcome:
        limits = {
            "RLIMIT_AS": self.megabytes * 2**20,
            "RLIMIT_CPU": math.ceil(seconds) + 1,
            "RLIMIT_NOFILE": _MAX_OPEN_FILES,
            "RLIMIT_CORE": 0,
        }
        job = {"code": code, "variables": variables, "packages": self._packages, "max_printed": MAX_PRINTED}
        job["files"] = {file.name: base64.b64encode(file.data).decode() for file in files}
        reply = bytearray()
        async with await self._start() as process:
            assert process.stdin and process.stdout
            try:
                with anyio.fail_after(seconds):
                    with suppress(anyio.BrokenResourceError, ConnectionError):  # its output says why
                        await process.stdin.send(dumps(job | {"limits": limits}).encode())
                        await process.stdin.aclose()
                    async for chunk in process.stdout:
                        reply += chunk
                        if len(reply) > MAX_RESULT:
                            return Outcome(error=TOO_LARGE)
                    await process.wait()
            except TimeoutError:
                return Outcome(error=self.too_slow)
            finally:
                with suppress(ProcessLookupError):
                    process.kill()
        return self._outcome(bytes(reply))

    async def _start(self) -> Process:
        python = Path(sys.executable).resolve()
        command = [self._program, "--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"]
        for path in (*_SYSTEM, str(Path(sys.base_prefix, "lib")), str(python), *self._packages):
            command += ["--ro-bind-try", path, path]
        command += ["--size", str(_FOLDER_BYTES), "--tmpfs", "/folder", "--dir", "/folder/.temp", "--chdir", "/folder"]
        command += ["--dev", "/dev", "--remount-ro", "/dev", "--remount-ro", "/"]
        program = await anyio.Path(__file__).with_name("bubblewrap_runner.py").read_text(encoding="utf-8")
        rules, writing = os.pipe()
        try:
            os.write(writing, _seccomp_filter())
            os.close(writing)
            command += ["--seccomp", str(rules), str(python), "-S", "-B", "-c", program]
            return await anyio.open_process(command, env=_ENVIRONMENT, pass_fds=[rules], stderr=subprocess.STDOUT)
        finally:
            os.close(rules)

    def _outcome(self, reply: bytes) -> Outcome:
        try:
            said = dict(jsonable(loads(reply)))
            files = [File(base64.b64decode(data), name) for name, data in dict(said.get("files", ())).items()]
        except (ValueError, TypeError):
            if b"MemoryError" in reply:
                return Outcome(error=self.too_hungry)
            return Outcome(error=f"The sandbox ended without a result. {reply[:300].decode(errors='replace')}".strip())
        error = {"memory": self.too_hungry, "printed": TOO_MUCH_PRINTED}.get(str(said.get("limit")), said.get("error"))
        return Outcome(str(said.get("printed", ""))[:MAX_PRINTED], said.get("result"), error and str(error), files)


def _seccomp_filter() -> bytes:
    """A classic BPF program that fails the denied calls, and every call made by another machine's numbering."""
    machine, denied = _DENIED_CALLS[platform.machine()]
    load, if_equal, if_at_least, answer = 0x20, 0x15, 0x35, 0x06
    allow, deny, first_x32_call = 0x7FFF0000, 0x00050000 | errno.EPERM, 0x40000000
    # Each is (operation, instructions to skip if true, and if false, operand).
    program = [
        (load, 0, 0, 4),
        (if_equal, 0, len(denied) + 3, machine),
        (load, 0, 0, 0),
        (if_at_least, len(denied) + 1, 0, first_x32_call),
        *((if_equal, len(denied) - position, 0, call) for position, call in enumerate(denied)),
        (answer, 0, 0, allow),
        (answer, 0, 0, deny),
    ]
    return b"".join(struct.pack("HBBI", *instruction) for instruction in program)
