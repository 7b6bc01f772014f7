"""One `llama-server` process on loopback, which never outlives this one."""

import logging
import os
import re
import socket
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

log = logging.getLogger("planact.models")

# Four slots of 8,192 tokens. They are set through the server's own variables, so that the user's values win.
_DEFAULTS = {"LLAMA_ARG_N_PARALLEL": "4", "LLAMA_ARG_CTX_SIZE": "32768", "LLAMA_LOG_COLORS": "off"}
_CONTROL = re.compile(r"\x1b\[[\d;?]*[A-Za-z]|\x1b[78]|[\x00-\x08\x0b-\x1f\x7f]")
_PROGRESS = re.compile(r"Downloading (\S+).*?(\d+)%")
_TROUBLE = re.compile(r"error|fail|invalid|unable|could ?n.t", re.IGNORECASE)


class LlamaServer:
    def __init__(self, command: Sequence[str], api_key: str) -> None:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}"
        self._lines: deque[str] = deque(maxlen=40)
        self._progress: dict[str, int] = {}
        keeper = [sys.executable, "-I", str(Path(__file__).with_name("watchdog.py")), str(os.getpid())]
        # The server reports a download's progress only to a terminal.
        output, terminal = os.openpty() if hasattr(os, "openpty") else os.pipe()
        try:
            self._keeper = subprocess.Popen(
                [*keeper, *command, "--host", "127.0.0.1", "--port", str(port), "--jinja"],
                stdin=subprocess.PIPE,
                stdout=terminal,
                stderr=terminal,
                env={**_DEFAULTS, **os.environ, "LLAMA_API_KEY": api_key},
                start_new_session=True,  # Ctrl-C is for the run to handle; the server stops after it
            )
        except BaseException:
            os.close(output)
            raise
        finally:
            os.close(terminal)
        self._reader = threading.Thread(target=self._follow, args=(output,), name="llama-server output", daemon=True)
        self._reader.start()

    @property
    def has_ended(self) -> bool:
        return not self._reader.is_alive()

    @property
    def last_words(self) -> str:
        lines = list(self._lines)
        return "\n".join(([line for line in lines if _TROUBLE.search(line)] or lines)[-5:])

    def stop(self) -> None:
        """Returns at once."""
        assert self._keeper.stdin
        with suppress(OSError), self._keeper.stdin as leash:
            leash.write(b".")  # closing alone would go unnoticed while a fork of this process holds the pipe

    def wait(self) -> None:
        self._keeper.wait()

    def _follow(self, output: int) -> None:
        # A terminal ends with an error, not with an empty read. Text mode also ends a line at a carriage return.
        with suppress(OSError), os.fdopen(output, encoding="utf-8", errors="replace") as lines:
            for line in lines:
                self._note(_CONTROL.sub("", line).strip())

    def _note(self, line: str) -> None:
        if progress := _PROGRESS.search(line):
            file, percent = progress[1], int(progress[2])
            if percent // 5 != self._progress.get(file):
                self._progress[file] = percent // 5
                log.info("Downloading %s: %d%%", file, percent)
        elif line:
            self._lines.append(line)
            log.debug("llama-server: %s", line)
