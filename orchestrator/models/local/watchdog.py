"""A script that runs a command for as long as its parent wants it: `watchdog.py PARENT_PID COMMAND...`.

However the parent ends, kill -9 included, the system closes our standard input, and the command is stopped.
"""

import os
import signal
import subprocess
import sys
import threading

_GRACE_SECONDS = 3


def keep(parent: int, command: list[str]) -> int:
    released = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: released.set())
    child = subprocess.Popen(command, stdin=subprocess.DEVNULL)

    def watch() -> None:
        os.read(0, 1)
        released.set()

    threading.Thread(target=watch, daemon=True).start()
    while child.poll() is None and not released.wait(0.1):
        if os.name == "posix" and os.getppid() != parent:  # a fork of the parent may hold the pipe open
            break
    child.terminate()
    try:
        return child.wait(_GRACE_SECONDS)
    except subprocess.TimeoutExpired:
        child.kill()
        return child.wait()


if __name__ == "__main__":
    sys.exit(keep(int(sys.argv[1]), sys.argv[2:]))
