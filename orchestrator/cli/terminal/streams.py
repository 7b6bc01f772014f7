"""Writing safely to stdout and stderr."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import TextIO

from planact.core.errors import ConfigError
from planact.core.terminal_text import CONTROL, inert

_RESERVED_STDOUT: ContextVar[TextIO] = ContextVar("reserved stdout")


def say(text: str) -> None:
    """To stderr. That nobody can read it is no reason to stop."""
    try:
        print(inert(text), file=sys.stderr, flush=True)
    except OSError:
        _discard(sys.stderr)


def emit(text: str, encoding: str | None = None) -> None:
    """To stdout, as it is. A reader that has had enough, such as `head`, changes no exit code."""
    stdout = _RESERVED_STDOUT.get(sys.stdout)
    try:
        stdout.flush()
        stdout.buffer.write(text.encode(encoding or stdout.encoding, "backslashreplace"))
        stdout.flush()
    except OSError as error:
        _discard(stdout)
        if not isinstance(error, BrokenPipeError):
            raise ConfigError(f"Cannot write to stdout: {error.strerror}.") from None


def print_json(value: object) -> None:
    text = json.dumps(value, indent=2, ensure_ascii=False)
    emit(CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", text) + "\n", "utf-8")


def _discard(stream: TextIO) -> None:
    """Or Python would fail on what is still buffered, as it exits."""
    with suppress(OSError), Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


@contextmanager
def reserving_stdout() -> Iterator[None]:
    """For `emit` alone: what the user's code prints, or a program that it starts, goes to stderr meanwhile."""
    with ExitStack() as stack:
        stdout = sys.stdout
        if sys.__stdout__ and stdout is sys.__stdout__:
            sys.__stdout__.flush()
            stdout = stack.enter_context(os.fdopen(os.dup(1), "w", encoding=sys.__stdout__.encoding))
            stack.callback(os.dup2, stdout.fileno(), 1)
            os.dup2(2, 1)
        stack.callback(_RESERVED_STDOUT.reset, _RESERVED_STDOUT.set(stdout))
        stack.enter_context(redirect_stdout(sys.stderr))
        yield
