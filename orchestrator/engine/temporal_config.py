"""Where an orchestrator's work goes when it runs on many machines. `planact.distributed` acts on it."""

import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from planact.core.errors import ConfigError


@dataclass(frozen=True)
class Temporal:
    """Has `planact worker` processes do all the work, taking it from the Temporal server at `address`."""

    address: str = "127.0.0.1:7233"
    _: KW_ONLY
    namespace: str = "default"
    queue: str = "planact"
    """Runs are driven from the queue `<queue>.runs`. In Temporal, every queue's name ends with the database's id."""
    role_queues: Mapping[str, str] = field(default_factory=dict)
    """For each role named, the queue that its tasks go to instead."""
    heartbeat_timeout: float = 10
    """After this many seconds of silence, a worker is presumed dead and its work goes to another."""
    tasks_per_run: int = 64
    """How many tasks of one run may be queued or at work at once."""
    api_key: str | None = field(default=None, repr=False)
    tls: Any = field(default=None, repr=False)
    """True, False, or a `temporalio.client.TLSConfig`. By default it is on when there is an API key."""

    def __post_init__(self) -> None:
        if not isinstance(self.address, str) or not self.address or "://" in self.address or "@" in self.address:
            raise ConfigError("Temporal's address is HOST:PORT, such as 127.0.0.1:7233.")
        if not isinstance(self.role_queues, Mapping):
            raise ConfigError("role_queues maps roles to queues: write role_queues={'coder': 'gpu'}.")
        for name in (self.namespace, self.queue, *self.role_queues.values()):
            if not isinstance(name, str) or not 0 < len(name.strip()) <= 200:
                raise ConfigError(f"A namespace or a queue has a name of 1 to 200 characters, not {name!r}.")
        if run_queue_of(self) in self.role_queues.values():
            raise ConfigError(f"Runs are driven from the queue {run_queue_of(self)!r}; give the role another.")
        if not isinstance(self.heartbeat_timeout, int | float) or not 1 <= self.heartbeat_timeout < math.inf:
            raise ConfigError(f"heartbeat_timeout must be 1 second or more, not {self.heartbeat_timeout!r}.")
        if not isinstance(self.tasks_per_run, int) or self.tasks_per_run < 1:
            raise ConfigError(f"tasks_per_run must be a whole number of 1 or more, not {self.tasks_per_run!r}.")


def run_queue_of(settings: Temporal) -> str:
    """A queue apart, so that runs waiting for their tasks can never take all the places that tasks need."""
    return f"{settings.queue}.runs"
