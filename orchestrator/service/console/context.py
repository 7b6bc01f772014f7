"""What the console's routes work with."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field

from planact.api.orchestrator import Orchestrator, runtime_of
from planact.core.budget import Budget
from planact.core.data.json import JsonObject
from planact.engine.job import Job
from planact.planner.team import Roster
from planact.service.access import Access
from planact.service.actions import Actions
from planact.service.console.followed_runs import FollowedRuns
from planact.service.runs import Runs
from planact.service.viewer import Viewer
from planact.stores.store import RunRecord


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


class Console:
    def __init__(self, runs: Runs, access: Access, local: Local | None = None) -> None:
        self.runs, self.access, self.local = runs, access, local
        self.orchestrator = runs.orchestrator
        self.budget = runs.options.get("budget") or runs.ceiling
        """For a new run, unless its form gives another."""
        self.ceiling = Budget() if local else runs.ceiling
        """The owner of `planact ui` may give any budget."""
        self.followed = FollowedRuns(runs.orchestrator)
        self.actions = Actions(runs, edits_plans=True, orchestrator_of=self.orchestrator_of)

    async def orchestrator_of(self, run: RunRecord) -> Orchestrator:
        if self.local is None:
            return self.orchestrator
        return await self.local.orchestrator_of((await self.followed.get(run)).view.job)

    async def roster(self) -> Roster:
        async with runtime_of(self.orchestrator).open() as host:
            return host.engine.roster

    def may_follow_up(self, who: Viewer, job: Job) -> bool:
        """A conversation belongs to its caller."""
        return bool(self.local) or job.caller == who.caller
