"""What the console's routes work with."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field

from planact.api.orchestrator import Orchestrator
from planact.api.run_options import RunOptions
from planact.core.data.json import JsonObject
from planact.engine.job import Job
from planact.service.access import Access
from planact.service.console.followed_runs import FollowedRuns
from planact.service.runs import Runs
from planact.service.viewer import Viewer


@dataclass(frozen=True, kw_only=True)
class Local:
    """What `planact ui` adds. Its user owns the database, which may hold the runs of many teams."""

    origin: JsonObject
    """The team's flags, which each new run keeps."""
    orchestrator_of: Callable[[Job], Awaitable[Orchestrator]]
    """The one that can carry a run on. Raises ConfigError if the run's code is not known."""
    team_in_scenario: Callable[[Job], JsonObject]
    db: str | None
    """For the commands in a report."""
    problem: str = ""
    """Why no run can be started, such as a missing model."""
    examples: Mapping[str, str] = field(default_factory=dict)
    """The goals of the demo, each with what it shows."""


@dataclass
class Console:
    orchestrator: Orchestrator
    options: RunOptions
    """For every new run."""
    runs: Runs
    access: Access
    local: Local | None = None
    followed: FollowedRuns = field(init=False)

    def __post_init__(self) -> None:
        self.followed = FollowedRuns(self.orchestrator)

    async def orchestrator_of(self, job: Job) -> Orchestrator:
        return await self.local.orchestrator_of(job) if self.local else self.orchestrator

    def may_follow_up(self, who: Viewer, job: Job) -> bool:
        """A conversation belongs to its caller."""
        return bool(self.local) or job.caller == who.caller


def may_reword(who: Viewer, job: Job) -> bool:
    """Whether they may change instructions and drop tasks, which asks no more of a team than a goal could.

    Only staff may change a call's arguments, a query, a result, or a plan that the server's own code gave.
    """
    return who.is_staff or (who.may_approve and job.plan is None)
