"""The team that a command sets up. A run keeps this description, so that a resume need not repeat the flags."""

import os
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from planact.api.built_in_roles import BUILT_IN, built_in_roles
from planact.api.each_row import as_one_team
from planact.api.imports import declared_team
from planact.api.orchestrator import Orchestrator, runtime_of, variant
from planact.cli.common import database
from planact.cli.trusted_teams import expect_trusted, trust
from planact.core.data.json import JsonObject
from planact.core.errors import ConfigError
from planact.engine.job import Job
from planact.engine.run.each_row_table import ROWS
from planact.roles.role import Role

if TYPE_CHECKING:
    from planact.scenario.saving.save import Setup


@dataclass(frozen=True, kw_only=True)
class TeamSpec:
    roles: list[JsonObject] = field(default_factory=list)
    """As a scenario lists them: each has `use`, and a built-in one may have `path` and `options`."""
    model: str | None = None
    base_url: str | None = None
    memory: bool = False
    concurrency: int | None = None
    as_one_team: bool = False
    """Several roles become one Team, which `--each` can give a row to."""
    scenario: str | None = None
    reads: list[str] = field(default_factory=list)
    """The other files, folders and globs that the run reads, so that no later command writes over them."""
    paths: JsonObject = field(default_factory=dict)
    """What `--file`, `--each` and `-o` named, for a job that is saved from the run."""
    folder: str = field(default_factory=os.getcwd)
    """What the paths above are relative to."""

    def to_record(self) -> JsonObject:
        return {name: value for name, value in asdict(self).items() if value}

    def as_origin(self) -> JsonObject:
        """For a run that the user starts with this team, and may therefore carry on without being asked."""
        trust(record := self.to_record())
        return record

    @classmethod
    def of_run(
        cls, job: Job, *, model: str | None = None, base_url: str | None = None, roles: list[str] | None = None
    ) -> "TeamSpec":
        """As the run was started, but for the flags given now. Raises ConfigError if it came from elsewhere."""
        stored = cls(**job.origin or {})
        kept = replace(
            stored,
            roles=[role for role in stored.roles if not roles or role["use"] in BUILT_IN],
            model=None if model else stored.model,
            base_url=None if base_url else stored.base_url,
        )
        if kept.roles or kept.scenario or kept.base_url or (kept.model or "").startswith("local:"):
            expect_trusted(job.origin or {})
        given = [{"use": _anchored(reference)} for reference in roles or ()]
        team = replace(kept, roles=given + kept.roles, model=model or kept.model, base_url=base_url or kept.base_url)
        return team if kept.roles or kept.scenario else replace(team, folder=str(Path.cwd()))

    @property
    def has_own_code(self) -> bool:
        return any(role["use"] not in BUILT_IN for role in self.roles)

    @property
    def sources(self) -> list[Path]:
        """The files and folders that its analyst and its researcher read, and the others."""
        readers = [role for role in self.roles if role["use"] in ("analyst", "researcher")]
        paths = [*(path for role in readers for path in role["path"]), *self.reads, self.scenario]
        return [self.path(os.path.expanduser(path)) for path in paths if path]  # noqa: PTH111, since Path's can raise

    def orchestrator(self, db: str | None) -> Orchestrator:
        found = [entry for role in self.roles for entry in self._made_from(role)]
        configured = [entry for entry in found if isinstance(entry, Orchestrator)]
        if len(configured) > 1:
            raise ConfigError("--roles gives several orchestrators; name one, as in FILE.py:NAME.")
        base = configured[0] if configured else Orchestrator()
        config = runtime_of(base).config
        model = self.model or config.model
        if self.base_url and model:
            from planact.models.resolve import resolve_model

            if not isinstance(model, str):
                raise ConfigError("The orchestrator's model has an endpoint of its own: give --model with --base-url.")
            model = resolve_model(model, base_url=self.base_url)
        roles = (*config.roles, *(entry for entry in found if isinstance(entry, Role)))
        roles = as_one_team(roles, config.tools) if self.as_one_team else roles
        db = db or (database(None) if config.db == ":memory:" else os.fspath(config.db))
        changes: dict[str, Any] = {} if self.concurrency is None else {"concurrency": self.concurrency}
        if self.memory and config.memory is None:
            from planact.memory.settings import Memory

            changes["memory"] = Memory(shared=True)
        altered = (model, roles, db) != (config.model, tuple(config.roles), os.fspath(config.db)) or "memory" in changes
        if config.temporal and altered:
            raise ConfigError(
                "Workers run this orchestrator as its module has it: set its model, roles, db and memory there."
            )
        return variant(base, model=model, roles=roles, db=db, temporal=config.temporal, **changes)

    def reopened(self, db: str | None) -> Orchestrator:
        """The orchestrator of a stored run, which may have been a scenario's."""
        orchestrator = self.orchestrator(database(db))
        if self.scenario:
            from planact.cli.scenario_team import scenario_team
            from planact.scenario.file.load import load_one

            config = runtime_of(orchestrator).config
            _, orchestrator = scenario_team(load_one(self.path(self.scenario)), config, has_model=bool(self.model))
        return orchestrator

    def in_scenario(self, folder: Path) -> JsonObject:
        """The parts that set this team up in a scenario in `folder`."""
        from planact.scenario.file.team_paths import path_from, reference_from, team_of_scenario

        home = Path(self.folder)
        parts = team_of_scenario(self.path(self.scenario), folder) if self.scenario else {}
        own = parts.get("roles", [])
        roles = own if isinstance(own, list) else [own]
        for role in self.roles:
            if "path" in role:
                roles.append(role | {"path": [path_from(folder, path, home) for path in role["path"]]})
            elif role["use"] in BUILT_IN:
                roles.append(role["use"])
            elif isinstance(self._made_from(role)[0], Orchestrator):
                parts["orchestrator"] = reference_from(folder, role["use"], home)
            else:
                roles.append(reference_from(folder, role["use"], home))
        return parts | {"roles": roles} | ({"one_team": True} if self.as_one_team and self.roles else {})

    def for_saving(self, folder: Path, out: Path | None = None) -> "Setup":
        """What a job in `folder` needs to know of how its run was started."""
        from planact.scenario.file.inputs import TABLE_KEY
        from planact.scenario.file.team_paths import path_from
        from planact.scenario.saving.job_data import Sources
        from planact.scenario.saving.save import Setup

        home, each = Path(self.folder), dict(self.paths.get("each", {}))
        table = self.paths.get("out") if out is None else str(out.absolute())
        sources = Sources(
            inputs={ROWS: {TABLE_KEY: path_from(folder, each.pop("path"), home), **each}} if each else {},
            files=[path_from(folder, path, home) for path in self.paths.get("files", ())],
            out=table and path_from(folder, table, home),
        )
        team, notes = self.in_scenario(folder), []
        if self.base_url:  # With only the model's name, the data would go to that model's usual provider.
            team.pop("model", None)
            notes.append("The run had an endpoint of its own, so give each run --model and --base-url again.")
        elif self.model:
            team["model"] = self.model
        own = [each for role in self.roles for each in self._made_from(role) if isinstance(each, Orchestrator)]
        return Setup(team=team, sources=sources, redact=runtime_of(own[0]).config.redact if own else None, notes=notes)

    def path(self, relative: str) -> Path:
        return Path(relative) if Path(self.folder) == Path.cwd() else Path(self.folder) / relative

    def _made_from(self, role: JsonObject) -> list[Role | Orchestrator]:
        if role["use"] in BUILT_IN:
            return [*built_in_roles(role["use"], role.get("path", ()), role.get("options", {}), self.path(""))]
        return declared_team(role["use"], Path(self.folder))


def _anchored(reference: str) -> str:
    return str(Path(reference).absolute()) if ".py" in reference else reference
