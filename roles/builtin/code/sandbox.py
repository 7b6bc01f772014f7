"""What a sandbox offers: one program run in another process, within limits, with no way to the host or network."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass

from planact.core.data.files import File
from planact.core.data.json import Json, JsonObject

MAX_PRINTED = 100_000
"""In characters."""
MAX_RESULT = 10_000_000
"""In bytes of JSON, roughly."""
MAX_AT_ONCE = 8

TOO_MUCH_PRINTED = f"The code printed more than {MAX_PRINTED:,} characters. Print less."
TOO_LARGE = f"The result, with any files, is over {MAX_RESULT // 10**6} MB. Return less."


@dataclass(frozen=True)
class Outcome:
    printed: str = ""
    result: Json = None
    error: str | None = None
    files: Sequence[File] = ()
    """Those that the program wrote."""


Execute = Callable[[str, JsonObject, Sequence[File]], Awaitable[Outcome]]
"""Takes the code, its global variables, and the files for its folder."""


class Sandbox(ABC):
    abilities: str
    """What the model must know of this Python."""
    has_folder = False

    def __init__(self, seconds: float, megabytes: int) -> None:
        """Raises ConfigError if the sandbox is not installed."""
        self.seconds = seconds
        self.megabytes = megabytes
        self.too_slow = f"The code was stopped after {seconds:g} s."
        self.too_hungry = f"The code was stopped at its memory limit of {megabytes} MB."

    @abstractmethod
    def open(self) -> AbstractAsyncContextManager[Execute]: ...
