"""What the console's routes work with."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from planact.api.orchestrator import Orchestrator, runtime_of
from planact.core.budget import Budget
from planact.core.data.json import JsonObject, dumps
from planact.engine.job import Job
from planact.planner.team import Roster
from planact.service.access import Access
from planact.service.actions import Actions
from planact.service.console.followed_runs import FollowedRuns
from planact.service.runs import Runs
from planact.service.viewer import Viewer
from planact.stores.store import RunRecord

if TYPE_CHECKING:
    from planact.scenario.saving.save import Setup


@dataclass(frozen=True)
class Example:
    """A job that the demo offers. One that has files fills in the form, and any other starts with its title as goal."""

    title: str
    about: str
    fields: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, bytes] = field(default_factory=dict)

    @property
    def as_json(self) -> str:
        return dumps({"fields": self.fields, "files": {name: data.decode() for name, data in self.files.items()}})


@dataclass(frozen=True, kw_only=True)
class Local:
    """What `planact ui` adds. Its user owns the database, which may hold the runs of many teams."""

    origin: JsonObject
    """The team's flags, which each new run keeps."""
    orchestrator_of: Callable[[Job], Awaitable[Orchestrator]]
    """The one that can carry a run on. Raises ConfigError if the run's code is not known."""
    team_in_scenario: Callable[[Job], JsonObject]
    setup_of_job: "Callable[[Job], Setup]"
    """For saving a run as a job."""
    db: str | None
    """For the commands in a report."""
    problem: str = ""
    """Why no run can be started, such as a missing model."""
    examples: Sequence[Example] = ()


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

    def may_run_row_by_row(self, who: Viewer) -> bool:
        """Such a run has a plan of its own, and none of the instructions that a restricted caller is held to."""
        return who.sees_all and who.may_approve and not any(map(self.runs.options.get, ("plan", "output", "inputs")))

    def may_follow_up(self, who: Viewer, job: Job) -> bool:
        """A conversation belongs to its caller."""
        return bool(self.local) or job.caller == who.caller
