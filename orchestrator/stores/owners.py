"""Naming the process that drives a run, so that a neighbour can see at once that it has died."""

import os
import socket
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path

from planact.core.data.json import digest


def new_owner() -> str:
    return f"{_process_space(os.getpid())}:{os.getpid()}:{uuid.uuid4().hex[:12]}"


def is_known_dead(owner: str) -> bool:
    """False when in doubt: then the owner's heartbeat decides."""
    space, pid, _ = owner.split(":")
    if os.name != "posix" or space != _process_space(os.getpid()):
        return False
    try:
        os.kill(int(pid), 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


@cache
def _process_space(pid: int) -> str:
    """Containers can share a host name and yet number their processes apart. A fork, with its new pid, looks again."""
    marks = [socket.gethostname()]
    with suppress(OSError):
        marks += [str(Path("/proc/self/ns/pid").readlink()), Path("/proc/sys/kernel/random/boot_id").read_text()]
    return digest(marks, 12)
