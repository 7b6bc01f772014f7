"""What a sandbox offers: one program run in another process, within limits, with no files and no network."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass

from planact.core.data.json import Json, JsonObject

MAX_PRINTED = 100_000
"""In characters."""
MAX_RESULT = 10_000_000
"""In bytes of JSON, roughly."""
MAX_AT_ONCE = 8

TOO_MUCH_PRINTED = f"The code printed more than {MAX_PRINTED:,} characters. Print less."
TOO_LARGE = f"The result is over {MAX_RESULT // 10**6} MB. Return less."


@dataclass(frozen=True)
class Outcome:
    printed: str = ""
    result: Json = None
    error: str | None = None


Execute = Callable[[str, JsonObject], Awaitable[Outcome]]
"""Takes the code and its global variables."""


class Sandbox(ABC):
    abilities: str
    """What the model must know of this Python."""

    def __init__(self, seconds: float, megabytes: int) -> None:
        """Raises ConfigError if the sandbox is not installed."""
        self.seconds = seconds
        self.megabytes = megabytes
        self.too_slow = f"The code was stopped after {seconds:g} s."
        self.too_hungry = f"The code was stopped at its memory limit of {megabytes} MB."

    @abstractmethod
    def open(self) -> AbstractAsyncContextManager[Execute]: ...
